"""An output file that holds each record exactly once, whenever the process is killed.

The store keeps a mark for the file, and a list of its blocks. A file that fits no mark is not
ours, and is never touched. There are three ways to write:

- Appending. Bytes are written before the mark moves, and on resume the file is cut back to it.
- Patching, when records change or go. Their blocks are written again without them, padded to the
  same size. The mark says so first, and a file that was left so is rewritten.
- Rewriting. The new file is written beside the old, and marked before it takes its place.
"""

import random
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import IO

from crawler.errors import JobError
from crawler.outputs.formats import Format, with_new_columns
from crawler.outputs.marks import Block, Mark, Marks, checksum
from crawler.outputs.source import Rows, Source, Version
from crawler.store.database import Database

_SMALL = 1_000_000  # bytes. A file below this is cheap to rewrite, so it keeps no padding
_MOST_PADDING = 0.25  # of a larger file
_MOST_PATCHES = 20_000  # blocks at a time


def not_ours(path: Path) -> JobError:
    return JobError(
        f"{path} exists, and this job did not write it as it is; "
        "move it away, or name another output"
    )


def is_vacant(path: Path) -> bool:
    """Whether there is no file, or an empty one. Raises JobError if something else is there."""
    if path.exists() and not path.is_file():
        raise JobError(f"the output {path} is not a file")
    return not path.exists() or not path.stat().st_size


class FileView:
    """`notes` is the store that keeps its marks. An `export` is written whole, once."""

    def __init__(
        self, notes: Database, path: Path, form: Format, source: Source, export: bool
    ) -> None:
        self._path = path.resolve()
        self._marks = Marks(notes, self._path)
        self._format = form
        self._source = source
        self._export = export
        self._mark: Mark | None = None

    def check(self) -> None:
        self._mark = self._recognise()

    def advance(self, final: bool) -> None:
        if not self._is_as_marked():
            self._mark = self._recognise()
        mark = self._mark
        version = self._source.version()
        if mark is None or self._export or mark.revision != version.revision:
            mark = self._rewrite(version)
        elif not self._catch_up(mark, version.until):
            # Waiting for as many rows as the file has keeps the cost in step with the changes.
            if final or mark.patching or version.until - mark.last >= mark.rows:
                mark = self._rewrite(version)
        elif final and not mark.closed and self._is_untidy(mark):
            mark = self._rewrite(version)
        if final and not mark.closed:
            mark.closed = True
            self._marks.save(mark)

    # Telling our file from others

    def _is_as_marked(self) -> bool:
        if self._mark is None or self._mark.patching:
            return False
        return self._mark.is_untouched(self._path)

    def _recognise(self) -> Mark | None:
        """The file's mark, or None if it is to be written anew. Raises JobError if it is not ours.

        The marks of other paths count too, so that a job's folder can move.
        """
        if is_vacant(self._path):
            return None
        found = self._path.stat()
        ours, others = self._marks.stored()
        if any(mark.patching and mark.size == found.st_size for mark in ours):
            return None
        with self._path.open("rb") as file:
            for mark in ours + others:
                if not mark.fits(file, found.st_size):
                    continue
                if mark.touched != found.st_mtime_ns and self._first_flaw(mark, file):
                    continue
                mark.touched = found.st_mtime_ns
                if not self._export and not any(mark is each for each in ours):
                    self._marks.adopt(mark)
                return mark
            if any(self._has_lost_its_end(mark, file, found.st_size) for mark in ours):
                return None
        raise not_ours(self._path)

    def _first_flaw(self, mark: Mark, file: IO[bytes]) -> Block | None:
        for block in self._marks.blocks(mark, f"start < {mark.size}"):
            if checksum(file, block.start, block.size) != block.checksum:
                return block
        return None

    def _has_lost_its_end(self, mark: Mark, file: IO[bytes], size: int) -> bool:
        """Whether the file is the start of ours and no more, as after a power cut."""
        file.seek(size - 1)
        if size >= mark.size or (mark.closed and file.read(1) == b"\n"):
            return False  # whole lines are missing from a finished file, which is an edit
        block = self._first_flaw(mark, file)
        if block is None or block.start + block.size <= size:
            return False
        whole = self._encoded(mark, block, mark.as_of)
        if block.used < block.size:
            whole = self._format.pad(whole, block.size) or b""
        file.seek(block.start)
        return whole.startswith(file.read())

    # Writing

    def _catch_up(self, mark: Mark, until: int) -> bool:
        """False if the file must be rewritten instead."""
        if mark.last >= until and self._path.stat().st_size == mark.size:
            return True
        if not mark.size or not self._source.remembers(mark.as_of):
            return False
        outdated = self._outdated_blocks(mark, until)
        if outdated is None:
            return False
        if mark.closed:
            mark.closed = False
            self._marks.save(mark)
        with self._path.open("r+b") as file:
            if self._path.stat().st_size > mark.size:
                file.truncate(mark.size)
            if outdated and not self._patch(mark, file, outdated, until):
                return False
            mark.as_of = until
            return self._append(mark, file)

    def _outdated_blocks(self, mark: Mark, until: int) -> list[Block] | None:
        """The blocks that hold rows which have changed or gone. None if they cannot be patched."""
        outdated: set[Block] = set()
        for ids in self._source.removed(mark.as_of, until, mark.last):
            blocks = self._marks.holding(mark, ids) if self._format.pads else None
            if blocks is None or len(outdated) > _MOST_PATCHES:
                return None
            outdated |= blocks
        return sorted(outdated)

    def _patch(self, mark: Mark, file: IO[bytes], blocks: list[Block], until: int) -> bool:
        """Write some blocks again as of `until`. False if the file must be rewritten after all."""
        mark.patching = True
        self._marks.save(mark)
        patched = []
        for block in blocks:
            data = self._encoded(mark, block, until)
            padded = self._format.pad(data, block.size)
            if padded is None:
                return False
            file.seek(block.start)
            file.write(padded)
            patched.append(block._replace(used=len(data), checksum=zlib.crc32(padded)))
        self._marks.save(mark, patched)
        end = self._marks.end_of_rows(mark)  # no padding is left without a line to lead
        if not end:
            return False
        mark.stamp(file, end)
        mark.patching = False
        mark.as_of = until
        self._marks.drop_past(mark)
        self._marks.save(mark)
        file.truncate(end)
        mark.stamp(file, end)
        return True

    def _encoded(self, mark: Mark, block: Block, as_of: int) -> bytes:
        """What a block holds as of an id, less any padding."""
        if not block.last:
            return self._format.head(mark.columns)
        rows = self._source.between(block.first - 1, block.last, as_of)
        return self._format.encode(_bodies(rows), mark.columns) if rows else b""

    def _append(self, mark: Mark, file: IO[bytes]) -> bool:
        """Write the rows up to `mark.as_of`. False if one has a field with no column."""
        for rows in self._source.steps(mark.last, mark.as_of):
            if self._columns_with(mark, rows) != mark.columns:
                return False
            self._marks.save(mark, self._write(mark, file, rows))
        mark.last = mark.as_of
        return True

    def _columns_with(self, mark: Mark, rows: Rows) -> list[str]:
        return with_new_columns(mark.columns, _bodies(rows)) if self._format.tabular else []

    def _write(self, mark: Mark, file: IO[bytes], rows: Rows) -> list[Block]:
        """Add rows at the mark, and move it past them."""
        blocks = []
        file.seek(mark.size)
        for some in _cut(rows, self._format.block_bytes):
            data = self._format.encode(_bodies(some), mark.columns)
            blocks.append(Block.whole(some[0][0], some[-1][0], file.tell(), data))
            file.write(data)
        mark.last = rows[-1][0]
        mark.rows += len(rows)
        mark.stamp(file, file.tell())
        return blocks

    def _is_untidy(self, mark: Mark) -> bool:
        """Whether patches have left more padding than is worth keeping."""
        padding = gap = 0
        gap_end = -1
        for block in self._marks.blocks(mark, "used < size"):
            padding += block.size - block.used
            if not block.used:
                gap = gap + block.size if block.start == gap_end else 0
                gap_end = block.start + block.size
            if gap > self._format.longest_gap:
                return True
        return padding > (0 if mark.size < _SMALL else mark.size * _MOST_PADDING)

    def _rewrite(self, version: Version) -> Mark:
        edition = 0 if self._export else random.SystemRandom().randrange(1, 2**53)
        mark = Mark(version.revision, as_of=version.until, edition=edition)
        mark.columns = list(self._source.columns)
        if self._format.tabular and not mark.columns:
            for rows in self._source.steps(0, version.until):
                mark.columns = self._columns_with(mark, rows)
        self._path.parent.mkdir(parents=True, exist_ok=True)
        part = self._path.with_name(f".{self._path.name}.part")
        try:
            with part.open("w+b") as file:
                head = self._format.head(mark.columns)
                file.write(head)
                mark.stamp(file, len(head))
                self._marks.prepare(edition, [Block.whole(0, 0, 0, head)] if head else [])
                for rows in self._source.steps(0, version.until):
                    self._marks.prepare(edition, self._write(mark, file, rows))
            mark.last = version.until
            self._marks.save(mark, alone=False)
            part.replace(self._path)
        finally:
            part.unlink(missing_ok=True)
        self._marks.save(mark)
        self._mark = mark
        return mark


def _cut(rows: Rows, block_bytes: int) -> Iterator[Rows]:
    start = size = 0
    for end, row in enumerate(rows, 1):
        size += len(row[1])
        if size >= block_bytes or end == len(rows):
            yield rows[start:end]
            start = end
            size = 0


def _bodies(rows: Rows) -> list[str]:
    return [row[1] for row in rows]
