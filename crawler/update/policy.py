"""What is due in an update, and how far a host's `lastmod` is believed.

An update chooses at two moments. As it begins, `at_start` judges every URL. A page that a sitemap
lists is judged again by `from_listing`, once that sitemap has been read.

What the visits find comes back through `History`, for each page, and `Evidence`, for each host.
Times are in seconds.
"""

import heapq
import random
from collections.abc import Sequence
from enum import StrEnum
from math import ceil, sqrt
from typing import NamedTuple, Self

from crawler.update import lastmod

DAY = 86_400.0

_FIRST_WAIT = DAY / 2  # for a page of which nothing is known, so that the next night asks for it
_HALF_LIFE = 30 * DAY  # of a change's weight
_LEADS_FOR = 30 * DAY
_HUB = 10  # pages that a first visit must lead to, for its page to count as a list

_MISSES_BORNE = 1 / 500  # of the spot checks. A page can change just after its sitemap is read
_MISSES_KEPT = 0.85  # from one update to the next
_CHECKS_TO_EARN = 20
_CHECKS_REMEMBERED = 1000
_MOVES_REMEMBERED = 50
_FEWEST_MOVES_TO_JUDGE = 10
_SWEEPING = 1 / 5  # of a sitemap's entries. To ask for fewer is cheap, even if in vain


class Reason(StrEnum):
    """Why a URL is asked for."""

    START = "seeds, sitemaps and feeds"
    LEADS = "leading to new pages"
    MOVED = "lastmod moved"
    DROPPED = "no longer listed"
    HISTORY = "due by their history"
    FAILED = "failed before"
    AGE = "near changes.max_age"
    CHECK = "spot checks"


class Update(NamedTuple):
    """One update's view of time."""

    now: float
    gap: float  # since the run before. The next one is expected as much later
    max_age: float


# A page's own history


class History(NamedTuple):
    """What its visits have shown of a page. Each `after_` method gives the next history."""

    quiet_since: float  # when it was last seen to change, or else first seen
    heat: float = 0  # its changes as of then, of which the older weigh less
    failures: int = 0  # visits in a row that got no proper answer
    leads_until: float = 0  # it is asked for in each update, until a visit after this time

    def heat_at(self, now: float) -> float:
        return float(self.heat * 0.5 ** (max(now - self.quiet_since, 0) / _HALF_LIFE))

    def after_answer(self, now: float, changed: bool, is_there: bool) -> Self:
        if not changed:
            return self._replace(failures=0)
        heat = self.heat_at(now) + 1 if is_there else 0  # a page that goes seldom comes back
        return self._replace(quiet_since=now, heat=heat, failures=0)

    def after_failure(self) -> Self:
        return self._replace(failures=self.failures + 1)

    def after_leading(self, visited: float, unlisted: int, first_visit: bool) -> Self:
        """The page led to new ones, of which `unlisted` are in no sitemap.

        On a first visit most links are new, which says little: that earns one more visit.
        """
        is_source = unlisted >= (_HUB if first_visit else 1)
        if not (is_source or first_visit):
            return self
        until = visited + (_LEADS_FOR if is_source else 0)
        return self._replace(leads_until=max(self.leads_until, until))


class Page(NamedTuple):
    """A known URL, with the time of its last visit."""

    id: int
    visited: float
    history: History


def at_start(page: Page, update: Update, is_start: bool, is_listed: bool) -> Reason | None:
    """Why a URL is asked for as an update begins, if it is."""
    history = page.history
    age = update.now - page.visited
    if is_start:
        return Reason.START
    if page.visited <= history.leads_until:
        return Reason.LEADS
    if history.failures and age >= _wait_after(history.failures):
        return Reason.FAILED
    # Pages that were crawled together must not all come of age in one night.
    if age + update.gap >= update.max_age * _spread(page, 0.7, 0.98):
        return Reason.AGE
    if not is_listed and is_due(page, update.now):
        return Reason.HISTORY
    return None


def is_due(page: Page, now: float) -> bool:
    """Whether a page's own history calls for a visit.

    The longer it has been quiet, the longer it waits: twice that time if it has never changed, half
    of it after one recent change, and an eighth after five. So a page that has just changed is due.
    """
    history = page.history
    if history.failures:
        return False
    quiet = page.visited - history.quiet_since
    wait = 2 * quiet / (1 + 3 * history.heat_at(now))
    if not history.heat:
        wait = max(wait, _FIRST_WAIT)
    return now - page.visited >= wait * _spread(page, 0.75, 1.25)


def _wait_after(failures: int) -> float:
    """No time at first, then half a day, which doubles."""
    return 0 if failures == 1 else _FIRST_WAIT * float(2 ** min(failures - 2, 20))


def _spread(page: Page, low: float, high: float) -> float:
    """A factor of the page's own. Steps of the golden ratio fill the range evenly."""
    return low + (high - low) * (page.id * 0.6180339887 % 1)


# A host's lastmod


class Evidence(NamedTuple):
    """What visits have shown of a host's `lastmod`."""

    checks: float = 0  # visits to pages whose lastmod had not moved
    misses: float = 0  # those that found a change all the same
    moves: float = 0  # visits to pages whose lastmod had moved
    confirmed: float = 0  # those that found a change

    @classmethod
    def of_visit(cls, moved: bool, changed: bool) -> Self:
        return cls(moves=1, confirmed=changed) if moved else cls(checks=1, misses=changed)

    @property
    def hides_changes(self) -> bool:
        return self.misses > self.checks * _MISSES_BORNE

    @property
    def moves_in_vain(self) -> bool:
        return self.moves >= _FEWEST_MOVES_TO_JUDGE and self.confirmed < self.moves / 2

    @property
    def is_proven(self) -> bool:
        """Whether it has been right both ways. A lastmod that never moves is never proven."""
        is_tested = self.checks >= _CHECKS_TO_EARN and self.confirmed >= 1
        return is_tested and not self.hides_changes

    def faded(self) -> "Evidence":
        """What the next update remembers, so that a site that changes its ways is soon seen to.

        The counts shrink and keep their shares. Misses also fade, once lastmod is seen to move.
        """
        still = _CHECKS_REMEMBERED / max(self.checks, _CHECKS_REMEMBERED)
        moved = _MOVES_REMEMBERED / max(self.moves, _MOVES_REMEMBERED)
        misses = self.misses * still * (_MISSES_KEPT if self.confirmed else 1)
        return Evidence(self.checks * still, misses, self.moves * moved, self.confirmed * moved)


class Trust(NamedTuple):
    """How an update takes a host's `lastmod`. It starts on trial: believed, but checked often."""

    when_still: bool = True  # a lastmod that has not moved means that the page has not changed
    when_sweeping: bool = True  # its moves count even when very many entries have moved

    @classmethod
    def given(cls, evidence: Evidence) -> Self:
        return cls(not evidence.hides_changes, not evidence.moves_in_vain)

    def corrected(self, evidence: Evidence) -> "Trust":
        """The trust for the rest of an update. It changes only so as to ask for more."""
        now = self.given(evidence)
        return Trust(self.when_still and now.when_still, self.when_sweeping or now.when_sweeping)


class Entry(NamedTuple):
    """A page, and what one sitemap or feed says of it."""

    page: Page
    stamp: str  # its lastmod as written, or ""
    moved_at: float | None  # when the stamp was last seen to differ from the one before
    in_sitemap: bool  # a feed tells of some changes, and does not claim to tell of all

    def has_moved(self, now: float) -> bool:
        """Whether the entry speaks of a change since the page's last visit."""
        moved_at = self.moved_at
        if moved_at is None and self.stamp:
            moved_at = lastmod.moment(self.stamp)
        # A date with no time cannot show a second change on that day, so its end counts too.
        times = (moved_at, lastmod.end_of_day(self.stamp))
        return any(time is not None and self.page.visited < time <= now for time in times)

    def can_be_checked(self, now: float) -> bool:
        """Whether a change in the page would have had to move the stamp."""
        end_of_day = lastmod.end_of_day(self.stamp)
        is_open = end_of_day is not None and self.page.visited < end_of_day < now + 2 * DAY
        return self.in_sitemap and bool(self.stamp) and not is_open


class Choice(NamedTuple):
    """A page that an update asks for, and why."""

    page: int
    reason: Reason
    moved: bool | None  # what lastmod said, if the visit is a fair test of it


def from_listing(
    entries: Sequence[Entry], trust: Trust, evidence: Evidence, host_pages: int, now: float
) -> list[Choice]:
    """What to ask for among the entries that one sitemap or feed has for one host."""
    moves = [entry.has_moved(now) for entry in entries]
    heeds_moves = trust.when_sweeping or sum(moves) <= len(entries) * _SWEEPING
    chosen = []
    spared = []
    for entry, moved in zip(entries, moves, strict=True):
        page = entry.page
        is_test = entry.can_be_checked(now)
        is_vouched_for = bool(entry.stamp) and trust.when_still and not moved
        if moved and (heeds_moves or not entry.in_sitemap):
            chosen.append(Choice(page.id, Reason.MOVED, True if is_test else None))
        elif entry.in_sitemap and not is_vouched_for and is_due(page, now):
            # Pages that change often would make a lastmod of "now" look right.
            chosen.append(Choice(page.id, Reason.HISTORY, False if is_test and not moved else None))
        elif is_test:
            spared.append((page, moved))
    share = _checks_for(host_pages, evidence) / max(host_pages, len(entries))
    return chosen + _spot_checks(spared, ceil(share * len(entries)), now)


def _checks_for(host_pages: int, evidence: Evidence) -> float:
    """Spot checks in one update: of 10,000 pages, 150 until lastmod is proven, and then 25."""
    return sqrt(max(host_pages, 1)) * (0.25 if evidence.is_proven else 1.5)


def _spot_checks(spared: list[tuple[Page, bool]], count: int, now: float) -> list[Choice]:
    """A draw that favours the pages longest unvisited, which have had most time to change."""
    chance = random.Random(now)
    drawn = heapq.nlargest(count, spared, lambda each: (now - each[0].visited) * chance.random())
    return [Choice(page.id, Reason.CHECK, moved) for page, moved in drawn]
