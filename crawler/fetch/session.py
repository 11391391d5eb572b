"""The adapter on aiohttp's ClientSession: for proxies, and for aioresponses to mock.

The session connects and writes the request. On a real connection the exchange reads the answer,
as under the direct adapter, and the session is then shown only its status.
"""

import asyncio
import re
from contextvars import ContextVar
from typing import Any, TypeVar

import aiohttp
from aiohttp.abc import AbstractResolver, ResolveResult
from multidict import CIMultiDict, CIMultiDictProxy
from yarl import URL

from crawler.errors import CrawlerError, FetchError, Transient, Unreachable, needs_extra
from crawler.fetch import failures
from crawler.fetch.adapter import Adapter
from crawler.fetch.addresses import Addresses, family_of
from crawler.fetch.exchange import Exchange
from crawler.fetch.line import Line
from crawler.fetch.mocking import is_mocked
from crawler.fetch.pool import KEEP_ALIVE
from crawler.fetch.transport import Hop
from crawler.job.model import Job
from crawler.model import urls

Connector = TypeVar("Connector", bound=aiohttp.TCPConnector)

_connecting: ContextVar[tuple[Exchange, asyncio.Timeout]] = ContextVar("connecting")
_NOT_UTF8 = re.compile("[\udc80-\udcff]")
_STAND_IN = "bytes-that-are-not-utf-8"


class SessionTransport(Adapter):
    """A Transport with two sessions: one keeps its connections, and the other closes them."""

    def __init__(self, job: Job, addresses: Addresses, idle_sockets: int) -> None:
        super().__init__(job, addresses, idle_sockets)
        proxy = self._proxy_setting
        self._socks = proxy.replace("socks5h:", "socks5:") if proxy.startswith("socks") else None
        self._proxy = URL(proxy) if proxy and not self._socks else None
        self._expected: tuple[type[Exception], ...] = (
            aiohttp.ClientError,
            aiohttp.http.HttpProcessingError,
        )
        self._keeping = _new_session(self._new_connector(keepalive_timeout=KEEP_ALIVE))
        self._closing = _new_session(self._new_connector(force_close=True))

    async def close(self) -> None:
        await self._keeping.close()
        await self._closing.close()

    async def _carry(self, exchange: Exchange) -> None:
        try:
            async with asyncio.timeout_at(exchange.deadline) as timeout:
                token = _connecting.set((exchange, timeout))
                try:
                    await self._request(exchange)
                finally:
                    _connecting.reset(token)
        except self._expected as error:
            raise _in_our_terms(error, exchange.sent) from None

    async def _request(self, exchange: Exchange) -> None:
        hop = exchange.hop
        headers = hop.headers.copy()
        keep = self._may_keep(hop, urls.origin_of(hop.url))
        if self._proxy and self._proxy.user and hop.url.startswith("http:"):
            keep = False  # aiohttp 3.12 gives the proxy's password only on a new connection
        if is_mocked():
            exchange.leave()
        elif _has_raw_cookie(hop):
            headers["Cookie"] = _STAND_IN
            keep = False
        session = self._keeping if keep else self._closing
        uses_tls = hop.url.startswith("https:") or (self._proxy and self._proxy.scheme == "https")
        answer = await session.request(
            hop.request.method,
            URL(urls.without_route(hop.url), encoded=True),
            headers=headers,
            data=hop.request.body or None,
            allow_redirects=False,
            proxy=self._proxy,
            ssl=self._trust.context_for(urls.host_of(hop.url)) if uses_tls else True,
        )
        async with answer:
            if not exchange.ended:
                await _take_mocked(answer, exchange)

    def _new_connector(self, **options: Any) -> aiohttp.TCPConnector:
        options.update(limit=0, use_dns_cache=False)
        if not self._socks:
            # Behind a proxy, the only name that is looked up is the proxy's own.
            resolver = _Resolver(self._addresses, guarded=not self._proxy)
            return _attaching(aiohttp.TCPConnector)(resolver=resolver, **options)
        with needs_extra("socks", "A SOCKS proxy"):
            import aiohttp_socks as socks
        self._expected += (socks.ProxyError, socks.ProxyConnectionError, socks.ProxyTimeoutError)
        return _attaching(socks.ProxyConnector).from_url(self._socks, **options)


def _in_our_terms(error: Exception, sent: bool) -> Exception:
    """aiohttp's error as one of ours, or as one that `failures` can name."""
    if isinstance(error, aiohttp.ClientConnectorCertificateError):
        return error.certificate_error
    if isinstance(error, (CrawlerError, TimeoutError)):
        return error
    if isinstance(error, aiohttp.ClientHttpProxyError):
        return Unreachable("proxy refused", f"HTTP {error.status}")
    detail = failures.detail_of(error)
    if isinstance(error, aiohttp.InvalidURL):
        return FetchError("bad URL", detail)
    if isinstance(error, aiohttp.ClientConnectorError) and sent:  # as only a mock can say
        return Unreachable("no connection", error.strerror or detail)
    if isinstance(error, OSError):
        return error
    if not sent or isinstance(error, aiohttp.ClientConnectionError):
        return OSError(detail)
    if isinstance(error, aiohttp.ClientPayloadError):
        return Transient("cut body", "the body ends early, or its chunks are broken")
    return Transient("bad response", detail)


class _Resolver(AbstractResolver):
    """Has aiohttp connect to the very addresses that the guard has passed."""

    def __init__(self, addresses: Addresses, guarded: bool) -> None:
        self._addresses = addresses
        self._guarded = guarded

    async def resolve(self, host: str, port: int = 0, family: int = 0) -> list[ResolveResult]:
        return [
            ResolveResult(
                hostname=host,
                host=address,
                port=port,
                family=family_of(address),
                proto=0,
                flags=0,
            )
            for address in await self._addresses.look_up(host.rstrip("."), self._guarded)
        ]

    async def close(self) -> None:
        pass


def _attaching(base: type[Connector]) -> type[Connector]:
    class Attaching(base):  # type: ignore[valid-type, misc]
        async def connect(self, *arguments: Any, **options: Any) -> Any:
            exchange, timeout = _connecting.get()
            if exchange.connected:  # the session would send a GET again, outside the pace
                raise aiohttp.ClientConnectionError("the server hung up")
            connection = await super().connect(*arguments, **options)
            try:
                _attach(exchange, connection.transport)
            except BaseException:
                connection.close()
                raise
            timeout.reschedule(None)  # the line now keeps the time, which may be extended
            return connection

    return Attaching


def _new_session(connector: aiohttp.TCPConnector) -> aiohttp.ClientSession:
    return aiohttp.ClientSession(
        connector=connector,
        timeout=aiohttp.ClientTimeout(),
        cookie_jar=aiohttp.DummyCookieJar(),
        skip_auto_headers=("Content-Type",),
        auto_decompress=False,
    )


def _attach(exchange: Exchange, transport: asyncio.Transport | None) -> None:
    """Let the exchange read this connection, and have it wake the session when it ends."""
    if transport is None or transport.is_closing():
        raise aiohttp.ClientConnectionError("the server hung up")
    line = transport.get_protocol()
    if not isinstance(line, _SessionLine):
        line = _SessionLine(transport)
    exchange.leave(line)
    protocol = line.behind
    if _has_raw_cookie(exchange.hop):
        protocol.connection_made(_WithRawCookie(transport, exchange.hop.headers["Cookie"]))

    def show_the_session() -> None:
        status = max(exchange.response.status, 200) if exchange.response else 502
        ending = "keep-alive" if exchange.reusable else "close"
        head = f"HTTP/1.1 {status} -\r\nContent-Length: 0\r\nConnection: {ending}\r\n\r\n"
        protocol.data_received(head.encode())

    exchange.on_end = show_the_session


class _SessionLine(Line):
    """Takes the place of aiohttp's protocol, which still learns all but the bytes."""

    def __init__(self, transport: asyncio.Transport) -> None:
        super().__init__()
        behind = transport.get_protocol()
        assert isinstance(behind, asyncio.Protocol)
        self.behind = behind
        self.connection_made(transport)
        transport.set_protocol(self)

    def connection_lost(self, error: Exception | None) -> None:
        super().connection_lost(error)
        self.behind.connection_lost(error)

    def pause_writing(self) -> None:
        self.behind.pause_writing()

    def resume_writing(self) -> None:
        self.behind.resume_writing()


def _has_raw_cookie(hop: Hop) -> bool:
    return _NOT_UTF8.search(hop.headers.get("Cookie", "")) is not None


class _WithRawCookie(asyncio.Transport):
    """aiohttp can only write UTF-8. It is given a stand-in, which this swaps for the real bytes."""

    def __init__(self, transport: asyncio.Transport, cookie: str) -> None:
        super().__init__()
        self._transport = transport
        self._raw = cookie.encode("utf-8", "surrogateescape")

    def write(self, data: bytes | bytearray | memoryview) -> None:
        self._transport.write(bytes(data).replace(_STAND_IN.encode(), self._raw, 1))

    def get_extra_info(self, name: str, default: Any = None) -> Any:
        return self._transport.get_extra_info(name, default)

    def is_closing(self) -> bool:
        return self._transport.is_closing()

    def close(self) -> None:
        self._transport.close()

    def abort(self) -> None:
        self._transport.abort()


async def _take_mocked(answer: aiohttp.ClientResponse, exchange: Exchange) -> None:
    """Give the exchange an answer that came over no connection."""
    exchange.leave()
    exchange.on_head(answer.status, CIMultiDictProxy(CIMultiDict(answer.headers)), None)
    if exchange.hop.request.method != "HEAD":
        exchange.on_body(await answer.read())
    exchange.finish()
