"""The workers of a job, and which of them is alive. A lone worker is a fleet of one.

A worker may send requests for LEASE seconds after it began its last successful beat. The others replace it only after
they have watched it stay silent for longer than that, each by its own monotonic clock, so no clocks need agree.
"""

import time
from dataclasses import dataclass

from crawler.store.database import Database
from crawler.support import clock

LEASE = 5.0
EXPIRY = 6.0
PREPARING = "preparing"


class Deposed(Exception):
    """This worker was taken for dead, and its hosts are no longer its own."""


@dataclass
class Peer:
    beat: int
    pages: int = 0
    task: str | None = None
    silent: float = 0.0
    alive: bool = False  # it has been seen to beat


class Member:
    def __init__(self) -> None:
        self.id = 0
        self.task: str | None = None
        self.peers: dict[int, Peer] = {}
        self.beats = 0  # the caller counts a beat once it is committed
        self._looked_at = time.monotonic()

    def join(self, db: Database) -> None:
        dismiss(db, self.id)
        self.id, self.beats = db.bump("epoch"), 0
        db.announce(self.id)
        db.execute(
            "INSERT INTO workers (id, task, seen_at) VALUES (?, ?, ?)",
            self.id,
            self.task,
            clock.now(),
        )

    def beat(self, db: Database) -> None:
        """Also fails if the last commit went through although its answer was lost, so nothing is applied twice."""
        sql = (
            "UPDATE workers SET beat = beat + 1, seen_at = ? WHERE id = ? AND beat = ? RETURNING 1"
        )
        if not db.execute(sql, clock.now(), self.id, self.beats):
            raise Deposed
        self.look_around(db)

    def look_around(self, db: Database) -> None:
        # While this worker could not reach the store, the others probably could not either: count little of that.
        passed = min(time.monotonic() - self._looked_at, 1.0)
        peers = {}
        for worker, beat, pages, task in db.execute(
            "SELECT id, beat, pages, task FROM workers WHERE id <> ?", self.id
        ):
            peer = Peer(beat, pages, task)
            if before := self.peers.get(worker):
                peer.alive = before.alive or beat != before.beat
                peer.silent = before.silent + passed if beat == before.beat else 0.0
            if peer.silent > EXPIRY or db.is_dead(worker):
                dismiss(db, worker)
            else:
                peers[worker] = peer
        self.peers, self._looked_at = peers, time.monotonic()

    def take_task(self, db: Database, task: str | None) -> None:
        self.task = task
        db.execute("UPDATE workers SET task = ? WHERE id = ?", task, self.id)

    @property
    def crawlers(self) -> list[Peer]:
        return [peer for peer in self.peers.values() if peer.task]


def dismiss(db: Database, worker: int) -> None:
    """Free a worker's hosts. It may have been contacting them until now, so they must rest."""
    if db.execute("DELETE FROM workers WHERE id = ? RETURNING 1", worker):
        db.execute(
            """UPDATE hosts SET owner = NULLIF(owner, ?), wanted = NULLIF(wanted, ?), holder = NULLIF(holder, ?),
               rest = CASE WHEN holder = ? THEN 1 ELSE rest END WHERE ? IN (owner, wanted, holder)""",
            *[worker] * 5,
        )
