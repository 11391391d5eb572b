"""One request's life on a connection, from its leaving to the end of its answer."""

import asyncio
import errno
import os
import socket
import time
from collections.abc import Callable

from multidict import CIMultiDictProxy

from crawler.errors import FetchError, Stale, Transient, Unreachable
from crawler.fetch.body import Body
from crawler.fetch.http1 import Reader
from crawler.fetch.transport import Hop
from crawler.model.response import Response

GRACE = 2.0  # seconds to wait for bytes that nobody needs, or that no length has promised


class Exchange:
    """Takes in one answer as its bytes arrive, so that none wait in a buffer.

    It ends once, with a response or with an error; whatever happens after that is ignored.
    `on_end` is then called, and `result` gives the outcome.
    """

    def __init__(self, hop: Hop, proxy: str) -> None:
        self.hop = hop
        self.deadline = asyncio.timeout(hop.timeout)  # entered by the adapter
        self.on_end: Callable[[], object] | None = None
        self.sent = False
        self.ended = False
        self.reusable = False  # whether the connection may carry another request
        self.response: Response | None = None
        self._proxy = proxy  # its URL, or empty
        self._line: Line | None = None
        self._reader: Reader | None = None
        self._body: Body | None = None
        self._error: Exception | None = None
        self._may_be_stale = False
        self._sent_at = 0.0
        self._latest: float | None = None  # the full deadline, while a shorter one stands in

    @property
    def connected(self) -> bool:
        return self._line is not None

    def leave(self, transport: asyncio.Transport | None = None) -> None:
        """The request is about to be written to `transport`. A mocked one has none."""
        if not self.sent:
            self.hop.on_send()
            self.sent = True
            self._sent_at = time.monotonic()
        if transport is not None:
            self._reader = Reader(self, self.hop.request.method)
            self._line = Line.of(transport)
            self._may_be_stale = self._line.used
            self._line.carry(self)

    def result(self) -> Response:
        error = self._error
        if error is not None:
            self._error = None  # its traceback would refer back to this exchange
            raise error
        assert self.response is not None
        return self.response

    def close(self) -> None:
        """Let go of the connection, and shut it unless it may be used again."""
        self.ended = True
        if self._line is not None:
            self._line.carry(None)
            if not self.reusable:
                self._line.transport.abort()
        self._line = None
        self._reader = None
        self.on_end = None

    # What the connection reports

    def received(self, data: bytes) -> None:
        reader = self._reader
        assert reader is not None
        if self.ended:
            self._drop_connection()
            return
        try:
            reader.feed(data)
        except Exception as error:
            self.fail(error)
            return
        if reader.finished:
            self.finish(reader.reusable)
        elif self._body and self._has_all_it_will_get(self._body):
            self.finish()

    def hung_up(self, error: Exception | None) -> None:
        """The connection has ended: in good order if `error` is None."""
        if self.ended:
            return
        reader = self._reader
        assert reader is not None
        cause = getattr(error, "strerror", None) or "the server hung up"
        if self._body is None:
            self.fail((Stale if self._may_be_stale else Transient)("connection lost", cause))
            return
        if reader.chunked:
            whole = reader.ends_at_close
        else:
            whole = (reader.ends_at_close and error is None) or self._body.is_proven_whole()
        if whole:
            self.finish()
        else:
            self.fail(Transient("cut body", f"the body ends early: {cause}"))

    # What the reader reports

    def on_head(self, status: int, headers: CIMultiDictProxy[str], length: int | None) -> None:
        if status == 408 and self._may_be_stale:
            # Some servers say this as they close an idle connection.
            raise Stale("connection lost", "the server had timed the connection out")
        if status == 407 and self._proxy.startswith("http"):
            # The proxy's word must not pass for the site's.
            raise Unreachable("proxy refused", "HTTP 407")
        self.response = Response(self.hop.url, status, headers)
        if self._line and not self._proxy:
            self.response.address = self._line.address
        intake = self.hop.on_head(self.response)
        self._body = Body(self.response, intake, length)
        if self._body.spare:
            self._allow(GRACE, self.deadline.when())
        elif intake.patience > 1:
            self._allow(intake.patience * self.hop.timeout, None)

    def on_body(self, data: bytes) -> None:
        assert self._body is not None
        if not self._body.full:
            self._body.add(data)
        if self._latest is not None:
            self._allow(GRACE, self._latest)

    def goes_on(self) -> bool:
        assert self._body is not None
        if self._body.full or not self._body.is_proven_short():
            return False
        self._latest = self.deadline.when()
        self._allow(GRACE, self._latest)
        return True

    # The end

    def finish(self, reusable: bool = False) -> None:
        if self.ended:
            return
        assert self._body is not None
        try:
            self._body.finish()
        except FetchError as error:
            self.fail(error)
            return
        self.reusable = reusable
        self._end()

    def fail(self, error: Exception) -> None:
        """End with `error`, unless it only cost a body that nobody needs."""
        if self.ended:
            return
        if self.response and self._body and self._body.spare and isinstance(error, FetchError):
            self.response.unread = True
        elif self._latest is not None and self.deadline.expired():
            self._error = Transient("cut body", "the compressed stream ends early")
        else:
            self._error = error
        self._end()

    def _end(self) -> None:
        self.ended = True
        if self.response is not None:
            self.response.seconds = time.monotonic() - self._sent_at
        if self.on_end is not None:
            self.on_end()

    def _drop_connection(self) -> None:
        self.reusable = False
        if self._line is not None:
            self._line.transport.abort()

    def _has_all_it_will_get(self, body: Body) -> bool:
        """Whether to stop although the answer's framing promises more."""
        assert self.response is not None
        overran = self._latest is not None
        # Some servers give the length that the body had before it was compressed.
        length_is_suspect = overran or self.response.size == body.length
        return body.full or (length_is_suspect and body.is_proven_whole())

    def _allow(self, seconds: float, latest: float | None) -> None:
        if not self.deadline.expired():
            when = asyncio.get_running_loop().time() + seconds
            self.deadline.reschedule(when if latest is None else min(when, latest))


class Line(asyncio.Protocol):
    """Stands between a connection and aiohttp's protocol, and gives its bytes to an exchange."""

    def __init__(self, transport: asyncio.Transport) -> None:
        self.transport = transport
        self.used = False
        peer = transport.get_extra_info("peername")
        self.address: str | None = peer[0] if peer else None
        behind = transport.get_protocol()
        assert isinstance(behind, asyncio.Protocol)
        self.behind = behind
        self._exchange: Exchange | None = None
        transport.set_protocol(self)

    @classmethod
    def of(cls, transport: asyncio.Transport) -> "Line":
        protocol = transport.get_protocol()
        return protocol if isinstance(protocol, Line) else cls(transport)

    def carry(self, exchange: Exchange | None) -> None:
        self._exchange = exchange
        self.used = True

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
        self.behind.connection_lost(error)

    def pause_writing(self) -> None:
        self.behind.pause_writing()

    def resume_writing(self) -> None:
        self.behind.resume_writing()
