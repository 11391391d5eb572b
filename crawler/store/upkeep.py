"""Bringing a state in line with its job before a run: its seeds, and settings that have changed."""

from collections.abc import Callable, Iterator

from crawler.job.model import Job
from crawler.job.scope import Scope
from crawler.model.fate import Fate
from crawler.model.request import read_request
from crawler.store import on_demand
from crawler.store.database import Database
from crawler.store.digests import digest, file_digest
from crawler.store.queue import Queue, changing
from crawler.store.runs import Opening, requeue_within_scope
from crawler.store.seeding import UNFINISHED, Seeding

DUPLICATE = "duplicate"
_STEP = 10_000  # rows in one transaction, so that memory stays flat and other work goes on


class Upkeep:
    """Each step can be cut short and run again: its digest is stored only when it is complete."""

    def __init__(self, db: Database, job: Job, scope: Scope, code: list[str]) -> None:
        """`code` are the source files that make the records."""
        self.seeding = Seeding(db, job, scope)
        self._db = db
        self._scope = scope
        self._opening = Opening(job, scope, code)

        wanted = job.scope
        seeds = self.seeding.sketch
        patterns = [wanted.include, wanted.exclude, wanted.sitemap_include, wanted.sitemap_exclude]
        local_rules = {host: file_digest(site.robots) for host, site in job.sites.items()}
        site_headers = [site.headers for site in job.sites.values()]
        self._params = digest(scope.key_settings)
        self._access = digest(job.network.headers, job.network.proxy, site_headers)
        self._gate = digest(
            job.agent.tokens, local_rules, job.network.allow_private, wanted.hosts, seeds
        )
        self._bounds = digest(seeds, wanted.hosts, patterns, wanted.depth, scope.thrift_settings)

        site_paces = {host: (site.delay, site.per_host) for host, site in job.sites.items()}
        limits = [job.politeness, site_paces, job.limits.pages, job.limits.pages_per_host]
        #: What the workers of one job must agree on.
        self.fingerprint = digest(
            self._bounds, self._params, self._gate, self._opening.recipe, limits
        )

    def prepare(self, worker: int, fresh: bool, refresh: bool, update: bool) -> None:
        """No other worker may be crawling."""
        db = self._db
        self.seeding.check_file()  # before anything is changed
        db.write_alone(self._opening.open, fresh, refresh, update)
        if fresh:
            db.compact()
        is_new = not db.read(Database.value, "SELECT max(id) FROM urls")
        self._if_changed("params", self._params, self._rekey, is_new)
        self._bring_seeds_up_to_date(worker, is_new)
        self._if_changed("access", self._access, self._forget_denials, is_new)
        self._if_changed("gate", self._gate, self._requeue_refused, is_new)
        self._if_changed("bounds", self._bounds, self._rejudge, is_new)

    def _if_changed(self, name: str, now: str, step: Callable[[], None], is_new: bool) -> None:
        if not is_new and self._db.read(Database.get, name) == now:
            return
        if not is_new:
            step()
        self._db.write(Database.set, name, now)

    def _bring_seeds_up_to_date(self, worker: int, is_new: bool) -> None:
        db = self._db
        seeding = self.seeding
        if is_new:
            db.write(Database.set, "sketch", seeding.sketch)
            seeding.begin(worker)
            return
        if db.read(Database.get, UNFINISHED) and db.read(Database.get, "sketch") == seeding.sketch:
            return  # the list is streamed on from where it stopped
        if db.read(Database.get, "seeds") != seeding.exact_digest():
            # The sketch may have missed the change, so the steps that rest on it must run.
            db.write(type(db).execute, "DELETE FROM meta WHERE name IN ('gate', 'bounds')")
            seeding.replace()

    def _forget_denials(self) -> None:
        """A robots.txt that was denied to us may be readable with other credentials."""
        self._db.write(type(self._db).execute, "DELETE FROM robots WHERE body = ''")

    def _requeue_refused(self) -> None:
        self._db.write_alone(requeue_within_scope, self._scope, "fate = 'refused'")

    def _rejudge(self) -> None:
        which = "id > ? AND id <= ? AND fate IN ('queued', 'skipped') AND kind <> ?"

        def rejudge_some(db: Database, after: int) -> None:
            with changing(db, self._scope) as queue:
                queue.rejudge(which, after, after + _STEP, DUPLICATE)

        for after in self._steps():
            self._db.write(rejudge_some, after)

    def _rekey(self) -> None:
        """Work out again which URLs are the same. Of those that have become so, the first stays."""
        sql = """SELECT id, host, key, url, plan, fate, kind, digest FROM urls
                 WHERE id > ? AND id <= ? AND (url LIKE ? OR url LIKE ? OR url LIKE ?)
                 ORDER BY id"""

        def rekey_some(db: Database, after: int) -> None:
            rows = db.execute(sql, after, after + _STEP, "%?%", "%;%", "%(S(%")
            with changing(db, self._scope) as queue:
                for url_id, host, old_key, url, request, fate, kind, content in rows:
                    key = self._scope.key(url, read_request(request))
                    if key != old_key or kind == DUPLICATE:
                        # One that has been fetched has records, which must be kept current.
                        is_spare = fate in (Fate.QUEUED, Fate.SKIPPED) and content is None
                        _give_key(db, queue, url_id, host, key, kind, is_spare)

        for after in self._steps():
            self._db.write(rekey_some, after)
        if self._db.read(on_demand.has_links):
            from crawler.store import links

            for after in self._steps():
                self._db.write(links.rekey, after, after + _STEP, self._scope.key)

    def _steps(self) -> Iterator[int]:
        last = self._db.read(Database.value, "SELECT max(id) FROM urls") or 0
        return iter(range(0, last, _STEP))


def _give_key(
    db: Database, queue: Queue, url_id: int, host: str, key: int, kind: str, is_spare: bool
) -> None:
    twin = db.value(
        "SELECT url FROM urls WHERE host = ? AND key = ? AND id <> ?", host, key, url_id
    )
    if twin is None:
        db.execute("UPDATE urls SET key = ? WHERE id = ?", key, url_id)
        if kind == DUPLICATE:
            queue.rejudge("id = ?", url_id)
    elif is_spare:
        reason = f"less its ignored parameters, it is the same as {twin}"
        queue.give_fate(url_id, Fate.SKIPPED, DUPLICATE, reason)
