"""What the work on a URL may ask of the store, beside the outcome that it returns."""

from collections.abc import Callable
from typing import Any, Concatenate, ParamSpec, Protocol, TypeVar

from crawler.model.queued import Link, QueuedUrl
from crawler.store.database import Database
from crawler.thrift.learning import Learned

P = ParamSpec("P")
T = TypeVar("T")


class Journal(Protocol):
    """The run's journal, as this package uses it. What it is given goes into the next commit."""

    def add_links(self, links: list[Link]) -> None:
        """Store links ahead of their page's fate. A crash in between only repeats the work."""

    def add_capture(self, capture: bytes) -> None:
        """Store WARC records that belong to no queued URL."""

    def note_sending(self, queued: QueuedUrl) -> None:
        """Store that a request which must not be sent twice is about to leave."""

    def note_learning(self, host: str, learned: Learned) -> None:
        """Store what thrift now knows of a host."""

    def reopen(self, host: str, pattern: int) -> None:
        """Put the URLs of a pattern that was put off back in their places."""

    def also_commit(self, store: Callable[[Database, list[Any]], object], row: object) -> None:
        """Have `store` called in the next commit, with all the rows that were given for it."""

    async def look_up(
        self, ask: Callable[Concatenate[Database, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> T:
        """Read the store as of the last commit. That is too slow to do for every page."""

    async def committed(self) -> None:
        """Wait until all that was given so far is in the store."""
