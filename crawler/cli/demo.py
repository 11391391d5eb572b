"""The demo site: a shop, docs, a JSON API, a login, a scripted page and a forbidden corner."""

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
    "brewing": "Warm the pot, then use <b>three grams</b> a cup. See <a href=storing>storing</a>.",
    "storing": "Keep tea dry, dark and away from spices.",
}
_PER_PAGE = 2
_SESSION = "session=demo"
_LOGIN = """<form method=post><input type=hidden name=csrf value=k3y><input name=user>
<input type=password name=password><button>Sign in</button></form>"""
_SCRIPT = """<ul></ul><script>
fetch("/api/teas?page=1").then(answer => answer.json()).then(({teas}) => {
  const list = document.querySelector("ul")
  for (const tea of teas) list.appendChild(document.createElement("li")).append(tea.name)
})</script>"""
_MENU = """<nav><a href="/">Home</a> <a href="/shop?page=1">Shop</a>
<a href="/docs/brewing">Docs</a></nav>"""
_HOME_LINKS = ("/login", "/app", "/old-shop", "/private/accounts", "/lost", "https://example.com/")
_ORDERS = '<li class=order>Assam</li><li class=order>Sencha</li><a href="/logout">Out</a>'

_Pages = dict[str, tuple[str, str]]  # each path's content type and body


def _html(title: str, body: str) -> tuple[str, str]:
    main = f"<main><h1>{title}</h1>{body}</main>"
    return "text/html", f"<!doctype html><title>{title}</title>{_MENU}{main}"


def _pages() -> _Pages:
    home = " ".join(f'<a href="{link}">{link}</a>' for link in _HOME_LINKS)
    pages = {
        "/robots.txt": ("text/plain", ROBOTS),
        "/": _html("The Tea Shop", home),
        "/login": _html("Sign in", _LOGIN),
        "/orders": _html("Your orders", _ORDERS),
        "/app": _html("Today's teas", _SCRIPT),
        "/downloads": _html("Downloads", '<a href="/catalogue.pdf">Our catalogue</a>'),
        "/catalogue.pdf": ("application/pdf", _pdf("Tea catalogue")),
    }
    for name, text in DOCS.items():
        pages[f"/docs/{name}"] = _html(name.title(), f"<p>{text}</p>")
    return pages | _shop()


def _shop() -> _Pages:
    """The products, and each page of their list as HTML and as JSON."""
    pages = {}
    teas = list(enumerate(TEAS, 1))
    for number, name in teas:
        price = f"<p>€<span class=price>{TEAS[name]:.2f}</span></p>"
        pages[f"/products/{number}"] = _html(name, price)
    for page, start in enumerate(range(0, len(teas), _PER_PAGE), 1):
        listed = teas[start : start + _PER_PAGE]
        onward = f"?page={page + 1}" if start + _PER_PAGE < len(teas) else None
        items = [f'<li><a class=product href="/products/{n}">{name}</a></li>' for n, name in listed]
        link = f'<a rel=next href="{onward}">Next</a>' if onward else ""
        pages[f"/shop?page={page}"] = _html(
            f"Teas, page {page}", f"<ul>{''.join(items)}</ul>{link}"
        )
        rows = [{"name": name, "price": TEAS[name]} for _, name in listed]
        answer = json.dumps({"teas": rows, "next": onward})
        pages[f"/api/teas?page={page}"] = ("application/json", answer)
    return pages


def _pdf(text: str) -> str:
    """A PDF of one page with one line. It is all ASCII, so its offsets count characters."""
    content = f"BT /F 24 Tf 72 720 Td ({text}) Tj ET"
    font = "/Resources<</Font<</F<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>>>>>"
    objects = [
        "<</Type/Catalog/Pages 2 0 R>>",
        "<</Type/Pages/Kids[3 0 R]/Count 1>>",
        f"<</Type/Page/Parent 2 0 R/MediaBox[0 0 595 842]/Contents 4 0 R{font}>>",
        f"<</Length {len(content)}>>\nstream\n{content}\nendstream",
    ]
    file = "%PDF-1.4\n"
    index = "xref\n0 5\n0000000000 65535 f \n"
    for number, body in enumerate(objects, 1):
        index += f"{len(file):010} 00000 n \n"
        file += f"{number} 0 obj\n{body}\nendobj\n"
    return f"{file}{index}trailer\n<</Size 5/Root 1 0 R>>\nstartxref\n{len(file)}\n%%EOF\n"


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
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        form = parse_qs(body.decode(errors="replace"))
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
