"""Moving captures from the store into the WARC file, each exactly once.

A step appends to the file, syncs it, moves the mark, and only then drops its captures. After a
kill the file is cut back to the mark, and the captures past it are still in the store.

In a fleet, the first machine to come keeps the archive. Another carries it on only when captures
have been left waiting, and the mark moves only for the machine that read it last.
"""

import logging
import time
from contextlib import suppress
from itertools import islice
from pathlib import Path

from msgspec.structs import replace

from crawler.model.fate import Fate
from crawler.outputs import warc
from crawler.outputs.archive import parts
from crawler.outputs.archive.parts import Overtaken, Part
from crawler.outputs.archive.writing import WarcFile, beside
from crawler.outputs.file import is_vacant, not_ours
from crawler.outputs.marks import Mark, Marks
from crawler.store import captures, fleet, queries, runs
from crawler.store.captures import Payload
from crawler.store.database import Database
from crawler.support.text import counted

REVISION = "restarts"  # the name in meta of the number that rises when the job starts over
PATIENCE = 60.0  # seconds for which captures may wait for the machine that keeps the archive
LAST_PATIENCE = 10.0  # the same, when this machine is about to leave
_INDEX_STEP = 5000
log = logging.getLogger("crawler")


def revision_of(db: Database) -> int:
    return int(db.get(REVISION) or 0)


class ArchiveView:
    """`notes` is the store that knows the file. It is `db`, unless the job keeps no state."""

    def __init__(self, db: Database, notes: Database, path: Path) -> None:
        self._db = db
        self._notes = notes
        self._path = path.resolve()
        self._marks = Marks(notes, self._path)
        self._parts: list[Part] = []  # as they were last read or stored
        self._revision = 0
        self._was_alone = False
        self._stall = (-1, 0.0)  # the keeper's last capture, and since when others have waited
        self._said: set[str] = set()

    def check(self) -> None:
        """It also lands what a killed run left waiting, which starting over would forget."""
        self._look()
        self._was_alone = not self._db.read(fleet.count_living)
        mark = self._recognise()
        if mark and mark.revision == self._revision and self._may_go_on_with(mark):
            self.advance(final=False)

    def advance(self, final: bool) -> None:
        until = self._db.last_settled("captures")
        with suppress(Overtaken):
            self._look()
            if not self._is_ready() and not self._take_up(until, final):
                return
            self._append(until)
            if final:
                self._close()

    # Whose file it is

    def _look(self) -> None:
        self._revision = self._db.read(revision_of)
        self._parts = self._notes.read(parts.read)

    @property
    def _keeper(self) -> Part | None:
        """The part that grows, unless the job has started over since."""
        if self._parts and self._parts[-1].mark.revision == self._revision:
            return self._parts[-1]
        return None

    def _is_ready(self) -> bool:
        keeper = self._keeper
        if not (keeper and keeper.is_at(self._path)):
            return False
        return keeper.mark.is_untouched(self._path)

    def _recognise(self) -> Mark | None:
        """The mark of the file at our path, or None if there is none. Raises JobError if not ours.

        The marks of other paths count too, so that a job's folder can move.
        """
        if is_vacant(self._path):
            return None
        for part in reversed(self._parts):
            if parts.fits(part.mark, self._path):
                return part.mark
        # Starting over forgets the parts, but not the mark that each file was begun with.
        ours, others = self._marks.stored()
        for mark in sorted(ours + others, key=lambda each: -each.size):
            has_grown = self._path.stat().st_size > mark.size
            was_edited = self._keeper and mark.revision == self._revision and has_grown
            if not was_edited and parts.fits(mark, self._path):
                return mark
        raise not_ours(self._path)

    def _may_go_on_with(self, mark: Mark) -> bool:
        keeper = self._keeper
        if keeper is None:
            return True
        return mark is keeper.mark and (keeper.is_at(self._path) or self._was_alone)

    def _take_up(self, until: int, final: bool) -> bool:
        """Make the file at our path the one that grows. False if that is not to be, for now."""
        keeper = self._keeper
        if keeper and not keeper.is_at(self._path) and not self._may_succeed(keeper, until, final):
            self._say(f"the WARC file is {keeper}, so {self._path} is not written")
            return False
        self._was_alone = False  # so that no two writers take it from each other in turns
        mark = self._recognise()
        if mark and (mark is keeper.mark if keeper else mark.revision == self._revision):
            self._go_on(mark)
            return True
        if keeper and keeper.is_at(self._path) and keeper.mark.last:
            self._say(
                f"the WARC file {keeper} is missing, and the state keeps no copy of what it held; "
                "put it back, or use --refresh to fetch all pages into a new one"
            )
            if until <= keeper.mark.last and not self._db.read(queries.fates).get(Fate.QUEUED):
                return False  # nothing is to come, so the file can still be put back
        self._begin(self._make_room(mark))
        return True

    def _may_succeed(self, keeper: Part, until: int, final: bool) -> bool:
        """Whether to take over from a file elsewhere. If `final`, it waits to find out."""
        if self._was_alone and (not self._db.concurrent or parts.fits(keeper.mark, self._path)):
            return True
        while until > keeper.mark.last:
            if self._stall[0] != keeper.mark.last:
                self._stall = (keeper.mark.last, time.monotonic())
            if time.monotonic() - self._stall[1] > (LAST_PATIENCE if final else PATIENCE):
                return True
            if not final:
                break
            time.sleep(0.1)
            if self._notes.read(parts.read) != self._parts:
                break
        return False

    def _go_on(self, mark: Mark) -> None:
        is_known = self._keeper is not None
        earlier = self._parts[:-1] if is_known else []
        if is_known:
            # Said first, so that whoever wrote it last can move its mark no further.
            self._store([*earlier, Part.here(self._path, mark)])
        parts.cut_back(self._path, mark)
        if not is_known:
            self._index()
        mark = replace(mark, touched=self._path.stat().st_mtime_ns)
        self._store([*earlier, Part.here(self._path, mark)])
        self._db.write(captures.drop, mark.last)

    def _index(self) -> None:
        """Learn the payloads of a file that was written whole: by an export, or in format 1."""
        self._notes.write(captures.forget_payloads)
        with self._path.open("rb") as file:
            found = warc.payloads_in(file)
            while step := dict(islice(found, _INDEX_STEP)):
                self._notes.write(captures.add_payloads, step)

    def _make_room(self, mark: Mark | None) -> list[Part]:
        """Move an earlier file of ours aside. Gives the parts that this crawl still has."""
        kept = [part for part in self._parts if part.mark.revision == self._revision]
        if mark is None:
            return [part for part in kept if not part.is_at(self._path)]
        if any(part.mark is mark for part in self._parts):
            parts.cut_back(self._path, mark)
        if not mark.last and self._path.stat().st_size == mark.size:
            return [part for part in kept if part.mark is not mark]  # it holds no capture
        place = parts.move_aside(self._path)
        return [Part.here(place, mark) if part.mark is mark else part for part in kept]

    def _begin(self, earlier: list[Part]) -> None:
        """Begin a file: as a copy of the last part if that is at hand, or else with nothing."""
        keeper = self._keeper
        mark = Mark(self._revision, last=keeper.mark.last if keeper else 0)
        at_hand = keeper is not None and parts.fits(keeper.mark, Path(keeper.path))
        with beside(self._path) as (out, draft):
            if keeper and at_hand:
                out.copy(Path(keeper.path), keeper.mark.size)
                mark.rows = keeper.mark.rows
                earlier = earlier[:-1]
            else:
                out.begin()
            out.sync()
            mark.stamp(out.file, out.file.tell())
            self._marks.save(mark)
            out.file.close()
            draft.replace(self._path)
        earlier = [part for part in earlier if part.mark.rows]
        if not at_hand and mark.last:
            self._db.write_alone(runs.forget_validators)
        try:
            self._store([*earlier, Part.here(self._path, mark)], anew=not at_hand)
        except Overtaken:
            self._path.unlink()
            raise
        if earlier and not at_hand:
            last = earlier[-1]
            held = counted(last.mark.rows, "earlier capture")
            self._say(f"the archive goes on in {self._path}; {last} has {held}")

    # Writing

    def _append(self, until: int) -> None:
        while self._parts[-1].mark.last < until:
            rows = self._db.read(captures.waiting, self._parts[-1].mark.last, until)
            if not rows:
                return
            self._set_closed(False)
            self._land(rows)

    def _land(self, rows: list[tuple[int, bytes]]) -> None:
        before = self._parts[-1].mark
        mark = replace(before, last=rows[-1][0], rows=before.rows + len(rows))
        with self._path.open("r+b") as file:
            file.seek(before.size)
            out = WarcFile(file, self._path.name)
            written = out.add(
                [body for _, body in rows],
                lambda keys: self._notes.read(captures.payloads, keys),
                lambda name, number: self._db.read(captures.piece, name, number),
            )
            out.sync()
            mark.stamp(file, file.tell())
        try:
            self._store([*self._parts[:-1], Part.here(self._path, mark)], written.payloads)
        except Overtaken:
            # Unless this very file is another's now, as on a shared disk.
            self._look()
            if self._keeper and not parts.fits(self._keeper.mark, self._path):
                parts.cut_back(self._path, before)
            raise
        self._db.write(captures.drop, mark.last, written.in_pieces)

    def _close(self) -> None:
        self._set_closed(True)
        would_stall_a_fleet = self._db.concurrent and self._db.read(fleet.count_living)
        if self._notes is self._db and not would_stall_a_fleet:
            captures.free_space(self._db)

    def _set_closed(self, closed: bool) -> None:
        mark = self._parts[-1].mark
        if mark.closed != closed:
            self._store([*self._parts[:-1], Part.here(self._path, replace(mark, closed=closed))])
            if closed:  # after a kill, those of the last step may be left
                self._db.write(captures.drop, mark.last)

    def _store(
        self, new: list[Part], payloads: dict[int, Payload] | None = None, anew: bool = False
    ) -> None:
        """Raises Overtaken, having stored nothing, if another machine came first."""

        def store(notes: Database) -> None:
            parts.replace(notes, self._parts, new)
            if anew:
                captures.forget_payloads(notes)
            captures.add_payloads(notes, payloads or {})

        self._notes.write(store)
        self._parts = new

    def _say(self, message: str) -> None:
        if message not in self._said:
            self._said.add(message)
            log.warning("%s", message)
