"""The portable adapter, on aiohttp's public ClientSession. aioresponses can mock this one.

The session connects and writes the request. On a real connection the exchange reads the answer,
as under the direct adapter, and the session is then shown only its status.
"""

import asyncio
import re
from contextvars import ContextVar
from typing import Any

import aiohttp
from multidict import CIMultiDict, CIMultiDictProxy
from yarl import URL

from crawler.fetch.adapter import Adapter, Connector
from crawler.fetch.addresses import Addresses
from crawler.fetch.exchange import Exchange, Line
from crawler.fetch.transport import Hop
from crawler.job.model import Job
from crawler.model import urls

_connecting: ContextVar[Exchange] = ContextVar("connecting")
_NOT_UTF8 = re.compile("[\udc80-\udcff]")
_STAND_IN = "bytes-that-are-not-utf-8"


def is_mocked() -> bool:
    """Whether aioresponses has taken over ClientSession."""
    return hasattr(vars(aiohttp.ClientSession).get("_request"), "mock")


class SessionTransport(Adapter):
    """A Transport with two sessions: one keeps its connections, and the other closes them."""

    def __init__(self, job: Job, addresses: Addresses, idle_sockets: int) -> None:
        super().__init__(job, addresses, idle_sockets)
        self._keeping_session = _new_session(self._keeping)
        self._closing_session = _new_session(self._closing)

    async def close(self) -> None:
        await self._keeping_session.close()
        await self._closing_session.close()

    async def _carry(self, exchange: Exchange) -> None:
        hop = exchange.hop
        headers = hop.headers.copy()
        keep = self._may_keep(hop, urls.origin_of(hop.url))
        if self._proxy and hop.url.startswith("http:"):
            keep = False  # aiohttp 3.12 gives the proxy's password only on a new connection
        if is_mocked():
            exchange.leave()
        elif _has_raw_cookie(hop):
            headers["Cookie"] = _STAND_IN
            keep = False
        session = self._keeping_session if keep else self._closing_session
        token = _connecting.set(exchange)
        try:
            answer = await session.request(
                hop.request.method,
                URL(urls.without_route(hop.url), encoded=True),
                headers=headers,
                data=hop.request.body or None,
                allow_redirects=False,
                proxy=self._proxy,
                ssl=self._tls_for(hop.url),
            )
        finally:
            _connecting.reset(token)
        async with answer:
            if not exchange.ended:
                await _take_mocked(answer, exchange)

    def _connector_class(self, base: type[Connector]) -> type[Connector]:
        class Attaching(base):  # type: ignore[valid-type, misc]
            async def connect(self, *arguments: Any, **options: Any) -> Any:
                exchange = _connecting.get()
                if exchange.connected:  # the session would send a GET again, outside the pace
                    raise aiohttp.ClientConnectionError("the server hung up")
                connection = await super().connect(*arguments, **options)
                try:
                    _attach(exchange, connection.transport)
                except BaseException:
                    connection.close()
                    raise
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
    exchange.leave(transport)
    protocol = Line.of(transport).behind
    if _has_raw_cookie(exchange.hop):
        protocol.connection_made(_WithRawCookie(transport, exchange.hop.headers["Cookie"]))

    def show_the_session() -> None:
        status = max(exchange.response.status, 200) if exchange.response else 502
        ending = "keep-alive" if exchange.reusable else "close"
        head = f"HTTP/1.1 {status} -\r\nContent-Length: 0\r\nConnection: {ending}\r\n\r\n"
        protocol.data_received(head.encode())

    exchange.on_end = show_the_session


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
