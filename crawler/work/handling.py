"""A final answer becomes records and links: through the browser, the job's fields and the user's handler."""

import asyncio
import logging
import zlib
from datetime import UTC, datetime
from typing import TYPE_CHECKING

from crawler.errors import LoggedOut, Retry, StateError, Transient
from crawler.job.model import Job
from crawler.job.scope import Scope
from crawler.model import urls
from crawler.model.fate import HANDLER_FAILED, LOGIN_FAILED, MISSING_FIELD, Fate
from crawler.model.outcome import GONE, Outcome
from crawler.model.patterns import Patterns
from crawler.model.queued import QueuedUrl
from crawler.model.record import Record
from crawler.model.request import Request
from crawler.model.response import HTML_TYPES, Response
from crawler.outputs.downloads import Download
from crawler.pages import links
from crawler.pages.extract import Extractor, MissingField
from crawler.pages.page import Page, encode_record
from crawler.robots import signals
from crawler.run.journal import Journal
from crawler.schedule.host import Turn
from crawler.support import clock
from crawler.support.text import printable
from crawler.work import handlers
from crawler.work.handlers import Handlers, Route
from crawler.work.logins import Logins

if TYPE_CHECKING:
    from collections.abc import Callable

    from crawler.render.browser import Renderer

MOST_LINKS = 100_000  # of one page
_SMALL_PAGE = 32_000  # bytes
_MOST_IN_STEP = 64  # their trees are in memory together
_LINK_STEP = 5000
_TRACEBACKS_SHOWN = 3
log = logging.getLogger("crawler")


class HandlerFailed(Exception):
    def __init__(self, reason: str, kind: str = HANDLER_FAILED) -> None:
        super().__init__(reason)
        self.kind = kind


class Handling:
    def __init__(
        self,
        job: Job,
        hooks: Handlers,
        extractors: list[Extractor],
        scope: Scope,
        journal: Journal,
        renderer: "Callable[[], Renderer]",
    ) -> None:
        self._extractors = extractors
        self._job, self._hooks, self._scope, self._journal, self._renderer = (
            job,
            hooks,
            scope,
            journal,
            renderer,
        )
        self._tokens = job.agent.tokens
        self._rendered = Patterns(job.render.match)
        self._keeps_records = bool(job.state or job.output.path)
        self.logins = Logins()
        self._tracebacks = self._in_step = 0

    def wants_body(self, head: Response, request: Request) -> bool:
        """Whether a body is worth downloading even if it is large."""
        if head.media_type in HTML_TYPES or request.chosen or self._job.output.warc:
            return True
        route = self._hooks.find(head.url, request)
        if route and route.patterns.match(head.url) != "*":
            return True
        textual = head.media_type.startswith("text/") or head.media_type.endswith(("json", "xml"))
        return (textual and bool(route or self._hooks.tap)) or not head.media_type

    async def read(
        self, turn: Turn, queued: QueuedUrl, response: Response, download: Download | None
    ) -> Outcome:
        request = queued.request
        referrer = request.referrer if request.chain else queued.referrer
        page = Page(response, request, turn.policy, self._tokens, queued.depth, referrer)
        if len(page.body) < _SMALL_PAGE and self._in_step < _MOST_IN_STEP and page.is_html:
            await self._parse_in_step(page)
        outcome = self._verdict(queued, response, download)
        route = (
            self._hooks.find(queued.url, request)
            if self._hooks and not (download and not request.route)
            else None
        )
        if route and not (response.ok or response.status in route.statuses):
            route = None
        if self._withholds(page):
            outcome.fate, outcome.kind = Fate.WITHHELD, "purpose refused"
            outcome.reason = f"the site refuses the use {self._job.agent.purpose}"
            outcome.digest, outcome.etag, outcome.modified = queued.digest and GONE, None, None
        elif outcome.records is not None:
            page.file = download.keep() if download else None
            if (
                response.ok
                and page.is_html
                and (request.render or (route and route.render) or self._renders(page))
            ):
                async with self._renderer().showing(page, response):
                    await self._handle(page, route, outcome, response)
            else:
                await self._handle(page, route, outcome, response)
            if route and not response.ok:
                outcome.fate, outcome.kind = Fate.DONE, ""
        if response.ok and not response.unread and not download:
            turn.host.note_body(outcome.digest or 0)
        outcome.links += [
            self._scope.admit(url, queued.depth + 1, queued.id, asked)
            for url, asked in page.requests
        ]
        if response.ok and page.is_html:
            await self._follow(page, outcome)
        return outcome

    async def _parse_in_step(self, page: Page) -> None:
        """Pages that arrive together are parsed back to back, which keeps the parser in the CPU's caches."""
        self._in_step += 1
        try:
            await asyncio.sleep(0)
            _ = page.html
            await asyncio.sleep(0)
        finally:
            self._in_step -= 1

    def _verdict(self, queued: QueuedUrl, response: Response, download: Download | None) -> Outcome:
        outcome = Outcome(queued, Fate.DONE, status=response.status, records=[])
        if response.ok:
            outcome.etag, outcome.modified = (
                response.validator("ETag"),
                response.validator("Last-Modified"),
            )
            content = (
                f"{outcome.etag} {outcome.modified}".encode() if response.unread else response.body
            )
            outcome.digest = 1 + (download.checksum if download else zlib.crc32(content))
            if response.unread:
                outcome.kind, outcome.reason = (
                    "not downloaded",
                    "it is large and not a page, and nothing asks for it",
                )
            return outcome
        outcome.fate, outcome.kind = Fate.FAILED, f"HTTP {response.status}"
        outcome.reason = f"it answered {outcome.kind}"
        if queued.digest is not None:  # an earlier visit found a page here
            if response.status in (404, 410):
                outcome.digest = GONE
            else:
                outcome.records = None  # that is no proof that it is gone, so its records stay
        return outcome

    def _withholds(self, page: Page) -> bool:
        return bool(
            self._job.agent.purpose and signals.refuses(page.usage, self._job.agent.purpose)
        )

    def _renders(self, page: Page) -> bool:
        return bool(self._rendered and self._rendered.match(page.url))

    async def _handle(
        self, page: Page, route: Route | None, outcome: Outcome, response: Response
    ) -> None:
        if self._extractors and response.ok and page.is_html:
            self._extract(page, outcome)
        if not response.unread and (route or outcome.queued.request.route):
            await self._run(route, page, outcome.queued.request)
        if self._hooks.tap:
            await self._hooks.tap(page)
        outcome.records = page.emitted
        plain = not (self._hooks or self._extractors or page.emitted)
        if plain and self._keeps_records and outcome.digest != GONE:
            outcome.records = [Record(self._default_record(page))]
        logins = [asked.login_page for _, asked in page.requests if asked.login_page]
        if not all(self.logins.allows(url, outcome.queued.request) for url in logins):
            raise HandlerFailed(
                "the site asks for the login again; check the name and the password", LOGIN_FAILED
            )
        if response.ok and (page.tab or logins or handlers.fetched.get()):
            # An unchanged answer is no proof that this page gives the same, so a refresh must handle it again.
            outcome.etag = outcome.modified = None
            outcome.digest = 1 + zlib.crc32(
                page.body
                if plain
                else page.body + "".join(r.body for r in outcome.records).encode()
            )

    def _extract(self, page: Page, outcome: Outcome) -> None:
        for extractor in self._extractors:
            if extractor.patterns.match(page.url):
                try:
                    outcome.counts |= dict.fromkeys(
                        extractor.run(page, self._job.hide_in_url(page.url)), 1
                    )
                except MissingField as error:
                    raise HandlerFailed(str(error), MISSING_FIELD) from None
                except ValueError as error:
                    raise HandlerFailed(f"{extractor.place}: {printable(str(error))}") from None

    async def _run(self, route: Route | None, page: Page, request: Request) -> None:
        seconds = self._job.limits.handler_seconds
        handlers.fetched.set([])
        try:
            async with (page.tab.budget if page.tab else clock.budget)(seconds) as timeout:
                self._hooks.check_route(request.route)
                if route:
                    await handlers.call(route.handler, page)
                for _, asked in page.requests:
                    self._hooks.check_route(asked.route)
        except (Retry, LoggedOut, StateError):
            raise
        except (Exception, SystemExit, asyncio.CancelledError) as error:
            task = asyncio.current_task()
            if isinstance(error, asyncio.CancelledError) and task and task.cancelling():
                raise
            if page.tab and (
                timeout.expired() or page.browser.is_closed() or "crash" in str(error)
            ):
                raise Transient("browser", "the tab hung or crashed") from None
            hung = (
                f"the handler took more than {seconds:g} s (limits.handler_seconds)\n"
                if timeout.expired()
                else ""
            )
            reason = self._job.hide(
                hung + handlers.traceback_of(error.__cause__ or error if hung else error)
            )
            self._tracebacks += 1
            if self._tracebacks <= _TRACEBACKS_SHOWN:
                log.warning("the handler failed on %s\n%s", self._job.hide(page.url), reason)
            raise HandlerFailed(reason) from error

    def _default_record(self, page: Page) -> str:
        hide = self._job.hide_in_url
        record = {
            "url": hide(page.url),
            "status": page.status,
            "content_type": page.content_type or None,
            "title": page.title,
            "depth": page.depth,
            "referrer": page.referrer and hide(page.referrer),
            "fetched_at": datetime.now(UTC),
            "directives": sorted(map(printable, page.directives)),
            "usage": page.usage,
        }
        if page.file:
            record["file"] = page.file.relative_to(self._job.files.folder).as_posix()
        return encode_record(record).decode()

    async def _follow(self, page: Page, outcome: Outcome) -> None:
        scope, queued = self._scope, outcome.queued
        if "nofollow" in page.directives:
            outcome.reason = (
                outcome.reason or "its links were not followed, because it says nofollow"
            )
            return
        references = page.references if self._job.scope.follow_links else []
        if scope.files:
            found = (
                urls.resolve(each, page.base_url)
                for each in page.references + links.embedded(page.html)
            )
            references += [url for url in found if url and scope.files.match(url)]
        if len(references) > MOST_LINKS:
            outcome.kind = "too many links"
            outcome.reason = (
                f"it has {len(references):,} links, of which the first {MOST_LINKS:,} were taken"
            )
            del references[MOST_LINKS:]
        while len(references) > _LINK_STEP:  # in steps, so that other hosts get their turns
            self._journal.add_links(
                scope.admit_found(references[:_LINK_STEP], page.base_url, queued)
            )
            del references[:_LINK_STEP]
            await self._journal.committed()
        outcome.links += scope.admit_found(references, page.base_url, queued)
