"""Time that cannot jump, and time limits that leave out waiting for the pace."""

import asyncio
import time
from collections.abc import Awaitable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

_EPOCH = time.time() - time.monotonic()


def now() -> float:
    """Reads like the wall clock, so it can be stored, but moves with the monotonic one."""
    return time.monotonic() + _EPOCH


class Budget:
    """Like `asyncio.timeout`, but it stands still inside `off_budget`."""

    def __init__(self, seconds: float) -> None:
        self._timeout = asyncio.timeout(seconds)
        self._waiting = 0
        self._left = 0.0
        self._is_open = False

    def __aenter__(self) -> Awaitable[asyncio.Timeout]:
        self._is_open = True
        self._token = _budgets.set((*_budgets.get(), self))
        return self._timeout.__aenter__()

    def __aexit__(self, *ending: Any) -> Awaitable[None]:
        self._is_open = False
        _budgets.reset(self._token)
        return self._timeout.__aexit__(*ending)

    def change(self, waiting: int) -> None:
        """Count waits that begin or end. The time runs while there is none."""
        before = self._waiting
        self._waiting += waiting
        if not self._is_open or self._timeout.expired():
            return
        loop_time = asyncio.get_running_loop().time()
        if not before:
            self._left = (self._timeout.when() or loop_time) - loop_time
            self._timeout.reschedule(None)
        elif not self._waiting:
            self._timeout.reschedule(loop_time + self._left)


_budgets: ContextVar[tuple[Budget, ...]] = ContextVar("budgets", default=())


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
