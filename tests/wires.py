"""Answers as real servers send them, byte for byte, and a server that sends them."""

import asyncio
import gzip
import socket
import struct
import zlib
from contextlib import asynccontextmanager, suppress

import brotli
from multidict import CIMultiDict

from crawler.fetch import network
from crawler.fetch.decoding import zstd
from crawler.fetch.transport import Hop
from crawler.job.model import Job, Network
from crawler.model.request import Request
from crawler.model.response import Intake

BODY = b"<title>tea</title><p>" + b"".join(b"leaf %d " % number for number in range(300)) + b"END"
OK = b"HTTP/1.1 200 OK"
KIND = b"Content-Type: text/html"
LENGTH = b"Content-Length: %d" % len(BODY)
CHUNKED = b"Transfer-Encoding: chunked"
GZIP = b"Content-Encoding: gzip"
ZIPPED = gzip.compress(BODY)
SKIPPABLE = b"\x5a\x2a\x4d\x18\x03\0\0\0abc"
CLOSE = "close"
RESET = "reset"


def wire(*lines, body=BODY, ending=b"\r\n"):
    return ending.join([*lines, b"", body])


def length(size):
    return b"Content-Length: %d" % size


def encoded(name, body):
    return wire(OK, KIND, b"Content-Encoding: " + name, length(len(body)), body=body)


def chunks(ending=b"\r\n", after_size=b"", last=b"0\r\n\r\n"):
    pieces = (BODY[:100], BODY[100:])
    framed = [b"%x" % len(piece) + after_size + ending + piece + ending for piece in pieces]
    return b"".join(framed) + last


# Each is a list of steps: bytes to send, CLOSE or RESET. Each gives BODY.
REGULAR = {
    "plain": [wire(OK, KIND, LENGTH)],
    "chunks": [wire(OK, KIND, CHUNKED, body=chunks())],
    "chunk extensions": [wire(OK, KIND, CHUNKED, body=chunks(after_size=b";a=b"))],
    "padded chunk sizes": [wire(OK, KIND, CHUNKED, body=chunks(after_size=b"  "))],
    "trailers": [wire(OK, KIND, CHUNKED, body=chunks(last=b"0\r\nX-Sum: 1\r\n\r\n"))],
    "no reason": [wire(b"HTTP/1.1 200", KIND, LENGTH)],
    "early hints": [wire(b"HTTP/1.1 103 Hints", body=b"") + wire(OK, KIND, LENGTH)],
    "folded header": [wire(OK, b"Content-Type:", b" text/html", LENGTH)],
    "padded length": [wire(OK, KIND, LENGTH + b"  ")],
    "long blank header": [wire(OK, KIND, b"X-A:" + b" " * 200_000, LENGTH)],
    "lf headers": [wire(OK, KIND, LENGTH, ending=b"\n")],
    "control in a value": [wire(OK, KIND, b"X-A: \x01\x7f\xff", LENGTH)],
    "many headers": [wire(OK, KIND, *[b"X-A: b"] * 1000, LENGTH)],
    "gzip": [encoded(b"gzip", ZIPPED)],
    "gzip without its trailer": [encoded(b"gzip", ZIPPED[:-8])],
    "gzip with half its trailer": [encoded(b"gzip", ZIPPED[:-3])],
    "gzip with a tail": [encoded(b"gzip", ZIPPED + b"\n<!-- 3 ms -->")],
    "zlib without its checksum": [encoded(b"deflate", zlib.compress(BODY)[:-4])],
    "bare deflate": [encoded(b"deflate", zlib.compress(BODY)[2:-4])],
    "brotli": [encoded(b"br", brotli.compress(BODY))],
    "skippable frame first": [encoded(b"zstd", SKIPPABLE + zstd.compress(BODY))],
    "skippable frame between": [
        encoded(b"zstd", zstd.compress(BODY[:99]) + SKIPPABLE + zstd.compress(BODY[99:]))
    ],
}
# These also give BODY, but their connection must not be used again.
ODD = {
    "length twice": [wire(OK, LENGTH, KIND, LENGTH)],
    "length listed twice": [wire(OK, KIND, LENGTH + b", %d" % len(BODY))],
    "length with a unit": [wire(OK, KIND, LENGTH + b" bytes"), CLOSE],
    "length beside chunks": [wire(OK, KIND, length(7), CHUNKED, body=chunks())],
    "no colon": [wire(OK, b"X-Frame-Options=deny;", KIND, LENGTH)],
    "status line twice": [wire(OK, OK, KIND, LENGTH)],
    "space in a name": [wire(OK, b"Cache Control: none", KIND, LENGTH)],
    "space before the colon": [wire(OK, b"Content-Type : text/html", LENGTH)],
    "no name": [wire(OK, b": nothing", KIND, LENGTH)],
    "lf chunks": [wire(OK, KIND, CHUNKED, body=chunks(b"\n", last=b"0\n\n"))],
    "bytes after the body": [wire(OK, KIND, LENGTH, body=BODY + b"\n<!-- 3 ms -->")],
    "bytes after the chunks": [wire(OK, KIND, CHUNKED, body=chunks() + b"more")],
    "no line after the last chunk": [wire(OK, KIND, CHUNKED, body=chunks(last=b"0\r\n")), CLOSE],
    "no length": [wire(OK, KIND), CLOSE],
    "http 1.0": [wire(b"HTTP/1.0 200 OK", KIND, LENGTH)],
    "gzip under its plain length": [wire(OK, KIND, GZIP, LENGTH, body=ZIPPED)],
    "gzip under a long length": [wire(OK, KIND, GZIP, length(9999), body=ZIPPED), CLOSE],
    "gzip under a short length": [wire(OK, KIND, GZIP, length(50), body=ZIPPED)],
}
BROKEN = {
    "short body": ([wire(OK, KIND, LENGTH, body=BODY[:-1]), CLOSE], "cut body"),
    "reset with no length": ([wire(OK, KIND), RESET], "cut body"),
    "no last chunk": ([wire(OK, KIND, CHUNKED, body=chunks(last=b"")), CLOSE], "cut body"),
    "bad chunk": ([wire(OK, KIND, CHUNKED, body=b"zz\r\nab\r\n")], "bad response"),
    "lengths that differ": ([wire(OK, KIND, LENGTH, length(5))], "bad response"),
    "cut gzip": ([encoded(b"gzip", ZIPPED[:-12]), CLOSE], "cut body"),
    "cut gzip, kept open": ([encoded(b"gzip", ZIPPED[:-12])], "cut body"),
    "gzip that never starts": ([wire(OK, KIND, GZIP, LENGTH, body=b""), CLOSE], "cut body"),
    "wrong checksum": ([encoded(b"gzip", ZIPPED[:-8] + bytes(8))], "bad encoding"),
    "not gzip": ([encoded(b"gzip", BODY)], "bad encoding"),
}


class Server:
    """Answers each path with its steps, and notes each request with its connection's number."""

    def __init__(self, routes):
        self.routes = {"/robots.txt": [wire(b"HTTP/1.1 404 No", length(0), body=b"")], **routes}
        self.requests = []
        self.writers = []

    def connection_of(self, path):
        return next(number for number, asked, _ in self.requests if asked == path)

    async def talk(self, reader, writer):
        self.writers.append(writer)
        number = len(self.writers)
        with suppress(asyncio.IncompleteReadError, OSError):
            while not writer.is_closing():
                head = await reader.readuntil(b"\r\n\r\n")
                path = head.split()[1].decode()
                self.requests.append((number, path, head))
                for step in self.routes.get(path, REGULAR["plain"]):
                    self._take(step, writer)
        writer.close()

    def _take(self, step, writer):
        if step == RESET:
            linger = struct.pack("ii", 1, 0)
            writer.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, linger)
            writer.transport.abort()
        elif step == CLOSE:
            writer.close()
        else:
            writer.write(step)


@asynccontextmanager
async def serving(routes, tls=None):
    server = Server(routes)
    async with await asyncio.start_server(server.talk, "127.0.0.1", ssl=tls) as listener:
        server.port = listener.sockets[0].getsockname()[1]
        server.origin = f"{'https' if tls else 'http'}://127.0.0.1:{server.port}"
        try:
            yield server
        finally:
            for writer in server.writers:
                writer.transport.abort()


WHOLE = Intake(1_000_000)


@asynccontextmanager
async def sending(sites=None, idle_sockets=10, **settings):
    """A function that sends one hop over a new transport."""
    job = Job(network=Network(resolve={"*.test": "127.0.0.1"}, **settings), sites=sites or {})
    _, transport = network.open_network(job, lambda host: True, idle_sockets)

    async def send(url, intake=WHOLE, timeout=10, headers=(), **request):
        headers = CIMultiDict(headers)
        hop = Hop(url, Request(**request), headers, timeout, 0, lambda: None, lambda _: intake)
        return await transport.send(hop)

    try:
        yield send
    finally:
        await transport.close()
