"""Choosing a format by its suffix, and keeping a job's outputs up to date. Each has one writer, however many work."""

import hashlib
import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Protocol

from filelock import FileLock, Timeout

from crawler.errors import JobError, StateError, needs_extra
from crawler.job.model import Job
from crawler.outputs.file import FileView, not_ours
from crawler.outputs.formats import Csv, Format, Gzipped, Warc
from crawler.outputs.source import CAPTURES, RECORDS, Changes, Source
from crawler.outputs.table import TableView
from crawler.store.database import Database

_SUFFIXES = {".jsonl": "jsonl", ".ndjson": "jsonl", ".csv": "csv", ".warc": "warc"}
_TABLE_SUFFIXES = (".sqlite", ".sqlite3", ".db")
_HAND_OVER = 5.0  # seconds to wait, at the end, for the worker that writes an output


class View(Protocol):
    def check(self) -> None: ...

    def advance(self, final: bool, rebuild: bool = False) -> None: ...


class PipeView:
    """Standard output cannot be cut back, so a kill between a write and its note repeats those records."""

    def __init__(self, db: Database, source: Source) -> None:
        self._db, self._source = db, source

    def check(self) -> None:
        pass

    def advance(self, final: bool, rebuild: bool = False) -> None:
        after = 0 if rebuild else int(self._db.read(Database.get, "piped") or 0)
        for last, rows in self._source.runs(
            self._db, after, self._db.read(self._source.version)[1]
        ):
            sys.stdout.buffer.write(Format().encode(rows, []))
            sys.stdout.buffer.flush()
            if not rebuild:
                self._db.write(Database.set, "piped", last)


def kind_of(path: str) -> str:
    name = path.lower()
    if name == "-" or name.endswith(_TABLE_SUFFIXES):
        return "pipe" if name == "-" else "table"
    if kind := _SUFFIXES.get(Path(name.removesuffix(".gz")).suffix):
        return kind
    raise JobError(
        f"the output {path} has no known suffix; use .jsonl, .jsonl.gz, .csv, .sqlite, or - for a pipe"
    )


def paths_of(job: Job) -> list[str]:
    """Raises JobError for outputs that cannot work."""
    if job.output.path and kind_of(job.output.path) == "warc":
        raise JobError(
            "a WARC file goes in output.warc (--warc), beside the records in output.path"
        )
    if job.output.warc:
        if not job.output.warc.lower().endswith((".warc", ".warc.gz")):
            raise JobError("output.warc must end in .warc.gz or .warc")
        with needs_extra("warc", "output.warc"):
            import warcio  # noqa: F401
    return [path for path in (job.output.path, job.output.warc) if path]


def refuse_existing(job: Job) -> None:
    """For a job that has no state yet, so that a refusal leaves nothing behind."""
    for path in map(Path, paths_of(job)):
        if path.name != "-" and path.exists() and path.stat().st_size:
            if not job.state:
                raise JobError(
                    f"{path} exists, and a job with no state cannot go on with it; move it away first"
                )
            raise not_ours(path)


def _view(db: Database, path: str, source: Source) -> View:
    kind, gzipped = kind_of(path), path.lower().endswith(".gz")
    if kind == "pipe":
        return PipeView(db, source)
    if kind == "table":
        return TableView(db, Path(path), source)
    if kind == "warc":
        return FileView(db, Path(path), Warc(gzipped), CAPTURES)
    form = Csv() if kind == "csv" else Format()
    return FileView(db, Path(path), Gzipped(form) if gzipped else form, source)


class Output:
    def __init__(self, db: Database, path: str, source: Source = RECORDS) -> None:
        self._path, self._view = path, _view(db, path, source)
        self._busy = threading.Lock()
        key = hashlib.sha256(os.fsencode(f"{db.name} {path}")).hexdigest()[:16]
        self._lock = db.locks and FileLock(db.locks / f"output-{key}.lock", thread_local=False)

    def check(self) -> None:
        with self._writing(0) as ours:
            if ours:
                self._view.check()

    def advance(self, final: bool, rebuild: bool = False) -> bool:
        """False if another worker is the writer."""
        with self._writing(_HAND_OVER if final else 0) as ours:
            if ours:
                self._view.advance(final, rebuild)
        return ours

    def close(self) -> None:
        if self._lock:
            self._lock.release(force=True)

    @contextmanager
    def _writing(self, patience: float) -> Iterator[bool]:
        try:
            with self._busy:
                if self._lock and not self._lock.is_locked:
                    with suppress(Timeout):
                        self._lock.acquire(timeout=patience)
                yield not self._lock or self._lock.is_locked
        except BrokenPipeError:
            raise StateError("the output pipe was closed") from None
        except OSError as error:
            advice = "no record is lost, so mend that and run the same command"
            raise StateError(
                f"the output {self._path} cannot be written: {error.strerror}; {advice}"
            ) from None


class Outputs:
    """All the outputs of a run. Its methods block, so they are called on a thread."""

    def __init__(self, db: Database, job: Job, writing: bool) -> None:
        self._db = db
        self._paths = paths_of(job) if writing else []
        self._outputs: list[Output] = []

    def open(self) -> None:
        for path in self._paths:
            self._outputs.append(Output(self._db, path))
            self._outputs[-1].check()

    def advance(self, final: bool) -> None:
        for output in self._outputs:
            output.advance(final)

    def close(self) -> None:
        for output in self._outputs:
            output.close()


def export(db: Database, job: Job, path: str, changes: bool) -> None:
    if kind_of(path) == "warc" and not db.read(CAPTURES.version)[1]:
        raise JobError(
            "the job kept no pages to write as WARC; that needs output.warc while it runs"
        )
    output = Output(db, path, Changes(hide=job.hide_in_url) if changes else RECORDS)
    try:
        output.check()
        if not output.advance(final=True, rebuild=True):
            raise JobError(f"the running job is writing {path}; export to another file")
    finally:
        output.close()
