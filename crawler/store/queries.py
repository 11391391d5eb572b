"""Questions about a job. Only the report's read the whole urls table."""

from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

from crawler.model.fate import Fate
from crawler.store import history
from crawler.store.database import Database, Row


class UrlFacts(NamedTuple):
    """A URL with its fate, and the page that first led to it."""

    id: int
    url: str
    fate: str
    kind: str
    reason: str
    status: int | None
    depth: int
    settled_at: float | None
    parent: int | None
    found_on: str | None  # the parent's URL
    request: str | None


class HostFacts(NamedTuple):
    """What `status` and the report tell of a host."""

    name: str
    queued: int
    done: int
    failed: int
    held: int
    parked: str | None
    waiting: str
    owner: int | None
    required_gap: float | None
    least_gap: float | None


_URL_FACTS = """SELECT id, url, fate, kind, reason, status, depth, settled_at, parent,
                       (SELECT p.url FROM urls p WHERE p.id = u.parent), plan FROM urls u"""
_IN_TROUBLE = "fate IN ('failed', 'held')"  # in these words, it selects an index
_RECENT_URLS = 200_000


# The whole job


def fates(db: Database) -> dict[str, dict[str, int]]:
    """How many URLs have each fate, by kind."""
    found: dict[str, dict[str, int]] = {}
    for fate, kind, n in db.execute("SELECT fate, kind, n FROM tallies WHERE host = '' AND n > 0"):
        found.setdefault(fate, {})[kind] = n
    return found


def totals(db: Database) -> Counter[str]:
    """How many URLs have each fate."""
    return Counter({fate: sum(kinds.values()) for fate, kinds in fates(db).items()})


def settled(db: Database) -> int:
    waiting = (Fate.QUEUED, Fate.SKIPPED)
    return sum(n for fate, n in totals(db).items() if fate not in waiting)


def record_count(db: Database) -> int:
    return int(db.get("records") or 0)


def notes(db: Database) -> dict[str, int]:
    return dict(db.execute("SELECT name, n FROM notes"))


def changes(db: Database) -> dict[str, int]:
    """The records that the last run found new, changed, unchanged and gone, after any refresh."""
    runs = history.runs(db) if db.get("generation") else []
    if runs and (runs[-1].kind != history.CRAWL or any(runs[-1].counts.values())):
        return runs[-1].counts
    return {}


def example(db: Database, fate: str, kind: str) -> Row:
    """A URL with a fate and a kind that some URL has, and its reason."""
    among = _IN_TROUBLE if fate in (Fate.FAILED, Fate.HELD) else "true"
    sql = f"SELECT url, reason FROM urls WHERE {among} AND fate = ? AND kind = ? LIMIT 1"
    return db.execute(sql, fate, kind)[0]


# Hosts


def parked(db: Database, most: int) -> Sequence[Row]:
    """The name, queued URLs and reason of each parked host, and whether it is in trouble."""
    sql = """SELECT name, queued, parked, troubled FROM hosts
             WHERE parked IS NOT NULL AND queued > 0 ORDER BY troubled DESC, queued DESC LIMIT ?"""
    return db.execute(sql, most)


def moved(db: Database) -> Sequence[Row]:
    """A few hosts that joined the scope, each with the seed's host that led there."""
    return db.execute("SELECT name, seed FROM hosts WHERE seed <> name LIMIT 5")


def host_counts(db: Database) -> tuple[int, int]:
    """How many hosts the job has met, and how many of them are finished."""
    sql = "SELECT count(*), count(CASE WHEN queued > 0 THEN 1 END) FROM hosts WHERE crawled = 1"
    total, unfinished = db.execute(sql)[0]
    held = db.value(
        """SELECT count(*) FROM tallies, hosts
           WHERE fate = 'held' AND n > 0 AND name = host AND queued = 0"""
    )
    return total, total - unfinished - held


def hosts(db: Database, most: int, name: str | None = None) -> list[HostFacts]:
    """Those with most left to do come first. With `most` at 0, all of them."""
    order = "queued DESC, name"
    if name:
        return _hosts(db, "name = ?", order, name, 1)
    return _hosts(db, "crawled = 1", order, most or 2**62)


def audit(db: Database, most: int) -> list[HostFacts]:
    """The hosts whose least gap came closest to the required one."""
    return _hosts(db, "least_gap IS NOT NULL", "least_gap - required_gap, name", most)


def _hosts(db: Database, which: str, order: str, *params: object) -> list[HostFacts]:
    totals = (
        f"SELECT sum(n) FROM tallies WHERE host = name AND fate = '{fate}'"
        for fate in (Fate.DONE, Fate.FAILED, Fate.HELD)
    )
    counts = ", ".join(f"CAST(COALESCE(({total}), 0) AS BIGINT)" for total in totals)
    sql = f"""SELECT name, queued, {counts}, parked, waiting, owner, required_gap, least_gap
              FROM (SELECT * FROM hosts WHERE {which} ORDER BY {order} LIMIT ?) h
              ORDER BY {order}"""
    return [HostFacts(*row) for row in db.execute(sql, *params)]


def queued_on(db: Database, names: list[str]) -> dict[str, int]:
    sql = "SELECT name, queued FROM hosts WHERE name IN (SELECT name FROM r)"
    return dict(db.bulk("name TEXT", [(name,) for name in names], sql))


def robots_body(db: Database, origin: str) -> str | None:
    body: str | None = db.value("SELECT body FROM robots WHERE origin = ?", origin)
    return body


# URLs


def url_by_key(db: Database, host: str, key: int) -> UrlFacts | None:
    return _one_url(db, "host = ? AND key = ?", host, key)


def url_by_id(db: Database, url_id: int) -> UrlFacts | None:
    return _one_url(db, "id = ?", url_id)


def url_with_a_body(db: Database, host: str, url: str) -> UrlFacts | None:
    """A POST's key depends on its body, so it is looked for among the most recent URLs."""
    recent = f"id > (SELECT max(id) FROM urls) - {_RECENT_URLS}"
    # An expression keeps the index on hosts out of it, which would read all the host's URLs.
    return _one_url(db, f"{recent} AND host || '' = ? AND url = ?", host, url)


def _one_url(db: Database, condition: str, *params: Any) -> UrlFacts | None:
    found = urls_where(db, f"{condition} LIMIT 1", *params)
    return found[0] if found else None


def urls_where(db: Database, condition: str, *params: Any) -> list[UrlFacts]:
    return [UrlFacts(*row) for row in db.execute(f"{_URL_FACTS} WHERE {condition}", *params)]


def attempts(db: Database, url_id: int) -> Sequence[Row]:
    return db.execute("SELECT at, reason FROM attempts WHERE url = ? ORDER BY at", url_id)


# For the report


def statuses(db: Database) -> Sequence[Row]:
    sql = "SELECT status, count(*) FROM urls WHERE status IS NOT NULL GROUP BY 1 ORDER BY 1"
    return db.execute(sql)


def retried_statuses(db: Database) -> Sequence[Row]:
    sql = "SELECT reason, count(*) FROM attempts WHERE reason LIKE ? GROUP BY 1 ORDER BY 1"
    return db.execute(sql, "HTTP ___")


def answers_by_second(db: Database) -> list[Row]:
    sql = """SELECT CAST(settled_at AS BIGINT), count(*) FROM urls
             WHERE status IS NOT NULL GROUP BY 1 ORDER BY 1"""
    return list(db.execute(sql))


def refusals(db: Database, most: int) -> Sequence[Row]:
    """For each host and reason, how many URLs were refused or withheld, and one of them."""
    sql = """SELECT host, reason, count(*), min(url) FROM urls WHERE fate IN ('refused', 'withheld')
             GROUP BY host, reason ORDER BY 3 DESC LIMIT ?"""
    return db.execute(sql, most)
