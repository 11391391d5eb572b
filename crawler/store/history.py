"""The numbered runs of a job, and the changes that belong to each.

A run lasts until the crawl finishes, however often it is stopped or killed on the way. Once it has
ended it gains no more changes, so whoever has read up to run N misses none by asking for those
after N.
"""

from itertools import pairwise
from typing import NamedTuple

from msgspec import Struct

from crawler.errors import JobError
from crawler.model.fate import OUR_FAILURES, Fate
from crawler.store import log
from crawler.store.database import Database
from crawler.store.entries import KINDS
from crawler.support import clock

CRAWL = "crawl"
REFRESH = "refresh"
UPDATE = "update"
_SINK_PATIENCE = 30  # runs. A sink that the job has not had for so long no longer holds the log
_COUNTS = ", ".join(KINDS)


class _Totals(NamedTuple):
    new: int
    changed: int
    unchanged: int
    gone: int


class Run(Struct):
    """One run, with the number of records that it found in each state."""

    number: int
    kind: str
    began: float
    ended: float | None
    left: int  # URLs that it left in trouble
    after: int  # its changes are the rows of the log past this id
    new: int
    changed: int
    unchanged: int
    gone: int

    @property
    def state(self) -> str:
        if self.ended is None:
            return "unfinished"
        return "incomplete" if self.left else "complete"

    @property
    def counts(self) -> dict[str, int]:
        return {kind: getattr(self, kind) for kind in KINDS}


def runs(db: Database) -> list[Run]:
    """The runs that are kept, oldest first."""
    sql = f"SELECT number, kind, began, ended, undone, after, {_COUNTS} FROM runs ORDER BY number"
    rows = db.execute(sql)
    totals = [_Totals(*row[-len(KINDS) :]) for row in rows] + [_totals(db)]
    found = []
    for row, (before, after) in zip(rows, pairwise(totals), strict=True):
        counts = [late - early for early, late in zip(before, after, strict=True)]
        run = Run(*row[: -len(KINDS)], *counts)
        # A page that is passed new data may be visited twice in a run, and count twice.
        untouched = before.new - before.gone - run.changed - run.gone
        run.unchanged = max(0, min(run.unchanged, untouched))
        found.append(run)
    return found


def _totals(db: Database) -> _Totals:
    return _Totals(*(int(db.get(f"records {kind}") or 0) for kind in KINDS))


def current(db: Database) -> int:
    """The number of the latest run. Starting over does not set it back."""
    return int(db.get("run") or 0)


def begin(db: Database, kind: str) -> None:
    """Begin a run, unless one is unfinished. No other worker may be writing."""
    db.set("ended", 0)
    if db.execute("SELECT 1 FROM runs WHERE ended IS NULL"):
        return
    after = max(db.value("SELECT max(id) FROM records") or 0, log.trimmed(db))
    db.set("run", current(db) + 1)
    db.execute(
        "INSERT INTO runs VALUES (?, ?, ?, NULL, 0, ?, ?, ?, ?, ?)",
        current(db),
        kind,
        clock.now(),
        after,
        *_totals(db),
    )


def end(db: Database, complete: bool) -> None:
    """The crawl has finished. Each worker may say so, and the first one counts.

    A plain run that met no record, as on a finished job, is not listed and gives its number back.
    """
    left = 0 if complete else max(1, _in_trouble(db))
    sql = "UPDATE runs SET ended = ?, undone = ? WHERE ended IS NULL RETURNING 1"
    if db.execute(sql, clock.now(), left):
        *earlier, run = runs(db)
        if earlier and run.kind == CRAWL and not any(run.counts.values()):
            before = earlier[-1]
            db.execute("DELETE FROM runs WHERE number = ?", run.number)
            sql = "UPDATE runs SET undone = ? WHERE number = ?"
            db.execute(sql, min(before.left, left), before.number)
            db.set("run", before.number)
    db.set("ended", 1)


def _in_trouble(db: Database) -> int:
    tallies = db.execute("SELECT fate, kind, n FROM tallies WHERE host = ''")
    waiting = (Fate.QUEUED, Fate.HELD)
    return sum(n for fate, kind, n in tallies if fate in waiting or kind in OUR_FAILURES)


def trim(db: Database, keep_runs: int) -> None:
    """Forget all runs but the last few, and their changes too, once every sink has had those."""
    db.execute("DELETE FROM runs WHERE number <= ?", current(db) - keep_runs)
    db.execute("DELETE FROM sinks WHERE run < ?", current(db) - max(keep_runs, _SINK_PATIENCE))
    needed = db.execute("SELECT after FROM runs UNION ALL SELECT last FROM sinks")
    log.trim(db, min((row_id for (row_id,) in needed), default=0))


def latest(db: Database) -> list[Run]:
    """The last run, with the incomplete ones just before it whose work it carried on.

    A job whose every run leaves the same dead hosts behind gets nowhere by that measure, so each
    of its runs stands alone.
    """
    kept = runs(db)
    chosen = kept[-1:]
    for run in reversed(kept[:-1]):
        if run.left <= kept[-1].left or kept[-1].kind not in (run.kind, CRAWL):
            break
        chosen.insert(0, run)
    return chosen


def since(db: Database, number: int) -> list[Run]:
    """The runs after one. Raises JobError unless all of them are kept."""
    kept = runs(db)
    if not 0 <= number <= current(db):
        raise JobError(f"there is no run {number}; the job's last run is {current(db)}")
    if kept and number < kept[0].number - 1:
        raise JobError(
            f"the changes of run {number + 1} are no longer kept; the earliest --since is "
            f"{kept[0].number - 1}. Export all the records instead. Runs are forgotten by --fresh, "
            "and past changes.keep_runs"
        )
    return [run for run in kept if run.number > number]


def last_change(db: Database, url_id: int) -> str | None:
    """What last happened to a page's records, such as "changed in run 3", if a refresh has been."""
    if not db.get("generation"):
        return None
    sql = """SELECT body = '', replaces, (SELECT max(number) FROM runs WHERE after < t.id)
             FROM records t WHERE url = ? ORDER BY id DESC LIMIT 1"""
    for gone, replaces, number in db.execute(sql, url_id):
        if number:
            change = "gone" if gone else "changed" if replaces else "new"
            return f"{change} in run {number}"
    return None
