"""One HTTP hop. It follows no redirect and repeats no request: both must pass the gate and the pace again."""

import asyncio
import errno
import socket
import ssl
from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, ClassVar
from weakref import WeakSet

import aiohttp
from aiohttp.abc import AbstractResolver, ResolveResult
from aiohttp.connector import Connection
from cachetools import TTLCache
from multidict import CIMultiDict
from yarl import URL

from crawler import urls
from crawler.errors import FetchError, JobError, StateError, Transient, Unreachable, needs_extra
from crawler.job.model import Job
from crawler.net.addresses import Addresses
from crawler.net.decoding import Decoder
from crawler.net.response import Choose, Intake, Response
from crawler.request import Plan
from crawler.text import printable, shorten

_KEEP_ALIVE = 10.0
_LONGEST_HEADER = 100_000
_MOST_HEADERS = 256
_NO_TIMEOUT = aiohttp.ClientTimeout()


class Stale(Transient):
    """The server had closed a kept connection. That is no fault of the host or the URL."""


@dataclass(slots=True)
class _Hop:
    on_send: Callable[[], None]
    connected: bool = False
    reused: bool = False


_hop: ContextVar[_Hop] = ContextVar("hop")


class _Connector(aiohttp.TCPConnector):
    """Reports the moment when a request leaves, which is after any lookup and handshake."""

    _used: ClassVar[WeakSet[Any]] = WeakSet()

    async def connect(self, *arguments: Any, **options: Any) -> Connection:
        connection = await super().connect(*arguments, **options)
        hop = _hop.get()
        try:
            hop.on_send()
        except BaseException:
            connection.close()
            raise
        hop.connected, hop.reused = True, connection.protocol in self._used
        if not hop.reused:
            self._used.add(connection.protocol)
        return connection


class _Resolver(AbstractResolver):
    def __init__(self, addresses: Addresses, guarded: bool) -> None:
        self._addresses, self._guarded = addresses, guarded

    async def resolve(self, host: str, port: int = 0, family: int = 0) -> list[ResolveResult]:
        return [
            ResolveResult(hostname=host, host=address, port=port, family=_family(address), proto=0, flags=0)
            for address in await self._addresses.look_up(host.rstrip("."), self._guarded)
        ]

    async def close(self) -> None:
        pass


def _family(address: str) -> socket.AddressFamily:
    return socket.AF_INET6 if ":" in address else socket.AF_INET


async def _never_resend(request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType) -> aiohttp.ClientResponse:
    """aiohttp answers these two errors by sending a GET again at once, which would break the pace."""
    try:
        return await send(request)
    except (aiohttp.ClientOSError, aiohttp.ServerDisconnectedError) as error:
        if isinstance(error, aiohttp.ClientConnectorError):
            raise
        raise aiohttp.ClientConnectionError(getattr(error, "strerror", "") or "the server hung up") from error


class Fetcher:
    def __init__(self, job: Job, addresses: Addresses, idle_sockets: int) -> None:
        self._network = job.network
        self._addresses = addresses
        self._socks = (job.network.proxy or "").startswith("socks")
        self._proxy = None if self._socks else job.network.proxy
        # aiohttp does not bound idle sockets. So only these origins keep theirs; the others' close after each answer.
        self._kept: TTLCache[str, bool] = TTLCache(idle_sockets // job.politeness.per_host + 1, ttl=3 * _KEEP_ALIVE)
        self._keeping = self._session(keepalive_timeout=_KEEP_ALIVE)
        self._closing = self._session(force_close=True)

    async def close(self) -> None:
        await self._keeping.close()
        await self._closing.close()

    async def fetch(
        self, url: str, plan: Plan, headers: CIMultiDict[str], choose: Choose, on_send: Callable[[], None], gap: float
    ) -> Response:
        """`gap` is how soon the host may be asked again. Raises FetchError."""
        origin = urls.origin_of(url)
        keep = plan.repeatable and gap < _KEEP_ALIVE  # a kept connection may be stale, which costs a second try
        keep = keep and (len(self._kept) < self._kept.maxsize or origin in self._kept)
        if keep:
            self._kept[origin] = True
        hop = _Hop(on_send)
        _hop.set(hop)
        try:
            async with asyncio.timeout(self._network.timeout) as timeout:
                answer = await (self._keeping if keep else self._closing).request(
                    plan.method,
                    _as_linked(url),
                    headers=headers,
                    data=plan.body or None,
                    proxy=self._proxy,
                    allow_redirects=False,
                )
                hop.reused = False  # whatever fails from here on, the connection was alive
                try:
                    response = Response(url, answer.status, answer.headers)
                    intake = choose(response)
                    if intake.patience > 1:
                        timeout.reschedule(asyncio.get_running_loop().time() + intake.patience * self._network.timeout)
                    await _read(answer, response, intake)
                finally:
                    answer.close()  # a connection whose body was read to the end is back in the pool by now
            return response
        except (FetchError, StateError):
            raise
        except self._failures as error:
            raise _named(error, hop, self._network.timeout) from None

    def _session(self, **options: Any) -> aiohttp.ClientSession:
        self._failures: tuple[type[Exception], ...] = (aiohttp.ClientError, aiohttp.http.HttpProcessingError)
        self._failures += (OSError, ValueError, EOFError)
        options |= {"limit": 0, "use_dns_cache": False, "ssl": _trust(self._network.ca_file)}
        if self._socks:
            with needs_extra("socks", "A SOCKS proxy"):
                import aiohttp_socks as socks
            self._failures += (socks.ProxyError, socks.ProxyConnectionError, socks.ProxyTimeoutError)
            kind: Any = type("Connector", (_Connector, socks.ProxyConnector), {})
            connector = kind.from_url(str(self._network.proxy).replace("socks5h:", "socks5:"), **options)
        else:  # behind a proxy, the only name looked up is the proxy's own
            connector = _Connector(resolver=_Resolver(self._addresses, guarded=not self._proxy), **options)
        return aiohttp.ClientSession(
            connector=connector,
            cookie_jar=aiohttp.DummyCookieJar(),
            middlewares=(_never_resend,),
            timeout=_NO_TIMEOUT,
            auto_decompress=False,
            max_line_size=_LONGEST_HEADER,
            max_field_size=_LONGEST_HEADER,
            max_headers=_MOST_HEADERS,
        )


def _trust(ca_file: str | None) -> ssl.SSLContext | bool:
    try:
        return ssl.create_default_context(cafile=ca_file) if ca_file else True
    except ssl.SSLError:
        raise JobError(f"network.ca_file: {ca_file} holds no certificate in PEM form") from None


@lru_cache(maxsize=4096)
def _origin_url(origin: str) -> URL:
    return URL(origin, encoded=True)


def _as_linked(url: str) -> URL:
    if url.endswith("?"):  # yarl drops an empty query, but sends a path as it is
        return _origin_url(urls.origin_of(url)).with_path(urls.target_of(url), encoded=True)
    return URL(url, encoded=True)


async def _read(answer: aiohttp.ClientResponse, response: Response, intake: Intake) -> None:
    encodings = answer.headers.getall("Content-Encoding", ())
    decoder = Decoder(encodings) if encodings else None
    pieces: list[bytes] = []
    keep = intake.sink or pieces.append
    promised = (answer.content_length or 0) if answer.method != "HEAD" and answer.status != 304 else 0
    over = intake.excess != "cut" and promised > intake.limit
    while not over and (data := await answer.content.readany()):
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


def _named(error: Exception, hop: _Hop, seconds: float) -> Exception:
    """The one place where a failure gets its name."""
    detail = shorten(printable(" ".join((getattr(error, "message", None) or str(error)).split())), 200)
    if getattr(error, "errno", None) in (errno.EMFILE, errno.ENFILE):
        return StateError("too many open files; raise the limit (ulimit -n) or lower network.concurrency")
    if isinstance(error, aiohttp.ClientConnectorCertificateError):
        error = error.certificate_error
    if isinstance(error, ssl.SSLCertVerificationError):
        return FetchError("bad certificate", error.verify_message)
    if isinstance(error, aiohttp.ClientHttpProxyError):
        return Unreachable("proxy refused", f"HTTP {error.status}")
    if isinstance(error, TimeoutError):
        detail = f"no {'whole answer' if hop.connected else 'connection'} within {seconds:g} s"
        return Transient("timeout", detail) if hop.connected else Unreachable("timeout", detail)
    if isinstance(error, aiohttp.InvalidURL):
        return FetchError("bad URL", detail)
    if not hop.connected:
        return Unreachable("no connection", getattr(error, "strerror", None) or detail)
    if isinstance(error, aiohttp.ClientPayloadError):
        return Transient("cut body", "the body ends early, or its chunks are broken")
    if isinstance(error, (aiohttp.ClientConnectionError, OSError)):
        return (Stale if hop.reused else Transient)("connection lost", detail)
    return Transient("bad response", detail)
