"""Reading and trimming the logs that `records` describes.

A reader takes `end` as its bound, and sees the log as it stood there, whatever is committed
meanwhile. It reads in ranges of ids that are bounded in bytes, each in a transaction of its own.
"""

import json
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import msgspec

from crawler.model.record import Change
from crawler.store.database import Database, Row

RECORDS = "records"
DOCUMENTS = "documents"
_MOST_ROWS = 500
_MOST_BYTES = 1_000_000  # of one range, but for its last row
_MOST_IDS = 5000


class Logged(NamedTuple):
    """A change, and its place in the log."""

    id: int
    change: Change
    aside: bool  # it is about no record


def _standing(table: str, bound: str = "") -> str:
    """The condition that the row `t` has a body, and that no row `n` within `bound` replaces it."""
    return f"t.body <> '' AND NOT EXISTS (SELECT 1 FROM {table} n WHERE n.replaces = t.id {bound})"


def _at_once(db: Database, columns: str, sql: str, *params: object) -> list[Any]:
    """Rows as one value, in order of their first column.

    sqlite3 gives up the GIL at each row, and a busy event loop is slow to give it back.
    """
    text = db.value(f"SELECT {db.json_rows.format(columns)} FROM ({sql}) some_rows", *params)
    return sorted(msgspec.json.decode(text or "[]"))


def trimmed(db: Database) -> int:
    """The id up to which changes are forgotten. Records that still stand are never trimmed."""
    return int(db.get("trimmed") or 0)


def end(db: Database, table: str) -> int:
    """The id up to which a log may be read. Call it outside a transaction."""
    last = db.last_settled(table)
    return max(last, db.read(trimmed)) if table == RECORDS else last


def ranges(db: Database, table: str, after: int, until: int) -> Iterator[tuple[int, int]]:
    """Cut the ids past `after` and up to `until` into such pairs, each fit to be read at once."""
    size = "length(body)"
    if table == RECORDS:  # a record that is gone is read with its last body
        size = """CASE WHEN body <> '' THEN length(body)
                  ELSE COALESCE((SELECT length(body) FROM records WHERE id = t.replaces), 0) END"""
    sql = f"""SELECT id, {size} AS size FROM {table} t
              WHERE id > ? AND id <= ? ORDER BY id LIMIT {_MOST_ROWS}"""
    whole = f"SELECT max(id), sum(size) FROM ({sql}) some_rows"
    while after < until:
        [(last, total)] = db.read(type(db).execute, whole, after, until)
        if last is None:
            return
        if total > _MOST_BYTES:
            total = 0
            for row_id, length in db.read(_at_once, "id, size", sql, after, last):
                total += length
                if total >= _MOST_BYTES:
                    yield after, row_id
                    after = row_id
                    total = 0
        if after < last:
            yield after, last
        after = last


def standing(db: Database, table: str, after: int, last: int, as_of: int) -> list[Any]:
    """The id, body and page of each record in a range, as things stood at the id `as_of`."""
    sql = f"""SELECT id, body, url FROM {table} t
              WHERE id > ? AND id <= ? AND aside = 0 AND {_standing(table, "AND n.id <= ?")}"""
    return _at_once(db, "id, body, url", sql, after, last, as_of)


def replaced(db: Database, after: int, until: int, up_to: int) -> Iterator[list[int]]:
    """In steps, the records with ids `up_to` one that the rows in a range replace."""
    sql = f"""SELECT id, replaces FROM records WHERE replaces IS NOT NULL AND id > ? AND id <= ?
              AND aside = 0 ORDER BY id LIMIT {_MOST_IDS}"""
    while after < until and (rows := db.read(_at_once, "id, replaces", sql, after, until)):
        after = rows[-1][0]
        if ids := [old for _, old in rows if old <= up_to]:
            yield ids


def changes(db: Database, after: int, last: int, hide: Callable[[str], str]) -> list[Logged]:
    """The changes in a range. A record whose earlier versions were trimmed away is new."""
    sql = """SELECT t.id, t.key, t.aside, u.url,
                 CASE WHEN t.body = '' THEN 'gone' WHEN old.id IS NULL THEN 'new'
                      ELSE 'changed' END AS change,
                 CASE WHEN t.body = '' THEN old.body ELSE t.body END AS body
             FROM records t LEFT JOIN urls u ON u.id = t.url
             LEFT JOIN records old ON old.id = t.replaces WHERE t.id > ? AND t.id <= ?"""
    found = []
    for row in _at_once(db, "id, key, aside, url, change, body", sql, after, last):
        row_id, key, aside, url, change, body = row
        record = msgspec.json.decode(body or "{}")
        key = key and json.loads(key)
        found.append(Logged(row_id, Change(key, hide(url), record, change), bool(aside)))
    return found


def of_pages(db: Database, table: str, pages: Sequence[tuple[int]]) -> Sequence[Row]:
    """What some pages give now, as the fields of `Stored`."""
    sql = f"""SELECT t.id, url, key, digest, aside, body FROM r CROSS JOIN {table} t
              WHERE t.url = r.id AND {_standing(table)}"""
    return db.bulk("id BIGINT", pages, sql)


def count_of_pages(db: Database, pages: Sequence[tuple[int]]) -> Sequence[Row]:
    """How many records some pages give now: one row of one number, or no row for no pages."""
    sql = f"SELECT count(*) FROM r CROSS JOIN records t WHERE t.url = r.id AND {_standing(RECORDS)}"
    return db.bulk("id BIGINT", pages, sql)


def latest_documents(db: Database, pages: Sequence[tuple[int]]) -> dict[int, int]:
    """The id of each page's document, for the pages that have one."""
    sql = f"""SELECT url, max(t.id) FROM r CROSS JOIN documents t
              WHERE t.url = r.id AND {_standing(DOCUMENTS)} GROUP BY url"""
    return dict(db.bulk("id BIGINT", pages, sql))


def trim(db: Database, last: int) -> None:
    """Forget the changes up to an id, and all that replaced documents once held."""
    if last > trimmed(db):
        _forget(db, RECORDS, trimmed(db), last)
        db.set("trimmed", last)
    _forget(db, DOCUMENTS, 0, db.value("SELECT max(id) FROM documents") or 0)


def _forget(db: Database, table: str, after: int, last: int) -> None:
    replacing = "replaces IS NOT NULL AND id > ? AND id <= ?"
    sql = f"DELETE FROM {table} WHERE id IN (SELECT replaces FROM {table} WHERE {replacing})"
    db.execute(sql, after, last)
    db.execute(f"DELETE FROM {table} WHERE {replacing} AND body = ''", after, last)
