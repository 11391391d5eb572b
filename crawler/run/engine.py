"""One worker process of a job: it wires the parts together, and sees a run from its start to its summary."""

import asyncio
import sys
from contextlib import AsyncExitStack, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from crawler.errors import JobError, Refused, needs_extra
from crawler.fetch.addresses import Addresses
from crawler.fetch.client import Client, Transport
from crawler.fetch.direct import DirectTransport
from crawler.fetch.headers import Headers
from crawler.job.model import Job
from crawler.job.scope import Scope
from crawler.model import urls
from crawler.model.request import Request
from crawler.outputs.writer import paths_of, refuse_existing
from crawler.pages.extract import Extractor
from crawler.pages.page import Page
from crawler.run.journal import Journal
from crawler.schedule.frontier import Frontier
from crawler.schedule.pace import LONGEST_WAIT, Pace
from crawler.schedule.robots_cache import RobotsCache
from crawler.schedule.scheduler import Scheduler
from crawler.store import open_store
from crawler.store.database import Database
from crawler.store.fleet import PREPARING
from crawler.store.upkeep import Upkeep
from crawler.support import clock
from crawler.support.threads import in_thread
from crawler.work import handlers
from crawler.work.archive import Archive
from crawler.work.handlers import Handlers
from crawler.work.handling import Handling
from crawler.work.logins import check_session
from crawler.work.worker import Worker

if TYPE_CHECKING:
    from crawler.render.browser import Renderer

GRACE = 1.5  # seconds that requests under way get to finish, on a stop
_SPARE_FILES = 64

# So that the pace holds between the runs of this process that keep no state.
_paces: dict[str, Pace] = {}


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
        self.extractors = [Extractor(table, number) for number, table in enumerate(job.extract, 1)]
        paths_of(job)
        if crawling and not job.on_postgres and not (job.state and Path(job.state).exists()):
            refuse_existing(job)
        if job.render.match:
            self._browser()
        concurrency, idle_sockets = socket_budget(job.network.concurrency or 256)
        addresses, transport = await self._network(idle_sockets)
        self._cleanup.push_async_callback(transport.close)
        self.db = await in_thread(open_store, job)
        self._cleanup.push_async_callback(in_thread, self.db.close)
        self.scope = Scope(job)
        self.frontier = Frontier(job, None if job.state or self._replay else _recent_paces())
        self.journal = journal = Journal(job, self.db, self.frontier, self.scope)
        self.scheduler = scheduler = Scheduler(job, self.frontier, journal, addresses, concurrency)
        headers = Headers(job)
        archive = Archive(job, headers, journal)
        self.client = Client(job, transport, headers, scheduler, archive.keep)
        handling = Handling(job, self._hooks, self.extractors, self.scope, journal, self._browser)
        worker = Worker(job, self._hooks, self.client, archive, handling, self.scope, journal)
        scheduler.visit, scheduler.settle_unsent = worker.visit, worker.settle_unsent
        scheduler.robots = RobotsCache(
            job, journal, self.client.robots_hop, offline=bool(self._replay)
        )
        journal.on_news, journal.on_deposed = scheduler.take_news, scheduler.cancel_all
        await journal.join()
        self._journaling = asyncio.create_task(journal.run())
        self._journaling.add_done_callback(scheduler.watch)
        self._cleanup.push_async_callback(self._wind_down)
        self.is_open = True

    async def _network(self, idle_sockets: int) -> tuple[Addresses, Transport]:
        def is_named(name: str) -> bool:
            return name in self._fetched_outright or bool(
                (host := self.frontier.hosts.get(name)) and host.seeded
            )

        if self._replay:
            with needs_extra("warc", "A replay"):
                from crawler.fetch.replay import Offline, Replay
            return Offline(self.job, is_named), await in_thread(Replay, self.job, self._replay)
        addresses = Addresses(self.job, is_named)
        return addresses, DirectTransport(self.job, addresses, idle_sockets)

    def _browser(self) -> "Renderer":
        if self._renderer is None:
            with needs_extra("browser", "Rendering"):
                from crawler.render.browser import Renderer
            self._renderer = Renderer(
                self.job, lambda: self.client, lambda name: self.frontier.host(name).jar
            )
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

    async def fetch(self, url: str, request: Request) -> Page:
        if (fetched := handlers.fetched.get()) is not None:
            fetched.append(url)
        else:  # a handler's URLs may come from a page, so only these earn trust
            self._fetched_outright.add(urls.host_of(url))
            self.client.headers.adopt(url)
        try:
            response, request, policy = await self.client.fetch(url, request)
        except Refused:
            self.scheduler.raise_crash()
            raise
        if (
            fetched is not None
            and request.chain
            and not request.login
            and (host := self.frontier.hosts.get(urls.host_of(url)))
        ):
            check_session(url, response.url, host.jar)
        page = Page(response, request, policy, self.job.agent.tokens)
        if request.render and response.ok and page.is_html:
            async with self._browser().showing(page, response, may_move=True):
                pass
        return page

    @property
    def crash(self) -> asyncio.Future[None]:
        """Gets the error that ends the run, should there be one."""
        return self.scheduler.crash

    @property
    def crawling(self) -> bool:
        return self.is_open and self.journal.crawling

    def limit_backlog(self, pages: int) -> None:
        self.scheduler.backlog = min(self.scheduler.backlog, pages)

    async def add_seeds(self, seeds: list[tuple[str, Request]]) -> None:
        if seeds:
            await in_thread(self.db.write, self._upkeep.add_seeds, seeds)
        for url, _ in seeds:
            self.client.headers.adopt(url)
            self._fetched_outright.add(urls.host_of(url))

    def begin_crawling(self, workers: int) -> None:
        self.scheduler.taking_pages = True
        self.journal.begin_crawling(workers)

    def stop_crawling(self) -> None:
        self.scheduler.taking_pages = False
        self.journal.crawling = False

    async def finishes_within(self, seconds: float) -> bool:
        with suppress(TimeoutError):
            await asyncio.wait_for(self.journal.finished.wait(), seconds)
        return self.journal.finished.is_set()

    async def wind_down(self) -> None:
        """Give the pages under way a moment to finish, and commit all that is done."""
        await self.scheduler.drain(GRACE)
        await self._wind_down()

    async def take_up(self, fresh: bool, refresh: bool, helper: bool) -> None:
        """Join the workers that run this job or, if there are none, prepare its state."""
        member = self.journal.member
        self._upkeep = upkeep = await in_thread(
            Upkeep, self.db, self.job, self.scope, self._hooks.source_files()
        )

        def choose(db: Database) -> str | None:
            member.look_around(db)
            running = {
                peer.task for peer in member.crawlers if peer.alive and peer.task != PREPARING
            }
            if running and fresh:
                raise JobError(
                    "--fresh cannot start over while other workers run this job; stop them first"
                )
            if running - {upkeep.fingerprint}:
                raise JobError(
                    "other workers are running this job with other seeds or settings; stop them first"
                )
            if running or helper or not member.crawlers:
                member.take_task(db, upkeep.fingerprint if running or helper else PREPARING)
            return member.task

        while not (task := await in_thread(self.db.write, choose)):
            await asyncio.sleep(0.05)  # until the others are seen to be alive, or dead
        if task == PREPARING:
            await in_thread(upkeep.prepare, fresh, refresh)
            await in_thread(self.db.write, member.take_task, upkeep.fingerprint)


def _recent_paces() -> dict[str, Pace]:
    now = clock.now()
    for name, pace in list(_paces.items()):
        if max(pace.last_answer + LONGEST_WAIT, pace.paused_until) < now:
            _paces.pop(name, None)
    return _paces
