"""The tables. Times are seconds since 1970; flags are 0 or 1."""

import uuid

from crawler.errors import JobError, StateError
from crawler.store import on_demand, records, thrift, updates
from crawler.store.database import Database
from crawler.support import clock

VERSION = 2
_STILL_RUNNING = 1.0  # seconds; a running worker beats several times as often

_TABLES = """
CREATE TABLE meta (name TEXT PRIMARY KEY, value TEXT NOT NULL);

-- Every URL ever seen, with its fate. The queue is the rows whose fate is 'queued'.
CREATE TABLE urls (
    id {serial},
    host TEXT NOT NULL,
    key BIGINT NOT NULL,                -- a hash of the method, URL and body
    url TEXT NOT NULL,
    depth BIGINT NOT NULL,
    parent BIGINT,                      -- the URL that led here
    rank BIGINT NOT NULL,
    fate TEXT NOT NULL,
    kind TEXT NOT NULL,
    reason TEXT NOT NULL,
    plan TEXT,                          -- a Request as JSON, unless it is a plain GET
    attempts BIGINT NOT NULL DEFAULT 0,
    not_before FLOAT NOT NULL DEFAULT 0,
    sent BIGINT NOT NULL DEFAULT 0,     -- an unrepeatable request is about to leave, or has left
    status BIGINT,
    settled_at FLOAT,
    etag TEXT,
    modified TEXT,
    digest BIGINT,
    pattern BIGINT,                     -- of URLs, if thrift has put it off or passed it over
    suspicion BIGINT NOT NULL DEFAULT 0 -- rises when a process dies over it
);
CREATE UNIQUE INDEX urls_seen ON urls (host, key);
CREATE INDEX urls_queue ON urls (host, rank, id) WHERE fate = 'queued';
CREATE INDEX urls_trouble ON urls (fate, kind) WHERE fate IN ('failed', 'held');

-- Attempts that failed, and were or will be followed by another.
CREATE TABLE attempts (url BIGINT NOT NULL, at FLOAT NOT NULL, reason TEXT NOT NULL);
CREATE INDEX attempts_url ON attempts (url);

-- Kept only under scope.depth, where a shorter way must reach a page's descendants too.
CREATE TABLE links (
    parent BIGINT, child BIGINT, step BIGINT NOT NULL, PRIMARY KEY (parent, child)
);

-- URLs by fate, so that nothing has to count them. The host '' holds the totals.
CREATE TABLE tallies (
    host TEXT, fate TEXT, kind TEXT, n BIGINT NOT NULL, PRIMARY KEY (host, fate, kind)
);
CREATE TABLE notes (name TEXT PRIMARY KEY, n BIGINT NOT NULL);

CREATE TABLE hosts (
    name TEXT PRIMARY KEY,
    seed TEXT,                          -- the seed's host: itself, or one that redirects to it
    crawled BIGINT NOT NULL DEFAULT 0,  -- URLs have been queued for it
    queued BIGINT NOT NULL DEFAULT 0,
    news BIGINT,                        -- the best rank queued since its owner last looked
    owner BIGINT,                       -- the worker that works its URLs
    holder BIGINT,                      -- the worker with its lease, who alone may contact it
    wanted BIGINT,                      -- the worker that gets the lease next
    rest BIGINT NOT NULL DEFAULT 0,     -- its next holder must first wait one full delay
    wake FLOAT NOT NULL DEFAULT 0,      -- not worth owning before this time
    paused_until FLOAT NOT NULL DEFAULT 0,
    asked FLOAT NOT NULL DEFAULT 0,     -- Crawl-delay or Request-rate
    asked_by TEXT NOT NULL DEFAULT '',  -- the origin whose robots.txt asks for that
    required_gap FLOAT,
    least_gap FLOAT,
    waiting TEXT NOT NULL DEFAULT '',
    parked TEXT,
    troubled BIGINT NOT NULL DEFAULT 0,
    rested FLOAT NOT NULL DEFAULT 0,    -- seconds of its `rest` that had passed when it was let go
    told BIGINT,                        -- the news that its owner last took
    health TEXT,                        -- how it has answered in this run
    retry_at FLOAT,                     -- when URLs that were set aside may be tried again
    learning TEXT                       -- what thrift knows of it
);
CREATE INDEX hosts_work ON hosts (owner, wake) WHERE queued > 0 AND parked IS NULL;
CREATE INDEX hosts_news ON hosts (owner) WHERE news IS NOT NULL;
CREATE INDEX hosts_wanted ON hosts (holder) WHERE wanted IS NOT NULL;

-- An id is an epoch: it is never used again, so a replaced worker finds its row gone.
CREATE TABLE workers (
    id BIGINT PRIMARY KEY,
    beat BIGINT NOT NULL DEFAULT 0,
    seen_at FLOAT NOT NULL DEFAULT 0,
    pages BIGINT NOT NULL DEFAULT 0,    -- its share of limits.pages
    task TEXT                           -- null for a client, 'preparing', or its job's fingerprint
);

-- robots.txt files by origin, and TDM reservations by URL.
CREATE TABLE robots (
    origin TEXT PRIMARY KEY, body TEXT NOT NULL, read_at FLOAT NOT NULL, life FLOAT NOT NULL
);
CREATE TABLE cookies (site TEXT PRIMARY KEY, jar TEXT NOT NULL);
"""

_NEW_IN_2 = """
CREATE INDEX urls_pattern ON urls (host, pattern) WHERE pattern IS NOT NULL;
CREATE INDEX hosts_retry ON hosts (retry_at) WHERE retry_at IS NOT NULL;
"""

_FROM_1 = """
ALTER TABLE urls DROP COLUMN change;
ALTER TABLE urls ADD COLUMN pattern BIGINT;
ALTER TABLE urls ADD COLUMN suspicion BIGINT NOT NULL DEFAULT 0;
ALTER TABLE hosts DROP COLUMN repeats;
ALTER TABLE hosts ADD COLUMN rested FLOAT NOT NULL DEFAULT 0;
ALTER TABLE hosts ADD COLUMN told BIGINT;
ALTER TABLE hosts ADD COLUMN health TEXT;
ALTER TABLE hosts ADD COLUMN retry_at FLOAT;
ALTER TABLE hosts ADD COLUMN learning TEXT;
"""


def ensure_schema(db: Database, job_name: str, create: bool) -> None:
    """Make the tables, or bring them to today's format. Each happens in one transaction."""
    version = db.read(_version)
    if version is None and not create:
        raise JobError(f"there is no state at {db.name}; the job has not run yet")
    if version is None or version < VERSION:
        version = db.write_alone(_bring_up_to_date, job_name)
    if version > VERSION:
        raise StateError(
            f"the state {db.name} has format {version}, and this release reads {VERSION}; "
            "upgrade crawler"
        )


def _version(db: Database) -> int | None:
    return int(db.get("version") or 0) if db.has_schema() else None


def _bring_up_to_date(db: Database, job_name: str) -> int:
    version = _version(db)  # another worker may have come first
    if version is not None and version >= VERSION:
        return version
    if version is None:
        db.create_namespace()
        db.script(_TABLES + records.TABLES)
        db.set("name", job_name)
        db.set("id", uuid.uuid4().hex)
    else:
        _refuse_if_in_use(db)
        records.migrate(db)
        db.script(_FROM_1)
    for script in (_NEW_IN_2, thrift.TABLES, updates.TABLES, on_demand.TABLES):
        db.script(script)
    db.set("version", VERSION)
    return VERSION


def _refuse_if_in_use(db: Database) -> None:
    sql = "SELECT id FROM workers WHERE seen_at > ?"
    recent = db.execute(sql, clock.now() - _STILL_RUNNING)
    if not all(db.is_dead(worker) for (worker,) in recent):
        raise StateError(
            f"the state {db.name} is in use by an older release; stop its workers, then run again"
        )
