"""Scripted sites on loopback that log what they are asked, and when."""

import json
import socket
import struct
import threading
import time
import zlib
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import pairwise
from socketserver import TCPServer

SLACK = 0.005  # between a request's arrival and its thread reading the clock


@dataclass
class Hit:
    at: float
    method: str
    path: str
    headers: object  # any letter case
    body: bytes
    ended: float = float("inf")


@dataclass
class Answer:
    body: bytes | str = b""
    status: int = 200
    headers: dict = field(default_factory=dict)
    after: float = 0.0
    raw: object = (
        None  # chunks of bytes to send in place of a well-formed answer; the connection then closes
    )
    reset: bool = False


def words_for(name):
    """A sentence that only this page has, so that it is no copy of another."""
    words = ("green", "black", "white", "leaf", "bud", "pot", "cup", "hill", "dawn", "steam")
    number = zlib.crc32(name.encode())
    return f"<p>{' '.join(words[int(digit)] for digit in f'{number:010}')}.</p>"


def answer(body=b"", status=200, kind="text/plain", after=0.0, **headers):
    named = {name.replace("_", "-"): value for name, value in headers.items()}
    return Answer(body, status, {"Content-Type": kind, **named}, after)


def html(markup, **options):
    return answer(markup, **{"kind": "text/html; charset=utf-8", **options})


def page(*links, title="page", **options):
    return html(
        f"<title>{title}</title>" + "".join(f'<a href="{link}">link</a>' for link in links),
        **options,
    )


def data(value, **options):
    return answer(json.dumps(value), kind="application/json", **options)


def moved(target, status=302, **options):
    return answer(status=status, Location=target, **options)


def numbered(count, prefix="/p"):
    return [f"{prefix}{number}" for number in range(count)]


class Site(ThreadingHTTPServer):
    """A route is an Answer, a list of them (the last repeats), or a function of the Hit.

    The route "*" takes the rest.
    """

    request_queue_size = 512

    def __init__(self, host, routes, tls=None):
        super().__init__((host, 0), _Handler)
        self.host, self.port, self.scheme = host, self.server_address[1], "https" if tls else "http"
        if tls:
            self.socket = tls.wrap_socket(
                self.socket, server_side=True, do_handshake_on_connect=False
            )
        self.routes = {"/robots.txt": answer(status=404), "*": page(), **routes}
        self.hits = []
        self.counts = Counter()
        self.closing = threading.Event()
        threading.Thread(target=self.serve_forever, args=(3600,), daemon=True).start()

    def server_bind(self):
        TCPServer.server_bind(self)  # HTTPServer's would look the address up

    def handle_error(self, request, client_address):
        pass  # the crawler hung up

    def close(self):
        self.closing.set()
        stopping = threading.Thread(target=self.shutdown)
        stopping.start()
        while stopping.is_alive():  # a connection wakes the idle server, so that it need not poll
            with suppress(OSError):
                socket.create_connection(self.server_address[:2], timeout=1).close()
            stopping.join(0.002)
        self.server_close()

    def url(self, path="/", host=None):
        return f"{self.scheme}://{host or self.host}:{self.port}{path}"

    @property
    def pages(self):
        """Every path asked for but robots.txt, in order."""
        return [hit.path for hit in self.hits if hit.path != "/robots.txt"]

    def on(self, path):
        return [hit for hit in self.hits if hit.path == path]


def least_gap(hits):
    """Generous by SLACK, so that it can be compared with a delay directly."""
    times = sorted(hit.at for hit in hits)
    return (
        min((later - earlier for earlier, later in pairwise(times)), default=float("inf")) + SLACK
    )


def most_at_once(hits):
    return max(sum(other.at <= hit.at < other.ended for other in hits) for hit in hits)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        site, at = self.server, time.monotonic()
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        hit = Hit(at, self.command, self.requestline.split(" ")[1], self.headers, body)
        site.counts[hit.path] += 1
        site.hits.append(hit)
        route = site.routes.get(hit.path, site.routes["*"])
        if isinstance(route, list):
            route = route[min(site.counts[hit.path], len(route)) - 1]
        reply = route(hit) if callable(route) else route
        closing = site.closing.wait(reply.after)
        hit.ended = time.monotonic()
        if closing or reply.reset:
            self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            self.connection.close()
            self.close_connection = True
        elif reply.raw is not None:
            self.close_connection = True
            for chunk in reply.raw:
                if not site.closing.is_set():
                    self.wfile.write(chunk)
        else:
            self._send(reply)

    do_POST = do_PUT = do_HEAD = do_OPTIONS = do_DELETE = do_GET

    def _send(self, reply):
        body = reply.body.encode() if isinstance(reply.body, str) else reply.body
        lines = [f"HTTP/1.1 {reply.status} Answer", f"Content-Length: {len(body)}"]
        for name, values in reply.headers.items():
            lines += [
                f"{name}: {value}" for value in (values if isinstance(values, list) else [values])
            ]
        self.wfile.write(
            "\r\n".join([*lines, "", ""]).encode("latin-1") + body * (self.command != "HEAD")
        )

    def log_message(self, *_):
        pass
