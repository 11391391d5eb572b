"""What the reading of a sitemap or a feed leaves for later updates."""

from crawler.model.fate import MISSING, Fate
from crawler.model.listing import LISTING, Listing
from crawler.model.outcome import GONE, Outcome
from crawler.model.queued import Link, QueuedUrl
from crawler.model.response import Response
from crawler.pages.sitemaps import Entry
from crawler.support.text import printable

_LONGEST_STAMP = 50


class Reading:
    """Gathers the entries of one listing for its outcome."""

    def __init__(self, is_feed: bool) -> None:
        self._is_feed = is_feed
        self._listing = Listing()

    def note(self, entry: Entry, links: list[Link]) -> None:
        stamp = printable((entry.lastmod or "")[:_LONGEST_STAMP])
        in_sitemap = int(not (self._is_feed or entry.is_sitemap))
        for link in links:
            # A URL may stand twice. The later date counts, whatever their order.
            earlier, _ = self._listing.entries.get((link.host, link.key), ("", 0))
            self._listing.entries[link.host, link.key] = (max(stamp, earlier), in_sitemap)

    def conclude(self, outcome: Outcome, response: Response) -> None:
        """Only a listing that was read whole keeps its validators, since a 304 stands for it."""
        outcome.listing = self._listing
        outcome.digest = LISTING
        if not outcome.kind:
            self._listing.is_whole = True
            outcome.etag = response.validator("ETag")
            outcome.modified = response.validator("Last-Modified")


def unread(queued: QueuedUrl, status: int) -> Outcome:
    """The outcome of a listing that answered 304, or of a sitemap that answered with an error."""
    if status == 304:
        return Outcome(queued, Fate.SITEMAP, reason="not modified", status=status)
    reason = f"the sitemap answered HTTP {status}"
    outcome = Outcome(queued, Fate.SITEMAP, f"HTTP {status}", reason, status)
    if status in MISSING:
        outcome.digest = queued.digest and GONE
    return outcome
