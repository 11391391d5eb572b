"""The stored rows that an output shows, read in steps."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import msgspec

from crawler.store.database import Database


@dataclass(frozen=True)
class Source:
    table: str
    revision_name: str  # rises when rows are removed or replaced
    step: int

    def version(self, db: Database) -> tuple[int, int]:
        """The revision, and the last row's id."""
        return int(db.get(self.revision_name) or 0), db.value(
            f"SELECT max(id) FROM {self.table}"
        ) or 0

    def runs(self, db: Database, after: int, until: int) -> Iterator[tuple[int, list[Any]]]:
        """Runs of rows, each with the id of its last."""
        while after < until and (rows := db.read(self._read, after, until)):
            after = rows[-1][0]
            yield after, [body for _, body in rows]

    def _read(self, db: Database, after: int, until: int) -> list[tuple[int, Any]]:
        return db.execute(self._query(), after, until)

    def _query(self) -> str:
        return f"SELECT id, body FROM {self.table} WHERE id > ? AND id <= ? ORDER BY id LIMIT {self.step}"


class Records(Source):
    def _read(self, db: Database, after: int, until: int) -> list[tuple[int, Any]]:
        """As one value: sqlite3 gives up the GIL at each row, and a busy event loop is slow to give it back."""
        sql = f"SELECT {db.json_rows.format('id, body')} FROM ({self._query()}) some_rows"
        return sorted(
            msgspec.json.decode(db.value(sql, after, until) or "[]", type=list[tuple[int, str]])
        )


@dataclass(frozen=True)
class Changes(Source):
    """What the last run found new, changed or gone: the records with a "change" field, and a stub for a gone page."""

    table: str = "urls"
    revision_name: str = ""
    step: int = 1000
    hide: Callable[[str], str] = str

    def version(self, db: Database) -> tuple[int, int]:
        return -1, super().version(db)[1]

    def _read(self, db: Database, after: int, until: int) -> list[tuple[int, Any]]:
        sql = f"""SELECT u.id, u.url, change, body FROM (
                      SELECT id, url, change FROM urls u WHERE id > ? AND (change = 'gone' OR change <> 'unchanged'
                      AND EXISTS (SELECT 1 FROM records WHERE records.url = u.id)) ORDER BY id LIMIT {self.step}
                  ) u LEFT JOIN records ON records.url = u.id ORDER BY u.id, records.id"""
        rows = []
        for url_id, url, change, body in db.execute(sql, after):
            record = msgspec.json.decode(body) if body else {"url": self.hide(url)}
            rows.append((url_id, msgspec.json.encode({**record, "change": change}).decode()))
        return rows


RECORDS = Records(
    "records", "revision", 200
)  # a run is one value, which both databases limit to 1 GB
CAPTURES = Source("captures", "restarts", 50)
