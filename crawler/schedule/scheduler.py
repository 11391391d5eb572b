"""Turns: the one way to a request. A turn is given when the pace allows it and the origin's rules allow its URL.

The gate is here, at dispatch, so new rules reach URLs that were queued under old ones. Nothing sleeps for politeness:
a task starts when its host is due.
"""

import asyncio
import contextvars
import time
from collections.abc import Callable, Coroutine
from contextlib import suppress
from math import inf
from typing import Any

from crawler.errors import Disallowed, FetchError, Lapsed, Refused, Stale
from crawler.fetch.addresses import Addresses
from crawler.job.model import Job
from crawler.model import urls
from crawler.model.fate import Fate
from crawler.model.outcome import GONE, Outcome
from crawler.model.queued import QueuedUrl
from crawler.model.response import Response
from crawler.model.retry import Retries
from crawler.run.journal import Journal
from crawler.schedule.frontier import Frontier
from crawler.schedule.host import Errand, Host, Turn
from crawler.schedule.robots_cache import RobotsCache, Rules
from crawler.support import clock

_MOST_HELD = 1000  # URLs set aside one by one, before their whole host is
_SLICE = 0.01  # seconds of dispatch, before the event loop gets a turn


class Scheduler:
    # Set by the engine.
    visit: Callable[[Turn, QueuedUrl], Coroutine[Any, Any, Outcome]]
    settle_unsent: Callable[[Host, QueuedUrl, Rules], Outcome | None]
    robots: RobotsCache

    def __init__(
        self, job: Job, frontier: Frontier, journal: Journal, addresses: Addresses, concurrency: int
    ) -> None:
        self.tasks: set[asyncio.Task[None]] = set()
        self.crash: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self.backlog = concurrency  # fetched pages that may be with their handlers at once
        self.taking_pages = False
        self._visits: dict[asyncio.Task[None], Turn] = {}
        self._job, self._frontier, self._journal, self._addresses = (
            job,
            frontier,
            journal,
            addresses,
        )
        self._loop = asyncio.get_running_loop()
        self._context = contextvars.copy_context()
        self._concurrency = concurrency
        self._requests = 0  # under way
        self._woken = False
        self._timer: asyncio.Handle | None = None
        self._timer_at = inf
        self._closed = False

    async def turn(self, url: str, for_robots: bool = False, not_before: float = -inf) -> Turn:
        """Wait for a turn, which must then be used or ended. Raises FetchError when the URL may not be requested."""
        if self._closed:
            raise Refused("stopped", "the crawler has stopped")
        host = self._frontier.host(urls.host_of(url))
        errand = Errand(url, self._loop.create_future(), not_before)
        line = host.hops if for_robots else host.errands
        line.append(errand)
        self._review(host)
        if not host.held:
            self._journal.hurry()
        try:
            with clock.off_budget():
                return await errand.turn
        except asyncio.CancelledError:
            if errand in line:
                line.remove(errand)
            elif not errand.turn.cancelled() and not errand.turn.exception():
                self.end(errand.turn.result())
            raise

    def check(self, turn: Turn) -> None:
        """Raises the FetchError of a turn that is known to fail, before any connection is made."""
        self._addresses.check(turn.host.name)

    def sending(self, turn: Turn) -> None:
        if not (self._journal.leased and turn.host.held):
            raise Lapsed("not sent", "the worker had lost touch with the store")
        self._frontier.sent(turn, clock.now())
        if turn.host.pace.per_host > 1 and turn.host.pace.delay:
            self.wake()

    def heard(self, turn: Turn, head: Response) -> None:
        if head.status >= 300 and (pause := head.retry_after(now := clock.now())):
            turn.host.pause(pause, now)
            self._journal.hurry()

    def answered(self, turn: Turn, answer: Response | FetchError, retried: bool) -> None:
        if not isinstance(answer, (Stale, Refused)):
            retries = Retries(self._job.network.retry_delay, self._job.network.retries)
            brief = answer.status if isinstance(answer, Response) else answer
            turn.host.note_answer(turn, brief, retried, retries, clock.now())

    def end(self, turn: Turn) -> None:
        """The request of a turn is over. Ending a turn twice does nothing."""
        if not turn.over:
            turn.over = True
            self._requests -= 1
            self._frontier.end(turn, clock.now())
            self._leave_if_far_off(turn.host)
            if turn.host.wanted:
                self._journal.hurry()
            self.wake()

    def wake(self) -> None:
        if not self._woken and not self._closed:
            self._woken = True
            self._loop.call_soon(self._dispatch)

    def take_news(self) -> None:
        for host in self._frontier.touched:
            if host.pace.asked or host.pace.paused_until > 0:
                self._leave_if_far_off(host)
        self.wake()

    def cancel_all(self) -> None:
        for task in self.tasks:
            task.cancel()

    def watch(self, task: asyncio.Task[None]) -> None:
        """A task that fails unexpectedly ends the run."""
        self.tasks.discard(task)
        if not task.cancelled() and (error := task.exception()):
            self._fail(error)

    def raise_crash(self) -> None:
        if self.crash.done():
            self.crash.result()

    async def drain(self, seconds: float) -> None:
        """Let the pages under way finish."""
        if self._visits:
            await asyncio.wait(self._visits, timeout=seconds)

    async def close(self) -> None:
        self._shut()
        if self.tasks:
            await asyncio.wait(self.tasks, timeout=0.3)  # a handler may swallow its cancellation

    def _shut(self) -> None:
        self._closed = True
        if self._timer:
            self._timer.cancel()
        self.cancel_all()
        for host in self._frontier.hosts.values():
            self._refuse_errands(host, Refused("stopped", "the crawler has stopped"))

    # Dispatch

    def _dispatch(self) -> None:
        self._woken = False
        frontier, journal = self._frontier, self._journal
        if self._closed or not journal.leased:
            return
        now, until = clock.now(), time.monotonic() + _SLICE
        try:
            while self._requests < self._concurrency and (
                host := frontier.next_due(now, self._wants_pages())
            ):
                self._serve(host, now)
                frontier.review(host, now)
                if time.monotonic() > until:
                    self.wake()
                    return
        except Exception as error:
            self._fail(error)
        journal.saturated = self._requests >= self._concurrency or self._clogged()
        if self._requests < self._concurrency:
            self._wake_at(frontier.next_time(self._wants_pages()), now)
        if journal.batch.outcomes and (not self.tasks or not journal.has_room):
            journal.hurry(idle=True)

    def _wants_pages(self) -> bool:
        return self.taking_pages and not self._clogged() and self._journal.has_room

    def _clogged(self) -> bool:
        return len(self._visits) - self._requests >= self.backlog

    def _wake_at(self, due: float, now: float) -> None:
        def ring() -> None:
            self._timer_at = inf
            self.wake()

        if due < self._timer_at:
            if self._timer:
                self._timer.cancel()
            self._timer_at, self._timer = due, self._loop.call_later(max(due - now, 0.001), ring)

    def _serve(self, host: Host, now: float) -> None:
        """Use a host's turn for the first thing that it needs: its address, its rules, an errand, or a page."""
        if host.address is None:
            if address := self._addresses.known(host.name):
                self._frontier.locate(host, address)
            else:
                self._learn(host, self._locate(host))
            return
        if host.hops:
            self._grant(host.hops.pop(0), host, None, now)
            return
        url = host.errands[0].url if host.errands else host.queue[-1].url
        rules = self.robots.current(origin := urls.origin_of(url), now)
        if rules is None:
            self._frontier.meet(host, origin)
            self._learn(host, self.robots.load(host, origin))
        elif host.heed(origin, rules.delay):
            self._leave_if_far_off(host)  # its turn is worked out anew
        elif host.errands:
            self._serve_errand(host.errands.pop(0), host, rules, now)
        else:
            self._serve_page(host.queue.pop(), host, rules, now)

    def _serve_errand(self, errand: Errand, host: Host, rules: Rules, now: float) -> None:
        if rules.policy and rules.policy.allows(errand.url):
            self._grant(errand, host, rules, now)
        elif not errand.turn.done():
            errand.turn.set_exception(
                Disallowed(rules.policy.explain(errand.url)) if rules.policy else rules.error()
            )

    def _serve_page(self, queued: QueuedUrl, host: Host, rules: Rules, now: float) -> None:
        host.taken[queued.id] = queued.depth
        self._journal.under_way += 1
        if outcome := self._stop_at_gate(queued, host, rules) or self.settle_unsent(
            host, queued, rules
        ):
            self._record(host, outcome)
        else:
            host.held_urls = 0
            turn = self._begin(host, rules, now)
            self._visits[self._spawn(self._visit(turn, queued), self._after_visit)] = turn

    def _stop_at_gate(self, queued: QueuedUrl, host: Host, rules: Rules) -> Outcome | None:
        if rules.policy is None:
            error = rules.error()
            if error.kind == "private address":
                return Outcome(queued, Fate.REFUSED, error.kind, str(error))
            host.held_urls += 1
            if host.held_urls > _MOST_HELD:
                host.park(str(error))
            return Outcome(queued, Fate.HELD, error.kind, str(error))
        if rule := rules.policy.refusal(queued.url):
            reason = f"robots.txt forbids it on line {rule.line}: {rule}"
            return Outcome(
                queued,
                Fate.REFUSED,
                "robots.txt",
                reason,
                digest=queued.digest and GONE,
                records=[],
            )
        return None

    def _grant(self, errand: Errand, host: Host, rules: Rules | None, now: float) -> None:
        if not errand.turn.done():
            errand.turn.set_result(self._begin(host, rules, now))

    def _begin(self, host: Host, rules: Rules | None, now: float) -> Turn:
        if rules:
            rules.used = True
        self._requests += 1
        self._frontier.begin(turn := Turn(host, now, rules.policy if rules else None))
        return turn

    # Tasks

    async def _visit(self, turn: Turn, queued: QueuedUrl) -> None:
        self._record(turn.host, await self.visit(turn, queued))

    def _after_visit(self, task: asyncio.Task[None]) -> None:
        self.watch(task)
        self.end(self._visits.pop(task))
        self.wake()

    def _record(self, host: Host, outcome: Outcome) -> None:
        self._journal.record(outcome)
        starving = not host.queue or self._job.scope.depth is not None or host.allowance < inf
        if starving and host.pace.gap < 0.05 and not host.pace.active:
            self._journal.hurry()

    async def _locate(self, host: Host) -> None:
        address = host.name
        with suppress(FetchError):  # the request itself will meet this failure, and report it
            address = min(await self._addresses.look_up(host.name, guarded=False))
        self._frontier.locate(host, address)

    def _learn(self, host: Host, finding_out: Coroutine[Any, Any, None]) -> None:
        def learned(task: asyncio.Task[None]) -> None:
            self.watch(task)
            host.learning = False
            self._review(host)

        host.learning = True
        self._spawn(finding_out, learned)

    def _spawn(
        self, work: Coroutine[Any, Any, None], after: Callable[[asyncio.Task[None]], None]
    ) -> asyncio.Task[None]:
        # A fresh context, or the task would inherit the time budget of whichever handler woke the scheduler.
        task = self._loop.create_task(work, context=self._context.copy())
        self.tasks.add(task)
        task.add_done_callback(after)
        return task

    def _fail(self, error: BaseException) -> None:
        if not self.crash.done():
            self.crash.set_exception(error)
            self.crash.exception()  # it is raised by `raise_crash`, so asyncio need not log it
            self._shut()

    def _review(self, host: Host) -> None:
        self._leave_if_far_off(host)
        self._frontier.review(host, clock.now())
        self.wake()

    def _leave_if_far_off(self, host: Host) -> None:
        if host.held and (reason := host.too_long_a_wait(clock.now())):
            host.park(reason)
            self._refuse_errands(host, Refused("long wait", f"{host.name}: {reason}"))

    def _refuse_errands(self, host: Host, error: Refused) -> None:
        for line in (host.hops, host.errands):
            while line:
                if not (waiting := line.pop().turn).done():
                    waiting.set_exception(error)
