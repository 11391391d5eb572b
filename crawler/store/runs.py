"""Beginning a run: going on, starting over, refreshing, or retrying what failed."""

import msgspec

from crawler.errors import JobError
from crawler.job.model import Job
from crawler.job.scope import Scope
from crawler.store import hosts
from crawler.store.database import Database
from crawler.store.digests import digest, file_digest
from crawler.store.queue import changing

_REPEATABLE = (
    """(plan IS NULL OR plan NOT LIKE '%"repeatable":false%' AND plan NOT LIKE '%"salt":%')"""
)


class Opening:
    def __init__(self, job: Job, scope: Scope, code: list[str]) -> None:
        self._job = job
        self._scope = scope
        wanted = job.scope
        # What a page that is done would have given otherwise, had these been different.
        self.recipe = {
            "[[extract]]": digest(job.extract),
            "agent.purpose": digest(job.agent.purpose),
            "scope.follow_links": digest(wanted.follow_links),
            "files.match": digest(job.files.match),
            "render.match": digest(job.render.match),
            "output.warc": digest(bool(job.output.warc)),
        }
        self._handling = digest(self.recipe, [file_digest(path) for path in code])

    def open(self, db: Database, fresh: bool, refresh: bool) -> None:
        if fresh:
            _wipe(db)
        renewing = refresh and db.get("ended") == "1"  # a refresh that was cut short goes on
        stored = msgspec.json.decode(db.get("recipe") or "{}")
        changed = [
            name for name, digest in self.recipe.items() if stored.get(name, digest) != digest
        ]
        if (
            changed
            and not renewing
            and db.value("SELECT 1 FROM tallies WHERE host = '' AND fate = 'done' AND n > 0")
        ):
            raise JobError(
                f"{changed[0]} has changed, and the pages already done would not match it. Undo the change, start over "
                "with --fresh, use --refresh on a finished job or --replay on its WARC file, or run `crawler retry` to "
                "apply it only to failed and queued pages"
            )
        db.set("recipe", msgspec.json.encode(self.recipe).decode())
        db.set("settings", _for_questions(self._job))
        db.set("ended", 0)
        hosts.begin_run(db)
        with changing(db, self._scope) as queue:
            queue.requeue("fate IN ('failed', 'held') AND fate = 'held'")
        db.set(
            "handling", self._handling if db.get("handling") in (None, self._handling) else "mixed"
        )
        if renewing:
            db.bump("generation")
            requeue_within_scope(
                db, self._scope, f"fate NOT IN ('queued', 'skipped') AND {_REPEATABLE}"
            )
            db.execute("UPDATE urls SET change = NULL WHERE change IS NOT NULL")
            db.execute("UPDATE hosts SET repeats = 0 WHERE repeats > 0")
            db.execute("UPDATE robots SET life = 0")
            if (
                db.get("handling") == "mixed"
            ):  # a 304 would keep records that other fields or handlers made
                db.execute("UPDATE urls SET etag = NULL, modified = NULL")
                db.execute("DELETE FROM notes")
                db.set("handling", self._handling)


def _for_questions(job: Job) -> str:
    """The settings that `why` needs when there is no job file. Regular expressions cannot be kept."""
    scope = msgspec.structs.asdict(job.scope)
    for name in ("include", "exclude"):
        scope[name] = [pattern for pattern in scope[name] if isinstance(pattern, str)]
    return msgspec.json.encode({"agent": job.agent, "scope": scope}).decode()


def _wipe(db: Database) -> None:
    """Forget the crawl. What the sites asked for stays, and so does the knowledge of which files are the job's."""
    for table in (
        "urls",
        "attempts",
        "links",
        "tallies",
        "notes",
        "robots",
        "cookies",
        "records",
        "captures",
    ):
        db.execute(f"DELETE FROM {table}")
    db.execute(
        "DELETE FROM meta WHERE name NOT IN ('version', 'name', 'id', 'epoch', 'revision', 'restarts')"
    )
    hosts.forget_crawl(db)
    db.bump("revision")
    db.bump("restarts")


def retry_failed(db: Database, scope: Scope) -> int:
    """Queue the failed URLs again, for handlers and fields that may have been mended since."""
    db.execute("DELETE FROM meta WHERE name = 'recipe'")
    failed = "(fate = 'failed' OR (fate = 'sitemap' AND kind <> ''))"
    # A login starts again from its form, because the stored request holds the old password and an old token.
    logins = f"""{failed} AND parent IS NOT NULL AND COALESCE(plan, '') LIKE '%"repeatable":false%"login_page":%'"""
    forms = f"id IN (SELECT parent FROM urls WHERE {logins}) AND fate <> 'queued'"
    return sum(
        requeue_within_scope(db, scope, which) for which in (f"{failed} AND NOT ({logins})", forms)
    )


def requeue_within_scope(db: Database, scope: Scope, condition: str) -> int:
    """The scope may have narrowed since these URLs were settled, so it judges the queue again before any is sent."""
    with changing(db, scope) as queue:
        if count := queue.requeue(condition):
            db.execute("DELETE FROM meta WHERE name = 'bounds'")
    return count
