"""The changes that a sink has not had yet."""

from collections.abc import Callable
from typing import NamedTuple

from crawler.model.record import Change
from crawler.store import history, log
from crawler.store.database import Database


class _Standing(NamedTuple):
    last: int = 0
    owner: int = 0
    is_fed: bool = False  # its owner is still a member of the fleet
    is_behind: bool = False


class Feed:
    """Hands one sink the job's changes: in batches, in order, and each at least once.

    The store keeps the sink's place under its name, and trims no change past it. A sink that is
    new gets every record that the job has. One worker feeds it for as long as that worker is a
    member of the fleet. The methods block.
    """

    def __init__(self, db: Database, name: str, hide: Callable[[str], str]) -> None:
        self._db = db
        self._name = name
        self._hide = hide
        self._taken = 0  # the id up to which the last batch went

    def take(self, worker: int) -> list[Change]:
        """The next batch, again and again until `done`. Empty if another worker feeds the sink."""
        sink = self._db.read(self._standing)
        if sink.owner != worker and not sink.is_fed:
            sink = self._db.write(self._claim, worker, sink.owner)
        if sink.owner != worker or not sink.is_behind:
            return []
        until = log.end(self._db, log.RECORDS)
        for start, last in log.ranges(self._db, log.RECORDS, sink.last, until):
            self._taken = last
            logged = self._db.read(log.changes, start, last, self._hide)
            if batch := [each.change for each in logged if not each.aside]:
                return batch
            self.done(worker)
        return []

    def done(self, worker: int) -> None:
        """The sink has the last batch for good."""
        sql = "UPDATE sinks SET last = ? WHERE name = ? AND owner = ? AND last < ?"
        self._db.write(lambda db: db.execute(sql, self._taken, self._name, worker, self._taken))

    def lag(self, most: int) -> int:
        """How many changes wait for the sink, counted up to `most`. Any worker may ask."""
        sql = """SELECT count(*) FROM (
                     SELECT 1 FROM records WHERE aside = 0
                     AND id > COALESCE((SELECT last FROM sinks WHERE name = ?), 0) LIMIT ?
                 ) waiting"""
        return int(self._db.read(Database.value, sql, self._name, most))

    def _standing(self, db: Database) -> _Standing:
        sql = """SELECT last, owner, workers.id IS NOT NULL,
                     EXISTS (SELECT 1 FROM records WHERE records.id > last)
                 FROM sinks LEFT JOIN workers ON workers.id = owner WHERE name = ?"""
        rows = db.execute(sql, self._name)
        return _Standing(*rows[0]) if rows else _Standing()

    def _claim(self, db: Database, worker: int, dead: int) -> _Standing:
        """Of the workers that would replace a dead one at once, only the first does."""
        sql = """INSERT INTO sinks VALUES (?, 0, ?, ?) ON CONFLICT (name)
                 DO UPDATE SET owner = excluded.owner, run = excluded.run WHERE sinks.owner = ?"""
        db.execute(sql, self._name, worker, history.current(db), dead)
        return self._standing(db)
