"""A SQLite file with a `records` table. It keeps its own progress, committed with its rows."""

import sqlite3
from contextlib import closing
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from crawler.errors import StateError
from crawler.outputs.file import not_ours
from crawler.outputs.formats import with_new_columns
from crawler.outputs.source import Rows, Source
from crawler.store.database import Database

_LAYOUT = 2  # the file's user_version. In this one, a row's `_id` is its record's id in the store


class _Progress(NamedTuple):
    revision: int
    last: int
    fields: list[str]


class TableView:
    """The file is known by the id of the store `notes`. An `export` is written whole, once."""

    def __init__(self, notes: Database, path: Path, source: Source, export: bool) -> None:
        self._job_id = notes.read(Database.get, "id")
        self._path = path
        self._source = source
        self._export = export

    def check(self) -> None:
        if self._path.exists():
            try:
                with closing(sqlite3.connect(self._path)) as file:
                    self._progress(file)
            except sqlite3.DatabaseError:
                raise not_ours(self._path) from None

    def advance(self, final: bool) -> None:
        self._path.parent.mkdir(parents=True, exist_ok=True)
        patience = 30 if final else 0.1
        try:
            with closing(sqlite3.connect(self._path, patience, isolation_level=None)) as file:
                self._advance(file, final)
        except sqlite3.Error as error:
            being_read = getattr(error, "sqlite_errorname", "").startswith("SQLITE_BUSY")
            if final or not being_read:
                raise StateError(f"the output {self._path} cannot be written: {error}") from None

    def _progress(self, file: sqlite3.Connection) -> _Progress | None:
        """None for an empty file. Raises JobError for one that is not ours."""
        tables = {name for (name,) in file.execute("SELECT name FROM sqlite_master")}
        if not tables:
            return None
        if "_crawler" in tables:
            sql = "SELECT revision, last, fields FROM _crawler WHERE job = ?"
            for revision, last, fields in file.execute(sql, [self._job_id]).fetchall():
                return _Progress(revision, last, msgspec.json.decode(fields))
        raise not_ours(self._path)

    def _advance(self, file: sqlite3.Connection, final: bool) -> None:
        revision, until = self._source.version()
        progress = self._progress(file)
        if progress and progress.revision == revision and not self._export:
            if progress.last >= until:
                return
            layout = file.execute("PRAGMA user_version").fetchone()[0]
            if layout == _LAYOUT and self._source.remembers(progress.last):
                file.execute("BEGIN IMMEDIATE")
                self._catch_up(file, progress, until)
                return
        if final or not progress:  # until then, readers keep the rows that they had
            file.execute("BEGIN IMMEDIATE")
            file.execute(f"PRAGMA user_version = {_LAYOUT}")
            columns = "job PRIMARY KEY, revision, last, fields"
            file.execute(f"CREATE TABLE IF NOT EXISTS _crawler ({columns})")
            file.execute("DROP TABLE IF EXISTS records")
            file.execute("CREATE TABLE records (_id INTEGER PRIMARY KEY)")
            self._catch_up(file, _Progress(revision, 0, []), until)

    def _catch_up(self, file: sqlite3.Connection, progress: _Progress, until: int) -> None:
        """Write what has happened since `progress`, and commit."""
        if progress.last:
            for ids in self._source.removed(progress.last, until, progress.last):
                file.executemany("DELETE FROM records WHERE _id = ?", zip(ids))
        fields = progress.fields
        for rows in self._source.steps(progress.last, until):
            fields = _insert(file, rows, fields)
        row = (self._job_id, progress.revision, until, msgspec.json.encode(fields).decode())
        file.execute("INSERT OR REPLACE INTO _crawler VALUES (?, ?, ?, ?)", row)
        file.execute("COMMIT")


def _insert(file: sqlite3.Connection, rows: Rows, known: list[str]) -> list[str]:
    """Returns the fields that the table has columns for now."""
    fields = with_new_columns(known, [row[1] for row in rows])
    columns = _column_names(fields)
    for column in columns[len(known) :]:
        file.execute(f"ALTER TABLE records ADD COLUMN {column}")
    values = []
    for row in rows:
        record = msgspec.json.decode(row[1])
        values.append([row[0], *(_value(record.get(name)) for name in fields)])
    names = ", ".join(["_id", *columns])
    file.executemany(f"INSERT INTO records ({names}) VALUES (?{', ?' * len(fields)})", values)
    return fields


def _column_names(fields: list[str]) -> list[str]:
    """Quoted, and made distinct: SQLite takes "Name" and "name" for the same."""
    taken = {"_id"}
    names = []
    for field in fields:
        name = field.replace("\0", "")
        while name.lower() in taken:
            name += "_"
        taken.add(name.lower())
        names.append('"' + name.replace('"', '""') + '"')
    return names


def _value(value: Any) -> Any:
    too_large = isinstance(value, int) and not -(2**63) <= value < 2**63
    if too_large or isinstance(value, (list, dict)):
        return msgspec.json.encode(value).decode()
    return value
