"""What one transaction adds to a log."""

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
        self.table = table
        self._rows: list[Row] = []
        self._amendments: list[Row] = []
        self._unchanged = 0

    @property
    def pages(self) -> set[int]:
        """Those whose records changed."""
        return {row[0] for row in self._rows}

    def add(self, page: int, record: Record, key: str | None = None, aside: int = 0) -> None:
        self._rows.append((page, None, key, record.digest, aside, record.body))

    def replace(self, old: Stored, page: int, record: Record) -> None:
        """Log a change, if there is one. The page differs when another takes a key over."""
        if essence(old) == essence(record):
            self.keep(old, page, old.digest)
        else:
            self._rows.append((page, old.id, old.key, record.digest, old.aside, record.body))

    def keep(self, old: Stored, page: int, digest: int | None) -> None:
        """The record is unchanged, whatever page gives it now and whatever tells its changes."""
        self.confirm(1)
        if page != old.page or digest != old.digest:
            self._amendments.append((old.id, page, digest))

    def remove(self, old: Stored) -> None:
        self._rows.append((old.page, old.id, old.key, None, old.aside, ""))

    def confirm(self, count: int) -> None:
        self._unchanged += count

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
        self._count(db)

    def _count(self, db: Database) -> None:
        new = changed = gone = growth = 0
        for _, replaces, _, _, aside, body in self._rows:
            if replaces is None:
                new += 1
                growth += 1 - aside
            elif body:
                changed += 1
            else:
                gone += 1
                growth -= 1 - aside
        if growth:
            db.count(self.table, growth)
        for kind, count in zip(KINDS, (new, changed, self._unchanged, gone), strict=True):
            if count:
                db.count(f"{self.table} {kind}", count)
