"""How much this machine can take on."""

import os
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

MOST_FILES = 20_000
_SPARE_FILES = 64
_MEMORY_A_REQUEST = 400_000  # bytes of the machine's; a TLS connection's buffers take a part of it
_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


class Capacity(NamedTuple):
    """How many requests may be under way, and how many connections kept between them."""

    requests: int
    idle_sockets: int


class ProcessLoad:
    """The share of one core that this process has been using lately."""

    def __init__(self) -> None:
        self._load = 0.0
        self._used = time.process_time()
        self._measured_at: float | None = None

    def measure(self, now: float) -> float:
        used = time.process_time()
        if self._measured_at is not None and now > self._measured_at:
            lately = (used - self._used) / (now - self._measured_at)
            self._load += (lately - self._load) / 2
        self._used = used
        self._measured_at = now
        return self._load


def capacity(wanted: int | None, files: int, memory: int) -> Capacity:
    """Each request may hold a socket and a file, and a third is left for idle sockets."""
    usable = min(files, MOST_FILES) - _SPARE_FILES
    requests = wanted or memory // _MEMORY_A_REQUEST
    requests = max(1, min(requests, usable // 3))
    return Capacity(requests, max(0, usable - 2 * requests))


def file_limit() -> int:
    if sys.platform == "win32":
        return 512
    import resource

    limit = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
    return MOST_FILES if limit < 0 else limit


def memory_limit() -> int:
    """The machine's memory in bytes, or its container's if that is less."""
    limits = []
    with suppress(AttributeError, ValueError, OSError):
        limits.append(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"))
    for path in _CONTAINER_LIMITS:
        with suppress(OSError, ValueError):  # it reads "max" where there is no limit
            limits.append(int(Path(path).read_text()))
    return min(limits, default=1 << 30)
