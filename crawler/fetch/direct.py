"""The usual adapter: it connects to the server itself, and writes each request in one piece.

It needs only the event loop. Going through aiohttp adds a third to a crawl of small pages.
"""

import asyncio
import socket
from functools import lru_cache, partial

from aiohappyeyeballs import start_connection

from crawler.errors import FetchError, Unreachable
from crawler.fetch.adapter import Adapter
from crawler.fetch.addresses import Addresses, family_of, literal
from crawler.fetch.exchange import Exchange
from crawler.fetch.line import Line
from crawler.fetch.pool import Pool
from crawler.fetch.transport import Hop
from crawler.job.model import Job
from crawler.model import urls

_NEXT_ADDRESS_AFTER = 0.25  # seconds, as RFC 8305 advises
# asyncio turns Nagle's algorithm off only if the protocol is named. With it on, a request may wait
# for an acknowledgement, and then arrives too close to the next.
_TCP = (socket.SOCK_STREAM, socket.IPPROTO_TCP)


class DirectTransport(Adapter):
    """A Transport for jobs with no proxy."""

    def __init__(self, job: Job, addresses: Addresses, idle_sockets: int) -> None:
        super().__init__(job, addresses, idle_sockets)
        self._pool = Pool(self._loop)

    async def close(self) -> None:
        self._pool.close()
        await asyncio.sleep(0)  # in which the loop closes their sockets

    async def _carry(self, exchange: Exchange) -> None:
        hop = exchange.hop
        origin = urls.origin_of(hop.url)
        keep = self._may_keep(hop, origin)
        head = _head(hop, origin, keep)
        line = self._pool.take(origin) if keep else None
        if line is None:
            async with asyncio.timeout_at(exchange.deadline):
                line = await self._connect(hop.url)
        try:
            ended = self._loop.create_future()
            exchange.on_end = partial(_wake, ended)
            exchange.leave(line)
            line.transport.write(head + hop.request.body)
            await ended
        except BaseException:
            line.transport.abort()
            raise
        if keep and exchange.reusable:
            self._pool.keep(origin, line)
        else:
            line.transport.abort()

    async def _connect(self, url: str) -> Line:
        """Connect to the very addresses that the guard has passed."""
        host = urls.host_of(url)
        port = urls.port_of(url)
        given = literal(host)
        addresses = [given] if given else await self._addresses.look_up(host)
        context = self._trust.context_for(host) if url.startswith("https:") else None
        connection = await start_connection(
            [(family_of(each), *_TCP, "", (each, port)) for each in addresses],
            happy_eyeballs_delay=_NEXT_ADDRESS_AFTER,
            loop=self._loop,
        )
        transport, line = await self._loop.create_connection(
            Line, sock=connection, ssl=context, server_hostname=(given or host) if context else None
        )
        if transport.is_closing():
            raise Unreachable("no connection", "the server hung up")
        return line


def _head(hop: Hop, origin: str, keep: bool) -> bytes:
    request = hop.request
    lines = [f"{request.method} {urls.target_of(hop.url)} HTTP/1.1", _host_line(origin)]
    lines += map(": ".join, hop.headers.items())
    if request.body or request.method in ("POST", "PUT", "PATCH"):
        lines.append(f"Content-Length: {len(request.body)}")
    if not keep:
        lines.append("Connection: close")
    unbroken = "".join(lines)
    if "\r" in unbroken or "\n" in unbroken:
        raise FetchError("bad request", "one of its headers holds a line break")
    # A cookie's bytes go back as they came, whether or not they are UTF-8.
    return "\r\n".join([*lines, "\r\n"]).encode("utf-8", "surrogateescape")


@lru_cache(maxsize=4096)
def _host_line(origin: str) -> str:
    return f"Host: {urls.authority_of(origin)}"


def _wake(waiter: asyncio.Future[None]) -> None:
    if not waiter.cancelled():
        waiter.set_result(None)
