"""The records of a job, and how a commit changes them.

The table `records` is its own log of changes. A new record is one row. A changed record is a row
that `replaces` an earlier one, and a record that is gone is replaced by a row with no body. So
the rows that nothing replaces are the job's records, the rows in a range of ids are a run's
changes, and one id tells how far an output or a sink has come. `log` reads and trims it.

The pages' Markdown is kept in the same way, in the table `documents`.
"""

from collections.abc import Sequence
from http import HTTPStatus

from crawler.model.outcome import Outcome
from crawler.store import keys, log
from crawler.store.comparing import Visit, compare
from crawler.store.database import Database
from crawler.store.entries import Entries, Stored
from crawler.store.log import DOCUMENTS, RECORDS

_LOG = """
CREATE TABLE {log} (
    id {serial},
    url BIGINT NOT NULL,                -- the page that gives it
    replaces BIGINT,
    key TEXT,                           -- as JSON, which can hold any character
    digest BIGINT,
    aside BIGINT NOT NULL DEFAULT 0,    -- no record, such as a download: it shows only as a change
    body TEXT NOT NULL                  -- empty if the row that it replaces is gone
);
CREATE INDEX {log}_url ON {log} (url);
"""
_LOG_INDEXES = """
CREATE UNIQUE INDEX {log}_replaced ON {log} (replaces) WHERE replaces IS NOT NULL;
CREATE INDEX {log}_replacing ON {log} (id, replaces) WHERE replaces IS NOT NULL;
"""
_READERS = """
-- The counts are the job's totals when the run began.
CREATE TABLE runs (
    number BIGINT PRIMARY KEY,
    kind TEXT NOT NULL,
    began FLOAT NOT NULL,
    ended FLOAT,
    undone BIGINT NOT NULL,             -- URLs that it left in trouble
    after BIGINT NOT NULL,              -- its changes are the records past this id
    new BIGINT NOT NULL,
    changed BIGINT NOT NULL,
    unchanged BIGINT NOT NULL,
    gone BIGINT NOT NULL
);

CREATE TABLE sinks (
    name TEXT PRIMARY KEY,
    last BIGINT NOT NULL,               -- it has had the records up to this id
    owner BIGINT NOT NULL,              -- the worker that feeds it
    run BIGINT NOT NULL                 -- the last run that had it
);

-- Where the records are in an output file.
CREATE TABLE blocks (
    edition BIGINT, last BIGINT, first BIGINT NOT NULL, start BIGINT NOT NULL,
    size BIGINT NOT NULL, used BIGINT NOT NULL, checksum BIGINT NOT NULL,
    PRIMARY KEY (edition, last)
);

-- The files that the job wrote in a Markdown folder.
CREATE TABLE files (
    folder TEXT, folded TEXT, name TEXT NOT NULL, revision BIGINT NOT NULL, page BIGINT NOT NULL,
    document BIGINT NOT NULL, checksum BIGINT NOT NULL, earlier BIGINT,
    PRIMARY KEY (folder, folded)
);
CREATE INDEX files_page ON files (page, folder);
"""
_SINCE_FORMAT_1 = (
    _LOG.replace("{log}", DOCUMENTS)
    + (_LOG_INDEXES + keys.TABLES).replace("{log}", RECORDS)
    + (_LOG_INDEXES + keys.TABLES).replace("{log}", DOCUMENTS)
    + _READERS
)
TABLES = (
    _LOG.replace("{log}", RECORDS)
    + _SINCE_FORMAT_1
    + """
CREATE TABLE captures (id {serial}, body BYTEA NOT NULL);
CREATE TABLE marks (
    id {serial}, path TEXT NOT NULL, mark TEXT NOT NULL, edition BIGINT NOT NULL DEFAULT 0
)
"""
)
# What starting over forgets. The other tables say which files are the job's.
CRAWLED = (
    *(f"{table}{part}" for table in (RECORDS, DOCUMENTS) for part in ("", "_keys", "_spares")),
    "captures",
    "sinks",
    "runs",
)


def migrate(db: Database) -> None:
    """Bring these tables from format 1 to today's. It reads format 1's `urls.change`."""
    from crawler.store.format_1 import add_columns, restore_runs

    add_columns(db)
    db.script(_SINCE_FORMAT_1)
    restore_runs(db)


def replace_records(db: Database, outcomes: Sequence[Outcome]) -> set[int]:
    """Put what each page gave in the place of what it gave before, and log the difference.

    Returns the ids of the URLs whose records changed. Pages that are new and give no key cost no
    read. All other reads are issued before any is looked at, so they share one round trip.
    """
    entries = Entries(RECORDS)
    visits = []
    documents = []
    not_modified = []
    for outcome in outcomes:
        page = outcome.queued.id
        if outcome.records is None:
            if outcome.status == HTTPStatus.NOT_MODIFIED:
                not_modified.append((page,))
            continue
        is_new = outcome.queued.settled_at is None
        records = outcome.records
        if is_new and len(records) == 1 and records[0].key is None and not outcome.download:
            entries.add(page, records[0])  # the short way, for nearly every page of a first crawl
        else:
            visits.append(Visit.for_records(outcome))
        if outcome.document or not is_new:
            documents.append(Visit.for_document(outcome))

    revisions = [_Revision(db, visits, entries), _Revision(db, documents, Entries(DOCUMENTS))]
    confirmed = log.count_of_pages(db, not_modified)
    for revision in revisions:
        revision.compare()
    entries.confirm(sum(count for (count,) in confirmed))
    for revision in revisions:
        revision.write()
    return entries.pages


class _Revision:
    """Some visits to pages, on their way into one log. Making it issues its reads."""

    def __init__(self, db: Database, visits: list[Visit], entries: Entries) -> None:
        self._db = db
        self._visits = visits
        self._entries = entries
        self._revisited = [(visit.page,) for visit in visits if not visit.is_first]
        self._stored = log.of_pages(db, entries.table, self._revisited)
        self._moves = keys.Moves(entries.table, keys.claim(db, entries.table, visits))

    def compare(self) -> None:
        before: dict[int, list[Stored]] = {}
        for row in self._stored:
            old = Stored(*row)
            before.setdefault(old.page, []).append(old)
        for visit in self._visits:
            stored = before.get(visit.page, [])
            self._moves.visit(visit, [old for old in stored if old.key is not None], self._entries)
            compare(visit, [old for old in stored if old.key is None], self._entries)

    def write(self) -> None:
        self._moves.write(self._db, self._revisited)
        self._entries.write(self._db)


def settle_keys(db: Database) -> None:
    """Decide the keys that no page holds. Call it outside a transaction, when a crawl finishes."""
    for table in (RECORDS, DOCUMENTS):
        while db.write(keys.settle_some, table):
            pass
