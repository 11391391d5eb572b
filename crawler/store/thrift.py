"""What thrift keeps in the store: the first page with each content, and the URLs left out."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from crawler.job.scope import NOFOLLOW, PASSED_OVER
from crawler.model.fate import Fate
from crawler.model.queued import Link
from crawler.store.database import Database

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


def revive(db: Database, links: Sequence[Link], count: Callable[..., None]) -> None:
    """Give the skipped URLs that these links speak for the links' own fates, and `count` each.

    Any plain link overrules a nofollow. Only a seed overrules the passing over of a pattern here;
    a handler's or a sitemap's link does it by bringing a request of its own.
    """
    sql = "SELECT kind FROM tallies WHERE host = '' AND fate = ? AND kind IN (?, ?) AND n > 0"
    kinds = {kind for (kind,) in db.execute(sql, Fate.SKIPPED, NOFOLLOW, PASSED_OVER)}
    if NOFOLLOW in kinds or any(link.kind == NOFOLLOW for link in links):
        speaking = [link for link in links if link.kind != NOFOLLOW]
    else:
        speaking = [link for link in links if link.depth == 0] if kinds else []
    found = db.bulk(
        "n BIGINT, host TEXT, key BIGINT, depth BIGINT",
        [(n, link.host, link.key, link.depth) for n, link in enumerate(speaking)],
        """SELECT id, kind, min(n) FROM r CROSS JOIN urls
           WHERE urls.host = r.host AND urls.key = r.key AND fate = 'skipped'
           AND (kind = ? OR kind = ? AND r.depth = 0) GROUP BY id, kind""",
        NOFOLLOW,
        PASSED_OVER,
    )
    revived = []
    for url_id, kind, n in found:
        link = speaking[n]
        count(link.host, Fate.SKIPPED, kind, -1)
        count(link.host, link.fate, link.kind, +1, link.rank)
        verdict = (link.fate, link.kind, link.reason)
        revived.append((url_id, link.depth, link.parent, link.rank, *verdict, link.request))
    db.bulk(
        "id BIGINT, depth BIGINT, parent BIGINT, rank BIGINT, "
        "fate TEXT, kind TEXT, reason TEXT, plan TEXT",
        revived,
        """UPDATE urls SET depth = r.depth, parent = r.parent, rank = r.rank, fate = r.fate,
           kind = r.kind, reason = r.reason, plan = r.plan FROM r WHERE urls.id = r.id""",
    )
