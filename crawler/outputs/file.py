"""An output file that holds each record exactly once, whenever the process is killed.

The store keeps a mark for the file: how long it is, the last row in it, and checksums of its two ends. Bytes are
written before the mark moves, and on resume the file is cut back to the mark. A file that fits no mark is not ours,
and is never touched. A rebuild is written beside the file and marked before it takes the file's place.
"""

import socket
import time
import zlib
from pathlib import Path
from typing import IO

import msgspec

from crawler.errors import JobError
from crawler.outputs.formats import Format, with_new_columns
from crawler.outputs.source import Source
from crawler.store.database import Database

_END = 4096
_REBUILD_SHARE = 20  # during a run, rebuilding takes at most one part in this many of the time


class Mark(msgspec.Struct):
    revision: int
    last: int = 0
    size: int = 0
    head: int = 0
    tail: int = 0
    columns: list[str] = []
    closed: bool = False  # nothing of ours can lie beyond `size`


def not_ours(path: Path) -> JobError:
    return JobError(
        f"{path} exists, and this job did not write it as it is; move it away, or name another output"
    )


def _checksum(file: IO[bytes], start: int, end: int) -> int:
    file.seek(start := max(0, start))
    return zlib.crc32(file.read(end - start))


def _stamp(mark: Mark, file: IO[bytes]) -> None:
    mark.size = file.tell()
    mark.head = _checksum(file, 0, min(mark.size, 256))
    mark.tail = _checksum(file, mark.size - _END, mark.size)


class FileView:
    def __init__(self, db: Database, path: Path, form: Format, source: Source) -> None:
        self._db, self._path, self._format, self._source = db, path.resolve(), form, source
        self._name = f"{socket.gethostname()}:{self._path}"
        self._mark: Mark | None = None
        self._next_rebuild = 0.0

    def check(self) -> None:
        self._recognise()

    def advance(self, final: bool, rebuild: bool = False) -> None:
        if self._mark is None or not self._mark.size or self._size() != self._mark.size:
            self._mark = (
                self._recognise()
            )  # also when the file is deleted or replaced during the run
        revision, until = self._db.read(self._source.version)
        if (
            self._mark is None
            or rebuild
            or not (self._mark.revision == revision and self._append(self._mark, until))
        ):
            if not final and time.monotonic() < self._next_rebuild:
                return
            began = time.monotonic()
            self._mark = self._rebuild(revision, until)
            if self._mark.last:
                self._next_rebuild = time.monotonic() + _REBUILD_SHARE * (time.monotonic() - began)
        if final and not self._mark.closed:
            self._mark.closed = True
            self._db.write(self._save, self._mark)

    def _size(self) -> int:
        return self._path.stat().st_size if self._path.exists() else 0

    def _recognise(self) -> Mark | None:
        """The file's mark, or None if it may be written anew. Marks of any path count, so a job's folder can move."""
        if self._path.exists() and not self._path.is_file():
            raise JobError(f"the output {self._path} is not a file")
        if not (size := self._size()):
            return None
        rows = self._db.read(type(self._db).execute, "SELECT path, mark FROM marks")
        marks = [(name == self._name, msgspec.json.decode(mark, type=Mark)) for name, mark in rows]
        with self._path.open("rb") as file:
            for same_path, mark in sorted(
                marks, key=lambda row: (row[0], row[1].size), reverse=True
            ):
                if not mark.size or mark.head != _checksum(file, 0, min(mark.size, 256)):
                    continue
                fits = size == mark.size or (size > mark.size and not mark.closed)
                if fits and mark.tail == _checksum(file, mark.size - _END, mark.size):
                    return mark
                if same_path and size < mark.size and len([1 for same, _ in marks if same]) == 1:
                    return None  # ours, but its end is lost, as after a power cut
        raise not_ours(self._path)

    def _append(self, mark: Mark, until: int) -> bool:
        """False if the file must be rebuilt instead."""
        if mark.last >= until and self._size() == mark.size:
            return True
        if mark.closed:
            mark.closed = False
            self._db.write(self._save, mark)
        with self._path.open("r+b") as file:
            file.truncate(mark.size)
            for last, rows in self._source.runs(self._db, mark.last, until):
                if self._format.tabular and with_new_columns(mark.columns, rows) != mark.columns:
                    return False
                file.seek(mark.size)
                file.write(self._format.encode(rows, mark.columns))
                file.flush()
                mark.last = last
                _stamp(mark, file)
                self._db.write(self._save, mark)
        return True

    def _rebuild(self, revision: int, until: int) -> Mark:
        mark = Mark(revision, last=until)
        if self._format.tabular:
            for _, rows in self._source.runs(self._db, 0, until):
                mark.columns = with_new_columns(mark.columns, rows)
        self._path.parent.mkdir(parents=True, exist_ok=True)
        part = self._path.with_name(f".{self._path.name}.part")
        try:
            with part.open("w+b") as file:
                file.write(self._format.head(mark.columns))
                for _, rows in self._source.runs(self._db, 0, until):
                    file.write(self._format.encode(rows, mark.columns))
                _stamp(mark, file)
            self._db.write(self._save, mark, alone=False)
            part.replace(self._path)
        finally:
            part.unlink(missing_ok=True)
        self._db.write(self._save, mark)
        return mark

    def _save(self, db: Database, mark: Mark, alone: bool = True) -> None:
        if alone:
            db.execute("DELETE FROM marks WHERE path = ?", self._name)
        db.execute(
            "INSERT INTO marks (path, mark) VALUES (?, ?)",
            self._name,
            msgspec.json.encode(mark).decode(),
        )
