"""The hosts that this worker has in hand, ordered by when each may next be asked. No I/O, and no clock of its own.

Invariants:
- A host that has work and may be asked stands in a heap, at or before its next allowed time. Whoever changes a
  host calls `review`, which restores this.
- `next_due` gives a host only when it is held, its pace allows a request, and it has a seat at its address.
- Hosts with errands have a heap of their own, so a handler's fetch never waits behind pages that wait for handlers.
"""

from heapq import heappop, heappush
from itertools import count
from math import inf
from weakref import WeakValueDictionary

from crawler.job.model import Job, Site
from crawler.schedule.host import Address, Host, Turn
from crawler.schedule.pace import Pace

Heap = list[tuple[float, int, Host]]
_ORDINARY = Site()


class Frontier:
    def __init__(self, job: Job, memory: dict[str, Pace] | None = None) -> None:
        self._memory = (
            memory  # paces by host and by origin, for a job that has no state to keep them
        )
        self.hosts: dict[str, Host] = {}
        self.touched: set[Host] = set()  # changed since the journal last looked
        self.seats = job.politeness.per_address
        self._job = job
        self._by_depth = job.scope.depth is not None
        self._errand_heap: Heap = []
        self._page_heap: Heap = []
        self._order = count()
        self._addresses: WeakValueDictionary[str, Address] = WeakValueDictionary()

    def host(self, name: str) -> Host:
        if (host := self.hosts.get(name)) is None:
            site, usual = self._job.sites.get(name, _ORDINARY), self._job.politeness
            pace = Pace(
                usual.delay if site.delay is None else site.delay, site.per_host or usual.per_host
            )
            if self._memory and (before := self._memory.get(name)):
                pace.rest(before.last_answer)
            host = self.hosts[name] = Host(name, pace)
        return host

    def drop(self, host: Host, now: float, run_ends: bool) -> None:
        self.hosts.pop(host.name, None)
        resting = max(host.pace.site_allows(), host.pace.last_answer + host.pace.delay) > now
        if self._memory is not None and (resting or run_ends):
            self._memory |= dict.fromkeys((host.name, *host.origins), host.pace)

    def meet(self, host: Host, origin: str) -> None:
        """Before an origin's rules are read. What it asked of an earlier run still holds."""
        if self._memory is not None and origin not in host.origins:
            host.origins += (origin,)
            if before := self._memory.get(origin):
                host.pace.paused_until = max(host.pace.paused_until, before.site_allows())

    def locate(self, host: Host, address: str) -> None:
        host.address = self._addresses.setdefault(address, Address())

    def review(self, host: Host, now: float) -> None:
        self.touched.add(host)
        due = self._next_turn(host)
        if due == inf:
            self._unseat(host, now)
            return
        due = max(due, now)  # hosts that are all due take turns
        on_errand = host.hops or host.errands
        if due < host.due or on_errand:
            host.due = due
            heappush(
                self._errand_heap if on_errand else self._page_heap, (due, next(self._order), host)
            )

    def next_due(self, now: float, pages: bool) -> Host | None:
        """A host whose turn has come. The caller must `review` it, whether or not it begins a turn."""
        for heap in (self._errand_heap, self._page_heap) if pages else (self._errand_heap,):
            while heap and heap[0][0] <= now:
                due, _, host = heappop(heap)
                if due != host.due:
                    continue  # it has a newer entry
                host.due = inf
                in_turn = self._next_turn(host) <= now and (pages or host.hops or host.errands)
                if in_turn and self._seat(host, now):
                    return host
                self.review(host, now)
        return None

    def next_time(self, pages: bool) -> float:
        errand = self._errand_heap[0][0] if self._errand_heap else inf
        return min(errand, self._page_heap[0][0]) if pages and self._page_heap else errand

    def begin(self, turn: Turn) -> None:
        host = turn.host
        host.pace.active += 1
        host.pace.unsent += 1
        host.served = True

    def sent(self, turn: Turn, now: float) -> None:
        host = turn.host
        turn.sent, host.pace.last_sent = True, now
        host.pace.unsent -= 1
        if (gap := now - host.last_request) < (inf if host.least_gap is None else host.least_gap):
            host.least_gap = gap
        host.last_request = now
        if host.pace.per_host > 1 and host.pace.delay:
            self.review(host, now)

    def end(self, turn: Turn, now: float) -> None:
        host = turn.host
        if not turn.sent:
            host.pace.unsent -= 1
            host.pace.last_sent = now
        host.pace.active -= 1
        host.pace.last_answer = now
        if host.seat is not None:
            host.seat = now + host.pace.delay if not host.pace.active else host.seat
            self._unseat(host, now)
        self.review(host, now)

    def _next_turn(self, host: Host) -> float:
        if not host.held or host.in_line or (host.wanted and host.yielding):
            return inf
        if host.pace.active and host.address and host.address.line:
            return inf  # others wait for its seat
        if host.learning and not (host.hops and host.address):
            return inf
        if host.hops or host.errands:
            not_before = (host.hops or host.errands)[0].not_before
        elif host.queue and len(host.taken) < host.allowance:
            queued = host.queue[-1]
            if self._by_depth and host.taken and queued.depth > min(host.taken.values()):
                return inf  # one depth is finished before the next begins, so the first way found is the shortest
            not_before = queued.not_before
        else:
            return inf
        return max(host.pace.next_allowed(), not_before, -inf if host.seat is None else host.seat)

    def _seat(self, host: Host, now: float) -> bool:
        if host.address is None:
            return True  # this turn only looks the address up
        if host.seat is None:
            host.seat = host.address.take(self.seats)
            if host.seat is None:
                host.in_line = True
                host.address.line.append(host)
                return False
        return host.seat <= now

    def _unseat(self, host: Host, now: float) -> None:
        if host.seat is None or host.pace.active or host.address is None:
            return
        address = host.address
        address.give_back(host.seat)
        host.seat = None
        while address.line and address.taken < self.seats:
            successor = address.line.popleft()
            successor.in_line = False
            if self._next_turn(successor) < inf:
                successor.seat = address.take(self.seats)
                self.review(successor, now)
