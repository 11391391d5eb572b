"""A SQLite file with a `records` table. It keeps its own progress, in the same transactions as its rows."""

import sqlite3
from contextlib import closing
from pathlib import Path
from typing import Any

import msgspec

from crawler.errors import StateError
from crawler.outputs.file import not_ours
from crawler.outputs.formats import with_new_columns
from crawler.outputs.source import Source
from crawler.store.database import Database


class TableView:
    def __init__(self, db: Database, path: Path, source: Source) -> None:
        self._db, self._path, self._source = db, path, source
        self._job_id = db.read(Database.get, "id")

    def check(self) -> None:
        if self._path.exists():
            try:
                with closing(sqlite3.connect(self._path)) as file:
                    self._progress(file)
            except sqlite3.DatabaseError:
                raise not_ours(self._path) from None

    def advance(self, final: bool, rebuild: bool = False) -> None:
        self._path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with closing(
                sqlite3.connect(self._path, isolation_level=None, timeout=30 if final else 0.1)
            ) as file:
                self._advance(file, final, rebuild)
        except sqlite3.Error as error:
            if final or not error.sqlite_errorname.startswith(
                "SQLITE_BUSY"
            ):  # someone may be reading it
                raise StateError(f"the output {self._path} cannot be written: {error}") from None

    def _progress(self, file: sqlite3.Connection) -> tuple[int, int, list[str]] | None:
        tables = {name for (name,) in file.execute("SELECT name FROM sqlite_master")}
        if not tables:
            return None
        row = (
            "_crawler" in tables
            and file.execute("SELECT * FROM _crawler WHERE job = ?", [self._job_id]).fetchone()
        )
        if not row:
            raise not_ours(self._path)
        return row[1], row[2], msgspec.json.decode(row[3])

    def _advance(self, file: sqlite3.Connection, final: bool, rebuild: bool) -> None:
        revision, until = self._db.read(self._source.version)
        progress = self._progress(file)
        outdated = rebuild or progress is None or progress[0] != revision
        if progress and ((outdated and not final) or (not outdated and progress[1] >= until)):
            return
        file.execute("BEGIN IMMEDIATE")
        after, fields = progress[1:] if progress and not outdated else (0, [])
        if outdated:
            file.execute(
                "CREATE TABLE IF NOT EXISTS _crawler (job PRIMARY KEY, revision, last, fields)"
            )
            file.execute("DROP TABLE IF EXISTS records")
            file.execute("CREATE TABLE records (_id INTEGER PRIMARY KEY)")
        for _, rows in self._source.runs(self._db, after, until):
            known, fields = len(fields), with_new_columns(fields, rows)
            for column in _column_names(fields)[known:]:
                file.execute(f"ALTER TABLE records ADD COLUMN {column}")
            values = (
                [_value(record.get(name)) for name in fields]
                for record in map(msgspec.json.decode, rows)
            )
            file.executemany(f"INSERT INTO records VALUES (NULL{', ?' * len(fields)})", values)
        row = (self._job_id, revision, until, msgspec.json.encode(fields).decode())
        file.execute("INSERT OR REPLACE INTO _crawler VALUES (?, ?, ?, ?)", row)
        file.execute("COMMIT")


def _column_names(fields: list[str]) -> list[str]:
    """Quoted, and made distinct: SQLite takes "Name" and "name" for the same."""
    taken, names = {"_id"}, []
    for field in fields:
        name = field.replace("\0", "")
        while name.lower() in taken:
            name += "_"
        taken.add(name.lower())
        names.append('"' + name.replace('"', '""') + '"')
    return names


def _value(value: Any) -> Any:
    too_large = isinstance(value, int) and not -(2**63) <= value < 2**63
    return (
        msgspec.json.encode(value).decode()
        if too_large or isinstance(value, (list, dict))
        else value
    )
