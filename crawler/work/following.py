"""Where an answer leads: its redirect, its links and its files."""

from pathlib import Path
from typing import TypeVar

from msgspec.structs import replace

from crawler.fetch.cookies import Jar
from crawler.job import folders
from crawler.job.model import Job
from crawler.job.scope import Scope
from crawler.model import urls
from crawler.model.fate import MARKED_NOFOLLOW, TOO_MANY_LINKS, Fate
from crawler.model.outcome import GONE, Outcome
from crawler.model.queued import QueuedUrl
from crawler.model.redirects import MOST_HOPS, redirected
from crawler.model.request import Request
from crawler.model.response import Response
from crawler.pages.page import Page
from crawler.work import logins
from crawler.work.journal import Journal

T = TypeVar("T")

MOST_LINKS = 100_000  # of one page
_LINK_STEP = 5000


class Following:
    """Adds to an outcome the links that it leads to, each admitted by the scope."""

    def __init__(self, job: Job, scope: Scope, journal: Journal) -> None:
        self._job = job
        self._scope = scope
        self._journal = journal

    def redirect(
        self, queued: QueuedUrl, response: Response, jar: Jar | None, target: str | None = None
    ) -> Outcome:
        """The outcome of a redirect, or of a script's move to `target`. The target is queued."""
        target, request = redirected(response, queued.request, target)
        logins.check_redirect(queued, target, jar)
        if not queued.request.chain:
            request = replace(request, referrer=queued.referrer)
        if request.indexed:  # the patterns for sitemaps have had their say on the first hop
            request = replace(request, indexed=False)
        outcome = Outcome(
            queued,
            Fate.REDIRECTED,
            reason=f"it redirects to {target}",
            status=response.status,
            digest=queued.digest and GONE,
            records=[],
            links=[self._scope.admit(target, queued.depth, queued.id, request)],
        )
        if queued.depth == 0 and request.kind != "sitemap":
            self._widen(outcome, target)
        return outcome

    def file_name(self, url: str) -> str:
        """A download's name in the files folder. URLs that count as one share it."""
        return urls.file_name(self._scope.canonical(url))

    def file_path(self, url: str, request: Request) -> Path:
        """Where a download belongs. It is named after its first URL, not after a redirect's."""
        first = request.chain[0] if request.chain else url
        return Path(self._job.files.folder, self.file_name(first))

    def add_requests(self, page: Page, outcome: Outcome) -> None:
        """Add what the page's handler asked for."""
        queued = outcome.queued
        for url, request in page.requests:
            outcome.links.append(self._scope.admit(url, queued.depth + 1, queued.id, request))

    async def add_found(self, page: Page, outcome: Outcome) -> None:
        """Add the links and the files that the job follows by itself."""
        queued = outcome.queued
        if queued.depth == 0:
            self._mind_a_seed(page, outcome)
        if "nofollow" in page.directives and self._scope.heeds_nofollow(urls.host_of(page.url)):
            self._note_nofollow(page, outcome)
            return
        if self._scope.files:
            self._add_files(page, outcome)
        if not self._job.scope.follow_links:
            return
        references = capped(page.references, outcome)
        nofollow = page.nofollow
        while len(references) > _LINK_STEP:  # in steps, so that other hosts get their turns
            step = self._scope.admit_found(references[:_LINK_STEP], page.base_url, queued, nofollow)
            self._journal.add_links(step)
            del references[:_LINK_STEP]
            await self._journal.committed()
        outcome.links += self._scope.admit_found(references, page.base_url, queued, nofollow)

    def _note_nofollow(self, page: Page, outcome: Outcome) -> None:
        would_follow = self._job.scope.follow_links or self._scope.files
        if would_follow and page.references and not outcome.kind:
            outcome.kind = MARKED_NOFOLLOW
            outcome.reason = "its links were not followed, because it says nofollow"

    def _add_files(self, page: Page, outcome: Outcome) -> None:
        queued = outcome.queued
        found = (urls.resolve(each, page.base_url) for each in page.references + page.embedded)
        wanted = [url for url in dict.fromkeys(found) if url and self._scope.files.match(url)]
        request = Request(kind="file", source=page.url)
        for url in capped(wanted, outcome):
            outcome.links.append(self._scope.admit(url, queued.depth + 1, queued.id, request))

    def _mind_a_seed(self, page: Page, outcome: Outcome) -> None:
        """A seed that moves by meta refresh makes its target a seed, as a redirect does."""
        queued = outcome.queued
        if queued.request.chain and folders.keeps_to_folders(self._job):
            self._scope.include.extend(folders.patterns_for(queued.url))
        target = page.moves_to if queued.request.redirects else None
        chain = (*queued.request.chain, queued.url)
        if target is None or target in chain or len(chain) > MOST_HOPS:
            return
        request = Request(chain=chain, route=queued.request.route, data=queued.request.data)
        outcome.links.append(self._scope.admit(target, 0, queued.id, request))
        self._widen(outcome, target)

    def _widen(self, outcome: Outcome, target: str) -> None:
        outcome.moved_to = urls.host_of(target)
        if self._job.scope.sitemaps:
            outcome.links.append(self._scope.survey(urls.origin_of(target)))


def capped(links: list[T], outcome: Outcome) -> list[T]:
    """As many links as one page may give. The outcome says so if there were more."""
    if len(links) <= MOST_LINKS:
        return links
    outcome.kind = TOO_MANY_LINKS
    outcome.reason = f"it has {len(links):,} links, of which the first {MOST_LINKS:,} were taken"
    return links[:MOST_LINKS]
