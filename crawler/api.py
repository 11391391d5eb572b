"""What Python programs use: `Crawler` and `crawl`."""

import asyncio
import logging
import runpy
import signal
import sys
import traceback
from collections.abc import AsyncGenerator, Callable, Container, Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any, Self, TypeVar, Unpack, cast

from crawler.errors import JobError
from crawler.job import load
from crawler.job.check import checked_url
from crawler.job.model import Job
from crawler.model import urls
from crawler.model.patterns import Pattern, Patterns
from crawler.model.request import Request
from crawler.pages.forms import Form
from crawler.pages.options import Queueing, Sending, planned
from crawler.pages.page import Page
from crawler.robots.reading import Reading
from crawler.run.course import Course, Start
from crawler.run.engine import Engine
from crawler.run.process import run_to_end, stopping_on_signals
from crawler.run.summary import Summary
from crawler.schedule import robots_cache
from crawler.work.handlers import Failure, Handler, Handlers, Route, check_function

H = TypeVar("H", bound=Handler)
S = TypeVar("S", bound=Callable[[], Any])
F = TypeVar("F", bound=Callable[[Failure], Any])
_READ_AHEAD = (
    32  # pages that `crawl` fetches beyond those under way, before its consumer takes them
)
log = logging.getLogger("crawler")


class Crawler:
    """A crawl job, and a polite HTTP client. The keywords are the job file's settings, by their bare names."""

    def __init__(self, *seeds: str | Iterable[str], **settings: Any) -> None:
        listed = [url for seed in seeds for url in ([seed] if isinstance(seed, str) else seed)]
        self._settings = {"seeds": listed, **settings} if listed else settings
        self.job: Job = load.from_settings(self._settings)
        self._stop_reason: str | None = None
        self._handlers = Handlers()
        self._added: list[tuple[str, Request]] = []
        self._engine: Engine | None = None
        self._course: Course | None = None
        self._loop: asyncio.AbstractEventLoop | None = None
        self._crawling = False

    @classmethod
    def from_file(cls, path: str | PathLike[str], **settings: Any) -> "Crawler":
        """The job in a job file, with the handlers that it names."""
        return with_handlers(partial(load.from_file, Path(path), settings))

    # Handlers

    def on(
        self, *patterns: Pattern, statuses: Container[int] = (), render: bool = False
    ) -> Callable[[H], H]:
        """Handle the pages that match. A page goes to the first such handler, if it is 2xx or in `statuses`."""
        compiled = Patterns(patterns or ["*"], "on()")

        def register(handler: H) -> H:
            check_function(handler)
            self._handlers.by_pattern.append(Route(handler, compiled, statuses, render))
            return handler

        return register

    def route(
        self, name: str, *, statuses: Container[int] = (), render: bool = False
    ) -> Callable[[H], H]:
        """Handle the requests that were queued with `route=name`."""

        def register(handler: H) -> H:
            check_function(handler)
            self._handlers.by_name[name] = Route(handler, Patterns([]), statuses, render)
            return handler

        return register

    def on_start(self, hook: S) -> S:
        """Run before the first page of each run, with `fetch` and `add` at hand."""
        self._handlers.on_start.append(hook)
        return hook

    def on_error(self, hook: F) -> F:
        """Run for each URL that fails for good."""
        self._handlers.on_error.append(hook)
        return hook

    # Crawling

    def add(self, target: str | Form, **options: Unpack[Queueing]) -> None:
        """Add a seed that needs a route, data or a body. Call it before the run, or in a start hook."""
        if self._engine and self._engine.crawling:
            raise JobError("the crawl has begun; in a handler, use page.follow")
        self._added.append(planned(_target(target), options))

    def run(
        self,
        *,
        fresh: bool = False,
        refresh: bool = False,
        replay: str | PathLike[str] | None = None,
    ) -> Summary:
        """Crawl until the job is done. Ctrl-C stops it cleanly, and then raises KeyboardInterrupt as usual."""
        with stopping_on_signals(lambda number: self._interrupt(number.name)) as caught:
            summary = run_to_end(self.crawl(fresh=fresh, refresh=refresh, replay=replay))
        if caught:
            signal.raise_signal(caught[0])
        return summary

    async def crawl(
        self,
        *,
        fresh: bool = False,
        refresh: bool = False,
        replay: str | PathLike[str] | None = None,
    ) -> Summary:
        """`run`, for a program that has its own event loop."""
        return await self._crawl(Start(fresh, refresh, str(replay) if replay else None))

    def stop(self, reason: str = "the program") -> None:
        """End the crawl soon, keeping what is done. Any thread may call it."""
        if self._crawling:
            self._interrupt(reason)

    def _interrupt(self, reason: str) -> None:
        self._stop_reason = reason  # for a crawl that is only just starting
        if self._course and self._loop and not self._loop.is_closed():
            self._loop.call_soon_threadsafe(self._course.stop, reason)

    async def _crawl(self, start: Start, backlog: int | None = None) -> Summary:
        if self._crawling:
            raise JobError("this Crawler is crawling already")
        if not (self.job.seeds or self.job.seeds_file or self._added or self._handlers.on_start):
            raise JobError('there is no seed; give one, as in Crawler("https://example.com/")')
        job, was_open = self.job, self._engine is not None
        self._crawling = True
        try:
            if start.replay:
                await self._close()
                job, start = (
                    load.for_replay(job, start.own_output),
                    replace(start, fresh=True, refresh=False),
                )
            engine = self._engine or await self._open(job, True, start.replay)
            engine.limit_backlog(backlog or sys.maxsize)
            self._course = Course(engine, self._handlers, start)
            if self._stop_reason:
                self._course.stop(self._stop_reason)
            summary = await self._course.run(self._added)
        finally:
            self._crawling, self._stop_reason = False, None
            self._course = None
            await self._close()
        if was_open:
            await self.__aenter__()
        return summary

    # The polite client

    async def __aenter__(self) -> Self:
        if self._engine:
            raise JobError("this Crawler is open already")
        await self._open(self.job, crawling=False)
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._close()

    async def fetch(self, target: str | Form, **options: Unpack[Sending]) -> Page:
        """One page, through the robots gate and the pace, with its redirects and retries.

        Raises `Disallowed` or another `Refused` when it may not be requested, and `FetchError` when no answer came.
        """
        if self._engine is None:
            raise JobError(
                "fetch works in a handler, in a hook, or inside `async with Crawler(...)`"
            )
        return await self._engine.fetch(*planned(_target(target), cast(Queueing, options)))

    async def _open(self, job: Job, crawling: bool, replay: str | None = None) -> Engine:
        self._loop = asyncio.get_running_loop()
        self._engine = engine = Engine(job, self._handlers, replay)
        try:
            await engine.open(crawling)
        except BaseException:
            self._engine = None
            raise
        return engine

    async def _close(self) -> None:
        engine, self._engine = self._engine, None
        if engine:
            await engine.close()


def _target(target: str | Form) -> str | Form:
    return target if isinstance(target, Form) else checked_url(target, "the URL")


def with_handlers(load_job: Callable[[Mapping[str, Any]], Job]) -> Crawler:
    """A job with the handlers that it names. Their file's own settings hold wherever the job is silent."""
    job = load_job({})
    crawler = _load_handlers(Path(job.handlers)) if job.handlers else Crawler()
    crawler.job = load_job(crawler._settings) if crawler._settings else job
    return crawler


def _load_handlers(path: Path) -> Crawler:
    sys.path.insert(0, str(path.parent))  # as for a script, so that it can import its neighbours
    try:
        names = runpy.run_path(str(path), run_name=path.stem)
    except Exception as error:
        frames = [
            frame
            for frame in traceback.extract_tb(error.__traceback__)
            if frame.filename == str(path)
        ]
        place = f"{path}, line {frames[-1].lineno}" if frames else path
        raise JobError(f"{place}: {type(error).__name__}: {error}") from None
    found = {id(value): value for value in names.values() if isinstance(value, Crawler)}
    if len(found) != 1:
        raise JobError(
            f"{path} must make one Crawler at its top level, as in `shop = Crawler()`; it makes {len(found)}"
        )
    return found.popitem()[1]


async def crawl(*seeds: str | Iterable[str], **settings: Any) -> AsyncGenerator[Page, None]:
    """Yield each final answer, whatever its status. Leaving the loop stops the crawl."""
    crawler = Crawler(*seeds, **settings)
    handed: asyncio.Queue[tuple[Page, asyncio.Future[None]] | None] = asyncio.Queue()

    async def hand_over(page: Page) -> None:
        # A page is committed only after the loop's body has had it, so that body may emit and follow.
        handed.put_nowait((page, taken := asyncio.get_running_loop().create_future()))
        await taken

    crawler._handlers.tap = hand_over
    running = asyncio.create_task(crawler._crawl(Start(), backlog=_READ_AHEAD))
    running.add_done_callback(lambda _: handed.put_nowait(None))
    try:
        while item := await handed.get():
            page, taken = item
            if not taken.done():
                yield page
                with suppress(asyncio.InvalidStateError):
                    taken.set_result(None)
        if not (summary := running.result()).complete:
            log.warning("%s", summary)
    finally:
        running.cancel()
        await asyncio.wait([running])


def read_robots(url: str, token: str) -> Reading:
    """One try at a live robots.txt, paced and guarded like any other."""

    async def read() -> Reading:
        async with Crawler(token=token, hosts=[urls.host_of(url)]) as crawler:
            assert crawler._engine
            return (await robots_cache.read(url, crawler._engine.client.robots_hop))[0]

    return run_to_end(read())
