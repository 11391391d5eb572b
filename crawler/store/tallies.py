"""Counts of URLs by host and fate, kept in step with the urls table so that nothing scans it."""

from collections import Counter
from collections.abc import Iterable, Sequence

from crawler.model.fate import PAGE_FATES, Fate
from crawler.store import hosts
from crawler.store.database import Database, Rows

IS_PAGE = f"fate IN ({', '.join(repr(fate.value) for fate in PAGE_FATES)})"
_COLUMNS = "host TEXT, fate TEXT, kind TEXT, n BIGINT"
_ADD = """INSERT INTO tallies SELECT * FROM r WHERE true
          ON CONFLICT (host, fate, kind) DO UPDATE SET n = tallies.n + excluded.n"""


class Tallies:
    """The changes of one transaction."""

    def __init__(self) -> None:
        self.notes: Counter[str] = Counter()
        self._changes: Counter[tuple[str, str, str]] = Counter()
        self._news: dict[str, int] = {}  # the best rank that was queued on each host

    def count(self, host: str, fate: str, kind: str, n: int, rank: int = 0) -> None:
        self._changes[host, fate, kind] += n
        if n > 0 and fate == Fate.QUEUED:
            self._news[host] = min(rank, self._news.get(host, rank))

    def write(self, db: Database, also_lock: Iterable[str] = ()) -> None:
        """Other workers write these rows too, so look at no rows afterwards.

        `also_lock` names any other hosts whose rows the transaction is still to write.
        """
        changes = sorted((*key, n) for key, n in self._changes.items() if n)
        totals: Counter[tuple[str, str, str]] = Counter()
        queued = dict.fromkeys(self._news, 0)
        for host, fate, kind, n in changes:
            totals["", fate, kind] += n
            if fate == Fate.QUEUED:
                queued[host] = n
        hosts.lock(db, {*also_lock, *queued} if db.concurrent else also_lock)
        db.bulk(_COLUMNS, changes, _ADD)
        db.bulk(
            "name TEXT, queued BIGINT, news BIGINT",
            [(host, n, self._news.get(host)) for host, n in queued.items()],
            """INSERT INTO hosts (name, queued, news, crawled) SELECT *, 1 FROM r WHERE true
               ON CONFLICT (name) DO UPDATE SET crawled = 1,
                   queued = hosts.queued + excluded.queued,
                   news = CASE WHEN hosts.news IS NULL OR excluded.news < hosts.news
                               THEN excluded.news ELSE hosts.news END""",
        )
        if totals or self.notes:
            db.at_commit(lambda: self._write_totals(db, totals))

    def _write_totals(self, db: Database, totals: Counter[tuple[str, str, str]]) -> None:
        db.bulk(_COLUMNS, [(*key, n) for key, n in totals.items()], _ADD)
        sql = """INSERT INTO notes SELECT * FROM r WHERE true
                 ON CONFLICT (name) DO UPDATE SET n = notes.n + excluded.n"""
        db.bulk("name TEXT, n BIGINT", list(self.notes.items()), sql)


def pages_on(db: Database, names: Sequence[str]) -> Rows:
    """What page limits count, for each host that has any."""
    sql = f"""SELECT name, CAST(sum(n) AS BIGINT) FROM r CROSS JOIN tallies
              WHERE host = name AND {IS_PAGE} GROUP BY name"""
    return db.bulk("name TEXT", [(name,) for name in names], sql)
