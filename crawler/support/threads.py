"""Blocking calls that may never return: name lookups, users' plain functions, writes to a pipe."""

import asyncio
import contextvars
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import TypeVar

from crawler.support.trail import followed_onto_thread

T = TypeVar("T")


async def in_thread(call: Callable[..., T], *arguments: object) -> T:
    """Like `asyncio.to_thread`, but a call that hangs fills no pool and keeps no process alive."""
    future: Future[T] = Future()

    def run() -> None:
        if future.set_running_or_notify_cancel():
            try:
                with followed_onto_thread():
                    result = call(*arguments)
                future.set_result(result)
            except StopIteration as error:  # asyncio futures cannot carry it
                future.set_exception(RuntimeError(f"the function raised {error!r}"))
            except BaseException as error:
                future.set_exception(error)

    threading.Thread(target=contextvars.copy_context().run, args=(run,), daemon=True).start()
    return await asyncio.wrap_future(future)
