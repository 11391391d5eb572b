"""The hosts table: who owns each host, who has its lease, and what its site has asked for.

The column `holder` is the worker with the lease, and `wanted` the one that gets it next.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from crawler.store.database import Database, Rows
from crawler.support import clock

HAS_WORK = "queued > 0 AND parked IS NULL"
_LEASE = "name, seed, rest, rested, paused_until, asked, asked_by, health"
_SHARE_UP_TO = 50_000  # with more hosts than this, every worker has all that it can hold
_REVIVED_AT_ONCE = 500


class Report(NamedTuple):
    """What a host's next holder must know, and what `status` and the report show."""

    name: str
    paused_until: float
    asked: float
    asked_by: str
    required_gap: float
    least_gap: float | None
    waiting: str
    health: str
    retry_at: float | None


class Release(NamedTuple):
    """A lease that a worker gives up."""

    name: str
    must_rest: int  # its next holder must first let it finish one full delay
    rested: float  # seconds of that delay which have passed


class Farewell(NamedTuple):
    """A host that its owner gives back, and when or whether it is worth taking again."""

    name: str
    wake: float
    parked: str | None
    troubled: int


class Grant(NamedTuple):
    """A lease, with the last holder's report."""

    name: str
    seed: str | None
    must_rest: int
    rested: float
    paused_until: float
    asked: float
    asked_by: str
    health: str | None


def lock(db: Database, names: Iterable[str]) -> None:
    """Make and lock the rows that a transaction will write. One order rules out deadlocks."""
    sql = """INSERT INTO hosts (name) SELECT name FROM r WHERE true
             ON CONFLICT (name) DO UPDATE SET name = hosts.name WHERE false"""
    db.bulk("name TEXT", [(name,) for name in sorted(names)], sql)


# Handing in


def report(db: Database, reports: Sequence[Report]) -> None:
    columns = (
        "name TEXT, paused_until FLOAT, asked FLOAT, asked_by TEXT, required FLOAT, least FLOAT, "
        "waiting TEXT, health TEXT, retry_at FLOAT"
    )
    sql = """UPDATE hosts SET paused_until = r.paused_until, asked = r.asked, asked_by = r.asked_by,
                 waiting = r.waiting, health = r.health,
                 retry_at = CASE WHEN hosts.retry_at < r.retry_at OR r.retry_at IS NULL
                                 THEN hosts.retry_at ELSE r.retry_at END,
                 required_gap = CASE WHEN least_gap < least OR least IS NULL
                                     THEN required_gap ELSE required END,
                 least_gap = CASE WHEN least_gap < least OR least IS NULL
                                  THEN least_gap ELSE least END
             FROM r WHERE hosts.name = r.name"""
    db.bulk(columns, reports, sql)


def keep_learning(db: Database, learning: dict[str, str]) -> None:
    sql = "UPDATE hosts SET learning = r.learning FROM r WHERE hosts.name = r.name"
    db.bulk("name TEXT, learning TEXT", list(learning.items()), sql)


def release(db: Database, releases: Sequence[Release]) -> None:
    sql = """UPDATE hosts SET holder = NULL, rest = r.rest, rested = r.rested
             FROM r WHERE hosts.name = r.name"""
    db.bulk("name TEXT, rest BIGINT, rested FLOAT", releases, sql)


def disown(db: Database, farewells: Sequence[Farewell]) -> None:
    sql = """UPDATE hosts SET owner = NULL, wake = r.wake, parked = r.parked, troubled = r.troubled
             FROM r WHERE hosts.name = r.name"""
    db.bulk("name TEXT, wake FLOAT, parked TEXT, troubled BIGINT", farewells, sql)


def free_all_of(db: Database, worker: int) -> None:
    """A worker has gone. It may have been contacting its hosts until now, so they must rest."""
    sql = """UPDATE hosts SET owner = NULLIF(owner, ?), wanted = NULLIF(wanted, ?),
                 holder = NULLIF(holder, ?), rest = CASE WHEN holder = ? THEN 1 ELSE rest END,
                 rested = CASE WHEN holder = ? THEN 0 ELSE rested END
             WHERE name IN (SELECT name FROM hosts WHERE ? IN (owner, wanted, holder)
                            ORDER BY name{})"""
    db.execute(sql.format(db.for_update), *[worker] * 6)


# Taking out


def claim(db: Database, worker: int, most: int) -> Rows:
    """Own hosts that have work, those never tried first, and take the leases that are free.

    A row is the holder, what was learned of the host, and a Grant.
    """
    if most <= 0:
        return []
    sql = f"""WITH free AS MATERIALIZED (
                  SELECT name FROM hosts WHERE owner IS NULL AND {HAS_WORK} AND wake <= ?
                  ORDER BY {"owner, " if db.concurrent else ""}wake LIMIT ?{db.unless_locked})
              UPDATE hosts SET owner = ?, news = NULL,
                  holder = CASE WHEN holder IS NULL AND wanted IS NULL THEN ? ELSE holder END
              WHERE name IN (SELECT name FROM free) RETURNING holder, learning, {_LEASE}"""
    return db.execute(sql, clock.now(), most, worker, worker)


def ask_for_leases(db: Database, worker: int, names: Sequence[str]) -> Rows:
    """Take the leases that are free, as Grants, and stand next in line for the others."""
    rows = [(name,) for name in names]
    sql = f"""UPDATE hosts SET holder = ?, wanted = NULL WHERE name IN (SELECT name FROM r)
              AND holder IS NULL AND COALESCE(wanted, ?) = ? RETURNING {_LEASE}"""
    granted = db.bulk("name TEXT", rows, sql, worker, worker, worker)
    sql = """UPDATE hosts SET wanted = ?
             WHERE name IN (SELECT name FROM r) AND holder <> ? AND wanted IS NULL"""
    db.bulk("name TEXT", rows, sql, worker, worker)
    return granted


def take_news(db: Database, worker: int) -> Rows:
    """The worker's hosts that have new URLs, each with the best rank among those."""
    sql = f"""UPDATE hosts SET told = news, news = NULL WHERE name IN (
                  SELECT name FROM hosts WHERE owner = ? AND news IS NOT NULL{db.unless_locked})
              RETURNING name, told"""
    return db.execute(sql, worker)


def wanted_from(db: Database, worker: int) -> Rows:
    return db.execute("SELECT name FROM hosts WHERE holder = ? AND wanted IS NOT NULL", worker)


def count_with_work(db: Database, most: int = _SHARE_UP_TO) -> Rows:
    return db.execute(f"SELECT count(*) FROM (SELECT 1 FROM hosts WHERE {HAS_WORK} LIMIT {most}) h")


def due_for_revival(db: Database, worker: int) -> Rows:
    """Hosts with URLs that were set aside in an outage, and may be tried again by now."""
    sql = f"""SELECT name FROM hosts WHERE retry_at <= ? AND COALESCE(owner, ?) = ?
              LIMIT {_REVIVED_AT_ONCE}"""
    return db.execute(sql, clock.now(), worker, worker)


def revive(db: Database, names: Sequence[str]) -> None:
    sql = """UPDATE hosts SET retry_at = NULL, parked = NULL, troubled = 0
             WHERE name IN (SELECT name FROM r)"""
    db.bulk("name TEXT", [(name,) for name in names], sql)


# Between runs


def begin_run(db: Database) -> None:
    """Every host gets a new chance. What its site asked for still holds."""
    db.execute(
        """UPDATE hosts SET parked = NULL, troubled = 0, wake = 0, health = NULL, retry_at = NULL
           WHERE parked IS NOT NULL OR wake > 0 OR health IS NOT NULL"""
    )


def forget_crawl(db: Database) -> None:
    db.execute("DELETE FROM hosts WHERE rest = 0 AND paused_until = 0 AND holder IS NULL")
    db.execute(
        """UPDATE hosts SET seed = NULL, crawled = 0, queued = 0, news = NULL, least_gap = NULL,
           learning = NULL"""
    )
