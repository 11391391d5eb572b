"""Dispatch: each host that is due gets a turn, for a URL that its origin's rules allow.

The robots gate is here, so new rules reach URLs that were queued under old ones. Nothing sleeps for
politeness: a task starts when its host is due.
"""

import asyncio
from typing import Protocol

from crawler.errors import Disallowed, Refused
from crawler.model import urls
from crawler.model.fate import Fate
from crawler.model.outcome import GONE, Outcome
from crawler.model.queued import QueuedUrl
from crawler.schedule import suspicion
from crawler.schedule.frontier import Frontier
from crawler.schedule.health import Outage
from crawler.schedule.host import Errand, Host
from crawler.schedule.ledger import Ledger
from crawler.schedule.robots_cache import Reader, RobotsCache, Rules
from crawler.schedule.scouting import Locator, Scouts
from crawler.schedule.tasks import Task, Tasks
from crawler.schedule.turns import Turn, Turns
from crawler.support import clock
from crawler.support.trail import Trail

_MOST_HELD = 1000  # URLs that are set aside one by one, before their whole host is
_HOSTS_IN_A_ROW = 128  # before the event loop gets a turn
_ROUNDS_FOR_ANSWERS = 8
_QUICK_GAP = 0.1  # a host that is due this soon would have to wait for the next commit


class Worker(Protocol):
    """What makes the attempts. `work.worker` has the contracts."""

    async def visit(self, turn: Turn, queued: QueuedUrl) -> Outcome: ...

    def settle_unsent(self, host: Host, queued: QueuedUrl, rules: Rules) -> Outcome | None: ...

    async def tell_of(self, failure: Outcome) -> None: ...


class Scheduler:
    """Dispatches from its making until `close`. Until `take_pages`, it serves only errands."""

    def __init__(
        self,
        frontier: Frontier,
        turns: Turns,
        robots: RobotsCache,
        addresses: Locator,
        client: Reader,
        worker: Worker,
        journal: Ledger,
        trail: Trail,
        backlog: int,
    ) -> None:
        """`backlog` is how many fetched pages may be with their handlers at once."""
        self._tasks = Tasks(on_crash=self._shut)
        self.crash = self._tasks.crash
        self._scouts = Scouts(frontier, turns, robots, addresses, client, self._tasks)
        self._frontier = frontier
        self._turns = turns
        self._robots = robots
        self._worker = worker
        self._journal = journal
        self._trail = trail
        self._backlog = backlog
        self._visits: dict[Task, Turn] = {}
        self._tellings: set[Task] = set()  # of failures, to the user's hooks
        self._abandoned: set[Task] = set()
        self._suspect: Task | None = None  # the visit of a page that a process has died over
        self._taking_pages = False
        self._dispatching = asyncio.create_task(self._dispatch_for_ever())
        self._dispatching.add_done_callback(self.watch)

    # For the run

    @property
    def saturated(self) -> bool:
        """Whether more hosts would bring no more speed."""
        return self._turns.exhausted or self._is_clogged()

    def take_pages(self, taking: bool) -> None:
        """Errands go on either way."""
        self._taking_pages = taking
        self._turns.alarm.ring()

    def limit_backlog(self, pages: int) -> None:
        self._backlog = min(self._backlog, pages)

    def get_ready(self, host: Host) -> None:
        """A host has changed hands."""
        self._scouts.read_rules_ahead(host)

    def watch(self, task: Task) -> None:
        """A task that has failed unexpectedly ends the run."""
        self._tasks.watch(task)

    def abandon_all(self) -> None:
        """Cancel all that is under way. What it still brings is dropped, as another's to do."""
        self._abandoned |= self._visits.keys()
        self._tasks.cancel_all()

    async def drain(self, seconds: float) -> None:
        """Let the pages under way finish."""
        pending = self._visits.keys() | self._tellings
        if pending:
            await asyncio.wait(pending, timeout=seconds)

    async def close(self) -> None:
        self._shut()
        # A handler may swallow its cancellation, so the wait has an end.
        await asyncio.wait([self._dispatching, *self._tasks.running], timeout=0.3)

    def _shut(self) -> None:
        self._dispatching.cancel()
        self._turns.alarm.unset()
        self._tasks.cancel_all()
        self._turns.close()

    # Dispatch

    async def _dispatch_for_ever(self) -> None:
        while True:
            await self._turns.alarm.wait()
            await self._let_answers_through()
            while self._dispatch(clock.now()):
                await asyncio.sleep(0)

    async def _let_answers_through(self) -> None:
        """Give the answers that have come a few rounds of the loop, before more is asked for.

        Requests then go in waves. Each step runs for many pages in a row, from the CPU's cache.
        """
        for _ in range(_ROUNDS_FOR_ANSWERS):
            if len(self._visits) <= self._turns.under_way:
                return
            await asyncio.sleep(0)

    def _dispatch(self, now: float) -> bool:
        """Serve some of the hosts that are due. Says whether there may be more."""
        frontier = self._frontier
        turns = self._turns
        turns.note_loop_time()
        if turns.connectivity.wants_witness:
            self._scouts.probe_the_network()
        for _ in range(_HOSTS_IN_A_ROW):
            lanes = turns.lanes(self._wants_pages(), now)
            host = frontier.next_due(now, lanes)
            if host is None:
                break
            self._serve(host, now)
            frontier.review(host, now)
        else:
            return True
        turns.alarm.ring_at(frontier.next_time(lanes))
        journal = self._journal
        if journal.has_outcomes and not (self._tasks.running and journal.has_room):
            journal.hurry(idle=True)
        return False

    def _wants_pages(self) -> bool:
        return self._taking_pages and self._journal.has_room and not self._is_clogged()

    def _is_clogged(self) -> bool:
        return len(self._visits) - self._turns.under_way >= self._backlog

    def _serve(self, host: Host, now: float) -> None:
        """Use a host's place in the order. URLs that need no request do not use it up."""
        while True:
            ready, work = host.next_work(now)
            if work is None or ready > now:
                return
            if isinstance(work, QueuedUrl) and not self._wants_pages():
                return
            if not self._serve_one(host, work, now):
                return

    def _serve_one(self, host: Host, work: Errand | QueuedUrl, now: float) -> bool:
        """Do the first thing that a request needs: find its address, its rules, or give its turn.

        Says whether the request was settled without a turn, so that the next can follow at once.
        """
        origin = urls.origin_of(work.url)
        is_hop = isinstance(work, Errand) and work.for_robots
        lost = None if is_hop or not host.health.outages else host.health.lost(origin, now)
        if lost and (isinstance(work, QueuedUrl) or lost.trouble.of_rules):
            self._turn_away(host, work, lost)
            return True
        if host.address is None and not host.lookup_error:  # with that, its turn is only to fail
            self._scouts.locate(host)
            return False  # it must first take its place at the address
        if isinstance(work, Errand) and is_hop:
            return self._grant(host, work, origin, None, now)
        rules = self._robots.current(origin, now)
        if rules is None:
            self._frontier.meet(host, origin)
            self._scouts.read_rules(host, origin)
            return False
        if host.pace.heed(origin, rules.delay):
            self._turns.leave_if_far_off(host, now)
            return True  # its time is worked out anew
        if isinstance(work, Errand):
            return self._grant(host, work, origin, rules, now)
        if rules.lacks_terms:
            self._scouts.read_terms(host, origin, rules)
            return False
        return self._serve_page(host, work, origin, rules, now)

    def _grant(
        self, host: Host, errand: Errand, origin: str, rules: Rules | None, now: float
    ) -> bool:
        host.drop_errand(errand)
        if errand.turn.done():
            return True  # its caller has given up
        if rules and not rules.policy.allows(errand.url):
            errand.turn.set_exception(Disallowed(rules.policy.explain(errand.url)))
            return True
        errand.turn.set_result(self._begin(host, errand, origin, rules, now))
        return False

    def _serve_page(
        self, host: Host, queued: QueuedUrl, origin: str, rules: Rules, now: float
    ) -> bool:
        if queued.suspicion and self._suspect:
            # Suspects go one at a time, so that an innocent one is not blamed again.
            host.stock.put_off(queued, now + suspicion.WAIT)
            return False
        self._take(host, queued)
        outcome = _stop_at_gate(queued, rules) or suspicion.verdict(queued)
        outcome = outcome or self._worker.settle_unsent(host, queued, rules)
        if outcome:
            self._settle(host, outcome)
            return True
        host.stock.note_visit(queued)
        turn = self._begin(host, queued, origin, rules, now)
        task = self._tasks.start(self._visit(turn, queued), self._after_visit)
        self._visits[task] = turn
        if queued.suspicion:
            self._suspect = task
        return False

    def _turn_away(self, host: Host, work: Errand | QueuedUrl, lost: Outage) -> None:
        """The request's origin has been given up for now."""
        trouble = lost.trouble
        if isinstance(work, Errand):
            host.drop_errand(work)
            if not work.turn.done():
                work.turn.set_exception(Refused(trouble.kind, trouble.detail))
            return
        fate = trouble.fate
        if work.request.kind == "check" and fate is not Fate.REFUSED:
            fate = Fate.CHECKED  # a link to a dead host is a finding, not work that is left
        if fate is Fate.HELD and not host.health.has_sound_origin():
            # Nothing else is known to work there, so it is cheaper to leave the whole host.
            only_origin = host.health.served == [urls.origin_of(work.url)]
            if (only_origin and not host.has_other_origin(work.url)) or lost.held >= _MOST_HELD:
                host.park(f"{lost.failures} requests in a row failed, the last with {trouble}")
                return
        lost.note_held()
        self._take(host, work)
        self._settle(host, Outcome(work, fate, trouble.kind, str(trouble)))

    def _take(self, host: Host, queued: QueuedUrl) -> None:
        host.stock.take(queued)
        self._journal.begin_page()

    def _begin(
        self, host: Host, work: Errand | QueuedUrl, origin: str, rules: Rules | None, now: float
    ) -> Turn:
        if rules and not rules.used:
            self._robots.note_use(rules)
        policy = rules.policy if rules else None
        return self._turns.begin(host, origin, policy, host.lane_for(work), now)

    # Pages

    async def _visit(self, turn: Turn, queued: QueuedUrl) -> None:
        outcome = await self._trail.follow(queued.id, self._worker.visit(turn, queued))
        if not self._abandoned or asyncio.current_task() not in self._abandoned:
            self._record(turn.host, outcome)

    def _after_visit(self, task: Task) -> None:
        self._tasks.watch(task)
        self._turns.end(self._visits.pop(task))
        self._abandoned.discard(task)
        if task is self._suspect:
            self._suspect = None
        self._turns.alarm.ring()

    def _settle(self, host: Host, outcome: Outcome) -> None:
        """Record a fate that needed no request."""
        self._record(host, outcome)
        if outcome.fate is Fate.FAILED:
            telling = self._tasks.start(self._worker.tell_of(outcome), self.watch)
            self._tellings.add(telling)
            telling.add_done_callback(self._tellings.discard)

    def _record(self, host: Host, outcome: Outcome) -> None:
        self._journal.record(outcome)
        if host.needs_commit() and host.pace.gap < _QUICK_GAP and not host.pace.active:
            self._journal.hurry()


def _stop_at_gate(queued: QueuedUrl, rules: Rules) -> Outcome | None:
    rule = rules.policy.refusal(queued.url)
    if rule is None:
        return None
    reason = f"robots.txt forbids it on line {rule.line}: {rule}"
    digest = queued.digest and GONE
    return Outcome(queued, Fate.REFUSED, "robots.txt", reason, digest=digest, records=[])
