"""One attempt at one queued URL: a hop, and what its answer means for the URL's fate."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from msgspec.structs import replace

from crawler.errors import FetchError, Moved, Retry
from crawler.fetch.client import Client
from crawler.fetch.cookies import Jar
from crawler.job.model import Job
from crawler.job.scope import Scope
from crawler.model.fate import PURPOSE_REFUSED, Fate
from crawler.model.listing import LISTING
from crawler.model.outcome import Outcome
from crawler.model.queued import QueuedUrl
from crawler.model.request import Request
from crawler.model.response import Response
from crawler.outputs.downloads import is_kept
from crawler.pages.page import Page
from crawler.schedule.host import Host
from crawler.schedule.robots_cache import Rules
from crawler.schedule.turns import Turn
from crawler.work import logins, sitemaps, updating
from crawler.work.archive import Archive
from crawler.work.arrival import Arrival
from crawler.work.bodies import Bodies, Body
from crawler.work.calls import Calls, HandlerFailed
from crawler.work.failures import Failures
from crawler.work.fetching import Fetching
from crawler.work.following import Following
from crawler.work.handlers import Handlers
from crawler.work.handling import Handling
from crawler.work.journal import Journal
from crawler.work.recording import Recording, extractors_of
from crawler.work.room import Room
from crawler.work.thrift import Thrift

if TYPE_CHECKING:
    from crawler.render.browser import Renderer
    from crawler.work.linking import Linking

# Bytes of bodies that are being handled. With its tree and its text, a page takes ten times that.
MOST_IN_HAND = 10_000_000
_MOST_UNCOMMITTED = 4_000_000
_LARGE = 100_000


def _weight_of(outcome: Outcome) -> int:
    records = [*(outcome.records or ()), outcome.document]
    return len(outcome.capture or b"") + sum(len(record.body) for record in records if record)


def _linking_of(job: Job, scope: Scope, journal: Journal) -> "Linking | None":
    if not (job.scope.requisites or job.scope.check_external or job.output.links):
        return None
    from crawler.work.linking import Linking

    return Linking(job, scope, journal)


class Worker:
    """Makes attempts, any number at once. It builds the other parts of this package.

    `browser` is called only when a page needs one. `jar_of` gives a host's cookies.
    """

    def __init__(
        self,
        job: Job,
        hooks: Handlers,
        client: Client,
        archive: Archive,
        scope: Scope,
        journal: Journal,
        browser: "Callable[[], Renderer]",
        jar_of: Callable[[str], Jar | None],
    ) -> None:
        self._job = job
        self._client = client
        self._archive = archive
        self._scope = scope
        self._journal = journal
        self._bodies = Bodies()
        self._room = Room(MOST_IN_HAND)
        self._uncommitted = 0  # at most this many bytes of large outcomes are not yet stored
        self._logins = logins.Logins(job.network.retry_delay)
        self._following = following = Following(job, scope, journal)
        self._linking = linking = _linking_of(job, scope, journal)
        self._sitemaps = sitemaps.Sitemaps(job, scope, journal, linking)
        calls = Calls(job)
        self._failures = Failures(job, hooks, calls)
        extractors = extractors_of(job)
        recording = Recording(job, extractors, hooks.on_record, calls)
        self._thrift = thrift = Thrift(job, hooks, extractors, scope, journal)
        self._handling = Handling(
            job, hooks, calls, recording, following, linking, self._logins, thrift, browser
        )
        self._fetching = Fetching(job, client, archive, self._bodies, following, browser, jar_of)

    def settle_unsent(self, host: Host, queued: QueuedUrl, rules: Rules) -> Outcome | None:
        """The outcome of a URL that passed the gate and still is not to be requested."""
        request = queued.request
        if request.kind == "survey":
            return self._sitemaps.survey(queued, list(rules.sitemaps))
        if request.kind == "sitemap":
            return self._sitemaps.skip_if_unwanted(queued)
        if queued.sent:
            reason = (
                f"an earlier run may have sent this {request.method}; "
                "`crawler retry` sends it again"
            )
            return Outcome(queued, Fate.FAILED, "not sent again", reason)
        unasked = logins.skip_if_unasked(queued, host.jar, self._scope.include)
        return unasked or self._thrift.settle_unsent(host, queued)

    async def visit(self, turn: Turn, queued: QueuedUrl) -> Outcome:
        """Spend a turn on a URL. Only an error that must end the run is raised."""
        request = queued.request
        if not request.repeatable:
            self._journal.note_sending(queued)
            await self._journal.committed()
        if queued.etag or queued.modified:
            request = self._conditional(queued)
        body = Body(self._bodies)
        arrival = Arrival(self._job, self._handling, self._following, self._linking, queued, body)
        try:
            retried = queued.attempts > 0
            response = await self._client.send(turn, queued.url, request, arrival.choose, retried)
            outcome = await self._answered(turn, queued, response, arrival)
        except FetchError as error:
            outcome = await self._failed(turn, queued, error)
            if self._archive.wants(request) and outcome.fate != Fate.QUEUED:
                outcome.capture = await self._capture(request, arrival, error)
        finally:
            arrival.clear()
        if self._linking:
            self._linking.note_answer(outcome, arrival.head)
        return outcome

    async def fetch(self, url: str, request: Request) -> Page:
        """A request that the caller waits for."""
        return await self._fetching.fetch(url, request)

    async def tell_of(self, failure: Outcome) -> None:
        """Run the error hooks for a URL that has failed with no attempt, as on a dead name."""
        await self._failures.tell(failure)

    def _conditional(self, queued: QueuedUrl) -> Request:
        """The URL's request, asking for the body only if it has changed."""
        request = queued.request
        if request.method != "GET":
            return request
        if request.kind == "file" and not is_kept(
            self._following.file_path(queued.url, request), request
        ):
            return request
        headers = dict(request.headers)
        if queued.etag:
            headers["If-None-Match"] = queued.etag
        if queued.modified:
            headers["If-Modified-Since"] = queued.modified
        return replace(request, headers=headers)

    async def _answered(
        self, turn: Turn, queued: QueuedUrl, response: Response, arrival: Arrival
    ) -> Outcome:
        """Decide on an answer, once there is room for its body in memory."""
        weight = 0 if arrival.download or response.unread else response.size
        await self._room.enter(weight)
        try:
            if self._uncommitted > _MOST_UNCOMMITTED:
                await self._wait_for_the_store()
            # A download is archived first, since its handler may move or change the file.
            capture = await self._capture(queued.request, arrival) if arrival.download else None
            try:
                outcome = await self._decide(turn, queued, response, arrival)
                if outcome.fate == Fate.FAILED:
                    await self._failures.tell(outcome)
            except (FetchError, Retry, HandlerFailed) as error:
                outcome = await self._failed(turn, queued, error)
            # Also when the handler failed: that is the page that its author will want to replay.
            may_keep = outcome.fate != Fate.QUEUED and outcome.kind != PURPOSE_REFUSED
            if may_keep and self._archive.wants(queued.request):
                outcome.capture = capture or await self._capture(queued.request, arrival)
            if weight > _LARGE or capture:
                self._uncommitted += _weight_of(outcome)
            return outcome
        finally:
            self._room.leave(weight)

    async def _capture(
        self, request: Request, arrival: Arrival, error: FetchError | None = None
    ) -> bytes | None:
        """An answer for the WARC file, with as much of its body as has come."""
        response = arrival.head
        if response is None:
            return None
        if arrival.download:
            return await self._archive.capture_file(response, request, arrival.download.part, error)
        response.body = response.body or arrival.body.take()
        return self._archive.capture(response, request, error)

    async def _wait_for_the_store(self) -> None:
        """Waiting pages would otherwise give large records faster than those are stored."""
        waited_for = self._uncommitted
        await self._journal.committed()
        self._uncommitted = max(0, self._uncommitted - waited_for)

    async def _decide(
        self, turn: Turn, queued: QueuedUrl, response: Response, arrival: Arrival
    ) -> Outcome:
        request = queued.request
        status = response.status
        if response.is_redirect and request.redirects:
            return self._redirected(turn.host, queued, response)
        if self._linking and self._linking.takes(queued, response):
            response.body = arrival.body.take()
            again = self._failures.again(queued, response, f"HTTP {status}")
            return again or self._linking.settle(queued, response)
        if status == 304 and (queued.etag or queued.modified):
            if queued.digest == LISTING:
                return updating.unread(queued, status)
            return self._handling.unchanged(turn, queued, response)
        if not response.ok:
            if again := self._failures.again(queued, response, f"HTTP {status}"):
                return again
            if request.kind == "sitemap":
                return updating.unread(queued, status)
        if request.kind == "sitemap":
            return await self._sitemaps.read(queued, response, arrival.body)
        if arrival.may_be_listing:
            return await self._read_seed(turn, queued, response, arrival)
        return await self._read_page(turn, queued, response, arrival)

    async def _read_seed(
        self, turn: Turn, queued: QueuedUrl, response: Response, arrival: Arrival
    ) -> Outcome:
        """A seed that lists URLs has them queued. It is a page as well, if the job takes it."""
        response.unread = response.size > self._job.limits.body_bytes
        if not sitemaps.is_listing(arrival.body):
            return await self._read_page(turn, queued, response, arrival)
        listing = await self._sitemaps.read(queued, response, arrival.body)
        # A handler for every page is meant for a feed too, but not for the sitemap that lists them.
        outright = not sitemaps.is_feed(arrival.body)
        if not self._handling.takes(queued.url, queued.request, outright):
            response.unread = False
            return listing
        outcome = await self._read_page(turn, queued, response, arrival)
        outcome.listing = listing.listing
        if listing.kind and outcome.fate == Fate.DONE:
            outcome.kind = listing.kind
            outcome.reason = listing.reason
        return outcome

    async def _read_page(
        self, turn: Turn, queued: QueuedUrl, response: Response, arrival: Arrival
    ) -> Outcome:
        if not response.unread:
            response.body = arrival.body.take()
        try:
            return await self._handling.read(turn, queued, response, arrival.download)
        except Moved as moved:
            return self._redirected(turn.host, queued, response, moved.url)

    def _redirected(
        self, host: Host, queued: QueuedUrl, response: Response, target: str | None = None
    ) -> Outcome:
        outcome = self._following.redirect(queued, response, host.jar, target)
        self._thrift.learn(host, outcome, None)
        return outcome

    async def _failed(
        self, turn: Turn, queued: QueuedUrl, error: FetchError | Retry | HandlerFailed
    ) -> Outcome:
        outcome = await self._failures.of_error(queued, error)
        self._logins.after_failure(turn.host, outcome, error)
        return outcome
