"""Each page's history of changes, and what its visits showed of its host's `lastmod`.

A page has no row until it is visited again or is seen to have led to others, so a first crawl
writes nothing here.
"""

from collections.abc import Iterator, Sequence

from crawler.model import urls
from crawler.model.fate import COPY, MISSING, Fate
from crawler.model.outcome import Outcome
from crawler.store import history, trust
from crawler.store.database import Database, Row
from crawler.support import clock
from crawler.update.policy import Evidence, History, Page

TABLES = """
-- The columns of update.policy.History.
CREATE TABLE visits (
    url BIGINT PRIMARY KEY,
    quiet_since FLOAT NOT NULL,
    heat FLOAT NOT NULL,
    failures BIGINT NOT NULL,
    leads_until FLOAT NOT NULL
);

-- Queued pages whose visit will test their lastmod, and whether that had moved.
CREATE TABLE checks (url BIGINT PRIMARY KEY, moved BIGINT NOT NULL);
"""
# What `page_of` takes, from urls as u with visits as v.
PAGE = "u.id, u.settled_at, u.fate, u.status, v.quiet_since, v.heat, v.failures, v.leads_until"
WITH_VISITS = "LEFT JOIN visits v ON v.url = u.id"

_STEP = 10_000
_LEADS_NOTED = "leads noted"  # in meta: the last URL whose parent has had its credit
_MENDED_IN = "mended in"  # in meta: the last run that handled every page with other code


def page_of(row: Row) -> Page:
    """The page in a row that starts with the columns of `PAGE`."""
    url_id, visited, fate, status, *stored = row[:8]
    visited = visited or 0.0
    if stored[0] is not None:
        return Page(url_id, visited, History(*stored))
    return Page(url_id, visited, History(visited, failures=int(_is_failure(fate, status))))


def _is_failure(fate: str, status: int | None) -> bool:
    return fate == Fate.FAILED and status not in MISSING


def id_ranges(db: Database, after: int = 0) -> Iterator[tuple[int, int]]:
    """The URLs past an id, in steps that fit in memory: each from past one id up to another."""
    last = db.value("SELECT max(id) FROM urls") or 0
    return ((start, min(start + _STEP, last)) for start in range(after, last, _STEP))


class Revisits:
    """The pages of one commit that had been visited before. Only making it looks at rows."""

    def __init__(self, db: Database, outcomes: Sequence[Outcome]) -> None:
        self._db = db
        self._outcomes = [
            outcome
            for outcome in outcomes
            if outcome.queued.settled_at is not None and outcome.fate != Fate.QUEUED
        ]
        if not self._outcomes:
            return
        ids = [(outcome.queued.id,) for outcome in self._outcomes]
        among = "WHERE url IN (SELECT id FROM r)"
        histories = db.bulk("id BIGINT", ids, f"SELECT * FROM visits {among}")
        checks = db.bulk("id BIGINT", ids, f"DELETE FROM checks {among} RETURNING url, moved")
        sql = "SELECT 1 FROM meta a, meta b WHERE a.name = ? AND b.name = ? AND a.value = b.value"
        self._is_mended = bool(db.execute(sql, _MENDED_IN, "run"))
        self._histories = {row[0]: History(*row[1:]) for row in histories}
        self._checks: dict[int, int] = dict(checks)

    def note(self, changed: set[int]) -> None:
        """Store what the visits found. `changed` are the URLs whose records changed."""
        if not self._outcomes:
            return
        now = clock.now()
        histories = {}
        evidence = []
        for outcome in self._outcomes:
            queued = outcome.queued
            has_changed = queued.id in changed and not self._is_mended
            stored = self._histories.get(queued.id)
            before = stored or History(queued.settled_at or now)
            if _is_failure(outcome.fate, outcome.status):
                after = before.after_failure()
            else:
                after = before.after_answer(now, has_changed, outcome.fate == Fate.DONE)
            if after != stored:
                histories[queued.id] = after
            if queued.id in self._checks and outcome.fate in (Fate.DONE, Fate.GONE):
                found = Evidence.of_visit(bool(self._checks[queued.id]), has_changed)
                evidence.append((urls.host_of(queued.url), found))
        _keep(self._db, histories)
        trust.add(self._db, evidence)


def expect(db: Database, checks: Sequence[tuple[int, bool]]) -> None:
    """Note the queued pages whose visits will test their lastmod, and whether each had moved."""
    sql = "INSERT INTO checks SELECT * FROM r WHERE true ON CONFLICT (url) DO NOTHING"
    db.bulk("url BIGINT, moved BIGINT", sorted((url, int(moved)) for url, moved in checks), sql)


def begin_round(db: Database, mended: bool) -> None:
    """A refresh or an update begins. If the code is `mended`, its changes are not the site's."""
    db.execute("DELETE FROM checks")
    if mended:
        db.set(_MENDED_IN, history.current(db))
    _credit_leads(db)


def _credit_leads(db: Database) -> None:
    """Tell the history of each page that has led to new ones since this was last done."""
    noted = int(db.get(_LEADS_NOTED) or 0)
    sql = f"""SELECT {PAGE}, unlisted FROM (
                  SELECT parent, sum(CASE WHEN EXISTS (SELECT 1 FROM listed l WHERE l.url = c.id)
                                          THEN 0 ELSE 1 END) AS unlisted
                  FROM urls c WHERE id > ? AND id <= ? AND kind <> ?
                  AND fate IN ('done', 'redirected', 'queued') GROUP BY parent) leads
              JOIN urls u ON u.id = leads.parent {WITH_VISITS} WHERE u.fate = 'done'"""
    # A page's new links are stored together, so the end of a step seldom parts them.
    for after, last in id_ranges(db, noted):
        histories = {}
        for row in db.execute(sql, after, last, COPY):
            page = page_of(row)
            histories[page.id] = page.history.after_leading(page.visited, row[-1], page.id > noted)
        _keep(db, histories)
        db.set(_LEADS_NOTED, last)


def _keep(db: Database, histories: dict[int, History]) -> None:
    db.bulk(
        "url BIGINT, quiet_since FLOAT, heat FLOAT, failures BIGINT, leads_until FLOAT",
        [(url_id, *each) for url_id, each in histories.items()],
        """INSERT INTO visits SELECT * FROM r WHERE true ON CONFLICT (url) DO UPDATE SET
               quiet_since = excluded.quiet_since, heat = excluded.heat,
               failures = excluded.failures, leads_until = excluded.leads_until""",
    )
