"""The hosts that this worker has in hand, ordered by when each may next be asked.

It does no I/O and has no clock of its own. Its invariants:

- A host that can be asked stands in its lane's heap, at or before its time. Whoever changes a host
  calls `review`, which restores this.
- Of the hosts that are ready but lack a seat at their address, only the first of each line stands
  in a heap. The others move up as it leaves.
- `next_due` gives a host only when its lease, its pace and its address all allow a request.
"""

from collections.abc import Iterable
from heapq import heappop, heappush
from itertools import count
from math import inf
from weakref import WeakValueDictionary

from crawler.job.model import Job, Site
from crawler.schedule.host import Host
from crawler.schedule.lanes import NEW_LANES, Lane
from crawler.schedule.pace import Pace
from crawler.schedule.recent import RecentPaces
from crawler.schedule.seats import Address

_ORDINARY = Site()


class Frontier:
    """Makes and drops the `Host`s, and says whose turn is next."""

    def __init__(self, job: Job, recent: RecentPaces | None = None) -> None:
        self.hosts: dict[str, Host] = {}
        self.seats = job.politeness.per_address  # this worker's, at each address
        self._job = job
        self._recent = recent
        self._touched: dict[Host, None] = {}
        self._heaps: dict[Lane, list[tuple[float, int, Host]]] = {lane: [] for lane in Lane}
        self._newcomer_was_called = False
        self._order = count()
        self._addresses: WeakValueDictionary[str, Address[Host]] = WeakValueDictionary()

    # Which hosts are in hand

    def host(self, name: str) -> Host:
        host = self.hosts.get(name)
        if host is None:
            host = Host(name, self._pace_for(name), by_depth=self._job.scope.depth is not None)
            self.hosts[name] = host
        return host

    def _pace_for(self, name: str) -> Pace:
        site = self._job.sites.get(name, _ORDINARY)
        usual = self._job.politeness
        delay = usual.delay if site.delay is None else site.delay
        longest_wait = max(self._job.network.patience, delay, 1.0)
        pace = Pace(delay, site.per_host or usual.per_host, longest_wait)
        if self._recent:
            self._recent.recall_host(name, pace)
        return pace

    def drop(self, host: Host, now: float, run_ends: bool) -> None:
        del self.hosts[host.name]
        self.review(host, now)  # which takes it out of any line
        if self._recent:
            self._recent.keep(host.name, host.pace, now, run_ends)

    def meet(self, host: Host, origin: str) -> None:
        """Call this before an origin's rules are read: what it asked of an earlier run holds."""
        if self._recent:
            self._recent.recall_origin(host.name, origin, host.pace)

    def locate(self, host: Host, address: str) -> None:
        host.locate(self._addresses.setdefault(address, Address()))

    def addresses(self) -> list[Address[Host]]:
        return list(self._addresses.values())

    def share_seats(self, workers: int, now: float) -> None:
        seats = max(1, self._job.politeness.per_address // workers)
        if seats != self.seats:
            self.seats = seats
            for address in self.addresses():
                self._review_lines(address, now)

    @property
    def is_stirring(self) -> bool:
        return bool(self._touched)

    def take_touched(self) -> list[Host]:
        """The hosts in hand that have changed since the last call."""
        touched = [host for host in self._touched if self.hosts.get(host.name) is host]
        self._touched = {}
        return touched

    # Whose turn it is

    def review(self, host: Host, now: float) -> None:
        """File a host anew, after any change to it."""
        self._touched[host] = None
        due, work = host.next_work(now)
        place = host.place
        if due == inf and not place.in_line:
            return
        lane = host.lane_for(work)
        if place.in_line and host.address:
            if due > now or lane is not place.lane:
                self._leave_line(host, host.address, now)
            elif host.address.first_in(lane) is host:
                due = host.address.free_at(self.seats)
            else:
                return
        if due < now:
            due = now  # so hosts that are all due take turns
        if due < place.due or (lane is not place.lane and due < inf):
            place.due = due
            place.lane = lane
            heappush(self._heaps[lane], (due, next(self._order), host))

    def next_due(self, now: float, lanes: tuple[Lane, ...]) -> Host | None:
        """A host whose turn has come. The caller must `review` it, whether or not it begins one."""
        order = lanes
        if self._newcomer_was_called and Lane.PAGE in lanes:
            # Or a line of new hosts would take every seat before a page could join its own line.
            order = (Lane.PAGE, *lanes)
        self._newcomer_was_called = False
        for lane in order:
            heap = self._heaps[lane]
            while heap and heap[0][0] <= now:
                due, _, host = heappop(heap)
                if due != host.place.due or lane is not host.place.lane:
                    continue  # it has a newer entry
                host.place.due = inf
                ready, work = host.next_work(now)
                if ready > now or host.lane_for(work) is not lane:
                    self.review(host, now)
                    continue
                seated = self._find_seat(host, lanes, now)
                if seated:
                    return seated
        return None

    def next_time(self, lanes: Iterable[Lane]) -> float:
        soonest = inf
        for lane in lanes:
            heap = self._heaps[lane]
            if heap and heap[0][0] < soonest:
                soonest = heap[0][0]
        return soonest

    def waiting_in(self, lane: Lane) -> int:
        """At most this many hosts."""
        return len(self._heaps[lane])

    # Seats

    def sit(self, host: Host, now: float) -> None:
        """A turn of the host has begun. Its overlapping requests share one seat."""
        if host.address and host.place.seated_at is None:
            host.place.seated_at = now
            host.address.take_seat(self.seats)

    def rise(self, host: Host, now: float) -> None:
        """A turn of the host has ended."""
        seated_at = host.place.seated_at
        if host.address and seated_at is not None and not host.pace.active:
            host.place.seated_at = None
            host.address.leave_seat(seated_at, now + host.pace.delay)
            if host.address.lines:
                self._review_lines(host.address, now)
        self.review(host, now)

    def _find_seat(self, host: Host, lanes: tuple[Lane, ...], now: float) -> Host | None:
        """The host that may use this one's address now: itself, one that has waited, or none."""
        address = host.address
        if address is None:
            return host  # it has yet to look its address up
        if host.place.seated_at is not None:
            # While others wait, it adds no request, so that its seat comes free.
            return None if address.lines else host
        is_free = address.free_at(self.seats) <= now
        if is_free and not address.lines:
            return host
        host.place.in_line = True
        address.join_line(host, host.place.lane)
        called = address.call_next(lanes) if is_free else None
        if called:
            self._newcomer_was_called = called.place.lane in NEW_LANES
            self._leave_line(called, address, now)
        if called is not host:
            self.review(host, now)
        return called

    def _leave_line(self, host: Host, address: Address[Host], now: float) -> None:
        lane = host.place.lane
        was_first = address.first_in(lane) is host
        address.leave_line(host, lane)
        host.place.in_line = False
        if was_first and lane in address.lines:
            # It is filed without a review, which could go on down the whole line.
            successor = address.first_in(lane)
            successor.place.due = now
            heappush(self._heaps[lane], (now, next(self._order), successor))

    def _review_lines(self, address: Address[Host], now: float) -> None:
        for first in [address.first_in(lane) for lane in address.lines]:
            self.review(first, now)
