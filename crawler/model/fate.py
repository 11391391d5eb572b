"""What can become of a URL."""

from enum import StrEnum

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
OUR_FAILURES = {
    HANDLER_FAILED,
    MISSING_FIELD,
    LOGIN_FAILED,
    LoggedOut.kind,
}  # the kinds that make a run incomplete
