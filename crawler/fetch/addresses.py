"""Names to addresses, and the guard that keeps sites from leading us into a private network."""

import asyncio
import socket
from collections.abc import Callable
from functools import lru_cache
from ipaddress import IPv6Address, ip_address, ip_network

from cachetools import TTLCache

from crawler.errors import Refused, Unreachable
from crawler.job.model import Job
from crawler.model.fate import NO_SUCH_HOST
from crawler.model.patterns import glob
from crawler.support.threads import in_thread

_NAT64 = ip_network("64:ff9b::/96")
_LOOKUPS_AT_ONCE = 256
_DENIALS = {socket.EAI_NONAME, getattr(socket, "EAI_NODATA", socket.EAI_NONAME)}


@lru_cache(maxsize=16384)
def literal(host: str) -> str | None:
    """The address, if the host is one."""
    try:
        return str(ip_address(host.strip("[]")))
    except ValueError:
        return None


def family_of(address: str) -> socket.AddressFamily:
    return socket.AF_INET6 if ":" in address else socket.AF_INET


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
    """Looks names up, and raises Refused for a private address that the job has not named."""

    def __init__(self, job: Job, is_named: Callable[[str], bool]) -> None:
        """`is_named` says whether the user named a host outright, so that it may be private."""
        self._network = job.network
        self._named = {*job.scope.hosts, *job.sites}
        self._is_named = is_named
        self._mapped = [
            (glob(name), address) for name, address in job.network.resolve.items() if "*" in name
        ]
        self._cache: TTLCache[str, list[str]] = TTLCache(20_000, ttl=300)
        self._lookups = asyncio.Semaphore(_LOOKUPS_AT_ONCE)
        self._last_found: str | None = None

    def known(self, host: str) -> str | None:
        """The address that needs no lookup. Behind a proxy, the name stands in for it."""
        return self._mapping(host) or literal(host) or (host if self._network.proxy else None)

    def check(self, host: str) -> None:
        """Guard the hosts that will not pass through `look_up`."""
        is_local = self._network.proxy and (host == "localhost" or host.endswith(".localhost"))
        address = "127.0.0.1" if is_local else literal(host)
        if address:
            self._guard(host, [address])

    async def look_up(self, host: str, guarded: bool = True) -> list[str]:
        """The connection is made to what this gives, so a name cannot change after the check."""
        mapped = self._mapping(host)
        if mapped:
            return [mapped]
        found = self._cache.get(host)
        if found is None:
            try:
                found = self._cache[host] = await self._ask_resolver(host)
            except (OSError, UnicodeError) as error:
                raise await self._explain(host, error) from None
        return self._guard(host, found) if guarded else found

    async def _ask_resolver(self, host: str) -> list[str]:
        async with self._lookups, asyncio.timeout(self._network.timeout):
            answers = await in_thread(socket.getaddrinfo, host, 0, 0, socket.SOCK_STREAM)
        if host != "localhost":  # which resolves with no network
            self._last_found = host
        return list(dict.fromkeys(str(answer[4][0]) for answer in answers))

    async def _explain(self, host: str, error: Exception) -> Unreachable:
        """Some resolvers deny every name while they are offline. So a denial needs a witness."""
        witness = self._last_found
        denied = isinstance(error, socket.gaierror) and error.errno in _DENIALS
        if denied and witness and witness != host:
            try:
                await self._ask_resolver(witness)
            except OSError:
                pass
            else:
                return Unreachable(NO_SUCH_HOST, f"{host} does not exist, while other names do")
        return Unreachable("name not found", f"{host}: {str(error) or 'the lookup timed out'}")

    def _mapping(self, host: str) -> str | None:
        address = self._network.resolve.get(host)
        return address or next((to for name, to in self._mapped if name.match(host)), None)

    def _guard(self, host: str, addresses: list[str]) -> list[str]:
        if self._network.allow_private or host in self._named or self._is_named(host):
            return addresses
        public = [address for address in addresses if is_public(address)]
        if not public:
            advice = "name it in scope.hosts to allow it"
            raise Refused("private address", f"{host} is at {addresses[0]}; {advice}")
        return public
