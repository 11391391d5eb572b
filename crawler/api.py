"""What Python programs use: `Crawler` and `crawl`."""

import signal
from collections.abc import AsyncGenerator, Callable, Container, Iterable, Mapping
from functools import partial
from pathlib import Path
from typing import Any, Self, TypeVar, Unpack, cast, overload

from crawler.errors import JobError, StateError
from crawler.fetch.hooks import Outgoing, RequestHook
from crawler.job import handlers_file, load
from crawler.job.check import checked_url
from crawler.job.keywords import AnyPath, Settings
from crawler.job.model import Job
from crawler.model import urls
from crawler.model.patterns import Pattern, Patterns
from crawler.model.record import Change
from crawler.model.request import Request
from crawler.pages.forms import Form
from crawler.pages.options import Queueing, Sending, planned
from crawler.pages.page import Page
from crawler.robots.reading import Reading
from crawler.run import summarising
from crawler.run.course import Start
from crawler.run.engine import Engine
from crawler.run.process import run_to_end, stopping_on_signals
from crawler.run.runner import Runner
from crawler.run.stream import Stream
from crawler.run.summary import Progress, Summary
from crawler.schedule import robots_cache
from crawler.work.handlers import Failure, Handler, Route, check_function

H = TypeVar("H", bound=Handler)
StartHook = TypeVar("StartHook", bound=Callable[[], Any])
ErrorHook = TypeVar("ErrorHook", bound=Callable[[Failure], Any])
SinkFunction = TypeVar("SinkFunction", bound=Callable[[list[Change]], Any])
HeaderHook = TypeVar("HeaderHook", bound=Callable[[Outgoing], Any])
RecordHook = TypeVar("RecordHook", bound=Callable[[dict[str, Any]], Any])


class Crawler:
    """A crawl job, and a polite HTTP client. The keywords are the job file's settings."""

    def __init__(self, *starts: str | Iterable[str], **settings: Unpack[Settings]) -> None:
        if settings.get("handlers"):
            raise JobError("handlers is for a job file; load one with Crawler.from_file")
        self.keywords: dict[str, Any] = {**settings}
        if seeds := _seeds_in([*starts, settings.get("seeds", ())]):
            self.keywords["seeds"] = seeds
        self.runner = Runner(load.from_settings(self.keywords))
        self.job.args |= handlers_file.given_args()

    @classmethod
    def from_file(cls, path: AnyPath, **settings: Unpack[Settings]) -> "Crawler":
        """The job in a job file, with the handlers that it names."""
        return with_handlers(partial(load.from_file, Path(path), settings), Path(path))

    @property
    def job(self) -> Job:
        return self.runner.job

    @property
    def args(self) -> Mapping[str, Any]:
        """The job's arguments: `-a name=value`, over the job file's [args], over the keyword."""
        return handlers_file.Args(self.job.args)

    # Handlers and hooks

    def on(
        self, *patterns: Pattern, statuses: Container[int] = (), render: bool = False
    ) -> Callable[[H], H]:
        """Handle the pages that match, if they are 2xx or in `statuses`. The first match wins."""
        if any(map(callable, patterns)):
            raise JobError('write @on() for every page, or give patterns, as in @on("/docs/*")')
        _check_statuses(statuses)
        compiled = Patterns(patterns or ["*"], "on()")

        def register(handler: H) -> H:
            check_function(handler)
            self.runner.handlers.by_pattern.append(Route(handler, compiled, statuses, render))
            return handler

        return register

    def route(
        self, name: str, *, statuses: Container[int] = (), render: bool = False
    ) -> Callable[[H], H]:
        """Handle the requests that were queued with `route=name`."""
        if callable(name):
            raise JobError('a route needs a name, as in @route("product")')
        _check_statuses(statuses)

        def register(handler: H) -> H:
            check_function(handler)
            self.runner.handlers.by_name[name] = Route(handler, Patterns([]), statuses, render)
            return handler

        return register

    def on_start(self, hook: StartHook) -> StartHook:
        """Run before the first page of each run, with `fetch` and `add` at hand."""
        check_function(hook, "call add(url)")
        self.runner.handlers.on_start.append(hook)
        return hook

    def on_error(self, hook: ErrorHook) -> ErrorHook:
        """Run for each URL that fails for good."""
        check_function(hook, "return")
        self.runner.handlers.on_error.append(hook)
        return hook

    @overload
    def before_request(self, hook: HeaderHook, /) -> HeaderHook: ...

    @overload
    def before_request(self, *patterns: Pattern) -> Callable[[HeaderHook], HeaderHook]: ...

    def before_request(self, *given: Any) -> Any:
        """Run as each request leaves, to set its headers: on the seeds' sites, or by pattern."""
        is_bare = len(given) == 1 and callable(given[0])

        def register(hook: HeaderHook) -> HeaderHook:
            check_function(hook, "set request.headers")
            self.runner.handlers.before_request.append(RequestHook(hook, () if is_bare else given))
            return hook

        return register(given[0]) if is_bare else register

    def on_record(self, hook: RecordHook) -> RecordHook:
        """Run for each record before its commit. Return it, another, or None to drop it."""
        check_function(hook, "return the record")
        self.runner.handlers.on_record.append(hook)
        return hook

    def sink(self, function: SinkFunction) -> SinkFunction:
        """Give committed changes to `function`: in batches, in order, and each at least once.

        The state keeps the sink's place under the function's name. The crawl waits for a slow one.
        """
        check_function(function, "write the changes and return")
        name = getattr(function, "__name__", type(function).__name__)
        if name in self.runner.handlers.sinks:
            raise JobError(f"two sinks are named {name}; each needs a name to keep its place by")
        self.runner.handlers.sinks[name] = function
        return function

    # Crawling

    def add(self, target: str | Form, **options: Unpack[Queueing]) -> None:
        """Add a seed that needs a route, data or a body: before the run, or in a start hook."""
        self.runner.add_seed(*_request(target, options))

    def run(
        self,
        *,
        fresh: bool = False,
        refresh: bool = False,
        update: bool = False,
        replay: AnyPath | None = None,
    ) -> Summary:
        """Crawl until the job is done. Ctrl-C stops it cleanly, then raises KeyboardInterrupt."""
        with stopping_on_signals(lambda number: self.runner.interrupt(number.name)) as caught:
            crawl = self.crawl(fresh=fresh, refresh=refresh, update=update, replay=replay)
            summary = run_to_end(crawl)
        if caught:
            signal.raise_signal(caught[0])
        return summary

    async def crawl(
        self,
        *,
        fresh: bool = False,
        refresh: bool = False,
        update: bool = False,
        replay: AnyPath | None = None,
    ) -> Summary:
        """`run`, for a program that has its own event loop. Cancelling it keeps what is done."""
        handlers_file.refuse_early_run(self)
        if replay is True:  # type: ignore[comparison-overlap]
            raise JobError('replay takes the path of a WARC file, as in replay="site.warc.gz"')
        archive = str(replay) if replay else None
        return await self.runner.run(Start(fresh, refresh, archive, update))

    def stop(self, reason: str = "the program") -> None:
        """End the crawl soon, keeping what is done. Any thread may call it."""
        if self.runner.is_running:
            self.runner.interrupt(reason)

    def progress(self) -> Progress | None:
        """How far the running crawl has come, or None if none runs. Any thread may call it."""
        engine = self.runner.engine
        try:
            return engine.db.read(summarising.progress) if engine and engine.is_open else None
        except StateError:  # the run has just closed its state, or is about to report this itself
            return None

    # The polite client

    async def __aenter__(self) -> Self:
        await self.runner.open()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.runner.close()

    async def fetch(self, target: str | Form, **options: Unpack[Sending]) -> Page:
        """One page, through the robots gate and the pace, with its redirects and retries.

        Raises `Disallowed` or another `Refused` when it may not be requested, and `FetchError`
        when no answer came.
        """
        return await self._open_engine().fetch(*_request(target, cast(Queueing, options)))

    async def download(self, url: str) -> str:
        """Save a file now, and give its name in the files folder. Raises FetchError if it fails.

        `page.download` queues the file instead, so its handler cannot know whether it will come.
        """
        request = Request(kind="file", chosen=True)
        page = await self._open_engine().fetch(checked_url(url, "the URL"), request)
        assert page.file is not None
        return page.file.relative_to(self.job.files.folder).as_posix()

    def _open_engine(self) -> Engine:
        if self.runner.engine is None:
            raise JobError(
                "fetch works in a handler, in a hook, or inside `async with Crawler(...)`"
            )
        return self.runner.engine


def crawl(*starts: str | Iterable[str], **settings: Unpack[Settings]) -> AsyncGenerator[Page, None]:
    """Yield each final answer, whatever its status. Leaving the loop stops the crawl."""
    return Stream(Crawler(*starts, **settings).runner).pages()


def with_handlers(load_job: Callable[[Mapping[str, Any]], Job], job_file: Path | None) -> Crawler:
    """A job with the handlers that it names. Their file's keywords hold where the job is silent.

    `load_job` makes the job, over the settings that it is given.
    """
    job = load_job({})
    crawler = _crawler_in(Path(job.handlers), job, job_file) if job.handlers else Crawler()
    crawler.runner.job = load_job(crawler.keywords) if crawler.keywords else job
    return crawler


def read_robots(url: str, token: str) -> Reading:
    """One try at a live robots.txt, paced and guarded like any other."""

    async def read() -> Reading:
        runner = Crawler(token=token, hosts=[urls.host_of(url)]).runner
        engine = await runner.open()
        try:
            return (await robots_cache.read(url, engine.client))[0]
        finally:
            await runner.close()

    return run_to_end(read())


def _crawler_in(path: Path, job: Job, job_file: Path | None) -> Crawler:
    names = handlers_file.run_file(path, job.args, job_file and job_file.absolute().parent)
    found = {value for value in names.values() if isinstance(value, Crawler)}
    if len(found) != 1:
        raise JobError(
            f"{path} must make one Crawler at its top level, as in `shop = Crawler()`; "
            f"it makes {len(found)}"
        )
    return found.pop()


def _seeds_in(given: list[str | Iterable[str]]) -> list[str]:
    seeds = []
    for each in given:
        if isinstance(each, str):
            seeds.append(each)
        elif isinstance(each, Iterable) and not isinstance(each, bytes):
            seeds += each
        else:
            raise JobError(f"a seed is a URL as text, not {each!r}; a file of them is seeds_file=")
    return seeds


def _check_statuses(statuses: object) -> None:
    if isinstance(statuses, str) or not isinstance(statuses, Container):
        raise JobError(f"statuses must be a list of numbers, such as [404], not {statuses!r}")


def _request(target: str | Form, options: Queueing) -> tuple[str, Request]:
    if not isinstance(target, Form):
        target = checked_url(target, "the URL", keep_route=True)
    return planned(target, options)
