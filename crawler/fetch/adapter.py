"""What the two adapters share: an exchange's course, TLS, and which connections are kept."""

import asyncio
import time
from abc import ABC, abstractmethod
from collections import OrderedDict

from crawler.errors import CrawlerError
from crawler.fetch import failures
from crawler.fetch.addresses import Addresses
from crawler.fetch.exchange import Exchange
from crawler.fetch.pool import KEEP_ALIVE
from crawler.fetch.tls import Trust
from crawler.fetch.transport import Hop
from crawler.job.model import Job
from crawler.model import urls
from crawler.model.response import Response

_FORGOTTEN_AFTER = 3 * KEEP_ALIVE  # an origin's sockets have been closed by then
_MOST_IDLE_WITH_TLS = 1000  # each holds 60 KB, and buffers of twice the most that it read at once


class Adapter(ABC):
    """A Transport over sockets. A subclass says how it connects, and how it writes a request."""

    def __init__(self, job: Job, addresses: Addresses, idle_sockets: int) -> None:
        self._loop = asyncio.get_running_loop()
        self._proxy_setting = job.network.proxy or ""
        self._addresses = addresses
        self._trust = Trust(job)
        # Only so many origins keep their sockets, and the others close after each answer.
        self._room = idle_sockets // job.politeness.per_host + 1
        self._room_with_tls = min(self._room, _MOST_IDLE_WITH_TLS // job.politeness.per_host + 1)
        self._kept: OrderedDict[str, float] = OrderedDict()  # when each was last used, oldest first

    async def send(self, hop: Hop) -> Response:
        exchange = Exchange(hop, self._proxy_setting, self._loop)
        try:
            await self._carry(exchange)
        except (CrawlerError, *failures.EXPECTED) as error:
            exchange.fail(failures.named(error, urls.host_of(hop.url), exchange.sent, hop.timeout))
        finally:
            exchange.close()
        return exchange.result()

    @abstractmethod
    async def close(self) -> None: ...

    @abstractmethod
    async def _carry(self, exchange: Exchange) -> None:
        """Connect, call `exchange.leave`, write the request, and return when the exchange ends."""

    def _may_keep(self, hop: Hop, origin: str) -> bool:
        """Whether this hop's connection is worth keeping, and there is room for it."""
        if hop.keep_for is None or hop.keep_for >= KEEP_ALIVE:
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
