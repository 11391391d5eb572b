"""One worker of a job, put together. It decides nothing itself: `course` drives it."""

import asyncio
from contextlib import AsyncExitStack, suppress
from typing import TYPE_CHECKING

from crawler.errors import Refused, needs_extra
from crawler.fetch.addresses import Addresses
from crawler.fetch.client import Client
from crawler.fetch.cookies import Jar
from crawler.fetch.headers import Headers
from crawler.fetch.network import open_network
from crawler.fetch.transport import Transport
from crawler.job.model import Job
from crawler.job.scope import Scope
from crawler.model import urls
from crawler.model.request import Request
from crawler.pages.page import Page
from crawler.run.capacity import capacity, file_limit, memory_limit
from crawler.run.exchanges import Exchanges
from crawler.run.journal import Journal
from crawler.schedule.frontier import Frontier
from crawler.schedule.recent import RECENT_PACES
from crawler.schedule.robots_cache import RobotsCache
from crawler.schedule.scheduler import Scheduler
from crawler.schedule.turns import Turns
from crawler.store import fleet, open_store
from crawler.store.database import Database
from crawler.store.upkeep import Upkeep
from crawler.support import clock
from crawler.support.threads import in_thread
from crawler.work.archive import Archive
from crawler.work.calls import Calls, in_handler
from crawler.work.handlers import Handlers
from crawler.work.worker import Worker

if TYPE_CHECKING:
    from crawler.render.browser import Renderer

GRACE = 1.5  # seconds that requests under way get to finish, on a stop
_MOST_IN_HANDLERS = 256  # fetched pages, unless the job sets its own concurrency
_POLL = 0.05
_HEAD_START = 0.3  # seconds for the first requests, before a long list of seeds takes the store
_SEEDING_POLL = 1.0


class Engine:
    """Owns a run's store, network and browser from `open` to `close`. It is opened only once."""

    def __init__(self, job: Job, hooks: Handlers, replay: str | None = None) -> None:
        self.job = job
        self.is_open = False
        self._hooks = hooks
        self._replay = replay
        self._cleanup = AsyncExitStack()
        self._renderer: Renderer | None = None
        self._named: set[str] = set()  # hosts that the program itself has asked for
        self._seeding: asyncio.Task[None] | None = None
        self._held_back = False

    # Opening and closing

    async def open(self) -> None:
        try:
            await self._open()
        except BaseException:
            await self.close()
            raise

    async def _open(self) -> None:
        """Everything that can refuse the job comes before the state is touched."""
        job = self.job
        if job.render.match:
            self._browser()
        requests, idle_sockets = capacity(job.network.concurrency, file_limit(), memory_limit())
        addresses, transport = await self._open_network(idle_sockets)
        self._cleanup.push_async_callback(transport.close)
        self.db = db = await self._open_store()
        self._member = member = await in_thread(fleet.Member, db, fleet.TERMS)

        recent = None if job.state or self._replay else RECENT_PACES
        if recent:
            recent.forget_old(clock.now())
        self.scope = scope = Scope(job)
        self.frontier = frontier = Frontier(job, recent)
        journal = Journal(db, pages_are_limited=job.limits.pages is not None)
        self.turns = turns = Turns(job, frontier, journal, addresses.check, requests)
        headers = Headers(job)
        archive = Archive(job, headers, journal)
        hooks = self._hooks
        self.client = client = Client(
            job,
            transport,
            headers,
            turns,
            archive.keep,
            journal.count_answer,
            hooks.before_request,
            Calls(job).call,
        )
        self._worker = worker = Worker(
            job, hooks, client, archive, scope, journal, self._browser, self._jar_of
        )
        robots = RobotsCache(job, client, turns, journal, offline=bool(self._replay))
        backlog = job.network.concurrency or _MOST_IN_HANDLERS
        self._scheduler = scheduler = Scheduler(
            frontier, turns, robots, addresses, client, worker, journal, member.trail, backlog
        )
        self._exchanges = Exchanges(job, db, scope, member, journal, frontier, turns, scheduler)
        self._cleanup.push_async_callback(self._shut_down)
        await self._exchanges.open()
        self.is_open = True

    async def _open_network(self, idle_sockets: int) -> tuple[Addresses, Transport]:
        if not self._replay:
            return open_network(self.job, self._is_named, idle_sockets)
        with needs_extra("warc", "A replay"):
            from crawler.fetch.replay import Offline, Replay
        return Offline(self.job, self._is_named), await in_thread(Replay, self.job, self._replay)

    async def _open_store(self) -> Database:
        """The store is closed again even if the caller is cancelled while it opens."""
        opening = asyncio.ensure_future(in_thread(open_store, self.job))

        async def close() -> None:
            await asyncio.wait([opening])
            if not opening.cancelled() and not opening.exception():
                await in_thread(opening.result().close)

        self._cleanup.push_async_callback(close)
        return await asyncio.shield(opening)

    async def wind_down(self) -> None:
        """Give the pages under way a moment to finish, and commit all that is done."""
        await self._scheduler.drain(GRACE)
        await self._shut_down()

    async def _shut_down(self) -> None:
        if self._seeding:
            self._upkeep.seeding.stop()
            self._seeding.cancel()
        await self._scheduler.close()
        try:
            await self._exchanges.close()
        finally:
            if self._renderer:
                await self._renderer.close()

    async def close(self) -> None:
        self.is_open = False
        await self._cleanup.aclose()

    # Crawling

    @property
    def crash(self) -> asyncio.Future[None]:
        """Gets the error that ends the run, should there be one."""
        return self._scheduler.crash

    @property
    def crawling(self) -> bool:
        return self.is_open and self._exchanges.crawling

    @property
    def worker_id(self) -> int:
        return self._member.id

    async def take_up(self, fresh: bool, refresh: bool, helper: bool, update: bool = False) -> None:
        """Join the workers that run this job or, if there are none, prepare its state."""
        member = self._member
        code = self._hooks.source_files()
        self._upkeep = upkeep = await in_thread(Upkeep, self.db, self.job, self.scope, code)
        on_store_thread = self._exchanges.on_thread
        while True:
            task = await on_store_thread(member.choose_task, upkeep.fingerprint, fresh, helper)
            if task:
                break
            await asyncio.sleep(_POLL)  # until the others are seen to be alive, or dead
        if task == fleet.PREPARING:
            await in_thread(upkeep.prepare, member.id, fresh, refresh, update)
            await on_store_thread(member.take_task, upkeep.fingerprint)

    async def add_seeds(self, seeds: list[tuple[str, Request]]) -> None:
        if seeds:
            await in_thread(self._upkeep.seeding.add, seeds)
        for url, _ in seeds:
            self._trust(url)

    def begin_crawling(self) -> None:
        self._exchanges.crawl(True)
        self._scheduler.take_pages(not self._held_back)
        self._seeding = asyncio.create_task(self._queue_remaining_seeds())
        self._seeding.add_done_callback(self._scheduler.watch)

    def stop_crawling(self) -> None:
        self._exchanges.crawl(False)
        self._scheduler.take_pages(False)

    def hold_back(self, held: bool) -> None:
        """Begin no new page while `held`. Fetches go on."""
        self._held_back = held
        self._scheduler.take_pages(self._exchanges.crawling and not held)

    def limit_backlog(self, pages: int) -> None:
        self._scheduler.limit_backlog(pages)

    async def finishes_within(self, seconds: float) -> bool:
        with suppress(TimeoutError):
            await asyncio.wait_for(self._exchanges.finished.wait(), seconds)
        return self._exchanges.finished.is_set()

    async def _queue_remaining_seeds(self) -> None:
        await asyncio.sleep(_HEAD_START)
        while not await in_thread(self._upkeep.seeding.go_on, self._member.id):
            await asyncio.sleep(_SEEDING_POLL)

    # Fetching

    async def fetch(self, url: str, request: Request) -> Page:
        if not in_handler():  # a handler's URLs may come from a page, so they earn no trust
            self._trust(url)
        try:
            return await self._worker.fetch(url, request)
        except Refused:
            if self.crash.done():
                self.crash.result()  # that is why it was refused
            raise

    def _trust(self, url: str) -> None:
        self._named.add(urls.host_of(url))
        self.client.headers.adopt(url)

    def _is_named(self, name: str) -> bool:
        host = self.frontier.hosts.get(name)
        return name in self._named or bool(host and host.seeded)

    def _jar_of(self, name: str) -> Jar | None:
        host = self.frontier.hosts.get(name)
        return host.jar if host else None

    def _browser(self) -> "Renderer":
        if self._renderer is None:
            with needs_extra("browser", "Rendering"):
                from crawler.render.browser import Renderer
            self._renderer = Renderer(self.job, lambda: self.client, self._jar_of)
        return self._renderer
