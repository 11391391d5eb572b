"""One commit: the fates of a batch of pages, with their links and records."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from crawler.job.scope import Scope
from crawler.model import urls
from crawler.model.fate import Fate
from crawler.model.outcome import Extra, Outcome
from crawler.model.queued import Link
from crawler.model.request import read_request
from crawler.schedule.ledger import StoredRules
from crawler.store import external, traffic, updates, visits
from crawler.store.database import Database, Rows
from crawler.store.queue import Queue
from crawler.store.records import replace_records
from crawler.store.traffic import Totals


@dataclass
class Batch:
    """All that one transaction stores."""

    outcomes: list[Outcome] = field(default_factory=list)
    links: list[Link] = field(default_factory=list)  # ahead of their page's fate, if very many
    sending: list[int] = field(default_factory=list)  # unrepeatable requests about to leave
    reopened: set[tuple[str, int]] = field(default_factory=set)  # hosts' patterns of URLs
    extras: list[Extra] = field(default_factory=list)
    counts: list[str] = field(default_factory=list)  # that belong to no page
    captures: list[bytes] = field(default_factory=list)
    robots: dict[str, StoredRules] = field(default_factory=dict)
    cookies: dict[str, str] = field(default_factory=dict)
    traffic: Totals = field(default_factory=Totals)


def change_queue(db: Database, queue: Queue, scope: Scope, batch: Batch) -> list[Outcome]:
    """The first half of a commit, which may look at rows. Gives the outcomes that count."""
    links = batch.links + [link for outcome in batch.outcomes for link in outcome.links]
    if scope.checks_links:
        links = external.only_abroad(queue, scope, links)
    foreign = queue.foreign_hosts(links)
    outcomes = _still_wanted(batch.outcomes, _changed_requests(db, batch.outcomes))
    queue.settle(outcomes)
    queue.tallies.notes.update(batch.counts)
    queue.add(links, foreign)
    for outcome in outcomes:
        if outcome.moved_to:
            queue.widen(outcome.moved_to, urls.host_of(outcome.queued.url))
    for url in {outcome.revisit for outcome in outcomes if outcome.revisit}:
        which = "host = ? AND key = ? AND fate <> 'queued'"
        queue.requeue_beside_others(which, urls.host_of(url), scope.key(url))
    for host, pattern in batch.reopened:
        queue.reopen(host, pattern)
    updates.take_in(db, queue, outcomes)
    sending = [(url_id,) for url_id in batch.sending]
    db.bulk("id BIGINT", sending, "UPDATE urls SET sent = 1 FROM r WHERE urls.id = r.id")
    _store_extras(db, batch.extras + [extra for outcome in outcomes for extra in outcome.extras])
    return outcomes


def store_results(db: Database, batch: Batch, outcomes: list[Outcome]) -> None:
    """The second half. No rows may be looked at after it."""
    revisits = visits.Revisits(db, outcomes)
    revisits.note(replace_records(db, outcomes))
    if batch.traffic.answers:
        db.at_commit(lambda: traffic.add(db, batch.traffic))
    captures = batch.captures + [outcome.capture for outcome in outcomes if outcome.capture]
    if captures:
        db.begin_appending()
    for capture in captures:
        db.execute("INSERT INTO captures (body) VALUES (?)", capture)
    db.bulk(
        "origin TEXT, body TEXT, read_at FLOAT, life FLOAT",
        [(origin, *rules) for origin, rules in batch.robots.items()],
        """INSERT INTO robots SELECT * FROM r WHERE true ON CONFLICT (origin)
           DO UPDATE SET body = excluded.body, read_at = excluded.read_at, life = excluded.life""",
    )
    db.bulk(
        "site TEXT, jar TEXT",
        sorted(batch.cookies.items()),
        """INSERT INTO cookies SELECT * FROM r WHERE true
           ON CONFLICT (site) DO UPDATE SET jar = excluded.jar""",
    )


def _changed_requests(db: Database, outcomes: list[Outcome]) -> Rows:
    """Lock the outcomes' URLs, and give the requests that are no longer as they were loaded."""
    rows = [(outcome.queued.id, outcome.queued.stored_request) for outcome in outcomes]
    if db.concurrent:
        ids = [row[:1] for row in rows]
        sql = "SELECT count(*) FROM (SELECT 1 FROM urls WHERE id IN (SELECT id FROM r){}) u"
        db.bulk("id BIGINT", ids, sql.format(db.for_update))
    sql = """SELECT urls.id, urls.plan FROM r CROSS JOIN urls
             WHERE urls.id = r.id AND urls.plan <> COALESCE(r.plan, '')"""
    return db.bulk("id BIGINT, plan TEXT", rows, sql)


def _still_wanted(outcomes: list[Outcome], changed: Rows) -> list[Outcome]:
    """A URL that was wanted for more while it was being fetched stays queued for that."""
    requests = {url_id: read_request(stored) for url_id, stored in changed}
    if not requests:
        return outcomes
    return [
        outcome
        for outcome in outcomes
        if outcome.queued.id not in requests
        or not (requests[outcome.queued.id].routed or _gave_no_page(outcome))
    ]


def _gave_no_page(outcome: Outcome) -> bool:
    """It was passed over, put off, or fetched only for another page's sake."""
    if outcome.fate in (Fate.SKIPPED, Fate.REQUISITE):
        return True
    was_requisite = outcome.queued.request.kind == "requisite"
    return outcome.rank is not None or (was_requisite and outcome.fate == Fate.REDIRECTED)


def _store_extras(db: Database, extras: list[Extra]) -> None:
    rows: dict[Callable[[Any, list[Any]], object], list[Any]] = defaultdict(list)
    for store, row in extras:
        rows[store].append(row)
    for store, its_rows in rows.items():
        store(db, its_rows)
