"""Thrift at work: what the job never gives up, and what `crawler.thrift` is told and asked."""

import os
from weakref import WeakSet
from zlib import crc32

from crawler.job.model import Job
from crawler.job.scope import PASSED_OVER, Scope
from crawler.model import urls
from crawler.model.fate import MISSING, Fate
from crawler.model.outcome import Outcome
from crawler.model.queued import Link, QueuedUrl
from crawler.model.request import read_request
from crawler.pages.extract import Extractor
from crawler.pages.page import Page
from crawler.schedule.host import Host
from crawler.thrift import findings
from crawler.thrift.deciding import PutOff, decide
from crawler.thrift.learning import OF_A_COPY, Learned
from crawler.thrift.scores import PAYING, Finding, Place
from crawler.work.handlers import Handlers
from crawler.work.journal import Journal
from crawler.work.originals import Originals

_ASIDE = ("check", "requisite")
_EVERYTHING = (None, "*", "/*")  # a pattern that takes any page names none


class Thrift:
    """For each URL: `settle_unsent` before its request, `recognise` on its page, then `learn`."""

    def __init__(
        self,
        job: Job,
        hooks: Handlers,
        extractors: list[Extractor],
        scope: Scope,
        journal: Journal,
    ) -> None:
        self._hooks = hooks
        self._extractors = extractors
        self._scope = scope
        self._journal = journal
        self._exhaustive = job.scope.exhaustive
        self._drops_copies = not job.output.copies
        self._seed_hosts = {urls.host_of(seed) for seed in job.seeds}
        self._examiner = findings.Examiner()
        self._originals = Originals(journal)
        self._as_before: WeakSet[Page] = WeakSet()  # visited again, and with the same content
        self._run = os.urandom(4).hex()

    def settle_unsent(self, host: Host, queued: QueuedUrl) -> Outcome | None:
        """The outcome of a URL that is put off or passed over. None if it is to be fetched."""
        learned = _learned(host)
        if not learned.wary or self._is_asked_for(queued):
            return None
        if queued.attempts or queued.digest is not None:
            return None  # what was begun is finished, and what was fetched is kept current
        decision = decide(learned, queued)
        if isinstance(decision, PutOff):
            self._keep(host, learned)
            return Outcome(queued, Fate.QUEUED, rank=decision.rank, pattern=decision.pattern)
        if decision is None or self._exhaustive:
            return None
        return Outcome(queued, Fate.SKIPPED, PASSED_OVER, decision.reason, pattern=decision.pattern)

    def will_read(self, host: Host, page: Page) -> bool:
        """Whether `learn` will probably look at the page's tree. A wrong guess only costs time."""
        return not (_learned(host).goes_unread or findings.is_file(page))

    async def recognise(self, host: Host, queued: QueuedUrl, page: Page) -> None:
        """Set `page.duplicate_of`. Call it before any of the user's code sees the page."""
        if page.status in MISSING:
            self._originals.withdraw(queued)
        if not (200 <= page.status < 300 and page.body):
            return
        learned = _learned(host)
        if learned.known_to != self._run:
            await self._recall(host, learned)
        content = _content(host, page)
        if queued.digest is not None and self._originals.last_content(queued) in (
            content,
            ~content,
        ):
            self._as_before.add(page)
        if "noindex" not in page.directives:
            page.duplicate_of = await self._originals.claim(content, queued)
            return
        # A print view may be the copy of a page, but must never become that page's original.
        first = await self._originals.find(content)
        if first is None or first == queued.url:
            page.duplicate_of = await self._originals.claim(~content, queued)
        else:
            page.duplicate_of = first

    async def _recall(self, host: Host, learned: Learned) -> None:
        if learned.known_to:
            await self._originals.recall(host.name)
        learned.note_known_to(self._run)
        self._journal.note_learning(host.name, learned)

    def learn(self, host: Host, outcome: Outcome, page: Page | None) -> None:
        """Count an outcome whose links and records are complete. A redirect has no page."""
        queued = outcome.queued
        learned = _learned(host)
        if page is None:
            self._originals.withdraw(queued)
        elif self._drops_copies and page.body and not (outcome.records or page.duplicate_of):
            # It is not in the output, so a later page with its content must be.
            self._originals.withdraw(queued, _content(host, page))
        if page and not learned.wary and not page.duplicate_of and findings.is_file(page):
            learned.note_file()  # the short way for static sites
            return
        is_revisit = queued.digest is not None
        if is_revisit:
            learned.doubt(self._run)
            self._journal.note_learning(host.name, learned)
            if outcome.digest == queued.digest or page in self._as_before:
                return

        links = self._new_links(host.name, outcome)
        place = learned.place(queued, counting=not is_revisit)
        finding = self._find(learned, place, outcome, page, links)
        if finding not in PAYING and (is_revisit or self._is_named(queued)):
            finding = Finding.UNCLEAR
        if page and page.duplicate_of and finding not in (*PAYING, Finding.UNCLEAR):
            for link in links:
                link.rank = link.rank if link.request else OF_A_COPY
        own_links = [link.url for link in links if link.host == host.name]
        learned.note(queued, place, finding, own_links)
        self._keep(host, learned)

    def _keep(self, host: Host, learned: Learned) -> None:
        self._journal.note_learning(host.name, learned)
        for pattern in learned.take_reopened():
            self._journal.reopen(host.name, pattern)

    def _new_links(self, host: str, outcome: Outcome) -> list[Link]:
        links = [link for link in outcome.links if self._leads_on(host, link)]
        if self._scope.depth is None:
            return links
        # Under scope.depth a page gives all its links, and not only the new ones.
        new = set(self._examiner.unmet(host, [link.url for link in links]))
        return [link for link in links if link.url in new]

    def _find(
        self, learned: Learned, place: Place, outcome: Outcome, page: Page | None, links: list[Link]
    ) -> Finding:
        host = urls.host_of(outcome.queued.url)
        if page is None:
            finding = findings.of_redirect(outcome.queued.url, place)
        else:
            finding = self._examiner.examine(page, learned, place, len(links))
        if finding in PAYING:
            return finding
        # Whatever the page is like, it pays if the job got something from it that thrift cannot
        # see: a record, a request of a handler's, a file, or a way to another of the job's hosts.
        gifts = [link.url for link in links if link.host != host or (page and link.request)]
        if page:
            gifts += [record.body.replace(page.url, "") for record in page.emitted]
        if self._examiner.unmet(host, gifts):
            return Finding.SOMETHING
        if page and 200 <= page.status < 300 and self._has_own_pattern(page.url):
            return Finding.SOMETHING
        if page and page.emitted and place.vouched:
            return Finding.UNCLEAR  # the job wants a record of each, and there is an end to them
        return finding

    def _leads_on(self, host: str, link: Link) -> bool:
        """Whether a link is wanted for its own sake, unlike a style sheet or a link to check."""
        if link.fate != Fate.QUEUED or read_request(link.request).kind in _ASIDE:
            return False
        return link.host == host or link.any_host or link.host in self._seed_hosts

    def _is_asked_for(self, queued: QueuedUrl) -> bool:
        """Whether more than a link speaks for a URL. A redirect's target is part of a request."""
        return bool(queued.request.chain) or self._is_named(queued)

    def _is_named(self, queued: QueuedUrl) -> bool:
        """Whether the job or a sitemap names a URL."""
        request = queued.request
        if queued.depth == 0 or request.chosen or request.listed or request.routed:
            return True
        return self._has_own_pattern(queued.url)

    def _has_own_pattern(self, url: str) -> bool:
        own = [route.patterns for route in self._hooks.by_pattern]
        own += [extractor.patterns for extractor in self._extractors]
        return any(patterns.match(url) not in _EVERYTHING for patterns in own)


def _content(host: Host, page: Page) -> int:
    return page.fingerprint ^ crc32(host.name.encode())


def _learned(host: Host) -> Learned:
    if host.learned is None:
        host.learn_with(Learned.load(host.stored_learning))
    learned: Learned = host.learned
    return learned
