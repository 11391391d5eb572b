"""Rules packed into a few columns, since a crawl keeps those of thousands of sites in memory.

As Python objects a rule weighs some 400 bytes. Here it weighs its text and 13 more.
"""

from array import array
from collections.abc import Sequence
from itertools import accumulate
from sys import getsizeof
from typing import Final

# A rule's rank, minus its line number, whether it allows, and its value as written.
# Of the entries that match a path, the greatest decides.
Entry = tuple[int, int, bool, bytes]
# The places in an entry. It is a plain tuple, as that is far quicker to make than a class.
RANK: Final = 0
MINUS_LINE: Final = 1
ALLOWS: Final = 2
WRITTEN: Final = 3
# A pattern in the form of `paths`, and its entry.
Ranked = tuple[str, Entry]


class Table:
    """A fixed list of rules, each known by its row. `size` is the bytes of memory held."""

    __slots__ = ("_allows", "_lines", "_ranks", "_starts", "_text", "_written", "size")

    def __init__(self, rules: Sequence[Ranked]) -> None:
        patterns = [pattern for pattern, _ in rules]
        entries = [entry for _, entry in rules]
        self._text = "".join(patterns)
        self._starts = array("I", [0, *accumulate(map(len, patterns))])
        self._ranks = array("I", [entry[RANK] for entry in entries])
        self._lines = array("i", [entry[MINUS_LINE] for entry in entries])
        self._allows = bytes([entry[ALLOWS] for entry in entries])
        # Nearly every value is written just as its pattern is, so only the others are kept.
        self._written = {
            row: entry[WRITTEN]
            for row, (pattern, entry) in enumerate(rules)
            if entry[WRITTEN] != pattern.encode()
        }
        columns = (self._text, self._starts, self._ranks, self._lines, self._allows, self._written)
        self.size = sum(map(getsizeof, (self, *columns, *self._written, *self._written.values())))

    def stem(self, row: int) -> str:
        """The pattern less any final `*`, which makes no difference to what it matches."""
        return self._text[self._starts[row] : self._starts[row + 1]].rstrip("*")

    def entry(self, row: int) -> Entry:
        written = self._written.get(row)
        if written is None:
            written = self._text[self._starts[row] : self._starts[row + 1]].encode()
        return self._ranks[row], self._lines[row], self._allows[row] == 1, written
