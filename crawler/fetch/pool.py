"""Connections that wait for their origin's next request."""

import asyncio

from crawler.fetch.line import Line

KEEP_ALIVE = 10.0  # seconds
_SWEEP_INTERVAL = KEEP_ALIVE / 2


class Pool:
    """Keeps each connection for `KEEP_ALIVE` seconds. Its caller bounds how many it is given."""

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self._loop = loop
        self._idle: dict[str, list[tuple[float, Line]]] = {}  # with their ends, the latest last
        self._sweeping: asyncio.TimerHandle | None = None

    def take(self, origin: str) -> Line | None:
        """The one that was used last, since the server is least likely to have closed that."""
        idle = self._idle.get(origin)
        while idle:
            until, line = idle.pop()
            if self._loop.time() < until and not line.transport.is_closing():
                return line
            line.transport.abort()
        return None

    def keep(self, origin: str, line: Line) -> None:
        self._idle.setdefault(origin, []).append((self._loop.time() + KEEP_ALIVE, line))
        if self._sweeping is None:
            self._sweeping = self._loop.call_later(_SWEEP_INTERVAL, self._sweep)

    def close(self) -> None:
        if self._sweeping:
            self._sweeping.cancel()
        for idle in self._idle.values():
            for _, line in idle:
                line.transport.abort()
        self._idle.clear()

    def _sweep(self) -> None:
        now = self._loop.time()
        for origin, idle in list(self._idle.items()):
            while idle and idle[0][0] <= now:
                _, line = idle.pop(0)
                line.transport.abort()
            if not idle:
                del self._idle[origin]
        self._sweeping = self._loop.call_later(_SWEEP_INTERVAL, self._sweep) if self._idle else None
