"""One worker process of a job: it wires the parts together, and sees a run from its start to its summary."""

import asyncio
import sys
import time
from collections.abc import Callable
from contextlib import AsyncExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from crawler import clock, handlers, urls
from crawler.client import Client, Transport
from crawler.errors import JobError, Refused, needs_extra
from crawler.frontier import Frontier
from crawler.handlers import Handlers
from crawler.job.model import Job
from crawler.journal import Journal
from crawler.logins import check_session
from crawler.net.addresses import Addresses
from crawler.net.fetcher import Fetcher
from crawler.outputs.writer import Output, paths_of, refuse_existing
from crawler.pace import LONGEST_WAIT, Pace
from crawler.pages.extract import Extractor
from crawler.pages.page import Page
from crawler.reader import Reader
from crawler.request import PAGE_FATES, Fate, Plan
from crawler.robots.cache import RobotsCache
from crawler.scheduler import Scheduler
from crawler.scope import Scope
from crawler.store import open_store, queries
from crawler.store.database import Database
from crawler.store.fleet import PREPARING
from crawler.store.upkeep import Upkeep
from crawler.summary import FINISHED, Summary, summarise
from crawler.threads import in_thread
from crawler.worker import Worker

if TYPE_CHECKING:
    from crawler.render.browser import Renderer

GRACE = 1.5  # seconds that requests under way get to finish, on a stop
_OUTPUT_INTERVAL = 0.25
_SPARE_FILES = 64

# So that the pace holds between the runs of this process that keep no state.
_paces: dict[str, Pace] = {}


@dataclass(frozen=True)
class Start:
    fresh: bool = False
    refresh: bool = False
    replay: str | None = None  # a WARC file
    own_output: bool = False  # the output was named for this replay, so it is not the real crawl's
    helper: bool = False  # started by another worker, which prepares the state and writes the outputs
    workers: int = 1  # that are starting together
    on_ready: Callable[[], None] = lambda: None


def socket_budget(concurrency: int) -> tuple[int, int]:
    """Requests at once and idle sockets, within the limit on open files. A request may also hold a file."""
    limit = 512
    if sys.platform != "win32":
        import resource

        limit = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
    usable = (20_000 if limit < 0 else min(limit, 20_000)) - _SPARE_FILES
    concurrency = max(1, min(concurrency, usable // 3))
    return concurrency, max(0, usable - 2 * concurrency)


class Engine:
    def __init__(self, job: Job, hooks: Handlers, replay: str | None = None) -> None:
        self.job = job
        self._hooks, self._replay = hooks, replay
        self._cleanup = AsyncExitStack()
        self._stopped = asyncio.Event()
        self._ending = FINISHED
        self.is_open = False
        self._renderer: Renderer | None = None
        self._fetched_outright: set[str] = set()

    async def open(self, crawling: bool) -> None:
        try:
            await self._open(crawling)
        except BaseException:
            await self.close()
            raise

    async def _open(self, crawling: bool) -> None:
        """Everything that can refuse the job comes before the state is touched."""
        job = self.job
        self._extractors = [Extractor(table, number) for number, table in enumerate(job.extract, 1)]
        self._outputs = paths_of(job)
        if crawling and not job.on_postgres and not (job.state and Path(job.state).exists()):
            refuse_existing(job)
        if job.render.match:
            self._browser()
        concurrency, idle_sockets = socket_budget(job.network.concurrency)
        addresses, transport = await self._network(idle_sockets)
        self._cleanup.push_async_callback(transport.close)
        self.db = await in_thread(open_store, job)
        self._cleanup.push_async_callback(in_thread, self.db.close)
        self.scope = Scope(job)
        self.frontier = Frontier(job, None if job.state or self._replay else _recent_paces())
        self.journal = journal = Journal(job, self.db, self.frontier, self.scope)
        self.scheduler = scheduler = Scheduler(job, self.frontier, journal, addresses, concurrency)
        self.client = Client(job, transport, scheduler, self.frontier, journal, addresses)
        reader = Reader(job, self._hooks, self._extractors, self.scope, journal, self._browser)
        worker = Worker(job, self._hooks, self.client, reader, self.scope, journal)
        scheduler.visit, scheduler.settle_unsent = worker.visit, worker.settle_unsent
        scheduler.robots = RobotsCache(job, journal, self.client.robots_hop, offline=bool(self._replay))
        journal.on_news, journal.on_deposed = scheduler.take_news, scheduler.cancel_all
        await journal.join()
        self._journaling = asyncio.create_task(journal.run())
        self._journaling.add_done_callback(scheduler.watch)
        self._cleanup.push_async_callback(self._wind_down)
        self.is_open = True

    async def _network(self, idle_sockets: int) -> tuple[Addresses, Transport]:
        def is_named(name: str) -> bool:
            return name in self._fetched_outright or bool((host := self.frontier.hosts.get(name)) and host.seeded)

        if self._replay:
            with needs_extra("warc", "A replay"):
                from crawler.net.replay import Offline, Replay
            return Offline(self.job, is_named), await in_thread(Replay, self.job, self._replay)
        addresses = Addresses(self.job, is_named)
        return addresses, Fetcher(self.job, addresses, idle_sockets)

    def _browser(self) -> "Renderer":
        if self._renderer is None:
            with needs_extra("browser", "Rendering"):
                from crawler.render.browser import Renderer
            self._renderer = Renderer(self.job, lambda: self.client, lambda name: self.frontier.host(name).jar)
        return self._renderer

    async def close(self) -> None:
        self.is_open = False
        await self._cleanup.aclose()

    async def _wind_down(self) -> None:
        await self.scheduler.close()
        if not self._journaling.done():
            self.journal.close()
            await self._journaling
        if self._renderer:
            await self._renderer.close()

    def stop(self, reason: str) -> None:
        if not self._stopped.is_set():
            self._ending = reason
            self._stopped.set()
            if self.is_open:
                self.scheduler.taking_pages = False

    async def fetch(self, url: str, plan: Plan) -> Page:
        if (fetched := handlers.fetched.get()) is not None:
            fetched.append(url)
        else:  # a handler's URLs may come from a page, so only these earn trust
            self._fetched_outright.add(urls.host_of(url))
            self.client.headers.adopt(url)
        try:
            response, plan, policy = await self.client.fetch(url, plan)
        except Refused:
            self.scheduler.raise_crash()
            raise
        if (
            fetched is not None
            and plan.chain
            and not plan.login
            and (host := self.frontier.hosts.get(urls.host_of(url)))
        ):
            check_session(url, response.url, host.jar)
        page = Page(response, plan, policy, self.job.agent.tokens)
        if plan.render and response.ok and page.is_html:
            async with self._browser().showing(page, response, may_move=True):
                pass
        return page

    async def crawl(self, start: Start, seeds: list[tuple[str, Plan]]) -> Summary:
        """Work until the job is done or stopped. Afterwards the engine can only be closed."""
        began, job = time.monotonic(), self.job
        self._settled_before = await in_thread(self.db.read, queries.settled)
        outputs = [] if start.helper else [await in_thread(Output, self.db, path) for path in self._outputs]
        for output in outputs:
            self._cleanup.callback(output.close)
            await in_thread(output.check)
        if job.limits.seconds:
            timer = asyncio.get_running_loop().call_later(job.limits.seconds, self.stop, "limits.seconds")
            self._cleanup.callback(timer.cancel)
        tasks: list[asyncio.Future[Any]] = [
            asyncio.create_task(work) for work in (self._work(start, seeds, outputs), self._stopped.wait())
        ]
        try:
            await asyncio.wait([*tasks, self.scheduler.crash], return_when=asyncio.FIRST_COMPLETED)
            self.scheduler.raise_crash()
            if tasks[0].done():
                tasks[0].result()
        finally:
            self.scheduler.taking_pages = self.journal.crawling = False
            for task in tasks:
                task.cancel()
        await self.scheduler.drain(GRACE)
        await self._wind_down()
        for output in outputs:
            await in_thread(output.advance, True)
        return await in_thread(self.db.write, self._conclude, time.monotonic() - began)

    async def _work(self, start: Start, seeds: list[tuple[str, Plan]], outputs: list[Output]) -> None:
        upkeep = await in_thread(Upkeep, self.db, self.job, self.scope, self._hooks.source_files())
        await self._take_up(upkeep, start)
        self._settled_before = await in_thread(self.db.read, queries.settled)
        await self._write(outputs)  # an output that cannot be written shows before any request
        start.on_ready()
        for hook in self._hooks.on_start:
            await handlers.start(hook, self.job.hide)
        if seeds:
            await in_thread(self.db.write, upkeep.add_seeds, seeds)
            for url, _ in seeds:
                self.client.headers.adopt(url)
                self._fetched_outright.add(urls.host_of(url))
        self.scheduler.taking_pages = True
        self.journal.begin_crawling(start.workers)
        finished = asyncio.create_task(self.journal.finished.wait())
        try:
            while not (await asyncio.wait([finished], timeout=_OUTPUT_INTERVAL))[0]:
                await self._write(outputs)
        finally:
            finished.cancel()

    async def _write(self, outputs: list[Output]) -> None:
        for output in outputs:
            await in_thread(output.advance, False)

    async def _take_up(self, upkeep: Upkeep, start: Start) -> None:
        """Join the workers that run this job or, if there are none, prepare its state."""
        member = self.journal.member

        def choose(db: Database) -> str | None:
            member.look_around(db)
            running = {peer.task for peer in member.crawlers if peer.alive and peer.task != PREPARING}
            if running and start.fresh:
                raise JobError("--fresh cannot start over while other workers run this job; stop them first")
            if running - {upkeep.fingerprint}:
                raise JobError("other workers are running this job with other seeds or settings; stop them first")
            if running or start.helper or not member.crawlers:
                member.take_task(db, upkeep.fingerprint if running or start.helper else PREPARING)
            return member.task

        while not (task := await in_thread(self.db.write, choose)):
            await asyncio.sleep(0.05)  # until the others are seen to be alive, or dead
        if task == PREPARING:
            await in_thread(upkeep.prepare, start.fresh, start.refresh)
            await in_thread(self.db.write, member.take_task, upkeep.fingerprint)

    def _conclude(self, db: Database, seconds: float) -> Summary:
        job = self.job
        selectors = {place: text for extractor in self._extractors for place, text in extractor.selectors.items()}
        summary = summarise(db, self._ending, seconds, self._settled_before, selectors)
        if self._ending == FINISHED:
            db.set("ended", 1)
            spent = sum(map(summary.count, PAGE_FATES))
            if job.limits.pages is not None and spent >= job.limits.pages and summary.count(Fate.QUEUED):
                summary.ending = "limits.pages"
        summary.examples = {kind: (job.hide(url), job.hide(why)) for kind, (url, why) in summary.examples.items()}
        summary.outputs = ["standard output" if path == "-" else path for path in self._outputs]
        return summary


def _recent_paces() -> dict[str, Pace]:
    now = clock.now()
    for name, pace in list(_paces.items()):
        if max(pace.last_answer + LONGEST_WAIT, pace.paused_until) < now:
            _paces.pop(name, None)
    return _paces
