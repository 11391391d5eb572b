"""The W3C's TDM Reservation Protocol, by which a site reserves text and data mining to itself.

It can say so in a well-known file, a header or a meta tag. Each overrides the one before it.
"""

import json
from collections.abc import Iterable, Sequence

from crawler.robots.lines import MOST_BYTES
from crawler.robots.matching import Matcher
from crawler.robots.paths import path_of, pattern_of
from crawler.robots.table import ALLOWS, Ranked

PATH = "/.well-known/tdmrep.json"
PURPOSE = "ai-train"  # what a reservation refuses
NAME = "tdm-reservation"  # of the file's key, the header and the meta tag

_RESERVED = {"1": True, "0": False}  # any other value says nothing


class Reservations:
    """The rules of one tdmrep.json. A body that is no such file has none, as the protocol says."""

    __slots__ = ("_rules", "size")

    def __init__(self, body: bytes) -> None:
        rules = _rules_in(body)
        ranked: list[Ranked] = []
        for number, (location, value) in enumerate(rules):
            written = location.encode(errors="replace")
            rank = len(rules) - number  # the first match wins, however short it is
            ranked.append((pattern_of(written), (rank, -number, not _value(value), written)))
        self._rules = Matcher(ranked)
        self.size = self._rules.size

    def cover(self, url: str) -> bool:
        """Whether the file reserves a URL."""
        best = self._rules.best(path_of(url))
        return best is not None and not best[ALLOWS]


def reserved(by_file: bool, headers: Sequence[str], metas: Iterable[tuple[str, str]]) -> bool:
    """Whether a page is reserved, given its header's values and all its (name, content) meta tags.

    Where two headers or two tags disagree, the reservation stands.
    """
    tags = [content for name, content in metas if name.strip().lower() == NAME]
    for values in (tags, headers):
        if values:
            said = {_value(value) for value in ",".join(values).split(",")} - {None}
            if said:
                return True in said
    return by_file


def _value(written: object) -> bool | None:
    return _RESERVED.get(str(written).strip())


def _rules_in(body: bytes) -> list[tuple[str, object]]:
    """Each rule's location and value. A bad rule is skipped, never the file."""
    try:
        rules = json.loads(body[:MOST_BYTES])
    except (ValueError, RecursionError):
        return []
    if not isinstance(rules, list):
        rules = [rules]  # sites with one rule forget the brackets, and their meaning is plain
    return [
        (rule["location"], rule[NAME])
        for rule in rules
        if isinstance(rule, dict) and NAME in rule and isinstance(rule.get("location"), str)
    ]
