"""Which of many patterns match a path, and which of those decides. Both come in the form of `paths`.

A crawler asks this on its event loop, about files that strangers write, so no file may make it slow:
- Patterns without `*` are found by bisection.
- A pattern with `*` is matched by finding its pieces from left to right, which never needs to backtrack.
- Many such patterns are indexed by the short strings that they need, so that a path meets few of them.
- A file and a path can be built together to beat any index. There the work is capped, and the doubt goes to the site.
"""

import re
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain, compress
from operator import itemgetter
from sys import intern

# Its rank, minus its line number, whether it allows, and its value as written. The greatest that matches decides.
Entry = tuple[int, int, bool, bytes]
# The entry, the longest piece, the piece before the first `*`, and the pieces after it.
_Wildcard = tuple[Entry, str, str, list[str]]

_FEW = 5000  # wildcard patterns up to this size, in characters and 15 for each `*`, are quicker to scan than to index
_STARS = re.compile(r"\*+")
_GRAM = 4
_MOST_WORK = 3_000_000  # in characters compared, about a nanosecond each
_SEARCH = 150  # the work of a search before it compares anything


class Matcher:
    __slots__ = ("_index", "_parents", "_plain", "_prefixes", "_repeats", "_wildcards", "size")

    def __init__(self, patterns: Iterable[tuple[str, Entry]]) -> None:
        self._plain: dict[str, Entry] = {}
        self._repeats: list[
            tuple[str, Entry]
        ] = []  # those that lose to another which matches the same paths
        wild: dict[str, Entry] = {}
        for pattern, entry in patterns:
            stem = pattern.rstrip("*")
            kept = wild if "*" in stem else self._plain
            if (rival := kept.setdefault(stem, entry)) is not entry:
                self._repeats.append((stem, min(entry, rival)))
                kept[stem] = max(entry, rival)

        self._wildcards: list[_Wildcard] = []
        wild_size = 0
        for stem, entry in sorted(wild.items(), key=itemgetter(1), reverse=True):
            head, *rest = pieces = (_STARS.sub("*", stem) if "**" in stem else stem).split("*")
            self._wildcards.append((entry, max(pieces, key=len), head, rest))
            wild_size += len(stem) + 15 * len(rest)
        self._index = _Index(self._wildcards) if wild_size > _FEW else None

        # In sorted order, every prefix of a path is also a prefix of the last string before that path. So each
        # string points at its own longest prefix, and a look-up is a bisection and a short climb.
        self._prefixes = prefixes = sorted(self._plain)
        self._parents: list[int] = []
        parents = self._parents
        for parent, prefix in enumerate(prefixes, -1):
            while parent >= 0 and not prefix.startswith(prefixes[parent]):
                parent = parents[parent]
            parents.append(parent)

        rules = len(prefixes) + len(self._repeats) + len(wild)
        characters = (
            sum(map(len, prefixes)) + sum(len(stem) for stem, _ in self._repeats) + wild_size
        )
        self.size = 400 + 260 * rules + 2 * characters + (self._index.size if self._index else 0)

    def best(self, path: str) -> Entry | None:
        """The entry that decides."""
        best = None
        place = bisect_right(self._prefixes, path) - 1
        while place >= 0:  # to the top, since `/a***` outranks `/ab`
            prefix = self._prefixes[place]
            if path.startswith(prefix) and (best is None or self._plain[prefix] > best):
                best = self._plain[prefix]
            place = self._parents[place]
        if self._index:
            entry = next(self._index.matches(path), None)
            return entry if entry and (best is None or entry > best) else best
        for entry, longest, head, pieces in self._wildcards:
            if longest in path and _fits(head, pieces, path):
                return entry if best is None or entry > best else best
        return best

    def all(self, path: str) -> list[Entry]:
        """Every entry that matches, the deciding one first."""
        found = [entry for prefix, entry in self._plain.items() if path.startswith(prefix)]
        if self._index:
            found += self._index.matches(path)
        else:
            found += (
                entry for entry, _, head, pieces in self._wildcards if _fits(head, pieces, path)
            )
        if best := max(found, default=None):  # a repeat never decides, even where the work ran out
            found += (
                entry for stem, entry in self._repeats if entry < best and matches(stem, path)
            )
        return sorted(found, reverse=True)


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


class _Index:
    """Wildcard patterns, best first, each filed under the rarest of the short strings that a path must hold."""

    __slots__ = ("_filed", "_lengths", "_needs", "_wildcards", "size")

    def __init__(self, wildcards: list[_Wildcard]) -> None:
        self._wildcards = wildcards
        needs = [_grams((head, *pieces)) for _, _, head, pieces in wildcards]
        counts = Counter(chain.from_iterable(needs))
        self._needs = [tuple(sorted(grams, key=counts.__getitem__)) for grams in needs]
        self._lengths = set(map(len, counts))
        self._filed: dict[str, list[int]] = {}
        for place, grams in enumerate(self._needs):
            self._filed.setdefault(grams[0], []).append(place)
        self.size = 90 * len(needs) + 8 * counts.total() + 60 * len(counts) + 110 * len(self._filed)

    def matches(self, path: str) -> Iterator[Entry]:
        """Best first. If the work runs out, the best untried entry that forbids is taken to match."""
        held = {
            path[start : start + length] for length in self._lengths for start in range(len(path))
        }
        places = sorted(
            chain.from_iterable(map(self._filed.__getitem__, self._filed.keys() & held))
        )
        likely = compress(places, map(held.issuperset, map(self._needs.__getitem__, places)))
        work = 0
        for entry, longest, head, pieces in map(self._wildcards.__getitem__, likely):
            if work <= _MOST_WORK:
                work += _SEARCH * (2 + len(pieces)) + len(path) * (1 + len(longest) // 4)
                if _fits(head, pieces, path):
                    yield entry
            elif not entry[2]:
                yield entry
                return


def _grams(pieces: Iterable[str]) -> dict[str, None]:
    """Each piece cut into strings of up to _GRAM characters. The last overlaps, so that it is as long as can be."""
    grams: dict[str, None] = {}
    for piece in dict.fromkeys(filter(None, pieces)):
        grams[intern(piece[-_GRAM:])] = None
        for start in range(0, len(piece) - _GRAM, _GRAM):
            grams[intern(piece[start : start + _GRAM])] = None
    return grams
