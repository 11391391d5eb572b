"""A crawl as a stream of pages, for an `async for` loop."""

import asyncio
import logging
from collections.abc import AsyncGenerator

from crawler.pages.page import Page
from crawler.run.course import Start
from crawler.run.runner import Runner

_READ_AHEAD = 32  # pages that are fetched, beyond those under way, before the loop takes them
log = logging.getLogger("crawler")


class Stream:
    """A page is committed only after the loop's body has had it, so that body may emit and follow.

    When the loop is left, the page in hand counts as done if it was given a record or a request.
    Otherwise it stays queued, like those that the loop has not seen.
    """

    def __init__(self, runner: Runner) -> None:
        runner.handlers.tap = self._hand_over
        self._runner = runner
        self._ready: asyncio.Queue[tuple[Page, asyncio.Future[None]] | None] = asyncio.Queue()
        self._in_hand: tuple[Page, asyncio.Future[None]] | None = None
        self._is_left = False

    async def pages(self) -> AsyncGenerator[Page, None]:
        self._running = asyncio.create_task(self._runner.run(Start(backlog=_READ_AHEAD)))
        self._running.add_done_callback(lambda _: self._ready.put_nowait(None))
        try:
            while item := await self._ready.get():
                page, taken = item
                if taken.done():  # the run has given it up
                    continue
                self._in_hand = item
                yield page
                self._in_hand = None
                if not taken.done():
                    taken.set_result(None)
        finally:
            await self._leave()
        summary = self._running.result()
        if not summary.complete:
            log.warning("%s", summary)

    async def _hand_over(self, page: Page) -> None:
        if self._is_left:
            raise asyncio.CancelledError
        taken = asyncio.get_running_loop().create_future()
        self._ready.put_nowait((page, taken))
        try:
            await taken
        except asyncio.CancelledError:
            # A program that ends right after its loop cancels every task, before `pages` is closed.
            has_ended = self._is_left or self._running.cancelling()
            was_used = page.emitted or page.requests or page.counts
            if not (has_ended and was_used):
                raise

    async def _leave(self) -> None:
        self._is_left = True
        if self._running.done():
            return
        self._runner.interrupt("the end of the loop")
        if self._in_hand:
            self._in_hand[1].cancel()
        while not self._ready.empty():
            if item := self._ready.get_nowait():
                item[1].cancel()
        await asyncio.wait([self._running])
        if not self._running.cancelled():
            self._running.result()
