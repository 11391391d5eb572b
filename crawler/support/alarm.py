"""Waking a task that works in a loop."""

import asyncio
from math import inf

from crawler.support import clock

_SHORTEST_SLEEP = 0.001  # uvloop's timers count whole milliseconds


class Alarm:
    """Anyone may ring it, and one task waits for it. Many rings wake that task once."""

    def __init__(self) -> None:
        self._rung = False
        self._waiter: asyncio.Future[None] | None = None
        self._timer: asyncio.Handle | None = None
        self._set_for = inf

    def ring(self) -> None:
        if not self._rung:
            self._rung = True
            if self._waiter and not self._waiter.done():
                self._waiter.set_result(None)

    def ring_at(self, moment: float) -> None:
        """Does nothing if it is set for an earlier moment already."""
        if moment >= self._set_for:
            return
        self.unset()
        self._set_for = moment
        seconds = max(moment - clock.now(), _SHORTEST_SLEEP)
        self._timer = asyncio.get_running_loop().call_later(seconds, self._go_off)

    def unset(self) -> None:
        if self._timer:
            self._timer.cancel()
        self._timer = None
        self._set_for = inf

    async def wait(self) -> None:
        if not self._rung:
            self._waiter = asyncio.get_running_loop().create_future()
            await self._waiter
        self._rung = False

    def _go_off(self) -> None:
        self.unset()
        self.ring()
