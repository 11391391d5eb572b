"""One attempt at one queued URL: a hop, and what its answer means for the URL's fate."""

import asyncio
import logging
from contextlib import ExitStack
from tempfile import SpooledTemporaryFile
from typing import IO

from msgspec.structs import replace

from crawler import clock, handlers, urls
from crawler.client import MOST_HOPS, Client, redirected
from crawler.errors import FetchError, LoggedOut, Moved, Refused, Retry, Stale, Transient, Unreachable
from crawler.handlers import Failure, Handlers
from crawler.host import Host, Turn
from crawler.job.model import Job
from crawler.journal import Journal
from crawler.logins import check_session
from crawler.net.response import HTML_TYPES, SMALL_ONLY, Intake, Response
from crawler.outputs.downloads import Download, place_of
from crawler.pages import sitemaps
from crawler.reader import HandlerFailed, Reader
from crawler.request import GONE, LOGIN_FAILED, PLAIN, Fate, Outcome, Plan, Request
from crawler.robots.cache import Rules
from crawler.scope import Scope
from crawler.text import counted

_SITEMAP_STEP = 5000
_FILE_PATIENCE = 20  # times network.timeout, for a download or a sitemap
log = logging.getLogger("crawler")


class _Body:
    """Decides, once the headers have come, where a request's body goes and how much of it is wanted."""

    def __init__(self, job: Job, reader: Reader, request: Request, cleanup: ExitStack) -> None:
        self._job, self._reader, self._request, self._cleanup = job, reader, request, cleanup
        self.download: Download | None = None
        self.spool: IO[bytes] | None = None

    def choose(self, head: Response) -> Intake:
        plan, limits = self._request.plan, self._job.limits
        if not head.ok:
            return SMALL_ONLY
        if plan.kind == "file":
            self.download = self._cleanup.enter_context(Download(self._job.files.folder, head.url, plan))
            return Intake(limits.file_bytes, sink=self.download.write, patience=_FILE_PATIENCE)
        is_seed = self._request.depth == 0 and not plan.routed
        if plan.kind == "sitemap" or (is_seed and _may_be_sitemap(head)):
            self.spool = self._cleanup.enter_context(SpooledTemporaryFile(200_000))  # noqa: SIM115
            return Intake(
                sitemaps.MOST_BYTES, sink=self.spool.write, patience=_FILE_PATIENCE if plan.kind == "sitemap" else 1
            )
        return Intake(limits.body_bytes) if self._reader.wants_body(head, plan) else SMALL_ONLY


def _may_be_sitemap(head: Response) -> bool:
    if head.media_type in HTML_TYPES:  # as a script that writes a sitemap sends by default
        return "sitemap" in urls.target_of(head.url).lower() or head.url.endswith(".xml")
    return not head.media_type or head.media_type.endswith(("xml", "gzip", "plain", "octet-stream"))


class Worker:
    def __init__(
        self, job: Job, hooks: Handlers, client: Client, reader: Reader, scope: Scope, journal: Journal
    ) -> None:
        self._job, self._hooks, self._client, self._reader = job, hooks, client, reader
        self._scope, self._journal = scope, journal
        self._one_sitemap = asyncio.Lock()  # at a time, which bounds memory

    def settle_unsent(self, host: Host, request: Request, rules: Rules) -> Outcome | None:
        """The outcome of a URL that passed the gate and still is not to be requested."""
        plan = request.plan
        if plan.kind == "survey":
            named = [urls.resolve(sitemap, request.url) for sitemap in rules.sitemaps or ["/sitemap.xml"]]
            listing = Plan(kind="sitemap", chain=(request.url,))
            found = [self._scope.admit(url, 0, request.id, listing) for url in named if url]
            return Outcome(request, Fate.SITEMAP, reason=f"it gives {counted(len(found), 'sitemap')}", links=found)
        if request.sent:
            reason = f"an earlier run may have sent this {plan.method}; `crawler retry` sends it again"
            return Outcome(request, Fate.FAILED, "not sent again", reason)
        automatic = request.depth > 0 and plan.kind == "page" and not plan.chosen
        if automatic and host.jar and host.jar.logged_in and not self._scope.include.match(request.url):
            reason = "while logged in, only links that scope.include or a handler names are followed"
            return Outcome(request, Fate.SKIPPED, "logged in", reason)
        return None

    async def visit(self, turn: Turn, request: Request) -> Outcome:
        plan = request.plan
        if not plan.repeatable:
            self._journal.batch.sending.append(request.id)
            await self._journal.committed()
        if plan.method == "GET" and (request.etag or request.modified) and not self._is_lost_file(request):
            conditions = {"If-None-Match": request.etag, "If-Modified-Since": request.modified}
            plan = replace(plan, headers=plan.headers | {name: value for name, value in conditions.items() if value})
        response = None
        with ExitStack() as cleanup:
            body = _Body(self._job, self._reader, request, cleanup)
            try:
                response = await self._client.send(turn, request.url, plan, body.choose, request.attempts > 0)
                outcome = await self._answered(turn, request, response, body)
                if outcome.fate == Fate.FAILED:
                    await self._tell(outcome, None)
            except (FetchError, Retry, HandlerFailed) as error:
                outcome = await self._failed(request, error)
                self._mind_the_login(turn.host, outcome, error)
            # Also when the handler failed: that is the page that its author will want to replay.
            if response and outcome.fate != Fate.QUEUED and self._client.archivist:
                if body.spool:
                    body.spool.seek(0)
                    response.body = body.spool.read()
                outcome.capture = self._client.archivist.capture(response, request.plan)
        return outcome

    def _is_lost_file(self, request: Request) -> bool:
        return request.plan.kind == "file" and not place_of(self._job.files.folder, request.url, request.plan).exists()

    async def _answered(self, turn: Turn, request: Request, response: Response, body: _Body) -> Outcome:
        status = response.status
        if response.is_redirect:
            return self._redirected(turn, request, response)
        if status == 304 and (request.etag or request.modified):
            same = Outcome(request, Fate.DONE, reason="not modified", status=status, digest=request.digest)
            same.etag, same.modified = request.etag, request.modified
            return same
        if response.worth_retrying and (again := self._again(request, f"HTTP {status}")):
            return again
        if body.spool:
            body.spool.seek(0)
            if request.plan.kind == "sitemap" or sitemaps.is_sitemap(body.spool):
                return await self._read_sitemap(request, response, body.spool)
            if response.size > self._job.limits.body_bytes:
                response.unread = True
            else:
                response.body = body.spool.read()
        if request.plan.kind == "sitemap":
            return Outcome(request, Fate.SITEMAP, f"HTTP {status}", f"the sitemap answered HTTP {status}", status)
        try:
            return await self._reader.read(turn, request, response, body.download)
        except Moved as moved:
            return self._redirected(turn, request, response, moved.url)

    def _redirected(self, turn: Turn, request: Request, response: Response, target: str | None = None) -> Outcome:
        target, plan = redirected(response, request.plan, target)
        if not (request.plan.login and request.digest is None):  # a login's own hops may lead anywhere
            check_session(request.url, target, turn.host.jar)
        if not request.plan.chain:
            plan = replace(plan, referrer=request.referrer)
        links = [self._scope.admit(target, request.depth, request.id, plan)]
        outcome = Outcome(request, Fate.REDIRECTED, "", f"it redirects to {target}", response.status, links=links)
        outcome.records, outcome.digest = [], request.digest and GONE
        if request.depth == 0 and plan.kind != "sitemap":
            outcome.moved_to = links[0].host
            if self._job.scope.sitemaps:
                links.append(self._scope.survey(urls.origin_of(target)))
        return outcome

    async def _read_sitemap(self, request: Request, response: Response, file: IO[bytes]) -> Outcome:
        """Its URLs are committed in steps, ahead of its own fate. A crash in between only repeats the work."""
        outcome = Outcome(request, Fate.SITEMAP, status=response.status)
        listing = Plan(kind="sitemap", chain=(*request.plan.chain, request.url))
        count = 0
        async with self._one_sitemap:
            try:
                for count, entry in enumerate(sitemaps.read(file), 1):
                    if entry.is_sitemap and len(listing.chain) > MOST_HOPS:
                        raise FetchError("bad sitemap", f"indexes are nested more than {MOST_HOPS} deep")
                    if url := urls.resolve(entry.url, request.url):
                        depth, plan = (request.depth, listing) if entry.is_sitemap else (request.depth + 1, PLAIN)
                        self._journal.batch.links.append(self._scope.admit(url, depth, request.id, plan))
                    if count % _SITEMAP_STEP == 0:
                        await self._journal.committed()
                outcome.reason = f"it lists {counted(count, 'URL')}"
            except FetchError as error:
                outcome.kind, outcome.reason = error.kind, f"{error} (after {counted(count, 'URL')})"
        return outcome

    def _again(self, request: Request, reason: str, asked: bool = False) -> Outcome | None:
        """A retry goes back through the frontier, behind the host's untried URLs."""
        backoff = self._client.backoff
        if request.attempts >= backoff.retries or not (request.plan.repeatable or asked):
            return None
        not_before = clock.now() + backoff.after(request.attempts + 1)
        return Outcome(request, Fate.QUEUED, reason=reason, attempted=True, not_before=not_before)

    async def _failed(self, request: Request, error: FetchError | Retry | HandlerFailed) -> Outcome:
        reason = self._job.hide(str(error))
        if isinstance(error, Unreachable) or (isinstance(error, Stale) and request.plan.repeatable):
            return Outcome(request, Fate.QUEUED, reason=reason)  # not this URL's fault, so it costs it no attempt
        if isinstance(error, Refused):
            return Outcome(request, Fate.REFUSED, error.kind, reason)
        kind = "retries used up" if isinstance(error, Retry) else error.kind
        if isinstance(error, Retry):
            reason = f"the handler asked for a retry: {reason}".removesuffix(": ")
        if isinstance(error, (Transient, Retry)) and (again := self._again(request, reason, isinstance(error, Retry))):
            return again
        outcome = Outcome(request, Fate.SITEMAP if request.plan.kind == "sitemap" else Fate.FAILED, kind, reason)
        await self._tell(outcome, error.__cause__ or error)
        return outcome

    def _mind_the_login(self, host: Host, outcome: Outcome, error: Exception) -> None:
        if outcome.kind == LOGIN_FAILED:
            host.park("the login failed")
        elif isinstance(error, LoggedOut):
            login_takes = max(self._client.backoff.first, 4 * host.pace.gap)
            if self._reader.logins.renews(outcome.request.url, error.login_page, clock.now(), login_takes):
                outcome.revisit = error.login_page

    async def _tell(self, outcome: Outcome, error: BaseException | None) -> None:
        url = self._job.hide(outcome.request.url)
        log.info("%s failed: %s", url, outcome.reason)
        for hook in self._hooks.on_error:
            try:
                async with clock.budget(self._job.limits.handler_seconds):
                    handlers.fetched.set([])
                    await handlers.call(hook, Failure(outcome.request.url, outcome.kind, outcome.reason, error))
            except Exception as hook_error:
                log.warning("the error hook failed for %s: %s", url, self._job.hide(repr(hook_error)))
