// The page as it is shown, as HTML, with its URL and its encoding.
// Open shadow roots stand in place of their hosts' children, and <noscript> is left out.
() => {
  // In a document with no window, a copy loads nothing and runs nothing.
  const inert = document.implementation.createHTMLDocument("");

  // A form's controls hide its own properties, if they have the same names.
  const childNodes = Object.getOwnPropertyDescriptor(Node.prototype, "childNodes").get;

  const shownChildren = (node) => {
    if (node.shadowRoot instanceof ShadowRoot) {
      const data = node.querySelectorAll(":scope > script");
      return [...node.shadowRoot.childNodes, ...[...data].filter((each) => !each.assignedSlot)];
    }
    const assigned = node instanceof HTMLSlotElement ? node.assignedNodes() : [];
    return assigned.length ? assigned : childNodes.call(node);
  };

  const root = inert.importNode(document.documentElement, false);
  const waiting = [[document.documentElement, root]];
  const forms = new Map();
  const strays = [];
  while (waiting.length) {
    const [node, parent] = waiting.pop();
    for (const child of shownChildren(node)) {
      if (child.localName === "noscript") continue;
      const copy =
        child instanceof CDATASection
          ? inert.createTextNode(child.data)
          : inert.importNode(child, child instanceof HTMLTemplateElement);
      Node.prototype.appendChild.call(parent, copy);
      if (child instanceof HTMLFormElement) forms.set(child, copy);
      if (child.form instanceof HTMLFormElement && !child.closest("form")) {
        strays.push([child, copy]);
      }
      if (child instanceof Element) waiting.push([child, copy]);
    }
  }

  // A control outside its form, as between a table's rows, has to name it or would lose it.
  for (const [control, copy] of strays) {
    const form = forms.get(control.form);
    if (!form || copy.hasAttribute("form")) continue;
    const id = form.getAttribute("id") || `form-${[...forms.values()].indexOf(form)}`;
    form.setAttribute("id", id);
    copy.setAttribute("form", id);
  }

  const doctype = document.doctype ? new XMLSerializer().serializeToString(document.doctype) : "";
  return [location.href, doctype + root.outerHTML, document.characterSet];
}
