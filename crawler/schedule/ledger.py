"""What the schedule needs from the run's journal."""

from asyncio import Future
from typing import Protocol

from crawler.model.outcome import Outcome

StoredRules = tuple[str, float, float]  # the body in base64, when it was read, and its life


class Ledger(Protocol):
    @property
    def has_room(self) -> bool:
        """Whether another page may begin: the page limit allows it, and the store keeps up."""

    @property
    def has_outcomes(self) -> bool: ...

    def begin_page(self) -> None: ...

    def record(self, outcome: Outcome) -> None: ...

    def count(self, name: str) -> None:
        """Add one to a count for the summary."""

    def hurry(self, idle: bool = False) -> None: ...

    def stored_rules(self, name: str) -> Future[StoredRules | None]: ...

    def keep_rules(self, name: str, rules: StoredRules) -> None: ...
