"""The urls table. Every change of a fate passes through a `Queue`, which keeps the tallies in step.

A host's owner settles its URLs, but any worker may add one or queue one again. So a row that is
read in order to be changed is locked as it is read.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import msgspec

from crawler.job.scope import NOFOLLOW, PASSED_OVER, TOO_DEEP, Scope
from crawler.model import urls
from crawler.model.fate import DROPPED_DUPLICATES, Fate
from crawler.model.outcome import Outcome
from crawler.model.queued import BEHIND, FIRST, LATE, Link
from crawler.model.request import read_request
from crawler.store import thrift
from crawler.store.database import Database, Rows
from crawler.store.repeats import Known, is_a_loss, must_go_again
from crawler.store.tallies import Tallies
from crawler.support import clock

OTHER_HOST = "other host"
_MOST_LOCKED = 50_000
_LINK = (
    "host TEXT, key BIGINT, url TEXT, depth BIGINT, parent BIGINT, rank BIGINT, "
    "fate TEXT, kind TEXT, reason TEXT, plan TEXT"
)
_KNOWN = "id, fate, kind, depth, parent, plan"
_AFRESH = "fate = 'queued', kind = '', reason = '', attempts = 0, not_before = 0"
# A URL that was put off has lost its rank. Nothing that has a priority is put off.
_FIRST_RANK = f"""CASE WHEN rank - attempts * {BEHIND} < {LATE} THEN rank - attempts * {BEHIND}
                       ELSE depth END"""


def _is_the_jobs(host: str) -> str:
    """SQL for whether a host is a seed's, or its twin with or without www."""
    twin = (
        f"CASE WHEN substr({host}, 1, 4) = 'www.' THEN substr({host}, 5) ELSE 'www.' || {host} END"
    )
    return f"EXISTS (SELECT 1 FROM hosts h WHERE h.name IN ({host}, {twin}) AND h.seed IS NOT NULL)"


@contextmanager
def changing(db: Database, scope: Scope) -> Iterator["Queue"]:
    queue = Queue(db, scope)
    yield queue
    queue.tallies.write(db)


class Queue:
    """For one transaction, which must end by writing `tallies`."""

    def __init__(self, db: Database, scope: Scope) -> None:
        self.tallies = Tallies()
        self._db = db
        self._scope = scope

    # Adding

    def foreign_hosts(self, links: Sequence[Link]) -> Rows:
        """Those of the links' hosts that are not the job's."""
        doubtful = {(link.host,) for link in links if not link.any_host}
        sql = f"SELECT name FROM r WHERE NOT {_is_the_jobs('r.name')}"
        return self._db.bulk("name TEXT", list(doubtful), sql)

    def confine(self, links: Sequence[Link], foreign: Rows | None = None) -> Sequence[Link]:
        """The same links, with those to foreign hosts skipped."""
        names = {name for (name,) in (self.foreign_hosts(links) if foreign is None else foreign)}
        if not names:
            return links
        skipped = {
            "fate": Fate.SKIPPED,
            "kind": OTHER_HOST,
            "reason": "its host is not in the job's scope",
        }
        return [
            msgspec.structs.replace(link, **skipped)
            if link.host in names and not link.any_host and link.fate == Fate.QUEUED
            else link
            for link in links
        ]

    def add(self, links: Sequence[Link], foreign: Rows | None = None) -> int:
        """Store the links that are new, and say how many those were.

        A caller who has asked for `foreign_hosts` earlier saves a round trip.
        """
        if not links:
            return 0
        links = self.confine(links, foreign)
        # ON CONFLICT alone would wait for a worker that is settling the known URL.
        unknown = "NOT EXISTS (SELECT 1 FROM urls u WHERE u.host = r.host AND u.key = r.key)"
        groups = self._db.insert_urls(
            _LINK,
            links,
            f"""INSERT INTO urls (host, key, url, depth, parent, rank, fate, kind, reason, plan)
                SELECT * FROM r WHERE {unknown if self._db.concurrent else "true"}
                ON CONFLICT (host, key) DO NOTHING""",
            "SELECT host, fate, kind, count(*), min(rank) FROM new GROUP BY host, fate, kind",
        )
        revivals = thrift.ask_revivals(self._db, links)
        thrift.revive(self._db, links, revivals, self.tallies.count)
        wanted = [link for link in links if link.fate == Fate.QUEUED]
        if not self._scope.takes_requisites:  # then no plain link can be news to a known URL
            wanted = [link for link in wanted if link.request]
        self._repeat(wanted)
        for group in groups:
            self.tallies.count(*group)
        if self._scope.depth is not None:
            self._keep_ways([link for link in links if link.parent and link.kind != NOFOLLOW])
        return sum(group[3] for group in groups)

    def _repeat(self, links: list[Link]) -> None:
        """Queue known URLs anew, where they would otherwise miss what their links are for."""
        distinct = {(link.host, link.key, link.parent, link.request): link for link in links}
        links = list(distinct.values())
        sql = f"""SELECT r.n, {_KNOWN} FROM r CROSS JOIN urls
                  WHERE urls.host = r.host AND urls.key = r.key ORDER BY r.n"""
        keys = [(n, link.host, link.key) for n, link in enumerate(links)]
        repeated: set[int] = set()
        sources: set[tuple[int, int | None]] = set()
        for n, *row in self._db.bulk("n BIGINT, host TEXT, key BIGINT", keys, sql):
            link = links[n]
            known = Known(*row)
            # Of a page's requests for one URL, the first counts.
            counts = known.id not in repeated and (known.id, link.parent) not in sources
            if link.request:
                sources.add((known.id, link.parent))
            if counts and must_go_again(known, link):
                repeated.add(known.id)
                self._give_request(known.id, link)
            elif is_a_loss(known, link):
                self.tallies.notes[DROPPED_DUPLICATES] += 1

    def _give_request(self, url_id: int, link: Link) -> None:
        self._count_again("id = ?", url_id)
        sql = f"""UPDATE urls SET {_AFRESH}, plan = ?, rank = ?, etag = NULL, modified = NULL
                  WHERE id = ?"""
        # A plain request is written out too, so that a visit under way is seen to be out of date.
        self._db.execute(sql, link.request or "{}", link.rank, url_id)

    # Settling

    def settle(self, outcomes: Sequence[Outcome]) -> None:
        """Give each URL its fate, or its new place in the queue."""
        final = []
        again = []
        for outcome in outcomes:
            queued = outcome.queued
            host = urls.host_of(queued.url)
            self.tallies.count(host, Fate.QUEUED, "", -1)
            if outcome.counts:
                self.tallies.notes.update(outcome.counts)
            if outcome.fate == Fate.QUEUED:
                rank = queued.rank if outcome.rank is None else outcome.rank
                self.tallies.count(host, Fate.QUEUED, "", +1, rank + BEHIND * outcome.attempted)
                again.append(outcome)
                continue
            self.tallies.count(host, outcome.fate, outcome.kind, +1)
            seen = queued if outcome.digest is None else outcome
            verdict = (outcome.fate, outcome.kind, outcome.reason, outcome.status, outcome.pattern)
            final.append((queued.id, *verdict, seen.etag, seen.modified, seen.digest))
        self._db.bulk(
            "id BIGINT, fate TEXT, kind TEXT, reason TEXT, status BIGINT, pattern BIGINT, "
            "etag TEXT, modified TEXT, digest BIGINT",
            final,
            """UPDATE urls SET fate = r.fate, kind = r.kind, reason = r.reason, status = r.status,
                    etag = r.etag, modified = r.modified, digest = r.digest, pattern = r.pattern,
                    settled_at = ?, sent = 0, suspicion = 0
                FROM r WHERE urls.id = r.id""",
            clock.now(),
        )
        self._put_back(again)

    def _put_back(self, outcomes: list[Outcome]) -> None:
        self._db.bulk(
            "id BIGINT, used BIGINT, not_before FLOAT, rank BIGINT, pattern BIGINT",
            [
                (each.queued.id, int(each.attempted), each.not_before, each.rank, each.pattern)
                for each in outcomes
            ],
            f"""UPDATE urls SET attempts = attempts + used, not_before = r.not_before, sent = 0,
                    rank = COALESCE(r.rank, urls.rank) + used * {BEHIND},
                    pattern = COALESCE(r.pattern, urls.pattern)
                FROM r WHERE urls.id = r.id""",
        )
        failures = [(each.queued.id, each.reason) for each in outcomes if each.rank is None]
        sql = "INSERT INTO attempts SELECT id, ?, reason FROM r"
        self._db.bulk("id BIGINT, reason TEXT", failures, sql, clock.now())

    def give_fate(self, url_id: int, fate: Fate, kind: str, reason: str) -> None:
        sql = f"SELECT host, fate, kind FROM urls WHERE id = ?{self._db.for_update}"
        for host, old_fate, old_kind in self._db.execute(sql, url_id):
            self.tallies.count(host, old_fate, old_kind, -1)
            self.tallies.count(host, fate, kind, +1, FIRST)
        sql = "UPDATE urls SET fate = ?, kind = ?, reason = ? WHERE id = ?"
        self._db.execute(sql, fate.value, kind, reason, url_id)

    # Queueing again

    def requeue(self, condition: str, *params: object) -> int:
        """Queue again, with all their attempts, the URLs that meet an SQL condition.

        No other worker may be changing which URLs meet it. Otherwise use `requeue_beside_others`.
        """
        count = self._count_again(condition, *params)
        self._forget_bounces(condition, *params)
        sql = f"UPDATE urls SET {_AFRESH}, rank = {_FIRST_RANK} WHERE {condition}"
        self._db.execute(sql, *params)
        return count

    def requeue_beside_others(self, condition: str, *params: object) -> int:
        """The condition must not hold for a URL that has just been queued again."""
        sql = f"SELECT id FROM urls WHERE {condition} LIMIT {_MOST_LOCKED}{self._db.for_update}"
        count = 0
        while True:
            ids = [url_id for (url_id,) in self._db.execute(sql, *params)]
            if ids:
                count += self.requeue(among(ids))
            if len(ids) < _MOST_LOCKED:
                return count

    def reopen(self, host: str, pattern: int) -> None:
        """Put a pattern's URLs that were put off, or passed over, back in their places."""
        put_off = f"fate = 'queued' AND rank >= {LATE} AND rank < {BEHIND // 2}"
        which = f"host = ? AND pattern = ? AND ({put_off} OR fate = 'skipped' AND kind = ?)"
        self.requeue_beside_others(which, host, pattern, PASSED_OVER)

    def _count_again(self, condition: str, *params: object) -> int:
        sql = f"""SELECT host, fate, kind, count(*)
                  FROM (SELECT host, fate, kind FROM urls WHERE {condition}{self._db.for_update}) u
                  GROUP BY host, fate, kind"""
        groups = self._db.execute(sql, *params)
        for host, fate, kind, n in groups:
            self.tallies.count(host, fate, kind, -n)
            self.tallies.count(host, Fate.QUEUED, "", n, FIRST)
        return sum(group[3] for group in groups)

    def _forget_bounces(self, condition: str, *params: object) -> None:
        """Cut a URL's own visit out of its redirect chain, or its visits would add up to a loop."""
        sql = f"""SELECT id, url, plan FROM urls
                  WHERE ({condition}) AND replace(plan, url, '') <> plan"""
        for url_id, url, stored in self._db.execute(sql, *params):
            request = read_request(stored)
            if url in request.chain:
                chain = request.chain[: request.chain.index(url)]
                stored = msgspec.json.encode(msgspec.structs.replace(request, chain=chain)).decode()
                self._db.execute("UPDATE urls SET plan = ? WHERE id = ?", stored, url_id)

    # The scope

    def widen(self, host: str, seed_host: str) -> None:
        """A seed redirects to `host`, which joins the scope. It does not become trusted."""
        sql = """INSERT INTO hosts (name, seed)
                 SELECT ?, COALESCE((SELECT seed FROM hosts WHERE name = ?), ?)
                 WHERE NOT EXISTS (SELECT 1 FROM hosts WHERE name = ? AND seed IS NOT NULL)
                 ON CONFLICT (name) DO UPDATE SET seed = excluded.seed WHERE hosts.seed IS NULL
                 RETURNING 1"""
        if self._db.execute(sql, host, seed_host, seed_host, host):
            self.rejudge("host = ? AND kind = ?", host, OTHER_HOST)

    def admit_strays(self) -> bool:
        """Judge again the links that were skipped before their host had joined the scope."""
        sql = f"SELECT host FROM tallies WHERE kind = ? AND n > 0 AND {_is_the_jobs('host')}"
        strays = self._db.execute(sql, OTHER_HOST)
        for (host,) in strays:
            self.rejudge("host = ? AND kind = ?", host, OTHER_HOST)
        return bool(strays)

    def rejudge(self, condition: str, *params: object) -> None:
        """Put the queued or skipped URLs that meet an SQL condition before the scope again."""
        sql = f"SELECT id, fate, kind, url, depth, plan FROM urls WHERE {condition}"
        rows = self._db.execute(sql + self._db.for_update, *params)
        links = [
            self._scope.admit(url, depth, None, read_request(request))
            for *_, url, depth, request in rows
        ]
        changes = []
        for (url_id, fate, kind, *_), link in zip(rows, self.confine(links), strict=True):
            upheld = fate == Fate.SKIPPED and self._scope.upholds(kind, link)
            if not upheld and (fate != link.fate or kind != link.kind):
                self.tallies.count(link.host, fate, kind, -1)
                self.tallies.count(link.host, link.fate, link.kind, +1, FIRST)
                changes.append((url_id, link.fate, link.kind, link.reason))
        self._db.bulk(
            "id BIGINT, fate TEXT, kind TEXT, reason TEXT",
            changes,
            """UPDATE urls SET fate = r.fate, kind = r.kind, reason = r.reason
               FROM r WHERE urls.id = r.id""",
        )

    # Depth

    def promote(self, seeds: Sequence[Link]) -> None:
        """Make seeds of URLs that were known as links."""
        sql = """UPDATE urls SET depth = 0, parent = NULL FROM r
                 WHERE urls.host = r.host AND urls.key = r.key AND depth > 0 RETURNING id"""
        keys = [(link.host, link.key) for link in seeds]
        promoted = [url_id for (url_id,) in self._db.bulk("host TEXT, key BIGINT", keys, sql)]
        if promoted:
            self.rejudge(f"{among(promoted)} AND fate = 'skipped'")
            self.shorten(promoted)

    def shorten(self, parents: Sequence[int]) -> None:
        """Pass the depths of `parents` on to every page that they give a shorter way to."""
        while parents and self._scope.depth is not None:
            sql = """SELECT p.depth + step, p.id, c.id, c.kind
                     FROM r CROSS JOIN urls p CROSS JOIN links CROSS JOIN urls c
                     WHERE p.id = r.id AND links.parent = p.id AND c.id = child
                     AND p.depth + step < c.depth"""
            found = self._db.bulk("id BIGINT", [(parent,) for parent in parents], sql)
            longest_first = sorted(found, key=lambda way: -way[0])
            shortest = {way[2]: way for way in longest_first}
            self._db.bulk(
                "depth BIGINT, parent BIGINT, id BIGINT",
                list(shortest.values()),
                """UPDATE urls SET rank = rank + r.depth - urls.depth, depth = r.depth,
                   parent = r.parent FROM r WHERE urls.id = r.id AND r.depth < urls.depth""",
            )
            too_deep = [child for _, _, child, kind in shortest.values() if kind == TOO_DEEP]
            if too_deep:
                self.rejudge(f"{among(too_deep)} AND kind = ?", TOO_DEEP)
            parents = list(shortest)

    def _keep_ways(self, links: list[Link]) -> None:
        self._db.bulk(
            "parent BIGINT, host TEXT, key BIGINT, step BIGINT",
            [(link.parent, link.host, link.key, int(link.rank != FIRST)) for link in links],
            """INSERT INTO links SELECT r.parent, id, step FROM r CROSS JOIN urls
               WHERE urls.host = r.host AND urls.key = r.key
               ON CONFLICT (parent, child) DO NOTHING""",
        )
        self.shorten(list({link.parent for link in links if link.parent}))


def among(ids: Sequence[int]) -> str:
    """The SQL condition for some URLs. No URL has the id 0."""
    return f"id IN ({', '.join(map(str, ids or [0]))})"
