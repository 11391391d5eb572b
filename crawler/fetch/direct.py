"""One HTTP hop. It follows no redirect and repeats no request: both must pass the gate and the pace again.

aiohttp's connector makes and pools the connections, and its parser reads the answers. Its session is left out: it sends
a GET again after a disconnect, rewrites URLs, and adds a sixth to a small page's time. The layer below the session is
not a stable interface, so pyproject.toml pins aiohttp's minor version.
"""

import asyncio
import errno
import socket
import ssl
from collections.abc import Callable
from functools import lru_cache
from typing import Any
from weakref import WeakSet

import aiohttp
from aiohttp.abc import AbstractResolver, ResolveResult
from aiohttp.client_proto import ResponseHandler
from aiohttp.connector import Connection
from aiohttp.http import StreamWriter
from cachetools import TTLCache
from multidict import CIMultiDict
from yarl import URL

from crawler.errors import (
    FetchError,
    JobError,
    Stale,
    StateError,
    Transient,
    Unreachable,
    needs_extra,
)
from crawler.fetch.addresses import Addresses
from crawler.fetch.decoding import Decoder
from crawler.job.model import Job
from crawler.model import urls
from crawler.model.request import Request
from crawler.model.response import Choose, Intake, Response
from crawler.support.text import printable, shorten

_KEEP_ALIVE = 10.0
_LONGEST_HEADER = 100_000
_MOST_HEADERS = 256
_NO_TIMEOUT = aiohttp.ClientTimeout()


class _Resolver(AbstractResolver):
    def __init__(self, addresses: Addresses, guarded: bool) -> None:
        self._addresses, self._guarded = addresses, guarded

    async def resolve(self, host: str, port: int = 0, family: int = 0) -> list[ResolveResult]:
        return [
            ResolveResult(
                hostname=host, host=address, port=port, family=_family(address), proto=0, flags=0
            )
            for address in await self._addresses.look_up(host.rstrip("."), self._guarded)
        ]

    async def close(self) -> None:
        pass


def _family(address: str) -> socket.AddressFamily:
    return socket.AF_INET6 if ":" in address else socket.AF_INET


class DirectTransport:
    def __init__(self, job: Job, addresses: Addresses, idle_sockets: int) -> None:
        self._network, self._addresses = job.network, addresses
        self._loop = asyncio.get_running_loop()
        self._socks = (job.network.proxy or "").startswith("socks")
        self._proxy = URL(job.network.proxy) if job.network.proxy and not self._socks else None
        self._failures: tuple[type[Exception], ...] = (
            aiohttp.ClientError,
            aiohttp.http.HttpProcessingError,
        )
        self._failures += (OSError, ValueError, EOFError, aiohttp.EofStream)
        self._destination = lru_cache(maxsize=4096)(self._new_destination)
        self._used: WeakSet[ResponseHandler] = WeakSet()
        # aiohttp does not bound idle sockets. So only these origins keep theirs; the others' close after each answer.
        self._kept: TTLCache[str, float] = TTLCache(
            idle_sockets // job.politeness.per_host + 1, ttl=3 * _KEEP_ALIVE
        )
        self._keeping = self._connector(keepalive_timeout=_KEEP_ALIVE)
        self._closing = self._connector(force_close=True)

    async def close(self) -> None:
        await self._keeping.close()
        await self._closing.close()

    async def fetch(
        self,
        url: str,
        request: Request,
        headers: CIMultiDict[str],
        choose: Choose,
        on_send: Callable[[], None],
        gap: float,
    ) -> Response:
        """`on_send` is called as the request leaves. `gap` is how soon the host may be asked again."""
        origin = urls.origin_of(url)
        keep = (
            request.repeatable and gap < _KEEP_ALIVE and self._may_keep(origin)
        )  # a stale one would cost a second try
        connection, may_be_stale = None, False
        try:
            async with asyncio.timeout(self._network.timeout) as timeout:
                destination = self._destination(origin)
                connection = await self._connect(destination, keep)
                protocol = connection.protocol
                assert protocol is not None
                if not (may_be_stale := protocol in self._used):
                    self._used.add(protocol)
                target = url if self._proxy and url.startswith("http:") else url[len(origin) :]
                on_send()
                await self._write(protocol, target, request, destination.headers, headers, keep)
                head, body = await protocol.read()
                while head.code < 200 and head.code != 101:  # interim answers, such as Early Hints
                    head, body = await protocol.read()
                if (
                    head.code == 408 and may_be_stale
                ):  # some servers say this as they close an idle connection
                    raise Stale("connection lost", "the server had timed the connection out")
                if (
                    head.code == 407 and self._proxy
                ):  # the proxy's word must not pass for the site's
                    raise Unreachable("proxy refused", "HTTP 407")
                may_be_stale = False
                response = Response(url, head.code, head.headers)
                intake = choose(response)
                if intake.patience > 1:
                    timeout.reschedule(self._loop.time() + intake.patience * self._network.timeout)
                if request.method != "HEAD" and head.code != 304:
                    await _read(body, response, intake)
            connection.release()  # which closes it unless the body was read to its end
            return response
        except (FetchError, StateError):
            raise
        except self._failures as error:
            raise _named(
                error, connection is not None, may_be_stale, self._network.timeout
            ) from None
        finally:
            if connection:
                connection.close()

    async def _connect(self, destination: aiohttp.ClientRequest, keep: bool) -> Connection:
        while True:
            connection = await (self._keeping if keep else self._closing).connect(
                destination, [], _NO_TIMEOUT
            )
            if not (
                (protocol := connection.protocol)
                and protocol.should_close
                and protocol in self._used
            ):
                return connection
            connection.close()  # the server sent something unasked, which would pass for the next answer

    async def _write(
        self,
        protocol: ResponseHandler,
        target: str,
        request: Request,
        first: CIMultiDict[str],
        more: CIMultiDict[str],
        keep: bool,
    ) -> None:
        protocol.set_response_params(
            skip_payload=request.method == "HEAD",
            read_until_eof=True,
            auto_decompress=False,
            max_line_size=_LONGEST_HEADER,
            max_field_size=_LONGEST_HEADER,
            max_headers=_MOST_HEADERS,
        )
        headers = first.copy()
        headers.extend(more)
        if request.body or request.method in ("POST", "PUT", "PATCH"):
            headers["Content-Length"] = str(len(request.body))
        if not keep:
            headers["Connection"] = "close"
        writer = StreamWriter(protocol, self._loop)
        await writer.write_headers(f"{request.method} {target} HTTP/1.1", headers)
        await writer.write_eof(request.body)

    def _may_keep(self, origin: str) -> bool:
        renewed, now = self._kept.get(origin), self._loop.time()
        if renewed is None and len(self._kept) >= self._kept.maxsize:
            return False
        if renewed is None or now > renewed + 1:
            self._kept[origin] = now
        return True

    def _new_destination(self, origin: str) -> aiohttp.ClientRequest:
        """What the connector needs to reach an origin. Its headers are Host and, once connected, a proxy's own."""
        unwanted = ("Accept", "Accept-Encoding", "User-Agent")
        address = URL(origin, encoded=True)
        return aiohttp.ClientRequest(
            "GET", address, skip_auto_headers=unwanted, proxy=self._proxy, loop=self._loop
        )

    def _connector(self, **options: Any) -> aiohttp.TCPConnector:
        options |= {"limit": 0, "use_dns_cache": False, "ssl": _trust(self._network.ca_file)}
        if not self._socks:  # behind a proxy, the only name looked up is the proxy's own
            return aiohttp.TCPConnector(
                resolver=_Resolver(self._addresses, guarded=not self._proxy), **options
            )
        with needs_extra("socks", "A SOCKS proxy"):
            import aiohttp_socks as socks
        self._failures += (socks.ProxyError, socks.ProxyConnectionError, socks.ProxyTimeoutError)
        return socks.ProxyConnector.from_url(
            str(self._network.proxy).replace("socks5h:", "socks5:"), **options
        )


def _trust(ca_file: str | None) -> ssl.SSLContext | bool:
    try:
        return ssl.create_default_context(cafile=ca_file) if ca_file else True
    except ssl.SSLError:
        raise JobError(f"network.ca_file: {ca_file} holds no certificate in PEM form") from None


async def _read(body: aiohttp.StreamReader, response: Response, intake: Intake) -> None:
    encodings = response.headers.getall("Content-Encoding", ())
    decoder = Decoder(encodings) if encodings else None
    pieces: list[bytes] = []
    keep = intake.sink or pieces.append
    over = intake.excess != "cut" and int(response.headers.get("Content-Length", 0)) > intake.limit
    while not over and (data := await body.readany()):
        for piece in decoder.feed(data) if decoder else (data,):
            try:
                keep(piece)
            except OSError as error:
                raise StateError(f"a download cannot be written: {error}") from None
            response.size += len(piece)
            if over := response.size > intake.limit:
                break
    if over and intake.excess == "fail":
        raise FetchError("too large", f"the body has more than {intake.limit:,} bytes")
    if over and intake.excess == "skip":
        response.unread = True
        return
    if decoder and not over:
        decoder.finish()
    response.body = b"".join(pieces)


def _named(error: Exception, connected: bool, may_be_stale: bool, seconds: float) -> Exception:
    """The one place where a failure gets its name."""
    detail = shorten(
        printable(" ".join(str(getattr(error, "message", None) or error).split())), 200
    )
    if getattr(error, "errno", None) in (errno.EMFILE, errno.ENFILE):
        return StateError(
            "too many open files; raise the limit (ulimit -n) or lower network.concurrency"
        )
    if isinstance(error, aiohttp.ClientConnectorCertificateError):
        error = error.certificate_error
    if isinstance(error, ssl.SSLCertVerificationError):
        return FetchError("bad certificate", error.verify_message)
    if isinstance(error, aiohttp.ClientHttpProxyError):
        return Unreachable("proxy refused", f"HTTP {error.status}")
    if isinstance(error, TimeoutError):
        detail = f"no {'whole answer' if connected else 'connection'} within {seconds:g} s"
        return Transient("timeout", detail) if connected else Unreachable("timeout", detail)
    if isinstance(error, aiohttp.InvalidURL):
        return FetchError("bad URL", detail)
    if not connected:
        return Unreachable("no connection", getattr(error, "strerror", None) or detail)
    if isinstance(error, aiohttp.ClientPayloadError):
        return Transient("cut body", "the body ends early, or its chunks are broken")
    if isinstance(error, (aiohttp.ClientConnectionError, aiohttp.EofStream, OSError)):
        detail = getattr(error, "strerror", None) or "the server hung up"
        return (Stale if may_be_stale else Transient)("connection lost", detail)
    return Transient("bad response", detail)
