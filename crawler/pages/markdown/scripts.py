"""Signs for text that a page raises or lowers, which would otherwise run into its neighbours."""

import re

from turbohtml import Element, Node, Text

_ORDINARY = ("st", "nd", "rd", "th", "TM")
_STARTS_A_TERM = re.compile(r"[-+−(]?\w")
_ONE_TERM = re.compile(r"[-+−]?\w+")


def mark_scripts(root: Element) -> None:
    """10<sup>6</sup> must not read 106, nor log<sub>2</sub>8 log28. Links must be tidied first."""
    for element in list(root.iter_elements(("sup", "sub", "rt"))):
        text = element.text.strip()
        is_note = any(element.iter_elements("a"))  # its link stands apart as it is
        if is_note or not _STARTS_A_TERM.match(text):
            continue
        _move_padding_out(element)
        if element.tag == "rt":  # how the characters before it are read
            _surround(element, "(", ")")
        elif element.tag == "sup" and text not in _ORDINARY:
            _sign(element, "^")
        elif element.tag == "sub" and _is_index(element):
            _sign(element, "_")


def _move_padding_out(element: Element) -> None:
    """A sign must touch its term, so the spaces at either end go outside the element."""
    pieces = [node for node in element.descendants if isinstance(node, Text)]
    for piece in pieces:
        term = piece.data.lstrip()
        if term != piece.data:
            element.insert_before(Text(" "))
            piece.data = term
        if term:
            break
    for piece in reversed(pieces):
        term = piece.data.rstrip()
        if term != piece.data:
            element.insert_after(Text(" "))
            piece.data = term
        if term:
            break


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
