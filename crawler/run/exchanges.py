"""The cycle between a worker and the store.

Ten times a second, the journal's batch goes to the store, and hosts and URLs come back. That
happens on a thread, so fetching goes on meanwhile. Each exchange also renews the worker's leases.
"""

import asyncio
import logging
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from math import inf
from typing import TypeVar

from crawler.job.model import Job
from crawler.job.scope import Scope
from crawler.run.journal import Journal
from crawler.run.refill import Refill
from crawler.schedule.frontier import Frontier
from crawler.schedule.scheduler import Scheduler
from crawler.schedule.turns import Turns
from crawler.store.database import Database
from crawler.store.exchange import Ask, Exchange, News
from crawler.store.fleet import Deposed, Member
from crawler.support import clock

T = TypeVar("T")

_BUSY_INTERVAL = 0.1
_IDLE_INTERVAL = 0.25
_REVIVAL_INTERVAL = 0.5
log = logging.getLogger("crawler")


class Exchanges:
    """Repeats the exchange from `open` to `close`, and sets `finished` when no work is left."""

    def __init__(
        self,
        job: Job,
        db: Database,
        scope: Scope,
        member: Member,
        journal: Journal,
        frontier: Frontier,
        turns: Turns,
        scheduler: Scheduler,
    ) -> None:
        self.crawling = False  # a worker that only fetches takes no hosts of its own
        self.finished = asyncio.Event()
        self._job = job
        self._scope = scope
        self._member = member
        self._journal = journal
        self._frontier = frontier
        self._turns = turns
        self._scheduler = scheduler
        self._store = Exchange(db, job, scope, member)
        self._refill = Refill(job, frontier, turns)
        self._thread = ThreadPoolExecutor(1, "crawler-store")
        self._cycle: asyncio.Task[None] | None = None
        self._closing = False
        self._broken = False
        self._revived_at = -inf
        self._pages_at_revival = 0

    async def open(self) -> None:
        await self.on_thread(self._member.join)
        self._cycle = asyncio.create_task(self._repeat())
        self._cycle.add_done_callback(self._scheduler.watch)

    def crawl(self, crawling: bool) -> None:
        self.crawling = crawling
        self._journal.hurry(idle=True)

    async def close(self) -> None:
        """Commit all that is recorded, and leave the fleet."""
        cycle = self._cycle
        self._cycle = None
        self._closing = True
        self.crawling = False
        try:
            if cycle:
                self._journal.hurry(idle=True)
                await asyncio.wait([cycle])
            if cycle and not self._broken:
                await self._exchange(last=True)
                await self.on_thread(self._member.leave)
        finally:
            self._turns.trust_leases_until(-inf)
            self._journal.alarm.unset()
            self._member.trail.erase()
            self._thread.shutdown(wait=False)

    async def _repeat(self) -> None:
        journal = self._journal
        while not self._closing:
            journal.alarm.unset()
            await self._exchange(last=False)
            journal.alarm.ring_at(clock.now() + self._interval())
            await journal.alarm.wait()

    def _interval(self) -> float:
        # In a fleet there is always a hurry, since another worker may be waiting for a host.
        busy = self._journal.under_way or self._frontier.is_stirring or self._member.peers
        return _BUSY_INTERVAL if busy else _IDLE_INTERVAL

    async def _exchange(self, last: bool) -> None:
        began = clock.now()
        parcel = self._journal.take()
        ask = self._ask(began, last)
        ask.batch = parcel.batch
        ask.batch.cookies = self._refill.changed_jars()
        ask.robots = list(parcel.lookups)
        ask.learning = {name: learned.dump() for name, learned in parcel.learning.items()}
        try:
            news = await self.on_thread(self._store.run, ask)
        except Deposed:
            await self._start_again()
            return
        except BaseException:
            self._broken = True
            raise
        now = clock.now()
        self._member.trail.beat()
        self._turns.trust_leases_until(began + self._member.terms.lease)
        self._journal.delivered(parcel, news.robots, news.pages, now - began)
        self._apply(ask, news, now)

    def _ask(self, now: float, last: bool) -> Ask:
        journal = self._journal
        peers = len(self._member.crawlers)
        ask = self._refill.ask(now, self.crawling, self._scheduler.saturated, peers, last)
        if self._job.limits.pages is not None:
            ask.in_hand = journal.under_way + self._refill.urls_in_hand()
        work_goes_on = self.crawling and journal.pages_done > self._pages_at_revival
        if work_goes_on and now > self._revived_at + _REVIVAL_INTERVAL:
            ask.reviving = True
            self._revived_at = now
            self._pages_at_revival = journal.pages_done
        return ask

    def _apply(self, ask: Ask, news: News, now: float) -> None:
        self._refill.apply(ask, news, len(self._member.crawlers) + 1, now)
        for name in news.claimed:
            self._scheduler.get_ready(self._frontier.host(name))
        if news.finished and ask.crawling:
            self.finished.set()
        self._turns.alarm.ring()

    async def _start_again(self) -> None:
        log.warning("this worker was taken for dead, so it drops its uncommitted pages and rejoins")
        self._turns.trust_leases_until(-inf)
        self._scheduler.abandon_all()
        await self.on_thread(self._member.join)
        self._journal.discard()
        self._scope.forget()
        self._refill.lose_all(clock.now())

    async def on_thread(self, call: Callable[..., T], *arguments: object) -> T:
        """A call that has begun is seen to its end, since the store may have committed it.

        A cancellation, as at the end of `asyncio.run`, only stops the cycle after it.
        """
        running = asyncio.get_running_loop().run_in_executor(self._thread, call, *arguments)
        while not running.done():
            try:
                await asyncio.wait([running])
            except asyncio.CancelledError:
                if self._cycle is not asyncio.current_task():
                    raise
                self._closing = True
                self._journal.hurry(idle=True)
        return running.result()
