"""What an error, or an answer such as a 503, means for a URL: another try, or a failure."""

import logging

from crawler.errors import FetchError, Refused, Retry, Stale, StateError, Unreachable, Walled
from crawler.job.model import Job
from crawler.model.fate import Fate
from crawler.model.outcome import Outcome
from crawler.model.queued import QueuedUrl
from crawler.model.response import Response
from crawler.model.retry import Retries
from crawler.support import clock
from crawler.work.calls import Call, Calls, HandlerFailed, HandlersHang
from crawler.work.handlers import Failure, Handlers

log = logging.getLogger("crawler")


class Failures:
    """Gives the outcomes of attempts that went wrong, and runs the error hooks."""

    def __init__(self, job: Job, hooks: Handlers, calls: Calls) -> None:
        self._job = job
        self._hooks = hooks
        self._calls = calls
        self._retries = Retries(job.network.retry_delay, job.network.retries)

    def again(self, queued: QueuedUrl, answer: Response | Exception, reason: str) -> Outcome | None:
        """The outcome that queues a URL for another try, or None if `answer` is final."""
        again = self._retries.decide(answer, queued.attempts, queued.request.repeatable)
        if again is None:
            return None
        # A URL that resets looks like a stale connection, so that try counts too. It can happen
        # only once, since each retry has a connection of its own.
        attempted = again.counts or isinstance(answer, Stale)
        not_before = clock.now() + again.wait
        return Outcome(
            queued, Fate.QUEUED, reason=reason, attempted=attempted, not_before=not_before
        )

    async def of_error(
        self, queued: QueuedUrl, error: FetchError | Retry | HandlerFailed
    ) -> Outcome:
        """The outcome of an attempt that raised. The URL's earlier records always stay."""
        reason = self._job.hide(str(error))
        if isinstance(error, Unreachable):
            # That is no fault of this URL's, so it costs it no attempt.
            return Outcome(queued, Fate.QUEUED, reason=reason)
        if isinstance(error, Refused):
            return Outcome(queued, Fate.REFUSED, error.kind, reason)
        if isinstance(error, Retry):
            kind = "retries used up"
            reason = f"the handler asked for a retry: {reason}".removesuffix(": ")
        else:
            kind = error.kind
        if again := self.again(queued, error, reason):
            return again
        # Many sites have no sitemap, so one that fails is not a failed page.
        is_optional = queued.request.kind == "sitemap" and not isinstance(error, Walled)
        outcome = Outcome(queued, Fate.SITEMAP if is_optional else Fate.FAILED, kind, reason)
        await self.tell(outcome, error.__cause__ or error)
        return outcome

    async def tell(self, outcome: Outcome, error: BaseException | None = None) -> None:
        """Log a URL that has failed for good, and run the error hooks."""
        queued = outcome.queued
        url = self._job.hide(queued.url)
        log.info("%s failed: %s", url, outcome.reason)
        failure = Failure(queued.url, outcome.kind, outcome.reason, error, queued.request.data)
        for hook in self._hooks.on_error:
            try:
                async with clock.Budget(self._job.limits.handler_seconds):
                    with Call():
                        await self._calls.call(hook, failure)
            except (StateError, HandlersHang):
                raise
            except Exception as hook_error:
                said = self._job.hide(repr(hook_error))
                log.warning("the error hook failed for %s: %s", url, said)
