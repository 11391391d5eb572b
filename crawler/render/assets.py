"""Scripts and style sheets, each fetched once however many tabs want it."""

import asyncio
import contextvars
from collections.abc import Awaitable, Callable

from cachetools import LRUCache

from crawler.model.response import Response
from crawler.support import clock

_MOST_BYTES = 64_000_000

Fetch = Callable[[], Awaitable[Response]]


class Assets:
    """A cache that all tabs share. It forgets the least used answers first."""

    def __init__(self) -> None:
        self._kept: LRUCache[str, Response] = LRUCache(_MOST_BYTES, _size)
        self._arriving: dict[str, asyncio.Task[Response]] = {}

    async def get(self, url: str, fetch: Fetch) -> Response:
        """The kept answer, or the one on its way. A tab that closes does not end the fetch."""
        kept = self._kept.get(url)
        if kept:
            return kept
        if url not in self._arriving:
            # In a context of its own, it belongs to no tab's time limit.
            task = asyncio.create_task(self._arrive(url, fetch), context=contextvars.Context())
            # Its error counts as seen, as every tab that wanted it may have closed.
            task.add_done_callback(lambda done: done.cancelled() or done.exception())
            self._arriving[url] = task
        with clock.off_budget():
            return await asyncio.shield(self._arriving[url])

    def close(self) -> None:
        for task in self._arriving.values():
            task.cancel()

    async def _arrive(self, url: str, fetch: Fetch) -> Response:
        try:
            response = await fetch()
        finally:
            del self._arriving[url]
        if not response.worth_retrying and _size(response) < _MOST_BYTES // 2:
            self._kept[url] = response
        return response


def _size(response: Response) -> int:
    return len(response.body) + 1000
