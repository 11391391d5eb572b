"""Bodies that are arriving, or waiting to be handled. Past a shared budget they go to disk."""

import sqlite3
from collections.abc import Iterator
from tempfile import SpooledTemporaryFile
from typing import IO

from crawler.errors import StateError

MOST_IN_MEMORY = 16_000_000  # bytes, over all bodies
_LARGEST_IN_MEMORY = 4_000_000
_SMALLEST_ON_DISK = 16_000  # less than a connection's own buffers


class Bodies:
    """The memory and the temporary file that a worker's bodies share.

    The file is a nameless SQLite database. So any number of bodies take one file descriptor, their
    space is used again, and a kill leaves nothing behind.
    """

    def __init__(self, budget: int = MOST_IN_MEMORY) -> None:
        self._budget = budget
        self._in_memory = 0
        self._file: sqlite3.Connection | None = None
        self._on_disk = 0  # pieces

    def hold(self, more: int, held: int) -> bool:
        """Count `more` bytes of a body that now has `held` in memory. Says if it may keep them."""
        self._in_memory += more
        if self._in_memory > self._budget:
            return held < _SMALLEST_ON_DISK
        return held <= _LARGEST_IN_MEMORY

    def release(self, held: int) -> None:
        self._in_memory -= held

    def store(self, piece: bytes) -> int:
        """Put a piece on disk, and give the number by which to ask for it."""
        try:
            if self._file is None:
                self._file = sqlite3.connect("", isolation_level=None)
                self._file.execute("PRAGMA journal_mode = OFF")
                self._file.execute("CREATE TABLE pieces (piece BLOB)")
            number = self._file.execute("INSERT INTO pieces VALUES (?)", (piece,)).lastrowid
        except sqlite3.Error as error:
            raise StateError(
                f"a temporary file cannot be written: {error}; set TMPDIR to a folder with room"
            ) from None
        assert number is not None
        self._on_disk += 1
        return number

    def load(self, number: int) -> bytes:
        assert self._file is not None
        found = self._file.execute("SELECT piece FROM pieces WHERE rowid = ?", (number,))
        piece: bytes = found.fetchone()[0]
        return piece

    def discard(self, numbers: list[int]) -> None:
        assert self._file is not None
        self._on_disk -= len(numbers)
        if self._on_disk:
            self._file.executemany("DELETE FROM pieces WHERE rowid = ?", zip(numbers))
        else:
            self._file.close()
            self._file = None


class Body:
    """One body, written piece by piece. It holds its share of the budget until `clear`."""

    __slots__ = ("_bodies", "_held", "_in_memory", "_on_disk")

    def __init__(self, bodies: Bodies) -> None:
        self._bodies = bodies
        self._on_disk: list[int] = []
        self._in_memory: list[bytes] = []  # these come after those on disk
        self._held = 0

    def write(self, piece: bytes) -> None:
        self._in_memory.append(piece)
        self._held += len(piece)
        if not self._bodies.hold(len(piece), self._held):
            self._on_disk.append(self._bodies.store(b"".join(self._in_memory)))
            self._release()

    def take(self) -> bytes:
        """The whole body. From here on, the caller answers for its memory."""
        whole = b"".join(self._pieces() if self._on_disk else self._in_memory)
        self.clear()
        return whole

    def as_file(self) -> IO[bytes]:
        """A copy that can be read in steps, for the caller to close."""
        file = SpooledTemporaryFile(_LARGEST_IN_MEMORY)  # noqa: SIM115
        for piece in self._pieces():
            file.write(piece)
        file.seek(0)
        return file

    def clear(self) -> None:
        if self._held:
            self._release()
        if self._on_disk:
            self._bodies.discard(self._on_disk)
            self._on_disk = []

    def _pieces(self) -> Iterator[bytes]:
        yield from map(self._bodies.load, self._on_disk)
        yield from self._in_memory

    def _release(self) -> None:
        self._bodies.release(self._held)
        self._in_memory = []
        self._held = 0
