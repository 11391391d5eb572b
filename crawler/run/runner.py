"""A job in this process: opened as a client, or run as a crawl, any number of times."""

import asyncio
from dataclasses import replace
from pathlib import Path

from crawler.errors import JobError
from crawler.job import folders, load
from crawler.job.model import Job
from crawler.model.request import Request
from crawler.outputs.writer import paths_of, refuse_existing
from crawler.run.course import Course, Start, despite_cancellation
from crawler.run.engine import Engine
from crawler.run.summary import Summary
from crawler.work.handlers import Handlers
from crawler.work.recording import extractors_of


class Runner:
    """What stands behind a `Crawler`. The command drives it directly.

    An engine serves one run. So a client that starts a crawl gets a new engine after it.
    """

    def __init__(self, job: Job) -> None:
        self.job = job
        self.handlers = Handlers()
        self.engine: Engine | None = None  # while it is open
        self.is_running = False
        self._seeds: list[tuple[str, Request]] = []  # the program's own, for every run
        self._course: Course | None = None
        self._loop: asyncio.AbstractEventLoop | None = None
        self._stop_reason: str | None = None

    def add_seed(self, url: str, request: Request) -> None:
        """One that a start hook adds is for that run alone, since the hook runs again."""
        if self.engine and self.engine.crawling:
            raise JobError("the crawl has begun; in a handler, use page.follow")
        if self._course:
            self._course.add_seed(url, request)
        else:
            self._seeds.append((url, request))

    def interrupt(self, reason: str) -> None:
        """Stop the run that is under way, or about to start. Any thread may call it."""
        self._stop_reason = reason
        course = self._course
        if course and self._loop and not self._loop.is_closed():
            self._loop.call_soon_threadsafe(course.stop, reason)

    async def run(self, start: Start) -> Summary:
        if self.is_running:
            raise JobError("this Crawler is crawling already")
        job = self.job
        if not (job.seeds or job.seeds_file or self._seeds or self.handlers.on_start):
            raise JobError('there is no seed; give one, as in Crawler("https://example.com/")')
        was_open = self.engine is not None
        self.is_running = True
        try:
            summary = await self._run(start)
        finally:
            self.is_running = False
            self._stop_reason = None
            self._course = None
            await self.close()
        if was_open:
            await self.open()
        return summary

    async def open(self) -> Engine:
        """Open the job as a client, which fetches but takes no queued URLs."""
        if self.engine:
            raise JobError("this Crawler is open already")
        return await self._open(self.job, crawling=False)

    async def close(self) -> None:
        engine = self.engine
        self.engine = None
        if engine:
            await despite_cancellation(engine.close)

    async def _run(self, start: Start) -> Summary:
        job = self.job
        if start.replay:
            await self.close()
            job = load.for_replay(job, start.own_output)
            start = replace(start, fresh=True, refresh=False, update=False)
        engine = self.engine or await self._open(job, crawling=True, replay=start.replay)
        self._course = Course(engine, self.handlers, start, self._seeds)
        if self._stop_reason:
            self._course.stop(self._stop_reason)
        summary = await self._course.run()
        return replace(summary, responses=0, bytes=0) if start.replay else summary

    async def _open(self, job: Job, crawling: bool, replay: str | None = None) -> Engine:
        _refuse_if_unfit(job, crawling)
        if not (self.handlers or self.handlers.on_start or self._seeds):
            folders.confine(job)
        self._loop = asyncio.get_running_loop()
        # A replay sends nothing, and a token that a hook would fetch is not in the archive.
        handlers = replace(self.handlers, before_request=[]) if replay else self.handlers
        engine = self.engine = Engine(job, handlers, replay)
        try:
            await engine.open()
        except BaseException:
            self.engine = None
            raise
        return engine


def _refuse_if_unfit(job: Job, crawling: bool) -> None:
    """Raise JobError for bad selectors and outputs, before the state is touched."""
    extractors_of(job)
    paths_of(job)
    has_state = job.on_postgres or (job.state and Path(job.state).exists())
    if crawling and not has_state:
        refuse_existing(job)
