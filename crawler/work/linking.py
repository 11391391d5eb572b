"""What a job takes from a page beside its links to follow: requisites, checks, the table of links.

A requisite is a style, script, image or font. A check is a link to another host, which is asked
for once. Both are queued as any URL is, and neither is a page: no handler sees it, and it gives no
record. A job that asks for none of this has no `Linking`.
"""

import zlib
from collections.abc import Iterable

from msgspec.structs import replace

from crawler.job.model import Job
from crawler.job.scope import LONGEST_URL, Scope
from crawler.model import urls
from crawler.model.fate import MISSING, Fate
from crawler.model.outcome import GONE, Outcome
from crawler.model.queued import Link, QueuedUrl
from crawler.model.request import Request
from crawler.model.response import HTML_TYPES, SMALL_ONLY, Intake, Response
from crawler.outputs.downloads import FILE_PATIENCE
from crawler.pages.page import Page
from crawler.store import links
from crawler.store.links import Found, Written
from crawler.support.text import printable
from crawler.work.following import capped
from crawler.work.journal import Journal

MOST_NESTED = 10  # style sheets that import each other, which a server could make up for ever
_STEP = 5000  # entries of a sitemap in memory at once
_CHECK = Request(kind="check", archive=False)
_UNWANTED = Intake(64_000, "skip")  # a small body is read, so that its connection can be kept


class Linking:
    """Settles the answers that it `takes`, and adds to the outcomes of all the others."""

    def __init__(self, job: Job, scope: Scope, journal: Journal) -> None:
        self._job = job
        self._scope = scope
        self._journal = journal

    # Requisites and checks

    def takes(self, queued: QueuedUrl, head: Response) -> bool:
        """Whether an answer is for `settle`. It is not if a page has passed for a requisite."""
        request = queued.request
        if request.kind != "requisite":
            return request.kind == "check"
        if not (head.ok and head.media_type in HTML_TYPES and self._job.scope.follow_links):
            return True
        as_page = self._scope.admit(queued.url, queued.depth, None)
        is_at_home = as_page.any_host or as_page.host == urls.host_of(request.source or queued.url)
        return not (is_at_home and as_page.fate == Fate.QUEUED)

    def intake(self, queued: QueuedUrl, head: Response) -> Intake:
        """How much of the body to take, for an answer that it `takes`."""
        is_wanted = self._job.output.warc or head.media_type == "text/css"
        if queued.request.kind == "requisite" and is_wanted:
            whole = Intake(self._job.limits.body_bytes, patience=FILE_PATIENCE)
            return whole if head.ok else SMALL_ONLY
        return _UNWANTED

    def settle(self, queued: QueuedUrl, response: Response) -> Outcome:
        """The outcome of a final answer that it `takes`."""
        status = response.status
        is_check = queued.request.kind == "check"
        outcome = Outcome(queued, Fate.CHECKED if is_check else Fate.REQUISITE, status=status)
        if status == 304:
            outcome.reason = "not modified"
        elif not response.ok:
            outcome.fate = Fate.CHECKED if is_check else Fate.FAILED
            outcome.kind = f"HTTP {status}"
            outcome.reason = f"it answered {outcome.kind}"
            if status in MISSING:
                outcome.digest = queued.digest and GONE
                outcome.records = []
        elif not is_check:
            outcome.etag = response.validator("ETag")
            outcome.modified = response.validator("Last-Modified")
            outcome.digest = 1 + zlib.crc32(response.body)
            outcome.records = []
            if response.media_type == "text/css":
                self._note_links(Page(response), outcome)
        return outcome

    # Pages, redirects and sitemaps

    def note_page(self, page: Page, outcome: Outcome) -> None:
        """Add to the outcome of a page that has been read."""
        queued = outcome.queued
        if queued.request.kind == "requisite":
            outcome.etag = outcome.modified = None  # a 304 would not show that it is a page
        has_links = page.is_html or page.content_type == "text/css"
        if 200 <= page.status < 300 and has_links:
            self._note_links(page, outcome)
        elif outcome.records is not None and queued.settled_at is not None:
            may_be_listing = queued.depth == 0 and outcome.fate == Fate.DONE
            if not may_be_listing:  # whose entries have just been stored
                self._list(outcome, [])

    def note_answer(self, outcome: Outcome, response: Response | None) -> None:
        """Add to the outcome of any attempt. `response` is its answer's head, if one came."""
        queued = outcome.queued
        if outcome.fate == Fate.FAILED and queued.request.kind == "check":
            outcome.fate = Fate.CHECKED
        if response is None or outcome.fate == Fate.QUEUED:
            return
        if outcome.fate == Fate.REDIRECTED:
            self._note_redirect(outcome, response)
        elif outcome.status is None and not response.is_redirect:
            outcome.status = response.status  # a link works, though its page's handler failed

    def entries_of(self, listing: QueuedUrl) -> "Entries | None":
        return Entries(self._journal, listing.id) if self._job.output.links else None

    def _note_redirect(self, outcome: Outcome, response: Response) -> None:
        target = outcome.links[0]
        written = response.headers.get("Location", target.url)
        self._list(
            outcome, [_row(target.host, target.key, target.url, written, "", links.REDIRECT)]
        )
        if outcome.queued.request.kind == "page" and not outcome.moved_to:
            self._ask(outcome, self._to_check(outcome, [target.url]), _CHECK)

    def _note_links(self, page: Page, outcome: Outcome) -> None:
        job = self._job
        needed: list[str] = []
        if job.scope.requisites and outcome.fate != Fate.WITHHELD:
            needed = page.requisites
            self._ask_for_requisites(page, outcome, needed)
        if not (job.output.links or job.scope.check_external):
            return
        found = [
            each
            for each in page.all_links
            if not (each.written.startswith("#") and each.url == page.url)
        ]
        found = capped(found, outcome)
        targets = dict.fromkeys(each.url for each in found)
        heeds_nofollow = self._scope.heeds_nofollow(urls.host_of(page.url))
        if not (outcome.moved_to or (heeds_nofollow and "nofollow" in page.directives)):
            fetched = set(needed)
            others = (url for url in targets if url not in fetched)
            self._ask(outcome, self._to_check(outcome, others), _CHECK)
        if job.output.links:
            places = {url: (urls.host_of(url), self._scope.key(url)) for url in targets}
            rows = [_row(*places[each.url], *each) for each in found]
            self._list(outcome, rows)

    def _ask_for_requisites(self, page: Page, outcome: Outcome, needed: list[str]) -> None:
        own = outcome.queued.request
        request = Request(kind="requisite", priority=own.priority + 1, source=page.url)
        if own.kind == "requisite" and not page.is_html:
            request = replace(
                request, priority=own.priority, source=own.source, nesting=own.nesting + 1
            )
        if needed and request.nesting > MOST_NESTED:
            outcome.kind = "nested too deep"
            outcome.reason = f"it is {MOST_NESTED} imports deep, so what it names was not fetched"
            return
        self._ask(outcome, capped(needed, outcome), request)

    def _to_check(self, outcome: Outcome, targets: Iterable[str]) -> list[str]:
        if not self._job.scope.check_external:
            return []
        home = urls.host_of(outcome.queued.url)
        return [url for url in targets if urls.host_of(url) != home]

    def _ask(self, outcome: Outcome, wanted: list[str], request: Request) -> None:
        outcome.links += self._scope.admit_aside(wanted, outcome.queued, request)

    def _list(self, outcome: Outcome, rows: list[Written]) -> None:
        if self._job.output.links:
            outcome.extras.append((links.replace, Found(outcome.queued.id, 0, rows)))


class Entries:
    """A sitemap's rows for the table of links. They are stored in steps, ahead of its fate."""

    def __init__(self, journal: Journal, listing: int) -> None:
        self._journal = journal
        self._step = Found(listing, 0, [])

    def add(self, link: Link, written: str, is_sitemap: bool) -> None:
        kind = links.SITEMAP_INDEX if is_sitemap else links.SITEMAP
        self._step.links.append(_row(link.host, link.key, link.url, written, "", kind))
        if len(self._step.links) == _STEP:
            self.store()

    def store(self) -> None:
        step = self._step
        self._journal.also_commit(links.replace, step)
        self._step = Found(step.page, step.first + len(step.links), [])


def _row(host: str, key: int, url: str, written: str, text: str, kind: str) -> Written:
    spelling = None if written == url else printable(written[:LONGEST_URL])
    return Written(host, key, url[: LONGEST_URL + 1], spelling, text.replace("\0", ""), kind)
