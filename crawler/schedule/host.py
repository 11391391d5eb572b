"""One host as this worker knows it, and the one decision of what it does next, and when."""

from __future__ import annotations

from dataclasses import dataclass, field
from math import inf
from typing import TYPE_CHECKING, Any, Protocol

from crawler.errors import FetchError
from crawler.model import urls
from crawler.model.queued import BEHIND, LATE, QueuedUrl
from crawler.schedule.health import Health, read_health
from crawler.schedule.lanes import Lane
from crawler.schedule.lease import Event, Lease, Standing, Tenure
from crawler.schedule.pace import Pace
from crawler.schedule.seats import Address
from crawler.schedule.stock import Stock

if TYPE_CHECKING:
    from asyncio import Future

    from crawler.fetch.cookies import Jar
    from crawler.schedule.turns import Turn

_ERRANDS_CONSIDERED = 32


class Learned(Protocol):
    def dump(self) -> str: ...


@dataclass(slots=True, eq=False)
class Errand:
    """A request that is awaited and not stored: a robots.txt hop, a fetch, or a browser's."""

    url: str
    turn: Future[Turn]
    not_before: float = -inf
    for_robots: bool = False  # only these pass no gate


@dataclass(slots=True, eq=False)
class Place:
    """Where a host stands in the frontier. Only the frontier changes it."""

    lane: Lane = Lane.PAGE
    due: float = inf
    in_line: bool = False  # for a seat at its address
    seated_at: float | None = None


@dataclass(slots=True, eq=False)
class Host:
    """Each part changes only through its own methods, and so does the host."""

    name: str
    pace: Pace
    by_depth: bool = False  # it finishes one depth before it begins the next
    stock: Stock = field(default_factory=Stock)
    standing: Standing = field(default_factory=Standing)
    health: Health = field(default_factory=Health)
    place: Place = field(default_factory=Place)

    # Lists, because they are short and an empty deque is large.
    hops: list[Errand] = field(default_factory=list)  # of robots.txt fetches
    errands: list[Errand] = field(default_factory=list)

    # What it must find out before a request.
    looking_up: Future[None] | None = None  # its address; everything waits for that
    reading_rules: Future[None] | None = None  # only hops go meanwhile
    reading_terms: Future[None] | None = None  # what uses it reserves; only pages wait for that
    address: Address[Host] | None = None
    lookup_error: FetchError | None = None  # the next turn is to fail with this

    # What came from the store.
    leased_at: float = -inf
    seeded: bool = False
    has_moved: bool = False  # it has been in some worker's hands before, in this run
    was_owned: bool = False  # and given back, while this worker still has its lease
    jar: Jar | None = None
    stored_learning: str | None = None
    learned: Any = None  # what thrift knows of it

    # What goes to the store when it is given back.
    parked: str = ""  # why its URLs are left for later
    troubled: bool = False  # parked by the host's doing, not by a limit of the job's
    wake: float = 0.0  # it is not worth owning before this time

    # What it does next

    def next_work(self, now: float) -> tuple[float, Errand | QueuedUrl | None]:
        """The host's next request, and the earliest time for it.

        Hops go before errands, and errands before pages. The time is infinity while the host
        waits for something other than the clock.
        """
        allowed = self.pace.next_allowed()
        if allowed == inf or self.looking_up or not self.standing.may_begin:
            return inf, None
        work: Errand | QueuedUrl | None
        if self.hops:
            work = self.hops[0]
            ready = work.not_before
        elif self.reading_rules:
            return inf, None
        elif self.errands:
            ready, work = self._next_errand(now)
        else:
            ready, work = self._next_page(now)
        return (ready if ready > allowed else allowed), work

    def lane_for(self, work: Errand | QueuedUrl | None) -> Lane:
        is_page = isinstance(work, QueuedUrl)
        if self.health.answered:
            return Lane.PAGE if is_page else Lane.ERRAND
        if self.health.outages or self.health.strikes:
            return Lane.SILENT_PAGE if is_page else Lane.SILENT_ERRAND
        return Lane.NEW_PAGE if is_page else Lane.NEW_ERRAND

    def _next_errand(self, now: float) -> tuple[float, Errand]:
        """An errand has retries of its own, so it sits out an outage only for lack of rules."""
        best = (inf, self.errands[0])
        for errand in self.errands[:_ERRANDS_CONSIDERED]:
            ready = errand.not_before
            origin = urls.origin_of(errand.url)
            outage = self.health.outages.get(origin)
            if outage and outage.trouble.of_rules:
                ready = max(ready, self.health.resumes_at(origin))
            if ready <= now:
                return ready, errand
            if ready < best[0]:
                best = (ready, errand)
        return best

    def _next_page(self, now: float) -> tuple[float, QueuedUrl | None]:
        stock = self.stock
        if not stock.waiting or len(stock.taken) >= stock.allowance or self.reading_terms:
            return inf, None
        queued = stock.waiting[-1]
        ready = queued.not_before
        if self.health.outages:
            ready, queued = self._page_past_outages(now)
        if self.by_depth and stock.taken and queued.depth > min(stock.taken.values()):
            return inf, None  # so the first way found to a page is the shortest
        if stock.visited and LATE <= queued.rank < BEHIND:
            return inf, None  # the pages under way may yet link to something better
        return ready, queued

    def _page_past_outages(self, now: float) -> tuple[float, QueuedUrl]:
        best = (inf, self.stock.waiting[-1])
        for queued in reversed(self.stock.waiting):
            ready = max(queued.not_before, self.health.resumes_at(urls.origin_of(queued.url)))
            if ready <= now:
                return ready, queued
            if ready < best[0]:
                best = (ready, queued)
        return best

    @property
    def on_errands(self) -> bool:
        finding_out = self.looking_up or self.reading_rules or self.reading_terms
        return bool(self.hops or self.errands or finding_out or self.pace.active)

    def needs_commit(self) -> bool:
        """Whether its next page may have to wait until its last is in the store."""
        stock = self.stock
        if not stock.waiting or stock.waiting[-1].rank >= LATE:
            return True
        return self.by_depth or stock.allowance < inf

    def origins_down(self, now: float) -> list[str]:
        """Those whose URLs wait for the next probe of an outage."""
        return [origin for origin in self.health.outages if self.health.resumes_at(origin) > now]

    def resumes_at(self) -> float:
        """When its outages first let one of its waiting URLs go."""
        if not self.health.outages:
            return 0.0
        origins = {urls.origin_of(queued.url) for queued in self.stock.waiting}
        return min(map(self.health.resumes_at, origins), default=0.0)

    def has_other_origin(self, url: str) -> bool:
        origin = urls.origin_of(url)
        return any(urls.origin_of(queued.url) != origin for queued in self.stock.waiting)

    def waiting_for(self, now: float) -> str:
        """In a few words, for a person."""
        if self.pace.paused_until <= now:
            for outage in self.health.outages.values():
                if not outage.given_up and not self.health.has_sound_origin():
                    return "robots.txt outage" if outage.trouble.of_rules else "outage"
            if self.place.in_line:
                return "other hosts at its address"
            if self.reading_rules or not self.health.answered:
                return "robots.txt" if self.address else "its address"
        return self.pace.waiting_for(now)

    # Errands and turns

    def add_errand(self, errand: Errand, first: bool) -> None:
        line = self.hops if errand.for_robots else self.errands
        line.insert(0 if first else len(line), errand)

    def drop_errand(self, errand: Errand) -> bool:
        """Says whether it was still waiting."""
        line = self.hops if errand.for_robots else self.errands
        if errand not in line:
            return False
        line.remove(errand)
        return True

    def refuse_errands(self, error: FetchError) -> None:
        for errand in self.hops + self.errands:
            if not errand.turn.done():
                errand.turn.set_exception(error)
        self.hops = []
        self.errands = []

    def begin_turn(self) -> FetchError | None:
        """Gives the error that the turn must fail with, if the host's name could not be found."""
        self.pace.begin()
        standing = self.standing
        if standing.lease is not Lease.SERVED and (standing.owned or not self.errands):
            standing.move(Event.SERVED)
        error = self.lookup_error
        self.lookup_error = None
        return error

    def await_address(self, task: Future[None] | None) -> None:
        self.looking_up = task

    def await_rules(self, task: Future[None] | None) -> None:
        self.reading_rules = task

    def await_terms(self, task: Future[None] | None) -> None:
        self.reading_terms = task

    def locate(self, address: Address[Host]) -> None:
        self.address = address

    def not_found(self, error: FetchError) -> None:
        self.lookup_error = error

    def origin_works(self, origin: str, gave_page: bool) -> None:
        if self.health.origin_works(origin, gave_page):
            self.expect_urls()  # those that were passed over during its outage

    # The fleet

    def claim(self, allowance: float, learning: str | None) -> None:
        self.standing.move(Event.CLAIMED)
        self.stock.allow(allowance)
        self.stored_learning = learning
        self.learned = None

    def expect_urls(self) -> None:
        """The store may hold URLs of the host that its stock lacks."""
        if self.standing.tenure is Tenure.OWNED:
            self.stock.expect_more()

    def learn_with(self, learned: Learned) -> None:
        self.learned = learned
        self.stored_learning = None

    def take_lease(self, jar: Jar, health: str | None, now: float) -> None:
        self.standing.move(Event.GRANTED)
        self.leased_at = now
        self.was_owned = False
        self.jar = jar
        if health:
            self.has_moved = True
            self.health = read_health(health)

    def note_seed(self, seeded: bool) -> None:
        self.seeded = self.seeded or seeded

    def park(self, reason: str, troubled: bool = True) -> None:
        """Leave the host's URLs queued, for later."""
        if self.standing.owned and not self.parked:
            self.parked = reason
            self.troubled = troubled
            self.leave()

    def leave(self, wake: float = 0.0) -> None:
        """Give the host back to the store, once its pages under way are committed."""
        if self.standing.tenure is Tenure.OWNED:
            self.standing.move(Event.LEAVE)
            self.stock.clear()
            self.wake = wake
            if self.reading_rules and self.hops and not self.errands:
                self.reading_rules.cancel()  # nothing waits for them any more

    def disown(self) -> None:
        self.standing.move(Event.DISOWNED)
        self.was_owned = True
        self.stock.clear()
        self.parked = ""
        self.troubled = False
        self.wake = 0.0

    def lose(self) -> None:
        """This worker was taken for dead."""
        self.disown()
        self.standing.move(Event.DEPOSED)
        self.stock.abandon()
