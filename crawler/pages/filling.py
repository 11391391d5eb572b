"""Filling in a page's form: which controls belong to it, and what each one sends.

This follows the HTML standard's "constructing the entry list", and Chromium where they differ.
"""

import re
from bisect import bisect
from collections.abc import Callable, Mapping
from copy import deepcopy
from typing import Any

from turbohtml import Document, Element, Namespace, TokenType, tokenize

from crawler.pages import encodings
from crawler.pages.forms import MULTIPART, PLAIN_TEXT, URLENCODED, Form, entries
from crawler.pages.queries import css

_CONTROLS = ("input", "select", "textarea", "button")
_SPACES = re.compile(r"[ \t\r\n\f]+")
_COLOR = re.compile(r"#[0-9a-f]{6}")

Pairs = list[tuple[str, Any]]


def controls_by_form(document: Document, source: str) -> dict[Element, list[Element]]:
    """Each form's controls, in the page's order. `document` is `source`, parsed with positions.

    A control belongs to the form that it names, or else to the one whose start and end tags it
    stands between in the source. The tree may show that form as empty, as between a table's rows.
    """
    forms = [form for form in document.iter_elements("form") if not _is_inert(form)]
    ends = [
        ((token.line, token.col), None)
        for token in tokenize(source, capture_attributes=False)
        if token.type is TokenType.END_TAG and token.tag == "form"
    ]
    starts = [(form.position, form) for form in forms if form.position]
    marks = sorted([((0, -1), None), *starts, *ends], key=lambda mark: mark[0])
    places = [place for place, _ in marks]
    by_id = {each.attr("id"): each for each in reversed(document.select("[id]"))}

    owned: dict[Element, list[Element]] = {form: [] for form in forms}
    for control in document.iter_elements(_CONTROLS):
        if control.attr("form") is not None:
            owner = by_id.get(control.attr("form"))
        else:
            _, open_form = marks[bisect(places, control.position or (0, 0)) - 1]
            owner = open_form or control.closest("form")
        if owner is None or owner not in owned or _is_inert(control):
            continue
        # A browser that runs scripts sees nothing in <noscript>. A whole form there is for us.
        if control.closest("noscript") == owner.closest("noscript"):
            owned[owner].append(control)
    return owned


def choose_form(
    owned: dict[Element, list[Element]], names: set[str], selected: list[Element] | None
) -> Element | None:
    """Of the forms that are, hold or own a selected element, the one with most of `names`."""
    forms = list(owned)
    if selected is not None:
        owners = {control: form for form in forms for control in owned[form]}
        found = (owners.get(each) or each.closest("form") for each in selected)
        forms = [form for form in found if form is not None and form in owned]

    def known_names(form: Element) -> int:
        return len(names & {control.attr("name") for control in owned[form]})

    return max(forms, key=known_names, default=None)


def fill(
    form: Element,
    controls: list[Element],
    values: Mapping[str, Any],
    click: str | bool,
    page_url: str,
    page_encoding: str,
    resolve: Callable[[str], str | None],
) -> Form:
    """What a browser sends when the user has entered `values` and submits the form."""
    has_password = any(_kind(control) == "password" for control in controls)
    enabled = [control for control in controls if not control.matches(":disabled")]
    pressed = _pressed(enabled, values, click)

    def setting(name: str) -> str:
        own = pressed.attr(f"form{name}") if pressed else None
        return (form.attr(name) or "") if own is None else own

    action = setting("action").strip()
    url = resolve(action) if action else page_url.partition("#")[0]
    if url is None:
        raise ValueError(f"the form's action {action!r} is not an http or https URL")
    labels = (form.attr("accept-charset") or "").replace(",", " ").split()
    accepted = next(filter(None, map(encodings.named, labels)), page_encoding)
    encoding = encodings.for_sending(accepted)
    enctype = setting("enctype").lower()
    fields = _own_fields(enabled, pressed, encoding)
    return Form(
        url=url,
        method="POST" if setting("method").lower() == "post" else "GET",
        fields=_with_values(fields, controls, _as_entered(values, controls, pressed)),
        login_page=page_url if has_password else None,
        page_url=page_url,
        enctype=enctype if enctype in (MULTIPART, PLAIN_TEXT) else URLENCODED,
        encoding=encoding,
        files=frozenset(_name(each) for each in enabled if _kind(each) == "file"),
    )


def _is_inert(element: Element) -> bool:
    in_template = element.closest("template:not([shadowrootmode])")
    return element.namespace is not Namespace.HTML or in_template is not None


def _name(control: Element) -> str:
    return control.attr("name") or ""


def _kind(control: Element) -> str:
    kind = (control.attr("type") or "").lower()
    if control.tag == "button":
        return kind if kind in ("button", "reset") else "submit"
    return kind if control.tag == "input" else control.tag


def _pressed(
    controls: list[Element], values: Mapping[str, Any], click: str | bool
) -> Element | None:
    """The button that `click` selects, or that `values` names, or else the first."""
    buttons = [control for control in controls if _kind(control) in ("submit", "image")]
    if isinstance(click, str):
        selected = [button for button in buttons if css(click).matches(button)]
        if not selected:
            raise LookupError(f"the form has no enabled submit button that matches {click!r}")
        return selected[0]
    if not click:
        return None
    named = [each for each in buttons if {_name(each), f"{_name(each)}.x"} & values.keys()]
    given = [each for each in named if values.get(_name(each), "") is not None]
    if given:
        exact = (each for each in given if each.attr("value") == str(values.get(_name(each))))
        return next(exact, given[0])
    # An ASP.NET postback names its own cause, and the server would take a button's word over it.
    if named or values.get("__EVENTTARGET"):
        return None
    return buttons[0] if buttons else None


def _own_fields(
    controls: list[Element], pressed: Element | None, encoding: str
) -> dict[Element, Pairs]:
    """What each control sends if the user leaves it alone."""
    radios = {_name(each): each for each in controls if _kind(each) == "radio" and each.checked}
    fields: dict[Element, Pairs] = {}
    for control in controls:
        kind = _kind(control)
        name = _name(control)
        if control == pressed:
            fields[control] = _button_fields(control)
        elif not name or (kind == "radio" and radios.get(name) != control):
            continue  # of a group's checked radio buttons, the last one stays checked
        elif kind == "file":
            fields[control] = [(name, "")]
        elif kind == "hidden" and name.lower() == "_charset_":
            fields[control] = [(name, encoding)]
        elif kind == "color":
            color = (control.attr("value") or "").lower()
            fields[control] = [(name, color if _COLOR.fullmatch(color) else "#000000")]
        else:
            fields[control] = _own_values(control)
            if fields[control] and control.attr("dirname"):
                direction = "rtl" if control.matches(":dir(rtl)") else "ltr"
                fields[control].append((control.attr("dirname") or "", direction))
    return fields


def _own_values(control: Element) -> Pairs:
    """turbohtml knows the rules for each type, but only for a control that is inside a form."""
    copy = deepcopy(control)
    for option in copy.select("option:not([value])"):
        option.attrs["value"] = _SPACES.sub(" ", option.text).strip(" ")
    return [*Element("form", None, [copy]).form_data()]


def _button_fields(button: Element) -> Pairs:
    name = _name(button)
    if _kind(button) == "image":
        prefix = f"{name}." if name else ""
        return [(f"{prefix}x", "0"), (f"{prefix}y", "0")]
    label = "Submit" if button.tag == "input" else ""
    return [(name, button.attr("value", label))] if name else []


def _as_entered(
    values: Mapping[str, Any], controls: list[Element], pressed: Element | None
) -> dict[str, Any]:
    """True ticks a box or presses a button, which then sends its own value. False clears a box."""
    entered = dict(values)
    for box in controls:
        if _kind(box) == "checkbox" and isinstance(entered.get(_name(box)), bool):
            entered[_name(box)] = box.attr("value", "on") if entered[_name(box)] else None
    if pressed and (entered.get(_name(pressed)) is True or _kind(pressed) == "image"):
        entered.pop(_name(pressed), None)
    return entered


def _with_values(
    fields: dict[Element, Pairs], controls: list[Element], values: dict[str, Any]
) -> Pairs:
    """A value takes the place of its name's first control. Other names come last."""
    waiting = dict(values)
    sent: Pairs = []
    for control in controls:
        own = fields.get(control, [])
        for name in [_name(control), *(name for name, _ in own)]:
            if name in waiting:
                sent += entries({name: waiting.pop(name)})
        sent += [(name, value) for name, value in own if name not in values]
    return sent + entries(waiting)
