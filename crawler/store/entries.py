"""What one transaction adds to a log."""

from collections import Counter
from typing import NamedTuple

import msgspec

from crawler.model.record import Record
from crawler.store.database import Database, Row

KINDS = ("new", "changed", "unchanged", "gone")


class Stored(NamedTuple):
    """A row of a log that nothing has replaced."""

    id: int
    page: int
    key: str | None
    digest: int | None
    aside: int
    body: str


def essence(record: Record | Stored) -> int | bytes:
    """Equal for two records if there is no change between them. The order of fields is none."""
    if record.digest is not None:
        return record.digest
    return msgspec.json.encode(msgspec.json.decode(record.body), order="sorted")


class Entries:
    """Gathers rows for a log, and counts them. Nothing reaches the store before `write`."""

    def __init__(self, table: str) -> None:
        self.pages: set[int] = set()  # whose records changed
        self.table = table
        self._rows: list[Row] = []
        self._amendments: list[Row] = []
        self._counts: Counter[str] = Counter()
        self._growth = 0

    def add(self, page: int, record: Record, key: str | None = None, aside: int = 0) -> None:
        self._append("new", (page, None, key, record.digest, aside, record.body))
        self._growth += 1 - aside

    def replace(self, old: Stored, page: int, record: Record) -> None:
        """Log a change, if there is one. The page differs when another takes a key over."""
        if essence(old) == essence(record):
            self.keep(old, page, old.digest)
        else:
            self._append("changed", (page, old.id, old.key, record.digest, old.aside, record.body))

    def keep(self, old: Stored, page: int, digest: int | None) -> None:
        """The record is unchanged, whatever page gives it now and whatever tells its changes."""
        self.confirm(1)
        if page != old.page or digest != old.digest:
            self._amendments.append((old.id, page, digest))

    def remove(self, old: Stored) -> None:
        self._append("gone", (old.page, old.id, old.key, None, old.aside, ""))
        self._growth -= 1 - old.aside

    def confirm(self, count: int) -> None:
        self._counts["unchanged"] += count

    def write(self, db: Database) -> None:
        table = self.table
        db.bulk(
            "id BIGINT, page BIGINT, digest BIGINT",
            self._amendments,
            f"UPDATE {table} SET url = r.page, digest = r.digest FROM r WHERE {table}.id = r.id",
        )
        if self._rows:
            db.begin_appending()
        db.bulk(
            "url BIGINT, replaces BIGINT, key TEXT, digest BIGINT, aside BIGINT, body TEXT",
            self._rows,
            f"INSERT INTO {table} (url, replaces, key, digest, aside, body) SELECT * FROM r",
        )
        if self._growth:
            db.count(table, self._growth)
        for kind, count in self._counts.items():
            if count:
                db.count(f"{table} {kind}", count)

    def _append(self, kind: str, row: Row) -> None:
        self._rows.append(row)
        self._counts[kind] += 1
        self.pages.add(row[0])
