"""One attempt at one queued URL: a hop, and what its answer means for the URL's fate."""

import asyncio
import logging
from contextlib import ExitStack
from tempfile import SpooledTemporaryFile
from typing import IO

from msgspec.structs import replace

from crawler.errors import (
    FetchError,
    LoggedOut,
    Moved,
    Refused,
    Retry,
    Unreachable,
)
from crawler.fetch.client import Client
from crawler.job.model import Job
from crawler.job.scope import Scope
from crawler.model import urls
from crawler.model.fate import LOGIN_FAILED, Fate
from crawler.model.outcome import GONE, Outcome
from crawler.model.queued import QueuedUrl
from crawler.model.redirects import MOST_HOPS, redirected
from crawler.model.request import PLAIN, Request
from crawler.model.response import HTML_TYPES, SMALL_ONLY, Intake, Response
from crawler.model.retry import Retries
from crawler.outputs.downloads import Download, place_of
from crawler.pages import sitemaps
from crawler.run.journal import Journal
from crawler.schedule.host import Host
from crawler.schedule.robots_cache import Rules
from crawler.schedule.turns import Turn
from crawler.support import clock
from crawler.support.text import counted
from crawler.work import handlers
from crawler.work.archive import Archive
from crawler.work.handlers import Failure, Handlers
from crawler.work.handling import HandlerFailed, Handling
from crawler.work.logins import check_session

_SITEMAP_STEP = 5000
_FILE_PATIENCE = 20  # times network.timeout, for a download or a sitemap
log = logging.getLogger("crawler")


class _Body:
    """Decides, once the headers have come, where a request's body goes and how much of it is wanted."""

    def __init__(self, job: Job, handling: Handling, queued: QueuedUrl, cleanup: ExitStack) -> None:
        self._job, self._handling, self._queued, self._cleanup = job, handling, queued, cleanup
        self.download: Download | None = None
        self.spool: IO[bytes] | None = None

    def choose(self, head: Response) -> Intake:
        request, limits = self._queued.request, self._job.limits
        if not head.ok:
            return SMALL_ONLY
        if request.kind == "file":
            self.download = self._cleanup.enter_context(
                Download(self._job.files.folder, head.url, request)
            )
            return Intake(limits.file_bytes, sink=self.download.write, patience=_FILE_PATIENCE)
        is_seed = self._queued.depth == 0 and not request.routed
        if request.kind == "sitemap" or (is_seed and _may_be_sitemap(head)):
            self.spool = self._cleanup.enter_context(SpooledTemporaryFile(200_000))  # noqa: SIM115
            return Intake(
                sitemaps.MOST_BYTES,
                sink=self.spool.write,
                patience=_FILE_PATIENCE if request.kind == "sitemap" else 1,
            )
        return Intake(limits.body_bytes) if self._handling.wants_body(head, request) else SMALL_ONLY


def _may_be_sitemap(head: Response) -> bool:
    if head.media_type in HTML_TYPES:  # as a script that writes a sitemap sends by default
        return "sitemap" in urls.target_of(head.url).lower() or head.url.endswith(".xml")
    return not head.media_type or head.media_type.endswith(("xml", "gzip", "plain", "octet-stream"))


class Worker:
    def __init__(
        self,
        job: Job,
        hooks: Handlers,
        client: Client,
        archive: Archive,
        handling: Handling,
        scope: Scope,
        journal: Journal,
    ) -> None:
        self._job, self._hooks, self._client, self._handling = job, hooks, client, handling
        self._scope, self._journal = scope, journal
        self._archive = archive
        self._retries = Retries(job.network.retry_delay, job.network.retries)
        self._one_sitemap = asyncio.Lock()  # at a time, which bounds memory

    def settle_unsent(self, host: Host, queued: QueuedUrl, rules: Rules) -> Outcome | None:
        """The outcome of a URL that passed the gate and still is not to be requested."""
        request = queued.request
        if request.kind == "survey":
            named = [
                urls.resolve(sitemap, queued.url) for sitemap in rules.sitemaps or ["/sitemap.xml"]
            ]
            listing = Request(kind="sitemap", chain=(queued.url,))
            found = [self._scope.admit(url, 0, queued.id, listing) for url in named if url]
            return Outcome(
                queued,
                Fate.SITEMAP,
                reason=f"it gives {counted(len(found), 'sitemap')}",
                links=found,
            )
        if queued.sent:
            reason = f"an earlier run may have sent this {request.method}; `crawler retry` sends it again"
            return Outcome(queued, Fate.FAILED, "not sent again", reason)
        automatic = queued.depth > 0 and request.kind == "page" and not request.chosen
        if (
            automatic
            and host.jar
            and host.jar.logged_in
            and not self._scope.include.match(queued.url)
        ):
            reason = (
                "while logged in, only links that scope.include or a handler names are followed"
            )
            return Outcome(queued, Fate.SKIPPED, "logged in", reason)
        return None

    async def visit(self, turn: Turn, queued: QueuedUrl) -> Outcome:
        request = queued.request
        if not request.repeatable:
            self._journal.note_sending(queued)
            await self._journal.committed()
        if (
            request.method == "GET"
            and (queued.etag or queued.modified)
            and not self._is_lost_file(queued)
        ):
            conditions = {"If-None-Match": queued.etag, "If-Modified-Since": queued.modified}
            request = replace(
                request,
                headers=request.headers
                | {name: value for name, value in conditions.items() if value},
            )
        response = None
        with ExitStack() as cleanup:
            body = _Body(self._job, self._handling, queued, cleanup)
            try:
                response = await self._client.send(
                    turn, queued.url, request, body.choose, queued.attempts > 0
                )
                outcome = await self._answered(turn, queued, response, body)
                if outcome.fate == Fate.FAILED:
                    await self._tell(outcome, None)
            except (FetchError, Retry, HandlerFailed) as error:
                outcome = await self._failed(queued, error)
                self._mind_the_login(turn.host, outcome, error)
            # Also when the handler failed: that is the page that its author will want to replay.
            if response and outcome.fate != Fate.QUEUED and self._archive.archivist:
                if body.spool:
                    body.spool.seek(0)
                    response.body = body.spool.read()
                outcome.capture = self._archive.archivist.capture(response, queued.request)
        return outcome

    def _is_lost_file(self, queued: QueuedUrl) -> bool:
        return (
            queued.request.kind == "file"
            and not place_of(self._job.files.folder, queued.url, queued.request).exists()
        )

    async def _answered(
        self, turn: Turn, queued: QueuedUrl, response: Response, body: _Body
    ) -> Outcome:
        status = response.status
        if response.is_redirect:
            return self._redirected(turn, queued, response)
        if status == 304 and (queued.etag or queued.modified):
            same = Outcome(
                queued, Fate.DONE, reason="not modified", status=status, digest=queued.digest
            )
            same.etag, same.modified = queued.etag, queued.modified
            return same
        if again := self._again(queued, response, f"HTTP {status}"):
            return again
        if body.spool:
            body.spool.seek(0)
            if queued.request.kind == "sitemap" or sitemaps.is_sitemap(body.spool):
                return await self._read_sitemap(queued, response, body.spool)
            if response.size > self._job.limits.body_bytes:
                response.unread = True
            else:
                response.body = body.spool.read()
        if queued.request.kind == "sitemap":
            return Outcome(
                queued,
                Fate.SITEMAP,
                f"HTTP {status}",
                f"the sitemap answered HTTP {status}",
                status,
            )
        try:
            return await self._handling.read(turn, queued, response, body.download)
        except Moved as moved:
            return self._redirected(turn, queued, response, moved.url)

    def _redirected(
        self, turn: Turn, queued: QueuedUrl, response: Response, target: str | None = None
    ) -> Outcome:
        target, request = redirected(response, queued.request, target)
        if not (
            queued.request.login and queued.digest is None
        ):  # a login's own hops may lead anywhere
            check_session(queued.url, target, turn.host.jar)
        if not queued.request.chain:
            request = replace(request, referrer=queued.referrer)
        links = [self._scope.admit(target, queued.depth, queued.id, request)]
        outcome = Outcome(
            queued, Fate.REDIRECTED, "", f"it redirects to {target}", response.status, links=links
        )
        outcome.records, outcome.digest = [], queued.digest and GONE
        if queued.depth == 0 and request.kind != "sitemap":
            outcome.moved_to = links[0].host
            if self._job.scope.sitemaps:
                links.append(self._scope.survey(urls.origin_of(target)))
        return outcome

    async def _read_sitemap(
        self, queued: QueuedUrl, response: Response, file: IO[bytes]
    ) -> Outcome:
        """Its URLs are committed in steps, ahead of its own fate. A crash in between only repeats the work."""
        outcome = Outcome(queued, Fate.SITEMAP, status=response.status)
        listing = Request(kind="sitemap", chain=(*queued.request.chain, queued.url))
        count = 0
        async with self._one_sitemap:
            try:
                for count, entry in enumerate(sitemaps.read(file), 1):
                    if entry.is_sitemap and len(listing.chain) > MOST_HOPS:
                        raise FetchError(
                            "bad sitemap", f"indexes are nested more than {MOST_HOPS} deep"
                        )
                    if url := urls.resolve(entry.url, queued.url):
                        depth, request = (
                            (queued.depth, listing)
                            if entry.is_sitemap
                            else (queued.depth + 1, PLAIN)
                        )
                        self._journal.add_links([self._scope.admit(url, depth, queued.id, request)])
                    if count % _SITEMAP_STEP == 0:
                        await self._journal.committed()
                outcome.reason = f"it lists {counted(count, 'URL')}"
            except FetchError as error:
                outcome.kind, outcome.reason = (
                    error.kind,
                    f"{error} (after {counted(count, 'URL')})",
                )
        return outcome

    def _again(
        self, queued: QueuedUrl, answer: Response | Exception, reason: str
    ) -> Outcome | None:
        """A retry goes back through the frontier, behind the host's untried URLs."""
        again = self._retries.decide(answer, queued.attempts, queued.request.repeatable)
        if again is None:
            return None
        not_before = clock.now() + again.wait
        return Outcome(
            queued, Fate.QUEUED, reason=reason, attempted=again.counts, not_before=not_before
        )

    async def _failed(
        self, queued: QueuedUrl, error: FetchError | Retry | HandlerFailed
    ) -> Outcome:
        reason = self._job.hide(str(error))
        if isinstance(error, Unreachable):
            return Outcome(
                queued, Fate.QUEUED, reason=reason
            )  # not this URL's fault, so it costs it no attempt
        if isinstance(error, Refused):
            return Outcome(queued, Fate.REFUSED, error.kind, reason)
        kind = "retries used up" if isinstance(error, Retry) else error.kind
        if isinstance(error, Retry):
            reason = f"the handler asked for a retry: {reason}".removesuffix(": ")
        if again := self._again(queued, error, reason):
            return again
        outcome = Outcome(
            queued, Fate.SITEMAP if queued.request.kind == "sitemap" else Fate.FAILED, kind, reason
        )
        await self._tell(outcome, error.__cause__ or error)
        return outcome

    def _mind_the_login(self, host: Host, outcome: Outcome, error: Exception) -> None:
        if outcome.kind == LOGIN_FAILED:
            host.park("the login failed")
        elif isinstance(error, LoggedOut):
            login_takes = max(self._retries.first_wait, 4 * host.pace.gap)
            if self._handling.logins.renews(
                outcome.queued.url, error.login_page, clock.now(), login_takes
            ):
                outcome.revisit = error.login_page

    async def _tell(self, outcome: Outcome, error: BaseException | None) -> None:
        url = self._job.hide(outcome.queued.url)
        log.info("%s failed: %s", url, outcome.reason)
        for hook in self._hooks.on_error:
            try:
                async with clock.budget(self._job.limits.handler_seconds):
                    handlers.fetched.set([])
                    await handlers.call(
                        hook, Failure(outcome.queued.url, outcome.kind, outcome.reason, error)
                    )
            except Exception as hook_error:
                log.warning(
                    "the error hook failed for %s: %s", url, self._job.hide(repr(hook_error))
                )
