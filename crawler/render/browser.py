"""The one browser of a worker: finding it, bounding its tabs, and the scripts that they share."""

import asyncio
import contextvars
import logging
import os
import shutil
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager

from cachetools import LRUCache
from playwright.async_api import Browser, Error, Playwright, async_playwright

from crawler.errors import JobError, Transient
from crawler.fetch.client import Client
from crawler.fetch.cookies import Jar
from crawler.job.model import Job
from crawler.model.response import Response
from crawler.pages.page import Page
from crawler.render.tab import Tab
from crawler.support import clock

_BROWSERS = (
    "chromium",
    "chromium-browser",
    "google-chrome",
    "google-chrome-stable",
    "chrome",
    "msedge",
)
# Whatever Playwright cannot intercept (WebSockets in workers, WebRTC, prefetching) finds no address to go to.
_FLAGS = (
    "--host-resolver-rules=MAP * ~NOTFOUND",
    "--no-proxy-server",
    "--force-webrtc-ip-handling-policy=disable_non_proxied_udp",
    "--webrtc-ip-handling-policy=disable_non_proxied_udp",
    "--disable-quic",
)
_SHARED_BYTES = 64_000_000
_has_tab = contextvars.ContextVar("has_tab", default=False)
log = logging.getLogger("crawler")


class Renderer:
    def __init__(
        self, job: Job, client: Callable[[], Client], jar_of: Callable[[str], Jar | None]
    ) -> None:
        self.job, self.client, self.jar_of = job, client, jar_of
        self._path = shutil.which(job.render.browser) if job.render.browser else _on_path()
        if job.render.browser and not self._path:
            raise JobError(f"render.browser: {job.render.browser} is not a program")
        self._tabs = asyncio.Semaphore(job.render.tabs)
        self._launching = asyncio.Lock()
        self._playwright: Playwright | None = None
        self._browser: Browser | None = None
        self._shared: LRUCache[str, Response] = LRUCache(
            _SHARED_BYTES, lambda response: len(response.body) + 1000
        )
        self._arriving: dict[str, asyncio.Task[Response]] = {}

    @asynccontextmanager
    async def showing(
        self, page: Page, response: Response, may_move: bool = False
    ) -> AsyncIterator[None]:
        """Open an answer in a tab, and put the built DOM in `page`. The tab stays open inside the block.

        Unless it `may_move`, a script's redirect raises `Moved`, so that its target is queued like any other.
        """
        nested = (
            _has_tab.get()
        )  # a handler's own fetch must not wait for the tab that the handler holds
        if not nested:
            with clock.off_budget():
                await self._tabs.acquire()
        token, tab = _has_tab.set(True), Tab(self, response)
        try:
            browser = await self._launched()
            try:
                await tab.open(browser, page, may_move)
            except TimeoutError:
                raise Transient(
                    "browser", f"the page was not built within {self.job.network.timeout:g} s"
                ) from None
            except Error as error:
                raise Transient("browser", error.message.partition("\n")[0]) from None
            yield
        finally:
            page.tab = None
            await tab.close()
            _has_tab.reset(token)
            if not nested:
                self._tabs.release()

    async def shared(self, url: str, fetch: Callable[[], Awaitable[Response]]) -> Response:
        """A script or a style sheet, fetched once however many tabs want it."""

        async def arrive() -> Response:
            try:
                response = await fetch()
                if response.status < 500 and len(response.body) < _SHARED_BYTES // 2:
                    self._shared[url] = response
                return response
            finally:
                del self._arriving[url]

        if response := self._shared.get(url):
            return response
        if url not in self._arriving:
            self._arriving[url] = asyncio.create_task(arrive(), context=contextvars.Context())
            self._arriving[url].add_done_callback(lambda task: task.cancelled() or task.exception())
        with clock.off_budget():
            return await asyncio.shield(self._arriving[url])

    async def close(self) -> None:
        for task in self._arriving.values():
            task.cancel()
        playwright, self._playwright = self._playwright, None
        if playwright:
            await playwright.stop()  # which ends its browser, as does the death of this process

    async def _launched(self) -> Browser:
        async with self._launching:
            if self._browser is None or not self._browser.is_connected():
                self._playwright = self._playwright or await async_playwright().start()
                self._browser = await self._launch(self._playwright, sandbox=not _is_root())
            return self._browser

    async def _launch(self, playwright: Playwright, sandbox: bool) -> Browser:
        try:
            return await playwright.chromium.launch(
                executable_path=self._path,
                args=_FLAGS,
                chromium_sandbox=sandbox,
                handle_sigint=False,
                handle_sigterm=False,
            )
        except Error as error:
            if not sandbox:
                raise JobError(
                    "rendering needs Chromium: install it (apt install chromium, or playwright install chromium), "
                    f"or name one in render.browser. {error.message.partition(chr(10))[0]}"
                ) from None
        browser = await self._launch(playwright, sandbox=False)  # many containers allow none
        log.warning("Chromium cannot start its sandbox here, so it runs without one")
        return browser


def _is_root() -> bool:
    """Chromium has no sandbox for root."""
    return hasattr(os, "geteuid") and os.geteuid() == 0


def _on_path() -> str | None:
    return next(filter(None, map(shutil.which, _BROWSERS)), None)
