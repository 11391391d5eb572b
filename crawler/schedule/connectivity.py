"""Telling dead hosts from a dead network. No I/O and no clock.

When several origins fail and nobody answers, either could be the cause. So none of them is given up
until a *witness*, an origin that answered earlier, has been asked again.
"""

from math import inf

_SUSPICIOUS = 3  # origins that fail with no answer from anyone in between
_WITNESSES = 3


class Connectivity:
    """Is told of each answer and each failed origin, and says whether the network is down."""

    def __init__(self, patience: float) -> None:
        self.wants_witness = False
        self._patience = patience
        self._last_answer = -inf
        self._witnesses: list[str] = []
        self._failed: set[str] = set()
        self._failing_since = inf
        self._witness_failed = False

    def answered(self, origin: str, now: float) -> None:
        self._last_answer = now
        if origin not in self._witnesses:
            self._witnesses = [origin, *self._witnesses[: _WITNESSES - 1]]
        if self._failed:
            self._failed.clear()
            self._failing_since = inf
            self._witness_failed = False
            self.wants_witness = False

    def failed(self, origin: str, now: float) -> None:
        self._failing_since = min(self._failing_since, now)
        if len(self._failed) < _SUSPICIOUS:
            self._failed.add(origin)

    def in_doubt(self, since: float, now: float) -> bool:
        """Whether the network may be to blame for an outage that began at `since`."""
        suspicious = len(self._failed) >= _SUSPICIOUS and bool(self._witnesses)
        patient = now < self._failing_since + self._patience
        return suspicious and patient and self._last_answer <= since

    def is_down(self, now: float) -> bool:
        return self._witness_failed and self.in_doubt(inf, now)

    def call_witness(self) -> None:
        self.wants_witness = True

    def witness(self) -> str:
        """The origin to ask."""
        self.wants_witness = False
        return self._witnesses[0]

    def witness_failed(self) -> None:
        """The next probe goes to another, since this one may have died by itself."""
        self._witness_failed = bool(self._failed)
        self._witnesses.append(self._witnesses.pop(0))
