"""Names to addresses, and the guard that keeps a site from leading the crawler into a private network."""

import asyncio
import socket
from collections.abc import Callable
from functools import lru_cache
from ipaddress import IPv6Address, ip_address, ip_network

from cachetools import TTLCache

from crawler.errors import Refused, Unreachable
from crawler.job.model import Job
from crawler.model.patterns import glob
from crawler.support.threads import in_thread

_NAT64 = ip_network("64:ff9b::/96")
_LOOKUPS_AT_ONCE = 256


@lru_cache(maxsize=16384)
def literal(host: str) -> str | None:
    """The address, if the host is one."""
    try:
        return str(ip_address(host.strip("[]")))
    except ValueError:
        return None


@lru_cache(maxsize=16384)
def is_public(text: str) -> bool:
    address = ip_address(text)
    if isinstance(address, IPv6Address):
        # These forms carry an IPv4 address, and lead where it does.
        inner = address.ipv4_mapped or address.sixtofour
        if inner or address in _NAT64:
            return is_public(str(inner or ip_address(address.packed[-4:])))
        if address.is_site_local or address.is_reserved:
            return False
    return address.is_global and not address.is_multicast


class Addresses:
    def __init__(self, job: Job, is_named: Callable[[str], bool]) -> None:
        self._network = job.network
        self._named = {*job.scope.hosts, *job.sites}
        self._is_named = is_named
        self._mapped = [
            (glob(name), address) for name, address in job.network.resolve.items() if "*" in name
        ]
        self._cache: TTLCache[str, list[str]] = TTLCache(20_000, ttl=300)
        self._lookups = asyncio.Semaphore(_LOOKUPS_AT_ONCE)

    def known(self, host: str) -> str | None:
        """The address that needs no lookup. Behind a proxy, which looks names up itself, the name stands in for it."""
        return self._mapping(host) or literal(host) or (host if self._network.proxy else None)

    def check(self, host: str) -> None:
        """Guard the hosts that will not pass through `look_up`."""
        local = self._network.proxy and (host == "localhost" or host.endswith(".localhost"))
        if address := "127.0.0.1" if local else literal(host):
            self._guard(host, [address])

    async def look_up(self, host: str, guarded: bool = True) -> list[str]:
        """The connection is made to what this returns, so a name cannot change between the check and the use."""
        if mapped := self._mapping(host):
            return [mapped]
        if (found := self._cache.get(host)) is None:
            try:
                async with self._lookups, asyncio.timeout(self._network.timeout):
                    answers = await in_thread(socket.getaddrinfo, host, 0, 0, socket.SOCK_STREAM)
            except (OSError, UnicodeError) as error:
                raise Unreachable(
                    "name not found", f"{host}: {str(error) or 'the lookup timed out'}"
                ) from None
            found = self._cache[host] = list(dict.fromkeys(str(answer[4][0]) for answer in answers))
        return self._guard(host, found) if guarded else found

    def _mapping(self, host: str) -> str | None:
        return self._network.resolve.get(host) or next(
            (to for name, to in self._mapped if name.match(host)), None
        )

    def _guard(self, host: str, addresses: list[str]) -> list[str]:
        if self._network.allow_private or host in self._named or self._is_named(host):
            return addresses
        if public := [address for address in addresses if is_public(address)]:
            return public
        raise Refused(
            "private address", f"{host} is at {addresses[0]}; name it in scope.hosts to allow it"
        )
