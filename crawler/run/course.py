"""The course of one run, from its start to its summary."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable
from contextlib import closing, suppress
from dataclasses import dataclass
from typing import Any

from crawler.errors import CrawlerError, JobError, StateError
from crawler.job import folders
from crawler.model.fate import PAGE_FATES, Fate
from crawler.model.request import Request
from crawler.outputs.writer import Outputs
from crawler.run.engine import Engine
from crawler.run.sinks import Sink
from crawler.run.summarising import summarise
from crawler.run.summary import FINISHED, Summary
from crawler.store import history, moved_seeds, queries, records
from crawler.store.database import Database
from crawler.support.threads import in_thread
from crawler.work.calls import Calls, traceback_of
from crawler.work.handlers import Handlers

_OUTPUT_INTERVAL = 0.25
_CANCELLATIONS_BORNE = 2
log = logging.getLogger("crawler")


@dataclass(frozen=True)
class Start:
    """How a run is to begin."""

    fresh: bool = False
    refresh: bool = False
    replay: str | None = None  # a WARC file
    update: bool = False
    own_output: bool = False  # the output was named for this replay, so it is not the real crawl's
    helper: bool = False  # started by the worker that prepares the state and writes the outputs
    backlog: int | None = None  # the most pages that may wait for the user's code
    on_ready: Callable[[], None] = lambda: None  # called once the state is prepared


async def despite_cancellation(step: Callable[[], Awaitable[None]]) -> None:
    """Do a short, repeatable step that saves work. If it is cancelled, do it again, then raise."""
    for cancellations in range(_CANCELLATIONS_BORNE + 1):
        with suppress(asyncio.CancelledError):
            await step()
            if not cancellations:
                return
            break
    raise asyncio.CancelledError


class Course:
    """Runs once, on an open engine: start hooks, the crawl, outputs and sinks, the summary."""

    def __init__(
        self, engine: Engine, hooks: Handlers, start: Start, seeds: list[tuple[str, Request]]
    ) -> None:
        self._engine = engine
        self._job = engine.job
        self._db = engine.db
        self._hooks = hooks
        self._start = start
        self._seeds = list(seeds)
        self._calls = Calls(engine.job)
        self._outputs = Outputs(engine.db, engine.job, writing=not start.helper)
        # A replay is a trial, so it leaves the sinks alone as it does the output.
        sinks = {} if start.replay else hooks.sinks
        self._sinks = [Sink(name, sink, engine, self._calls) for name, sink in sinks.items()]
        self._feeding: list[asyncio.Task[None]] = []
        self._sink_failure: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._stopped = asyncio.Event()
        self._ending = FINISHED
        self._settled_before = 0

    def add_seed(self, url: str, request: Request) -> None:
        self._seeds.append((url, request))

    def stop(self, reason: str) -> None:
        if not self._stopped.is_set():
            self._ending = reason
            self._stopped.set()
            self._engine.stop_crawling()

    async def run(self) -> Summary:
        """Work until the job is done or stopped. Afterwards the engine can only be closed.

        A run that is cancelled, or ended by the user's code, still saves all that was done.
        """
        began = time.monotonic()
        if self._start.backlog:
            self._engine.limit_backlog(self._start.backlog)
        self._settled_before = await in_thread(self._db.read, queries.settled)
        with closing(self._outputs):
            await in_thread(self._outputs.open)
            try:
                await self._work_until_stopped()
            except (JobError, StateError):
                raise  # nothing was done, or nothing can be saved
            except (asyncio.CancelledError, CrawlerError):
                await despite_cancellation(self._save)
                raise
            else:
                await despite_cancellation(self._save)
                await self._end_sinks()
            finally:
                for task in self._feeding:
                    task.cancel()
        return await in_thread(self._db.write, self._conclude, time.monotonic() - began)

    async def _work_until_stopped(self) -> None:
        working = asyncio.create_task(self._work())
        stopped = asyncio.create_task(self._stopped.wait())
        endings: list[asyncio.Future[Any]] = [
            working,
            stopped,
            self._engine.crash,
            self._sink_failure,
        ]
        try:
            ended, _ = await asyncio.wait(
                endings, timeout=self._job.limits.seconds, return_when=asyncio.FIRST_COMPLETED
            )
            for each in ended:
                each.result()
            if not ended:
                self.stop("limits.seconds")
        finally:
            self._engine.stop_crawling()
            working.cancel()
            stopped.cancel()

    async def _work(self) -> None:
        engine = self._engine
        start = self._start
        if folders.keeps_to_folders(self._job) and not start.fresh:
            for url in await in_thread(self._db.read, moved_seeds.final_urls):
                engine.scope.include.extend(folders.patterns_for(url))
        await engine.take_up(start.fresh, start.refresh, start.helper, start.update)
        self._settled_before = await in_thread(self._db.read, queries.settled)
        # An output that cannot be written shows before any request.
        await in_thread(self._outputs.advance, False)
        start.on_ready()
        for hook in self._hooks.on_start:
            await self._run_start_hook(hook)
        await engine.add_seeds(self._seeds)
        self._feeding = [asyncio.create_task(self._feed(sink)) for sink in self._sinks]
        engine.begin_crawling()
        while not await engine.finishes_within(_OUTPUT_INTERVAL):
            await in_thread(self._outputs.advance, False)
            if self._sinks:
                engine.hold_back(any([await sink.is_behind() for sink in self._sinks]))
        await in_thread(records.settle_keys, self._db)
        for sink in self._sinks:
            await sink.caught_up()

    async def _feed(self, sink: Sink) -> None:
        try:
            await sink.run()
        except Exception as error:
            if not self._sink_failure.done():
                self._sink_failure.set_exception(error)

    async def _end_sinks(self) -> None:
        """Give the sinks what the last pages of a stopped run brought."""
        for sink in self._sinks:
            sink.end()
        await asyncio.gather(*self._feeding)
        if self._sink_failure.done():
            self._sink_failure.result()

    async def _run_start_hook(self, hook: Callable[[], Any]) -> None:
        try:
            await self._calls.call(hook)
        except (JobError, StateError):
            raise
        except Exception as error:
            log.warning("%s", self._job.hide(traceback_of(error)))
            message = f"a start hook failed: {type(error).__name__}: {error}"
            raise CrawlerError(self._job.hide(message)) from error

    async def _save(self) -> None:
        await self._engine.wind_down()
        await in_thread(self._outputs.advance, True)

    def _conclude(self, db: Database, seconds: float) -> Summary:
        summary = summarise(db, self._job, self._ending, seconds, self._settled_before)
        if self._ending == FINISHED:
            history.end(db, summary.complete)
            if self._is_at_page_limit(summary):
                summary.ending = "limits.pages"
        if self._start.replay and self._hooks.sinks:
            summary.notes.append("a replay gives nothing to the job's sinks")
        return summary

    def _is_at_page_limit(self, summary: Summary) -> bool:
        limit = self._job.limits.pages
        spent = sum(map(summary.count, PAGE_FATES))
        return limit is not None and spent >= limit and summary.count(Fate.QUEUED) > 0
