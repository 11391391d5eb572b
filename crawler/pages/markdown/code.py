"""Blocks of code, freed from what highlighters add, and marked with their language."""

import re
from collections.abc import Iterator
from itertools import islice

from turbohtml import Element

_ADDED = "button, .linenos, .lineno, .ln, .line-numbers-rows, .linenumber"
_LANGUAGE = re.compile(
    r"(?:\blang(?:uage)?-|(?<!\S)highlight-(?:source-)?|\bbrush: ?|^(?:sourceCode|code) )"
    r"(?!(?:none|default|notranslate|en)\b)([\w+#.-]+)"
)


def tidy_code(block: Element) -> None:
    block.remove(_ADDED)
    own = [*islice(block.iter_elements("code"), 1), block]
    for element in (*own, *_wrappers(block)):
        language = _language(element)
        if language:
            for marked in own:
                marked.attrs["class"] = f"language-{language}"
            return


def _wrappers(block: Element) -> Iterator[Element]:
    """The elements around a block that hold little else, from the inside out."""
    for element in islice(block.ancestors, 7):
        if not isinstance(element, Element) or element.tag not in ("div", "figure"):
            return
        if any(islice(element, 7, 8)):
            return
        yield element


def _language(element: Element) -> str | None:
    stated = element.attr("data-language") or element.attr("data-lang")
    found = _LANGUAGE.search(f"lang-{stated}" if stated else element.attr("class") or "")
    if found:
        return found[1].lower()
    return "pycon" if element.has_class("doctest") else None
