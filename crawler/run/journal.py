"""What a worker has done since its last commit, and who waits for the next.

Results gather here in a batch, so that one transaction stores many pages. `Exchanges` takes each
batch to the store.
"""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass, field
from math import inf
from typing import Any, Concatenate, ParamSpec, TypeVar

from crawler.model.fate import Fate
from crawler.model.outcome import Outcome
from crawler.model.queued import Link, QueuedUrl
from crawler.model.response import Response
from crawler.schedule.host import Learned
from crawler.schedule.ledger import StoredRules
from crawler.store.commit import Batch
from crawler.store.database import Database
from crawler.support import clock
from crawler.support.alarm import Alarm
from crawler.support.threads import in_thread

P = ParamSpec("P")
T = TypeVar("T")

_MOST_PENDING = 20_000  # uncommitted rows; past this, dispatch waits for the store
_BYTES_A_ROW = 1000  # a large record or capture weighs as many rows
_LONGEST_HURRY = 0.05


@dataclass
class Parcel:
    """One batch, with everyone who waits for it."""

    batch: Batch = field(default_factory=Batch)
    learning: dict[str, Learned] = field(default_factory=dict)
    lookups: dict[str, asyncio.Future[StoredRules | None]] = field(default_factory=dict)
    waiters: list[asyncio.Future[None]] = field(default_factory=list)
    weight: int = 0


class Journal:
    """Gathers results on the loop's thread. Nothing in it is safe until it is `delivered`."""

    def __init__(self, db: Database, pages_are_limited: bool) -> None:
        self.alarm = Alarm()  # calls for an exchange
        self.under_way = 0  # pages that are begun and not yet committed
        self.pages_done = 0
        self._db = db
        self._parcel = Parcel()
        self._weight_in_transit = 0
        self._allowed = 0 if pages_are_limited else inf
        self._hurry_within = 0.0
        self._hurried = False

    # For the scheduler

    @property
    def has_room(self) -> bool:
        weight = self._parcel.weight + self._weight_in_transit
        return self.under_way < self._allowed and weight < _MOST_PENDING

    @property
    def has_outcomes(self) -> bool:
        return bool(self._parcel.batch.outcomes)

    def begin_page(self) -> None:
        self.under_way += 1

    def record(self, outcome: Outcome) -> None:
        self._parcel.batch.outcomes.append(outcome)
        self.pages_done += outcome.fate is Fate.DONE
        size = len(outcome.capture or b"") + (len(outcome.document.body) if outcome.document else 0)
        for record in outcome.records or ():
            size += _BYTES_A_ROW + len(record.body)
        self._parcel.weight += 4 + len(outcome.links) + size // _BYTES_A_ROW

    def count(self, name: str) -> None:
        self._parcel.batch.counts.append(name)

    def hurry(self, idle: bool = False) -> None:
        """Something waits for the next exchange.

        Unless the worker is `idle`, it waits a little, so that exchanges keep to a small share of
        its time.
        """
        if idle:
            self.alarm.ring()
        elif not self._hurried:
            self._hurried = True
            self.alarm.ring_at(clock.now() + self._hurry_within)

    def stored_rules(self, name: str) -> asyncio.Future[StoredRules | None]:
        self.hurry()
        found = self._parcel.lookups[name] = asyncio.get_running_loop().create_future()
        return found

    def keep_rules(self, name: str, rules: StoredRules) -> None:
        self._parcel.batch.robots[name] = rules
        self._parcel.weight += len(rules[0]) // _BYTES_A_ROW

    # For the work on a page

    def add_links(self, links: list[Link]) -> None:
        self._parcel.batch.links += links

    def count_answer(self, response: Response) -> None:
        self._parcel.batch.traffic.add(response)

    def add_capture(self, capture: bytes) -> None:
        self._parcel.batch.captures.append(capture)
        self._parcel.weight += len(capture) // _BYTES_A_ROW

    def note_sending(self, queued: QueuedUrl) -> None:
        self._parcel.batch.sending.append(queued.id)

    def note_learning(self, host: str, learned: Learned) -> None:
        self._parcel.learning[host] = learned

    def reopen(self, host: str, pattern: int) -> None:
        """Put a pattern's URLs back in their places, after this batch's outcomes."""
        self._parcel.batch.reopened.add((host, pattern))

    def also_commit(self, store: Callable[[Database, list[Any]], object], row: object) -> None:
        self._parcel.batch.extras.append((store, row))

    async def committed(self) -> None:
        """Wait until all that has been noted so far is in the store."""
        done = asyncio.get_running_loop().create_future()
        self._parcel.waiters.append(done)
        self.hurry()
        await done

    async def look_up(
        self, ask: Callable[Concatenate[Database, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> T:
        """Read the store as of the last commit. That is too slow to do for every page."""
        return await in_thread(lambda: self._db.read(ask, *args, **kwargs))

    # For the exchanges

    def take(self) -> Parcel:
        parcel = self._parcel
        self._parcel = Parcel()
        self._weight_in_transit = parcel.weight
        self._hurried = False
        return parcel

    def delivered(
        self, parcel: Parcel, rules: dict[str, StoredRules], allowed: float, seconds: float
    ) -> None:
        """The parcel is committed, which took `seconds`. `allowed` pages may now be under way."""
        self.under_way -= len(parcel.batch.outcomes)
        self._weight_in_transit = 0
        self._allowed = allowed
        self._hurry_within = min(4 * seconds, _LONGEST_HURRY)
        for name, found in parcel.lookups.items():
            if not found.done():  # or whoever waited was cancelled
                found.set_result(rules.get(name))
        for waiter in parcel.waiters:
            if not waiter.done():
                waiter.set_result(None)

    def discard(self) -> None:
        """This worker was taken for dead, so its pages are now another's to do."""
        self._parcel.batch = Batch()
        self._parcel.learning = {}
        self._parcel.weight = 0
        self._weight_in_transit = 0
        self.under_way = 0
        if self._allowed < inf:
            self._allowed = 0
