"""What the SQL needs from a database, and the little in which the two differ.

On SQLite, writers take turns. On PostgreSQL they run side by side, perhaps far from the server, so
the store's code keeps to three rules:

- Looking at a statement's rows costs a round trip. Until then, statements wait and go together.
- Rows that other workers write too are written last, with no look in between, and in sorted order.
  The few that all workers write go through `at_commit`.
- A transaction may be run again from its start, so it changes nothing but the database.

Rows travel in bulk as one JSON parameter, which costs one statement and one release of the GIL.
"""

import logging
import random
import re
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from enum import Enum, auto
from pathlib import Path
from typing import Any, Concatenate, ParamSpec, TypeVar

import msgspec

from crawler.errors import StateError

P = ParamSpec("P")
T = TypeVar("T")
Row = tuple[Any, ...]
Rows = Sequence[Row]
_SHORTEST_PATIENCE = 30.0
_AFTER_COLLISION = (0.05, 0.15)  # seconds
log = logging.getLogger("crawler")


class Interrupted(StateError):
    """The connection was lost. The transaction can be run again."""


class Collided(StateError):
    """The transaction met another one, and lost. It can be run again."""


class Access(Enum):
    READ = auto()
    WRITE = auto()
    ALONE = auto()


class Database(ABC):
    """One connection. Statements run only inside `read`, `write` or `write_alone`."""

    name: str  # for messages; never holds a password
    locks: Path | None  # a folder for the files that this machine's workers share
    serial: str  # the type of a rising primary key
    json_rows: str  # aggregates rows, given as {}, into a JSON array of arrays
    concurrent = False  # whether writers run side by side
    for_update = ""  # ends a SELECT whose rows no other worker may change until the commit
    unless_locked = ""  # the same, but it passes over the rows that another worker has

    def __init__(self, patience: float = 600.0) -> None:
        self.closed = False
        self._patience = max(patience, _SHORTEST_PATIENCE)
        self._turn = threading.Lock()
        self._at_commit: list[Callable[[], object]] = []

    # Transactions. Any thread may run one.

    def write(
        self, work: Callable[Concatenate["Database", P], T], *args: P.args, **kwargs: P.kwargs
    ) -> T:
        """Run `work` in a transaction, beside those of other workers."""
        return self._transact(Access.WRITE, lambda: work(self, *args, **kwargs))

    def write_alone(
        self, work: Callable[Concatenate["Database", P], T], *args: P.args, **kwargs: P.kwargs
    ) -> T:
        """Run `work` while no one else writes. It holds up the whole fleet, so it is for upkeep."""
        return self._transact(Access.ALONE, lambda: work(self, *args, **kwargs))

    def read(
        self, work: Callable[Concatenate["Database", P], T], *args: P.args, **kwargs: P.kwargs
    ) -> T:
        """Run `work` on one snapshot, without holding up the writers."""
        return self._transact(Access.READ, lambda: work(self, *args, **kwargs))

    def close(self) -> None:
        self.closed = True
        with self._turn:
            self._disconnect()

    # Statements

    @abstractmethod
    def execute(self, sql: str, *params: object) -> Rows:
        """Raises StateError, at the latest when the transaction ends. The rows outlast it."""

    def bulk(self, columns: str, rows: Sequence[object], sql: str, *params: object) -> Rows:
        """Run `sql` with `rows` as the table `r`, whose `columns` read "id BIGINT, url TEXT"."""
        if not rows:
            return []
        statement = f"WITH r AS MATERIALIZED ({self._unpack(columns)}) {sql}"
        return self.execute(statement, msgspec.json.encode(rows).decode(), *params)

    @abstractmethod
    def insert_urls(self, columns: str, rows: Sequence[object], sql: str, question: str) -> Rows:
        """Run an INSERT into urls like `bulk`, then ask a question of the table `new`.

        That has the host, fate, kind and rank of each row that was added.
        """

    def script(self, statements: str) -> None:
        """Run statements that are parted by semicolons, where {serial} is a rising primary key."""
        for statement in re.sub("--.*", "", statements).format(serial=self.serial).split(";"):
            if statement.strip():
                self.execute(statement)

    def value(self, sql: str, *params: object) -> Any:
        rows = self.execute(sql, *params)
        return rows[0][0] if rows else None

    # Named values

    def get(self, name: str) -> str | None:
        value: str | None = self.value("SELECT value FROM meta WHERE name = ?", name)
        return value

    def set(self, name: str, value: object) -> None:
        sql = """INSERT INTO meta VALUES (?, ?)
                 ON CONFLICT (name) DO UPDATE SET value = excluded.value"""
        self.execute(sql, name, str(value))

    def bump(self, name: str, by: int = 1) -> int:
        """Add to a number now. Others who want it wait until this transaction ends."""
        return int(self._add(name, by)[0][0])

    def count(self, name: str, by: int) -> None:
        """Add to a number that all workers add to. It shows when the transaction ends."""
        self.at_commit(lambda: self._add(name, by))

    def _add(self, name: str, by: int) -> Rows:
        sql = """INSERT INTO meta VALUES (?, ?) ON CONFLICT (name)
                 DO UPDATE SET value = CAST(CAST(meta.value AS BIGINT) + ? AS TEXT)
                 RETURNING value"""
        return self.execute(sql, name, str(by), by)

    # Working side by side

    def at_commit(self, write: Callable[[], object]) -> None:
        """Write rows that all workers share. `write` must look at no rows.

        It runs under one lock, in the same message as the COMMIT. So the lock is held for the
        server's own time alone, however slow or frozen the worker may be.
        """
        self._at_commit.append(write)

    def lock(self, name: str, shared: bool = False) -> None:  # noqa: B027
        """Keep out other transactions that take this lock, until this one ends."""

    def begin_appending(self) -> None:
        """Call this before inserting rows that are read in the order of their ids.

        Look at no rows afterwards, since `last_settled` waits for this transaction.
        """
        self.lock("appending", shared=True)

    def last_settled(self, table: str) -> int:
        """An id up to which no more rows can appear in a table. Call it outside a transaction."""

        def ask(db: Database) -> Rows:
            db.lock("appending")
            return db.execute(f"SELECT max(id) FROM {table}")

        rows = self.write(ask) if self.concurrent else self.read(ask)
        return rows[0][0] or 0

    def announce(self, worker: int) -> None:  # noqa: B027
        """Hold whatever lets other workers see this one's death at once."""

    def is_dead(self, worker: int) -> bool:
        """True only for certain. Otherwise a worker's silence decides."""
        return False

    # Upkeep

    @abstractmethod
    def has_schema(self) -> bool: ...

    def create_namespace(self) -> None:  # noqa: B027
        """Make the place that the tables go in."""

    def compact(self) -> None:
        """Give the space of deleted rows back to the disk. Call it outside a transaction."""
        with self._turn:
            self._compact()

    def _transact(self, access: Access, work: Callable[[], T]) -> T:
        lost_at = None
        while True:
            try:
                with self._turn:
                    return self._attempt(access, work)
            except Collided:
                time.sleep(random.uniform(*_AFTER_COLLISION))  # so that the winner can finish
            except Interrupted as error:
                if lost_at is None:
                    lost_at = time.monotonic()
                    log.warning("%s; waiting for it to come back", error)
                elif time.monotonic() - lost_at > self._patience:
                    raise
                time.sleep(0.25)

    def _attempt(self, access: Access, work: Callable[[], T]) -> T:
        if self.closed:
            raise StateError(f"the state {self.name} is closed")
        self._at_commit = []
        self._begin(access)
        try:
            result = work()
            if self._at_commit:
                self.lock("totals")
            for write in self._at_commit:
                write()
            self._commit()
        except BaseException:
            self._roll_back()
            raise
        return result

    @abstractmethod
    def _unpack(self, columns: str) -> str: ...

    @abstractmethod
    def _begin(self, access: Access) -> None: ...

    @abstractmethod
    def _commit(self) -> None: ...

    @abstractmethod
    def _roll_back(self) -> None: ...

    @abstractmethod
    def _compact(self) -> None: ...

    @abstractmethod
    def _disconnect(self) -> None: ...
