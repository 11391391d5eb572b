"""The stored rows that an output shows, read in steps that are bounded in bytes."""

from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import msgspec

from crawler.store import log
from crawler.store.database import Database
from crawler.store.history import Run

Rows = Sequence[Sequence[Any]]  # each starts with its id and its body


class Version(NamedTuple):
    """How far a source has come. A view that has this version is up to date."""

    revision: int  # differs once the job has started over
    until: int  # the last id to read


class Source:
    """The job's records. Its methods are called outside transactions."""

    table = log.RECORDS
    columns: tuple[str, ...] = ()  # the fields of every row, if those are fixed

    def __init__(self, db: Database) -> None:
        self._db = db

    def version(self) -> Version:
        revision = self._db.read(Database.get, "revision")
        return Version(int(revision or 0), log.end(self._db, self.table))

    def steps(self, after: int, until: int) -> Iterator[Rows]:
        """The rows past an id, as they stood at `until`. No step is empty."""
        for start, last in log.ranges(self._db, self.table, after, until):
            if rows := self.between(start, last, until):
                yield rows

    def between(self, after: int, last: int, as_of: int) -> Rows:
        return self._db.read(log.standing, self.table, after, last, as_of)

    def remembers(self, as_of: int) -> bool:
        """Whether `removed` can still tell all that has happened since an id."""
        return as_of >= self._db.read(log.trimmed)

    def removed(self, as_of: int, until: int, last: int) -> Iterator[list[int]]:
        """In steps, the ids up to `last` of the rows that stood at `as_of` and not at `until`."""
        return log.replaced(self._db, as_of, until, last)


class Documents(Source):
    """The pages' Markdown."""

    table = log.DOCUMENTS

    def latest(self, pages: list[int]) -> dict[int, int]:
        """The id of each page's document, for the pages that have one."""
        return self._db.read(log.latest_documents, [(page,) for page in pages])


class Changes(Source):
    """What some runs found, oldest first: each record, with fields that say what became of it."""

    def __init__(
        self, db: Database, runs: list[Run], numbered: bool, hide: Callable[[str], str]
    ) -> None:
        super().__init__(db)
        self._runs = runs
        self._numbered = numbered
        self._hide = hide

    def version(self) -> Version:
        return Version(-1, super().version().until if self._runs else 0)

    def steps(self, after: int, until: int) -> Iterator[Rows]:
        return super().steps(self._runs[0].after if self._runs else after, until)

    def between(self, after: int, last: int, as_of: int) -> Rows:
        found = self._db.read(log.changes, after, last, self._hide)
        return [(each.id, msgspec.json.encode(self._row(each)).decode()) for each in found]

    def _row(self, logged: log.Logged) -> dict[str, Any]:
        change = logged.change
        ours: dict[str, Any] = {"change": change.change}
        if change.key is not None:
            ours["key"] = change.key
        if self._numbered:
            later = bisect_left(self._runs, logged.id, key=lambda run: run.after)
            ours["run"] = self._runs[later - 1].number
        row = dict(change.record)
        row.setdefault("url", change.url)
        for name, value in ours.items():
            if row.get(name, value) != value:  # a price may have a "change" of its own
                row[f"record_{name}"] = row[name]
        return row | ours
