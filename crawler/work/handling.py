"""A final answer becomes an outcome: through the browser, the job's fields and the handler."""

import asyncio
import dataclasses
import inspect
from collections.abc import Callable, Mapping
from functools import partial
from typing import TYPE_CHECKING

import msgspec

from crawler.job.model import Job
from crawler.model.fate import COUNTER, RETURNED_RECORDS, Fate
from crawler.model.outcome import GONE, Outcome
from crawler.model.patterns import Patterns
from crawler.model.queued import QueuedUrl
from crawler.model.request import Request
from crawler.model.response import HTML_TYPES, Response
from crawler.outputs.downloads import Download
from crawler.pages.page import Page
from crawler.schedule.host import Host
from crawler.schedule.turns import Turn
from crawler.work import verdicts
from crawler.work.calls import Call, Calls
from crawler.work.following import Following
from crawler.work.handlers import Handlers, Route
from crawler.work.logins import Logins, asked_by
from crawler.work.recording import Recording
from crawler.work.thrift import Thrift

if TYPE_CHECKING:
    from crawler.render.browser import Renderer
    from crawler.work.linking import Linking


class Handling:
    """Reads final answers, any number at once. It stores nothing: all is in the outcome."""

    def __init__(
        self,
        job: Job,
        hooks: Handlers,
        calls: Calls,
        recording: Recording,
        following: Following,
        linking: "Linking | None",
        logins: Logins,
        thrift: Thrift,
        renderer: "Callable[[], Renderer]",
    ) -> None:
        self._job = job
        self._hooks = hooks
        self._calls = calls
        self._recording = recording
        self._following = following
        self._linking = linking
        self._logins = logins
        self._thrift = thrift
        self._renderer = renderer
        self._tokens = job.agent.tokens
        self._rendered = Patterns(job.render.match)
        self._keeps_records = bool(job.state or job.output.path or hooks.sinks or hooks.on_record)
        self._is_plain = not (hooks or job.extract)  # so each page gives the default record
        reads_trees = linking or job.output.markdown or job.files.match or job.render.match
        self._only_skims = self._is_plain and not reads_trees

    def wants_body(self, head: Response, request: Request) -> bool:
        """Whether a body is worth downloading even if it is large."""
        if not head.ok:
            return self._route_for(head, request) is not None
        kind = head.media_type
        if kind in HTML_TYPES or not kind or request.chosen or self._job.output.warc:
            return True
        is_text = kind.startswith("text/") or kind.endswith(("json", "xml"))
        return self.takes(head.url, request, outright=not is_text)

    def takes(self, url: str, request: Request, outright: bool) -> bool:
        """Whether the user's code or fields take a URL. The pattern * is not `outright`."""
        patterns = self._recording.patterns_for(url)
        if route := self._hooks.find(url, request):
            patterns.append(route.patterns.match(url) or "a named route")
        if self._hooks.tap:
            patterns.append("*")
        return any(pattern != "*" for pattern in patterns) if outright else bool(patterns)

    def unchanged(self, turn: Turn, queued: QueuedUrl, response: Response) -> Outcome:
        """The outcome of a 304. The page is the same, but its site's terms may not be."""
        outcome = verdicts.unchanged(queued)
        if purpose := self._job.agent.purpose:
            verdicts.heed_purpose(purpose, self._page(turn, queued, response), outcome)
        return outcome

    async def read(
        self, turn: Turn, queued: QueuedUrl, response: Response, download: Download | None
    ) -> Outcome:
        """The outcome of a final answer, with its records and links.

        Raises HandlerFailed or Retry for the user's code, Moved for a script's redirect, and
        FetchError for the browser or for a handler's own request.
        """
        page = self._page(turn, queued, response)
        if self._only_skims and page.is_html and not self._thrift.will_read(turn.host, page):
            # Pages that came together are parsed back to back, while the CPU's cache is warm.
            await asyncio.sleep(0)
            page.skim()
            await asyncio.sleep(0)
        outcome = verdicts.of_answer(queued, response, download)
        if purpose := self._job.agent.purpose:
            verdicts.heed_purpose(purpose, page, outcome)
        if outcome.fate != Fate.WITHHELD and outcome.records is not None:
            page.file = download.keep() if download else None
            await self._show_and_handle(turn.host, page, outcome, response)
        self._following.add_requests(page, outcome)
        if response.ok and not download:
            await self._following.add_found(page, outcome)
        self._thrift.learn(turn.host, outcome, page)
        if self._linking:  # after thrift, to which a new image is no sign of a useful page
            self._linking.note_page(page, outcome)
        return outcome

    def _page(self, turn: Turn, queued: QueuedUrl, response: Response) -> Page:
        request = queued.request
        referrer = request.referrer if request.chain else queued.referrer
        return Page(
            response,
            request,
            turn.policy,
            self._tokens,
            queued.depth,
            referrer,
            file_name=self._following.file_name,
            markdown=self._job.markdown,
        )

    def _route_for(self, response: Response, request: Request) -> Route | None:
        """The handler that an answer goes to. A download goes only to a route that it names."""
        if request.kind == "file" and response.ok and not request.route:
            return None
        route = self._hooks.find(response.url, request)
        if route and (verdicts.is_wanted(response) or response.status in route.statuses):
            return route
        return None

    async def _show_and_handle(
        self, host: Host, page: Page, outcome: Outcome, response: Response
    ) -> None:
        request = outcome.queued.request
        route = None if self._is_plain else self._route_for(response, request)
        asks_for_browser = request.render or (route and route.render)
        renders = asks_for_browser or (self._rendered and self._rendered.match(page.url))
        if renders and response.ok and page.is_html:
            async with self._renderer().showing(page, response):
                await self._handle(host, page, route, outcome, response)
        else:
            await self._handle(host, page, route, outcome, response)
        if route and not response.ok:
            outcome.fate = Fate.DONE
            outcome.kind = ""

    async def _handle(
        self, host: Host, page: Page, route: Route | None, outcome: Outcome, response: Response
    ) -> None:
        request = outcome.queued.request
        if not page.file:
            await self._thrift.recognise(host, outcome.queued, page)
        has_fetched = False
        if self._job.extract and response.ok and not (response.unread or page.file):
            self._recording.extract(page, outcome)
        if (route or request.route) and not response.unread:
            with Call() as call:
                work = partial(self._run, route, page, outcome)
                await self._calls.guard(page, "the handler", work)
            has_fetched = call.has_fetched
        if self._hooks.tap:
            await self._hooks.tap(page)
        await self._take_records(page, outcome, response)
        if page.requests:
            self._logins.count(page, request)
        if response.ok and (page.tab or has_fetched or (page.requests and asked_by(page))):
            # It gave more than its own body holds, so a refresh must handle it even if unchanged.
            outcome.etag = outcome.modified = None

    async def _run(self, route: Route | None, page: Page, outcome: Outcome) -> None:
        self._hooks.check_route(outcome.queued.request.route)
        if route:
            result = await self._calls.call(route.handler, page)
            if result is not None and _looks_like_records(result):
                outcome.counts[RETURNED_RECORDS] = 1
        for _, request in page.requests:
            self._hooks.check_route(request.route)

    async def _take_records(self, page: Page, outcome: Outcome, response: Response) -> None:
        for name, count in page.counts.items():
            outcome.counts[COUNTER + name] = count
        if page.duplicate_of and not self._job.output.copies:
            verdicts.leave_out_copy(outcome, page.duplicate_of)
            return
        outcome.records = page.emitted
        if self._is_plain and not page.emitted and self._keeps_records and outcome.digest != GONE:
            is_read = response.ok and not (response.unread or page.file)
            content = page.fingerprint if is_read else outcome.digest or 0
            outcome.records = [self._recording.default_record(page, content)]
        elif page.file:
            outcome.download = self._recording.download_record(
                page.url, page.file, outcome.digest or 0
            )
        if self._job.output.markdown and response.ok and page.is_html and not page.file:
            outcome.document = self._recording.document(page)
        if self._hooks.on_record:
            with Call():
                await self._recording.apply_hooks(page, outcome)


def _looks_like_records(result: object) -> bool:
    """Whether a handler gave back what it should have emitted, as a Scrapy callback does."""
    if isinstance(result, (list, tuple)):
        return any(map(_looks_like_records, result))
    return (
        isinstance(result, (Mapping, msgspec.Struct))
        or dataclasses.is_dataclass(result)
        or hasattr(result, "model_dump")
        or inspect.isgenerator(result)
    )
