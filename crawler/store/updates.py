"""The course of an update: it queues again the URLs that `update.policy` chooses.

1. `begin` queues the seeds, sitemaps and feeds, and whatever is due on its own account.
2. `take_in` queues a listing's pages, in the commit that settles that listing.
3. `look_again`, when the queue is empty, goes back to the sitemaps of any host whose spot checks
   have failed.

Each choice is committed with its cause, so after a kill the queue is all that an update needs.
"""

from collections.abc import Sequence
from math import inf

import msgspec

from crawler.model.fate import MISSING, Fate
from crawler.model.listing import Listing
from crawler.model.outcome import Outcome
from crawler.model.request import read_request
from crawler.schedule.suspicion import KILLS
from crawler.store import history, hosts, listings, tallies, trust, visits
from crawler.store.database import Database, Row
from crawler.store.queue import Queue, among
from crawler.support import clock
from crawler.update import policy
from crawler.update.policy import Reason

TABLES = visits.TABLES + listings.TABLES + trust.TABLES
CRAWLED = ("visits", "checks", "listed", "trust")  # what starting over forgets
ASKED = "run:asked:"  # in notes, before a Reason

_PLAN = "update"  # in meta
_STALE_AFTER = policy.DAY / 2
_STEP = 5000  # ids in one statement


class _Plan(msgspec.Struct):
    run: int
    began: float


def _plan(db: Database) -> _Plan | None:
    """That of the latest run, if it is an update."""
    sql = "SELECT a.value, b.value FROM meta a, meta b WHERE a.name = ? AND b.name = 'run'"
    for stored, run in db.execute(sql, _PLAN):
        plan = msgspec.json.decode(stored, type=_Plan)
        if plan.run == int(run):
            return plan
    return None


def is_latest(db: Database) -> bool:
    """Whether the latest run is an update."""
    return _plan(db) is not None


def is_stale(db: Database) -> bool:
    """Whether the latest run is an update that chose so long ago that it should choose again."""
    plan = _plan(db)
    return plan is not None and clock.now() - plan.began > _STALE_AFTER


def make_way(db: Database, mended: bool) -> None:
    """A refresh begins, which leaves nothing to choose. No other worker may be writing."""
    db.execute("DELETE FROM meta WHERE name = ?", _PLAN)
    visits.begin_round(db, mended)


def begin(db: Database, queue: Queue, max_age: float) -> None:
    """Make the latest run an update, and queue its first URLs. No other worker may be writing."""
    now = clock.now()
    update = policy.Update(now, max(now - _last_began(db), 0), max_age)
    db.set(_PLAN, msgspec.json.encode(_Plan(history.current(db), now)).decode())
    visits.begin_round(db, mended=False)
    trust.judge_anew(db)
    sql = f"""SELECT {visits.PAGE}, u.depth, u.plan, {listings.IS_LISTED}
              FROM urls u {visits.WITH_VISITS}
              WHERE u.id > ? AND u.id <= ? AND u.fate NOT IN ('queued', 'skipped')"""
    for after, last in visits.id_ranges(db):
        reasons = {row[0]: _reason_at_start(row, update) for row in db.execute(sql, after, last)}
        _ask_for(db, queue, {url_id: why for url_id, why in reasons.items() if why})


def _last_began(db: Database) -> float:
    """When the update before this one chose, or else when the first seed was last visited."""
    if stored := db.get(_PLAN):
        return msgspec.json.decode(stored, type=_Plan).began
    return float(db.value("SELECT settled_at FROM urls ORDER BY id LIMIT 1") or clock.now())


def _reason_at_start(row: Row, update: policy.Update) -> Reason | None:
    status = row[3]
    depth, request, is_listed = row[-3:]
    is_start = depth == 0
    if is_start and status in MISSING:
        # Some sites name their sitemaps anew each day. The old names must not pile up.
        is_start = not read_request(request).indexed
    return policy.at_start(visits.page_of(row), update, is_start, bool(is_listed))


def take_in(db: Database, queue: Queue, outcomes: Sequence[Outcome]) -> None:
    """Store what a commit's listings say. In an update, also queue the pages that they call for.

    Call it once the outcomes are settled and their links are stored.
    """
    read = {each.queued.id: each.listing for each in outcomes if each.listing}
    listings.keep(db, read)
    again = [each for each in outcomes if each.queued.settled_at is not None]
    starts = [each for each in again if each.queued.depth == 0 and each.fate != Fate.QUEUED]
    redirects = [each for each in again if each.fate == Fate.REDIRECTED]
    if not (starts or redirects or read):
        return
    known = listings.among(db, [each.queued.id for each in starts])
    dropped = [url for each in starts if each.queued.id in known for url in _drop(db, each)]
    plan = _plan(db)
    if plan is None:
        return
    _ask_for(db, queue, dict.fromkeys(dropped, Reason.DROPPED), plan.began)
    for outcome in outcomes:
        if outcome.listing or outcome.queued.id in known:
            _review(db, queue, outcome, plan)
    _follow_moves(db, queue, redirects, plan)


def _drop(db: Database, outcome: Outcome) -> list[int]:
    """Forget what a listing no longer lists, and give the pages that may be gone for that."""
    queued = outcome.queued
    if outcome.listing:
        is_whole = outcome.listing.is_whole
        return listings.drop_the_rest(db, queued.id, outcome.listing) if is_whole else []
    if outcome.digest not in (None, queued.digest):
        # The listing itself has gone or moved, which says nothing of its pages.
        listings.drop_the_rest(db, queued.id, Listing())
    return []


def _review(db: Database, queue: Queue, listing: Outcome, plan: _Plan) -> None:
    """Choose among a listing's pages.

    One that could not be read counts as it last was, but its old dates are put to no test.
    """
    is_current = listing.fate in (Fate.SITEMAP, Fate.DONE) and not listing.kind
    by_host = listings.entries_of(db, listing.queued.id, before=plan.began)
    sizes: dict[str, int] = dict(tallies.pages_on(db, list(by_host)))
    for host, entries in by_host.items():
        evidence, trusted = trust.of(db, host)
        chosen = policy.from_listing(entries, trusted, evidence, sizes.get(host, 0), clock.now())
        asked = _ask_for(db, queue, {each.page: each.reason for each in chosen}, plan.began)
        tests = [each for each in chosen if is_current and each.page in asked]
        visits.expect(db, [(each.page, each.moved) for each in tests if each.moved is not None])


def _follow_moves(db: Database, queue: Queue, redirects: list[Outcome], plan: _Plan) -> None:
    """Where a listed URL redirects, its lastmod speaks of the target."""
    sql = """SELECT u.id FROM r CROSS JOIN urls u WHERE u.host = r.host AND u.key = r.key
             AND EXISTS (SELECT 1 FROM checks WHERE url = r.id AND moved = 1)"""
    hops = [(each.queued.id, link.host, link.key) for each in redirects for link in each.links[:1]]
    targets = [url_id for (url_id,) in db.bulk("id BIGINT, host TEXT, key BIGINT", hops, sql)]
    asked = _ask_for(db, queue, dict.fromkeys(targets, Reason.MOVED), plan.began)
    visits.expect(db, [(url_id, True) for url_id in asked])


def look_again(db: Database, queue: Queue) -> bool:
    """For a worker that has found the queue empty. Says whether the update has more to do."""
    if not is_latest(db):
        return False
    db.lock("looking again")
    sitemaps = listings.sitemaps_for(db, trust.correct(db))
    if _ask_for(db, queue, dict.fromkeys(sitemaps, Reason.START)):
        return True
    return bool(hosts.count_with_work(db, 1)[0][0])  # another worker may have looked first


def _ask_for(
    db: Database, queue: Queue, reasons: dict[int, Reason], before: float = inf
) -> set[int]:
    """Queue again those of some URLs that were last visited before a time, and give their ids."""
    sql = f"""SELECT id, plan FROM urls WHERE id IN (SELECT id FROM r)
              AND fate NOT IN ('queued', 'skipped') AND kind <> ? AND COALESCE(settled_at, 0) < ?
              ORDER BY id{db.for_update}"""
    rows = db.bulk("id BIGINT", [(url_id,) for url_id in reasons], sql, KILLS, before)
    ids = [url_id for url_id, request in rows if _may_go_again(request)]
    for start in range(0, len(ids), _STEP):
        which = among(ids[start : start + _STEP])
        queue.requeue(which)
        queue.rejudge(which)  # the scope may have narrowed
    queue.tallies.notes.update(ASKED + reasons[url_id] for url_id in ids)
    return set(ids)


def _may_go_again(stored: str | None) -> bool:
    request = read_request(stored)
    return request.repeatable and not request.salt
