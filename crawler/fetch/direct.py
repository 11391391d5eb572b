"""The fast adapter: it takes connections from aiohttp's connector, and writes to them itself.

It does without ClientSession, which costs a sixth of a small page's time. The connector's own
interface changes between aiohttp's versions, so `network` picks this only on those it is tested on.
"""

import asyncio
from functools import lru_cache, partial

import aiohttp
from multidict import CIMultiDict
from yarl import URL

from crawler.errors import FetchError
from crawler.fetch.adapter import Adapter
from crawler.fetch.addresses import Addresses
from crawler.fetch.exchange import Exchange
from crawler.fetch.transport import Hop
from crawler.job.model import Job
from crawler.model import urls

_NO_TIMEOUT = aiohttp.ClientTimeout()


class DirectTransport(Adapter):
    """A Transport that writes each request to its connection in one piece."""

    def __init__(self, job: Job, addresses: Addresses, idle_sockets: int) -> None:
        super().__init__(job, addresses, idle_sockets)
        self._loop = asyncio.get_running_loop()
        self._destination = lru_cache(maxsize=4096)(self._new_destination)

    async def _carry(self, exchange: Exchange) -> None:
        hop = exchange.hop
        origin = urls.origin_of(hop.url)
        keep = self._may_keep(hop, origin)
        destination = self._destination(origin)
        connector = self._keeping if keep else self._closing
        connection = await connector.connect(destination, [], _NO_TIMEOUT)
        try:
            transport = connection.transport
            if transport is None or transport.is_closing():
                raise aiohttp.ServerDisconnectedError
            head = self._head(hop, destination.headers, keep)
            ended = self._loop.create_future()
            exchange.on_end = partial(_wake, ended)
            exchange.leave(transport)
            transport.write(head + hop.request.body)
            await ended
            if keep and exchange.reusable:
                connection.release()
        finally:
            connection.close()  # unless it was released

    def _head(self, hop: Hop, first: CIMultiDict[str], keep: bool) -> bytes:
        request = hop.request
        target = urls.target_of(hop.url)
        if self._proxy and hop.url.startswith("http:"):
            target = urls.origin_of(hop.url) + target
        lines = [f"{request.method} {target} HTTP/1.1"]
        lines += map(": ".join, first.items())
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

    def _new_destination(self, origin: str) -> aiohttp.ClientRequest:
        """What the connector needs to reach an origin.

        Its headers are Host and, once it has been connected, those for a proxy.
        """
        return aiohttp.ClientRequest(
            "GET",
            URL(origin, encoded=True),
            skip_auto_headers=("Accept", "Accept-Encoding", "User-Agent"),
            proxy=self._proxy,
            ssl=self._tls_for(origin + "/"),
            loop=self._loop,
        )


def _wake(waiter: asyncio.Future[None]) -> None:
    if not waiter.cancelled():
        waiter.set_result(None)
