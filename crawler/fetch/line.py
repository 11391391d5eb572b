"""One open connection, which carries one exchange at a time."""

import asyncio
import errno
import os
import socket
from math import inf
from typing import Protocol, cast


class Receiver(Protocol):
    """An exchange, as its connection sees it."""

    deadline: float  # by the loop's clock

    def received(self, data: bytes) -> None: ...

    def hung_up(self, error: Exception | None) -> None: ...

    def time_is_up(self) -> None: ...


class Line(asyncio.Protocol):
    """Gives a connection's bytes to the exchange that it carries, and keeps its time."""

    transport: asyncio.Transport

    def __init__(self) -> None:
        self.used = False
        self.address: str | None = None  # the server's
        self._exchange: Receiver | None = None
        self._timer: asyncio.TimerHandle | None = None
        self._set_for = inf

    def carry(self, exchange: Receiver | None) -> None:
        self._exchange = exchange
        self.used = True

    def mind(self, deadline: float) -> None:
        """Nearly all answers come in time, so one timer serves many. It is only ever set sooner."""
        if deadline < self._set_for:
            self._stop_timer()
            self._set_for = deadline
            self._timer = asyncio.get_running_loop().call_at(deadline, self._check_time)

    def _check_time(self) -> None:
        reached = self._set_for
        self._stop_timer()
        if self._exchange is None:
            return
        if self._exchange.deadline <= reached:
            self._exchange.time_is_up()
        else:
            self.mind(self._exchange.deadline)

    def _stop_timer(self) -> None:
        if self._timer:
            self._timer.cancel()
        self._timer = None
        self._set_for = inf

    # What the event loop reports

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
        self._stop_timer()
        if self._exchange is not None:
            self._exchange.hung_up(error)
