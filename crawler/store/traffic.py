"""The bytes and the response times of a job's requests, added up over its workers and runs."""

from typing import NamedTuple

from crawler.store.database import Database

_ANSWERS = "run:answers"
_BYTES = "run:bytes"
_MICROSECONDS = "run:microseconds"
_SLOWEST = "run:slowest microseconds"
_NOTE = "INSERT INTO notes (name, n) VALUES (?, ?) ON CONFLICT (name) DO UPDATE SET n = "


class Totals(NamedTuple):
    """What `fetch.client.Traffic` counts, at one moment."""

    answers: int = 0
    bytes: int = 0
    seconds: float = 0
    slowest: float = 0


def add(db: Database, now: Totals, before: Totals) -> None:
    """Add what a worker's totals have grown by since it last stored them."""
    growth = {
        _ANSWERS: now.answers - before.answers,
        _BYTES: now.bytes - before.bytes,
        _MICROSECONDS: round((now.seconds - before.seconds) * 1e6),
    }
    for name, amount in growth.items():
        db.execute(f"{_NOTE} notes.n + excluded.n", name, amount)
    db.execute(f"{_NOTE} excluded.n WHERE excluded.n > notes.n", _SLOWEST, round(now.slowest * 1e6))


def of(notes: dict[str, int]) -> Totals:
    return Totals(
        notes.get(_ANSWERS, 0),
        notes.get(_BYTES, 0),
        notes.get(_MICROSECONDS, 0) / 1e6,
        notes.get(_SLOWEST, 0) / 1e6,
    )
