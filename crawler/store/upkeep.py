"""Bringing a state in line with its job before a run: seeds, changed settings, --fresh, --refresh and retry."""

import logging
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from crawler.job.model import Job
from crawler.job.scope import Scope
from crawler.job.seeds import read_seeds
from crawler.model import urls
from crawler.model.fate import Fate
from crawler.model.request import PLAIN, Request, read_request
from crawler.store.database import Database
from crawler.store.digests import digest, file_digest
from crawler.store.queue import OTHER_HOST, changing
from crawler.store.runs import Opening, requeue_within_scope

DUPLICATE = "duplicate"
_STEP = 10_000  # rows in one transaction, so that memory stays flat and other work goes on
_MOST_COMPLAINTS = 100
log = logging.getLogger("crawler")


class Upkeep:
    """Each step can be cut short and run again, because its fingerprint is stored only when it is complete."""

    def __init__(self, db: Database, job: Job, scope: Scope, code: list[str]) -> None:
        self._db, self._job, self._scope = db, job, scope
        self._complaints = 0
        wanted = job.scope
        self._seeds = digest(job.seeds, file_digest(job.seeds_file), wanted.sitemaps)
        self._bounds = digest(
            self._seeds, wanted.hosts, wanted.include, wanted.exclude, wanted.depth
        )
        self._params = digest(wanted.ignore_params)
        local_rules = {host: file_digest(site.robots) for host, site in job.sites.items()}
        self._gate = digest(
            job.agent.tokens, local_rules, job.network.allow_private, wanted.hosts, self._seeds
        )
        self._opening = Opening(job, scope, code)
        self._access = digest(
            job.network.headers, job.network.proxy, [site.headers for site in job.sites.values()]
        )
        pace = (
            job.politeness,
            {host: (site.delay, site.per_host) for host, site in job.sites.items()},
        )
        limits = job.limits.pages, job.limits.pages_per_host
        self.fingerprint = digest(
            self._bounds, self._params, self._gate, self._opening.recipe, pace, limits
        )

    def prepare(self, fresh: bool, refresh: bool) -> None:
        db = self._db
        if self._job.seeds_file and db.read(Database.get, "seeds") != self._seeds:
            next(
                read_seeds(Path(self._job.seeds_file), lambda _: None), None
            )  # fail before anything is changed
        db.write(self._opening.open, fresh, refresh)
        is_new = not db.read(Database.value, "SELECT max(id) FROM urls")
        steps = (
            ("params", self._params, self._rekey),
            ("seeds", self._seeds, lambda: self._add_seeds(is_new)),
            # A robots.txt that was denied to us may be readable with other credentials.
            (
                "access",
                self._access,
                lambda: db.write(type(db).execute, "DELETE FROM robots WHERE body = ''"),
            ),
            (
                "gate",
                self._gate,
                lambda: db.write(requeue_within_scope, self._scope, "fate = 'refused'"),
            ),
            ("bounds", self._bounds, self._rejudge),
        )
        for name, fingerprint, step in steps:
            if db.read(Database.get, name) != fingerprint:
                if name == "seeds" or not is_new:
                    step()
                db.write(Database.set, name, fingerprint)

    def add_seeds(self, db: Database, seeds: list[tuple[str, Request]]) -> None:
        """Seeds that the program adds on each run, beside the job's."""
        self._add_some(db, seeds, is_new=False)
        with changing(db, self._scope) as queue:
            for host in {urls.host_of(url) for url, _ in seeds}:
                queue.rejudge("host = ? AND kind = ?", host, OTHER_HOST)

    def _read_seeds(self) -> Iterator[str]:
        yield from self._job.seeds
        if self._job.seeds_file:
            yield from read_seeds(Path(self._job.seeds_file), self._complain)

    def _complain(self, complaint: str) -> None:
        self._complaints += 1
        if self._complaints <= _MOST_COMPLAINTS:
            log.warning("%s; skipped", complaint)

    def _add_seeds(self, is_new: bool) -> None:
        db, seeds = self._db, self._read_seeds()
        db.write(type(db).execute, "UPDATE hosts SET seed = NULL WHERE seed = name")
        while some := list(islice(seeds, _STEP)):
            db.write(self._add_some, [(seed, PLAIN) for seed in some], is_new)
        if self._complaints > _MOST_COMPLAINTS:
            log.warning(
                "%d more lines of the seeds file were skipped", self._complaints - _MOST_COMPLAINTS
            )
        sql = """UPDATE hosts SET seed = NULL WHERE seed <> name
                 AND NOT EXISTS (SELECT 1 FROM hosts s WHERE s.name = hosts.seed AND s.seed = s.name)"""
        db.write(type(db).execute, sql)

    def _add_some(self, db: Database, seeds: list[tuple[str, Request]], is_new: bool) -> None:
        links = [self._scope.admit(url, 0, None, request) for url, request in seeds]
        if self._job.scope.sitemaps:
            origins = dict.fromkeys(urls.origin_of(url) for url, _ in seeds)
            links += map(self._scope.survey, origins)
        db.bulk(
            "name TEXT",
            [(host,) for host in dict.fromkeys(link.host for link in links)],
            """INSERT INTO hosts (name, seed) SELECT name, name FROM r WHERE true
               ON CONFLICT (name) DO UPDATE SET seed = excluded.seed""",
        )
        with changing(db, self._scope) as queue:
            queue.add(links)
            if not is_new:
                sql = """UPDATE urls SET depth = 0, parent = NULL FROM r
                         WHERE urls.host = r.host AND urls.key = r.key AND depth > 0 RETURNING id"""
                promoted = db.bulk(
                    "host TEXT, key BIGINT", [(link.host, link.key) for link in links], sql
                )
                queue.shorten([url_id for (url_id,) in promoted])

    def _ranges(self) -> Iterator[tuple[int, int]]:
        last = self._db.read(Database.value, "SELECT max(id) FROM urls") or 0
        return ((start, start + _STEP) for start in range(0, last, _STEP))

    def _rejudge(self) -> None:
        def rejudge_some(db: Database, ids: tuple[int, int]) -> None:
            with changing(db, self._scope) as queue:
                queue.rejudge(
                    "id > ? AND id <= ? AND fate IN ('queued', 'skipped') AND kind <> ?",
                    *ids,
                    DUPLICATE,
                )

        for ids in self._ranges():
            self._db.write(rejudge_some, ids)

    def _rekey(self) -> None:
        for ids in self._ranges():
            self._db.write(self._rekey_some, ids)

    def _rekey_some(self, db: Database, ids: tuple[int, int]) -> None:
        """Apply scope.ignore_params to stored URLs. Of those that become the same, the first stays."""
        sql = "SELECT id, host, key, url, plan, fate, kind FROM urls WHERE id > ? AND id <= ? AND url LIKE ? ORDER BY id"
        with changing(db, self._scope) as queue:
            for url_id, host, stored_key, url, request, fate, kind in db.execute(sql, *ids, "%?%"):
                key = self._scope.key(url, read_request(request))
                twin = db.value(
                    "SELECT url FROM urls WHERE host = ? AND key = ? AND id <> ?", host, key, url_id
                )
                if not twin and key != stored_key:
                    db.execute("UPDATE urls SET key = ? WHERE id = ?", key, url_id)
                if not twin and kind == DUPLICATE:
                    queue.rejudge("id = ?", url_id)
                if twin and fate in (Fate.QUEUED, Fate.SKIPPED):
                    queue.count(host, fate, kind, -1)
                    queue.count(host, Fate.SKIPPED, DUPLICATE, +1)
                    reason = f"under scope.ignore_params it is the same as {twin}"
                    sql = "UPDATE urls SET fate = 'skipped', kind = ?, reason = ? WHERE id = ?"
                    db.execute(sql, DUPLICATE, reason, url_id)
