"""Hosts that share an IP address are paced together. No I/O and no clock.

An address has a few seats. A host occupies one while it has a request under way, and the seat then
cools for the host's delay. A seat is never kept for a host that is waiting. So a host that cannot
use its turn yet, because its pages wait for handlers, holds up no other.
"""

from bisect import insort
from collections import OrderedDict
from collections.abc import Container
from dataclasses import dataclass, field
from math import inf
from typing import Generic, TypeVar

from crawler.schedule.lanes import Lane

Waiter = TypeVar("Waiter")


@dataclass(slots=True, weakref_slot=True, eq=False)
class Address(Generic[Waiter]):
    """One IP address: its seats, and the hosts that stand in line for one."""

    lines: dict[Lane, OrderedDict[Waiter, None]] = field(default_factory=dict)
    _occupied: int = 0
    _cool_at: list[float] = field(default_factory=list)  # of the seats last used, earliest first
    _turn_seconds: float = 0.0  # how long a turn keeps a seat, lately
    _booked_until: float = -inf

    def free_at(self, seats: int) -> float:
        """When a seat can next be taken, or infinity while all are occupied."""
        if self._occupied >= seats:
            return inf
        lacking = self._occupied + len(self._cool_at) - seats
        return -inf if lacking < 0 else self._cool_at[lacking]

    def take_seat(self, seats: int) -> None:
        self._occupied += 1
        del self._cool_at[: max(0, self._occupied + len(self._cool_at) - seats)]

    def leave_seat(self, taken_at: float, cool_at: float) -> None:
        self._occupied -= 1
        insort(self._cool_at, cool_at)
        self._turn_seconds += (cool_at - taken_at - self._turn_seconds) / 4

    def book(self, seats: int, delay: float, now: float) -> float:
        """A time to come back at, for a host that is turned away. Each gets a turn of its own."""
        turn = max(self._turn_seconds, delay, 0.005)
        self._booked_until = max(self._booked_until, now) + turn / seats
        return self._booked_until

    # Each lane has a line of its own, and the lines take turns.

    def join_line(self, waiter: Waiter, lane: Lane) -> None:
        self.lines.setdefault(lane, OrderedDict())[waiter] = None

    def leave_line(self, waiter: Waiter, lane: Lane) -> None:
        del self.lines[lane][waiter]
        if not self.lines[lane]:
            del self.lines[lane]

    def first_in(self, lane: Lane) -> Waiter:
        return next(iter(self.lines[lane]))

    def call_next(self, open_lanes: Container[Lane]) -> Waiter:
        """The first of the open line that has waited longest. That line then goes last."""
        lane = next(lane for lane in self.lines if lane in open_lanes)
        self.lines[lane] = self.lines.pop(lane)
        return self.first_in(lane)
