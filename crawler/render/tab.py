"""One page in the browser, from its first byte until it counts as built."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib.resources import files
from typing import Any

from playwright.async_api import Page

from crawler.job.model import Job
from crawler.render.cookies import Cookies
from crawler.render.traffic import Traffic
from crawler.support import clock

_QUIET = 0.3  # seconds without a request, after which a page counts as built
_MOST_SETTLING = 5.0  # seconds of a page's own time, for one that never goes quiet
_READ_DOM = files("crawler.render").joinpath("dom.js").read_text("utf-8")


class Tab:
    """Builds one page, within network.timeout less its waits for the pace."""

    def __init__(self, job: Job, page: Page, traffic: Traffic, cookies: Cookies) -> None:
        self.page = page
        self._job = job
        self._traffic = traffic
        self._cookies = cookies

    async def build(self, url: str, may_move: bool) -> bool:
        """Load the page and wait until it is built. Gives False if a request was given up on.

        Raises TimeoutError if it does not load, and FetchError if it tries to go where it may not.
        Unless it `may_move`, going elsewhere raises Moved.
        """
        self._traffic.anchor(not may_move)
        building: asyncio.Future[Any] = asyncio.create_task(self._load(url))
        try:
            await asyncio.wait([building, self._traffic.left], return_when=asyncio.FIRST_COMPLETED)
        finally:
            building.cancel()
            self._traffic.anchor(False)  # a handler may browse as it likes
        if building.done() and not self._traffic.left.done():
            building.result()
        await self.keep_cookies()
        if self._traffic.left.done():
            raise self._traffic.left.result()
        return bool(building.result())

    async def keep_cookies(self) -> None:
        async with asyncio.timeout(self._job.network.timeout):
            await self._cookies.take()

    async def read(self) -> tuple[str, str, str]:
        """The URL that it shows, its DOM as HTML, and the document's encoding."""
        url, markup, encoding = await self.page.evaluate(_READ_DOM)
        return url, markup, encoding

    @asynccontextmanager
    async def budget(self, seconds: float) -> AsyncIterator[asyncio.Timeout]:
        """A time limit that stands still while one of the tab's requests waits for its turn."""
        async with clock.Budget(seconds) as timeout:
            self._traffic.charge_to_caller()
            yield timeout

    async def _load(self, url: str) -> bool:
        wait_for = self._job.render.wait_for
        loaded = False
        try:
            async with self.budget(self._job.network.timeout):
                await self.page.goto(url, wait_until="load")
                if wait_for:
                    await self.page.wait_for_selector(wait_for, state="attached")
                    return True
                loaded = True
                await self._settle()
        except TimeoutError:
            # One that has loaded does not fail for polling on and on.
            if loaded and self._traffic.is_polling:
                return False
            raise
        return not self._traffic.long_polls

    async def _settle(self) -> None:
        for _ in range(int(_MOST_SETTLING / _QUIET)):
            count = self._traffic.count
            await asyncio.sleep(_QUIET)
            waited = await self._traffic.until_answered()
            if not waited and count == self._traffic.count:
                return
