"""One record for each key, however many pages give it.

The first page to give a key holds it: the primary key of one table decides that between workers.
What other pages give under it is kept as their spares. When the holder stops giving the key,
nothing happens until the crawl finishes, because the record may only have moved to a page that is
still to come, as in a listing that shifts. Then a spare takes over, or else the record is gone.
"""

import json
from collections.abc import Iterator, Sequence
from functools import cached_property
from hashlib import blake2b

from crawler.model.record import Record
from crawler.store.comparing import Visit
from crawler.store.database import Database, Row
from crawler.store.entries import Entries, Stored

TABLES = """
CREATE TABLE {log}_keys (
    name TEXT PRIMARY KEY,              -- a hash of the key, which may be too long for an index
    loose BIGINT                        -- if no page holds it: the id of its record, or 0 for none
);
CREATE INDEX {log}_loose ON {log}_keys (name) WHERE loose IS NOT NULL;
CREATE TABLE {log}_spares (
    name TEXT, stand_in BIGINT, page BIGINT, key TEXT NOT NULL, digest BIGINT, body TEXT NOT NULL,
    PRIMARY KEY (name, stand_in, page)
);
CREATE INDEX {log}_spares_page ON {log}_spares (page);
"""
_STEP = 100  # keys that are settled in one transaction


def _name(stored_key: str) -> str:
    return blake2b(stored_key.encode(), digest_size=16).hexdigest()


def _keyed(visit: Visit) -> Iterator[tuple[str, Record]]:
    """The first record that a page gives under each key, with the key as it is stored."""
    seen = set()
    for record in visit.records:
        if record.key is not None and record.key not in seen:
            seen.add(record.key)
            yield json.dumps(record.key), record


def claim(db: Database, table: str, visits: list[Visit]) -> Sequence[Row]:
    """Enter the keys that the job does not know yet. The rows say which those were."""
    loose: dict[str, int | None] = {}
    for visit in visits:
        for key, record in _keyed(visit):
            if record.stand_in:
                loose.setdefault(_name(key), 0)
            else:
                loose[_name(key)] = None
    # In one order, so that two workers seldom wait for each other.
    return db.bulk(
        "name TEXT, loose BIGINT",
        sorted(loose.items()),
        f"""INSERT INTO {table}_keys SELECT * FROM r WHERE true
            ON CONFLICT (name) DO NOTHING RETURNING name""",
    )


class Moves:
    """Gathers what one commit does to the keys. Nothing reaches the store before `write`."""

    def __init__(self, table: str, claimed: Sequence[Row]) -> None:
        self._table = table
        self._claimed = claimed
        self._holds: list[Row] = []
        self._spares: list[Row] = []

    @cached_property
    def _free(self) -> set[str]:
        return {name for (name,) in self._claimed}

    def visit(self, visit: Visit, before: list[Stored], entries: Entries) -> None:
        """Take a page's keyed records. `before` are the records of the keys that it holds."""
        held = {old.key or "": old for old in before}
        for key, record in _keyed(visit):
            name = _name(key)
            if key in held:
                entries.replace(held.pop(key), visit.page, record)
                self._holds.append((name, None))
            elif name in self._free and not record.stand_in:
                self._free.remove(name)
                entries.add(visit.page, record, key)
            else:
                rank = int(record.stand_in)
                self._spares.append((name, rank, visit.page, key, record.digest, record.body))
        self._holds += [(_name(key), old.id) for key, old in held.items()]

    def write(self, db: Database, revisited: list[tuple[int]]) -> None:
        keys = f"{self._table}_keys"
        spares = f"{self._table}_spares"
        db.bulk(
            "name TEXT, loose BIGINT",
            self._holds,
            f"""UPDATE {keys} SET loose = r.loose FROM r WHERE {keys}.name = r.name
                AND COALESCE({keys}.loose, -1) <> COALESCE(r.loose, -1)""",
        )
        db.bulk("id BIGINT", revisited, f"DELETE FROM {spares} WHERE page IN (SELECT id FROM r)")
        db.bulk(
            "name TEXT, stand_in BIGINT, page BIGINT, key TEXT, digest BIGINT, body TEXT",
            self._spares,
            f"INSERT INTO {spares} SELECT * FROM r",
        )


def settle_some(db: Database, table: str) -> bool:
    """Give some loose keys to their best spares, or end their records. False if none is left."""
    keys = f"{table}_keys"
    spares = f"{table}_spares"
    sql = f"SELECT name, loose FROM {keys} WHERE loose IS NOT NULL ORDER BY name LIMIT {_STEP}"
    loose = list(db.execute(f"{sql} {db.for_update}"))
    records = db.bulk(
        "name TEXT, id BIGINT",
        loose,
        f"""SELECT name, t.id, url, key, digest, aside, body
            FROM r CROSS JOIN {table} t WHERE t.id = r.id""",
    )
    best = db.bulk(
        "name TEXT",
        loose,
        f"""SELECT s.name, page, key, digest, body FROM r CROSS JOIN {spares} s
            WHERE s.name = r.name AND (stand_in, page) = (
                SELECT stand_in, page FROM {spares} WHERE name = r.name
                ORDER BY stand_in, page LIMIT 1)""",
    )
    entries = Entries(table)
    left = {name: Stored(*row) for name, *row in records}
    heirs = []
    for name, page, key, digest, body in best:
        heirs.append((name, page))
        if name in left:
            entries.replace(left.pop(name), page, Record(body, digest=digest))
        else:
            entries.add(page, Record(body, digest=digest), key)
    for old in left.values():
        entries.remove(old)
    for sql in (
        f"DELETE FROM {spares} WHERE (name, page) IN (SELECT name, page FROM r)",
        f"UPDATE {keys} SET loose = NULL WHERE name IN (SELECT name FROM r)",
    ):
        db.bulk("name TEXT, page BIGINT", heirs, sql)
    sql = f"DELETE FROM {keys} WHERE name IN (SELECT name FROM r) AND loose IS NOT NULL"
    db.bulk("name TEXT", loose, sql)
    entries.write(db)
    return bool(loose)
