"""What is known of each host's `lastmod`, and how the update that is under way takes it."""

from collections.abc import Iterator, Sequence

from crawler.store.database import Database, Row
from crawler.update.policy import Evidence, Trust

TABLES = """
-- The columns of update.policy.Evidence and Trust.
CREATE TABLE trust (
    host TEXT PRIMARY KEY,
    checks FLOAT NOT NULL,
    misses FLOAT NOT NULL,
    moves FLOAT NOT NULL,
    confirmed FLOAT NOT NULL,
    when_still BIGINT NOT NULL DEFAULT 1,
    when_sweeping BIGINT NOT NULL DEFAULT 1
);
"""
_EVIDENCE = "host TEXT, checks FLOAT, misses FLOAT, moves FLOAT, confirmed FLOAT"
_STEP = 5000

Standing = tuple[Evidence, Trust]


def of(db: Database, host: str) -> Standing:
    rows = db.execute("SELECT * FROM trust WHERE host = ?", host)
    return _standing(rows[0]) if rows else (Evidence(), Trust())


def doubted(db: Database, most: int) -> list[str]:
    """Some of the hosts whose lastmod has been found to hide changes."""
    rows = db.execute("SELECT host FROM trust WHERE when_still = 0 ORDER BY host LIMIT ?", most)
    return [host for (host,) in rows]


def add(db: Database, found: Sequence[tuple[str, Evidence]]) -> None:
    db.bulk(
        _EVIDENCE,
        [(host, *map(float, evidence)) for host, evidence in found],
        """INSERT INTO trust (host, checks, misses, moves, confirmed)
           SELECT host, sum(checks), sum(misses), sum(moves), sum(confirmed)
           FROM r WHERE true GROUP BY host ORDER BY host
           ON CONFLICT (host) DO UPDATE SET
               checks = trust.checks + excluded.checks,
               misses = trust.misses + excluded.misses,
               moves = trust.moves + excluded.moves,
               confirmed = trust.confirmed + excluded.confirmed""",
    )


def judge_anew(db: Database) -> None:
    """Set each host's trust for an update that begins."""
    for standings in _all(db):
        faded = {host: evidence.faded() for host, (evidence, _) in standings.items()}
        _keep(db, {host: (evidence, Trust.given(evidence)) for host, evidence in faded.items()})


def correct(db: Database) -> list[str]:
    """Take in what this update has found so far. Gives the hosts that must be asked for more."""
    hosts: list[str] = []
    for standings in _all(db):
        corrected = {
            host: (evidence, trust.corrected(evidence))
            for host, (evidence, trust) in standings.items()
            if trust.corrected(evidence) != trust
        }
        _keep(db, corrected)
        hosts += corrected
    return hosts


def _all(db: Database) -> Iterator[dict[str, Standing]]:
    sql = f"SELECT * FROM trust WHERE host > ? ORDER BY host LIMIT {_STEP}"
    after = ""
    while rows := db.execute(sql, after):
        yield {row[0]: _standing(row) for row in rows}
        after = rows[-1][0]


def _standing(row: Row) -> Standing:
    return Evidence(*row[1:5]), Trust(*map(bool, row[5:]))


def _keep(db: Database, standings: dict[str, Standing]) -> None:
    db.bulk(
        f"{_EVIDENCE}, when_still BIGINT, when_sweeping BIGINT",
        [(host, *evidence, *map(int, trust)) for host, (evidence, trust) in standings.items()],
        """UPDATE trust SET checks = r.checks, misses = r.misses, moves = r.moves,
               confirmed = r.confirmed, when_still = r.when_still, when_sweeping = r.when_sweeping
           FROM r WHERE trust.host = r.host""",
    )
