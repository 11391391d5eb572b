"""The records of a job."""

from crawler.model.outcome import Outcome
from crawler.store.database import Database

TABLES = """
-- Output files are views of these two.
CREATE TABLE records (id {serial}, url BIGINT NOT NULL, body TEXT NOT NULL);
CREATE INDEX records_url ON records (url);
CREATE TABLE captures (id {serial}, body BYTEA NOT NULL);
CREATE TABLE marks (id {serial}, path TEXT NOT NULL, mark TEXT NOT NULL)
"""


def migrate(db: Database) -> None:
    """Bring these tables from format 1 to today's."""


def replace_records(db: Database, outcomes: list[Outcome]) -> None:
    ids = [(outcome.queued.id,) for outcome in outcomes]
    if removed := len(
        db.bulk("id BIGINT", ids, "DELETE FROM records WHERE url IN (SELECT id FROM r) RETURNING 1")
    ):
        db.bump("revision")  # outputs can no longer be brought up to date by appending
    records = [
        (outcome.queued.id, record.body) for outcome in outcomes for record in outcome.records or ()
    ]
    db.bulk("url BIGINT, body TEXT", records, "INSERT INTO records (url, body) SELECT * FROM r")
    if len(records) != removed:
        db.bump("records", len(records) - removed)
