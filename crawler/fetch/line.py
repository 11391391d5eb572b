"""One open connection, which carries one exchange at a time."""

import asyncio
import errno
import os
import socket
from typing import Protocol, cast


class Receiver(Protocol):
    """An exchange, as its connection sees it."""

    def received(self, data: bytes) -> None: ...

    def hung_up(self, error: Exception | None) -> None: ...


class Line(asyncio.Protocol):
    """Gives a connection's bytes to the exchange that it carries, as they arrive."""

    transport: asyncio.Transport

    def __init__(self) -> None:
        self.used = False
        self.address: str | None = None  # the server's
        self._exchange: Receiver | None = None

    def carry(self, exchange: Receiver | None) -> None:
        self._exchange = exchange
        self.used = True

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)
        peer = transport.get_extra_info("peername")
        self.address = peer[0] if peer else None

    def data_received(self, data: bytes) -> None:
        if self._exchange is None:
            self.transport.abort()  # nobody asked, and it would pass for the next answer
        else:
            self._exchange.received(data)

    def eof_received(self) -> None:
        # uvloop reports a reset that comes right behind some data as an orderly end.
        connection = self.transport.get_extra_info("socket")
        if self._exchange is None or connection is None or connection.fileno() < 0:
            return
        number = connection.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR)
        was_reset = number == errno.ECONNRESET
        self._exchange.hung_up(OSError(number, os.strerror(number)) if was_reset else None)

    def connection_lost(self, error: Exception | None) -> None:
        if self._exchange is not None:
            self._exchange.hung_up(error)
