"""Time that cannot jump, and time limits that leave out waiting for the pace."""

import asyncio
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from contextvars import ContextVar

_EPOCH = time.time() - time.monotonic()


def now() -> float:
    """Reads like the wall clock, so it can be stored, but moves with the monotonic one."""
    return time.monotonic() + _EPOCH


class _Budget:
    def __init__(self, timeout: asyncio.Timeout) -> None:
        self._timeout = timeout
        self._waiting = 0
        self._left = 0.0
        self.open = True

    def change(self, waiting: int) -> None:
        before = self._waiting
        self._waiting += waiting
        if not self.open or self._timeout.expired():
            return
        loop_time = asyncio.get_running_loop().time()
        if not before:
            self._left = (self._timeout.when() or loop_time) - loop_time
            self._timeout.reschedule(None)
        elif not self._waiting:
            self._timeout.reschedule(loop_time + self._left)


_budgets: ContextVar[tuple[_Budget, ...]] = ContextVar("budgets", default=())


@asynccontextmanager
async def budget(seconds: float) -> AsyncIterator[asyncio.Timeout]:
    """Like `asyncio.timeout`, but it stands still inside `off_budget`."""
    async with asyncio.timeout(seconds) as timeout:
        ours = _Budget(timeout)
        token = _budgets.set((*_budgets.get(), ours))
        try:
            yield timeout
        finally:
            ours.open = False
            _budgets.reset(token)


@contextmanager
def off_budget() -> Iterator[None]:
    """Time in this block counts against none of the caller's budgets."""
    budgets = _budgets.get()
    for each in budgets:
        each.change(+1)
    try:
        yield
    finally:
        for each in budgets:
            each.change(-1)
