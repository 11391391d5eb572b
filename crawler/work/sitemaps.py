"""Sitemaps and feeds as lists of URLs to queue."""

import asyncio
import re
from contextlib import closing
from typing import TYPE_CHECKING

from crawler.errors import FetchError
from crawler.job.model import Job
from crawler.job.scope import Scope
from crawler.model import urls
from crawler.model.fate import Fate
from crawler.model.outcome import Outcome
from crawler.model.patterns import Patterns
from crawler.model.queued import Link, QueuedUrl
from crawler.model.redirects import MOST_HOPS
from crawler.model.request import Request
from crawler.model.response import HTML_TYPES, Response
from crawler.pages import sitemaps
from crawler.support.text import counted
from crawler.work.bodies import Body
from crawler.work.journal import Journal
from crawler.work.updating import Reading

if TYPE_CHECKING:
    from crawler.work.linking import Linking

_STEP = 5000  # entries in one commit
_LISTED = Request(listed=True)
_FEED_ROOT = re.compile(rb"<(\w+:)?(rss|feed|RDF)[\s>]")


def may_be_listing(head: Response) -> bool:
    """Whether a seed with these headers may be a sitemap, a feed or a list of URLs."""
    if head.media_type in HTML_TYPES:  # as a script that writes a sitemap sends by default
        return "sitemap" in urls.target_of(head.url).lower() or head.url.endswith(".xml")
    return not head.media_type or head.media_type.endswith(("xml", "gzip", "plain", "octet-stream"))


def is_listing(body: Body) -> bool:
    with body.as_file() as file:
        return sitemaps.is_sitemap(file)


def is_feed(body: Body) -> bool:
    """Whether a listing is a feed, which has content of its own beside its URLs."""
    with body.as_file() as file:
        return bool(_FEED_ROOT.search(file.read(4096)))


class _Steps:
    """Lets the store commit one step of entries while the next is read, and no more than one."""

    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._commit: asyncio.Task[None] | None = None

    async def end_one(self) -> None:
        await self.wait()
        self._commit = asyncio.create_task(self._journal.committed())
        await asyncio.sleep(0)  # so that it asks before the reading goes on

    async def wait(self) -> None:
        if self._commit:
            await self._commit

    def close(self) -> None:
        if self._commit:
            self._commit.cancel()


class Sitemaps:
    """Finds an origin's sitemaps, and queues what each lists. One is read at a time."""

    def __init__(self, job: Job, scope: Scope, journal: Journal, linking: "Linking | None") -> None:
        self._linking = linking
        self._scope = scope
        self._journal = journal
        self._include = Patterns(job.scope.sitemap_include)
        self._exclude = Patterns(job.scope.sitemap_exclude)
        self._one_at_a_time = asyncio.Lock()  # which bounds memory

    def survey(self, queued: QueuedUrl, named: list[str]) -> Outcome:
        """Queue the sitemaps that an origin's robots.txt names, or else the usual one."""
        request = Request(kind="sitemap", chain=(queued.url,))
        found = (urls.resolve(each, queued.url) for each in named or ["/sitemap.xml"])
        links = [self._scope.admit(url, 0, queued.id, request) for url in found if url]
        reason = f"it gives {counted(len(links), 'sitemap')}"
        return Outcome(queued, Fate.SITEMAP, reason=reason, links=links)

    def skip_if_unwanted(self, queued: QueuedUrl) -> Outcome | None:
        """The outcome of a sitemap that the job's patterns leave out."""
        if pattern := self._exclude.match(queued.url):
            reason = f"it matches {pattern!r} in scope.sitemap_exclude"
            return Outcome(queued, Fate.SKIPPED, "scope.sitemap_exclude", reason)
        if queued.request.indexed and self._include and not self._include.match(queued.url):
            reason = "it matches no pattern in scope.sitemap_include"
            return Outcome(queued, Fate.SKIPPED, "scope.sitemap_include", reason)
        return None

    async def read(self, queued: QueuedUrl, response: Response, body: Body) -> Outcome:
        """Queue a listing's URLs. They are committed in steps, ahead of its own fate."""
        outcome = Outcome(queued, Fate.SITEMAP, status=response.status)
        reading = Reading(is_feed(body))
        count = 0
        rows = self._linking.entries_of(queued) if self._linking else None
        async with self._one_at_a_time:
            try:
                with body.as_file() as file, closing(_Steps(self._journal)) as steps:
                    for entry in sitemaps.read(file, response.charset):
                        links = self._admit(entry, queued)
                        self._journal.add_links(links)
                        reading.note(entry, links)
                        if rows and links:
                            rows.add(links[0], entry.url, entry.is_sitemap)
                        count += 1
                        if count % _STEP == 0:
                            await steps.end_one()
                    await steps.wait()
                outcome.reason = f"it lists {counted(count, 'URL')}"
            except FetchError as error:
                outcome.kind = error.kind
                outcome.reason = f"{error} (after {counted(count, 'URL')})"
        reading.conclude(outcome, response)
        if rows:
            rows.store()
        return outcome

    def _admit(self, entry: sitemaps.Entry, listing: QueuedUrl) -> list[Link]:
        url = urls.resolve(entry.url, listing.url)
        if url is None:
            return []
        if not entry.is_sitemap:
            return [self._scope.admit(url, listing.depth + 1, listing.id, _LISTED)]
        chain = (*listing.request.chain, listing.url)
        if len(chain) > MOST_HOPS:
            raise FetchError("bad sitemap", f"indexes are nested more than {MOST_HOPS} deep")
        request = Request(kind="sitemap", chain=chain, indexed=True)
        return [self._scope.admit(url, listing.depth, listing.id, request)]
