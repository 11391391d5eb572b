"""Lists and quotes, within the depth and the numbering that Markdown has."""

import re

from turbohtml import Element, Node, Text

from crawler.pages.markdown.blocks import is_empty

_NESTING = ("ul", "ol", "blockquote")
_WHOLE_NUMBER = re.compile(r" *[-+]?[0-9]{1,8} *")
_DEEPEST = 7  # turbohtml writes deeper lists as HTML


def tidy_lists(root: Element) -> None:
    depths: dict[Node | None, int] = {}
    too_deep = []
    for element in root.iter_elements(_NESTING):
        outer = element.parent and element.parent.closest("ul, ol, blockquote")
        depths[element] = depths.get(outer, 0) + 1
        if depths[element] > _DEEPEST:
            too_deep.append(element)
    for element in too_deep:
        for part in (element, *element):
            if isinstance(part, Element) and part.tag in ("li", *_NESTING):
                part.tag = "div"
    for numbered in list(root.iter_elements("ol")):
        _keep_numbers(numbered)


def _keep_numbers(numbered: Element) -> None:
    """Markdown only counts up by one. Any other list gets bullets, and its numbers as text."""
    items = [child for child in numbered if isinstance(child, Element) and child.tag == "li"]
    step = -1 if numbered.attr("reversed") is not None else 1
    number = _whole(numbered.attr("start"), 1 if step > 0 else len(items))
    numbers = {}
    for item in items:
        number = _whole(item.attr("value"), number)
        item.attrs.pop("value", None)
        if not is_empty(item):
            numbers[item] = number
        number += step
    first = next(iter(numbers.values()), 1)
    numbered.attrs.clear()
    if first >= 0 and list(numbers.values()) == list(range(first, first + len(numbers))):
        numbered.attrs["start"] = str(first)
        return
    numbered.tag = "ul"
    for item, number in numbers.items():
        item.insert(0, Text(f"({number}) "))


def _whole(written: str | None, default: int) -> int:
    return int(written) if written and _WHOLE_NUMBER.fullmatch(written) else default
