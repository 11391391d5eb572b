"""When a host may be asked again. No I/O and no clock: every time is an argument."""

from dataclasses import dataclass, field
from math import inf

from crawler.support.text import duration

LONGEST_PAUSE = 30 * 86400.0  # how long a Retry-After is remembered

# A host is under strain when this many answers in a row take this many times its usual time.
_SLOW_ANSWERS = 3
_SLOW_FACTOR = 4
_NOTICEABLE = 0.3  # seconds; a smaller rise is noise, whatever its factor
_SETTLING_ANSWERS = 3  # before the usual time is known
_LONGEST_RELIEF = 30.0


@dataclass(slots=True)
class Strain:
    """Notices a host whose answers grow slower than its usual, and gives it time to recover."""

    relief: float = 0.0  # seconds to add to its delay
    _usual: float = 0.0
    _answers: int = 0
    _slow_in_a_row: int = 0

    def note(self, seconds: float) -> None:
        self._answers += 1
        slow = seconds > max(self._usual * _SLOW_FACTOR, self._usual + _NOTICEABLE)
        if slow and self._answers > _SETTLING_ANSWERS:
            self._slow_in_a_row += 1
            # The usual time still creeps up, so a lasting change is accepted in the end.
            self._usual += (seconds - self._usual) / 100
            if self._slow_in_a_row >= _SLOW_ANSWERS:
                self.relief = min(2 * seconds, _LONGEST_RELIEF)
            return
        self._slow_in_a_row = 0
        self._usual += (seconds - self._usual) / min(self._answers, 8)
        if self.relief:
            self.relief = self.relief / 2 if self.relief > _NOTICEABLE else 0.0


@dataclass(slots=True)
class Pace:
    """One host's pace, across all its ports and schemes. Only its own methods change it."""

    delay: float
    per_host: int = 1
    longest_wait: float = 600.0  # a host that asks for more is left for a later run

    # What the site asks for.
    asked: float = 0.0  # by Crawl-delay or Request-rate
    asked_by: str = ""  # the origin whose robots.txt asks for that
    paused_until: float = -inf  # by Retry-After, or by a RateLimit that is used up
    quota_gap: float = 0.0  # by RateLimit
    quota_until: float = -inf

    # What its answers suggest.
    backoff: float = 0.0
    strain: Strain = field(default_factory=Strain)

    last_sent: float = -inf
    last_answer: float = -inf
    active: int = 0  # requests under way
    unsent: int = 0  # of those, the ones still connecting
    least_gap: float | None = None  # between two requests that left, for the audit
    _last_request: float = -inf
    _extra: float = 0.0  # the longest gap that anything but the job's delay calls for

    @property
    def required(self) -> float:
        """The gap when nothing is wrong."""
        return max(self.delay, self.asked)

    @property
    def gap(self) -> float:
        return self._extra if self._extra > self.delay else self.delay

    def next_allowed(self) -> float:
        """The earliest time for the next request, or infinity until one under way moves on.

        The gap is counted from the server's answer, which no network delay can shorten. Only
        where requests may overlap is it counted from the moment when the last one left.
        """
        if self.per_host == 1 or self._extra:
            return inf if self.active else self.rested_at()
        if self.active >= self.per_host or (self.unsent and self.delay):
            return inf
        return max(self.last_sent + self.delay, self.paused_until)

    def rested_at(self) -> float:
        """When the host will have had its whole gap, if nothing more is sent."""
        return max(self.last_answer + self.gap, self.paused_until)

    def site_allows(self) -> float:
        """When the site itself allows the next request, whatever the job's delay."""
        if 0 < self.asked <= self.longest_wait:
            return max(self.paused_until, self.last_answer + self.asked)
        return self.paused_until

    def too_long_a_wait(self, now: float) -> str | None:
        """What the site asks for, if that is more than a run waits."""
        if self.asked > self.longest_wait:
            asked = f"robots.txt asks for {duration(self.asked)} between requests"
        elif self.paused_until > now + self.longest_wait:
            pause = duration(self.paused_until - now)
            asked = f"{self.waiting_for(now)} asks for a pause of {pause}"
        else:
            return None
        return f"{asked}; a run waits {duration(self.longest_wait)} at most (network.patience)"

    def waiting_for(self, now: float) -> str:
        """What holds the next request back, in the words of the progress line."""
        if self.paused_until > now:
            return "RateLimit" if self.paused_until == self.quota_until else "Retry-After"
        if self.gap == self.required:
            if self.asked > self.delay:
                return "Crawl-delay"
            return "delay" if self.delay else "answers"
        if self.gap == self.backoff:
            return "back-off"
        return "RateLimit" if self.gap == self.quota_gap else "slow answers"

    # A request's progress

    def begin(self) -> None:
        self.active += 1
        self.unsent += 1

    def sent(self, now: float) -> None:
        self.unsent -= 1
        self.last_sent = now
        gap = now - self._last_request
        if gap < (inf if self.least_gap is None else self.least_gap):
            self.least_gap = gap
        self._last_request = now

    def ended(self, was_sent: bool, now: float) -> None:
        if not was_sent:
            self.unsent -= 1
            self.last_sent = now
        self.active -= 1
        self.last_answer = now

    def rest(self, until: float) -> None:
        """Someone else may have asked the host until this time."""
        self.last_sent = max(self.last_sent, until)
        self.last_answer = max(self.last_answer, until)

    # What slows it down

    def heed(self, origin: str, delay: float) -> bool:
        """Take up the delay that an origin's rules ask for. Says whether the pace changed.

        The longest binds the host, and only the origin that asked for it can shorten it.
        """
        if delay == self.asked or (delay < self.asked and origin != self.asked_by):
            return False
        self.asked = delay
        self.asked_by = origin
        self._reckon()
        return True

    def inherit(self, origin: str, delay: float) -> None:
        """Take over the delay that the host's last holder knew of."""
        self.asked = delay
        self.asked_by = origin
        self._reckon()

    def pause(self, seconds: float, now: float) -> None:
        self.pause_until(now + min(seconds, LONGEST_PAUSE))

    def pause_until(self, moment: float) -> None:
        self.paused_until = max(self.paused_until, moment)

    def ration(self, gap: float, seconds: float, now: float) -> None:
        """Keep `gap` between requests for the next `seconds`, as a RateLimit header asks.

        A quota that is used up, or that leaves a longer gap than a run waits, becomes a pause.
        """
        if gap >= seconds or gap > self.longest_wait:
            self.quota_gap = 0.0
            self.quota_until = now + min(gap, LONGEST_PAUSE)
            self.pause_until(self.quota_until)
        else:
            self.quota_gap = gap
            self.quota_until = now + min(seconds, LONGEST_PAUSE)
        self._reckon()

    def note_speed(self, seconds: float, now: float) -> None:
        """The head of an answer came after this long."""
        self.strain.note(seconds)
        if self.quota_gap and now >= self.quota_until:
            self.quota_gap = 0.0
        if self._extra or self.strain.relief:
            self._reckon()

    def back_off(self, seconds: float) -> None:
        self.backoff = seconds
        self._reckon()

    def _reckon(self) -> None:
        relieved = self.required + self.strain.relief if self.strain.relief else 0.0
        self._extra = max(self.asked, self.backoff, self.quota_gap, relieved)
