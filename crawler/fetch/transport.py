"""The contract between the client and whatever carries its requests."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

from multidict import CIMultiDict

from crawler.model.request import Request
from crawler.model.response import Choose, Response


@dataclass(slots=True)
class Hop:
    """One request, ready to leave."""

    url: str
    request: Request  # its method and body
    headers: CIMultiDict[str]  # all but those of the connection, such as Host and Content-Length
    timeout: float  # seconds for the connection and the whole answer
    keep_for: float | None  # seconds until the connection's next use; None asks for one of its own
    on_send: Callable[[], None]
    on_head: Choose


class Transport(Protocol):
    """Carries requests, any number at once."""

    async def send(self, hop: Hop) -> Response:
        """Send one request and return its answer, whatever the status.

        A transport follows no redirect and repeats no request, because both must pass the robots
        gate and the pace again. It calls `hop.on_send` just before the request leaves, and
        `hop.on_head` when the final answer's headers have come. The Intake that `on_head` returns
        says how much of the decoded body to take, and where to put it. An exception from either
        ends the hop, and reaches the caller unchanged.

        Raises Unreachable if the request never left, Stale if a kept connection had been closed,
        Transient if another try may succeed, and FetchError otherwise.
        """

    async def close(self) -> None:
        """Let go of all connections and files."""
