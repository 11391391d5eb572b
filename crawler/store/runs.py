"""Beginning a run: going on, starting over, refreshing, updating, or retrying what failed."""

from collections.abc import Iterator

import msgspec

from crawler import __version__
from crawler.errors import JobError
from crawler.job.model import Job
from crawler.job.scope import Scope
from crawler.model.request import Request, read_request
from crawler.schedule.suspicion import KILLS
from crawler.store import history, hosts, on_demand, records, thrift, updates
from crawler.store.database import Database
from crawler.store.digests import digest, file_digest
from crawler.store.queue import among, changing

_STEP = 5000  # stored requests in memory at once
_CRAWLED = ("urls", "attempts", "links", "tallies", "notes", "robots", "cookies", *records.CRAWLED)
_LASTING = "'version', 'name', 'id', 'epoch', 'revision', 'restarts', 'run'"  # names in meta


class Opening:
    """Brings a state to the start of a run. `code` are the source files that make the records."""

    def __init__(self, job: Job, scope: Scope, code: list[str]) -> None:
        self._job = job
        self._scope = scope
        # What a page that is done would have given otherwise, had these been different.
        self.recipe = {
            "[[extract]]": digest(job.extract),
            "args": digest(sorted(job.args.items())),
            "agent.purpose": digest(job.agent.purpose),
            "scope.follow_links": digest(job.scope.follow_links),
            "files.match": digest(job.files.match),
            "render.match": digest(job.render.match),
            "scope.requisites": digest(job.scope.requisites),
            "scope.check_external": digest(job.scope.check_external),
            "output.links": digest(bool(job.output.links)),
            "output.warc": digest(bool(job.output.warc)),
            "output.markdown": digest(bool(job.output.markdown)),
            "output.copies": digest(job.output.copies),
            "[markdown]": digest(job.markdown),
        }
        sources = sorted(file_digest(path) or "" for path in code)
        deaf_to_nofollow = sorted(host for host, site in job.sites.items() if not site.nofollow)
        # When this changes, a refresh cannot take a 304 for proof that a page gives what it gave.
        self._handling = digest(self.recipe, sources, deaf_to_nofollow, __version__)

    def open(self, db: Database, fresh: bool, refresh: bool, update: bool) -> None:
        """No other worker may be writing. Raises JobError if the job no longer fits its pages."""
        if fresh:
            _wipe(db)
        mended = db.get("handling") not in (None, self._handling)
        kind = self._kind_to_begin(db, refresh, update, mended)
        renewing = kind == history.REFRESH
        if not renewing:
            self._check_recipe(db)
        db.set("recipe", msgspec.json.encode(self.recipe).decode())
        db.set("settings", _for_questions(self._job))
        db.set("handling", "mixed" if mended and not renewing else self._handling)
        self._begin_run(db, kind or (history.REFRESH if refresh else history.CRAWL))
        hosts.begin_run(db)
        on_demand.begin_run(db, keeps_links=bool(self._job.output.links))
        with changing(db, self._scope) as queue:
            # The first half repeats the condition of an index, so that the index is used.
            queue.requeue("fate IN ('failed', 'held') AND fate = 'held'")
        if renewing:
            self._renew(db, mended)
        elif kind == history.UPDATE:
            _begin_round(db)
            with changing(db, self._scope) as queue:
                updates.begin(db, queue, self._job.changes.max_age)

    def _kind_to_begin(self, db: Database, refresh: bool, update: bool, mended: bool) -> str | None:
        """Whether to queue known URLs again: all of them, or those that an update chooses.

        A run that was cut short goes on, unless its pages would now give other records.
        """
        has_ended = db.get("ended") == "1"
        if not (refresh or update) or not (has_ended or db.get("generation")):
            return None
        if mended or (has_ended and self._changed_in_recipe(db)):
            return history.REFRESH
        if refresh:
            return history.REFRESH if has_ended or updates.is_latest(db) else None
        return history.UPDATE if has_ended or updates.is_stale(db) else None

    def _changed_in_recipe(self, db: Database) -> list[str]:
        stored = msgspec.json.decode(db.get("recipe") or "{}")
        return [name for name, now in self.recipe.items() if stored.get(name, now) != now]

    def _check_recipe(self, db: Database) -> None:
        changed = self._changed_in_recipe(db)
        any_done = "SELECT 1 FROM tallies WHERE host = '' AND fate = 'done' AND n > 0"
        if changed and db.value(any_done):
            raise JobError(
                f"{changed[0]} has changed, and the pages already done would not match it. Undo "
                "the change, start over with --fresh, use --refresh on a finished job or --replay "
                "on its WARC file, or run `crawler retry` to apply it only to failed and queued "
                "pages"
            )

    def _begin_run(self, db: Database, kind: str) -> None:
        history.begin(db, kind)
        # A plain run may find nothing to do, and must not push a real one out of the log.
        history.trim(db, self._job.changes.keep_runs + (1 if kind == history.CRAWL else 0))

    def _renew(self, db: Database, mended: bool) -> None:
        """Queue again every URL that may be asked for twice."""
        _begin_round(db)
        updates.make_way(db, mended)
        settled = "fate NOT IN ('queued', 'skipped')"
        if not mended:  # the same code would die of the same page
            settled += f" AND kind <> '{KILLS}'"
        for ids, requests in _stored_requests(db, settled):
            once = [url_id for url_id, each in requests if not each.repeatable or each.salt]
            requeue_within_scope(db, self._scope, f"{ids} AND {settled} AND NOT {among(once)}")
        if mended:  # a 304 would keep records that other fields or handlers made
            forget_validators(db)
            db.execute("DELETE FROM notes")


def forget_validators(db: Database) -> None:
    """Have each URL's next visit bring its body, and no 304."""
    sql = "UPDATE urls SET etag = NULL, modified = NULL"
    db.execute(f"{sql} WHERE etag IS NOT NULL OR modified IS NOT NULL")


def _begin_round(db: Database) -> None:
    """What a refresh and an update share."""
    db.bump("generation")
    db.execute("UPDATE robots SET life = 0")
    db.execute("DELETE FROM notes WHERE name LIKE ? OR name LIKE ?", "count:%", "run:%")


def _for_questions(job: Job) -> str:
    """The settings that `why` needs when there is no job file, less any regular expressions."""
    scope = msgspec.structs.asdict(job.scope)
    for name, value in scope.items():
        if isinstance(value, list):
            scope[name] = [each for each in value if isinstance(each, str)]
    return msgspec.json.encode({"agent": job.agent, "scope": scope}).decode()


def _wipe(db: Database) -> None:
    """Forget the crawl. What the sites asked for stays, and so does which files are the job's."""
    for table in (*_CRAWLED, *updates.CRAWLED, *on_demand.CRAWLED):
        db.execute(f"DELETE FROM {table}")
    db.execute(f"DELETE FROM meta WHERE name NOT IN ({_LASTING})")
    hosts.forget_crawl(db)
    thrift.wipe(db)
    db.bump("revision")
    db.bump("restarts")


def retry_failed(db: Database, scope: Scope) -> int:
    """Queue the failed URLs again, for handlers and fields that may have been mended since."""
    db.execute("DELETE FROM meta WHERE name = 'recipe'")
    failed = "(fate = 'failed' OR (fate = 'sitemap' AND kind <> ''))"
    count = 0
    for ids, requests in _stored_requests(db, f"{failed} AND parent IS NOT NULL"):
        # A login starts again from its form: its own request holds the old password and token.
        logins = among(
            [url_id for url_id, each in requests if each.login_page and not each.repeatable]
        )
        forms = f"id IN (SELECT parent FROM urls WHERE {logins}) AND fate <> 'queued'"
        count += requeue_within_scope(db, scope, f"{ids} AND {failed} AND NOT {logins}")
        count += requeue_within_scope(db, scope, forms)
    return count


def requeue_within_scope(db: Database, scope: Scope, condition: str) -> int:
    """Queue settled URLs again. The scope may have narrowed, so it judges them before any goes."""
    with changing(db, scope) as queue:
        count = queue.requeue(condition)
    if count:
        db.execute("DELETE FROM meta WHERE name = 'bounds'")
    return count


def _stored_requests(
    db: Database, condition: str
) -> Iterator[tuple[str, list[tuple[int, Request]]]]:
    """Go through all URLs in steps.

    Each step is a range of ids, as an SQL condition, with the id and the request of those in it
    that meet `condition` and are no plain GET.
    """
    sql = f"""SELECT id, plan FROM urls WHERE id > ? AND plan IS NOT NULL AND {condition}
              ORDER BY id LIMIT {_STEP}"""
    after = 0
    while rows := db.execute(sql, after):
        last = rows[-1][0]
        requests = [(url_id, read_request(stored)) for url_id, stored in rows]
        yield f"id > {after} AND id <= {last}", requests
        after = last
    yield f"id > {after}", []
