"""Turns: the one way to a request.

A turn is leave to send one request. Whoever has one reports each step here: `check` before
connecting, `sending` as it leaves, `heard` at the head of the answer, `answered` at its end, and
`end` in any case. Those reports are all that moves a host's pace and health.
"""

import asyncio
import time
from collections.abc import Callable
from dataclasses import dataclass
from math import inf

from crawler.errors import FetchError, Lapsed, Refused, Stale, Unreachable
from crawler.job.model import Job
from crawler.model import urls
from crawler.model.response import Response
from crawler.model.retry import Retries
from crawler.robots import Policy
from crawler.schedule.connectivity import Connectivity
from crawler.schedule.frontier import Frontier
from crawler.schedule.health import Answer, Patience, Trouble
from crawler.schedule.host import Errand, Host
from crawler.schedule.lanes import NEW_LANES, SILENT_LANES, Lane, open_lanes
from crawler.schedule.lease import Lease
from crawler.schedule.ledger import Ledger
from crawler.support import clock
from crawler.support.alarm import Alarm

_HASTY_TIMEOUT = 5.0
_BRIEF = 0.1  # seconds


@dataclass(slots=True, eq=False)
class Turn:
    """Leave to send one request to one origin."""

    host: Host
    origin: str
    began: float
    policy: Policy | None  # None for a hop of a robots.txt fetch
    lane: Lane
    doom: FetchError | None  # it is known to fail with this
    timeout: float | None = None  # shorter than the job's, for a first try while many hosts wait
    sent_at: float | None = None
    busy_at: float = 0.0  # how much CPU time the event loop had used by about then
    over: bool = False


class Turns:
    """Gives out turns, at most `concurrency` at once, and takes their reports."""

    def __init__(
        self,
        job: Job,
        frontier: Frontier,
        journal: Ledger,
        guard: Callable[[str], None],
        concurrency: int,
    ) -> None:
        """`guard` raises Refused for a host that may not be contacted."""
        network = job.network
        self.alarm = Alarm()  # wakes the scheduler
        self.patience = Patience(Retries(network.retry_delay, network.retries), network.patience)
        self.connectivity = Connectivity(network.patience)
        self.under_way = 0
        self._frontier = frontier
        self._journal = journal
        self._guard = guard
        self._concurrency = concurrency
        self._timeout = network.timeout
        self._unproven = 0  # of the turns under way, those of hosts that have never answered
        self._most_unproven = max(1, concurrency * 3 // 4)
        self._trusted_until = -inf
        self._closed = False
        self._busy = 0.0

    # For the run

    def trust_leases_until(self, moment: float) -> None:
        self._trusted_until = moment

    def close(self) -> None:
        self._closed = True
        for host in self._frontier.hosts.values():
            host.refuse_errands(_stopped())

    # For the scheduler

    @property
    def exhausted(self) -> bool:
        return self.under_way >= self._concurrency

    def note_loop_time(self) -> None:
        """That takes a system call, so it is done once for many turns."""
        self._busy = time.thread_time()

    def lanes(self, pages: bool, now: float) -> tuple[Lane, ...]:
        """The lanes in which a turn may begin now."""
        if self.under_way >= self._concurrency or now >= self._trusted_until:
            return ()
        if self.connectivity.is_down(now):
            return open_lanes(pages, False, False)
        room = self._most_unproven - self._unproven
        return open_lanes(pages, room > 0, 2 * room > self._most_unproven)

    def begin(self, host: Host, origin: str, policy: Policy | None, lane: Lane, now: float) -> Turn:
        turn = Turn(host, origin, now, policy, lane, host.begin_turn())
        self._frontier.sit(host, now)
        self.under_way += 1
        if lane in NEW_LANES or lane in SILENT_LANES:
            self._unproven += 1
            if policy is None and lane in NEW_LANES and self._newcomers_queue():
                turn.timeout = min(self._timeout, _HASTY_TIMEOUT)
        return turn

    def _newcomers_queue(self) -> bool:
        """If so, a silent one must soon make way. Its retries get the whole timeout."""
        wanted = self._unproven + self._frontier.waiting_in(Lane.NEW_ERRAND)
        return wanted > self._most_unproven and self.patience.retries.most > 0

    def review(self, host: Host) -> None:
        """Something about a host has changed."""
        now = clock.now()
        self.leave_if_far_off(host, now)
        self._frontier.review(host, now)
        self.alarm.ring()

    def leave_if_far_off(self, host: Host, now: float) -> None:
        reason = host.pace.too_long_a_wait(now)
        if reason and host.standing.leased:
            host.park(reason)
            host.refuse_errands(Refused("long wait", f"{host.name}: {reason}"))

    def origin_failed(self, host: Host, origin: str, trouble: Trouble, answer: Answer) -> None:
        now = clock.now()
        outage = host.health.outages.get(origin)
        crawled = host.standing.owned  # a lone fetch has a caller, who must not be kept waiting
        if crawled and isinstance(answer, FetchError) and not isinstance(answer, Refused):
            self.connectivity.failed(origin, now)
        in_doubt = crawled and self.connectivity.in_doubt(outage.since if outage else now, now)
        host.health.origin_failed(origin, trouble, answer, self.patience, in_doubt, now)
        if host.health.lost(origin, now):
            host.expect_urls()  # those of the origin, which now get their fate
        if in_doubt and host.health.outages[origin].failures >= self.patience.retries.most:
            self.connectivity.call_witness()

    # For whoever sends

    async def turn(
        self, url: str, for_robots: bool = False, not_before: float = -inf, first: bool = False
    ) -> Turn:
        """Wait for a turn, which must then be ended. Raises Refused if the URL may not be asked."""
        if self._closed:
            raise _stopped()
        name = urls.host_of(url)
        if len(name) > urls.LONGEST_HOST:
            raise Refused("bad host name", f"it has more than {urls.LONGEST_HOST} characters")
        host = self._frontier.host(name)
        errand = Errand(url, asyncio.get_running_loop().create_future(), not_before, for_robots)
        host.add_errand(errand, first)
        self.review(host)
        if not host.standing.leased:
            self._journal.hurry()
        try:
            with clock.off_budget():
                return await errand.turn
        except asyncio.CancelledError:
            if host.drop_errand(errand):
                self.review(host)
            elif not errand.turn.cancelled() and not errand.turn.exception():
                self.end(errand.turn.result())
            raise

    def check(self, turn: Turn) -> None:
        """Raises the error of a turn that is known to fail, before any connection is made."""
        if turn.doom:
            raise turn.doom
        self._guard(turn.host.name)

    def sending(self, turn: Turn) -> None:
        """Raises Lapsed if another worker may have the host by now."""
        now = clock.now()
        host = turn.host
        if now >= self._trusted_until or not host.standing.leased:
            raise Lapsed("not sent", "the worker had lost touch with the store")
        turn.sent_at = now
        turn.busy_at = self._busy
        host.pace.sent(now)
        if host.pace.per_host > 1 and host.pace.delay:
            self.review(host)

    def heard(self, turn: Turn, head: Response) -> None:
        now = clock.now()
        pace = turn.host.pace
        turn.host.health.note_reply()
        self.connectivity.answered(turn.origin, now)
        if turn.policy and turn.sent_at is not None:
            seconds = now - turn.sent_at
            if seconds > _BRIEF:  # time in which our own loop was busy says nothing of the host
                seconds = max(0.0, seconds - (time.thread_time() - turn.busy_at))
            pace.note_speed(seconds, now)
        pause = head.retry_after(now) if head.status >= 300 else None
        quota = head.rate_limit
        if pause:
            pace.pause(pause, now)
        elif quota:
            pace.ration(quota.gap, quota.seconds, now)
        if pace.paused_until > now:
            self._journal.hurry()  # a restart must know of it

    def answered(self, turn: Turn, answer: Answer, retried: bool) -> None:
        """The robots cache weighs the answers to its own hops, since they may end on any host."""
        if turn.policy is None or isinstance(answer, (Stale, Refused)):
            return
        host = turn.host
        if isinstance(answer, Unreachable):
            outage = host.health.outages.get(turn.origin)
            if outage is None or turn.began >= outage.failed_at:
                self.origin_failed(host, turn.origin, Trouble.of(answer, of_rules=False), answer)
            return
        gave_page = isinstance(answer, Response) and answer.status < 400
        host.origin_works(turn.origin, gave_page)
        verdict = host.health.judge(
            answer, turn.began, retried, host.pace.backoff, self.patience, clock.now()
        )
        if verdict:
            host.pace.back_off(verdict.backoff)
            if verdict.park:
                host.park(verdict.park)

    def end(self, turn: Turn) -> None:
        """The turn is over, used or not. Ending it twice does nothing."""
        if turn.over:
            return
        turn.over = True
        now = clock.now()
        host = turn.host
        self.under_way -= 1
        if turn.lane in NEW_LANES or turn.lane in SILENT_LANES:
            self._unproven -= 1
        host.pace.ended(turn.sent_at is not None, now)
        self.leave_if_far_off(host, now)
        self._frontier.rise(host, now)
        if host.standing.lease is Lease.DUE:
            self._journal.hurry()
        self.alarm.ring()


def _stopped() -> Refused:
    return Refused("stopped", "the crawler has stopped")
