"""The tables. Times are seconds since 1970; flags are 0 or 1."""

import uuid

from crawler.errors import JobError, StateError
from crawler.store import records
from crawler.store.database import Database

VERSION = 2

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
    plan TEXT,
    attempts BIGINT NOT NULL DEFAULT 0,
    not_before FLOAT NOT NULL DEFAULT 0,
    sent BIGINT NOT NULL DEFAULT 0,     -- an unrepeatable request is about to leave, or has left
    status BIGINT,
    settled_at FLOAT,
    etag TEXT,
    modified TEXT,
    digest BIGINT,
    change TEXT                         -- new, changed, unchanged or gone, in this generation
);
CREATE UNIQUE INDEX urls_seen ON urls (host, key);
CREATE INDEX urls_queue ON urls (host, rank, id) WHERE fate = 'queued';
CREATE INDEX urls_trouble ON urls (fate, kind) WHERE fate IN ('failed', 'held');

-- Attempts that failed, and were or will be followed by another.
CREATE TABLE attempts (url BIGINT NOT NULL, at FLOAT NOT NULL, reason TEXT NOT NULL);
CREATE INDEX attempts_url ON attempts (url);

-- Kept only under scope.depth, where a shorter way that is found late must reach a page's descendants.
CREATE TABLE links (parent BIGINT, child BIGINT, step BIGINT NOT NULL, PRIMARY KEY (parent, child));

-- URLs by fate, so that nothing has to count them. The host '' holds the totals.
CREATE TABLE tallies (host TEXT, fate TEXT, kind TEXT, n BIGINT NOT NULL, PRIMARY KEY (host, fate, kind));
CREATE TABLE notes (name TEXT PRIMARY KEY, n BIGINT NOT NULL);

CREATE TABLE hosts (
    name TEXT PRIMARY KEY,
    seed TEXT,                          -- the seed's host that put it in scope: itself, or one that redirects to it
    crawled BIGINT NOT NULL DEFAULT 0,  -- URLs have been queued for it
    queued BIGINT NOT NULL DEFAULT 0,
    news BIGINT,                        -- the best rank queued since its owner last looked
    owner BIGINT,                       -- the worker that works its URLs
    holder BIGINT,                      -- the only worker that may contact it
    wanted BIGINT,                      -- the worker that holds it next
    rest BIGINT NOT NULL DEFAULT 0,     -- its next holder must first wait one full delay
    wake FLOAT NOT NULL DEFAULT 0,      -- not worth owning before this time
    paused_until FLOAT NOT NULL DEFAULT 0,
    asked FLOAT NOT NULL DEFAULT 0,     -- Crawl-delay or Request-rate
    asked_by TEXT NOT NULL DEFAULT '',  -- the origin whose robots.txt asks for that
    required_gap FLOAT,
    least_gap FLOAT,
    repeats BIGINT NOT NULL DEFAULT 0,
    waiting TEXT NOT NULL DEFAULT '',
    parked TEXT,
    troubled BIGINT NOT NULL DEFAULT 0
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
    task TEXT                           -- null for a client, 'preparing', or the fingerprint of the job it crawls
);

CREATE TABLE robots (origin TEXT PRIMARY KEY, body TEXT NOT NULL, read_at FLOAT NOT NULL, life FLOAT NOT NULL);
CREATE TABLE cookies (site TEXT PRIMARY KEY, jar TEXT NOT NULL);
"""


def ensure_schema(db: Database, job_name: str, create: bool) -> None:
    version = db.read(_version)
    if version is None and not create:
        raise JobError(f"there is no state at {db.name}; the job has not run yet")
    if (version := version or db.write(_create, job_name)) > VERSION:
        raise StateError(
            f"the state {db.name} has format {version}, and this release reads {VERSION}; upgrade crawler"
        )
    if version < VERSION:
        db.write(_migrate)


def _migrate(db: Database) -> None:
    if _version(db) == 1:
        records.migrate(db)
        db.set("version", VERSION)


def _version(db: Database) -> int | None:
    return int(db.get("version") or 0) if db.has_schema() else None


def _create(db: Database, job_name: str) -> int:
    if made_meanwhile := _version(db):
        return made_meanwhile
    db.create_namespace()
    db.script(_TABLES)
    db.script(records.TABLES)
    for name, value in {"version": VERSION, "name": job_name, "id": uuid.uuid4().hex}.items():
        db.set(name, value)
    return VERSION
