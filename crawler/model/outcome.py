"""What one attempt at a URL brought."""

from collections.abc import Callable
from typing import Any

from msgspec import Struct

from crawler.model.fate import Fate
from crawler.model.listing import Listing
from crawler.model.queued import Link, QueuedUrl
from crawler.model.record import Record

GONE = -1  # the digest of a page that a refresh no longer found

# A row for a feature's own tables, and the function `(db, rows)` that stores all such rows of a
# commit. It may run more than once, if the commit is tried again.
Extra = tuple[Callable[[Any, list[Any]], object], Any]


class Outcome(Struct, gc=False):
    """All that one attempt at a request brought. It is committed whole or not at all."""

    queued: QueuedUrl
    fate: Fate
    kind: str = ""  # a short name to count it under
    reason: str = ""
    status: int | None = None
    attempted: bool = False  # whether it used up one of the URL's attempts
    not_before: float = 0
    etag: str | None = None
    modified: str | None = None
    digest: int | None = None  # of the body. None keeps the stored one, and its validators
    links: list[Link] = []
    records: list[Record] | None = None  # in place of the URL's earlier ones. None keeps those
    document: Record | None = None  # the page as Markdown; it is replaced along with the records
    download: Record | None = None  # a saved file with no record of its own, for the changes
    capture: bytes | None = None  # WARC records
    counts: dict[str, int] = {}  # the job's counters, and what to add to each
    moved_to: str | None = None  # the host that a seed redirects to
    revisit: str | None = None  # a login page, to be queued again
    rank: int | None = None  # a new place in the queue, for a URL that stays there
    pattern: int | None = None  # the pattern of URLs that it is put off with
    listing: Listing | None = None  # what it lists, if it was read as a sitemap or a feed
    extras: list[Extra] = []
