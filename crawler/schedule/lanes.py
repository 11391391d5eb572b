"""Who goes first when more hosts are due than can be asked.

A host waits in one lane. The lanes are served in order, and each can be closed:

- Pages wait while handlers or the store are behind. Errands never do, since handlers wait for them.
- Hosts that have never answered may each hang for a whole timeout, so they get only a share of the
  requests. Their first tries come early, and their retries last.
"""

from enum import IntEnum, auto
from functools import cache


class Lane(IntEnum):
    ERRAND = auto()
    NEW_ERRAND = auto()
    NEW_PAGE = auto()
    PAGE = auto()
    SILENT_ERRAND = auto()
    SILENT_PAGE = auto()


PAGE_LANES = (Lane.NEW_PAGE, Lane.PAGE, Lane.SILENT_PAGE)
NEW_LANES = (Lane.NEW_ERRAND, Lane.NEW_PAGE)
SILENT_LANES = (Lane.SILENT_ERRAND, Lane.SILENT_PAGE)


@cache
def open_lanes(pages: bool, new: bool, silent: bool) -> tuple[Lane, ...]:
    closed: list[Lane] = []
    if not pages:
        closed += PAGE_LANES
    if not new:
        closed += NEW_LANES
    if not silent:
        closed += SILENT_LANES
    return tuple(lane for lane in Lane if lane not in closed)
