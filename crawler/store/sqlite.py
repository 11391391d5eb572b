"""The default state: a folder with one SQLite file, and a lock file for each live worker."""

import sqlite3
import time
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path

from filelock import BaseFileLock, FileLock, Timeout

from crawler.errors import JobError, StateError
from crawler.store.database import Access, Database, Row, Rows

FILE_NAME = "state.sqlite"
_SETTINGS = (
    "journal_mode = WAL",
    "synchronous = NORMAL",
    "cache_size = -16000",
    "wal_autocheckpoint = 8000",
)
_NEW = "host, fate, kind, rank"
_ADVICE = {
    "SQLITE_FULL": "free some disk space, then run the same command",
    "SQLITE_IOERR": "check the disk and its free space, then run the same command",
    "SQLITE_CORRUPT": "it is damaged; restore it from a copy, or delete it to start over",
    "SQLITE_NOTADB": "it is damaged; restore it from a copy, or delete it to start over",
    "SQLITE_CANTOPEN": "check its permissions, and the limit on open files",
    "SQLITE_READONLY": "check its permissions",
}


class Sqlite(Database):
    serial = "INTEGER PRIMARY KEY AUTOINCREMENT"
    json_rows = "json_group_array(json_array({}))"

    def __init__(self, folder: str | None, create: bool) -> None:
        super().__init__()
        self.name = folder or "(temporary)"
        self.locks = Path(folder) if folder else None
        self._alive: BaseFileLock | None = None
        if sqlite3.sqlite_version_info < (3, 35):
            raise StateError(
                f"SQLite 3.35 or newer is needed; this Python has {sqlite3.sqlite_version}"
            )
        if self.locks and not create and not (self.locks / FILE_NAME).exists():
            raise JobError(f"there is no state at {folder}; the job has not run yet")
        try:
            if self.locks:
                # For its owner alone, since it holds cookies and form bodies.
                self.locks.mkdir(0o700, parents=True, exist_ok=True)
            # Given no name, SQLite spills to a file that it deletes by itself.
            path = self.locks / FILE_NAME if self.locks else ""
            is_new = isinstance(path, Path) and not path.exists()
            self._connection = sqlite3.connect(
                path, timeout=3600, isolation_level=None, check_same_thread=False
            )
            if is_new:
                with suppress(OSError):  # some file systems have no permissions
                    Path(path).chmod(0o600)  # the folder may be the user's own, and open to all
            self._configure()
        except OSError as error:
            raise StateError(
                f"the state folder {folder} cannot be made: {error.strerror}"
            ) from None
        except sqlite3.Error as error:
            raise self._explained(error) from None

    def execute(self, sql: str, *params: object) -> list[Row]:
        try:
            return self._connection.execute(sql, params).fetchall()
        except sqlite3.Error as error:
            raise self._explained(error) from None

    def insert_urls(self, columns: str, rows: Sequence[object], sql: str, question: str) -> Rows:
        last = self.value("SELECT max(id) FROM urls") or 0
        self.bulk(columns, rows, sql)
        new = f"WITH new AS MATERIALIZED (SELECT {_NEW} FROM urls WHERE id > ?)"
        return self.execute(f"{new} {question}", last)

    def has_schema(self) -> bool:
        return bool(self.execute("SELECT 1 FROM sqlite_master WHERE name = 'meta'"))

    def announce(self, worker: int) -> None:
        self._withdraw()
        if self.locks:
            self._alive = self._lock(worker)
            self._alive.acquire()

    def is_dead(self, worker: int) -> bool:
        try:
            with (lock := self._lock(worker)):
                pass
        except (Timeout, OSError):
            return False
        Path(lock.lock_file).unlink(missing_ok=True)
        return True

    def _lock(self, worker: int) -> BaseFileLock:
        return FileLock(Path(self.name, f"worker-{worker}.lock"), timeout=0, thread_local=False)

    def _withdraw(self) -> None:
        if self._alive:
            self._alive.release()
            with suppress(OSError):
                Path(self._alive.lock_file).unlink()

    def _configure(self, tries: int = 100) -> None:
        try:
            for setting in _SETTINGS:
                self._connection.execute(f"PRAGMA {setting}")
        except sqlite3.OperationalError as error:
            # Switching to WAL ignores the busy timeout when two workers make the file at once.
            if not tries or not error.sqlite_errorname.startswith("SQLITE_BUSY"):
                raise
            time.sleep(0.02)
            self._configure(tries - 1)

    def _explained(self, error: sqlite3.Error) -> StateError:
        advice = _ADVICE.get("_".join(getattr(error, "sqlite_errorname", "").split("_")[:2]))
        return StateError(
            f"the state {self.name} cannot be used: {error}" + (f"; {advice}" if advice else "")
        )

    def _unpack(self, columns: str) -> str:
        return _unpack(columns)

    def _begin(self, access: Access) -> None:
        self.execute("BEGIN" if access is Access.READ else "BEGIN IMMEDIATE")

    def _commit(self) -> None:
        self.execute("COMMIT")

    def _compact(self) -> None:
        self.execute("VACUUM")
        self.execute("PRAGMA wal_checkpoint(TRUNCATE)")

    def _roll_back(self) -> None:
        with suppress(sqlite3.Error):  # after a full disk, SQLite has rolled back already
            self._connection.rollback()

    def _disconnect(self) -> None:
        self._connection.close()
        self._withdraw()


@cache
def _unpack(columns: str) -> str:
    names = (column.split()[0] for column in columns.split(","))
    fields = ", ".join(
        f"json_extract(value, '$[{number}]') AS {name}" for number, name in enumerate(names)
    )
    return f"SELECT {fields} FROM json_each(?)"
