"""What travels between the store and the workers: links in, requests out, outcomes back."""

from enum import StrEnum
from hashlib import blake2b
from typing import Any, Literal

from msgspec import Struct, json

from crawler.errors import LoggedOut


class Fate(StrEnum):
    QUEUED = "queued"
    HELD = "held"  # its robots.txt stayed unreadable; the next run queues it again
    DONE = "done"
    WITHHELD = "withheld"  # fetched, but the site refuses the job's purpose
    REDIRECTED = "redirected"
    SITEMAP = "sitemap"
    FAILED = "failed"
    REFUSED = "refused"  # by robots.txt or the address guard
    SKIPPED = "skipped"  # by the job's scope, or as a trap


PAGE_FATES = (Fate.DONE, Fate.WITHHELD, Fate.FAILED)  # what page limits count
HANDLER_FAILED, MISSING_FIELD, LOGIN_FAILED = "handler failed", "missing field", "login failed"
OUR_FAILURES = {HANDLER_FAILED, MISSING_FIELD, LOGIN_FAILED, LoggedOut.kind}  # the kinds that make a run incomplete
GONE = -1  # the digest of a page that a refresh no longer found


class Plan(Struct, frozen=True, omit_defaults=True, kw_only=True):
    """How a request differs from the plain GET of a link that the crawler found by itself."""

    # A "survey" is never sent. It waits at the robots gate, then queues the sitemaps that its origin names.
    kind: Literal["page", "file", "sitemap", "survey"] = "page"
    chosen: bool = False  # a handler asked for it
    route: str | None = None
    data: Any = None
    priority: int = 0
    render: bool = False
    method: str = "GET"
    body: bytes = b""
    headers: dict[str, str] = {}
    repeatable: bool = True  # whether it may be sent twice
    login: bool = False  # it sends a password, or is redirected from a request that did
    login_page: str | None = None  # the page whose form it answers
    chain: tuple[str, ...] = ()  # the URLs that redirected here, or the sitemap indexes above
    referrer: str | None = None  # of the chain's first URL
    salt: str = ""  # sets the target of a redirected POST or download apart from a plain visit to the same URL

    @property
    def routed(self) -> bool:
        """Whether a plain visit to the same URL would be no substitute."""
        return bool(self.route or self.data is not None or self.render or self.kind != "page")

    def fingerprint(self, url: str) -> str:
        return blake2b(f"{self.method} {url}\n".encode() + self.body, digest_size=12).hexdigest()


PLAIN = Plan()
_plans = json.Decoder(Plan)


def read_plan(stored: str | None) -> Plan:
    return _plans.decode(stored) if stored else PLAIN


FIRST = -(1 << 43)  # the rank of a redirect's target
BEHIND = 1 << 45  # added for each failed attempt, so that a retry waits behind every untried URL
MOST_PRIORITY = 1_000_000


def rank(depth: int, priority: int = 0) -> int:
    """A host's URLs go lowest rank first: by priority, then breadth first."""
    return min(depth, (1 << 20) - 1) - (priority << 20)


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
    plan: str | None = None  # a Plan, as JSON
    any_host: bool = False  # otherwise its host must be a seed's, which only the store knows for the whole fleet


class Request(Struct, array_like=True, gc=False):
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
    stored_plan: str | None = None
    plan: Plan = PLAIN


class Outcome(Struct, gc=False):
    """All that one attempt at a request brought. It is committed whole or not at all."""

    request: Request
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
    records: list[str] | None = None  # JSON objects, in place of the URL's earlier ones. None keeps those
    capture: bytes | None = None  # WARC records
    notes: list[str] = []  # counters to raise by one
    moved_to: str | None = None  # the host that a seed redirects to
    revisit: str | None = None  # a login page, to be queued again

    @property
    def change(self) -> str | None:
        """How the page differs from the last visit."""
        before = None if self.request.digest == GONE else self.request.digest
        if self.digest is None:
            return None
        if self.digest == GONE:
            return None if before is None else "gone"
        return "new" if before is None else "unchanged" if before == self.digest else "changed"
