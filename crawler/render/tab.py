"""One page in the browser, and the answers to its requests."""

import asyncio
import contextvars
import logging
import re
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import TYPE_CHECKING, Any

from playwright.async_api import Browser, BrowserContext, Error, Route

from crawler.errors import FetchError, Moved
from crawler.model import urls
from crawler.model.request import Request
from crawler.model.response import Response
from crawler.pages.page import Page
from crawler.support import clock

if TYPE_CHECKING:
    from crawler.render.browser import Renderer

MOST_REQUESTS = 500  # of one page
_OURS_TO_SET = re.compile(
    "host|cookie|user-agent|accept-encoding|content-length|connection|sec-.*|:.*"
)
_NOT_FOR_THE_TAB = (
    "content-encoding",
    "content-length",
    "transfer-encoding",
    "set-cookie",
    "alt-svc",
)
_SHARED = ("script", "stylesheet")
_QUIET = 0.3  # seconds without a request, after which a page counts as built
_MOST_SETTLING = 5.0  # seconds of a page's own time, for one that never goes quiet
log = logging.getLogger("crawler")


class Tab:
    """One page in a browser context of its own, so that nothing but our cookie jar carries over."""

    def __init__(self, renderer: "Renderer", document: Response) -> None:
        self._renderer, self._job = renderer, renderer.job
        self._document: Response | None = document
        self._url = document.url
        self._context: BrowserContext | None = None
        self._requests: set[asyncio.Task[None]] = set()
        self._count = 0
        self._anchored = False
        self._left_for: asyncio.Future[Moved | FetchError] = (
            asyncio.get_running_loop().create_future()
        )
        self._owner = contextvars.copy_context()
        self._known_cookies: set[tuple[str, str, str, str]] = set()

    async def open(self, browser: Browser, page: Page, may_move: bool) -> None:
        async with self.budget(self._job.network.timeout):
            agent = self._renderer.client().headers.public["User-Agent"]
            self._context = await browser.new_context(
                user_agent=agent, service_workers="block", accept_downloads=False
            )
            self._context.set_default_timeout(
                0
            )  # our budgets decide, because they leave out waiting for the pace
            await self._context.route("**/*", self._intercept)
            # Playwright's own HTTP client is not intercepted, so it is shut.
            await self._context.request.dispose(
                reason="this client would pass no robots gate; use crawler.fetch"
            )
            await self._lend_cookies(self._url)
            self.page = await self._context.new_page()
            page.tab, self._anchored = self, not may_move
            building: asyncio.Future[Any] = asyncio.create_task(self._build())
            try:
                await asyncio.wait([building, self._left_for], return_when=asyncio.FIRST_COMPLETED)
            finally:
                building.cancel()
                self._anchored = False  # a handler may browse as it likes
            await self._take_cookies()
            if self._left_for.done():
                raise self._left_for.result()
            building.result()
            await page.snapshot()

    async def read(self) -> tuple[str, str, str]:
        return self.page.url, await self.page.content(), "UTF-8"

    async def _build(self) -> None:
        await self.page.goto(self._url, wait_until="load")
        if wait_for := self._job.render.wait_for:
            await self.page.wait_for_selector(wait_for, state="attached")
        else:
            await self._settle()

    @asynccontextmanager
    async def budget(self, seconds: float) -> AsyncIterator[asyncio.Timeout]:
        """A time limit that stands still while one of the tab's requests waits for its turn."""
        async with clock.budget(seconds) as timeout:
            self._owner = contextvars.copy_context()
            yield timeout

    async def close(self) -> None:
        for request in self._requests:
            request.cancel()
        if self._context:
            with suppress(Error, TimeoutError):
                async with asyncio.timeout(5):
                    await self._context.close()

    async def _settle(self) -> None:
        for _ in range(int(_MOST_SETTLING / _QUIET)):
            count = self._count
            await asyncio.sleep(_QUIET)
            if self._requests:
                await asyncio.wait(self._requests)
            elif count == self._count:
                return

    def _intercept(self, route: Route) -> None:
        self._count += 1
        task = asyncio.create_task(self._answer(route), context=self._owner.copy())
        self._requests.add(task)
        task.add_done_callback(self._requests.discard)

    async def _answer(self, route: Route) -> None:
        with suppress(Error):  # the tab has closed, or no longer wants it
            try:
                response = await self._response_to(route)
            except FetchError as error:
                log.info(
                    "%s: a request for %s was not made: %s", self._url, route.request.url, error
                )
                response = None
                self._leave(route, error)
            if response is None:
                await route.abort(
                    "aborted"
                )  # any other cause puts Chromium's error page in the tab
                return
            kept = {
                n: v
                for n, v in response.headers.items()
                if n.lower() not in _NOT_FOR_THE_TAB and v.isascii()
            }
            if "Set-Cookie" in response.headers:
                await self._lend_cookies(response.url)
            await route.fulfill(status=response.status, headers=kept, body=response.body)

    async def _response_to(self, route: Route) -> Response | None:
        request = route.request
        if self._document and request.is_navigation_request():
            document, self._document = self._document, None  # it is fetched already
            return document
        url = urls.resolve(request.url, self._url)
        if (
            not url
            or request.resource_type in (*self._job.render.skip, "ping")
            or self._count > MOST_REQUESTS
        ):
            return None
        if (
            self._anchored
            and url != self._url
            and request.method == "GET"
            and self._leave(route, Moved(url))
        ):
            return None
        headers = {
            name: value
            for name, value in request.headers.items()
            if not _OURS_TO_SET.fullmatch(name)
        }
        body = request.post_data_buffer or b""
        plan = Request(
            method=request.method,
            body=body,
            headers=headers,
            repeatable=request.method in ("GET", "HEAD"),
        )

        async def fetch() -> Response:
            # Redirects are followed there too: the browser would follow them without asking us.
            return (await self._renderer.client().fetch(url, plan))[0]

        if request.resource_type in _SHARED:
            return await self._renderer.shared(url, fetch)
        await self._take_cookies()
        return await fetch()

    def _leave(self, route: Route, cause: Moved | FetchError) -> bool:
        """If this request would replace the page itself, the building ends with `cause`."""
        leaves = False
        with suppress(Error):  # a new window's first request has no frame yet
            leaves = (
                route.request.is_navigation_request()
                and route.request.frame == self.page.main_frame
            )
        if leaves and not self._left_for.done():
            self._left_for.set_result(cause)
        return leaves

    async def _lend_cookies(self, url: str) -> None:
        """Scripts read document.cookie, as for a CSRF token."""
        jar = self._renderer.jar_of(urls.host_of(url))
        for cookie in jar.cookies() if jar and self._context else ():
            domain = cookie.domain if cookie.domain_specified else urls.host_of(url)
            lent: Any = {
                "name": cookie.name,
                "value": cookie.value or "",
                "domain": domain,
                "path": cookie.path,
            }
            self._known_cookies.add(tuple(lent.values()))
            hidden = any(map(cookie.has_nonstandard_attr, ("HttpOnly", "httponly")))
            if (
                self._context
                and not hidden
                and cookie.domain.removesuffix(".local").strip(".") in urls.host_of(url)
            ):
                with suppress(Error):  # one that the browser would not have accepted
                    await self._context.add_cookies([lent | {"secure": cookie.secure}])

    async def _take_cookies(self) -> None:
        """Those that scripts have set go in the jar, from which all requests are given theirs."""
        jar = self._renderer.jar_of(urls.host_of(self._url))
        for cookie in await self._context.cookies() if jar and self._context else ():
            name, value, domain, path = made = (
                cookie["name"],
                cookie["value"],
                cookie["domain"],
                cookie["path"],
            )
            if (
                jar
                and made not in self._known_cookies
                and f".{urls.host_of(self._url)}".endswith(domain)
            ):
                self._known_cookies.add(made)
                scope = (
                    f"; Domain={domain}" * domain.startswith(".") + "; Secure" * cookie["secure"]
                )
                jar.receive(self._url, [f"{name}={value}; Path={path}{scope}"])
