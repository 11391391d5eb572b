"""What an answer says of its URL by itself, before any of the user's code has seen it."""

from zlib_ng.zlib_ng import crc32

from crawler.model.fate import COPY, MISSING, NOT_DOWNLOADED, PURPOSE_REFUSED, Fate
from crawler.model.outcome import GONE, Outcome
from crawler.model.queued import QueuedUrl
from crawler.model.response import Response
from crawler.outputs.downloads import Download
from crawler.pages.page import Page
from crawler.robots import signals


def is_wanted(response: Response) -> bool:
    """A redirect gets this far only if its request said not to follow it."""
    return response.ok or response.is_redirect


def of_answer(queued: QueuedUrl, response: Response, download: Download | None) -> Outcome:
    """What the answer alone says of a URL. Its `records` are None if the old ones must stay."""
    outcome = Outcome(queued, Fate.DONE, status=response.status, records=[])
    if not is_wanted(response):
        outcome.fate = Fate.FAILED
        outcome.kind = f"HTTP {response.status}"
        outcome.reason = f"it answered {outcome.kind}"
        was_there = queued.digest is not None
        if was_there and response.status in MISSING:
            outcome.fate = Fate.GONE
            outcome.digest = GONE
        elif was_there:
            outcome.records = None  # this is no proof that it is gone
        return outcome
    outcome.etag = response.validator("ETag")
    outcome.modified = response.validator("Last-Modified")
    if download:
        outcome.digest = 1 + download.checksum
    elif not response.ok:
        outcome.digest = 1 + crc32((response.location or "").encode())
        response.unread = False  # all that a redirect says is in its headers
    elif response.unread:
        outcome.digest = 1 + crc32(f"{outcome.etag} {outcome.modified}".encode())
        outcome.kind = NOT_DOWNLOADED
        outcome.reason = "it is large and not a page, and nothing asks for it"
    else:
        outcome.digest = 1 + crc32(response.body)
    return outcome


def unchanged(queued: QueuedUrl) -> Outcome:
    """The outcome of a 304: all that the last visit found stays."""
    return Outcome(
        queued,
        Fate.DONE,
        reason="not modified",
        status=304,
        etag=queued.etag,
        modified=queued.modified,
        digest=queued.digest,
    )


def heed_purpose(purpose: str, page: Page, outcome: Outcome) -> None:
    """Withhold a page whose site refuses the job's purpose.

    It loses its records, and its validators too, so that a refresh reads it anew.
    """
    if signals.refuses(page.usage, purpose):
        outcome.kind = PURPOSE_REFUSED
        outcome.reason = f"the site refuses the use {purpose}"
    elif purpose == "search" and outcome.fate == Fate.DONE and "noindex" in page.directives:
        outcome.kind = "noindex"
        outcome.reason = "it says noindex, and the job's purpose is search"
    else:
        return
    outcome.fate = Fate.WITHHELD
    outcome.digest = outcome.queued.digest and GONE
    outcome.etag = outcome.modified = None
    if outcome.status == 304:
        outcome.records = []


def leave_out_copy(outcome: Outcome, original: str) -> None:
    """A copy gives no record. Nor has it validators: its original may change while it does not."""
    outcome.kind = COPY
    outcome.reason = f"it has the same content as {original}"
    outcome.records = []
    outcome.etag = outcome.modified = None
