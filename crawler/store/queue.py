"""The urls table. Every change of a fate passes through a `Queue`, which keeps the tallies in step."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import msgspec

from crawler.job.scope import TOO_DEEP, Scope
from crawler.model.fate import Fate
from crawler.model.queued import BEHIND, FIRST, Link, QueuedUrl
from crawler.model.request import read_request
from crawler.schedule.pace import LONGEST_WAIT
from crawler.store.database import Database
from crawler.store.repeats import Known, why_again
from crawler.support import clock

OTHER_HOST = "other host"
_LINK = (
    "host TEXT, key BIGINT, url TEXT, depth BIGINT, parent BIGINT, rank BIGINT, "
    "fate TEXT, kind TEXT, reason TEXT, plan TEXT"
)
_AFRESH = f"fate = 'queued', kind = '', reason = '', attempts = 0, not_before = 0, rank = rank - attempts * {BEHIND}"
_rows = msgspec.json.Decoder(list[QueuedUrl])


@contextmanager
def changing(db: Database, scope: Scope) -> Iterator["Queue"]:
    queue = Queue(db, scope)
    yield queue
    queue.flush()


class Queue:
    def __init__(self, db: Database, scope: Scope) -> None:
        self._db = db
        self._scope = scope
        self._tallies: Counter[tuple[str, str, str]] = Counter()
        self._news: dict[str, int] = {}

    def count(self, host: str, fate: str, kind: str, n: int, rank: int = 0) -> None:
        self._tallies[host, fate, kind] += n
        if n > 0 and fate == Fate.QUEUED:
            self._news[host] = min(rank, self._news.get(host, rank))

    def add(self, links: Sequence[Link]) -> None:
        """Store the links that are new."""
        if not links:
            return
        db = self._db
        self.confine(links)
        last = db.value("SELECT max(id) FROM urls") or 0
        db.bulk(
            _LINK,
            links,
            """INSERT INTO urls (host, key, url, depth, parent, rank, fate, kind, reason, plan)
               SELECT * FROM r WHERE true ON CONFLICT (host, key) DO NOTHING""",
        )
        sql = """WITH new AS MATERIALIZED (SELECT host, fate, kind, rank FROM urls WHERE id > ?)
                 SELECT host, fate, kind, count(*), min(rank) FROM new GROUP BY host, fate, kind"""
        for row in db.execute(sql, last):
            self.count(*row)
        self._replan([link for link in links if link.request and link.fate == Fate.QUEUED])
        if self._scope.depth is not None:
            self._keep_ways([link for link in links if link.parent])

    def confine(self, links: Sequence[Link]) -> None:
        """Skip the links to hosts that are not the job's."""
        doubtful = {(link.host,) for link in links if not link.any_host}
        sql = "SELECT name FROM r WHERE NOT EXISTS (SELECT 1 FROM hosts h WHERE h.name = r.name AND seed IS NOT NULL)"
        if others := {name for (name,) in self._db.bulk("name TEXT", list(doubtful), sql)}:
            for link in links:
                if link.host in others and not link.any_host and link.fate == Fate.QUEUED:
                    link.fate, link.kind, link.reason = (
                        Fate.SKIPPED,
                        OTHER_HOST,
                        "its host is not in the job's scope",
                    )

    def widen(self, host: str, seed_host: str) -> None:
        """A seed redirects to `host`, which joins the scope. It does not become trusted."""
        sql = """INSERT INTO hosts (name, seed) VALUES (?, COALESCE((SELECT seed FROM hosts WHERE name = ?), ?))
                 ON CONFLICT (name) DO UPDATE SET seed = excluded.seed WHERE hosts.seed IS NULL RETURNING 1"""
        if self._db.execute(sql, host, seed_host, seed_host):
            self.rejudge("host = ? AND kind = ?", host, OTHER_HOST)

    def requeue(self, condition: str, *params: object) -> int:
        """Queue again, with all their attempts, the URLs that meet an SQL condition."""
        sql = f"SELECT host, fate, kind, count(*) FROM urls WHERE {condition} GROUP BY host, fate, kind"
        groups = self._db.execute(sql, *params)
        for host, fate, kind, n in groups:
            self.count(host, fate, kind, -n)
            self.count(host, Fate.QUEUED, "", n, FIRST)
        self._forget_bounces(condition, *params)
        self._db.execute(f"UPDATE urls SET {_AFRESH} WHERE {condition}", *params)
        return sum(group[3] for group in groups)

    def rejudge(self, condition: str, *params: object) -> None:
        """Put the queued or skipped URLs that meet an SQL condition before the scope again."""
        sql = f"SELECT id, fate, kind, url, depth, plan FROM urls WHERE {condition}"
        rows = self._db.execute(sql, *params)
        links = [
            self._scope.admit(url, depth, None, read_request(request))
            for *_, url, depth, request in rows
        ]
        self.confine(links)
        changes = []
        for (url_id, fate, kind, *_), link in zip(rows, links, strict=True):
            if (fate, kind) != (link.fate, link.kind):
                self.count(link.host, fate, kind, -1)
                self.count(link.host, link.fate, link.kind, +1, FIRST)
                changes.append((url_id, link.fate, link.kind, link.reason))
        self._db.bulk(
            "id BIGINT, fate TEXT, kind TEXT, reason TEXT",
            changes,
            "UPDATE urls SET fate = r.fate, kind = r.kind, reason = r.reason FROM r WHERE urls.id = r.id",
        )

    def shorten(self, parents: Sequence[int]) -> None:
        """Pass the depths of `parents` on to every page that they give a shorter way to."""
        while parents and self._scope.depth is not None:
            sql = """SELECT p.depth + step, p.id, c.id, c.kind FROM r CROSS JOIN urls p CROSS JOIN links
                     CROSS JOIN urls c WHERE p.id = r.id AND links.parent = p.id AND c.id = child
                     AND p.depth + step < c.depth"""
            found = self._db.bulk("id BIGINT", [(parent,) for parent in parents], sql)
            ways = {way[2]: way for way in sorted(found, key=lambda way: -way[0])}
            self._db.bulk(
                "depth BIGINT, parent BIGINT, id BIGINT",
                list(ways.values()),
                """UPDATE urls SET rank = rank + r.depth - urls.depth, depth = r.depth, parent = r.parent
                   FROM r WHERE urls.id = r.id""",
            )
            if too_deep := [way[2] for way in ways.values() if way[3] == TOO_DEEP]:
                self.rejudge(f"id IN ({', '.join(map(str, too_deep))})")
            parents = list(ways)

    def flush(self) -> None:
        changes = {key: n for key, n in self._tallies.items() if n}
        totals: Counter[tuple[str, str, str]] = Counter()
        queued = dict.fromkeys(self._news, 0)
        for (host, fate, kind), n in changes.items():
            totals["", fate, kind] += n
            if fate == Fate.QUEUED:
                queued[host] = n
        self._db.bulk(
            "host TEXT, fate TEXT, kind TEXT, n BIGINT",
            [(*key, n) for key, n in (changes | totals).items()],
            """INSERT INTO tallies SELECT * FROM r WHERE true
               ON CONFLICT (host, fate, kind) DO UPDATE SET n = tallies.n + excluded.n""",
        )
        self._db.bulk(
            "name TEXT, queued BIGINT, news BIGINT",
            [(host, n, self._news.get(host)) for host, n in queued.items()],
            """INSERT INTO hosts (name, queued, news, crawled) SELECT *, 1 FROM r WHERE true ON CONFLICT (name)
               DO UPDATE SET crawled = 1, queued = hosts.queued + excluded.queued,
                   news = CASE WHEN hosts.news IS NULL OR excluded.news < hosts.news THEN excluded.news
                               ELSE hosts.news END""",
        )

    def _replan(self, links: list[Link]) -> None:
        """Queue known URLs anew, where they would otherwise miss what their links are for."""
        firsts = {
            (link.host, link.key, link.parent): n for n, link in reversed(list(enumerate(links)))
        }
        keys = [(n, links[n].host, links[n].key) for n in sorted(firsts.values())]
        sql = """SELECT r.n, id, fate, kind, depth, parent, plan FROM r CROSS JOIN urls
                 WHERE urls.host = r.host AND urls.key = r.key"""
        replanned = set()
        for n, *row in self._db.bulk("n BIGINT, host TEXT, key BIGINT", keys, sql):
            link, known = links[n], Known(*row)
            if known.id not in replanned and (cause := why_again(known, link)):
                replanned.add(known.id)
                self.count(link.host, known.fate, known.kind, -1)
                self.count(link.host, Fate.QUEUED, "", +1, FIRST)
                self._db.execute(
                    """UPDATE urls SET fate = 'queued', kind = '', reason = '', attempts = 0, plan = ?, rank = ?,
                       etag = NULL, modified = NULL, digest = CASE WHEN change = 'new' THEN NULL
                       WHEN digest > 0 THEN digest + ? ELSE digest END WHERE id = ?""",
                    *(
                        link.request,
                        link.rank,
                        int(cause == "new data"),
                        known.id,
                    ),  # new data makes a page changed
                )

    def _forget_bounces(self, condition: str, *params: object) -> None:
        """A URL that stands in its own redirect chain starts without that, or its visits would add up to a loop."""
        sql = (
            f"SELECT id, url, plan FROM urls WHERE ({condition}) AND replace(plan, url, '') <> plan"
        )
        for url_id, url, stored in self._db.execute(sql, *params):
            if url in (request := read_request(stored)).chain:
                request = msgspec.structs.replace(
                    request, chain=request.chain[: request.chain.index(url)]
                )
                self._db.execute(
                    "UPDATE urls SET plan = ? WHERE id = ?",
                    msgspec.json.encode(request).decode(),
                    url_id,
                )

    def _keep_ways(self, links: list[Link]) -> None:
        self._db.bulk(
            "parent BIGINT, host TEXT, key BIGINT, step BIGINT",
            [(link.parent, link.host, link.key, int(link.rank != FIRST)) for link in links],
            """INSERT INTO links SELECT r.parent, id, step FROM r CROSS JOIN urls
                WHERE urls.host = r.host AND urls.key = r.key ON CONFLICT (parent, child) DO NOTHING""",
        )
        self.shorten(list({link.parent for link in links if link.parent}))


def load(db: Database, hosts: Sequence[str], most: int) -> dict[str, list[QueuedUrl]]:
    """The best `most` queued URLs of each host, best last."""
    fields = db.json_rows.format(
        "rank, id, url, depth, (SELECT p.url FROM urls p WHERE p.id = u.parent), "
        "attempts, not_before, sent, etag, modified, digest, plan, settled_at"
    )
    sql = f"""SELECT name, (SELECT {fields} FROM (
                  SELECT * FROM urls WHERE host = r.name AND fate = 'queued' ORDER BY rank, id LIMIT ?) u) FROM r"""
    loaded, latest = {}, clock.now() + LONGEST_WAIT
    for host, rows in db.bulk("name TEXT", [(host,) for host in hosts], sql, most):
        loaded[host] = requests = _rows.decode(rows or "[]")
        requests.sort(key=lambda queued: (queued.rank, queued.id), reverse=True)
        for queued in requests:
            if queued.not_before > latest:  # the clock has been set back since
                queued.not_before = 0
            if queued.stored_request:
                queued.request = read_request(queued.stored_request)
    return loaded
