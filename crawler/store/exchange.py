"""The one transaction that a running worker repeats: it commits what it did, and takes what to do next."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from math import ceil, inf
from typing import NamedTuple

from crawler.fetch.cookies import site_of
from crawler.job.model import Job
from crawler.job.scope import Scope
from crawler.model.fate import PAGE_FATES
from crawler.model.queued import QueuedUrl
from crawler.store import queue
from crawler.store.commit import Batch, StoredRules, commit
from crawler.store.database import Database
from crawler.store.fleet import Member
from crawler.support import clock

COUNTED = f"fate IN ({', '.join(repr(fate.value) for fate in PAGE_FATES)})"
_WORK = "queued > 0 AND parked IS NULL"
_SHARE_UP_TO = 50_000  # with more hosts than this, every worker has all that it can hold


class HostReport(NamedTuple):
    name: str
    paused_until: float
    asked: float
    asked_by: str
    required_gap: float
    least_gap: float | None
    repeats: int
    waiting: str


class Holding(NamedTuple):
    name: str
    seeded: bool
    rest: bool
    paused_until: float
    asked: float
    asked_by: str
    site: str
    cookies: str | None


@dataclass
class Ask:
    batch: Batch
    reports: list[HostReport] = field(default_factory=list)
    unhold: list[tuple[str, int]] = field(default_factory=list)  # name, whether it must rest
    disown: list[tuple[str, float, str | None, int]] = field(
        default_factory=list
    )  # name, wake, parked, troubled
    hold: list[str] = field(default_factory=list)
    hungry: list[str] = field(default_factory=list)
    robots: list[str] = field(default_factory=list)  # origins to look up
    room: int = 0  # for more hosts
    busy_hosts: int | None = None  # given when it is time to even out the fleet's shares
    expected: int = 1  # workers to leave a share for, whether or not they have joined yet
    in_hand: int = 0  # URLs in memory
    # How many URLs to load for a host, given the best rank that was newly queued there (None if it is just hungry).
    appetite: Callable[[str, int | None], int] = lambda host, rank: 0


@dataclass
class News:
    owned: dict[str, float] = field(default_factory=dict)  # each with the pages it has left
    held: list[Holding] = field(default_factory=list)
    wanted: list[str] = field(default_factory=list)
    stirred: list[str] = field(default_factory=list)  # hosts that have new URLs
    loaded: dict[str, tuple[list[QueuedUrl], bool]] = field(
        default_factory=dict
    )  # and whether there may be more
    robots: dict[str, StoredRules] = field(default_factory=dict)
    surplus: int = 0  # hosts to give up
    grant: float = inf  # pages that may be under way or uncommitted
    finished: bool = False


def exchange(db: Database, job: Job, scope: Scope, member: Member, ask: Ask) -> News:
    member.beat(db)
    commit(db, ask.batch, scope)
    _hand_in(db, ask)
    news = News()
    _own(db, job, member, ask, news)
    _hold(db, member, [*ask.hold, *news.owned], news)
    _load(db, member, ask, news)
    sql = "SELECT r.origin, body, read_at, life FROM r CROSS JOIN robots WHERE robots.origin = r.origin"
    news.robots = {
        row[0]: row[1:] for row in db.bulk("origin TEXT", [(origin,) for origin in ask.robots], sql)
    }
    news.finished = not db.execute(f"SELECT 1 FROM hosts WHERE {_WORK} LIMIT 1")
    if job.limits.pages is not None:
        left = job.limits.pages - _pages(db, [""]).get("", 0)
        in_hand = ask.in_hand + sum(len(requests) for requests, _ in news.loaded.values())
        news.grant = max(0, min(in_hand, left - sum(peer.pages for peer in member.peers.values())))
        db.execute("UPDATE workers SET pages = ? WHERE id = ?", news.grant, member.id)
        news.finished |= left <= 0
    return news


def _pages(db: Database, hosts: list[str]) -> dict[str, int]:
    sql = f"SELECT name, sum(n) FROM r CROSS JOIN tallies WHERE host = name AND {COUNTED} GROUP BY name"
    return {name: int(n) for name, n in db.bulk("name TEXT", [(host,) for host in hosts], sql)}


def _hand_in(db: Database, ask: Ask) -> None:
    db.bulk(
        "name TEXT, paused_until FLOAT, asked FLOAT, asked_by TEXT, required FLOAT, "
        "least FLOAT, repeats BIGINT, waiting TEXT",
        ask.reports,
        """UPDATE hosts SET paused_until = r.paused_until, asked = r.asked, asked_by = r.asked_by, waiting = r.waiting,
           repeats = hosts.repeats + r.repeats,
           required_gap = CASE WHEN least_gap < least OR least IS NULL THEN required_gap ELSE required END,
           least_gap = CASE WHEN least_gap < least OR least IS NULL THEN least_gap ELSE least END
           FROM r WHERE hosts.name = r.name""",
    )
    sql = "UPDATE hosts SET holder = NULL, rest = r.rest FROM r WHERE hosts.name = r.name"
    db.bulk("name TEXT, rest BIGINT", ask.unhold, sql)
    db.bulk(
        "name TEXT, wake FLOAT, parked TEXT, troubled BIGINT",
        ask.disown,
        """UPDATE hosts SET owner = NULL, wake = r.wake, parked = r.parked, troubled = r.troubled
           FROM r WHERE hosts.name = r.name""",
    )


def _own(db: Database, job: Job, member: Member, ask: Ask, news: News) -> None:
    room, workers = ask.room, max(len(member.crawlers) + 1, ask.expected)
    if workers > 1:
        if ask.busy_hosts is None:
            return
        total = db.value(
            f"SELECT count(*) FROM (SELECT 1 FROM hosts WHERE {_WORK} LIMIT {_SHARE_UP_TO}) h"
        )
        share = ceil(total / workers)
        room = min(room, share - ask.busy_hosts)
        news.surplus = max(0, ask.busy_hosts - share - share // 10)
    if room > 0:
        sql = f"""UPDATE hosts SET owner = ?, news = NULL WHERE name IN (
                      SELECT name FROM hosts WHERE owner IS NULL AND {_WORK} AND wake <= ? LIMIT ?) RETURNING name"""
        names = [name for (name,) in db.execute(sql, member.id, clock.now(), room)]
        limit = job.limits.pages_per_host
        spent = {} if limit is None else _pages(db, names)
        news.owned = {name: inf if limit is None else limit - spent.get(name, 0) for name in names}


def _hold(db: Database, member: Member, names: list[str], news: News) -> None:
    """Take the hosts that nobody holds, and stand next in line for the others."""
    me, rows = member.id, [(name,) for name in dict.fromkeys(names)]
    db.bulk(
        "name TEXT",
        rows,
        "INSERT INTO hosts (name) SELECT name FROM r WHERE true ON CONFLICT (name) DO NOTHING",
    )
    sql = """UPDATE hosts SET holder = ?, wanted = NULL
             WHERE name IN (SELECT name FROM r) AND holder IS NULL AND COALESCE(wanted, ?) = ?
             RETURNING name, seed, rest, paused_until, asked, asked_by"""
    taken = db.bulk("name TEXT", rows, sql, me, me, me)
    sites = {name: site_of(name) for name, *_ in taken}
    sql = "SELECT site, jar FROM cookies WHERE site IN (SELECT site FROM r)"
    jars: dict[str, str] = dict(
        db.bulk("site TEXT", [(site,) for site in set(sites.values())], sql)
    )
    news.held = [
        Holding(
            name,
            seed == name,
            bool(rest),
            paused_until,
            asked,
            asked_by,
            sites[name],
            jars.get(sites[name]),
        )
        for name, seed, rest, paused_until, asked, asked_by in taken
    ]
    if member.peers:
        sql = "UPDATE hosts SET wanted = ? WHERE name IN (SELECT name FROM r) AND holder <> ? AND wanted IS NULL"
        db.bulk("name TEXT", rows, sql, me, me)
        news.wanted = [
            row[0]
            for row in db.execute(
                "SELECT name FROM hosts WHERE holder = ? AND wanted IS NOT NULL", me
            )
        ]


def _load(db: Database, member: Member, ask: Ask, news: News) -> None:
    stirred: dict[str, int | None] = dict(
        db.execute("SELECT name, news FROM hosts WHERE owner = ? AND news IS NOT NULL", member.id)
    )
    if stirred:
        db.execute("UPDATE hosts SET news = NULL WHERE owner = ? AND news IS NOT NULL", member.id)
    news.stirred = list(stirred)
    by_amount = defaultdict(list)
    for name, rank in (stirred | dict.fromkeys([*ask.hungry, *news.owned])).items():
        if amount := ask.appetite(name, rank):
            by_amount[amount].append(name)
    for amount, names in by_amount.items():
        for name, requests in queue.load(db, names, amount).items():
            news.loaded[name] = (requests, len(requests) == amount)
