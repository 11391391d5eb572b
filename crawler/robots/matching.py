"""Which of many patterns match a path, and which of those decides. Both are in the form of `paths`.

A crawler asks this on its event loop, about files that strangers write, so no file may be slow:
- Patterns without `*` are found by bisection.
- A pattern with `*` is matched by finding its pieces from left to right, with no backtracking.
- Many such patterns are indexed by the short strings that they need, so a path meets few of them.
- A file and a path can be built together to beat any index. There the work is capped, and the
  doubt goes to the site.
"""

from array import array
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from sys import getsizeof

from crawler.robots.table import ALLOWS, Entry, Ranked, Table

# Wildcard patterns up to this size, in characters and 15 for each `*`, are scanned, not indexed.
_FEW = 15_000
_GRAM = 4
_MOST_WORK = 3_000_000  # in characters compared, about a nanosecond each
_SEARCH = 150  # the work of a search before it compares anything


class Matcher:
    """A set of rules that can be asked about paths. `size` is about the bytes of memory held."""

    __slots__ = ("_index", "_longest", "_parents", "_plain", "_repeats", "_table", "size")

    def __init__(self, rules: Iterable[Ranked]) -> None:
        plain, wild, repeats = _sorted_out(rules)
        prefixes = sorted(plain)
        wildcards = sorted(wild, key=lambda stem: wild[stem][1], reverse=True)

        # The table holds the plain rules in order, then the wildcards, best first, then repeats.
        rows = [*map(plain.__getitem__, prefixes), *map(wild.__getitem__, wildcards), *repeats]
        self._table = Table(rows)
        self._plain = range(len(plain))
        self._repeats = range(len(plain) + len(wild), len(rows))
        self._parents = _parents(prefixes)

        self._index: _Index | None = None
        self._longest: tuple[str, ...] = ()  # of each wildcard's pieces, for a quick first test
        joined = "".join(wildcards)
        if len(joined) + 15 * joined.count("*") > _FEW:
            self._index = _Index(wildcards, [wild[stem][1] for stem in wildcards])
        else:
            self._longest = tuple([max(stem.split("*"), key=len) for stem in wildcards])

        parts = (self, self._plain, self._repeats, self._parents, self._longest, *self._longest)
        self.size = sum(map(getsizeof, parts)) + self._table.size
        if self._index:
            self.size += self._index.size

    def best(self, path: str) -> Entry | None:
        """The entry that decides."""
        found = self._plain_matches(path)
        if self._index:
            found += islice(self._index.matches(path), 1)
        for piece in self._longest:
            if piece in path:  # seldom
                found += islice(self._scanned_matches(path), 1)
                break
        return max(found) if found else None

    def all(self, path: str) -> list[Entry]:
        """Every entry that matches, the deciding one first."""
        found = self._plain_matches(path)
        found += self._index.matches(path) if self._index else self._scanned_matches(path)
        if found:
            best = max(found)
            for row in self._repeats:
                entry = self._table.entry(row)
                # A repeat never decides, even where the work ran out.
                if entry < best and matches(self._table.stem(row), path):
                    found.append(entry)
        return sorted(found, reverse=True)

    def _plain_matches(self, path: str) -> list[Entry]:
        """In sorted order, each prefix of a path is also a prefix of the last string before it.

        So a look-up is a bisection, and a short climb from each string to its own longest prefix.
        """
        found = []
        stem = self._table.stem
        row = bisect_right(self._plain, path, key=stem) - 1
        while row >= 0:
            if path.startswith(stem(row)):
                found.append(self._table.entry(row))
            row = self._parents[row]
        return found

    def _scanned_matches(self, path: str) -> Iterator[Entry]:
        """The wildcards that match, best first."""
        for row, piece in enumerate(self._longest, len(self._plain)):
            if piece in path and matches(self._table.stem(row), path):
                yield self._table.entry(row)


def matches(pattern: str, path: str) -> bool:
    head, *pieces = pattern.split("*")
    return _fits(head, pieces, path)


def _fits(head: str, pieces: Iterable[str], path: str) -> bool:
    if not path.startswith(head):
        return False
    position = len(head)
    for piece in pieces:
        position = path.find(piece, position)
        if position < 0:
            return False
        position += len(piece)
    return True


def _sorted_out(
    rules: Iterable[Ranked],
) -> tuple[dict[str, Ranked], dict[str, Ranked], list[Ranked]]:
    """The best rule for each plain stem, the best for each stem with a `*`, and all the others."""
    plain: dict[str, Ranked] = {}
    wild: dict[str, Ranked] = {}
    repeats = []
    for rule in rules:
        stem = rule[0].rstrip("*")
        kept = wild if "*" in stem else plain
        rival = kept.setdefault(stem, rule)
        if rival is rule:
            continue
        if rule[1] > rival[1]:
            kept[stem] = rule
            repeats.append(rival)
        else:
            repeats.append(rule)
    return plain, wild, repeats


def _parents(prefixes: list[str]) -> Sequence[int]:
    """For each of some sorted strings, the place of its longest prefix among them, or -1."""
    parents: list[int] = []
    for parent, prefix in enumerate(prefixes, -1):
        while parent >= 0 and not prefix.startswith(prefixes[parent]):
            parent = parents[parent]
        parents.append(parent)
    return array("i", parents)


class _Index:
    """Wildcard patterns, best first, each filed under the rarest short string that it needs."""

    __slots__ = ("_entries", "_filed", "_lengths", "_needs", "_pieces", "size")

    def __init__(self, patterns: list[str], entries: list[Entry]) -> None:
        self._entries = entries
        self._pieces = [_pieces(pattern) for pattern in patterns]
        needs = [_grams(pieces) for pieces in self._pieces]
        counts = Counter(chain.from_iterable(needs))
        shared = {gram: gram for gram in counts}  # one string for all the patterns that need it
        self._needs = [
            tuple(sorted(map(shared.__getitem__, grams), key=counts.__getitem__)) for grams in needs
        ]
        self._lengths = set(map(len, counts))
        self._filed: dict[str, list[int]] = {}
        for place, grams in enumerate(self._needs):
            self._filed.setdefault(grams[0], []).append(place)

        of_rules = 350 * len(patterns) + 2 * sum(map(len, patterns))
        of_pieces = 40 * sum(map(len, self._pieces))
        of_grams = 8 * counts.total() + 55 * len(counts) + 110 * len(self._filed)
        self.size = of_rules + of_pieces + of_grams

    def matches(self, path: str) -> Iterator[Entry]:
        """Best first. If the work runs out, the best untried Disallow is taken to match."""
        held = {
            path[start : start + length] for length in self._lengths for start in range(len(path))
        }
        places = [place for gram in self._filed.keys() & held for place in self._filed[gram]]
        work = 0
        for place in sorted(places):
            if not held.issuperset(self._needs[place]):
                continue
            entry = self._entries[place]
            if work <= _MOST_WORK:
                pieces = self._pieces[place]
                longest = max(map(len, pieces))
                work += _SEARCH * (1 + len(pieces)) + len(path) * (1 + longest // 4)
                if _fits(pieces[0], pieces[1:], path):
                    yield entry
            elif not entry[ALLOWS]:
                yield entry
                return


def _pieces(pattern: str) -> tuple[str, ...]:
    """What stands before the first `*`, which may be nothing, then each piece after it."""
    head, *rest = pattern.split("*")
    return head, *filter(None, rest)


def _grams(pieces: Iterable[str]) -> dict[str, None]:
    """Each piece cut into strings of up to _GRAM characters. The last overlaps, to be as long."""
    grams: dict[str, None] = {}
    for piece in dict.fromkeys(filter(None, pieces)):
        grams[piece[-_GRAM:]] = None
        for start in range(0, len(piece) - _GRAM, _GRAM):
            grams[piece[start : start + _GRAM]] = None
    return grams
