"""What a running worker repeats: it commits what it did, and takes what to do next.

That is two transactions, and on PostgreSQL usually four messages:

1. The beat, and what the batch must know before it is written.
2. The fates and the links. The answer says which links were new.
3. Records, counts, hosts given back and taken, and the commit.
4. The next URLs, and what else the worker's hosts need.

Only the third writes rows that other workers write, and it needs no answer before its commit.
"""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from math import inf

from crawler.fetch.cookies import site_of
from crawler.job.model import Job
from crawler.job.scope import Scope
from crawler.model.fate import PAGE_FATES
from crawler.model.outcome import Outcome
from crawler.model.queued import QueuedUrl
from crawler.schedule.ledger import StoredRules
from crawler.store import external, hosts, loading, tallies, updates
from crawler.store.commit import Batch, change_queue, store_results
from crawler.store.database import Database, Rows
from crawler.store.fleet import Member
from crawler.store.hosts import Farewell, Grant, Release, Report
from crawler.store.queue import Queue, changing
from crawler.store.seeding import UNFINISHED

# How many URLs to load for a host, given the best rank that was newly queued there, if any was.
Appetite = Callable[[str, int | None], int]


@dataclass
class Ask:
    """What a worker tells the store, and what it wants from it."""

    appetite: Appetite
    batch: Batch = field(default_factory=Batch)
    robots: list[str] = field(default_factory=list)  # stored files to look up
    learning: dict[str, str] = field(default_factory=dict)
    reports: list[Report] = field(default_factory=list)
    releases: list[Release] = field(default_factory=list)
    farewells: list[Farewell] = field(default_factory=list)
    leases: list[str] = field(default_factory=list)  # the hosts whose lease it wants
    hungry: list[str] = field(default_factory=list)  # the hosts that are short of URLs
    down: dict[str, list[str]] = field(default_factory=dict)  # origins in an outage, by host
    room: int = 0  # for more hosts
    in_hand: int = 0  # URLs in memory
    crawling: bool = False
    reviving: bool = False  # other work goes on, so hosts that were given up may be tried again
    counting_hosts: bool = False  # in order to share them out


@dataclass
class News:
    """The store's answer to an `Ask`."""

    claimed: dict[str, str | None] = field(default_factory=dict)  # with what was learned of each
    spent: dict[str, int] = field(default_factory=dict)  # pages, if each host has a limit
    grants: list[Grant] = field(default_factory=list)
    jars: dict[str, str] = field(default_factory=dict)  # by site
    wanted: list[str] = field(default_factory=list)  # leases that other workers wait for
    stirred: dict[str, int | None] = field(default_factory=dict)  # the best rank of new URLs
    loaded: dict[str, tuple[list[QueuedUrl], bool]] = field(default_factory=dict)  # and if more
    robots: dict[str, StoredRules] = field(default_factory=dict)
    hosts_with_work: int | None = None
    pages: float = inf  # that the worker may have under way or uncommitted
    finished: bool = False


@dataclass
class _Taken:
    """The first transaction's answers, to be looked at once it is committed."""

    peers: Rows
    granted: Rows
    claimed: Rows
    stirred: Rows
    wanted: Rows
    with_work: Rows
    seeding: Rows


class Exchange:
    """The store's side of one worker's exchanges. It runs on the store's thread."""

    def __init__(self, db: Database, job: Job, scope: Scope, member: Member) -> None:
        self._db = db
        self._limits = job.limits
        self._scope = scope
        self._member = member

    def run(self, ask: Ask) -> News:
        """Blocks. Raises Deposed, having changed nothing, if the worker has been replaced."""
        taken = self._db.write(self._commit, ask)
        self._member.committed(taken.peers)
        news = self._read_news(ask, taken)
        self._load(ask, news)
        if self._limits.pages is not None:
            self._share_the_page_limit(ask, news, self._limits.pages)
        return news

    def _commit(self, db: Database, ask: Ask) -> _Taken:
        me = self._member.id
        beaten, peers = self._member.beat(db)
        due = hosts.due_for_revival(db, me) if ask.reviving else []
        queue = Queue(db, self._scope)
        outcomes = change_queue(db, queue, self._scope, ask.batch)
        self._member.check(beaten)
        revived = [name for (name,) in due]
        if revived:
            among = f"host IN ({', '.join('?' * len(revived))})"
            queue.requeue_beside_others(f"{among} AND fate = 'held'", *revived)
        store_results(db, ask.batch, outcomes)
        if self._limits.pages is not None:
            self._spend_reserved_pages(db, outcomes)

        written = {*ask.leases}
        if db.concurrent:
            written.update(revived, ask.learning)
            for rows in (ask.reports, ask.releases, ask.farewells):
                written.update(row.name for row in rows)
        queue.tallies.write(db, also_lock=written)
        hosts.revive(db, revived)
        hosts.report(db, ask.reports)
        hosts.keep_learning(db, ask.learning)
        hosts.release(db, ask.releases)
        hosts.disown(db, ask.farewells)
        return _Taken(
            peers,
            granted=hosts.ask_for_leases(db, me, ask.leases),
            claimed=hosts.claim(db, me, ask.room),
            stirred=hosts.take_news(db, me),
            wanted=hosts.wanted_from(db, me) if peers else [],
            # Asked in this order, seeds that are committed in between cannot be missed.
            seeding=db.execute("SELECT 1 FROM meta WHERE name = ?", UNFINISHED),
            with_work=hosts.count_with_work(db)
            if ask.counting_hosts
            else hosts.count_with_work(db, 1),
        )

    def _read_news(self, ask: Ask, taken: _Taken) -> News:
        news = News()
        news.grants = [Grant(*row) for row in taken.granted]
        for holder, learning, *lease in taken.claimed:
            grant = Grant(*lease)
            news.claimed[grant.name] = learning
            if holder == self._member.id:
                news.grants.append(grant)
        news.stirred = dict(taken.stirred)
        news.wanted = [name for (name,) in taken.wanted]
        with_work = taken.with_work[0][0]
        if ask.counting_hosts:
            news.hosts_with_work = with_work
        if ask.crawling and not with_work and not taken.seeding:
            news.finished = self._db.write(self._has_no_loose_end)
        return news

    def _has_no_loose_end(self, db: Database) -> bool:
        """A link may have been skipped just as another worker brought its host into the scope.

        And an update may have found by now that it has asked for too little.
        """
        with changing(db, self._scope) as queue:
            more = queue.admit_strays() or external.adopt(db, queue, self._scope)
            return not (more or updates.look_again(db, queue))

    def _load(self, ask: Ask, news: News) -> None:
        wanting = news.stirred | dict.fromkeys([*ask.hungry, *news.claimed])
        by_amount = defaultdict(list)
        for name, rank in wanting.items():
            amount = ask.appetite(name, rank)
            if amount:
                by_amount[amount].append(name)
        if not (by_amount or news.grants or ask.robots):
            return
        sites = [(site,) for site in {site_of(grant.name) for grant in news.grants}]
        limited = [] if self._limits.pages_per_host is None else list(news.claimed)

        def read(db: Database) -> tuple[list[tuple[int, Rows]], Rows, Rows, Rows]:
            queues = []
            for amount, names in by_amount.items():
                queues.append((amount, loading.best_of(db, names, amount)))
                for name in ask.down.keys() & names:
                    queues.append(
                        (amount, loading.best_elsewhere(db, name, ask.down[name], amount))
                    )
            sql = "SELECT site, jar FROM cookies WHERE site IN (SELECT site FROM r)"
            jars = db.bulk("site TEXT", sites, sql)
            sql = """SELECT origin, body, read_at, life FROM robots
                     WHERE origin IN (SELECT origin FROM r)"""
            robots = db.bulk("origin TEXT", [(name,) for name in ask.robots], sql)
            return queues, jars, robots, tallies.pages_on(db, limited)

        queues, jars, robots, spent = self._db.read(read)
        news.jars = dict(jars)
        news.robots = {row[0]: row[1:] for row in robots}
        news.spent = dict(spent)
        for amount, rows in queues:
            for name, packed in rows:
                _add_loaded(news, name, loading.unpack(packed), amount)

    def _spend_reserved_pages(self, db: Database, outcomes: list[Outcome]) -> None:
        """A page must never count as both done and reserved.

        Another worker would find too little free, and give up pages that it has already begun.
        """
        spent = sum(outcome.fate in PAGE_FATES for outcome in outcomes)
        sql = """UPDATE workers SET pages = CASE WHEN pages < ? THEN 0 ELSE pages - ? END
                 WHERE id = ?"""
        db.execute(sql, spent, spent, self._member.id)

    def _share_the_page_limit(self, ask: Ask, news: News, limit: int) -> None:
        """Each worker reserves pages of the limit before it begins them, so the limit is exact."""
        in_hand = ask.in_hand + sum(len(loaded) for loaded, _ in news.loaded.values())
        sql = f"""WITH job AS (SELECT ? - COALESCE(sum(n), 0) AS unspent FROM tallies
                               WHERE host = '' AND {tallies.IS_PAGE}),
                       share AS (SELECT unspent - (SELECT COALESCE(sum(pages), 0) FROM workers
                                                   WHERE id <> ?) AS free FROM job)
                  UPDATE workers SET pages = (SELECT CASE WHEN free < 0 THEN 0 WHEN free < ?
                                                          THEN free ELSE ? END FROM share)
                  WHERE id = ? RETURNING pages, (SELECT unspent FROM job)"""
        me = self._member.id

        def reserve(db: Database) -> Rows:
            db.lock("totals")
            return db.execute(sql, limit, me, in_hand, in_hand, me)

        news.pages = 0
        for pages, unspent in self._db.write(reserve):
            news.pages = pages
            news.finished = news.finished or unspent <= 0


def _add_loaded(news: News, name: str, loaded: list[QueuedUrl], amount: int) -> None:
    """A host in an outage is loaded twice. The second load says whether to ask for more."""
    more = len(loaded) == amount
    if name in news.loaded:
        loaded = list({each.id: each for each in news.loaded[name][0] + loaded}.values())
    loaded.sort(key=lambda queued: (queued.rank, queued.id), reverse=True)
    news.loaded[name] = (loaded, more)
