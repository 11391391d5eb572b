"""The demo site: a paginated shop, some docs, a JSON API, a login, a scripted page, and a corner that is forbidden."""

import json
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs

from crawler.errors import JobError

ROBOTS = "User-agent: *\nDisallow: /private/\nContent-Signal: search=yes, ai-train=no\n"
TEAS = {
    "Assam": 4.5,
    "Darjeeling": 7.25,
    "Earl Grey": 5.0,
    "Genmaicha": 6.4,
    "Rize çayı": 3.9,
    "Sencha": 8.0,
}
DOCS = {
    "brewing": "Warm the pot, then use <b>three grams</b> a cup. See <a href='storing'>storing</a>.",
    "storing": "Keep tea dry, dark and away from spices.",
}
_PER_PAGE = 2
_SESSION = "session=demo"
_LOGIN = """<form method=post><input type=hidden name=csrf value=k3y><input name=user>
<input type=password name=password><button>Sign in</button></form>"""
_SCRIPT = """<ul></ul><script>fetch("/api/teas?page=1").then(answer => answer.json()).then(({teas}) => {
  for (const tea of teas) document.querySelector("ul").appendChild(document.createElement("li")).append(tea.name)
})</script>"""


def _pages() -> dict[str, tuple[str, str]]:
    """Each path's content type and body."""

    def html(title: str, body: str) -> tuple[str, str]:
        menu = '<nav><a href="/">Home</a> <a href="/shop?page=1">Shop</a> <a href="/docs/brewing">Docs</a></nav>'
        return (
            "text/html",
            f"<!doctype html><title>{title}</title>{menu}<main><h1>{title}</h1>{body}</main>",
        )

    links = ["/login", "/app", "/old-shop", "/private/accounts", "/lost", "https://example.com/"]
    pages = {
        "/robots.txt": ("text/plain", ROBOTS),
        "/": html("The Tea Shop", " ".join(f'<a href="{link}">{link}</a>' for link in links)),
        "/login": html("Sign in", _LOGIN),
        "/orders": html(
            "Your orders",
            '<li class=order>Assam</li><li class=order>Sencha</li><a href="/logout">Out</a>',
        ),
        "/app": html("Today's teas", _SCRIPT),
    }
    pages |= {f"/docs/{name}": html(name.title(), f"<p>{text}</p>") for name, text in DOCS.items()}
    teas = list(enumerate(TEAS.items(), 1))
    for number, (name, price) in teas:
        pages[f"/products/{number}"] = html(name, f"<p>€<span class=price>{price:.2f}</span></p>")
    for page, start in enumerate(range(0, len(teas), _PER_PAGE), 1):
        listed, last = teas[start : start + _PER_PAGE], start + _PER_PAGE >= len(teas)
        items = "".join(
            f'<li><a class=product href="/products/{n}">{name}</a></li>' for n, (name, _) in listed
        )
        onward = "" if last else f'<a rel=next href="?page={page + 1}">Next</a>'
        pages[f"/shop?page={page}"] = html(f"Teas, page {page}", f"<ul>{items}</ul>{onward}")
        rows = [{"name": name, "price": price} for _, (name, price) in listed]
        answer = {"teas": rows, "next": None if last else f"?page={page + 1}"}
        pages[f"/api/teas?page={page}"] = ("application/json", json.dumps(answer))
    return pages


class _Handler(BaseHTTPRequestHandler):
    pages = _pages()

    def do_GET(self) -> None:
        if self.path == "/old-shop":
            self._reply(301, {"Location": "/shop?page=1"})
        elif self.path == "/orders" and _SESSION not in self.headers.get("Cookie", ""):
            self._reply(302, {"Location": "/login"})
        else:
            kind, body = self.pages.get(self.path, ("text/html", "<title>Not found</title>"))
            self._reply(
                200 if self.path in self.pages else 404,
                {"Content-Type": f"{kind}; charset=utf-8"},
                body,
            )

    def do_POST(self) -> None:
        form = parse_qs(
            self.rfile.read(int(self.headers.get("Content-Length", 0))).decode(errors="replace")
        )
        if form == {"csrf": ["k3y"], "user": ["ada"], "password": ["oolong"]}:
            self._reply(303, {"Location": "/orders", "Set-Cookie": _SESSION})
        else:
            self._reply(403, {})

    def _reply(self, status: int, headers: dict[str, str], body: str = "") -> None:
        self.send_response(status)
        for name, value in {**headers, "Content-Length": str(len(body.encode()))}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body.encode())

    def log_message(self, *_: object) -> None:
        pass


@contextmanager
def serving(port: int = 0) -> Iterator[str]:
    """Serve the site on loopback. Gives its URL."""
    try:
        server = ThreadingHTTPServer(("127.0.0.1", port), _Handler)
    except (OSError, OverflowError) as error:
        raise JobError(f"port {port} cannot be used: {error}") from None
    with server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/"
        finally:
            server.shutdown()
