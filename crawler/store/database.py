"""What the SQL needs from a database, and the little in which the two differ.

Writers take turns: one write transaction runs at a time in a job. So nothing deadlocks, ids rise in commit order,
and counts are exact. Rows travel in bulk as one JSON parameter, which costs one round trip and one release of the GIL.
"""

import logging
import re
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, Concatenate, ParamSpec, TypeVar

import msgspec

from crawler.errors import StateError

P = ParamSpec("P")
T = TypeVar("T")
Row = tuple[Any, ...]
_LONGEST_OUTAGE = 600.0
log = logging.getLogger("crawler")


class Interrupted(StateError):
    """The connection was lost. The transaction can be run again."""


class Database(ABC):
    name: str  # for messages; never holds a password
    locks: Path | None  # a folder for lock files that this machine's workers share
    serial: str  # the type of a rising primary key
    json_rows: str  # aggregates rows, given as {}, into a JSON array of arrays

    for_update = ""  # ends a SELECT whose rows no other worker may change until the commit

    def __init__(self) -> None:
        self._turn = threading.Lock()
        self.closed = False

    def write(
        self, work: Callable[Concatenate["Database", P], T], *args: P.args, **kwargs: P.kwargs
    ) -> T:
        """Run `work` in a transaction, from any thread."""
        return self._transact(True, lambda: work(self, *args, **kwargs))

    def read(
        self, work: Callable[Concatenate["Database", P], T], *args: P.args, **kwargs: P.kwargs
    ) -> T:
        """Run `work` on one snapshot, without holding up the writers."""
        return self._transact(False, lambda: work(self, *args, **kwargs))

    def close(self) -> None:
        self.closed = True
        with self._turn:
            self._disconnect()

    def bulk(self, columns: str, rows: Sequence[object], sql: str, *params: object) -> list[Row]:
        """Run `sql` with `rows` as the table `r`, whose `columns` are given as "id BIGINT, url TEXT"."""
        if not rows:
            return []
        statement = f"WITH r AS MATERIALIZED ({self._unpack(columns)}) {sql}"
        return self.execute(statement, msgspec.json.encode(rows).decode(), *params)

    def script(self, statements: str) -> None:
        """Run statements that are parted by semicolons, where {serial} is a rising primary key."""
        for statement in re.sub("--.*", "", statements).format(serial=self.serial).split(";"):
            if statement.strip():
                self.execute(statement)

    def value(self, sql: str, *params: object) -> Any:
        rows = self.execute(sql, *params)
        return rows[0][0] if rows else None

    def get(self, name: str) -> str | None:
        value: str | None = self.value("SELECT value FROM meta WHERE name = ?", name)
        return value

    def set(self, name: str, value: object) -> None:
        sql = (
            "INSERT INTO meta VALUES (?, ?) ON CONFLICT (name) DO UPDATE SET value = excluded.value"
        )
        self.execute(sql, name, str(value))

    def bump(self, name: str, by: int = 1) -> int:
        self.set(name, number := int(self.get(name) or 0) + by)
        return number

    def count(self, name: str, by: int) -> None:
        """Add to a number in `meta` that all workers add to. It shows when the transaction ends."""
        self.bump(name, by)

    def begin_appending(self) -> None:  # noqa: B027
        """Call this before inserting rows that others read in the order of their ids."""

    def last_settled(self, table: str) -> int:
        """An id up to which no more rows can appear in a table. Call it outside a transaction."""
        return self.read(Database.value, f"SELECT max(id) FROM {table}") or 0

    def _transact(self, writing: bool, work: Callable[[], T]) -> T:
        lost_at = None
        while True:
            try:
                with self._turn:
                    if self.closed:
                        raise StateError(f"the state {self.name} is closed")
                    self._begin(writing)
                    try:
                        result = work()
                        self.execute("COMMIT")
                    except BaseException:
                        self._roll_back()
                        raise
                    return result
            except Interrupted as error:
                if lost_at is None:
                    lost_at = time.monotonic()
                    log.warning("%s; waiting for it to come back", error)
                elif time.monotonic() - lost_at > _LONGEST_OUTAGE:
                    raise
                time.sleep(0.25)

    @abstractmethod
    def execute(self, sql: str, *params: object) -> list[Row]:
        """Raises StateError."""

    @abstractmethod
    def has_schema(self) -> bool: ...

    def create_namespace(self) -> None:  # noqa: B027
        """Make the place that the tables go in."""

    def announce(self, worker: int) -> None:  # noqa: B027
        """Hold whatever lets other workers see this one's death at once."""

    def is_dead(self, worker: int) -> bool:
        """True only for certain. Otherwise a worker's silence decides."""
        return False

    @abstractmethod
    def _unpack(self, columns: str) -> str: ...

    @abstractmethod
    def _begin(self, writing: bool) -> None: ...

    @abstractmethod
    def _roll_back(self) -> None: ...

    @abstractmethod
    def _disconnect(self) -> None: ...
