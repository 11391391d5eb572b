"""JSON Lines on standard output."""

import sys

from crawler.outputs.formats import Format
from crawler.outputs.source import Source
from crawler.store.database import Database


class PipeView:
    """A pipe cannot be cut back, so a kill between a write and its note repeats those records.

    A record that changes is written again. An `export` writes all of them, and notes nothing.
    """

    def __init__(self, db: Database, source: Source, export: bool) -> None:
        self._db = db
        self._source = source
        self._export = export

    def check(self) -> None:
        pass

    def advance(self, final: bool) -> None:
        after = 0 if self._export else int(self._db.read(Database.get, "piped") or 0)
        for rows in self._source.steps(after, self._source.version().until):
            sys.stdout.buffer.write(Format().encode([row[1] for row in rows], []))
            sys.stdout.buffer.flush()
            if not self._export:
                self._db.write(Database.set, "piped", rows[-1][0])
