"""The server behind `crawler robots serve`: one page on loopback, which posts its text here.

The page keeps the text. A byte that is not UTF-8 travels in it as a lone surrogate, as in Python's
`surrogateescape`, so the file that is judged here is byte for byte the one that it downloads.
"""

import json
import re
from dataclasses import asdict
from hashlib import sha256
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from importlib.resources import files
from itertools import islice, product

from crawler.errors import JobError
from crawler.robots import MOST_BYTES, RobotsTxt
from crawler.robots.lint import lint
from crawler.robots.verdicts import agents_in, doubt_about, judge, urls_in

EXAMPLE = b"""User-agent: *
Disallow: /private/
Allow: /private/press/
Disallow: /*.pdf$

User-agent: ExampleBot
Crawl-delay: 5
Disallow: /search

Sitemap: https://example.com/sitemap.xml
"""
_FILES = {
    "/": ("page.html", "text/html"),
    "/page.css": ("page.css", "text/css"),
    "/page.js": ("page.js", "text/javascript"),
    "/file.js": ("file.js", "text/javascript"),
}
_ONLY_OURS = (
    "default-src 'self'; img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
)
_MOST_POSTED = 16 * MOST_BYTES
_MOST_VERDICTS = 1000
_HALF_PAIR = re.compile("[\ud800-\udc7f\udd00-\udfff]")  # the surrogates that stand for no byte


def check(text: str, agents: str, urls: str, source: str | None = None) -> dict[str, object]:
    """All that the page shows for what is in its three boxes. `source` is the file's own URL."""
    body = _HALF_PAIR.sub("\ufffd", text).encode(errors="surrogateescape")
    robots = RobotsTxt.parse(body)
    named = agents_in(agents, spaces=True) or ["*"]
    pairs = product(urls_in(urls), named)
    verdicts = []
    problems = list(filter(None, map(doubt_about, named)))
    for url, agent in islice(pairs, _MOST_VERDICTS):
        try:
            verdicts.append(judge(robots, agent, url).as_json())
        except JobError as error:
            problems.append(str(error))
    if next(pairs, None):
        problems.append(f"Only the first {_MOST_VERDICTS:,} verdicts are shown.")
    return {
        "verdicts": verdicts,
        "problems": list(dict.fromkeys(problems)),
        "findings": list(map(asdict, lint(body, source))),
    }


class Playground(ThreadingHTTPServer):
    """Serves the page, which opens with the file `start`, and shows any `notice` above it."""

    def __init__(
        self, port: int, start: bytes = EXAMPLE, source: str | None = None, notice: str = ""
    ) -> None:
        super().__init__(("127.0.0.1", port), _Handler)
        self.start = start
        self.source = source
        # By the digest, a tab knows whether the text that it kept was made from this file.
        self.about = {"digest": sha256(start).hexdigest(), "notice": notice}
        self.url = f"http://127.0.0.1:{self.server_port}/"


class _Handler(BaseHTTPRequestHandler):
    server: Playground

    def parse_request(self) -> bool:
        if not super().parse_request():
            return False
        # Another site can point its own name at 127.0.0.1, but it cannot choose the Host header.
        if self.headers.get("Host", "").partition(":")[0] not in ("127.0.0.1", "localhost"):
            self.send_error(HTTPStatus.FORBIDDEN)
            return False
        return True

    def do_GET(self) -> None:
        if self.path == "/start":
            self._send(self.server.start, "text/plain")
        elif self.path == "/about":
            self._send(json.dumps(self.server.about).encode(), "application/json")
        elif self.path in _FILES:
            name, kind = _FILES[self.path]
            self._send(files(__name__).joinpath(name).read_bytes(), kind)
        else:
            self.send_error(HTTPStatus.NOT_FOUND)

    def do_POST(self) -> None:
        length = self.headers.get("Content-Length", "")
        # A browser lets no other site post JSON here.
        if (
            self.path != "/check"
            or self.headers.get_content_type() != "application/json"
            or not length.isdecimal()
        ):
            return self.send_error(HTTPStatus.BAD_REQUEST)
        if int(length) > _MOST_POSTED:
            return self.send_error(HTTPStatus.REQUEST_ENTITY_TOO_LARGE)
        try:
            posted = json.loads(self.rfile.read(int(length)))
            text, agents, urls = [str(posted[name]) for name in ("text", "agents", "urls")]
        except (ValueError, KeyError, TypeError):
            return self.send_error(HTTPStatus.BAD_REQUEST)
        answer = check(text, agents, urls, self.server.source)
        return self._send(json.dumps(answer).encode(), "application/json")

    def _send(self, body: bytes, kind: str) -> None:
        self.send_response(HTTPStatus.OK)
        self.send_header("Content-Type", f"{kind}; charset=utf-8")
        self.send_header("Content-Length", str(len(body)))
        self.send_header("Content-Security-Policy", _ONLY_OURS)
        self.send_header("X-Content-Type-Options", "nosniff")
        self.send_header("Cache-Control", "no-store")
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *args: object) -> None:
        """A line for each keystroke would help nobody."""
