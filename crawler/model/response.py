"""One HTTP answer, and how much of its body to take."""

import re
import string
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import UTC
from email.utils import parsedate_to_datetime
from functools import lru_cache
from typing import Literal
from urllib.parse import quote

from msgspec import Struct
from multidict import CIMultiDictProxy

from crawler.model import urls
from crawler.model.quota import QUOTA_HEADERS, Quota, strictest_quota
from crawler.support.text import printable

HTML_TYPES = ("text/html", "application/xhtml+xml")
_CHARSET = re.compile(r""";\s*charset\s*=\s*["']?([\w.:-]+)""", re.IGNORECASE | re.ASCII)
_LISTED = re.compile(r'(?:"[^"]*"|[^,])+')
_SECONDS = re.compile(r"[0-9]+(\.[0-9]*)?")


@dataclass(slots=True)
class Response:
    """An answer to one hop. Bytes of a header that are not UTF-8 are held as surrogate escapes."""

    url: str
    status: int
    headers: CIMultiDictProxy[str]
    body: bytes = b""  # decoded; empty if it went to a sink
    size: int = 0  # of the decoded body
    unread: bool = False  # the body was passed over: too large for what it is, or needed by nobody
    media_type: str = ""
    charset: str | None = None
    cut: bool = False  # the body passed its limit, and the rest was not read
    address: str | None = None  # the server's IP address; unknown through a proxy
    wire_size: int = 0  # of the body as it was sent
    seconds: float = 0.0  # from the request's leaving to the end of the body
    secrets: tuple[str, ...] = field(default=(), repr=False)  # what hooks set on its request
    ok: bool = field(init=False, repr=False)

    def __post_init__(self) -> None:
        self.ok = 200 <= self.status < 300
        given = ",".join(self.headers.getall("Content-Type", ()))
        self.media_type, self.charset = _content_type(given[:1000])

    @property
    def worth_retrying(self) -> bool:
        return self.status in (408, 429) or (self.status >= 500 and self.status != 501)

    @property
    def is_redirect(self) -> bool:
        return self.status in (301, 302, 303, 307, 308) and "Location" in self.headers

    @property
    def location(self) -> str | None:
        """Where a redirect leads."""
        return urls.resolve(escaped(self.headers["Location"]), self.url)

    @property
    def date(self) -> float | None:
        """When it was sent, by the server's own clock, which need not agree with ours."""
        return _date(self.headers.get("Date", ""))

    @property
    def rate_limit(self) -> Quota | None:
        """The pace that RateLimit asks for. Retry-After wins, and a cache's figures are old."""
        headers = self.headers
        if not any(map(headers.__contains__, QUOTA_HEADERS)):
            return None
        if self.status >= 300 and self.retry_after(0.0) is not None:
            return None
        if headers.get("Age", "0") != "0":
            return None
        return strictest_quota(headers, self.date)

    def validator(self, name: str) -> str | None:
        """An ETag or a Last-Modified that is fit to store and to send back."""
        value = self.headers.get(name)
        return value if value and len(value) <= 1000 and value.isprintable() else None

    def retry_after(self, now: float) -> float | None:
        """The seconds that Retry-After asks for."""
        value = self.headers.get("Retry-After", "").strip()
        if _SECONDS.fullmatch(value):
            return float(value)
        until = _date(value)
        return None if until is None else until - (self.date or now)


@lru_cache(maxsize=256)
def _content_type(header: str) -> tuple[str, str | None]:
    """The type and charset, by the Fetch standard: the last real type wins.

    It keeps the charset of an earlier mention of the same type, unless it has its own.
    """
    media_type = ""
    charset = None
    for value in _LISTED.findall(header):
        named = printable(value.partition(";")[0].strip().lower()[:100])
        if named == "*/*" or (media_type and "/" not in named):
            continue
        if named != media_type:
            media_type = named
            charset = None
        given = _CHARSET.search(value)
        if given:
            charset = given[1]
    return media_type, charset


def escaped(value: str) -> str:
    """Bytes that are not ASCII become percent escapes, so that a URL goes back as it came."""
    return quote(value.encode("utf-8", "surrogateescape"), safe=string.punctuation + " \t")


def _date(text: str) -> float | None:
    try:
        moment = parsedate_to_datetime(text)
    except (ValueError, OverflowError):
        return None
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()


class Intake(Struct, frozen=True):
    """How much of a body to take, and where to put it.

    Past `limit`, the request fails, or the body is cut a little later, or it is skipped. The
    body of a redirect or an error is also skipped, under "skip", if it is broken or stalls.
    """

    limit: int  # bytes, after decoding
    excess: Literal["fail", "cut", "skip"] = "fail"
    sink: Callable[[bytes], object] | None = None  # where the body goes, if not into memory
    patience: int = 1  # times the job's timeout


SMALL_ONLY = Intake(1_000_000, "skip")
Choose = Callable[[Response], Intake]  # called when the headers have come
