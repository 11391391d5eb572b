"""What can become of a URL."""

from enum import StrEnum

from crawler.errors import LoggedOut, Walled


class Fate(StrEnum):
    """Every URL that was seen has exactly one."""

    QUEUED = "queued"
    HELD = "held"  # its origin or its robots.txt could not be reached; it is queued again later
    DONE = "done"
    WITHHELD = "withheld"  # fetched, but the site refuses the job's purpose
    REDIRECTED = "redirected"
    SITEMAP = "sitemap"
    REQUISITE = "requisite"  # fetched because a page needs it
    CHECKED = "checked"  # a link to another host, asked for and not crawled
    FAILED = "failed"
    GONE = "gone"  # an earlier run found a page here, and now it answers 404 or 410
    REFUSED = "refused"  # by robots.txt or the address guard
    SKIPPED = "skipped"  # by the job's scope, by nofollow, or by thrift


PAGE_FATES = (Fate.DONE, Fate.WITHHELD, Fate.FAILED, Fate.GONE)  # what page limits count

MISSING = (404, 410)  # the statuses that say that a page is not there

# Kinds of failure.
HANDLER_FAILED = "handler failed"
MISSING_FIELD = "missing field"
LOGIN_FAILED = "login failed"
NO_SUCH_HOST = "no such host"
# Those that make a run incomplete: the page is there, and the user can do something to get it.
OUR_FAILURES = {HANDLER_FAILED, MISSING_FIELD, LOGIN_FAILED, LoggedOut.kind, Walled.kind}

PURPOSE_REFUSED = "purpose refused"  # a kind of withheld page

# Kinds of a page that is done, though not in full.
NOT_DOWNLOADED = "not downloaded"
NOT_EXTRACTED = "not read by [[extract]]"
COPY = "copy"
MARKED_NOFOLLOW = "marked nofollow"
TOO_MANY_LINKS = "too many links"

# Names of counts. Those that start with "run:" or "count:" begin anew with each refresh.
COUNTER = "count:"  # before a name that was given to `page.count`
DROPPED_RECORDS = "run:dropped records"
RETURNED_RECORDS = "run:returned records"
UNREAD_TERMS = "run:unread terms"  # origins whose TDM file is closed to the crawler
DROPPED_DUPLICATES = "dropped duplicates"
