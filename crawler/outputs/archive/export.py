"""A copy of the whole archive: its file, and then the captures that still wait in the store."""

from contextlib import closing
from functools import partial
from pathlib import Path

from crawler.errors import JobError
from crawler.outputs.archive import parts
from crawler.outputs.archive.view import revision_of
from crawler.outputs.archive.writing import WarcFile, beside
from crawler.outputs.file import is_vacant, not_ours
from crawler.outputs.marks import Mark, Marks
from crawler.store import captures, on_demand
from crawler.store.captures import Payload
from crawler.store.database import Database
from crawler.store.sqlite import Sqlite


class ArchiveExport:
    """A view that is written whole, once."""

    def __init__(self, db: Database, path: Path) -> None:
        self._db = db
        self._path = path.resolve()
        self._marks = Marks(db, self._path)
        self._found: Mark | None = None  # that of the file at the path

    def check(self) -> None:
        path = self._path
        kept = self._db.read(parts.read)
        if not (kept or self._db.last_settled("captures")):
            raise JobError(
                "the job kept no pages to write as WARC; that needs output.warc while it runs"
            )
        if is_vacant(path):
            return
        ours, _ = self._marks.stored()
        self._found = next((mark for mark in ours if parts.fits(mark, path)), None)
        is_an_export = self._found is not None and self._found.closed
        if not is_an_export and any(parts.fits(part.mark, path) for part in kept):
            raise JobError(f"{path} is the job's own WARC file; export to another")
        if self._found is None:
            raise not_ours(path)

    def advance(self, final: bool) -> None:
        until = self._db.last_settled("captures")
        with beside(self._path) as (out, draft):
            # On one snapshot, since a running job drops captures as its file grows.
            mark = self._db.read(_write, out, until)
            mark.stamp(out.file, out.file.tell())
            out.file.close()
            self._marks.save(mark, alone=False)
            found = self._found
            # An earlier export may be all that is left of a file that was lost since.
            if found and (found.revision != mark.revision or found.rows > mark.rows):
                parts.move_aside(self._path)
            draft.replace(self._path)
        self._marks.save(mark)


def _write(db: Database, out: WarcFile, until: int) -> Mark:
    out.file.seek(0)  # the transaction may be run again
    out.file.truncate()
    mark = Mark(revision_of(db), closed=True)
    kept = parts.read(db)
    if not kept:
        out.begin()
    for part in kept:
        if not parts.fits(part.mark, Path(part.path)):
            raise JobError(
                f"the WARC file {part} is missing or changed, and the state keeps no copy of it. "
                "Put it there; if it has moved with the job, run the job once"
            )
        out.copy(Path(part.path), part.mark.size)
        mark.last = part.mark.last
        mark.rows += part.mark.rows
    _add_waiting(db, out, mark, until)
    return mark


def _add_waiting(db: Database, out: WarcFile, mark: Mark, until: int) -> None:
    with closing(Sqlite(None, create=True)) as scratch:  # for the payloads that this adds
        scratch.script(on_demand.TABLES)

        def look_up(keys: list[int]) -> dict[int, Payload]:
            return captures.payloads(db, keys) | captures.payloads(scratch, keys)

        while rows := captures.waiting(db, mark.last, until):
            written = out.add([body for _, body in rows], look_up, partial(captures.piece, db))
            scratch.write(captures.add_payloads, written.payloads)
            mark.last = rows[-1][0]
            mark.rows += len(rows)
