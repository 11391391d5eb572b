"""What the two adapters to aiohttp share: connections, the address guard, time, and failures."""

import socket
import ssl
import time
from abc import ABC, abstractmethod
from collections import OrderedDict
from typing import Any, TypeVar

import aiohttp
from aiohttp.abc import AbstractResolver, ResolveResult
from yarl import URL

from crawler.errors import CrawlerError, needs_extra
from crawler.fetch import failures
from crawler.fetch.addresses import Addresses
from crawler.fetch.exchange import Exchange
from crawler.fetch.tls import Trust
from crawler.fetch.transport import Hop
from crawler.job.model import Job
from crawler.model import urls
from crawler.model.response import Response

Connector = TypeVar("Connector", bound=aiohttp.TCPConnector)

_KEEP_ALIVE = 10.0  # seconds
_FORGOTTEN_AFTER = 3 * _KEEP_ALIVE  # aiohttp has closed its sockets by then
_MOST_IDLE_WITH_TLS = 1000  # each holds 60 KB, and buffers of twice the most that it read at once


class Adapter(ABC):
    """A Transport over aiohttp's connector. A subclass says how a request is written."""

    def __init__(self, job: Job, addresses: Addresses, idle_sockets: int) -> None:
        proxy = job.network.proxy or ""
        self._socks = proxy.replace("socks5h:", "socks5:") if proxy.startswith("socks") else None
        self._proxy = URL(proxy) if proxy and not self._socks else None
        self._proxy_setting = proxy
        self._addresses = addresses
        self._trust = Trust(job)
        self._expected: tuple[type[Exception], ...] = (CrawlerError, *failures.EXPECTED)
        # aiohttp does not bound idle sockets. So only these origins keep theirs, and the others
        # close after each answer.
        self._room = idle_sockets // job.politeness.per_host + 1
        self._room_with_tls = min(self._room, _MOST_IDLE_WITH_TLS // job.politeness.per_host + 1)
        self._kept: OrderedDict[str, float] = OrderedDict()  # when each was last used, oldest first
        self._keeping = self._new_connector(keepalive_timeout=_KEEP_ALIVE)
        self._closing = self._new_connector(force_close=True)

    async def send(self, hop: Hop) -> Response:
        exchange = Exchange(hop, self._proxy_setting)
        try:
            async with exchange.deadline:
                await self._carry(exchange)
        except self._expected as error:
            exchange.fail(failures.named(error, urls.host_of(hop.url), exchange.sent, hop.timeout))
        finally:
            exchange.close()
        return exchange.result()

    async def close(self) -> None:
        await self._keeping.close()
        await self._closing.close()

    @abstractmethod
    async def _carry(self, exchange: Exchange) -> None:
        """Connect, call `exchange.leave`, write the request, and return when the exchange ends."""

    def _connector_class(self, base: type[Connector]) -> type[Connector]:
        return base

    def _tls_for(self, url: str) -> ssl.SSLContext | bool:
        if url.startswith("https:") or (self._proxy and self._proxy.scheme == "https"):
            return self._trust.context_for(urls.host_of(url))
        return True  # aiohttp's default, which plain HTTP never uses

    def _may_keep(self, hop: Hop, origin: str) -> bool:
        """Whether this hop's connection is worth keeping, and there is room for it."""
        if hop.keep_for is None or hop.keep_for >= _KEEP_ALIVE:
            return False
        now = time.monotonic()
        kept = self._kept
        if origin not in kept:
            while kept and next(iter(kept.values())) < now - _FORGOTTEN_AFTER:
                kept.popitem(last=False)
            room = self._room_with_tls if origin.startswith("https:") else self._room
            if len(kept) >= room:
                return False
        kept[origin] = now
        kept.move_to_end(origin)
        return True

    def _new_connector(self, **options: Any) -> aiohttp.TCPConnector:
        options.update(limit=0, use_dns_cache=False)
        if not self._socks:
            # Behind a proxy, the only name that is looked up is the proxy's own.
            resolver = _Resolver(self._addresses, guarded=not self._proxy)
            return self._connector_class(aiohttp.TCPConnector)(resolver=resolver, **options)
        with needs_extra("socks", "A SOCKS proxy"):
            import aiohttp_socks as socks
        self._expected += (socks.ProxyError, socks.ProxyConnectionError, socks.ProxyTimeoutError)
        return self._connector_class(socks.ProxyConnector).from_url(self._socks, **options)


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
                family=socket.AF_INET6 if ":" in address else socket.AF_INET,
                proto=0,
                flags=0,
            )
            for address in await self._addresses.look_up(host.rstrip("."), self._guarded)
        ]

    async def close(self) -> None:
        pass
