"""Signs for text that a page raises or lowers, which would otherwise run into its neighbours."""

import re

from turbohtml import Element, Node, Text

_ORDINARY = ("st", "nd", "rd", "th", "TM")
_STARTS_A_TERM = re.compile(r"[-+−(]?\w")
_ONE_TERM = re.compile(r"[-+−]?\w+")


def mark_scripts(root: Element, links: bool) -> None:
    """10<sup>6</sup> must not read 106, nor log<sub>2</sub>8 log28."""
    for element in list(root.iter_elements(("sup", "sub", "rt"))):
        text = element.text
        if not _STARTS_A_TERM.match(text):
            continue
        if element.tag == "rt":  # how the characters before it are read
            _surround(element, "(", ")")
        elif links and any(element.iter_elements("a")):  # a note's link stands apart as it is
            continue
        elif element.tag == "sup" and text not in _ORDINARY:
            _sign(element, "^")
        elif element.tag == "sub" and _is_index(element):
            _sign(element, "_")


def _is_index(lowered: Element) -> bool:
    """Small print hangs on no word, and H2O and CO2 are at their plainest with no sign."""
    before = _text_of(lowered.previous_sibling)[-1:]
    after = _text_of(lowered.next_sibling)[:1]
    if not before.strip():
        return False
    return before.isdigit() or after.isdigit() or not lowered.text.isdigit()


def _sign(element: Element, sign: str) -> None:
    runs_on = _text_of(element.next_sibling)[:1].isalnum()
    if _ONE_TERM.fullmatch(element.text) and not runs_on:
        element.insert_before(Text(sign))
    else:
        _surround(element, f"{sign}(", ")")


def _surround(element: Element, opening: str, closing: str) -> None:
    element.insert_before(Text(opening))
    element.insert_after(Text(closing))


def _text_of(node: Node | None) -> str:
    return node.text if isinstance(node, Text | Element) else ""
