"""One commit: the fates of a batch of pages, with their links and records."""

from collections import Counter
from dataclasses import dataclass, field

from crawler.job.scope import Scope
from crawler.model import urls
from crawler.model.fate import Fate
from crawler.model.outcome import Outcome
from crawler.model.queued import BEHIND, Link
from crawler.model.request import read_request
from crawler.store.database import Database
from crawler.store.queue import Queue, changing
from crawler.store.records import replace_records
from crawler.support import clock

StoredRules = tuple[
    str, float, float
]  # the body in base64, when it was read, and for how long it holds


@dataclass
class Batch:
    outcomes: list[Outcome] = field(default_factory=list)
    links: list[Link] = field(
        default_factory=list
    )  # ahead of their page's fate, when there are very many
    sending: list[int] = field(
        default_factory=list
    )  # unrepeatable requests that are about to leave
    robots: dict[str, StoredRules] = field(default_factory=dict)
    cookies: dict[str, str] = field(default_factory=dict)
    captures: list[bytes] = field(default_factory=list)


def commit(db: Database, batch: Batch, scope: Scope) -> None:
    outcomes = _still_wanted(db, batch.outcomes)
    with changing(db, scope) as queue:
        _settle(db, queue, outcomes)
        queue.add(batch.links + [link for outcome in batch.outcomes for link in outcome.links])
        for url in {outcome.revisit for outcome in outcomes if outcome.revisit}:
            queue.requeue(
                "host = ? AND key = ? AND fate <> 'queued'", urls.host_of(url), scope.key(url)
            )
    replace_records(db, [outcome for outcome in outcomes if outcome.records is not None])
    for capture in batch.captures + [outcome.capture for outcome in outcomes if outcome.capture]:
        db.execute("INSERT INTO captures (body) VALUES (?)", capture)
    sending = [(url_id,) for url_id in batch.sending]
    db.bulk("id BIGINT", sending, "UPDATE urls SET sent = 1 FROM r WHERE urls.id = r.id")
    db.bulk(
        "origin TEXT, body TEXT, read_at FLOAT, life FLOAT",
        [(origin, *rules) for origin, rules in batch.robots.items()],
        """INSERT INTO robots SELECT * FROM r WHERE true ON CONFLICT (origin)
           DO UPDATE SET body = excluded.body, read_at = excluded.read_at, life = excluded.life""",
    )
    db.bulk(
        "site TEXT, jar TEXT",
        list(batch.cookies.items()),
        "INSERT INTO cookies SELECT * FROM r WHERE true ON CONFLICT (site) DO UPDATE SET jar = excluded.jar",
    )


def _still_wanted(db: Database, outcomes: list[Outcome]) -> list[Outcome]:
    """A URL that was given a route while it was being fetched stays queued for that route."""
    sql = "SELECT urls.id, urls.plan FROM r CROSS JOIN urls WHERE urls.id = r.id AND urls.plan <> COALESCE(r.plan, '')"
    replanned: dict[int, str] = dict(
        db.bulk(
            "id BIGINT, plan TEXT", [(o.queued.id, o.queued.stored_request) for o in outcomes], sql
        )
    )
    return [
        outcome
        for outcome in outcomes
        if outcome.queued.id not in replanned
        or not (read_request(replanned[outcome.queued.id]).routed or outcome.fate == Fate.SKIPPED)
    ]


def _settle(db: Database, queue: Queue, outcomes: list[Outcome]) -> None:
    now = clock.now()
    final, retries = [], []
    notes: Counter[str] = Counter()
    for outcome in outcomes:
        queued = outcome.queued
        host = urls.host_of(queued.url)
        queue.count(host, Fate.QUEUED, "", -1)
        if outcome.fate == Fate.QUEUED:
            queue.count(host, Fate.QUEUED, "", +1, queued.rank + BEHIND * outcome.attempted)
            retries.append((queued.id, int(outcome.attempted), outcome.not_before, outcome.reason))
            continue
        queue.count(host, outcome.fate, outcome.kind, +1)
        seen = queued if outcome.digest is None else outcome
        verdict = (outcome.fate, outcome.kind, outcome.reason, outcome.status)
        final.append((queued.id, *verdict, seen.etag, seen.modified, seen.digest, outcome.change))
        notes.update(outcome.counts)
        if outcome.moved_to:
            queue.widen(outcome.moved_to, host)
    db.bulk(
        "id BIGINT, fate TEXT, kind TEXT, reason TEXT, status BIGINT, etag TEXT, modified TEXT, digest BIGINT, "
        "change TEXT",
        final,
        """UPDATE urls SET fate = r.fate, kind = r.kind, reason = r.reason, status = r.status, etag = r.etag,
           modified = r.modified, digest = r.digest, change = r.change, settled_at = ?, sent = 0
           FROM r WHERE urls.id = r.id""",
        now,
    )
    columns = "id BIGINT, used BIGINT, not_before FLOAT, reason TEXT"
    sql = f"""UPDATE urls SET attempts = attempts + used, rank = rank + used * {BEHIND}, not_before = r.not_before,
              sent = 0 FROM r WHERE urls.id = r.id"""
    db.bulk(columns, retries, sql)
    db.bulk(columns, retries, "INSERT INTO attempts SELECT id, ?, reason FROM r", now)
    db.bulk(
        "name TEXT, n BIGINT",
        list(notes.items()),
        "INSERT INTO notes SELECT * FROM r WHERE true ON CONFLICT (name) DO UPDATE SET n = notes.n + excluded.n",
    )
