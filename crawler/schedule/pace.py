"""When a host may be asked again. No I/O and no clock: every time is an argument."""

from collections import deque
from dataclasses import dataclass, field
from math import inf

LONGEST_WAIT = (
    600.0  # a host that asks for more, by Crawl-delay or Retry-After, is left for a later run
)
LONGEST_PAUSE = 30 * 86400.0  # how long a Retry-After is remembered


@dataclass(slots=True)
class Pace:
    """One host's pace, across all its ports and schemes."""

    delay: float
    per_host: int = 1
    asked: float = 0.0  # Crawl-delay or Request-rate
    backoff: float = 0.0
    paused_until: float = -inf  # Retry-After
    last_sent: float = -inf
    last_answer: float = -inf
    active: int = 0  # requests under way
    unsent: int = 0  # of those, the ones still connecting

    @property
    def required(self) -> float:
        """The gap when nothing is failing."""
        return max(self.delay, self.asked)

    @property
    def gap(self) -> float:
        return max(self.delay, self.asked, self.backoff)

    def next_allowed(self) -> float:
        """Counted from the server's answer, which no network delay can shorten, unless requests may overlap."""
        if self.per_host > 1 and not self.asked and not self.backoff:
            if self.active >= self.per_host or (self.unsent and self.delay):
                return inf
            return max(self.last_sent + self.delay, self.paused_until)
        return inf if self.active else max(self.last_answer + self.gap, self.paused_until)

    def site_allows(self) -> float:
        """When the site itself allows the next request, by Retry-After or by a Crawl-delay that a run waits for."""
        return max(
            self.paused_until,
            self.last_answer + self.asked if 0 < self.asked <= LONGEST_WAIT else -inf,
        )

    def rest(self, now: float) -> None:
        """Someone else may have asked the host until `now`."""
        self.last_sent, self.last_answer = max(self.last_sent, now), max(self.last_answer, now)

    def waiting_for(self, now: float) -> str:
        if self.paused_until > now:
            return "Retry-After"
        if self.backoff > self.required:
            return "back-off"
        return "Crawl-delay" if self.asked > self.delay else "delay" if self.delay else "answers"


@dataclass(slots=True, weakref_slot=True, eq=False)
class Seats:
    """The hosts of one IP address share a few seats. A host needs one to be asked, and it cools for the delay."""

    taken: int = 0
    cooling: deque[float] = field(default_factory=deque)

    def take(self, seats: int) -> float | None:
        """When the seat may be used, or None if all are taken."""
        if self.taken >= seats:
            return None
        self.taken += 1
        usable = -inf
        while self.taken + len(self.cooling) > seats:
            usable = max(usable, self.cooling.popleft())
        return usable

    def give_back(self, usable: float) -> None:
        self.taken -= 1
        self.cooling.append(usable)
