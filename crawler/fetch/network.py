"""The transport of a real run: it signs each request, and picks the adapter that carries it."""

from collections.abc import Callable, Coroutine
from typing import Any

from crawler.errors import JobError, needs_extra
from crawler.fetch.addresses import Addresses
from crawler.fetch.direct import DirectTransport
from crawler.fetch.mocking import is_mocked
from crawler.fetch.transport import Hop, Transport
from crawler.job.model import Agent, Job
from crawler.model.response import Response


def open_network(
    job: Job, is_named: Callable[[str], bool], idle_sockets: int
) -> tuple[Addresses, Transport]:
    """Raises JobError if the job's certificates or signing key are of no use."""
    addresses = _MockableAddresses(job, is_named)
    return addresses, Network(job, addresses, idle_sockets)


def needs_session(job: Job) -> bool:
    """aiohttp knows how to speak to proxies."""
    return bool(job.network.proxy)


class _MockableAddresses(Addresses):
    def known(self, host: str) -> str | None:
        """While requests are mocked, a name stands in for its address, and none is looked up."""
        return super().known(host) or (host if is_mocked() else None)


class Network:
    """A Transport. It chooses anew for each request, so that no mock is ever passed by."""

    def __init__(self, job: Job, addresses: Addresses, idle_sockets: int) -> None:
        self._sign = _signer_of(job.agent)
        self._settings = (job, addresses, idle_sockets)
        self._direct: Transport | None = None
        self._session: Transport | None = None
        if needs_session(job):
            self._session = self._new_session()
        else:
            self._direct = DirectTransport(*self._settings)

    def send(self, hop: Hop) -> Coroutine[Any, Any, Response]:
        if self._sign:
            hop.headers.extend(self._sign(hop.url))
        if self._direct and not is_mocked():
            return self._direct.send(hop)
        self._session = self._session or self._new_session()
        return self._session.send(hop)

    async def close(self) -> None:
        for adapter in (self._direct, self._session):
            if adapter:
                await adapter.close()

    def _new_session(self) -> Transport:
        from crawler.fetch.session import SessionTransport

        return SessionTransport(*self._settings)


def _signer_of(agent: Agent) -> Callable[[str], dict[str, str]] | None:
    if not agent.signing_key and not agent.key_directory:
        return None
    if not agent.signing_key or not agent.key_directory:
        raise JobError(
            "agent.signing_key and agent.key_directory go together; `crawler keys` makes both"
        )
    with needs_extra("signing", "Signing requests"):
        from crawler.fetch.signing import Key, Signer
    key = Key.read(agent.signing_key)
    return Signer(key, agent.key_directory, agent.signature_form).headers_for
