"""One request's life on a connection, from its leaving to the end of its answer."""

import asyncio
import time
from collections.abc import Callable
from math import inf

from multidict import CIMultiDictProxy

from crawler.errors import FetchError, Stale, Transient, Unreachable
from crawler.fetch import failures
from crawler.fetch.body import Body
from crawler.fetch.http1 import Reader
from crawler.fetch.line import Line
from crawler.fetch.transport import Hop
from crawler.model.response import Response

GRACE = 2.0  # seconds to wait for bytes that nobody needs, or that no length has promised


class Exchange:
    """Takes in one answer as its bytes arrive, so that none wait in a buffer.

    It ends once, with a response or with an error; whatever happens after that is ignored.
    `on_end` is then called, and `result` gives the outcome.
    """

    def __init__(self, hop: Hop, proxy: str, loop: asyncio.AbstractEventLoop) -> None:
        self.hop = hop
        # By the loop's clock. The adapter keeps it while connecting, and the line from then on.
        self.deadline = loop.time() + hop.timeout
        self.on_end: Callable[[], object] | None = None
        self.sent = False
        self.ended = False
        self.reusable = False  # whether the connection may carry another request
        self.response: Response | None = None
        self._proxy = proxy  # its URL, or empty
        self._loop = loop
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

    def leave(self, line: Line | None = None) -> None:
        """The request is about to be written to `line`. A mocked one has none."""
        if not self.sent:
            self.hop.on_send()
            self.sent = True
            self._sent_at = time.monotonic()
        if line is not None:
            self._reader = Reader(self, self.hop.request.method)
            self._line = line
            self._may_be_stale = line.used
            line.carry(self)
            line.mind(self.deadline)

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

    def time_is_up(self) -> None:
        if self._latest is None:
            self.fail(failures.timed_out(self.sent, self.hop.timeout))
        else:
            self.fail(Transient("cut body", "the compressed stream ends early"))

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
            self._allow(GRACE, self.deadline)
        elif intake.patience > 1:
            self._allow(intake.patience * self.hop.timeout, inf)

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
        self._latest = self.deadline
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
        assert self.response is not None
        # A server that turns an upload down may not have read it, and never will.
        was_turned_down = bool(self.hop.request.body) and not self.response.ok
        self.reusable = reusable and not was_turned_down
        self._end()

    def fail(self, error: Exception) -> None:
        """End with `error`, unless it only cost a body that nobody needs."""
        if self.ended:
            return
        if self.response and self._body and self._body.spare and isinstance(error, FetchError):
            self.response.unread = True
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

    def _allow(self, seconds: float, latest: float) -> None:
        self.deadline = min(self._loop.time() + seconds, latest)
        if self._line is not None:
            self._line.mind(self.deadline)
