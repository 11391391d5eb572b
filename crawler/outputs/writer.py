"""Choosing a view for each of a job's outputs, and keeping them up to date.

Each output has one writer on a machine, however many workers run there.
"""

import hashlib
import os
import random
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Protocol

from filelock import FileLock, Timeout
from msgspec.structs import replace

from crawler.errors import JobError, StateError, needs_extra
from crawler.job.model import Job
from crawler.model import urls
from crawler.outputs.file import FileView, not_ours
from crawler.outputs.formats import Csv, Format, Gzipped
from crawler.outputs.pipe import PipeView
from crawler.outputs.source import Documents, Source
from crawler.store import open_store
from crawler.store.database import Database
from crawler.store.digests import digest

_SUFFIXES = {".jsonl": "jsonl", ".ndjson": "jsonl", ".csv": "csv", ".warc": "warc"}
_TABLE_SUFFIXES = (".sqlite", ".sqlite3", ".db")
_HAND_OVER = 5.0  # seconds to wait, at the end, for the worker that writes an output


class View(Protocol):
    """Keeps one path in step with a source. Its methods block."""

    def check(self) -> None:
        """Raise JobError if something that is not the job's is in the way."""

    def advance(self, final: bool) -> None:
        """Catch up with the store. Costly work may be put off, unless `final`."""


def kind_of(path: str) -> str:
    name = path.lower()
    if name == "-":
        return "pipe"
    if name.endswith(_TABLE_SUFFIXES):
        return "table"
    suffix = Path(name.removesuffix(".gz")).suffix
    if suffix not in _SUFFIXES:
        raise JobError(
            f"the output {path} has no known suffix; "
            "use .jsonl, .jsonl.gz, .csv, .sqlite, or - for a pipe"
        )
    return _SUFFIXES[suffix]


def paths_of(job: Job) -> list[str]:
    """The outputs that this machine writes. Raises JobError for outputs that cannot work."""
    output = job.output
    if output.path and kind_of(output.path) == "warc":
        raise JobError(
            "a WARC file goes in output.warc (--warc), beside the records in output.path"
        )
    if output.warc:
        if not output.warc.lower().endswith((".warc", ".warc.gz")):
            raise JobError("output.warc must end in .warc.gz or .warc")
        with needs_extra("warc", "output.warc"):
            import warcio  # noqa: F401
    if output.markdown and _is_among(output.markdown, "-", output.path, output.warc):
        raise JobError("output.markdown (--markdown) must name a folder of its own")
    if output.links and kind_of(output.links) == "warc":
        raise JobError("output.links (--links) must end in .csv, .jsonl or .sqlite")
    if output.links and _is_among(output.links, output.path, output.markdown):
        raise JobError("output.links (--links) must name a file of its own")
    paths = [output.path, output.warc, output.markdown, output.links]
    return [path for path in paths if path and output.write]


def _is_among(path: str, *others: str | None) -> bool:
    """However each is spelled."""
    return any(os.path.realpath(path) == os.path.realpath(other) for other in others if other)


def refuse_existing(job: Job) -> None:
    """For a job that has no state yet, so that a refusal leaves nothing behind."""
    for name in paths_of(job):
        path = Path(name)
        if name == "-" or not path.exists() or (name == job.output.markdown and path.is_dir()):
            continue
        if path.stat().st_size and (job.state or not _notes_folder(job, name).exists()):
            raise not_ours(path)


def _notes_folder(job: Job, path: str) -> Path:
    """Where a job with no state notes what it wrote, so that its next run knows its own output."""
    place = Path(path).absolute()
    return place.parent / ".crawler" / digest(repr(place.name), job.name, job.seeds, job.seeds_file)


def _view(db: Database, notes: Database, path: str, source: Source, export: bool) -> View:
    kind = kind_of(path)
    gzipped = path.lower().endswith(".gz")
    if kind == "pipe":
        return PipeView(db, source, export)
    if kind == "table":
        from crawler.outputs.table import TableView

        return TableView(notes, Path(path), source, export)
    if kind == "warc":
        with needs_extra("warc", "A WARC file"):
            from crawler.outputs.archive.export import ArchiveExport
            from crawler.outputs.archive.view import ArchiveView
        return ArchiveExport(db, Path(path)) if export else ArchiveView(db, notes, Path(path))
    form = Csv() if kind == "csv" else Format()
    return FileView(notes, Path(path), Gzipped(form) if gzipped else form, source, export)


class _AtTheEnd:
    """A view that is written whole when a run ends, because any of its rows may change."""

    def __init__(self, view: View) -> None:
        self._view = view

    def check(self) -> None:
        self._view.check()

    def advance(self, final: bool) -> None:
        if final:
            self._view.advance(final)


class Output:
    """A view, and the lock that makes one process its writer."""

    def __init__(self, notes: Database, path: str, view: View) -> None:
        self._path = path
        self._view = view
        self._busy = threading.Lock()
        key = hashlib.sha256(os.fsencode(f"{notes.name} {path}")).hexdigest()[:16]
        self._lock = notes.locks and FileLock(
            notes.locks / f"output-{key}.lock", thread_local=False
        )

    def check(self) -> bool:
        """False if another process is the writer."""
        with self._writing(0) as ours:
            if ours:
                self._view.check()
        return ours

    def advance(self, final: bool) -> bool:
        """False if another process is the writer."""
        with self._writing(_HAND_OVER if final else 0) as ours:
            if ours:
                self._view.advance(final)
        return ours

    def close(self) -> None:
        if self._lock:
            self._lock.release(force=True)

    @contextmanager
    def _writing(self, patience: float) -> Iterator[bool]:
        with _explained(self._path), self._busy:
            if self._lock and not self._lock.is_locked:
                with suppress(Timeout):
                    self._lock.acquire(timeout=patience)
            yield not self._lock or self._lock.is_locked


@contextmanager
def _explained(path: str) -> Iterator[None]:
    try:
        yield
    except BrokenPipeError:
        raise StateError("the output pipe was closed") from None
    except OSError as error:
        advice = "no record is lost, so mend that and run the same command"
        raise StateError(
            f"the output {path} cannot be written: {error.strerror}; {advice}"
        ) from None


class Outputs:
    """All the outputs of a run. Its methods block, so they are called on a thread."""

    def __init__(self, db: Database, job: Job, writing: bool) -> None:
        self._db = db
        self._job = job
        self._paths = paths_of(job) if writing else []
        self._outputs: list[Output] = []
        self._cleanup = ExitStack()

    def open(self) -> None:
        """Raises JobError if a file that is not the job's is in the way."""
        if not self._job.state:
            # Its records begin anew, which no output of an earlier run may take for its own.
            for name in ("revision", "restarts"):
                self._db.write(Database.set, name, random.SystemRandom().randrange(2**52))
        for path in self._paths:
            notes = self._notes(path)
            output = Output(notes, path, self._view(notes, path))
            self._cleanup.callback(output.close)
            self._outputs.append(output)
            if not output.check() and not self._job.state:
                raise JobError(f"another run of this job is writing {path}")

    def advance(self, final: bool) -> None:
        for output in self._outputs:
            output.advance(final)

    def close(self) -> None:
        self._cleanup.close()

    def _notes(self, path: str) -> Database:
        """The store that knows what the job wrote at a path."""
        if self._job.state or path == "-":
            return self._db
        folder = _notes_folder(self._job, path)
        with _explained(path):
            folder.mkdir(parents=True, exist_ok=True)
        notes = open_store(replace(self._job, state=str(folder)))
        self._cleanup.callback(notes.close)
        return notes

    def _view(self, notes: Database, path: str) -> View:
        if path == self._job.output.links:
            from crawler.outputs.links import LinkTable

            table = LinkTable(self._db, self._job)
            return _AtTheEnd(_view(self._db, notes, path, table, export=True))
        if path != self._job.output.markdown:
            return _view(self._db, notes, path, Source(self._db), export=False)
        from crawler.outputs.folder import FolderView

        home = urls.host_of(self._job.seeds[0]) if self._job.seeds else None
        return FolderView(notes, Path(path), Documents(self._db), home)


def export(db: Database, path: str, source: Source) -> None:
    """Write all that a source has to a file of the job's, or a new one."""
    output = Output(db, path, _view(db, db, path, source, export=True))
    try:
        output.check()
        if not output.advance(final=True):
            raise JobError(f"the running job is writing {path}; export to another file")
    finally:
        output.close()
