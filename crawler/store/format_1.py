"""The records of a state in format 1, brought into today's log."""

import msgspec

from crawler.store import history
from crawler.store.database import Database
from crawler.store.digests import digest


def add_columns(db: Database) -> None:
    db.script(
        """ALTER TABLE records ADD COLUMN replaces BIGINT;
           ALTER TABLE records ADD COLUMN key TEXT;
           ALTER TABLE records ADD COLUMN digest BIGINT;
           ALTER TABLE records ADD COLUMN aside BIGINT NOT NULL DEFAULT 0;
           ALTER TABLE marks ADD COLUMN edition BIGINT NOT NULL DEFAULT 0"""
    )


def restore_runs(db: Database) -> None:
    """All that the job has done becomes run 1, but for its last refresh, which is run 2."""
    ended = db.get("ended") == "1"
    db.execute(
        "INSERT INTO runs VALUES (1, ?, ?, NULL, 0, 0, 0, 0, 0, 0)", history.CRAWL, _began(db)
    )
    db.set("run", 1)
    db.set("records new", db.get("records") or 0)
    if db.get("generation"):
        history.end(db, complete=True)
        _restore_refresh(db)
    if ended:
        history.end(db, complete=True)
    if recipe := msgspec.json.decode(db.get("recipe") or "{}"):
        # Format 1 had none of these settings. Its pages were done as their defaults say.
        for name in ("scope.requisites", "scope.check_external", "output.links", "output.markdown"):
            recipe[name] = digest(False)
        recipe["output.copies"] = digest(True)
        db.set("recipe", msgspec.json.encode(recipe).decode())


def _began(db: Database) -> float:
    return float(db.value("SELECT min(settled_at) FROM urls") or 0)


def _restore_refresh(db: Database) -> None:
    """Format 1 noted on each page how the last refresh found it. Those notes become changes."""
    pairs = "FROM records t CROSS JOIN urls u WHERE u.id = t.url"
    counts = dict(db.execute(f"SELECT change, count(*) {pairs} GROUP BY change"))
    counts["gone"] = db.value("SELECT count(*) FROM urls WHERE change = 'gone'")
    total = int(db.get("records") or 0) + counts["gone"]
    db.set("records new", total - counts.get("new", 0))
    history.begin(db, history.REFRESH)
    db.set("records new", total)
    for kind in ("changed", "unchanged", "gone"):
        db.set(f"records {kind}", counts.get(kind, 0))

    last = db.value("SELECT max(id) FROM records") or 0
    db.execute(
        f"""INSERT INTO records (url, replaces, body)
            SELECT t.url, CASE WHEN change = 'changed' THEN t.id END, body
            {pairs} AND change IN ('new', 'changed') ORDER BY t.id"""
    )
    new = "url IN (SELECT id FROM urls WHERE change = 'new')"
    db.execute(f"DELETE FROM records WHERE id <= ? AND {new}", last)
    db.execute(
        "INSERT INTO records (url, aside, body) SELECT id, 1, '' FROM urls WHERE change = 'gone'"
    )
    if counts.get("new") or counts.get("changed"):
        db.bump("revision")  # records have moved, so outputs are written again
    if int(db.get("piped") or 0) >= last > 0:
        db.set("piped", db.value("SELECT max(id) FROM records"))
