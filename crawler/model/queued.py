"""A URL on its way into the store's queue, and on its way out."""

from msgspec import Struct

from crawler.model.fate import Fate
from crawler.model.request import PLAIN, Request

# A host's URLs go lowest rank first.
FIRST = -(1 << 43)  # the rank of a redirect's target
BEHIND = 1 << 45  # added for each failed attempt, so that a retry waits behind every untried URL
LATE = 1 << 40  # from here up to BEHIND, URLs that thrift has put off
DEEPEST = (1 << 20) - 1


def rank(depth: int, priority: int = 0) -> int:
    """By priority, then breadth first."""
    return min(depth, DEEPEST) - (priority << 20)


class Link(Struct, array_like=True, gc=False):
    """A URL on its way into the store."""

    host: str
    key: int
    url: str
    depth: int
    parent: int | None
    rank: int
    fate: Fate = Fate.QUEUED
    kind: str = ""
    reason: str = ""
    request: str | None = None  # a Request, as JSON
    # Otherwise its host must be a seed's, which only the store knows for the whole fleet.
    any_host: bool = False


class QueuedUrl(Struct, array_like=True, gc=False):
    """A queued URL, as loaded from the store."""

    rank: int
    id: int
    url: str
    depth: int = 0
    referrer: str | None = None
    attempts: int = 0
    not_before: float = 0
    sent: int = 0  # an unrepeatable request that may have left already
    etag: str | None = None
    modified: str | None = None
    digest: int | None = None
    stored_request: str | None = None
    settled_at: float | None = None  # None if it has never had a fate, and so has no records
    pattern: int | None = None  # the pattern of URLs that it was put off with
    suspicion: int = 0  # rises when a process dies over it
    request: Request = PLAIN
