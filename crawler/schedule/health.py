"""How a host has been answering, and how long to bear with it. No I/O and no clock.

Trouble has two sizes. An *outage* belongs to one origin: it takes no connection, or its robots.txt
cannot be read. The host's other ports and schemes go on. *Strikes* belong to the whole host: it
answers, but with errors, so all its requests slow down.
"""

from dataclasses import dataclass

from msgspec import Struct, json

from crawler.errors import FetchError, Transient, Walled
from crawler.model.fate import NO_SUCH_HOST, Fate
from crawler.model.response import Response
from crawler.model.retry import Retries

MOST_STRIKES = 10  # failures in a row
MOST_DENIALS = 25  # answers of 401 or 403 in a row
MOST_WALLS = 5  # answers of a bot wall in a row
_DOWN = (502, 503, 504)  # these speak of the host, where a 500 may be one page's own fault
_FINAL = {NO_SUCH_HOST: Fate.FAILED, "private address": Fate.REFUSED}
_SHORTEST_PROBE = 0.1
_LONGEST_PROBE = 120.0
_SHORTEST_ABSENCE = 5.0
_LONGEST_ABSENCE = 3600.0

Answer = Response | FetchError


@dataclass(frozen=True, slots=True)
class Patience:
    """The waits that follow a request's ordinary retries."""

    retries: Retries
    seconds: float

    def probe_after(self, failures: int, since: float, now: float) -> float | None:
        """The wait before the next probe of an outage, or None when patience has run out."""
        left = since + self.seconds - now
        return min(self._doubled(failures), _LONGEST_PROBE, left) if left > 0 else None

    def absence_after(self, failures: int) -> float:
        """How long something that was given up is left alone."""
        return min(max(self._doubled(failures), _SHORTEST_ABSENCE), _LONGEST_ABSENCE)

    def _doubled(self, failures: int) -> float:
        return max(self.retries.first_wait, _SHORTEST_PROBE) * 2.0 ** min(failures - 1, 30)


class Trouble(Struct, frozen=True):
    """Why an origin's URLs cannot be requested, and the fate that this gives them."""

    kind: str
    detail: str
    of_rules: bool  # its robots.txt is unknown; otherwise it takes no connection

    @classmethod
    def of(cls, error: FetchError, of_rules: bool) -> "Trouble":
        return cls(error.kind, str(error).removeprefix(f"{error.kind}: "), of_rules)

    @property
    def fate(self) -> Fate:
        return _FINAL.get(self.kind, Fate.HELD)

    def __str__(self) -> str:
        return f"{self.kind}: {self.detail}"


class Outage(Struct):
    trouble: Trouble
    since: float
    failed_at: float = 0.0
    failures: int = 0
    next_try: float = 0.0
    given_up: bool = False  # until the next try, its URLs get their fate instead of waiting
    held: int = 0  # URLs that got their fate so

    def note_held(self) -> None:
        self.held += 1


class Verdict(Struct, frozen=True):
    """What an answer means for the whole host."""

    backoff: float
    park: str = ""  # why the host's URLs are to be left, if they are


class Health(Struct, omit_defaults=True):
    """It is stored with its host, so it holds for the whole run and for every worker."""

    answered: bool = False
    served: list[str] = []  # the origins that have given a page
    outages: dict[str, Outage] = {}
    strikes: int = 0
    first_strike: float = 0.0
    last_strike: float = 0.0
    absent_until: float = 0.0  # after too many strikes
    denials: int = 0
    walls: int = 0

    def dump(self) -> str:
        return json.encode(self).decode()

    def resumes_at(self, origin: str) -> float:
        """When the origin's URLs can next be dealt with: tried again, or given their fate."""
        outage = self.outages.get(origin)
        return 0.0 if outage is None or outage.given_up else outage.next_try

    def lost(self, origin: str, now: float) -> Outage | None:
        """The origin's outage, if it has been given up and its next try is not due."""
        outage = self.outages.get(origin)
        return outage if outage and outage.given_up and now < outage.next_try else None

    def has_sound_origin(self) -> bool:
        return any(origin not in self.outages for origin in self.served)

    def worth_a_visit_at(self, now: float) -> float | None:
        """When to take up the URLs that were set aside, should the run still be going."""
        times = [self.absent_until]
        for outage in self.outages.values():
            if outage.given_up and outage.trouble.fate is Fate.HELD:
                times.append(outage.next_try)
        return min((time for time in times if time > now), default=None)

    # Origins

    def note_reply(self) -> None:
        self.answered = True

    def origin_works(self, origin: str, gave_page: bool) -> bool:
        """Says whether that ended an outage."""
        if gave_page and origin not in self.served:
            self.served.append(origin)
        return self.outages.pop(origin, None) is not None

    def origin_failed(
        self,
        origin: str,
        trouble: Trouble,
        answer: Answer,
        patience: Patience,
        network_in_doubt: bool,
        now: float,
    ) -> None:
        """Set the origin's next try.

        Every origin gets the ordinary retries. Patience is for one that has given pages, and for
        any while the fault may lie with our own network.
        """
        outage = self.outages.setdefault(origin, Outage(trouble, since=now))
        again = patience.retries.decide(answer, outage.failures)
        outage.trouble = trouble
        outage.failed_at = now
        outage.failures += 1
        outage.held = 0
        wait = again.wait if again else None
        deserves_patience = origin in self.served or network_in_doubt
        if wait is None and deserves_patience and _is_down(answer):
            wait = patience.probe_after(outage.failures, outage.since, now)
        if trouble.fate is not Fate.HELD and origin not in self.served:
            wait = None
        outage.given_up = wait is None
        if wait is None:
            wait = patience.absence_after(outage.failures)
        outage.next_try = now + wait

    # The whole host

    def judge(
        self,
        answer: Answer,
        began: float,
        retried: bool,
        backoff: float,
        patience: Patience,
        now: float,
    ) -> Verdict | None:
        """Weigh the answer to a request that began at `began`. None if nothing follows from it."""
        status = answer.status if isinstance(answer, Response) else 0
        if isinstance(answer, Transient) or status == 429 or status >= 500:
            # Requests that were under way together are one piece of evidence, and a URL that is
            # known to be bad is none.
            telling = not retried or status == 429 or status in _DOWN
            if began < self.last_strike or not telling:
                return None
            return self._strike(answer, backoff, patience, now)
        self.strikes = 0
        self.denials = self.denials + 1 if status in (401, 403) else 0
        self.walls = self.walls + 1 if isinstance(answer, Walled) else 0
        if self.walls >= MOST_WALLS:
            reason = f"a bot wall answered {self.walls} times in a row; ask the site's owner"
            return Verdict(backoff, reason)
        if self.denials >= MOST_DENIALS:
            return Verdict(backoff, f"it answered 401 or 403 {self.denials} times in a row")
        return Verdict(patience.retries.eased(backoff)) if backoff else None

    def _strike(self, answer: Answer, backoff: float, patience: Patience, now: float) -> Verdict:
        if not self.strikes:
            self.first_strike = now
        self.strikes += 1
        self.last_strike = now
        retries = patience.retries
        backoff = max(backoff, retries.wait_after(self.strikes))
        too_many = self.strikes >= max(MOST_STRIKES, retries.most + 2)
        if self.served and _is_down(answer) and self.strikes > retries.most + 1:
            wait = patience.probe_after(retries.most + 1, self.first_strike, now)
            if wait is not None:
                left = self.first_strike + patience.seconds - now
                slower = min(2 * max(backoff, wait), _LONGEST_PROBE, left)
                return Verdict(slower if too_many else backoff)
        elif not too_many:
            return Verdict(backoff)
        self.absent_until = now + patience.absence_after(self.strikes)
        last = f"HTTP {answer.status}" if isinstance(answer, Response) else answer
        return Verdict(backoff, f"{self.strikes} requests in a row failed, the last with {last}")


def _is_down(answer: Answer) -> bool:
    """Whether an answer speaks of an outage, which passes, and not of a refusal."""
    return answer.status in _DOWN if isinstance(answer, Response) else isinstance(answer, Transient)


read_health = json.Decoder(Health).decode
