"""The one browser of a worker: finding it, starting it, and bounding its tabs."""

import asyncio
import contextvars
import logging
import os
import shutil
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager, suppress

from playwright.async_api import Browser, BrowserContext, Error, Playwright, async_playwright

from crawler.errors import JobError, Transient
from crawler.fetch.client import Client
from crawler.job.model import Job
from crawler.model.response import Response
from crawler.pages.page import Page
from crawler.render.assets import Assets
from crawler.render.cookies import Cookies, JarOf
from crawler.render.tab import Tab
from crawler.render.traffic import Traffic
from crawler.support import clock

_BROWSERS = (
    "chromium",
    "chromium-browser",
    "google-chrome",
    "google-chrome-stable",
    "chrome",
    "msedge",
)
# What Playwright cannot intercept (WebSockets in workers, WebRTC, prefetching) finds no address.
_FLAGS = (
    "--host-resolver-rules=MAP * ~NOTFOUND",
    "--no-proxy-server",
    "--force-webrtc-ip-handling-policy=disable_non_proxied_udp",
    "--webrtc-ip-handling-policy=disable_non_proxied_udp",
    "--disable-quic",
)
_has_tab = contextvars.ContextVar("has_tab", default=False)
log = logging.getLogger("crawler")


class Renderer:
    """Chromium is started for the first page, and again if it has crashed."""

    def __init__(self, job: Job, client: Callable[[], Client], jar_of: JarOf) -> None:
        self._job = job
        self._client = client
        self._jar_of = jar_of
        self._path = shutil.which(job.render.browser) if job.render.browser else _on_path()
        if job.render.browser and not self._path:
            raise JobError(f"render.browser: {job.render.browser} is not a program")
        self._tabs = asyncio.Semaphore(job.render.tabs)
        self._launching = asyncio.Lock()
        self._playwright: Playwright | None = None
        self._browser: Browser | None = None
        self._assets = Assets()

    @asynccontextmanager
    async def showing(
        self, page: Page, response: Response, may_move: bool = False
    ) -> AsyncIterator[None]:
        """Open an answer in a tab, and put the built DOM in `page`. The block keeps the tab open.

        Unless it `may_move`, a script's redirect raises `Moved`, so that its target is queued like
        any other. A tab that hangs or crashes raises `Transient`.
        """
        seconds = self._job.network.timeout
        async with self._room_for_a_tab(), AsyncExitStack() as closing:
            browser = await self._launched()
            try:
                async with asyncio.timeout(seconds):
                    tab = await self._open(browser, page, response, closing)
                closing.enter_context(page.shown_in(tab))
                if not await tab.build(response.url, may_move):
                    page.count("pages read while a request of theirs was still open")
                async with asyncio.timeout(seconds):
                    await page.snapshot()
            except TimeoutError:
                raise Transient("browser", f"the page was not built within {seconds:g} s") from None
            except Error as error:
                raise Transient("browser", _first_line(error)) from None
            yield
            with suppress(Error, TimeoutError):  # the handler has done its work
                await tab.keep_cookies()

    async def close(self) -> None:
        self._assets.close()
        playwright = self._playwright
        self._playwright = None
        if playwright:
            await playwright.stop()  # which ends its browser, as does the death of this process

    @asynccontextmanager
    async def _room_for_a_tab(self) -> AsyncIterator[None]:
        if _has_tab.get():  # a handler's own fetch must not wait for the tab that the handler holds
            yield
            return
        with clock.off_budget():
            await self._tabs.acquire()
        token = _has_tab.set(True)
        try:
            yield
        finally:
            _has_tab.reset(token)
            self._tabs.release()

    async def _open(
        self, browser: Browser, page: Page, document: Response, closing: AsyncExitStack
    ) -> Tab:
        """Each tab has a browser context of its own, so that only our cookie jar carries over."""
        client = self._client()
        context = await browser.new_context(
            user_agent=client.headers.public["User-Agent"],
            service_workers="block",
            accept_downloads=False,
        )
        closing.push_async_callback(_close, context)
        # Our own time limits decide, because they leave out waiting for the pace.
        context.set_default_timeout(0)
        # Playwright's own HTTP client is not intercepted, so it is shut.
        await context.request.dispose(
            reason="this client would pass no robots gate; use crawler.fetch"
        )
        cookies = Cookies(context, self._jar_of, document.url)
        await cookies.lend(document.url)
        shown = await context.new_page()
        traffic = Traffic(self._job, client, self._assets, cookies, shown, document, page.count)
        closing.callback(traffic.close)
        await traffic.start()
        return Tab(self._job, shown, traffic, cookies)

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
                    "rendering needs Chromium: install it (apt install chromium, or playwright "
                    f"install chromium), or name one in render.browser. {_first_line(error)}"
                ) from None
        browser = await self._launch(playwright, sandbox=False)  # many containers allow none
        log.warning("Chromium cannot start its sandbox here, so it runs without one")
        return browser


async def _close(context: BrowserContext) -> None:
    with suppress(Error, TimeoutError):
        async with asyncio.timeout(5):
            await context.close()


def _first_line(error: Error) -> str:
    return error.message.partition("\n")[0]


def _is_root() -> bool:
    """Chromium has no sandbox for root."""
    return hasattr(os, "geteuid") and os.geteuid() == 0


def _on_path() -> str | None:
    return next(filter(None, map(shutil.which, _BROWSERS)), None)
