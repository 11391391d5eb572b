"""The worker's side of the store. Outcomes gather here and are committed in batches, off the event loop.

The same transaction refills the frontier, so memory holds a few URLs of a bounded number of hosts and the store holds
the rest. Nothing else changes what a host's `owned`, `held` and `queue` say.
"""

import asyncio
import logging
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from math import inf

from crawler.fetch.cookies import Jars
from crawler.job.model import Job
from crawler.job.scope import Scope
from crawler.model import urls
from crawler.model.fate import PAGE_FATES
from crawler.model.outcome import Outcome
from crawler.model.queued import Link, QueuedUrl
from crawler.schedule.frontier import Frontier
from crawler.schedule.host import Host
from crawler.schedule.pace import LONGEST_WAIT
from crawler.store.commit import Batch, StoredRules
from crawler.store.database import Database
from crawler.store.exchange import Ask, HostReport, News, exchange
from crawler.store.fleet import LEASE, Deposed, Member, dismiss
from crawler.support import clock
from crawler.support.text import counted

MOST_HOSTS = 10_000
_MOST_URLS = 24_000  # over all hosts
_MOST_PENDING = 20_000  # uncommitted rows; past this, dispatch waits for the disk
_HOSTS_AT_ONCE = 1000
_BUSY_INTERVAL, _IDLE_INTERVAL, _SWEEP_INTERVAL = 0.05, 0.25, 0.5
_LINGER = 2.0  # how long a host with nothing to do is kept, in case a link to it turns up
_JOINING = 2.0
_FAR_OFF = 10.0  # a host that is not due for this long makes room for others
log = logging.getLogger("crawler")


class Journal:
    def __init__(self, job: Job, db: Database, frontier: Frontier, scope: Scope) -> None:
        self.member = Member()
        self.batch = Batch()
        self.crawling = False  # a client takes no hosts of its own
        self.saturated = False  # set by the scheduler: more hosts would bring no more speed
        self.finished = asyncio.Event()
        self.on_news: Callable[[], None] = lambda: None
        self.on_deposed: Callable[[], None] = lambda: None
        self.under_way = 0  # pages dispatched and not yet committed
        self._job, self._db, self._frontier, self._scope = job, db, frontier, scope
        self._thread = ThreadPoolExecutor(1, "crawler-store")
        self._jars = Jars()
        self._lease_until = -inf
        self._grant = inf if job.limits.pages is None else 0
        self._pending = 0
        self._lookups: dict[str, asyncio.Future[StoredRules | None]] = {}
        self._committed: list[asyncio.Future[None]] = []
        self._alarm = asyncio.Event()
        self._timer: asyncio.Handle | None = None
        self._hurried = False
        self._cost = 0.0  # of the last exchange, in seconds
        self._swept_at = -inf
        self._expected = (
            1,
            -inf,
        )  # workers that were started together, and until when they may still join
        self._closing = False

    # What the scheduler and the workers use

    @property
    def leased(self) -> bool:
        return time.monotonic() < self._lease_until

    @property
    def has_room(self) -> bool:
        return self.under_way < self._grant and self._pending < _MOST_PENDING

    def record(self, outcome: Outcome) -> None:
        self.batch.outcomes.append(outcome)
        self._pending += (
            4
            + len(outcome.links)
            + len(outcome.records or ())
            + len(outcome.capture or b"") // 2000
        )

    def add_links(self, links: list[Link]) -> None:
        self.batch.links += links

    def add_capture(self, capture: bytes) -> None:
        self.batch.captures.append(capture)

    def note_sending(self, queued: QueuedUrl) -> None:
        self.batch.sending.append(queued.id)

    async def committed(self) -> None:
        """Wait until what the batch holds now is in the store."""
        self._committed.append(done := asyncio.get_running_loop().create_future())
        self.hurry()
        await done

    def stored_rules(self, origin: str) -> asyncio.Future[StoredRules | None]:
        self.hurry()
        self._lookups[origin] = found = asyncio.get_running_loop().create_future()
        return found

    def hurry(self, idle: bool = False) -> None:
        """Something waits for the next exchange. While other work goes on, exchanges keep to a small share of time."""
        if idle:
            self._alarm.set()
        elif not self._hurried:
            self._hurried = True
            self._wake_in(min(4 * self._cost, _BUSY_INTERVAL))

    # The cycle

    def begin_crawling(self, workers: int) -> None:
        self.crawling, self._swept_at = True, -inf
        self._expected = workers, clock.now() + _JOINING
        self.hurry(idle=True)

    async def join(self) -> None:
        await asyncio.get_running_loop().run_in_executor(
            self._thread, self._db.write, self.member.join
        )

    async def run(self) -> None:
        """Exchange with the store until `close`, and once more after it."""
        try:
            while True:
                last = self._closing
                self._alarm.clear()
                self._hurried = False
                try:
                    await self._exchange(last)
                except Deposed:
                    await self._start_again()
                if last:
                    await asyncio.get_running_loop().run_in_executor(
                        self._thread, self._db.write, dismiss, self.member.id
                    )
                    return
                if not self._hurried:
                    busy = self.under_way or self._frontier.touched or self.member.peers
                    self._wake_in(_BUSY_INTERVAL if busy else _IDLE_INTERVAL)
                await self._alarm.wait()
        finally:
            self._lease_until = -inf
            self._wake_in(None)
            self._thread.shutdown(wait=False)

    def close(self) -> None:
        self._closing = True
        self._alarm.set()

    def _wake_in(self, seconds: float | None) -> None:
        if self._timer:
            self._timer.cancel()
        if seconds is not None:
            self._timer = asyncio.get_running_loop().call_later(seconds, self._alarm.set)

    async def _exchange(self, last: bool) -> None:
        began = time.monotonic()
        lookups, waiters, pending, crawling = (
            self._lookups,
            self._committed,
            self._pending,
            self.crawling,
        )
        self._lookups, self._committed = {}, []
        ask = self._ask(clock.now(), last)
        ask.robots = list(lookups)
        news = await asyncio.get_running_loop().run_in_executor(
            self._thread, self._db.write, exchange, self._job, self._scope, self.member, ask
        )
        self.member.beats += 1
        self._lease_until, self._cost = began + LEASE, time.monotonic() - began
        self._pending -= pending
        self._apply(ask, news, clock.now())
        for origin, found in lookups.items():
            with suppress(asyncio.InvalidStateError):  # whoever waited was cancelled
                found.set_result(news.robots.get(origin))
        for waiter in waiters:
            with suppress(asyncio.InvalidStateError):
                waiter.set_result(None)
        if news.finished and crawling:
            self.finished.set()
        self.on_news()

    async def _start_again(self) -> None:
        log.warning(
            "this worker was taken for dead, so it drops its uncommitted pages and joins again"
        )
        self._lease_until = -inf
        self.on_deposed()
        await asyncio.sleep(_BUSY_INTERVAL)  # for the cancelled tasks to unwind
        await self.join()
        self.batch, self.under_way, self._pending = Batch(), 0, 0
        self._scope.forget()
        for host in self._frontier.hosts.values():
            host.leave()
            host.taken.clear()
            host.owned = host.held = host.wanted = host.leaving = False
            self._frontier.touched.add(host)

    # What to tell the store

    def _ask(self, now: float, last: bool) -> Ask:
        frontier = self._frontier
        ask, self.batch = Ask(self.batch, appetite=self._appetite), Batch()
        ask.expected = self._expected[0] if now < self._expected[1] else 1
        ask.batch.cookies = {jar.site: jar.dump() for jar in self._jars.changed}
        self._jars.changed.clear()
        hosts = {
            host for host in frontier.touched if frontier.hosts.get(host.name) is host
        }  # not those let go
        frontier.touched = set()
        if last or now - self._swept_at > _SWEEP_INTERVAL:
            hosts, self._swept_at = set(frontier.hosts.values()), now
            ask.busy_hosts = sum(host.busy and not host.leaving for host in hosts)
        for host in hosts:
            self._consider(host, ask, now, last)
        if (
            self.crawling
            and not last
            and (len(frontier.hosts) < _HOSTS_AT_ONCE or not self.saturated)
        ):
            ask.room = min(_HOSTS_AT_ONCE, MOST_HOSTS - len(frontier.hosts))
        if self._job.limits.pages is not None:
            ask.in_hand = self.under_way + sum(len(host.queue) for host in frontier.hosts.values())
        return ask

    def _consider(self, host: Host, ask: Ask, now: float, last: bool) -> None:
        pace = host.pace
        if host.held:
            self._report(host, ask, now)
        if host.taken and not host.wanted and not last and host.held:
            if host.more and len(host.queue) <= self._portion(host) // 2:
                ask.hungry.append(host.name)
            return
        ready = max(pace.last_answer + pace.gap, pace.paused_until)
        crowded = len(self._frontier.hosts) > MOST_HOSTS // 2
        idle = not host.on_errands and now > pace.last_answer + pace.gap + (
            0 if crowded else _LINGER
        )
        far_off = crowded and ready > now + _FAR_OFF and not host.on_errands
        if host.owned and (
            last or (not host.taken and (host.leaving or far_off or (idle and not host.busy)))
        ):
            ask.disown.append(
                (host.name, ready if far_off else 0, host.parked or None, int(host.troubled))
            )
            host.leave()
            host.owned = host.leaving = host.troubled = False
            host.parked = ""
            idle = idle or not host.on_errands
        if host.held and (last or (idle and not host.owned) or host.lendable):
            must_rest = bool(pace.active) or now < pace.last_answer + pace.required
            ask.unhold.append((host.name, int(must_rest)))
            host.held = host.wanted = False
        if host.more and len(host.queue) <= self._portion(host) // 2:
            ask.hungry.append(host.name)
        if not host.held and not last and (host.busy or host.on_errands or host.asking):
            ask.hold.append(host.name)
            host.asking = True
            self._frontier.touched.add(host)
        elif not (host.held or host.owned):
            self._frontier.drop(host, now, last)

    def _report(self, host: Host, ask: Ask, now: float) -> None:
        pace = host.pace
        waiting = (
            "robots.txt" if host.learning and pace.paused_until <= now else pace.waiting_for(now)
        )
        pause = pace.paused_until if pace.paused_until > now else 0
        asked_by = max(host.crawl_delays, key=host.crawl_delays.__getitem__, default="")
        facts = (pause, min(pace.asked, 1e12), asked_by, min(pace.required, 1e12), host.least_gap)
        if (facts, waiting) != host.stored or host.repeats:
            ask.reports.append(HostReport(host.name, *facts, host.repeats, waiting))
            host.stored, host.repeats = (facts, waiting), 0

    def _portion(self, host: Host | None) -> int:
        """How many URLs a host keeps in memory: enough for a few exchanges at its pace."""
        gap = host.pace.gap if host else self._job.politeness.delay
        hosts = len(self._frontier.hosts) + (0 if host else _HOSTS_AT_ONCE)
        return max(4, min(16 if gap >= 0.05 else 512, _MOST_URLS // hosts))

    def _appetite(self, name: str, new_rank: int | None) -> int:
        """Runs on the store's thread, and only reads."""
        host = self._frontier.hosts.get(name)
        portion, last = self._portion(host), host.queue[:1] if host else []
        if (
            host
            and new_rank is not None
            and len(host.queue) > portion // 2
            and last
            and new_rank >= last[0].rank
        ):
            return 0
        return (
            1 << (portion + (len(host.taken) if host else 0) - 1).bit_length()
        )  # few sizes make few queries

    # What the store said

    def _apply(self, ask: Ask, news: News, now: float) -> None:
        frontier = self._frontier
        changed = set()
        self._grant = news.grant
        self.under_way -= len(ask.batch.outcomes)
        frontier.seats = max(1, self._job.politeness.per_address // (len(self.member.crawlers) + 1))
        for outcome in ask.batch.outcomes:
            changed.add(host := frontier.host(urls.host_of(outcome.queued.url)))
            host.taken.pop(outcome.queued.id, None)
            host.allowance -= outcome.fate in PAGE_FATES
        for name, allowance in news.owned.items():
            changed.add(host := frontier.host(name))
            host.owned, host.allowance = True, allowance
        for holding in news.held:
            changed.add(host := frontier.host(holding.name))
            host.held, host.served, host.asking = True, False, False
            host.seeded |= holding.seeded
            host.jar = self._jars.open(holding.site, holding.cookies)
            host.pace.paused_until = max(host.pace.paused_until, holding.paused_until or -inf)
            host.pace.asked = (
                holding.asked if holding.asked <= LONGEST_WAIT else 0
            )  # or it could never be read again
            host.crawl_delays = {holding.asked_by: host.pace.asked} if host.pace.asked else {}
            if holding.rest:
                host.pace.rest(now)
        for name in news.wanted:
            changed.add(host := frontier.host(name))
            host.wanted = True
        for name in news.stirred:
            changed.add(host := frontier.host(name))
            host.more = not host.leaving
        for name, (requests, more) in news.loaded.items():
            changed.add(host := frontier.host(name))
            if not host.leaving:
                host.queue, host.more = (
                    [queued for queued in requests if queued.id not in host.taken],
                    more,
                )
        if news.surplus:
            for host in [
                host for host in frontier.hosts.values() if host.busy and not host.leaving
            ][-news.surplus :]:
                changed.add(host)
                host.leave()
        for host in changed:
            if host.allowance <= 0 and host.busy:
                limit = counted(self._job.limits.pages_per_host or 0, "page")
                host.park(f"limits.pages_per_host allows {limit}", troubled=False)
            frontier.review(host, now)
