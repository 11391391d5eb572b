"""Whether and when a request is tried again. Pages, fetches and robots.txt all ask here."""

from dataclasses import dataclass
from typing import NamedTuple

from crawler.errors import Retry, Stale, Transient, Unreachable
from crawler.model.response import Response

LONGEST_BACKOFF = 600.0


class Again(NamedTuple):
    """The decision to try again."""

    wait: float  # seconds
    counts: bool  # whether the failed try uses up one of the request's retries


@dataclass(frozen=True, slots=True)
class Retries:
    """Waits that double after each failure and halve after each success."""

    first_wait: float
    most: int

    def decide(
        self, answer: Response | Exception, failures: int, repeatable: bool = True
    ) -> Again | None:
        """How to try again after `answer`, or None if it is final.

        `failures` counts the earlier tries. A request that is not `repeatable` goes again only
        if it never left, or if its handler asks for that.
        """
        if isinstance(answer, Response):
            may_pass = answer.worth_retrying
        else:
            may_pass = isinstance(answer, (Transient, Retry))
        may_repeat = repeatable or isinstance(answer, (Unreachable, Retry))
        if not (may_pass and may_repeat):
            return None
        if isinstance(answer, Stale):
            return Again(0.0, counts=False)
        if failures >= self.most:
            return None
        return Again(self.wait_after(failures + 1), counts=True)

    def wait_after(self, failures: int) -> float:
        doublings = min(failures - 1, self.most)
        return min(self.first_wait * 2.0**doublings, LONGEST_BACKOFF)

    def eased(self, wait: float) -> float:
        return wait / 2 if wait > self.first_wait / 4 else 0.0
