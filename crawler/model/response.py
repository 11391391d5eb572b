"""One HTTP answer, and how much of its body to take."""

import re
import string
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC
from email.utils import parsedate_to_datetime
from functools import lru_cache
from typing import Literal
from urllib.parse import quote

from msgspec import Struct
from multidict import CIMultiDictProxy

from crawler.model import urls
from crawler.support.text import printable

HTML_TYPES = ("text/html", "application/xhtml+xml")
_CHARSET = re.compile(r""";\s*charset\s*=\s*["']?([\w.:-]+)""", re.IGNORECASE | re.ASCII)


@lru_cache(maxsize=256)
def _content_type(header: str) -> tuple[str, str | None]:
    charset = _CHARSET.search(header)
    return printable(re.split("[;,]", header)[0].strip().lower()[:100]), charset and charset[1]


@dataclass(slots=True)
class Response:
    url: str
    status: int
    headers: CIMultiDictProxy[str]
    body: bytes = b""
    size: int = 0
    unread: bool = False  # the body was passed over, as too large for what it is
    media_type: str = ""
    charset: str | None = None

    def __post_init__(self) -> None:
        self.media_type, self.charset = _content_type(self.headers.get("Content-Type", "")[:500])

    @property
    def ok(self) -> bool:
        return 200 <= self.status < 300

    @property
    def worth_retrying(self) -> bool:
        return self.status in (408, 429) or (self.status >= 500 and self.status != 501)

    @property
    def is_redirect(self) -> bool:
        return self.status in (301, 302, 303, 307, 308) and "Location" in self.headers

    @property
    def location(self) -> str | None:
        """Where a redirect leads. Bytes that are not ASCII are sent back as they came."""
        raw = self.headers["Location"].encode("utf-8", "surrogateescape")
        return urls.resolve(quote(raw, safe=string.punctuation + " \t"), self.url)

    def validator(self, name: str) -> str | None:
        value = self.headers.get(name)
        return value if value and len(value) <= 1000 and value.isprintable() else None

    def retry_after(self, now: float) -> float | None:
        """Seconds. A date is read against the server's own clock, which need not agree with ours."""
        value = self.headers.get("Retry-After", "").strip()
        if re.fullmatch(r"[0-9]+(\.[0-9]*)?", value):
            return float(value)
        until = _date(value)
        return None if until is None else until - (_date(self.headers.get("Date", "")) or now)


def _date(text: str) -> float | None:
    try:
        moment = parsedate_to_datetime(text)
    except (ValueError, OverflowError):
        return None
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()


class Intake(Struct, frozen=True):
    limit: int  # bytes, after decoding
    excess: Literal["fail", "cut", "skip"] = "fail"
    sink: Callable[[bytes], object] | None = None  # where the body goes, if not into memory
    patience: int = 1  # times the job's timeout


SMALL_ONLY = Intake(1_000_000, "skip")
Choose = Callable[[Response], Intake]  # called when the headers have come
