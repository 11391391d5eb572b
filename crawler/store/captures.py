"""Captures on their way from a commit to the WARC file, and what the state knows of that file.

A capture is committed with its page, and deleted once the file holds it. One that is too large
for a row is stored ahead, in pieces that its row names.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from crawler.store.database import Database

_MOST_ROWS = 500
_MOST_BYTES = 4_000_000  # of one step, but for its last row
_LEAST_TO_FREE = 64  # pages of a SQLite file


class Payload(NamedTuple):
    """What a revisit record says of the record that it stands for."""

    digest: str
    date: str
    record: str


class Piece(NamedTuple):
    capture: str
    number: int
    body: bytes


def waiting(db: Database, after: int, until: int) -> list[tuple[int, bytes]]:
    """The id and the body of the next captures past an id, as many as are fit to hold at once."""
    among = "FROM captures WHERE id > ? AND id <= ? ORDER BY id"
    sizes = db.execute(f"SELECT id, length(body) {among} LIMIT {_MOST_ROWS}", after, until)
    last = after
    total = 0
    for row_id, size in sizes:
        if total < _MOST_BYTES:
            last = row_id
            total += size
    return list(db.execute(f"SELECT id, body {among}", after, last))


def drop(db: Database, last: int, in_pieces: Iterable[str] = ()) -> None:
    """Forget the captures up to an id, and the pieces of those that are named."""
    db.execute("DELETE FROM captures WHERE id <= ?", last)
    sql = "DELETE FROM pieces WHERE capture IN (SELECT name FROM r)"
    db.bulk("name TEXT", [(name,) for name in in_pieces], sql)


def add_pieces(db: Database, pieces: Sequence[Piece]) -> None:
    for each in pieces:
        db.execute("INSERT INTO pieces VALUES (?, ?, ?) ON CONFLICT DO NOTHING", *each)


def piece(db: Database, capture: str, number: int) -> bytes:
    sql = "SELECT body FROM pieces WHERE capture = ? AND number = ?"
    body: bytes = db.value(sql, capture, number)
    return body


def payloads(db: Database, keys: Iterable[int]) -> dict[int, Payload]:
    sql = """SELECT p.key, digest, date, record FROM r CROSS JOIN payloads p WHERE p.key = r.key"""
    found = db.bulk("key BIGINT", [(key,) for key in keys], sql)
    return {key: Payload(*facts) for key, *facts in found}


def add_payloads(db: Database, new: dict[int, Payload]) -> None:
    db.bulk(
        "key BIGINT, digest TEXT, date TEXT, record TEXT",
        [(key, *payload) for key, payload in new.items()],
        """INSERT INTO payloads SELECT * FROM r WHERE true ON CONFLICT (key) DO UPDATE
           SET digest = excluded.digest, date = excluded.date, record = excluded.record""",
    )


def forget_payloads(db: Database) -> None:
    db.execute("DELETE FROM payloads")


def free_space(db: Database) -> None:
    """Give the space of dropped captures back to the disk. Call it outside a transaction."""
    if db.concurrent:
        db.write_alone(_truncate_if_empty)
        return
    free = db.read(Database.value, "PRAGMA freelist_count")
    total = db.read(Database.value, "PRAGMA page_count")
    # Compacting rewrites what is left, so it must free a good share.
    if free > max(_LEAST_TO_FREE, total // 4):
        db.compact()


def _truncate_if_empty(db: Database) -> None:
    if not db.execute("SELECT 1 FROM captures UNION ALL SELECT 1 FROM pieces LIMIT 1"):
        db.execute("TRUNCATE captures, pieces")
