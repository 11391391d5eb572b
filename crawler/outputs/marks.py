"""What the store knows of an output file: enough to tell it from any other, and to find a row."""

import os
import socket
import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import IO, NamedTuple, Self

import msgspec

from crawler.store.database import Database

_HEAD = 256  # bytes at the two ends of a file that its mark has checksums of
_TAIL = 4096
_STEP = 5000  # blocks in memory at once


class Mark(msgspec.Struct):
    """A file as it was last written."""

    revision: int
    last: int = 0  # the id up to which rows are in it
    as_of: int = 0  # the id at which those rows stood
    rows: int = 0  # how many have been written to it
    size: int = 0
    head: int = 0
    tail: int = 0
    touched: int = 0  # its time of modification
    columns: list[str] = []
    edition: int = 0  # names its blocks, or is 0 if they are not known
    closed: bool = False  # nothing of ours can lie beyond `size`
    patching: bool = False  # blocks are being overwritten, so their checksums do not hold

    def stamp(self, file: IO[bytes], size: int) -> None:
        file.flush()
        self.size = size
        self.head, self.tail = _ends(file, size)
        self.touched = os.fstat(file.fileno()).st_mtime_ns

    def is_untouched(self, path: Path) -> bool:
        """Whether a file still has this mark's length and time, which shows without reading it."""
        if not path.exists():
            return False
        found = path.stat()
        return found.st_size == self.size and found.st_mtime_ns == self.touched

    def fits(self, file: IO[bytes], size: int) -> bool:
        """Whether a file's length and two ends are those of this mark."""
        long_enough = size == self.size or (size > self.size and not self.closed)
        return self.size > 0 and long_enough and _ends(file, self.size) == (self.head, self.tail)


class Block(NamedTuple):
    """A stretch of a file, with the rows in a range of ids."""

    last: int
    first: int
    start: int
    size: int
    used: int  # the rest is padding
    checksum: int

    @classmethod
    def whole(cls, first: int, last: int, start: int, data: bytes) -> Self:
        """One with no padding. A file's head is the block of the id 0."""
        return cls(last, first, start, len(data), len(data), zlib.crc32(data))


_BLOCK = ", ".join(f"b.{name}" for name in Block._fields)


def checksum(file: IO[bytes], start: int, size: int) -> int:
    file.seek(start)
    return zlib.crc32(file.read(size))


def _ends(file: IO[bytes], size: int) -> tuple[int, int]:
    tail = min(size, _TAIL)
    return checksum(file, 0, min(size, _HEAD)), checksum(file, size - tail, tail)


def place_of(db: Database, path: Path) -> str:
    """A path's name in a store. It names the machine only if several may share the store."""
    return f"{socket.gethostname()}:{path}" if db.concurrent else str(path)


class Marks:
    """The marks and blocks of one path on this machine."""

    def __init__(self, db: Database, path: Path) -> None:
        self._db = db
        self._name = place_of(db, path)

    def stored(self) -> tuple[list[Mark], list[Mark]]:
        """Those of this path, and those of the job's other paths. The longest come first."""
        ours: list[Mark] = []
        others: list[Mark] = []
        sql = "SELECT path, mark, edition FROM marks"
        for path, text, edition in self._db.read(lambda db: db.execute(sql)):
            mark = msgspec.json.decode(text, type=Mark)
            mark.edition = edition
            mark.as_of = max(mark.as_of, mark.last)
            (ours if path == self._name else others).append(mark)
        for marks in (ours, others):
            marks.sort(key=lambda mark: mark.size, reverse=True)
        return ours, others

    def save(self, mark: Mark, blocks: Sequence[Block] = (), alone: bool = True) -> None:
        """Store a mark and its new or changed blocks. If `alone`, forget the path's others."""
        self._db.write(self._save, mark, blocks, alone)

    def prepare(self, edition: int, blocks: Sequence[Block]) -> None:
        """Store blocks of a file that is not in place yet, under a mark that no file fits."""
        if edition and blocks:
            self.save(Mark(revision=-1, edition=edition), blocks, alone=False)

    def adopt(self, mark: Mark) -> None:
        """The file has moved here. Its blocks come along, since they can describe only one file."""

        def move(db: Database) -> None:
            db.execute("UPDATE marks SET edition = 0 WHERE edition = ?", mark.edition)
            self._save(db, mark, (), alone=True)

        self._db.write(move)

    def drop_past(self, mark: Mark) -> None:
        """Forget the blocks beyond the file's end."""
        sql = "DELETE FROM blocks WHERE edition = ? AND start >= ?"
        self._db.write(lambda db: db.execute(sql, mark.edition, mark.size))

    def blocks(self, mark: Mark, condition: str = "true") -> Iterator[Block]:
        """A file's blocks that meet an SQL condition, in order."""
        sql = f"""SELECT {_BLOCK} FROM blocks b WHERE edition = ? AND last > ? AND {condition}
                  ORDER BY last LIMIT {_STEP}"""

        def read(db: Database, after: int) -> list[Block]:
            return [Block(*row) for row in db.execute(sql, mark.edition, after)]

        blocks = self._db.read(read, -1)
        while blocks:
            yield from blocks
            blocks = self._db.read(read, blocks[-1].last)

    def holding(self, mark: Mark, ids: list[int]) -> set[Block] | None:
        """The blocks that hold some rows. None if that is not known for all of them."""
        sql = f"""SELECT {_BLOCK} FROM r CROSS JOIN blocks b WHERE edition = ? AND first <= r.id
                  AND last = (SELECT min(last) FROM blocks WHERE edition = ? AND last >= r.id)"""
        wanted = [(row_id,) for row_id in ids]
        rows = self._db.read(
            lambda db: db.bulk("id BIGINT", wanted, sql, mark.edition, mark.edition)
        )
        return {Block(*row) for row in rows} if len(rows) == len(ids) else None

    def end_of_rows(self, mark: Mark) -> int:
        """Where the last block that is not empty ends."""
        sql = """SELECT start + size FROM blocks WHERE edition = ? AND used > 0
                 ORDER BY last DESC LIMIT 1"""
        return self._db.read(Database.value, sql, mark.edition) or 0

    def _save(self, db: Database, mark: Mark, blocks: Sequence[Block], alone: bool) -> None:
        if alone:
            others = "SELECT edition FROM marks WHERE path = ? AND edition <> ?"
            db.execute(f"DELETE FROM blocks WHERE edition IN ({others})", self._name, mark.edition)
            db.execute("DELETE FROM marks WHERE path = ?", self._name)
        elif mark.edition:
            db.execute("DELETE FROM marks WHERE path = ? AND edition = ?", self._name, mark.edition)
        db.execute(
            "INSERT INTO marks (path, mark, edition) VALUES (?, ?, ?)",
            self._name,
            msgspec.json.encode(mark).decode(),
            mark.edition,
        )
        db.bulk(
            ", ".join(f"{name} BIGINT" for name in Block._fields),
            blocks if mark.edition else (),
            """INSERT INTO blocks SELECT ?, r.* FROM r WHERE true ON CONFLICT (edition, last)
               DO UPDATE SET first = excluded.first, start = excluded.start, size = excluded.size,
                   used = excluded.used, checksum = excluded.checksum""",
            mark.edition,
        )
