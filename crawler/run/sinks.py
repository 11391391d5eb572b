"""The user's sinks: each is given the job's committed changes, in order and at least once."""

import asyncio
import logging
from collections.abc import Callable
from typing import Any

from crawler.errors import CrawlerError
from crawler.model.record import Change
from crawler.model.retry import Retries
from crawler.run.engine import Engine
from crawler.store.feed import Feed
from crawler.support import clock
from crawler.support.threads import in_thread
from crawler.work.calls import Calls, is_cancellation, traceback_of

MOST_LAG = 1000  # changes that may wait for a sink before the crawl waits too
_PAUSE = 0.05  # seconds between looks at a feed that is empty
log = logging.getLogger("crawler")


class SinkFailed(CrawlerError):
    """A sink kept failing. Its changes wait in the state."""


class Sink:
    """Feeds one function. Its place in the changes moves on only after the function returns."""

    def __init__(
        self, name: str, function: Callable[[list[Change]], Any], engine: Engine, calls: Calls
    ) -> None:
        self._name = name
        self._function = function
        self._engine = engine
        self._job = engine.job
        self._calls = calls
        self._feed = Feed(engine.db, name, engine.job.hide_in_url)
        self._retries = Retries(self._job.network.retry_delay, self._job.network.retries)
        self._is_ending = False

    async def run(self) -> None:
        """Feed the sink until `end` is called and nothing is left. Raises SinkFailed."""
        failures = 0
        while True:
            is_last_look = self._is_ending
            worker = self._engine.worker_id
            changes = await in_thread(self._feed.take, worker)
            if not changes:
                if is_last_look:
                    return
                await asyncio.sleep(_PAUSE)
            elif await self._deliver(changes, failures):
                failures = 0
                await in_thread(self._feed.done, worker)
            else:
                failures += 1
                await asyncio.sleep(self._retries.wait_after(failures))

    def end(self) -> None:
        self._is_ending = True

    async def is_behind(self) -> bool:
        return await in_thread(self._feed.lag, MOST_LAG) >= MOST_LAG

    async def caught_up(self) -> None:
        """Wait until the sink has all changes, whichever worker feeds it."""
        while await in_thread(self._feed.lag, 1):
            await asyncio.sleep(_PAUSE)

    async def _deliver(self, changes: list[Change], failures: int) -> bool:
        """Whether the function took the batch. Raises SinkFailed if it is to get no further try."""
        seconds = self._job.limits.handler_seconds
        try:
            async with clock.Budget(seconds) as timeout:
                await self._calls.call(self._function, changes)
        except (Exception, SystemExit, asyncio.CancelledError) as error:
            if is_cancellation(error):
                raise
            # A call that ran out of time may still be writing, so no other may follow it.
            if timeout.expired():
                took = f"took more than {seconds:g} s (limits.handler_seconds)"
                raise self._failure(took) from error
            if not failures:
                shown = self._job.hide(traceback_of(error))
                log.warning("the sink %s failed\n%s", self._name, shown)
            if failures >= self._retries.most:
                raise self._failure(f"failed: {type(error).__name__}: {error}") from error
            return False
        return True

    def _failure(self, what: str) -> SinkFailed:
        advice = "no change is lost, so mend that and run the job again"
        if not self._job.state:
            advice = "give the job a state, and another run can go on from there"
        return SinkFailed(self._job.hide(f"the sink {self._name} {what}; {advice}"))
