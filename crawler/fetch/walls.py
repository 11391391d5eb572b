"""Bot walls, told by their headers or markup, and never by a page's words. None is ever solved."""

from collections.abc import Callable

import turbohtml
from msgspec.structs import replace

from crawler.errors import Walled
from crawler.model.response import HTML_TYPES, Intake, Response
from crawler.support.text import printable, shorten

_BY_HEADER = {
    "cf-mitigated": "Cloudflare",
    "x-amzn-waf-action": "AWS WAF",
    "x-vercel-mitigated": "Vercel",
}
_ANUBIS = b"anubis_challenge"
# Not a heading, which gets such an id from its own words.
_ANUBIS_ELEMENT = "#anubis_challenge:not(h1, h2, h3, h4, h5, h6, a, section)"
_LOOKED_AT = 32 * 1024  # bytes at the start of a body
_LARGEST_CHALLENGE = 64 * 1024  # bytes


def check_head(head: Response) -> None:
    """Raises Walled if the status or a header shows a wall."""
    headers = head.headers
    for name in _BY_HEADER:
        if name in headers:
            shown = f"{name}: {_shown(headers[name])}"
            raise Walled(f"{_BY_HEADER[name]} answered HTTP {head.status} with {shown}")
    if head.status == 402:
        price = headers.get("crawler-price")
        asked = f"a payment of {_shown(price)}" if price else "payment"
        raise Walled(f"the site asks for {asked} (HTTP 402)")


class Lookout:
    """Looks for a wall in the markup of one answer, wherever its body goes."""

    __slots__ = ("_pieces", "_sink", "_size")
    _sink: Callable[[bytes], object]

    def __init__(self) -> None:
        self._pieces: list[bytes] = []
        self._size = 0

    def watching(self, head: Response, intake: Intake) -> Intake:
        """The same Intake, but the start of a body that goes to a sink is also kept here."""
        if intake.sink is None or not _may_be_challenge(head):
            return intake
        self._sink = intake.sink
        return replace(intake, sink=self._pass_on)

    def check(self, response: Response) -> None:
        """Raises Walled if the answer is a challenge."""
        if response.size > _LARGEST_CHALLENGE or not _may_be_challenge(response):
            return
        start = response.body or b"".join(self._pieces)
        if start.rfind(_ANUBIS, 0, _LOOKED_AT) < 0:  # on HTML, rfind is faster than find
            return
        # A page may only write about it, so the parser decides.
        document = turbohtml.parse(start[:_LOOKED_AT].decode("latin-1"))
        if document.select_one(_ANUBIS_ELEMENT) is not None:
            raise Walled(f"Anubis answered HTTP {response.status} with a challenge")

    def _pass_on(self, piece: bytes) -> None:
        if self._size < _LOOKED_AT:
            self._pieces.append(piece[: _LOOKED_AT - self._size])
            self._size += len(piece)
        self._sink(piece)


def _may_be_challenge(head: Response) -> bool:
    """A challenge is made anew for each visitor, so it never has both of a file's validators."""
    is_file = "ETag" in head.headers and "Last-Modified" in head.headers
    return not is_file and (head.media_type in HTML_TYPES or not head.media_type)


def _shown(value: str) -> str:
    return shorten(printable(value), 40)
