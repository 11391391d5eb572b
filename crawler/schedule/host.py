"""One host as this worker knows it: the next few URLs, the pace, and how the host has been answering."""

from __future__ import annotations

from collections import deque
from dataclasses import dataclass, field
from math import inf
from typing import TYPE_CHECKING

from crawler.errors import FetchError, Transient, Unreachable
from crawler.model.queued import QueuedUrl
from crawler.model.retry import Retries
from crawler.schedule.pace import LONGEST_PAUSE, LONGEST_WAIT, Pace, Seats
from crawler.support.text import duration

if TYPE_CHECKING:
    from asyncio import Future

    from crawler.fetch.cookies import Jar
    from crawler.robots import Policy

MOST_STRIKES = 10  # failures in a row
MOST_DENIALS = 25  # answers of 401 or 403 in a row
_OVERLOADED = (429, 502, 503, 504)  # these speak of the host; a 500 may be one page's own fault


@dataclass(slots=True, eq=False)
class Errand:
    """A request that someone is waiting for and that is not stored: a robots.txt hop, a fetch, a browser's request."""

    url: str
    turn: Future[Turn]
    not_before: float = -inf


@dataclass(slots=True, eq=False)
class Turn:
    """Leave to send one request. Only the scheduler makes these, and nothing is sent without one."""

    host: Host
    began: float
    policy: Policy | None  # None for a hop of a robots.txt fetch
    sent: bool = False
    over: bool = False
    timeout: float | None = None  # shorter than the job's, for a first try while many hosts wait


@dataclass(slots=True, eq=False)
class Address(Seats):
    line: deque[Host] = field(default_factory=deque)  # hosts that wait for a seat


@dataclass(slots=True, eq=False)
class Host:
    name: str
    pace: Pace

    # Work. Lists, because they are short and an empty deque is large.
    queue: list[QueuedUrl] = field(
        default_factory=list
    )  # the best of its stored URLs, next one last
    taken: dict[int, int] = field(default_factory=dict)  # id: depth, from dispatch until commit
    hops: list[Errand] = field(default_factory=list)  # for robots.txt, so they pass no gate
    errands: list[Errand] = field(default_factory=list)
    more: bool = False  # the store may hold more URLs
    allowance: float = inf  # pages left under limits.pages_per_host

    # Standing in the fleet. The owner works the host's URLs; only the holder may contact it.
    owned: bool = False
    held: bool = False
    asking: bool = False  # this worker waits to hold it
    wanted: bool = False  # another worker waits to hold it
    served: bool = False  # it has had a turn since it came to be held
    leaving: bool = False
    seeded: bool = False
    parked: str = ""  # why its URLs are left for a later run
    troubled: bool = False  # parked by the host's doing, not by a limit of the job's
    stored: object = None  # what the store was last told

    # What a turn waits for.
    learning: bool = False  # a task is finding out its address or its rules
    address: Address | None = None
    seat: float | None = None  # when its seat at the address may be used
    in_line: bool = False
    due: float = inf  # its place in the frontier's heaps
    jar: Jar | None = None
    origins: tuple[str, ...] = ()
    crawl_delays: dict[str, float] = field(default_factory=dict)  # by origin

    # Health.
    strikes: int = 0
    struck_at: float = -inf
    denials: int = 0
    held_urls: int = 0
    least_gap: float | None = None
    last_request: float = -inf
    digests: list[int] = field(default_factory=list)
    repeats: int = 0  # pages with the same body as a recent one

    @property
    def busy(self) -> bool:
        return bool(self.queue or self.taken or self.more)

    @property
    def on_errands(self) -> bool:
        return bool(self.hops or self.errands or self.learning or self.pace.active)

    @property
    def yielding(self) -> bool:
        """Its owner lends it after one turn. A guest first finishes what it came for."""
        if self.owned:
            return self.wanted and (self.served or not (self.queue or self.hops or self.errands))
        return self.wanted and not (self.hops or self.errands)

    @property
    def lendable(self) -> bool:
        return self.yielding and not self.pace.active

    def park(self, reason: str, troubled: bool = True) -> None:
        if self.owned and not self.parked:
            self.parked, self.troubled = reason, troubled
            self.leave()

    def leave(self) -> None:
        self.leaving, self.more = True, False
        self.queue.clear()

    def too_long_a_wait(self, now: float) -> str | None:
        if self.pace.asked > LONGEST_WAIT:
            asked = f"robots.txt asks for {duration(self.pace.asked)} between requests"
        elif self.pace.paused_until > now + LONGEST_WAIT:
            asked = f"Retry-After asks for a pause of {duration(self.pace.paused_until - now)}"
        else:
            return None
        return f"{asked}; a run waits {duration(LONGEST_WAIT)} at most"

    def heed(self, origin: str, delay: float | None) -> bool:
        """Take up the delay that an origin's rules ask for; the longest binds the host. Says whether it changed."""
        if delay is None or self.crawl_delays.get(origin) == delay:
            return False
        self.crawl_delays[origin] = delay
        before, self.pace.asked = self.pace.asked, max(self.crawl_delays.values())
        return self.pace.asked != before

    def pause(self, seconds: float, now: float) -> None:
        self.pace.paused_until = max(self.pace.paused_until, now + min(seconds, LONGEST_PAUSE))

    def note_answer(
        self, turn: Turn, answer: int | FetchError, retried: bool, backoff: Retries, now: float
    ) -> None:
        """Back off, recover or park, by what a request brought."""
        failed = isinstance(answer, Transient) or (
            isinstance(answer, int) and (answer == 429 or answer >= 500)
        )
        if not failed:
            self.strikes = 0
            self.pace.backoff = backoff.eased(self.pace.backoff)
            self.denials = self.denials + 1 if answer in (401, 403) else 0
            if self.denials >= MOST_DENIALS:
                self.park(f"it answered 401 or 403 {self.denials} times in a row")
            return
        unreachable = isinstance(answer, Unreachable)
        # Requests that were under way together are one piece of evidence; a URL known to be bad is none.
        if (
            turn.policy
            and turn.began >= self.struck_at
            and (unreachable or answer in _OVERLOADED or not retried)
        ):
            self.strikes, self.struck_at = self.strikes + 1, now
            self.pace.backoff = max(self.pace.backoff, backoff.wait_after(self.strikes))
            if self.strikes >= (
                backoff.most + 1 if unreachable else max(MOST_STRIKES, backoff.most + 2)
            ):
                last = f"HTTP {answer}" if isinstance(answer, int) else answer
                self.park(f"{self.strikes} requests in a row failed, the last with {last}")

    def note_body(self, digest: int) -> None:
        if digest in self.digests:
            self.repeats += 1
        else:
            self.digests = [digest, *self.digests[:3]]
