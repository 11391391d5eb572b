"""The course of one run, from its start to its summary."""

import asyncio
import time
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from typing import Any

from crawler.model.fate import PAGE_FATES, Fate
from crawler.model.request import Request
from crawler.outputs.writer import Outputs, paths_of
from crawler.run.engine import Engine
from crawler.run.summary import FINISHED, Summary, summarise
from crawler.store import queries
from crawler.store.database import Database
from crawler.support.threads import in_thread
from crawler.work import handlers
from crawler.work.handlers import Handlers

_OUTPUT_INTERVAL = 0.25


@dataclass(frozen=True)
class Start:
    fresh: bool = False
    refresh: bool = False
    replay: str | None = None  # a WARC file
    own_output: bool = False  # the output was named for this replay, so it is not the real crawl's
    helper: bool = (
        False  # started by another worker, which prepares the state and writes the outputs
    )
    workers: int = 1  # that are starting together
    on_ready: Callable[[], None] = lambda: None


class Course:
    def __init__(self, engine: Engine, hooks: Handlers, start: Start) -> None:
        self._engine = engine
        self._job = engine.job
        self._db = engine.db
        self._hooks = hooks
        self._start = start
        self._outputs = Outputs(engine.db, engine.job, writing=not start.helper)
        self._stopped = asyncio.Event()
        self._ending = FINISHED
        self._settled_before = 0

    def stop(self, reason: str) -> None:
        if not self._stopped.is_set():
            self._ending = reason
            self._stopped.set()
            self._engine.stop_crawling()

    async def run(self, seeds: list[tuple[str, Request]]) -> Summary:
        """Work until the job is done or stopped. Afterwards the engine can only be closed."""
        began = time.monotonic()
        self._settled_before = await in_thread(self._db.read, queries.settled)
        with closing(self._outputs):
            await in_thread(self._outputs.open)
            await self._work_until_stopped(seeds)
            await self._engine.wind_down()
            await in_thread(self._outputs.advance, True)
        return await in_thread(self._db.write, self._conclude, time.monotonic() - began)

    async def _work_until_stopped(self, seeds: list[tuple[str, Request]]) -> None:
        working = asyncio.create_task(self._work(seeds))
        stopped = asyncio.create_task(self._stopped.wait())
        endings: list[asyncio.Future[Any]] = [working, stopped, self._engine.crash]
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

    async def _work(self, seeds: list[tuple[str, Request]]) -> None:
        engine = self._engine
        start = self._start
        await engine.take_up(start.fresh, start.refresh, start.helper)
        self._settled_before = await in_thread(self._db.read, queries.settled)
        # An output that cannot be written shows before any request.
        await in_thread(self._outputs.advance, False)
        start.on_ready()
        for hook in self._hooks.on_start:
            await handlers.start(hook, self._job.hide)
        await engine.add_seeds(seeds)
        engine.begin_crawling(start.workers)
        while not await engine.finishes_within(_OUTPUT_INTERVAL):
            await in_thread(self._outputs.advance, False)

    def _conclude(self, db: Database, seconds: float) -> Summary:
        job = self._job
        selectors = {
            place: text
            for extractor in self._engine.extractors
            for place, text in extractor.selectors.items()
        }
        summary = summarise(db, self._ending, seconds, self._settled_before, selectors)
        if self._ending == FINISHED:
            db.set("ended", 1)
            spent = sum(map(summary.count, PAGE_FATES))
            if (
                job.limits.pages is not None
                and spent >= job.limits.pages
                and summary.count(Fate.QUEUED)
            ):
                summary.ending = "limits.pages"
        summary.examples = {
            kind: (job.hide(url), job.hide(why)) for kind, (url, why) in summary.examples.items()
        }
        summary.outputs = ["standard output" if path == "-" else path for path in paths_of(job)]
        return summary
