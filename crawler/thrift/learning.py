"""Which patterns of URL pay on one host.

A page pays if it has content of its own, or leads to a page that has. A pattern's requests since
it last paid are its dry run.
"""

import re
from zlib import crc32

import msgspec
from msgspec import Struct

from crawler.model import urls
from crawler.model.queued import LATE, QueuedUrl
from crawler.thrift.scores import PAYING, PROOF, Finding, Glimpse, Pattern, Place
from crawler.thrift.shapes import Vocabulary

# Ranks. The links of a copy get the first of the late ones, and what is put off gets the rest.
OF_A_COPY = LATE

RUN = 100  # dry requests that end a small host
_LONGEST_RUN = 2000
FEWEST_SAMPLES = 5
_NEAR = 3  # links from a seed
_FEW_URLS = 50

_MOST_PATTERNS = 200  # after that, coarser ones; and after half as many again, one for all
_MOST_UNPAID = 64
_SEPARATOR = re.compile("[/?&=.:]")
_FROM_COPIES = " (linked from copies)"


# The dry steps for which a chain is followed. A list that still shows real pages, or says
# something, probably has an end. An empty one probably has none. Each step wears off its share.
_CHAIN_STEPS = {Finding.LISTING: 1000, Finding.NOINDEX_TEXT: 1000, Finding.NOINDEX: 300}
_FEWEST_CHAIN_STEPS = 150
WORN_OUT = 30_000


def pattern_id(name: str) -> int:
    """Odd for the links of copies, so that a stored URL keeps that mark if its pattern changes."""
    return crc32(name.encode()) << 1 | name.endswith(_FROM_COPIES)


class Learned(Struct, omit_defaults=True):
    """All that is known of one host. Its size is bounded."""

    patterns: dict[str, Pattern] = {}
    vocabulary: Vocabulary = msgspec.field(default_factory=Vocabulary)
    # The last pages that did not pay, each with its pattern and its referrer. One may yet lead
    # to a page that does.
    unpaid: dict[str, tuple[str, str | None]] = {}
    reopened: list[int] = []
    paid: int = 0
    dry: int = 0  # requests since one paid, but for the steps of chains
    steps: int = 0  # those steps
    wear: int = 0  # of all chains together
    longest_gap: int = 0  # the longest dry run that ended in a page with content
    wary: bool = False  # some pattern has had a dry run
    has_real_pages: bool = False  # some pattern is proven
    indexed: bool = False  # the host has a page without noindex, so that word means something
    goes_unread: bool = False  # its last page needed no reading
    known_to: str = ""  # the run that has the host's originals in memory
    doubted_in: str = ""  # the last run that visited its pages again

    @classmethod
    def load(cls, stored: str | None) -> "Learned":
        return msgspec.json.decode(stored, type=cls) if stored else cls()

    def dump(self) -> str:
        return msgspec.json.encode(self).decode()

    @property
    def run(self) -> int:
        """The dry requests that end this host: more if it is large, or its pages are far apart."""
        return max(RUN, min(self.paid // 10, _LONGEST_RUN), min(2 * self.longest_gap, 2 * RUN))

    # Small facts

    def note_known_to(self, run: str) -> None:
        self.known_to = run

    def note_glimpse(self, place: Place, glimpse: Glimpse, is_rich: bool) -> None:
        place.pattern.glimpse = glimpse
        place.pattern.rich = max(0, place.pattern.rich + (1 if is_rich else -1))

    def note_put_off(self, place: Place) -> int:
        """Gives how many of the pattern's URLs are put off now."""
        place.pattern.put_off += 1
        return place.pattern.put_off

    def note_need_to_read(self, needed: bool) -> None:
        self.goes_unread = not needed

    def note_indexed(self) -> None:
        self.indexed = True

    def note_file(self) -> None:
        """A static file came, on a host with nothing to be wary of. Its pattern is not kept."""
        self.paid += 1
        self.indexed = True

    # Placing a URL

    def place(self, queued: QueuedUrl, counting: bool = False) -> Place:
        """Use `counting` when a URL leaves the queue. Only the first time counts."""
        target = urls.target_of(queued.url)
        words = self.vocabulary.size
        shape = self.vocabulary.shape(target, counting and queued.pattern is None)
        if self.vocabulary.size > words:
            self._reopen_the_small()
        of_a_copy = queued.rank == OF_A_COPY or bool((queued.pattern or 0) & 1)
        name = self._bounded(shape.name + _FROM_COPIES * of_a_copy, shape.path)
        pattern = self.patterns.get(name) or self.patterns.setdefault(name, Pattern())

        referrer = queued.referrer or queued.url
        source = self.patterns.get(self._name_of(referrer))
        vouched = not of_a_copy and (queued.depth <= 1 or self._is_real(referrer, source))
        if urls.host_of(referrer) != urls.host_of(queued.url):
            vouched = True  # nothing is known against it
        return Place(
            name,
            shape.path,
            pattern,
            shape.variables,
            shared=_those_in(urls.target_of(referrer), shape.variables),
            vouched=vouched,
            variant=not vouched and _is_variant(queued.url, referrer),
            remote=not vouched and queued.depth > _NEAR and not (source and source.paid),
            of_a_copy=of_a_copy,
        )

    def _is_real(self, url: str, pattern: Pattern | None) -> bool:
        """Whether a page that has been fetched had content, as far as that is remembered."""
        if url in self.unpaid:
            return False
        if pattern is None:
            return "?" not in url  # the pattern of a static file is not kept
        return pattern.is_real and (pattern.is_proven or "?" not in url)

    def _reopen_the_small(self) -> None:
        """A new word may move URLs to a new pattern. They must not wait for the old one to pay."""
        for name, pattern in self.patterns.items():
            if 0 < pattern.put_off <= _FEW_URLS and not name.endswith(_FROM_COPIES):
                pattern.put_off = 0
                self.reopened.append(pattern_id(name))

    def take_reopened(self) -> list[int]:
        """The patterns whose URLs are to go back to their places in the queue."""
        taken = self.reopened
        self.reopened = []
        return taken

    def is_real_and_unlike(self, url: str, place: Place) -> bool:
        """Whether a URL is of a pattern of real pages, on another kind of path than `place`."""
        shape = self.vocabulary.shape(urls.target_of(url))
        pattern = self.patterns.get(shape.name)
        return shape.path != place.path and bool(pattern and pattern.is_proven and pattern.is_real)

    def _bounded(self, name: str, path: str) -> str:
        if name in self.patterns or len(self.patterns) < _MOST_PATTERNS:
            return name
        return f"{path}?*" if len(self.patterns) < 1.5 * _MOST_PATTERNS else "/*?*"

    def _name_of(self, url: str) -> str:
        if url in self.unpaid:
            return self.unpaid[url][0]
        return self.vocabulary.shape(urls.target_of(url)).name

    # Learning

    def note(self, queued: QueuedUrl, place: Place, finding: Finding, new: list[str]) -> None:
        """Count what a request brought, with its `new` links."""
        pattern = place.pattern
        pattern.fetched += 1
        if finding in PAYING:
            self._note_pay(queued, place, finding)
            return
        self.unpaid[queued.url] = (place.name, queued.referrer)
        if len(self.unpaid) > _MOST_UNPAID:
            del self.unpaid[next(iter(self.unpaid))]
        if finding is Finding.UNCLEAR:
            return
        own_name = place.name.partition(" ")[0]
        alike = [url for url in new if _size(url) == _size(queued.url)]
        leads_on = 1 <= sum(self._name_of(url) == own_name for url in alike) <= 2
        pattern.onward += leads_on
        pattern.next_links += leads_on
        pattern.dry += 1
        pattern.last = finding
        wear = WORN_OUT // max(_CHAIN_STEPS.get(finding, _FEWEST_CHAIN_STEPS), self.run)
        pattern.wear += wear
        if pattern.is_chain and not self.filters_a_chain(place.name):
            self.steps += 1
            self.wear += wear
        else:
            self.dry += 1
        self.wary = True

    def filters_a_chain(self, name: str) -> bool:
        """Whether it is the like of /list?page={n}&size={n} where /list?page={n} is a chain."""
        parts = _parts_of(name)
        chains = (each for each, pattern in self.patterns.items() if pattern.next_links >= 3)
        return any("?" in each and _parts_of(each) < parts for each in chains)

    def _note_pay(self, queued: QueuedUrl, place: Place, finding: Finding) -> None:
        if finding is Finding.CONTENT:
            place.pattern.real += PROOF if place.pattern.dry >= FEWEST_SAMPLES else 1
            if place.pattern.is_proven:
                self.has_real_pages = True
                self.longest_gap = max(self.longest_gap, self.dry)
        self.paid += 1
        # Each new mix of filters has a word or two of its own. That does not start the run anew.
        if finding is Finding.CONTENT or place.pattern.paid or not place.variant:
            self._start_anew()
        names = [place.name]
        referrer = queued.referrer
        if referrer and self.wary and referrer not in self.unpaid:
            names.append(self._name_of(referrer))
        while referrer in self.unpaid:
            name, referrer = self.unpaid.pop(referrer)
            names.append(name)
        for name in names:
            self._credit(name)

    def _credit(self, name: str) -> None:
        """End a pattern's dry run, and reopen it."""
        pattern = self.patterns.get(name)
        if pattern is None:
            return
        pattern.paid = True
        pattern.dry = 0
        pattern.onward = 0
        pattern.wear = 0
        if pattern.put_off:
            pattern.put_off = 0
            pattern.trial *= 2  # or thinly spread pages would have its URLs moved to and fro
            self.reopened.append(pattern_id(name))

    def doubt(self, run: str) -> None:
        """The site is being visited again, and may have changed: new URLs get new samples."""
        if run == self.doubted_in:
            return
        self.doubted_in = run
        self._start_anew()
        for pattern in self.patterns.values():
            pattern.dry = min(pattern.dry, pattern.trial)
            pattern.onward = min(pattern.onward, pattern.dry)
            pattern.wear = min(pattern.wear, 1)

    def _start_anew(self) -> None:
        self.dry = 0
        self.steps = 0
        self.wear = 0


def _size(url: str) -> tuple[int, int]:
    return url.count("/"), url.count("&")


def _parts_of(name: str) -> set[str]:
    """A pattern's path and its parameters."""
    path, _, query = name.partition(" ")[0].partition("?")
    return {path, *query.split("&")}


def _is_variant(url: str, referrer: str) -> bool:
    """Whether it keeps its referrer's path and some of its query, as one more filter does."""
    address, _, query = url.partition("?")
    their_address, _, their_query = referrer.partition("?")
    return address == their_address and not set(query.split("&")).isdisjoint(their_query.split("&"))


def _those_in(target: str, variables: list[str]) -> list[str]:
    """The variables that are whole parts of a path and query."""
    parts = set(_SEPARATOR.split(target))
    return [each for each in variables if parts.issuperset(_SEPARATOR.split(each))]
