"""A tree of HTML seen as boxes of text, with the counts that tell content from menus."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Any, cast

from turbohtml import Element, Node, NodeIterator, Text
from turbohtml.traverse import NodeFilter

HEADINGS = frozenset(("h1", "h2", "h3", "h4", "h5", "h6"))
_INLINE = frozenset(
    """
    a abbr acronym b bdi bdo big cite code data del dfn em font i ins kbd label mark nobr q rp rt
    ruby s samp small span strike strong sub sup time tt u var
    """.split()  # noqa: SIM905
)
# These are kept or dropped whole: with a piece missing they would be wrong, not just short.
_WHOLE = frozenset(("pre", "table", "math"))
_LISTS = frozenset(("ul", "ol"))  # and so are these, if their items are only text
# The id of one of these is made from its title, so it tells the subject and not the part it plays.
_TITLED = HEADINGS | {"section", "dt"}
_WORD = re.compile(r"[A-Z]?[a-z]{2,}")
_MOST_ELEMENTS = 30_000  # with text in them; each costs about a kilobyte while it is judged


class TooLarge(Exception):
    """The page has too many elements to judge each one."""


class Box:
    """An element that holds text and is not inline. One with text of its own is also a block.

    Sizes are in characters. `size` and `linked` count all that is inside the box, and `text` and
    `text_linked` only what is in no smaller box.
    """

    __slots__ = (
        "element",
        "is_whole",
        "linked",
        "names",
        "number",
        "parent",
        "pieces",
        "size",
        "tag",
        "text",
        "text_linked",
    )

    def __init__(self, element: Element, tag: str, parent: Box | None, number: int) -> None:
        self.element = element
        self.tag = tag
        self.parent = parent or self
        self.number = number  # its place in Layout.boxes
        self.pieces: list[str] = []
        self.text = ""
        self.text_linked = 0
        self.size = 0
        self.linked = 0
        self.is_whole = tag in _WHOLE or (tag in _LISTS and _is_plain_list(element))
        identity = None if tag in _TITLED else element.attr("id")
        label = f"{element.attr('class', '')} {element.attr('role', '')} {identity or ''}"
        #: What the page calls it: its tag, such as `<nav`, and the words of its class, role and id.
        self.names = _names(tag, label[:200])


class Layout:
    """The boxes under a root, each after its parent, and the blocks, in the order of reading."""

    def __init__(self, root: Element) -> None:
        self.root = Box(root, root.tag, _OUTSIDE, 0)
        self.boxes = [self.root]
        self.blocks: list[Box] = []
        # For each element above some text: the box that the text falls in, and if it is a link.
        self._places: dict[Node | None, tuple[Box, bool]] = {root: (self.root, False)}
        self._read_text()
        self._add_up()

    def box_around(self, element: Element) -> Box:
        """The smallest box that holds an element."""
        for outer in element.ancestors:
            if outer in self._places:
                return self._places[outer][0]
        return self.root

    def _read_text(self) -> None:
        places = self._places
        pieces = cast("Iterator[Text]", NodeIterator(self.root.element, NodeFilter.SHOW_TEXT))
        for piece in pieces:
            text = piece.data.strip()
            if not text:
                continue
            parent = piece.parent
            box, in_link = places.get(parent) or self._place(parent)
            if not box.pieces:
                self.blocks.append(box)
            box.pieces.append(text)
            if in_link:
                box.text_linked += len(text)

    def _place(self, element: Any) -> tuple[Box, bool]:
        """Place an element that has not been met yet, and those above it."""
        places = self._places
        if len(places) > _MOST_ELEMENTS:
            raise TooLarge
        unplaced = []
        place = None
        while place is None:
            unplaced.append(element)
            element = element.parent
            place = places.get(element)
        for element in reversed(unplaced):
            box, in_link = place
            tag = element.tag
            if tag == "a":
                place = (box, element.attr("href") is not None)
            elif not (box.is_whole or tag in _INLINE):
                box = Box(element, tag, box, len(self.boxes))
                self.boxes.append(box)
                place = (box, in_link)
            places[element] = place
        return place

    def _add_up(self) -> None:
        for block in self.blocks:
            block.text = " ".join(block.pieces)
            block.size = len(block.text)
            block.linked = block.text_linked
        for box in self.boxes[:0:-1]:
            box.parent.size += box.size
            box.parent.linked += box.linked

    def own_text(self, block: Box) -> list[Text]:
        """The text nodes that are in a block and in no smaller box."""
        found = []
        elements = [block.element]
        for element in elements:
            for child in element:
                if isinstance(child, Text):
                    found.append(child)
                elif child in self._places and self._places[child][0] is block:
                    elements.append(cast(Element, child))
        return found

    def totals(self, amounts: list[float]) -> list[float]:
        """Given an amount for each block, the sum of all that is inside each box."""
        totals = [0.0] * len(self.boxes)
        for block, amount in zip(self.blocks, amounts, strict=True):
            totals[block.number] = amount
        for box in self.boxes[:0:-1]:
            totals[box.parent.number] += totals[box.number]
        return totals

    def sizes_of(self, blocks: set[Box]) -> list[float]:
        """For each box, how much of these blocks' text is inside it."""
        return self.totals([len(block.text) if block in blocks else 0 for block in self.blocks])


def is_empty(element: Element) -> bool:
    return not any(element.stripped_strings) and not any(element.iter_elements("img"))


def _is_plain_list(element: Element) -> bool:
    return not any(element.iter_elements(("div", "p", "ul", "ol", "h1", "h2", "h3", "article")))


@lru_cache(maxsize=4096)
def _names(tag: str, label: str) -> frozenset[str]:
    return frozenset([f"<{tag}", *map(str.lower, _WORD.findall(label))])


# The parent of every root. A root that was its own would keep its tree in memory, as a cycle.
_OUTSIDE = Box(Element("html"), "html", None, 0)
