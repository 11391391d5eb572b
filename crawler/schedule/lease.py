"""A worker's standing with one host, as two small state machines.

Workers share a job by host, and the store records two rights to each:

- Its *owner* works through its queued URLs.
- Only the worker with its *lease* may contact it, which keeps the pace true for the whole fleet.

The owner usually has the lease. A *guest* borrows it when a handler's fetch, a browser or a
robots.txt redirect needs another worker's host.

A move that a table lacks leaves the state as it is. That is no error: the store's news is a
moment old when it arrives.
"""

from enum import Enum, auto


class Tenure(Enum):
    """Whether this worker owns a host."""

    NONE = auto()
    OWNED = auto()
    LEAVING = auto()  # it takes no more URLs, and is given back once those under way are stored


class Lease(Enum):
    """Whether this worker may contact a host, and who else waits to."""

    NONE = auto()
    ASKED = auto()  # this worker stands in line for it
    FRESH = auto()  # it has not served its purpose yet
    SERVED = auto()
    WANTED = auto()  # another worker waits, but must let this one have its turn first
    DUE = auto()  # no more turns: it goes to the other worker once its requests have ended


class Event(Enum):
    """What moves either state."""

    CLAIMED = auto()  # the store made this worker the owner
    LEAVE = auto()
    DISOWNED = auto()
    ASKED = auto()
    GRANTED = auto()
    SERVED = auto()  # an owner had one turn, or a guest its last
    WANTED = auto()
    IDLED = auto()  # it went unused for a while
    RELEASED = auto()
    DEPOSED = auto()  # the fleet took this worker for dead


_TENURE_MOVES = {
    Tenure.NONE: {Event.CLAIMED: Tenure.OWNED},
    Tenure.OWNED: {
        Event.LEAVE: Tenure.LEAVING,
        Event.DISOWNED: Tenure.NONE,
        Event.DEPOSED: Tenure.NONE,
    },
    Tenure.LEAVING: {Event.DISOWNED: Tenure.NONE, Event.DEPOSED: Tenure.NONE},
}

_LOST = {Event.RELEASED: Lease.NONE, Event.DEPOSED: Lease.NONE}
_LEASE_MOVES = {
    Lease.NONE: {Event.ASKED: Lease.ASKED, Event.GRANTED: Lease.FRESH},
    Lease.ASKED: {Event.GRANTED: Lease.FRESH, Event.DEPOSED: Lease.NONE},
    Lease.FRESH: {Event.SERVED: Lease.SERVED, Event.WANTED: Lease.WANTED, **_LOST},
    Lease.SERVED: {Event.WANTED: Lease.DUE, **_LOST},
    # Without IDLED, two workers that each wait for the other's host would wait for ever.
    Lease.WANTED: {Event.SERVED: Lease.DUE, Event.IDLED: Lease.DUE, **_LOST},
    Lease.DUE: _LOST,
}
_USABLE = (Lease.FRESH, Lease.SERVED, Lease.WANTED)


class Standing:
    """The three flags follow from the two states. They are kept, because every turn reads them."""

    __slots__ = ("lease", "leased", "may_begin", "owned", "tenure")

    def __init__(self) -> None:
        self._enter(Tenure.NONE, Lease.NONE)

    def move(self, event: Event) -> None:
        tenure = _TENURE_MOVES[self.tenure].get(event, self.tenure)
        lease = _LEASE_MOVES[self.lease].get(event, self.lease)
        self._enter(tenure, lease)

    def _enter(self, tenure: Tenure, lease: Lease) -> None:
        self.tenure = tenure
        self.lease = lease
        self.owned = tenure is not Tenure.NONE
        self.may_begin = lease in _USABLE
        self.leased = self.may_begin or lease is Lease.DUE
