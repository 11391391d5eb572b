"""What is wrong with a site's links, gathered once for the report and for --fail-on-broken.

Everything is counted, and as much is kept as a person could read.
"""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field

from crawler.model.fate import Fate
from crawler.outputs.links import Ending, judge, judged
from crawler.store import links, on_demand, troubles
from crawler.store.database import Database
from crawler.store.links import Stored, Target
from crawler.store.queries import UrlFacts

MOST_URLS = 1000  # in one list
_MOST_PLACES = 20_000  # over all the URLs of a list. Past that, each still gets a few
_FEW = 3


@dataclass
class Place:
    """A page that holds a link. It stands for those of its links that differ only in fragment."""

    page: str
    written: str
    text: str = ""
    kind: str = ""
    times: int = 1


@dataclass
class Linked:
    """A URL, and the links to it."""

    url: str
    ending: Ending
    links: int = 0
    places: dict[tuple[str, str], Place] = field(default_factory=dict)

    @property
    def first_page(self) -> str:
        return next(iter(self.places.values())).page


class Listing:
    """Links, by the URL that they point to."""

    def __init__(self, most_places: int = _MOST_PLACES) -> None:
        self.links = 0
        self.shown: list[Linked] = []
        self._by_id: dict[int, Linked | None] = {}
        self._room = most_places

    @property
    def urls(self) -> int:
        return len(self._by_id)

    def add(self, url_id: int, url: str, ending: Ending, place: Place) -> None:
        self.links += 1
        if url_id not in self._by_id and len(self.shown) < MOST_URLS:
            self.shown.append(Linked(url, ending))
            self._by_id[url_id] = self.shown[-1]
        linked = self._by_id.setdefault(url_id, None)
        if linked is None:
            return
        linked.links += 1
        where = (place.page, place.written.partition("#")[0])
        if where in linked.places:
            linked.places[where].times += 1
        elif self._room > 0 or len(linked.places) < _FEW:
            linked.places[where] = place
            self._room -= 1


@dataclass
class Findings:
    """Without the table of links, `links` is None, and each URL has the one link that found it."""

    links: int | None
    broken: Listing = field(default_factory=Listing)
    redirected: Listing = field(default_factory=lambda: Listing(0))
    doubtful: Listing = field(default_factory=lambda: Listing(0))  # asked for, with no clear answer
    unchecked: Counter[str] = field(default_factory=Counter)  # links, by why


def findings_of(db: Database) -> Findings:
    if on_demand.has_links(db):
        findings = Findings(links.count(db))
        for link, ending in judged(db, all_of_them=False):
            _note(findings, link, ending)
    else:
        findings = Findings(None)
        for url in failures(db):
            _note_failure(findings, url)
    return findings


def failures(db: Database) -> Iterator[UrlFacts]:
    after = 0
    while step := troubles.failed(db, after):
        yield from step
        after = step[-1].id


def _note(findings: Findings, link: Stored, ending: Ending) -> None:
    if link.kind == links.REDIRECT:
        return  # the link that leads to it is the one to mend
    if link.target is None:
        findings.unchecked[f"{link.kind}, not asked for"] += 1
        return
    last = ending.hops[-1]
    entry = (
        link.target.id,
        link.url,
        ending,
        Place(link.source, link.written, link.text, link.kind),
    )
    if ending.verdict == "broken":
        findings.broken.add(*entry)
    elif ending.redirects:
        findings.redirected.add(*entry)
    if ending.verdict == "unchecked":
        findings.unchecked[f"{last.fate}: {last.kind}" if last.kind else last.fate] += 1
        if last.fate in (Fate.CHECKED, Fate.FAILED, Fate.HELD):
            findings.doubtful.add(*entry)


def _note_failure(findings: Findings, url: UrlFacts) -> None:
    ending = judge(Target(url.id, url.url, url.fate, url.kind, url.reason, url.status))
    page, linked = troubles.first_link_to(url)
    if page and ending.verdict == "broken" and url.fate != Fate.SITEMAP:
        findings.broken.add(url.id, linked, ending, Place(page, linked))
