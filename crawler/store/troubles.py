"""URLs by fate, and what went wrong, for the report and for exports. These read all of urls."""

from collections.abc import Sequence

from crawler.model.fate import Fate
from crawler.model.request import read_request
from crawler.store.database import Database, Rows
from crawler.store.queries import UrlFacts, urls_where

_STEP = 5000
# A page that is gone has failed too, and so has a sitemap or a check that has a kind.
_FAILED = """(fate IN ('failed', 'held', 'gone')
              OR fate IN ('sitemap', 'checked') AND kind <> '')"""


def with_fates(db: Database, fates: Sequence[Fate], after: int) -> list[UrlFacts]:
    """The next URLs past an id that have one of these fates."""
    among = ", ".join(f"'{fate}'" for fate in fates)
    return _step(db, f"fate IN ({among})", after)


def failed(db: Database, after: int) -> list[UrlFacts]:
    """The next URLs past an id that ended in trouble of any kind."""
    return _step(db, _FAILED, after)


def _step(db: Database, condition: str, after: int) -> list[UrlFacts]:
    return urls_where(db, f"id > ? AND {condition} ORDER BY id LIMIT {_STEP}", after)


def first_link_to(url: UrlFacts) -> tuple[str | None, str]:
    """The page on which a URL was first found, and the URL that it was found as.

    The two URLs differ after a redirect. A seed has no such page.
    """
    request = read_request(url.request)
    if request.chain and request.kind != "sitemap":
        return request.referrer, request.chain[0]
    return url.found_on, url.url


def left(db: Database, most: int) -> Rows:
    """The queued URLs that have had errors: each with its attempts, the last, and their number."""
    sql = """SELECT u.url, a.tries,
                 (SELECT reason FROM attempts WHERE url = u.id ORDER BY at DESC LIMIT 1),
                 count(*) OVER ()
             FROM (SELECT url, count(*) AS tries, max(at) AS at FROM attempts GROUP BY url) a
             CROSS JOIN urls u
             WHERE u.id = a.url AND u.fate = 'queued' AND a.at > COALESCE(u.settled_at, 0)
             ORDER BY u.id LIMIT ?"""
    return db.execute(sql, most)


def parked(db: Database, most: int) -> Rows:
    """The hosts that were left in trouble: each with its URLs left and why, and their number."""
    sql = """SELECT name, queued, parked, count(*) OVER () FROM hosts
             WHERE parked IS NOT NULL AND queued > 0 AND troubled = 1
             ORDER BY queued DESC, name LIMIT ?"""
    return db.execute(sql, most)
