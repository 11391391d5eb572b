"""Which patterns of URL pay on one host, and what to do with the next URL.

A page pays if it has content of its own, or leads to a page that has. A pattern's requests since
it last paid are its dry run. Each URL that comes up is treated in one of three ways:

    fetch       its pattern is new, or pays, or is a chain that is still worth following
    put off     its pattern is in a dry run; it waits behind everything that pays
    pass over   it came up again after that, and both its pattern and its host have been dry for
                long enough

A URL that was put off and comes up before then is fetched as a sample. A sample that pays reopens
its pattern, with all that was put off or passed over.
"""

import re
from enum import StrEnum
from typing import NamedTuple
from zlib import crc32

import msgspec
from msgspec import Struct

from crawler.model import urls
from crawler.model.queued import LATE, QueuedUrl
from crawler.thrift.shapes import Vocabulary

# Ranks. The links of a copy get the first of the late ones, and what is put off gets the rest.
OF_A_COPY = LATE
_LATEST = (1 << 43) - 1

RUN = 100  # dry requests that end a small host
_LONGEST_RUN = 2000
_FEWEST_SAMPLES = 5
_PROOF = 3  # pages with content that prove a pattern real. One that ends a dry run does it alone
_TRIAL = 2  # dry requests after which a pattern is first put off

_MOST_PATTERNS = 200
_FEW_URLS = 50
_MOST_UNPAID = 64
_SEPARATOR = re.compile("[/?&=.:]")
_FROM_COPIES = " (linked from copies)"
_GOLDEN = 0.6180339887498949


class Finding(StrEnum):
    """What a request brought. The text of those that are dry is for a URL's reason."""

    CONTENT = "content"  # of its own
    SOMETHING = "something"  # it pays, but does not show that its pattern is one of real pages
    UNCLEAR = "unclear"  # it counts neither for its pattern nor against it
    COPY = "a copy of another page"
    NOTHING_NEW = "a page with nothing of its own"
    LISTING = "a list of pages that were known"
    NOINDEX = "a page that says noindex"
    NOINDEX_TEXT = "a page of text that says noindex"
    OTHER_FORMAT = "a page in another format"
    REDIRECT = "a redirect"
    MISSING = "an error"


PAYING = (Finding.CONTENT, Finding.SOMETHING)

# The dry steps for which a chain is followed. A list that still shows real pages, or says
# something, probably has an end. An empty one probably has none.
_CHAIN_STEPS = {Finding.LISTING: 1000, Finding.NOINDEX_TEXT: 1000, Finding.NOINDEX: 300}
_FEWEST_CHAIN_STEPS = 150
# These say little about the next URL of a pattern: real pages may be thinly spread among them.
_GAPS = (Finding.COPY, Finding.NOTHING_NEW, Finding.MISSING)


class Glimpse(Struct, frozen=True, array_like=True):
    """Hashes of a pattern's last page. What the next page shares with it is their template."""

    reader: int = 0  # whose memory of lines it was read against
    gist: int = 0  # of all that it says
    wording: int = 0  # of that, less its figures
    listed: frozenset[int] = frozenset()  # of a few real pages, of other kinds, that it links to


class Pattern(Struct, omit_defaults=True):
    """The score of one pattern."""

    fetched: int = 0
    real: int = 0  # pages with content of their own
    paid: bool = False
    dry: int = 0  # requests since it last paid
    onward: int = 0  # those of them that led to one or two more URLs of the pattern
    last: Finding = Finding.UNCLEAR  # what the last of them brought
    trial: int = _TRIAL
    put_off: int = 0  # URLs since it was last reopened
    next_links: int = 0  # the same, in all its dry runs
    glimpse: Glimpse = Glimpse()
    rich: int = 0  # its pages in a row that had much new text

    @property
    def is_real(self) -> bool:
        """Whether its pages mostly have content."""
        return 2 * self.real > self.fetched and self.dry < 10

    @property
    def is_proven(self) -> bool:
        """Whether it has real pages. Even a placeholder looks new the first time or two."""
        return self.real >= _PROOF

    @property
    def is_chain(self) -> bool:
        """Whether each page leads to one more, as in a calendar or a list with "next"."""
        return self.onward >= 0.7 * self.dry


class Place(NamedTuple):
    """Where a URL stands on its host."""

    name: str  # of its pattern
    path: str  # the part of that before the query
    pattern: Pattern
    variables: list[str]
    vouched: bool  # a seed or a real page links to it, so there is an end to its like
    shared: list[str]  # the variables that its referrer has too
    variant: bool  # it is its referrer, which was no real page, with another query
    remote: bool  # it is far from a seed, and its referrer's pattern has never paid
    of_a_copy: bool

    @property
    def derived(self) -> bool:
        """Whether it names nothing but its referrer, as a page's history or print view does."""
        return bool(self.shared) and self.shared == self.variables


class PutOff(NamedTuple):
    pattern: int
    rank: int


class PassOver(NamedTuple):
    pattern: int
    reason: str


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
    longest_gap: int = 0  # the longest dry run that ended in a page with content
    wary: bool = False  # some pattern has had a dry run
    has_real_pages: bool = False  # some pattern is proven
    indexed: bool = False  # the host has a page without noindex, so that word means something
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

    def note_known_to(self, run: str) -> None:
        self.known_to = run

    def note_glimpse(self, place: Place, glimpse: Glimpse, is_rich: bool) -> None:
        place.pattern.glimpse = glimpse
        place.pattern.rich = place.pattern.rich + 1 if is_rich else 0

    def note_indexed(self) -> None:
        self.indexed = True

    def note_file(self) -> None:
        """A static file came, on a host with nothing to be wary of. Its pattern is not kept."""
        self.paid += 1
        self.indexed = True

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

        referrer = urls.target_of(queued.referrer or queued.url)
        source = self.patterns.get(self._name_of(queued.referrer or queued.url))
        same_path = target.partition("?")[0] == referrer.partition("?")[0]
        if source is None:
            from_real = "?" not in referrer  # the pattern of a static file is not kept
        else:
            from_real = source.is_real and (source.is_proven or "?" not in referrer)
        from_real = from_real and queued.referrer not in self.unpaid
        from_afar = urls.host_of(queued.referrer or queued.url) != urls.host_of(queued.url)
        vouched = not of_a_copy and (queued.depth <= 1 or from_real or from_afar)
        return Place(
            name,
            shape.path,
            pattern,
            shape.variables,
            vouched=vouched,
            shared=_those_in(referrer, shape.variables),
            variant=same_path and not vouched,
            remote=queued.depth > 3 and not vouched and not (source and source.paid),
            of_a_copy=of_a_copy,
        )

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

    # Deciding

    def decide(self, queued: QueuedUrl) -> PutOff | PassOver | None:
        """What to do with a URL that the crawler found by itself. None is to fetch it."""
        if not self.wary:
            return None
        place = self.place(queued)
        pattern = place.pattern
        if self._follows_chain(place):
            return None
        if queued.rank <= OF_A_COPY:  # it has not been put off yet
            is_doubtful = place.of_a_copy or (place.variant and not pattern.paid)
            if pattern.dry < pattern.trial and not is_doubtful:
                return None
            return self._put_off(self.place(queued, counting=True))
        if self._wants_sample(place):
            return None
        return PassOver(pattern_id(place.name), self._evidence(place))

    def _follows_chain(self, place: Place) -> bool:
        """A chain cannot be sampled: its far end is reached by every step, or not at all."""
        pattern = place.pattern
        most = max(_CHAIN_STEPS.get(pattern.last, _FEWEST_CHAIN_STEPS), self.run)
        if not (0 < pattern.dry < most and self.steps < 2 * most):
            return False
        return pattern.is_chain and not self._filters_a_chain(place.name)

    def _filters_a_chain(self, name: str) -> bool:
        """Whether it is the like of /list?page={n}&size={n} where /list?page={n} is a chain."""
        parts = _parts_of(name)
        chains = (each for each, pattern in self.patterns.items() if pattern.next_links >= 3)
        return any("?" in each and _parts_of(each) < parts for each in chains)

    def _put_off(self, place: Place) -> PutOff:
        """Rank a URL so that samples go across the patterns, and across the URLs of each.

        A pattern's k-th URL gets a turn between 0 and k. So its first few all come early, and then
        ever fewer, out to its last. Multiples of the golden ratio fall in with no period that a
        site may have.
        """
        place.pattern.put_off += 1
        k = place.pattern.put_off
        turn = k * (k * _GOLDEN % 1) / max(self._samples_owed(place), 3)
        rank = OF_A_COPY + 1 + int(1000 * turn)
        return PutOff(pattern_id(place.name), min(rank, _LATEST))

    def _wants_sample(self, place: Place) -> bool:
        pattern = place.pattern
        if pattern.is_proven and place.vouched:
            return True
        if self.dry < self.run and pattern.dry < self.run:
            return True
        owed = self._samples_owed(place)
        if self.dry >= 4 * self.run and not pattern.is_proven:
            owed = min(owed, _TRIAL)  # however many patterns a host makes up, it ends
        return pattern.dry < owed

    def _samples_owed(self, place: Place) -> int:
        """The dry run that a pattern must have had itself, however long the host's has been."""
        pattern = place.pattern
        if pattern.is_proven:
            return self.run + RUN
        if place.variant or place.of_a_copy:
            return 0
        is_action = place.shared and pattern.last not in _GAPS
        if is_action or place.remote or pattern.last is Finding.OTHER_FORMAT:
            return _FEWEST_SAMPLES
        return self.run if place.vouched and not place.derived else self.run * 3 // 5

    def _evidence(self, place: Place) -> str:
        pattern = place.pattern
        if not pattern.dry:
            return f"{place.name}: the last {self.dry:,} requests to its host brought nothing new"
        return (
            f"{place.name}: {pattern.dry:,} in a row of this pattern brought nothing new "
            f"(the last was {pattern.last}), nor did the last {self.dry + self.steps:,} on its host"
        )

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
        if pattern.is_chain and not self._filters_a_chain(place.name):
            self.steps += 1
        else:
            self.dry += 1
        self.wary = True

    def _note_pay(self, queued: QueuedUrl, place: Place, finding: Finding) -> None:
        if finding is Finding.CONTENT:
            place.pattern.real += _PROOF if place.pattern.dry >= _FEWEST_SAMPLES else 1
            if place.pattern.is_proven:
                self.has_real_pages = True
                self.longest_gap = max(self.longest_gap, self.dry)
        self.paid += 1
        self.dry = 0
        self.steps = 0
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
        if pattern.put_off:
            pattern.put_off = 0
            pattern.trial *= 2  # or thinly spread pages would have its URLs moved to and fro
            self.reopened.append(pattern_id(name))

    def doubt(self, run: str) -> None:
        """The site is being visited again, and may have changed: new URLs get new samples."""
        if run == self.doubted_in:
            return
        self.doubted_in = run
        self.dry = 0
        self.steps = 0
        for pattern in self.patterns.values():
            pattern.dry = min(pattern.dry, pattern.trial)
            pattern.onward = min(pattern.onward, pattern.dry)


def _size(url: str) -> tuple[int, int]:
    return url.count("/"), url.count("&")


def _parts_of(name: str) -> set[str]:
    """A pattern's path and its parameters."""
    path, _, query = name.partition(" ")[0].partition("?")
    return {path, *query.split("&")}


def _those_in(target: str, variables: list[str]) -> list[str]:
    """The variables that are whole parts of a path and query."""
    parts = set(_SEPARATOR.split(target))
    return [each for each in variables if parts.issuperset(_SEPARATOR.split(each))]
