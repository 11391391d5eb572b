"""A bound on the pages that are parsed and with their handlers, by their weight in bytes."""

import asyncio
from collections import deque

from crawler.support import clock

_STALL = 2.0  # seconds


class Room:
    """Lets pages in, in order of arrival, while their weights add up to no more than `capacity`.

    A page that is heavier than the whole room gets it alone. Those inside may be waiting for one
    that is outside, through a lock of the user's for instance. So when nobody has left for a
    while, the next one is let in regardless, and the room can never cause a deadlock.
    """

    def __init__(self, capacity: int, stall: float = _STALL) -> None:
        self._capacity = capacity
        self._stall = stall
        self._inside = 0
        self._line: deque[tuple[int, asyncio.Future[None]]] = deque()
        self._timer: asyncio.Handle | None = None

    async def enter(self, weight: int) -> None:
        """Wait for room. Unless this is cancelled, `leave` must follow."""
        if not self._line and self._fits(weight):
            self._inside += weight
            return
        admitted = asyncio.get_running_loop().create_future()
        self._line.append((weight, admitted))
        if self._timer is None:
            self._watch_for_stall()
        try:
            with clock.off_budget():
                await admitted
        except asyncio.CancelledError:
            self.leave(0 if admitted.cancelled() else weight)
            raise

    def leave(self, weight: int) -> None:
        self._inside -= weight
        if self._line:
            self._admit(regardless=False)

    def _fits(self, weight: int) -> bool:
        return not self._inside or self._inside + weight <= self._capacity

    def _admit(self, regardless: bool) -> None:
        while self._line:
            weight, admitted = self._line[0]
            if not admitted.cancelled():
                if not (regardless or self._fits(weight)):
                    break
                regardless = False
                self._inside += weight
                admitted.set_result(None)
            self._line.popleft()
        self._watch_for_stall()

    def _watch_for_stall(self) -> None:
        if self._timer:
            self._timer.cancel()
            self._timer = None
        if self._line:
            self._timer = asyncio.get_running_loop().call_later(self._stall, self._admit, True)
