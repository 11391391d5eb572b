"""The changes that a sink has not had yet."""

from collections.abc import Callable

from crawler.model.record import Change
from crawler.store import history, log
from crawler.store.database import Database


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
        after = self._db.read(self._place, worker)
        if after is None:
            after = self._db.write(self._claim, worker)
        if after is None:
            return []
        for start, last in log.ranges(self._db, log.RECORDS, after, log.end(self._db, log.RECORDS)):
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

    def _place(self, db: Database, worker: int) -> int | None:
        sql = "SELECT last FROM sinks WHERE name = ? AND owner = ?"
        last: int | None = db.value(sql, self._name, worker)
        return last

    def _claim(self, db: Database, worker: int) -> int | None:
        sql = """INSERT INTO sinks VALUES (?, 0, ?, ?) ON CONFLICT (name)
                 DO UPDATE SET owner = excluded.owner, run = excluded.run
                 WHERE NOT EXISTS (SELECT 1 FROM workers WHERE workers.id = sinks.owner)
                 AND sinks.owner = ?"""
        # Naming the owner that was seen keeps two workers from both replacing a dead one.
        seen = db.value("SELECT owner FROM sinks WHERE name = ?", self._name)
        db.execute(sql, self._name, worker, history.current(db), seen or 0)
        return self._place(db, worker)
