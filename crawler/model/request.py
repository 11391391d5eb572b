"""How a URL is to be requested, and what is to be done with the answer."""

import re
from hashlib import blake2b
from typing import Any, Literal

from msgspec import Struct, json

MOST_PRIORITY = 1_000_000
HEADER_NAME = re.compile(r"[!#-'*+.^-z|~0-9A-Z-]+")  # a token, by RFC 9110
# The transport sets these, and nobody else may.
CONNECTION_HEADERS = ("host", "content-length", "transfer-encoding", "connection")


class Request(Struct, frozen=True, omit_defaults=True, kw_only=True):
    """How a request differs from the plain GET of a link that the crawler found by itself."""

    # A "survey" is never sent. It waits at the robots gate, then queues its origin's sitemaps.
    # A "requisite" is a style, an image or the like. A "check" tries a link to another host.
    kind: Literal["page", "file", "sitemap", "survey", "requisite", "check"] = "page"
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
    # Sets the target of a redirected POST or download apart from a plain visit to the same URL.
    salt: str = ""
    key: str | None = None  # what makes it new on its host, in place of method, URL and body
    source: str | None = None  # the page that a form or a download comes from
    redirects: bool = True  # False makes a redirect the final answer
    archive: bool = True  # False keeps its answer out of the WARC file
    nesting: int = 0  # of a requisite: the style sheets between it and its page
    listed: bool = False  # it is a page that a sitemap names
    indexed: bool = False  # it is a sitemap that a sitemap index lists

    @property
    def routed(self) -> bool:
        """Whether a plain visit to the same URL would be no substitute."""
        if self.route or self.data is not None:
            return True
        return self.render or self.kind != "page" or not self.redirects

    def fingerprint(self, url: str) -> str:
        return blake2b(f"{self.method} {url}\n".encode() + self.body, digest_size=12).hexdigest()


PLAIN = Request()
_requests = json.Decoder(Request)


def read_request(stored: str | None) -> Request:
    return _requests.decode(stored) if stored else PLAIN


def is_public_header(name: str) -> bool:
    """Whether a header may go to any site. Any other may be a secret."""
    return name.lower().startswith("accept") or name.lower() in ("user-agent", "from")
