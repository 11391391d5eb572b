"""The workers of a job, and which of them is alive. A lone worker is a fleet of one.

A worker may send requests for a lease's length after it began its last successful beat. The others
replace it only after they have watched it stay silent for longer than that, each by its own
monotonic clock, so no clocks need agree.
"""

from dataclasses import dataclass
from pathlib import Path

from crawler.errors import JobError
from crawler.schedule import suspicion
from crawler.store import hosts
from crawler.store.database import Database, Rows
from crawler.support import clock, trail

PREPARING = "preparing"


@dataclass(frozen=True)
class Terms:
    """Every worker of a job must keep the same."""

    lease: float = 5.0  # seconds for which a beat lets a worker send
    expiry: float = 6.0  # seconds of silence after which it is replaced


TERMS = Terms()


def count_living(db: Database) -> int:
    """The workers that run the job now, as someone outside the fleet can tell."""
    sql = "SELECT id FROM workers WHERE task IS NOT NULL AND seen_at > ?"
    rows = db.execute(sql, clock.now() - TERMS.expiry)
    return sum(not db.is_dead(worker) for (worker,) in rows)


class Deposed(Exception):
    """This worker was taken for dead, and its hosts are no longer its own."""


@dataclass(frozen=True)
class Peer:
    """Another worker, as this one last saw it."""

    beat: int
    task: str | None = None
    silent: float = 0.0
    alive: bool = False  # it has been seen to beat


class Member:
    """This worker's place in the fleet. Its methods run on the store's thread."""

    def __init__(self, db: Database, terms: Terms) -> None:
        self.terms = terms
        self.trail = trail.Trail(too_long=terms.lease)
        self.id = 0
        self.peers: dict[int, Peer] = {}
        self._db = db
        self._task: str | None = None
        self._beats = 0
        self._looked_at = clock.now()
        self._trail_prefix = f"crawler-{db.read(Database.get, 'id')}-"

    @property
    def crawlers(self) -> list[Peer]:
        """The peers that run the job, and do not merely fetch through it."""
        return [peer for peer in self.peers.values() if peer.task]

    def join(self) -> None:
        """Also after being deposed. An id is never used again."""
        self.id = self._db.write(self._join)
        self._beats = 0
        if self._db.locks:
            self.trail.keep_in(self._db.locks / f"{self._trail_prefix}{self.id}.trail")

    def leave(self) -> None:
        self.trail.erase()
        self._db.write(_dismiss, self.id)

    def beat(self, db: Database) -> tuple[Rows, Rows]:
        """Begin a commit. Give the result to `check` before anything that cannot be undone."""
        sql = """UPDATE workers SET beat = beat + 1, seen_at = ?
                 WHERE id = ? AND beat = ? RETURNING 1"""
        return db.execute(sql, clock.now(), self.id, self._beats), self._ask_for_peers(db)

    def check(self, beaten: Rows) -> None:
        """Also fails if the last commit went through unheard, so nothing is applied twice."""
        if not beaten:
            raise Deposed

    def committed(self, peers: Rows) -> None:
        self._beats += 1
        self._watch(peers)

    def choose_task(self, fingerprint: str, fresh: bool, helper: bool) -> str | None:
        """Join the workers that run the job, or else be the one to prepare it.

        Gives None while others are preparing it, or are not yet known to be alive or dead.
        """
        self._watch(self._db.read(self._ask_for_peers))
        running = {peer.task for peer in self.crawlers if peer.alive} - {PREPARING}
        if running and fresh:
            raise JobError(
                "--fresh cannot start over while other workers run this job; stop them first"
            )
        if running - {fingerprint}:
            raise JobError(
                "other workers are running this job with other seeds or settings; stop them first"
            )
        if running or helper:
            self.take_task(fingerprint)
        elif not self.crawlers and self._db.write(self._try_to_prepare):
            self._task = PREPARING
        return self._task

    def take_task(self, task: str) -> None:
        self._task = task
        sql = "UPDATE workers SET task = ? WHERE id = ?"
        self._db.write(lambda db: db.execute(sql, task, self.id))

    def _try_to_prepare(self, db: Database) -> Rows:
        db.lock("preparing")
        sql = """UPDATE workers SET task = ? WHERE id = ? AND NOT EXISTS (
                     SELECT 1 FROM workers other WHERE other.task IS NOT NULL AND other.id <> ?)
                 RETURNING 1"""
        return db.execute(sql, PREPARING, self.id, self.id)

    def _join(self, db: Database) -> int:
        if self.id:
            _dismiss(db, self.id)
        self._read_trails(db)
        worker = db.bump("epoch")
        db.announce(worker)
        sql = "INSERT INTO workers (id, task, seen_at) VALUES (?, ?, ?)"
        db.execute(sql, worker, self._task, clock.now())
        return worker

    def _ask_for_peers(self, db: Database) -> Rows:
        return db.execute("SELECT id, beat, task FROM workers WHERE id <> ?", self.id)

    def _watch(self, rows: Rows) -> None:
        """Note who has beaten since the last look, and dismiss the dead."""
        now = clock.now()
        # While this worker could not reach the store, the others probably could not either.
        passed = min(now - self._looked_at, self.terms.expiry / 6)
        self._looked_at = now
        peers = {}
        for worker, beat, task in rows:
            before = self.peers.get(worker)
            if before is None:
                peer = Peer(beat, task)
            elif beat != before.beat:
                peer = Peer(beat, task, alive=True)
            else:
                peer = Peer(beat, task, before.silent + passed, before.alive)
            if peer.silent > self.terms.expiry or self._db.is_dead(worker):
                self._db.write(self._bury, worker, beat)
            else:
                peers[worker] = peer
        self.peers = peers

    def _bury(self, db: Database, worker: int, beat: int) -> None:
        sql = f"SELECT 1 FROM workers WHERE id = ? AND beat = ?{db.for_update}"
        if db.execute(sql, worker, beat):  # unless it has woken just now
            db.execute("DELETE FROM workers WHERE id = ?", worker)
            self._read_trails(db)
            hosts.free_all_of(db, worker)

    def _read_trails(self, db: Database) -> None:
        """Put under suspicion the pages that this machine's dead workers were handling."""
        paths = list(db.locks.glob(f"{self._trail_prefix}*.trail")) if db.locks else []
        if not paths:
            return
        living = {str(worker) for (worker,) in db.execute("SELECT id FROM workers")}
        sql = "UPDATE urls SET suspicion = suspicion + ? WHERE id = ? AND fate = 'queued'"
        for path in paths:
            if self._worker_of(path) not in living:
                for footprint in trail.collect(path):
                    db.execute(sql, suspicion.raised_by(footprint), footprint.work)

    def _worker_of(self, path: Path) -> str:
        return path.stem.removeprefix(self._trail_prefix)


def _dismiss(db: Database, worker: int) -> None:
    db.execute("DELETE FROM workers WHERE id = ?", worker)
    hosts.free_all_of(db, worker)
