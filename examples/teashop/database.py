"""A PostgreSQL table that follows the jobs' records."""

import psycopg

from crawler import Change

TABLE = """CREATE TABLE IF NOT EXISTS teas (
    source text, key text, name text NOT NULL, price numeric NOT NULL, PRIMARY KEY (source, key)
)"""
UPSERT = """INSERT INTO teas VALUES (%s, %s, %s, %s)
    ON CONFLICT (source, key) DO UPDATE SET name = excluded.name, price = excluded.price"""
DELETE = "DELETE FROM teas WHERE source = %s AND key = %s"


def apply(address: str, source: str, changes: list[Change]) -> None:
    """Write a batch in one transaction. After a kill it may come again, which changes nothing."""
    with psycopg.connect(address, connect_timeout=10) as db:
        db.execute(TABLE)
        for each in changes:
            if each.change == "gone":
                db.execute(DELETE, (source, each.key))
            else:
                db.execute(UPSERT, (source, each.key, each.record["name"], each.record["price"]))
