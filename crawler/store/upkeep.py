"""Bringing a state in line with its job before a run: seeds, changed settings, --fresh, --refresh and retry."""

import hashlib
import logging
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import msgspec

from crawler import urls
from crawler.errors import JobError
from crawler.job.model import Job
from crawler.job.seeds import read_seeds
from crawler.request import PLAIN, Fate, Plan, read_plan
from crawler.scope import Scope
from crawler.store.database import Database
from crawler.store.queue import OTHER_HOST, changing

DUPLICATE = "duplicate"
_STEP = 10_000  # rows in one transaction, so that memory stays flat and other work goes on
_MOST_COMPLAINTS = 100
_REPEATABLE = """(plan IS NULL OR plan NOT LIKE '%"repeatable":false%' AND plan NOT LIKE '%"salt":%')"""
log = logging.getLogger("crawler")


def _digest(*values: object) -> str:
    return hashlib.sha256(msgspec.json.encode(values, enc_hook=repr)).hexdigest()[:24]


def _file_digest(path: str | None) -> str | None:
    if not path:
        return None
    with Path(path).open("rb") as file:
        return hashlib.file_digest(file, "sha1").hexdigest()


class Upkeep:
    """Each step can be cut short and run again, because its fingerprint is stored only when it is complete."""

    def __init__(self, db: Database, job: Job, scope: Scope, code: list[str]) -> None:
        self._db, self._job, self._scope = db, job, scope
        self._complaints = 0
        wanted = job.scope
        self._seeds = _digest(job.seeds, _file_digest(job.seeds_file), wanted.sitemaps)
        self._bounds = _digest(self._seeds, wanted.hosts, wanted.include, wanted.exclude, wanted.depth)
        self._params = _digest(wanted.ignore_params)
        local_rules = {host: _file_digest(site.robots) for host, site in job.sites.items()}
        self._gate = _digest(job.agent.tokens, local_rules, job.network.allow_private, wanted.hosts, self._seeds)
        # What a page that is done would have given otherwise, had these been different.
        self._recipe = {
            "[[extract]]": _digest(job.extract),
            "agent.purpose": _digest(job.agent.purpose),
            "scope.follow_links": _digest(wanted.follow_links),
            "files.match": _digest(job.files.match),
            "render.match": _digest(job.render.match),
            "output.warc": _digest(bool(job.output.warc)),
        }
        self._handling = _digest(self._recipe, [_file_digest(path) for path in code])
        self._access = _digest(job.network.headers, job.network.proxy, [site.headers for site in job.sites.values()])
        pace = job.politeness, {host: (site.delay, site.per_host) for host, site in job.sites.items()}
        limits = job.limits.pages, job.limits.pages_per_host
        self.fingerprint = _digest(self._bounds, self._params, self._gate, self._recipe, pace, limits)

    def prepare(self, fresh: bool, refresh: bool) -> None:
        db = self._db
        if self._job.seeds_file and db.read(Database.get, "seeds") != self._seeds:
            next(read_seeds(Path(self._job.seeds_file), lambda _: None), None)  # fail before anything is changed
        db.write(self._open, fresh, refresh)
        is_new = not db.read(Database.value, "SELECT max(id) FROM urls")
        steps = (
            ("params", self._params, self._rekey),
            ("seeds", self._seeds, lambda: self._add_seeds(is_new)),
            # A robots.txt that was denied to us may be readable with other credentials.
            ("access", self._access, lambda: db.write(type(db).execute, "DELETE FROM robots WHERE body = ''")),
            ("gate", self._gate, lambda: db.write(_requeue_within_scope, self._scope, "fate = 'refused'")),
            ("bounds", self._bounds, self._rejudge),
        )
        for name, fingerprint, step in steps:
            if db.read(Database.get, name) != fingerprint:
                if name == "seeds" or not is_new:
                    step()
                db.write(Database.set, name, fingerprint)

    def add_seeds(self, db: Database, seeds: list[tuple[str, Plan]]) -> None:
        """Seeds that the program adds on each run, beside the job's."""
        self._add_some(db, seeds, is_new=False)
        with changing(db, self._scope) as queue:
            for host in {urls.host_of(url) for url, _ in seeds}:
                queue.rejudge("host = ? AND kind = ?", host, OTHER_HOST)

    def _open(self, db: Database, fresh: bool, refresh: bool) -> None:
        if fresh:
            _wipe(db)
        renewing = refresh and db.get("ended") == "1"  # a refresh that was cut short goes on
        stored = msgspec.json.decode(db.get("recipe") or "{}")
        changed = [name for name, digest in self._recipe.items() if stored.get(name, digest) != digest]
        if changed and not renewing and db.value("SELECT 1 FROM tallies WHERE host = '' AND fate = 'done' AND n > 0"):
            raise JobError(
                f"{changed[0]} has changed, and the pages already done would not match it. Undo the change, start over "
                "with --fresh, use --refresh on a finished job or --replay on its WARC file, or run `crawler retry` to "
                "apply it only to failed and queued pages"
            )
        db.set("recipe", msgspec.json.encode(self._recipe).decode())
        db.set("settings", _for_questions(self._job))
        db.set("ended", 0)
        db.execute("UPDATE hosts SET parked = NULL, troubled = 0, wake = 0 WHERE parked IS NOT NULL OR wake > 0")
        with changing(db, self._scope) as queue:
            queue.requeue("fate IN ('failed', 'held') AND fate = 'held'")
        db.set("handling", self._handling if db.get("handling") in (None, self._handling) else "mixed")
        if renewing:
            db.bump("generation")
            _requeue_within_scope(db, self._scope, f"fate NOT IN ('queued', 'skipped') AND {_REPEATABLE}")
            db.execute("UPDATE urls SET change = NULL WHERE change IS NOT NULL")
            db.execute("UPDATE hosts SET repeats = 0 WHERE repeats > 0")
            db.execute("UPDATE robots SET life = 0")
            if db.get("handling") == "mixed":  # a 304 would keep records that other fields or handlers made
                db.execute("UPDATE urls SET etag = NULL, modified = NULL")
                db.execute("DELETE FROM notes")
                db.set("handling", self._handling)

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
            log.warning("%d more lines of the seeds file were skipped", self._complaints - _MOST_COMPLAINTS)
        sql = """UPDATE hosts SET seed = NULL WHERE seed <> name
                 AND NOT EXISTS (SELECT 1 FROM hosts s WHERE s.name = hosts.seed AND s.seed = s.name)"""
        db.write(type(db).execute, sql)

    def _add_some(self, db: Database, seeds: list[tuple[str, Plan]], is_new: bool) -> None:
        links = [self._scope.admit(url, 0, None, plan) for url, plan in seeds]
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
                promoted = db.bulk("host TEXT, key BIGINT", [(link.host, link.key) for link in links], sql)
                queue.shorten([url_id for (url_id,) in promoted])

    def _ranges(self) -> Iterator[tuple[int, int]]:
        last = self._db.read(Database.value, "SELECT max(id) FROM urls") or 0
        return ((start, start + _STEP) for start in range(0, last, _STEP))

    def _rejudge(self) -> None:
        def rejudge_some(db: Database, ids: tuple[int, int]) -> None:
            with changing(db, self._scope) as queue:
                queue.rejudge("id > ? AND id <= ? AND fate IN ('queued', 'skipped') AND kind <> ?", *ids, DUPLICATE)

        for ids in self._ranges():
            self._db.write(rejudge_some, ids)

    def _rekey(self) -> None:
        for ids in self._ranges():
            self._db.write(self._rekey_some, ids)

    def _rekey_some(self, db: Database, ids: tuple[int, int]) -> None:
        """Apply scope.ignore_params to stored URLs. Of those that become the same, the first stays."""
        sql = (
            "SELECT id, host, key, url, plan, fate, kind FROM urls WHERE id > ? AND id <= ? AND url LIKE ? ORDER BY id"
        )
        with changing(db, self._scope) as queue:
            for url_id, host, stored_key, url, plan, fate, kind in db.execute(sql, *ids, "%?%"):
                key = self._scope.key(url, read_plan(plan))
                twin = db.value("SELECT url FROM urls WHERE host = ? AND key = ? AND id <> ?", host, key, url_id)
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


def _for_questions(job: Job) -> str:
    """The settings that `why` needs when there is no job file. Regular expressions cannot be kept."""
    scope = msgspec.structs.asdict(job.scope)
    for name in ("include", "exclude"):
        scope[name] = [pattern for pattern in scope[name] if isinstance(pattern, str)]
    return msgspec.json.encode({"agent": job.agent, "scope": scope}).decode()


def _wipe(db: Database) -> None:
    """Forget the crawl. What the sites asked for stays, and so does the knowledge of which files are the job's."""
    for table in ("urls", "attempts", "links", "tallies", "notes", "robots", "cookies", "records", "captures"):
        db.execute(f"DELETE FROM {table}")
    db.execute("DELETE FROM meta WHERE name NOT IN ('version', 'name', 'id', 'epoch', 'revision', 'restarts')")
    db.execute("DELETE FROM hosts WHERE rest = 0 AND paused_until = 0 AND holder IS NULL")
    db.execute("UPDATE hosts SET seed = NULL, crawled = 0, queued = 0, news = NULL, least_gap = NULL, repeats = 0")
    db.bump("revision")
    db.bump("restarts")


def retry_failed(db: Database, scope: Scope) -> int:
    """Queue the failed URLs again, for handlers and fields that may have been mended since."""
    db.execute("DELETE FROM meta WHERE name = 'recipe'")
    failed = "(fate = 'failed' OR (fate = 'sitemap' AND kind <> ''))"
    # A login starts again from its form, because the stored request holds the old password and an old token.
    logins = f"""{failed} AND parent IS NOT NULL AND COALESCE(plan, '') LIKE '%"repeatable":false%"login_page":%'"""
    forms = f"id IN (SELECT parent FROM urls WHERE {logins}) AND fate <> 'queued'"
    return sum(_requeue_within_scope(db, scope, which) for which in (f"{failed} AND NOT ({logins})", forms))


def _requeue_within_scope(db: Database, scope: Scope, condition: str) -> int:
    """The scope may have narrowed since these URLs were settled, so it judges the queue again before any is sent."""
    with changing(db, scope) as queue:
        if count := queue.requeue(condition):
            db.execute("DELETE FROM meta WHERE name = 'bounds'")
    return count
