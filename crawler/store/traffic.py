"""The bytes and the response times of a job's requests, added up over its workers and runs."""

from dataclasses import dataclass

from crawler.model.response import Response
from crawler.store.database import Database

_ANSWERS = "run:answers"
_BYTES = "run:bytes"
_MICROSECONDS = "run:microseconds"
_SLOWEST = "run:slowest microseconds"
_NOTE = "INSERT INTO notes (name, n) VALUES (?, ?) ON CONFLICT (name) DO UPDATE SET n = "


@dataclass(slots=True)
class Totals:
    """Over some answers."""

    answers: int = 0
    bytes: int = 0  # of bodies, as they were sent
    seconds: float = 0.0
    slowest: float = 0.0

    def add(self, response: Response) -> None:
        self.answers += 1
        self.bytes += response.wire_size
        self.seconds += response.seconds
        if response.seconds > self.slowest:
            self.slowest = response.seconds


def add(db: Database, more: Totals) -> None:
    """Add to the job's totals. All workers write those, so call it through `at_commit`."""
    growth = {_ANSWERS: more.answers, _BYTES: more.bytes, _MICROSECONDS: round(more.seconds * 1e6)}
    for name, amount in growth.items():
        db.execute(f"{_NOTE} notes.n + excluded.n", name, amount)
    slowest = round(more.slowest * 1e6)
    db.execute(f"{_NOTE} excluded.n WHERE excluded.n > notes.n", _SLOWEST, slowest)


def of(notes: dict[str, int]) -> Totals:
    return Totals(
        notes.get(_ANSWERS, 0),
        notes.get(_BYTES, 0),
        notes.get(_MICROSECONDS, 0) / 1e6,
        notes.get(_SLOWEST, 0) / 1e6,
    )
