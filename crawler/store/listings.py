"""What each sitemap and feed lists, with the `lastmod` of each entry and when it last moved."""

from collections import defaultdict
from collections.abc import Sequence

from crawler.model.fate import MISSING
from crawler.model.listing import Listing
from crawler.store import visits
from crawler.store.database import Database
from crawler.support import clock
from crawler.update.policy import Entry

TABLES = """
-- The columns of update.policy.Entry.
CREATE TABLE listed (
    listing BIGINT,
    url BIGINT,
    stamp TEXT NOT NULL,
    moved_at FLOAT,
    in_sitemap BIGINT NOT NULL,
    PRIMARY KEY (listing, url)
);
CREATE INDEX listed_url ON listed (url);
"""
# SQL for whether the URL u is in a sitemap that the job still reads.
IS_LISTED = """EXISTS (SELECT 1 FROM listed l JOIN urls s ON s.id = l.listing
                       WHERE l.url = u.id AND l.in_sitemap = 1 AND s.fate <> 'skipped')"""
_NAMED = "FROM r CROSS JOIN urls u WHERE u.host = r.host AND u.key = r.key"


def keep(db: Database, read: dict[int, Listing]) -> None:
    """Store the entries of listings, by their ids. Only those that are new or differ are written.

    A page that was missing, and is listed anew, counts as moved whatever its date.
    """
    now = clock.now()
    db.bulk(
        "listing BIGINT, host TEXT, key BIGINT, stamp TEXT, in_sitemap BIGINT",
        [
            (listing_id, *name, *said)
            for listing_id, listing in read.items()
            for name, said in listing.entries.items()
        ],
        f"""INSERT INTO listed
            SELECT r.listing, u.id, r.stamp,
                   CASE WHEN u.status IN {MISSING} THEN CAST(? AS FLOAT) END, r.in_sitemap
            {_NAMED}
            ON CONFLICT (listing, url) DO UPDATE SET stamp = excluded.stamp, moved_at = ?
            WHERE listed.stamp <> excluded.stamp""",
        now,
        now,
    )


def drop_the_rest(db: Database, listing_id: int, listing: Listing) -> list[int]:
    """Forget the entries that a listing no longer has. Gives the pages that no sitemap has now."""
    sql = "DELETE FROM listed WHERE listing = ? {} RETURNING url, in_sitemap"
    if listing.entries:
        sql = sql.format(f"AND url NOT IN (SELECT u.id {_NAMED})")
        dropped = db.bulk("host TEXT, key BIGINT", list(listing.entries), sql, listing_id)
    else:
        dropped = db.execute(sql.format(""), listing_id)
    pages = [(url_id,) for url_id, in_sitemap in dropped if in_sitemap]
    sql = f"SELECT u.id FROM r CROSS JOIN urls u WHERE u.id = r.id AND NOT {IS_LISTED}"
    return [url_id for (url_id,) in db.bulk("id BIGINT", pages, sql)]


def among(db: Database, url_ids: Sequence[int]) -> set[int]:
    """Those of some URLs that are listings with entries."""
    sql = "SELECT id FROM r WHERE EXISTS (SELECT 1 FROM listed WHERE listing = r.id)"
    return {url_id for (url_id,) in db.bulk("id BIGINT", [(each,) for each in url_ids], sql)}


def entries_of(db: Database, listing_id: int, before: float) -> dict[str, list[Entry]]:
    """A listing's entries by host, of the pages that are settled and last visited before a time."""
    sql = f"""SELECT {visits.PAGE}, u.host, l.stamp, l.moved_at, l.in_sitemap
              FROM listed l JOIN urls u ON u.id = l.url {visits.WITH_VISITS}
              WHERE l.listing = ? AND u.fate NOT IN ('queued', 'skipped') AND u.settled_at < ?
              ORDER BY l.url"""
    by_host = defaultdict(list)
    for row in db.execute(sql, listing_id, before):
        host, stamp, moved_at, in_sitemap = row[-4:]
        by_host[host].append(Entry(visits.page_of(row), stamp, moved_at, bool(in_sitemap)))
    return by_host


def sitemaps_for(db: Database, hosts: Sequence[str]) -> list[int]:
    """The sitemaps that list pages of some hosts."""
    sql = """SELECT DISTINCT l.listing FROM r CROSS JOIN urls u CROSS JOIN listed l
             WHERE u.host = r.host AND l.url = u.id AND l.in_sitemap = 1"""
    return [url_id for (url_id,) in db.bulk("host TEXT", [(host,) for host in hosts], sql)]
