"""The pattern of a URL, such as /day/{n} or /index.php?action=edit&title=*.

No site is known by name. A part with a digit is always a variable. A word is a variable until it
has stood at the same place in many of the host's URLs; then it is part of the site's structure.
"""

import re
from typing import NamedTuple

from msgspec import Struct

_OFTEN = 12  # URLs, after which a word stays in the pattern
_MOST_PLACES = 64
_MOST_WORDS = 16  # at one place: that many kept, and that many being counted
_MOST_PARTS = 8  # of a path, and of a query
_MOST_WITH_VALUES = 3  # a query with more parameters is known by their names alone
_LONGEST_WORD = 40

_NUMBER = re.compile(r"[\d.,:_-]*\d[\d.,:_-]*")
_WORD = re.compile(rf"(?:%[0-9A-F]{{2}}|[^\d%]){{1,{_LONGEST_WORD}}}")
_SUFFIX = re.compile(r"\.[a-zA-Z][a-zA-Z0-9]{1,4}$")


class Shape(NamedTuple):
    """A URL's pattern, and what was taken out of the URL to make it."""

    path: str
    query: str  # with its "?", or empty
    variables: list[str]  # what stands in the URL for each * and {n}

    @property
    def name(self) -> str:
        return self.path + self.query


class Vocabulary(Struct, omit_defaults=True):
    """The words that make up one host's structure, by the place in a URL where they stand."""

    kept: dict[str, list[str]] = {}
    counts: dict[str, dict[str, int]] = {}
    size: int = 0  # of all that is kept

    def shape(self, target: str, counting: bool = False) -> Shape:
        """The pattern of a path and query. Give each URL once with `counting`."""
        path, _, query = target.partition("?")
        variables: list[str] = []
        path = self._path(path, variables, counting)
        query = self._query(path, query, variables, counting) if query else ""
        return Shape(path, query, variables)

    def _path(self, path: str, variables: list[str], counting: bool) -> str:
        ending = _SUFFIX.search(path)
        suffix = ending[0] if ending else ""
        segments = path.removesuffix(suffix).split("/", _MOST_PARTS)[1:]
        shape = ""
        for segment in segments:
            place = f"{len(segments)} {shape}"
            shape += "/" + self._part(place, segment, variables, counting)
        return shape + suffix

    def _query(self, path: str, query: str, variables: list[str], counting: bool) -> str:
        """Only one value stays, or each choice of filters would be a pattern of its own."""
        values = {}
        for pair in query.split("&"):
            name, _, value = pair.partition("=")
            if _WORD.fullmatch(name):
                values[name] = value
            else:
                values["*"] = value
                variables.append(name)
        names = sorted(values)[:_MOST_PARTS]
        may_keep = len(names) <= _MOST_WITH_VALUES
        pairs = []
        for name in names:
            value = values[name]
            if value in ("0", "1") and len(variables) + len(names) > 1:
                part = "{n}"  # beside other variables this is a switch, and names nothing
            elif may_keep:
                part = self._part(f"{path}?{'&'.join(names)} {name}", value, variables, counting)
                may_keep = part in ("*", "{n}", "")
            else:
                variables.append(value.rpartition(":")[2])
                part = "{n}" if _NUMBER.fullmatch(value) else "*"
            pairs.append(f"{name}={part}")
        return "?" + "&".join(pairs)

    def _part(self, place: str, text: str, variables: list[str], counting: bool) -> str:
        kept = self.kept.get(place, ())
        if not text or text in kept:
            return text
        prefix, colon, rest = text.partition(":")  # "Talk:Tea" is a page of the kind "Talk"
        word = f"{prefix}:*" if colon else text
        if word in kept:
            variables.append(rest)
            if counting and len(kept) < _MOST_WORDS and _WORD.fullmatch(text):
                self._count(place, text)
            return word
        variables.append(rest if colon else text)
        if _NUMBER.fullmatch(text):
            return "{n}"
        if counting and len(kept) < _MOST_WORDS and _WORD.fullmatch(word):
            self._count(place, word)
        return "*"

    def _count(self, place: str, word: str) -> None:
        """Misra and Gries's way to find the frequent words with a few counters."""
        if place not in self.counts and len(self.counts) >= _MOST_PLACES:
            return
        counts = self.counts.setdefault(place, {})
        if word not in counts and len(counts) >= _MOST_WORDS:
            self.counts[place] = {each: n - 1 for each, n in counts.items() if n > 1}
            return
        counts[word] = counts.get(word, 0) + 1
        if counts[word] >= _OFTEN:
            del counts[word]
            self.kept.setdefault(place, []).append(word)
            self.size += 1
