"""Running a crawl from code that is not async. Only here are the loop and the signals ours."""

import asyncio
import signal
import sys
import threading
from collections.abc import Callable, Coroutine, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager, suppress
from typing import Any, TypeVar

T = TypeVar("T")


def run_to_end(work: Coroutine[Any, Any, T]) -> T:
    """Also works where a loop is running already, as in a notebook: then on a thread of its own."""
    loop = None
    with suppress(RuntimeError):
        loop = asyncio.get_running_loop()
    if loop is None:
        return _run(work)
    with ThreadPoolExecutor(1) as thread:
        future = thread.submit(_run, work)
        while not future.done():
            wait([future], timeout=0.1)  # short, so that signal handlers run on every system
        return future.result()


def _run(work: Coroutine[Any, Any, T]) -> T:
    factory = None
    # uvloop aborts the process if one of its sockets gets the number of a closed stream.
    if sys.platform != "win32" and None not in (sys.stdin, sys.stdout, sys.stderr):
        import uvloop

        factory = uvloop.new_event_loop
    # The store's thread gives up the GIL at each row, and would wait 5 ms to get it back.
    interval = sys.getswitchinterval()
    sys.setswitchinterval(0.0002)
    try:
        with asyncio.Runner(loop_factory=factory) as runner:
            return runner.run(work)
    finally:
        sys.setswitchinterval(interval)


@contextmanager
def stopping_on_signals(stop: Callable[[signal.Signals], None]) -> Iterator[list[signal.Signals]]:
    """Call `stop` on Ctrl-C or SIGTERM inside the block. Gives the signals that were caught."""
    caught: list[signal.Signals] = []

    def catch(number: int, _: object) -> None:
        caught.append(signal.Signals(number))
        stop(caught[-1])

    is_main = threading.current_thread() is threading.main_thread()
    ours = (signal.SIGINT, signal.SIGTERM) if is_main else ()
    before = {number: signal.signal(number, catch) for number in ours}
    try:
        yield caught
    finally:
        for number, handler in before.items():
            signal.signal(number, signal.SIG_DFL if handler is None else handler)
