"""The answers to one tab's requests. Each passes the robots gate and the pace, as any other."""

import asyncio
import base64
import contextvars
import logging
import re
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from playwright.async_api import CDPSession, Error, Page, Route
from playwright.async_api import Request as BrowserRequest

from crawler.errors import FetchError, Moved
from crawler.fetch.client import Client
from crawler.job.model import Job
from crawler.model import urls
from crawler.model.request import Request
from crawler.model.response import Intake, Response
from crawler.render.assets import Assets
from crawler.render.cookies import Cookies
from crawler.support import clock

MOST_REQUESTS = 500  # of one page, less those of the kinds that are skipped
_UNANSWERED = "requests of rendered pages that were refused or failed"
_OURS_TO_SET = re.compile(
    "host|cookie|user-agent|accept-encoding|content-length|connection|sec-.*|:.*"
)
_NOT_FOR_THE_TAB = re.compile(
    "content-encoding|content-length|transfer-encoding|set-cookie|alt-svc"
)
_ASSETS = ("script", "stylesheet")
_DATA = ("xhr", "fetch", "eventsource")
_LISTENING = 2.0  # seconds, to an EventSource
_PATIENCE = 2 / 3  # of network.timeout. A request for data that takes longer is a long poll
_WHOLE_EVENTS = re.compile(rb".*(?:\n\n|\r\r|\r\n\r\n)", re.DOTALL)
_DO_NOT_RECONNECT = b"retry: 86400000\n\n"
log = logging.getLogger("crawler")


@dataclass
class _Open:
    """A request that has no answer yet."""

    host: str | None = None  # known once it is to be sent
    standing: bool = False  # it is taken for a long poll, and nobody waits for it


class _Events:
    """Collects an event stream as it comes, since its end may never come."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._received = bytearray()
        self.head: Response | None = None  # if the answer is an event stream

    def choose(self, head: Response) -> Intake:
        if not head.ok or head.media_type != "text/event-stream":
            self.head = None
            return Intake(self._limit)
        self.head = head
        self._received.clear()
        return Intake(self._limit, sink=self._received.extend)

    def so_far(self, head: Response, ended: bool) -> Response:
        if ended:
            return replace(head, body=bytes(self._received))
        whole = _WHOLE_EVENTS.match(self._received)
        return replace(head, body=(bytes(whole[0]) if whole else b"") + _DO_NOT_RECONNECT)


class Traffic:
    """Answers all that one tab asks for. `tally` adds one to a counter of the summary.

    `left` is settled if the page sends itself elsewhere, or tries to and is refused.
    """

    def __init__(
        self,
        job: Job,
        client: Client,
        assets: Assets,
        cookies: Cookies,
        page: Page,
        document: Response,
        tally: Callable[[str], None],
    ) -> None:
        self._job = job
        self._client = client
        self._assets = assets
        self._cookies = cookies
        self._page = page
        self._tally = tally
        self._document: Response | None = document
        self._url = urls.without_route(document.url)
        self._open: dict[asyncio.Task[None], _Open] = {}
        self._change = asyncio.Event()
        self._redirected: dict[str, Response] = {}  # assets, by their final URLs
        self._owner = contextvars.copy_context()
        self._anchored = False
        self.count = 0  # of all that the page has asked for
        self._wanted = 0  # of those that were not skipped
        self.long_polls = 0
        self._asked_for_data: Counter[str] = Counter()  # by URL, less the query
        self.left: asyncio.Future[Moved | FetchError] = asyncio.get_running_loop().create_future()

    async def start(self) -> None:
        """Take over the tab's requests."""
        await self._page.context.route("**/*", self._intercept)
        # Playwright shows us no request that follows a redirect. Chromium's own protocol does.
        session = await self._page.context.new_cdp_session(self._page)
        session.on("Fetch.requestPaused", lambda event: self._after_redirect(session, event))
        patterns = [{"resourceType": "Script"}, {"resourceType": "Stylesheet"}]
        await session.send("Fetch.enable", {"patterns": patterns})

    def anchor(self, anchored: bool) -> None:
        """While it is anchored, the page may not replace itself with another."""
        self._anchored = anchored

    def charge_to_caller(self) -> None:
        """From now on, a wait for the pace stops the caller's time limits."""
        self._owner = contextvars.copy_context()

    @property
    def is_polling(self) -> bool:
        """Whether the page holds a request open, or keeps asking one address for data."""
        return self.long_polls > 0 or max(self._asked_for_data.values(), default=0) > 1

    async def until_answered(self) -> bool:
        """Wait for the requests that are open now, less long polls. False if there are none."""
        awaited = self._awaited()
        while awaited & self._awaited():
            self._change.clear()
            await self._change.wait()
        return bool(awaited)

    def close(self) -> None:
        for task in self._open:
            task.cancel()

    def _awaited(self) -> set[asyncio.Task[None]]:
        return {task for task, state in self._open.items() if not state.standing}

    def _intercept(self, route: Route) -> None:
        self.count += 1
        state = _Open()
        task = asyncio.create_task(self._answer(route, state), context=self._owner.copy())
        self._open[task] = state
        task.add_done_callback(self._forget)

    def _forget(self, task: asyncio.Task[None]) -> None:
        del self._open[task]
        self._change.set()

    def _make_way(self) -> None:
        """A long poll holds its host's turn, so it is dropped when another request needs that.

        The page is not told, or it would poll again at once.
        """
        wanted = {state.host for state in self._open.values() if not state.standing}
        for task, state in self._open.items():
            if state.standing and state.host in wanted:
                task.cancel()

    async def _answer(self, route: Route, state: _Open) -> None:
        request = route.request
        with suppress(Error):  # the tab has closed, or no longer wants it
            try:
                response = await self._response_to(request, state)
            except FetchError as error:
                log.info("%s: a request for %s was not made: %s", self._url, request.url, error)
                response = None
                if not self._leave(request, error):
                    self._tally(_UNANSWERED)
            if response is None:
                await route.abort("aborted")  # any other cause shows Chromium's error page
                return
            if response.worth_retrying:
                self._tally(_UNANSWERED)
            if "Set-Cookie" in response.headers:
                await self._cookies.lend(response.url)
            if self._must_see_redirect(request, response):
                await self._redirect(route, response)
            else:
                headers = _for_the_tab(response)
                await route.fulfill(status=response.status, headers=headers, body=response.body)

    async def _response_to(self, asked: BrowserRequest, state: _Open) -> Response | None:
        """None refuses the request."""
        if self._document and asked.is_navigation_request():
            document = self._document  # which is fetched already
            self._document = None
            return document
        url = urls.resolve(asked.url, self._url)
        skipped = asked.resource_type in (*self._job.render.skip, "ping")
        if not url or skipped:
            return None
        self._wanted += 1
        if self._wanted > MOST_REQUESTS:
            self._tally(f"requests of rendered pages past the limit of {MOST_REQUESTS}")
            return None
        moves = self._anchored and url != self._url and asked.method == "GET"
        if moves and self._leave(asked, Moved(url + urls.route_of(asked.url))):
            return None
        state.host = urls.host_of(url)
        self._make_way()
        request = _request_for(asked)
        if asked.resource_type in _ASSETS:
            return await self._assets.get(url, lambda: self._fetch(url, request))
        await self._cookies.take()
        if asked.resource_type not in _DATA:
            return await self._fetch(url, request)
        self._asked_for_data[url.partition("?")[0]] += 1
        listens = asked.resource_type == "eventsource"
        patience = self._job.network.timeout * _PATIENCE
        return await self._fetch_data(url, request, state, _LISTENING if listens else patience)

    async def _fetch(self, url: str, request: Request) -> Response:
        """Redirects are followed there too, so that each hop passes the gate."""
        response, _, _ = await self._client.fetch(url, request)
        return response

    async def _fetch_data(
        self, url: str, request: Request, state: _Open, patience: float
    ) -> Response:
        """After `patience`, an event stream gives what has come, and any other is a long poll."""
        events = _Events(self._job.limits.body_bytes)
        try:
            with suppress(TimeoutError):
                async with clock.Budget(patience):
                    fetch = self._client.fetch(url, request, choose=events.choose)
                    fetching = asyncio.create_task(fetch)
                    await asyncio.wait([fetching])
            if not fetching.done():
                if events.head:
                    return events.so_far(events.head, ended=False)
                self._stand(state)
            response, _, _ = await fetching
            return events.so_far(response, ended=True) if events.head else response
        finally:
            fetching.cancel()

    def _stand(self, state: _Open) -> None:
        state.standing = True
        self.long_polls += 1
        self._change.set()
        self._make_way()

    def _leave(self, request: BrowserRequest, cause: Moved | FetchError) -> bool:
        """If this request would replace the page itself, the building ends with `cause`."""
        leaves = False
        with suppress(Error):  # a new window's first request has no frame yet
            leaves = request.is_navigation_request() and request.frame == self._page.main_frame
        if leaves and not self.left.done():
            self.left.set_result(cause)
        return leaves

    def _must_see_redirect(self, request: BrowserRequest, response: Response) -> bool:
        """A module or a style sheet finds its imports by its final URL.

        A frame of another origin may run in another process, which our session does not reach.
        """
        if request.resource_type not in _ASSETS:
            return False
        if response.url == urls.without_route(request.url):
            return False
        frame = request.frame
        return (
            frame.page == self._page and frame.url.split("/")[:3] == frame.page.url.split("/")[:3]
        )

    async def _redirect(self, route: Route, response: Response) -> None:
        self._redirected[response.url] = response
        await route.fulfill(status=302, headers={"Location": response.url})

    async def _after_redirect(self, session: CDPSession, event: dict[str, Any]) -> None:
        """Hand over the answer that `_redirect` has kept. Other requests go on to `_intercept`."""
        reply: dict[str, Any] = {"requestId": event["requestId"]}
        response = self._redirected.get(event["request"]["url"])
        with suppress(Error):  # the tab has closed
            if response is None:
                await session.send("Fetch.continueRequest", reply)
                return
            headers = _for_the_tab(response).items()
            reply["responseCode"] = response.status
            reply["responseHeaders"] = [{"name": name, "value": value} for name, value in headers]
            reply["body"] = base64.b64encode(response.body).decode()
            await session.send("Fetch.fulfillRequest", reply)


def _request_for(asked: BrowserRequest) -> Request:
    return Request(
        method=asked.method,
        body=asked.post_data_buffer or b"",
        headers={n: value for n, value in asked.headers.items() if not _OURS_TO_SET.fullmatch(n)},
        repeatable=asked.method in ("GET", "HEAD"),
    )


def _for_the_tab(response: Response) -> dict[str, str]:
    return {
        name: value
        for name, value in response.headers.items()
        if value.isascii() and not _NOT_FOR_THE_TAB.fullmatch(name.lower())
    }
