"""What thrift keeps in the store: the first page with each content, and the URLs left out."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from crawler.job.scope import NOFOLLOW, PASSED_OVER
from crawler.model.fate import Fate
from crawler.model.queued import Link
from crawler.store.database import Database, Rows

TABLES = """
-- Each page that was the first on its host to have its content.
CREATE TABLE originals (
    url BIGINT PRIMARY KEY,
    content BIGINT NOT NULL             -- the fingerprint, mixed with the host's name
);
CREATE INDEX originals_content ON originals (content);
"""


class PassedOver(NamedTuple):
    host: str
    pattern: str
    urls: int


def wipe(db: Database) -> None:
    db.execute("DELETE FROM originals")


def keep_originals(db: Database, rows: list[tuple[int, int | None]]) -> None:
    """Each row is a URL's id and its content, or None if it is no longer an original."""
    latest = dict(rows)
    db.bulk(
        "url BIGINT, content BIGINT",
        [(url_id, content) for url_id, content in latest.items() if content is not None],
        """INSERT INTO originals SELECT * FROM r WHERE true
           ON CONFLICT (url) DO UPDATE SET content = excluded.content""",
    )
    db.bulk(
        "url BIGINT",
        [(url_id,) for url_id, content in latest.items() if content is None],
        "DELETE FROM originals WHERE url IN (SELECT url FROM r)",
    )


def originals_with(db: Database, contents: Iterable[int]) -> dict[int, str]:
    """The first URL with each of the contents that has one."""
    sql = """SELECT r.content, urls.url FROM r CROSS JOIN originals CROSS JOIN urls
             WHERE originals.content = r.content AND urls.id = originals.url
             ORDER BY urls.id DESC"""
    return dict(db.bulk("content BIGINT", [(content,) for content in contents], sql))


def originals_of(db: Database, after: dict[str, int], most: int) -> dict[str, Rows]:
    """For each host, the key, the content and the URL of its originals that follow a key."""
    sql = """SELECT key, content, urls.url FROM urls CROSS JOIN originals
             WHERE host = ? AND key > ? AND originals.url = urls.id ORDER BY key LIMIT ?"""
    return {host: db.execute(sql, host, key, most) for host, key in after.items()}


def passed_over(db: Database, most: int = 10) -> list[PassedOver]:
    """The patterns with the most URLs passed over. A URL's reason starts with its pattern."""
    sql = """SELECT host, min(reason), count(*) FROM urls
             WHERE pattern IS NOT NULL AND fate = 'skipped' AND kind = ?
             GROUP BY host, pattern ORDER BY 3 DESC, 1, 2 LIMIT ?"""
    rows = db.execute(sql, PASSED_OVER, most)
    return [PassedOver(host, reason.partition(": ")[0], n) for host, reason, n in rows]


def ask_revivals(db: Database, links: Sequence[Link]) -> Rows:
    """Find the skipped URLs that these links speak for. Give the answer to `revive`.

    Any plain link overrules a nofollow. Only a seed overrules the passing over of a pattern here;
    a handler's or a sitemap's link does it by bringing a request of its own.
    """
    # Most jobs have no such URL, and the tallies show that without a look at each link.
    kinds = (NOFOLLOW, PASSED_OVER)
    has_any = """EXISTS (SELECT 1 FROM tallies t WHERE t.host = '' AND t.fate = 'skipped'
                         AND t.kind IN (?, ?) AND t.n > 0)"""
    brings_one = any(link.kind == NOFOLLOW for link in links)
    # On PostgreSQL, to ask first would cost a round trip.
    if not (db.concurrent or brings_one or db.value(f"SELECT {has_any}", *kinds)):
        return []
    sql = f"""SELECT n, id, kind FROM r CROSS JOIN urls WHERE (? = 1 OR {has_any})
              AND urls.host = r.host AND urls.key = r.key AND fate = 'skipped'
              AND (kind = ? OR kind = ? AND r.depth = 0) ORDER BY n {db.for_update}"""
    plain = [
        (n, link.host, link.key, link.depth)
        for n, link in enumerate(links)
        if link.kind != NOFOLLOW
    ]
    columns = "n BIGINT, host TEXT, key BIGINT, depth BIGINT"
    return db.bulk(columns, plain, sql, int(brings_one), *kinds, *kinds)


def revive(db: Database, links: Sequence[Link], found: Rows, count: Callable[..., None]) -> None:
    """Give each URL that was found the fate of its first link, and `count` the change."""
    revived = {}
    for n, url_id, kind in found:
        if url_id in revived:
            continue
        link = links[n]
        count(link.host, Fate.SKIPPED, kind, -1)
        count(link.host, link.fate, link.kind, +1, link.rank)
        verdict = (link.fate, link.kind, link.reason)
        revived[url_id] = (url_id, link.depth, link.parent, link.rank, *verdict, link.request)
    db.bulk(
        "id BIGINT, depth BIGINT, parent BIGINT, rank BIGINT, "
        "fate TEXT, kind TEXT, reason TEXT, plan TEXT",
        list(revived.values()),
        """UPDATE urls SET depth = r.depth, parent = r.parent, rank = r.rank, fate = r.fate,
           kind = r.kind, reason = r.reason, plan = r.plan FROM r WHERE urls.id = r.id""",
    )
