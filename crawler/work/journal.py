"""What the work on a URL may ask of the store, beside the outcome that it returns."""

from typing import Protocol

from crawler.model.queued import Link, QueuedUrl


class Journal(Protocol):
    def add_links(self, links: list[Link]) -> None:
        """Store links ahead of their page's fate. A crash in between only repeats the work."""

    def add_capture(self, capture: bytes) -> None:
        """Store WARC records that belong to no queued URL."""

    def note_sending(self, queued: QueuedUrl) -> None:
        """Store that a request which must not be sent twice is about to leave."""

    async def committed(self) -> None:
        """Wait until all that was given so far is in the store."""
