"""A record of whose code is running, which outlives the process.

It is a small file that is mapped into memory, so a note costs no system call and kill -9 cannot
lose it. Pieces of work are known by numbers above zero.
"""

import mmap
import os
import time
import types
from collections.abc import Coroutine, Generator, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

T = TypeVar("T")

# The file is an array of numbers. Two more follow for each thread: its work, and when it began.
_ON_LOOP = 0  # the work that the event loop is running now
_BLOCKER = 1  # the work that has just held the loop for too long
_HEARTBEAT = 2  # when the loop was last known to run, in milliseconds
_THREADS = range(4, 512, 2)
_BYTES = 512 * 8
_LINGERING = 20  # milliseconds

_followed: ContextVar[tuple["Trail", int] | None] = ContextVar("followed", default=None)


class Footprint(NamedTuple):
    """A piece of work that was running when its process died."""

    work: int
    lingering: bool  # it had been on a thread for a while, and the loop ran on beside it


class Trail:
    """This process's notes. They stay in memory until `keep_in` gives them a file."""

    def __init__(self, too_long: float) -> None:
        """`too_long` is the seconds for which no work should hold the event loop."""
        self._too_long = too_long
        self._path: Path | None = None
        self._numbers = memoryview(bytearray(_BYTES)).cast("q")
        self._free = list(_THREADS)

    def keep_in(self, path: Path) -> None:
        """A file that cannot be made costs only the evidence, so that is no error."""
        with suppress(OSError):
            descriptor = os.open(path, os.O_RDWR | os.O_CREAT | os.O_EXCL, 0o600)
            self._path = path
            with os.fdopen(descriptor, "r+b") as file:
                file.write(bytes(_BYTES))
                file.flush()
                self._numbers = memoryview(mmap.mmap(descriptor, _BYTES)).cast("q")

    def erase(self) -> None:
        if self._path:
            with suppress(OSError):
                self._path.unlink()

    def beat(self) -> None:
        """The process is in good standing, so nothing that it has done so far was fatal."""
        self._numbers[_BLOCKER] = 0
        self._numbers[_HEARTBEAT] = _milliseconds()

    @types.coroutine
    def follow(self, work: int, coroutine: Coroutine[Any, Any, T]) -> Generator[Any, Any, T]:
        """Await a coroutine, noting `work` during each of its steps but not while it waits."""
        _followed.set((self, work))
        error: BaseException | None = None
        while True:
            numbers = self._numbers
            numbers[_ON_LOOP] = work
            began = time.monotonic()
            try:
                awaited = coroutine.send(None) if error is None else coroutine.throw(error)
            except StopIteration as stop:
                result: T = stop.value
                return result
            finally:
                numbers[_ON_LOOP] = 0
                if time.monotonic() - began > self._too_long:
                    numbers[_BLOCKER] = work
            try:
                error = None
                yield awaited
            except BaseException as thrown:
                error = thrown

    @contextmanager
    def on_thread(self, work: int) -> Iterator[None]:
        try:
            slot = self._free.pop()
        except IndexError:
            slot = _THREADS[0]  # with so many threads, one note more or less changes little
            owned = False
        else:
            owned = True
        numbers = self._numbers
        numbers[slot + 1] = _milliseconds()
        numbers[slot] = work
        try:
            yield
        finally:
            numbers[slot] = 0
            if owned:
                self._free.append(slot)


@contextmanager
def followed_onto_thread() -> Iterator[None]:
    """Note that this thread runs for the work that started it, if that is being followed."""
    followed = _followed.get()
    if followed is None:
        yield
        return
    trail, work = followed
    with trail.on_thread(work):
        yield


def collect(path: Path) -> list[Footprint]:
    """Read and remove the trail of a process that has died or hung."""
    try:
        stored = path.read_bytes()
        path.unlink()
    except OSError:
        return []
    if len(stored) != _BYTES:
        return []
    numbers = memoryview(stored).cast("q")
    on_loop = numbers[_BLOCKER] or numbers[_ON_LOOP]
    footprints = [Footprint(on_loop, lingering=False)] if on_loop else []
    for slot in _THREADS:
        if numbers[slot] and numbers[slot] != on_loop:
            lingering = numbers[_HEARTBEAT] - numbers[slot + 1] > _LINGERING
            footprints.append(Footprint(numbers[slot], lingering))
    return footprints


def _milliseconds() -> int:
    return int(time.monotonic() * 1000)
