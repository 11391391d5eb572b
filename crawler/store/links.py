"""Every link of every page, for a job with `output.links`.

A row says where a link stands and where it points. What became of its target is not stored with
it, but read from the urls table when it is asked for, so it is true after any refresh.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from crawler.model.fate import MISSING
from crawler.store.database import Database, Row, Rows

# The kinds that stand on no page.
REDIRECT = "redirect"
SITEMAP = "sitemap"
SITEMAP_INDEX = "sitemap index"

_STEP = 5000
# A page that could not be read again keeps its links, as it does its records. One that is no
# longer there, or no longer the job's, has none.
_STANDS = f"""p.fate NOT IN ('refused', 'skipped', 'gone')
              AND COALESCE(p.status, 0) NOT IN {MISSING}
              AND (l.kind <> '{REDIRECT}' OR p.fate IN ('redirected', 'queued'))"""
_TARGET = "t.id, t.url, t.fate, t.kind, t.reason, t.status"
_WITH_TARGET = "LEFT JOIN urls t ON t.host = l.host AND t.key = l.key"
_LEADS_READERS = f"l.kind IN ('link', 'next', 'frame', 'refresh', '{REDIRECT}')"
_NEEDS_A_LOOK = "NOT (t.fate IN ('done', 'requisite') AND COALESCE(t.status, 0) < 400)"


class Written(NamedTuple):
    """A link on its way into the store."""

    host: str
    key: int
    url: str
    written: str | None
    text: str
    kind: str


class Found(NamedTuple):
    """A page's links from a place on. They replace all that it had from there."""

    page: int
    first: int
    links: list[Written]


class Target(NamedTuple):
    """What the urls table says of a link's URL."""

    id: int
    url: str
    fate: str
    kind: str
    reason: str
    status: int | None


class Stored(NamedTuple):
    """A link as it is read back, with its target if the job knows that URL."""

    page: int
    place: int
    source: str
    url: str
    written: str
    text: str
    kind: str
    target: Target | None


def replace(db: Database, found: Sequence[Found]) -> None:
    db.bulk(
        "page BIGINT, first BIGINT",
        [(each.page, each.first) for each in found],
        """DELETE FROM page_links WHERE (page, place) IN (
               SELECT l.page, l.place FROM r CROSS JOIN page_links l
               WHERE l.page = r.page AND l.place >= r.first)""",
    )
    rows = {
        (each.page, place): link
        for each in found
        for place, link in enumerate(each.links, each.first)
    }
    db.bulk(
        "page BIGINT, place BIGINT, host TEXT, key BIGINT, url TEXT, written TEXT, text TEXT, "
        "kind TEXT",
        [(*where, *link) for where, link in rows.items()],
        "INSERT INTO page_links SELECT * FROM r",
    )


def rekey(db: Database, after: int, last: int, key_of: Callable[[str], int]) -> None:
    """Point the links of a range of pages to their URLs' new keys. All of those must be stored."""
    sql = "SELECT page, place, key, url FROM page_links WHERE page > ? AND page <= ?"
    rows = db.execute(
        f"{sql} AND (url LIKE ? OR url LIKE ? OR url LIKE ?)", after, last, "%?%", "%;%", "%(S(%"
    )
    db.bulk(
        "page BIGINT, place BIGINT, key BIGINT",
        [(page, place, key_of(url)) for page, place, key, url in rows if key != key_of(url)],
        """UPDATE page_links SET key = r.key FROM r
           WHERE page_links.page = r.page AND page_links.place = r.place
           AND EXISTS (SELECT 1 FROM urls u WHERE u.host = page_links.host AND u.key = r.key)""",
    )


def step(db: Database, after: tuple[int, int], all_of_them: bool = True) -> list[Stored]:
    """The next links past a page and a place. Unless `all_of_them`, less those plainly sound."""
    which = "true" if all_of_them else f"(t.id IS NULL OR {_NEEDS_A_LOOK})"
    sql = f"""SELECT l.page, l.place, p.url, l.url, COALESCE(l.written, l.url), l.text, l.kind,
                     {_TARGET}
              FROM page_links l CROSS JOIN urls p {_WITH_TARGET}
              WHERE p.id = l.page AND (l.page, l.place) > (?, ?) AND {_STANDS} AND {which}
              ORDER BY l.page, l.place LIMIT {_STEP}"""
    return [Stored._make((*row[:7], _target(row[7:]))) for row in db.execute(sql, *after)]


def redirects(db: Database, ids: list[int]) -> dict[int, Target | None]:
    """Where each of these URLs redirects to."""
    sql = f"""SELECT l.page, {_TARGET} FROM r CROSS JOIN page_links l {_WITH_TARGET}
              WHERE l.page = r.id AND l.place = 0 AND l.kind = '{REDIRECT}'"""
    rows = db.bulk("id BIGINT", [(url_id,) for url_id in ids], sql)
    return {row[0]: _target(row[1:]) for row in rows}


def count(db: Database) -> int:
    sql = f"SELECT count(*) FROM page_links l CROSS JOIN urls p WHERE p.id = l.page AND {_STANDS}"
    return int(db.value(sql))


def has_sitemap_entries(db: Database) -> bool:
    return bool(db.execute("SELECT 1 FROM page_links WHERE kind = ? LIMIT 1", SITEMAP))


def orphans(db: Database, most: int) -> Rows:
    """The pages that a sitemap lists and that no other page links to, each with their number."""
    standing = f"FROM page_links l CROSS JOIN urls p WHERE p.id = l.page AND {_STANDS}"
    sql = f"""SELECT t.url, count(*) OVER () FROM (
                  SELECT l.host, l.key {standing} AND l.kind = '{SITEMAP}'
                  EXCEPT SELECT l.host, l.key {standing} AND {_LEADS_READERS}
                      AND (l.key <> p.key OR l.host <> p.host)
              ) o CROSS JOIN urls t
              WHERE t.host = o.host AND t.key = o.key AND t.depth > 0
              AND t.fate IN ('done', 'withheld') ORDER BY t.url LIMIT ?"""
    return db.execute(sql, most)


def _target(row: Row) -> Target | None:
    return None if row[0] is None else Target(*row)
