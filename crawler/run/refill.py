"""Which hosts and URLs are in memory.

The store holds them all. Memory holds a window: a bounded number of hosts, with a few URLs of each.
Before each exchange this module works out what to give back and what to ask for, and afterwards it
tells each host what the store said.
"""

from itertools import islice
from math import ceil, inf

from crawler.fetch.cookies import Jars, site_of
from crawler.job.model import Job
from crawler.model import urls
from crawler.model.fate import PAGE_FATES
from crawler.run.capacity import ProcessLoad
from crawler.schedule.frontier import Frontier
from crawler.schedule.host import Host
from crawler.schedule.lanes import SILENT_LANES
from crawler.schedule.lease import Event, Lease, Tenure
from crawler.schedule.turns import Turns
from crawler.store.exchange import Ask, News
from crawler.store.hosts import Farewell, Grant, Release, Report
from crawler.support.text import counted

MOST_HOSTS = 12_000
_MOST_URLS = 24_000  # over all hosts
_HOSTS_AT_ONCE = 1000
_LONGEST_LINE = 256  # of hosts at one address, while the window is crowded
_SWEEP_INTERVAL = 0.5  # between looks at every host, and not only at those that changed
_LINGER = 2.0  # how long a host with nothing to do is kept, in case a link to it turns up
_FAR_OFF = 10.0  # a host that is not due for this long makes room for others
_SILENT_ABSENCE = 30.0
_GRACE = 0.25  # how long a lease that another worker wants may go unused
_STRAINED = 0.6  # of one core
_LARGEST_NUMBER = 1e12  # JSON has no infinity


class Refill:
    """Each `ask` is followed by one `apply`, or by `lose_all` if the worker was deposed."""

    def __init__(self, job: Job, frontier: Frontier, turns: Turns) -> None:
        self._job = job
        self._frontier = frontier
        self._turns = turns
        self._jars = Jars()
        self._reported: dict[str, Report] = {}
        self._load = ProcessLoad()
        self._swept_at = -inf
        self._share = inf  # of the fleet's hosts that have work
        self._owned = 0
        self._strained = False

    # What to tell the store

    def ask(self, now: float, crawling: bool, saturated: bool, peers: int, last: bool) -> Ask:
        """A worker that is `saturated` would gain nothing from more hosts."""
        frontier = self._frontier
        ask = Ask(self._appetite, crawling=crawling)
        hosts = frontier.take_touched()
        if last or now - self._swept_at > _SWEEP_INTERVAL:
            self._swept_at = now
            self._strained = self._load.measure(now) > _STRAINED or saturated
            self._make_room(now)
            hosts = list(frontier.hosts.values())
            ask.counting_hosts = bool(peers)
        for host in hosts:
            self._consider(host, ask, now, last)
        if not peers:
            self._share = inf
        elif self._share == inf:
            ask.counting_hosts = True
            return ask
        if crawling and (len(frontier.hosts) < _HOSTS_AT_ONCE or not saturated):
            room = min(_HOSTS_AT_ONCE, MOST_HOSTS - len(frontier.hosts), self._share - self._owned)
            ask.room = int(room)
        return ask

    def changed_jars(self) -> dict[str, str]:
        changed = {jar.site: jar.dump() for jar in self._jars.changed}
        self._jars.changed.clear()
        return changed

    def urls_in_hand(self) -> int:
        return sum(len(host.stock.waiting) for host in self._frontier.hosts.values())

    def _make_room(self, now: float) -> None:
        """While the window is crowded, hosts that cannot be asked soon wait in the store."""
        frontier = self._frontier
        if len(frontier.hosts) <= MOST_HOSTS // 3:
            return
        for address in frontier.addresses():
            for line in list(address.lines.values()):
                for host in list(islice(line, _LONGEST_LINE, None)):
                    self._send_away(host, address.book(frontier.seats, host.pace.delay, now), now)
        full = len(frontier.hosts) > MOST_HOSTS - _HOSTS_AT_ONCE
        for host in frontier.hosts.values():
            if host.pace.active or host.errands or not host.stock.waiting:
                continue
            ready = max(host.pace.rested_at(), host.resumes_at())
            if ready > now + _FAR_OFF:
                self._send_away(host, ready, now)
            elif full and host.place.lane in SILENT_LANES:
                self._send_away(host, now + _SILENT_ABSENCE, now)

    def _send_away(self, host: Host, wake: float, now: float) -> None:
        host.leave(wake)
        self._frontier.review(host, now)

    def _consider(self, host: Host, ask: Ask, now: float, last: bool) -> None:
        """Add to `ask` whatever one host needs: a report, URLs, its lease, or to be let go."""
        standing = host.standing
        if standing.leased:
            self._report(host, ask, now)
        if standing.owned and (last or self._is_done_with(host, now)):
            self._disown(host, ask)
        if standing.leased and (last or self._can_spare(host, now)):
            ask.releases.append(_release_of(host, now))
            standing.move(Event.RELEASED)
            self._reported.pop(host.name, None)
        self._feed(host, ask, now)
        if standing.leased:
            return
        if not last and (host.stock.busy or host.on_errands or standing.lease is Lease.ASKED):
            ask.leases.append(host.name)
            standing.move(Event.ASKED)
            self._frontier.review(host, now)  # so that it asks again, until it has the lease
        elif not standing.owned:
            self._frontier.drop(host, now, last)

    def _is_done_with(self, host: Host, now: float) -> bool:
        if host.stock.taken:
            return False
        if host.standing.tenure is Tenure.LEAVING:
            return True
        return not host.stock.busy and self._is_idle(host, now)

    def _is_idle(self, host: Host, now: float) -> bool:
        crowded = len(self._frontier.hosts) > MOST_HOSTS // 3
        rested = host.pace.last_answer + host.pace.gap
        return not host.on_errands and now > rested + (0 if crowded else _LINGER)

    def _disown(self, host: Host, ask: Ask) -> None:
        ask.farewells.append(
            Farewell(host.name, host.wake, host.parked or None, int(host.troubled))
        )
        host.disown()
        self._owned -= 1

    def _can_spare(self, host: Host, now: float) -> bool:
        """Whether to give up the host's lease."""
        standing = host.standing
        if host.pace.active:
            return False
        if standing.lease is Lease.WANTED:
            has_use = host.hops or host.errands or host.stock.waiting
            could_begin = max(host.leased_at, host.pace.rested_at())
            if not has_use or now > could_begin + _GRACE:
                standing.move(Event.IDLED)
        if standing.lease is Lease.DUE:
            return True
        if standing.owned or host.on_errands:
            return False
        return host.was_owned or self._is_idle(host, now)

    def _feed(self, host: Host, ask: Ask, now: float) -> None:
        waiting = host.stock.waiting
        if host.health.outages:
            down = host.origins_down(now)
            if down:
                ask.down[host.name] = down
                waiting = [queued for queued in waiting if urls.origin_of(queued.url) not in down]
        if host.stock.more and len(waiting) <= self._portion(host) // 2:
            ask.hungry.append(host.name)

    def _report(self, host: Host, ask: Ask, now: float) -> None:
        pace = host.pace
        report = Report(
            host.name,
            pace.paused_until if pace.paused_until > now else 0,
            min(pace.asked, _LARGEST_NUMBER),
            pace.asked_by,
            min(pace.required, _LARGEST_NUMBER),
            pace.least_gap,
            host.waiting_for(now),
            host.health.dump(),
            host.health.worth_a_visit_at(now),
        )
        if report != self._reported.get(host.name):
            self._reported[host.name] = report
            ask.reports.append(report)

    def _portion(self, host: Host | None) -> int:
        """How many URLs a host keeps in memory: enough for a few exchanges at its pace."""
        gap = host.pace.gap if host else self._job.politeness.delay
        hosts = len(self._frontier.hosts) + (0 if host else _HOSTS_AT_ONCE)
        return max(4, min(16 if gap >= 0.05 else 512, _MOST_URLS // max(hosts, 1)))

    def _appetite(self, name: str, new_rank: int | None) -> int:
        """How many URLs to load for a host. This runs on the store's thread, and only reads."""
        host = self._frontier.hosts.get(name)
        portion = self._portion(host)
        if host is None:
            return _power_of_two(portion)
        waiting = host.stock.waiting
        worst = waiting[:1]
        is_stocked = worst and len(waiting) > portion // 2 and not host.health.outages
        if is_stocked and new_rank is not None and new_rank >= worst[0].rank:
            return 0  # the new URLs go behind all that it has
        return _power_of_two(portion + len(host.stock.taken))

    # What the store said

    def apply(self, ask: Ask, news: News, workers: int, now: float) -> None:
        """Tell each host its part of the news, and file it anew."""
        frontier = self._frontier
        changed: dict[Host, None] = {}

        def host_named(name: str) -> Host:
            host = frontier.host(name)
            changed[host] = None
            return host

        for outcome in ask.batch.outcomes:
            host = host_named(urls.host_of(outcome.queued.url))
            host.stock.committed(outcome.queued, outcome.fate in PAGE_FATES)
        limit = self._job.limits.pages_per_host
        for name, learning in news.claimed.items():
            host_named(name).claim(
                inf if limit is None else limit - news.spent.get(name, 0), learning
            )
        self._owned += len(news.claimed)
        for grant in news.grants:
            self._take_lease(host_named(grant.name), grant, news, now)
        for name in news.wanted:
            host_named(name).standing.move(Event.WANTED)
        for name in news.stirred:
            host_named(name).expect_urls()
        for name, (loaded, more) in news.loaded.items():
            host = host_named(name)
            if host.standing.tenure is Tenure.OWNED:
                host.stock.fill(loaded, more)
        if news.hosts_with_work is not None:
            self._even_out(ceil(news.hosts_with_work / workers), now)
        frontier.share_seats(workers, now)
        for host in changed:
            if host.stock.allowance <= 0 and host.stock.busy:
                host.park(f"limits.pages_per_host allows {counted(limit or 0, 'page')}", False)
            self._turns.leave_if_far_off(host, now)
            frontier.review(host, now)

    def _take_lease(self, host: Host, grant: Grant, news: News, now: float) -> None:
        if host.standing.leased:
            host.note_seed(grant.seed == grant.name)
            return  # a guest has become the owner
        site = site_of(host.name)
        jar = self._jars.open(site, news.jars.get(site))
        host.take_lease(jar, grant.health, now)
        host.note_seed(grant.seed == grant.name)
        pace = host.pace
        pace.pause_until(grant.paused_until or -inf)
        # A delay that is too long to wait for is dropped, or its file could never be read again.
        pace.inherit(grant.asked_by, grant.asked if grant.asked <= pace.longest_wait else 0)
        if grant.must_rest:
            pace.rest(now - grant.rested)

    def _even_out(self, share: int, now: float) -> None:
        """Give back the hosts beyond this worker's share.

        A move costs its host a moment. So one that has moved already moves again only to relieve
        a worker that is short of time.
        """
        owned = [host for host in self._frontier.hosts.values() if host.standing.owned]
        busy = [host for host in owned if host.stock.busy and host.standing.tenure is Tenure.OWNED]
        self._share = share + len(owned) - len(busy)
        if len(busy) <= share + share // 10:
            return
        self._share = share
        movable = busy if self._strained else [host for host in busy if not host.has_moved]
        for host in movable[share - len(busy) :]:
            self._send_away(host, 0.0, now)

    def lose_all(self, now: float) -> None:
        """This worker was taken for dead."""
        self._owned = 0
        self._reported.clear()
        for host in self._frontier.hosts.values():
            host.lose()
            self._frontier.review(host, now)


def _release_of(host: Host, now: float) -> Release:
    rested = 0.0 if host.pace.active else now - host.pace.last_answer
    if rested >= host.pace.required:
        return Release(host.name, must_rest=0, rested=0.0)
    return Release(host.name, must_rest=1, rested=rested)


def _power_of_two(amount: int) -> int:
    """Hosts that want the same amount are loaded together, so few amounts make few queries."""
    return 1 << (amount - 1).bit_length()
