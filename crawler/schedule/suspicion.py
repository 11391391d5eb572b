"""A page that kills or hangs its process must not stop the job on every run.

When a worker dies, its trail shows whose code was running, and those pages come under suspicion.
Once is no proof, since an operator's kill also falls on some page. But it seldom falls on the same
one again, and a page that gets through is cleared.
"""

from crawler.model.fate import Fate
from crawler.model.outcome import Outcome
from crawler.model.queued import QueuedUrl
from crawler.support.trail import Footprint

KILLS = "kills the process"
WAIT = 0.2  # seconds, for another suspect to finish

_PROVEN = 24
_IN_THE_ACT = 8  # so three such deaths fail a page
_IN_THE_BACKGROUND = 3  # so eight do. A slow handler is simply there when any kill comes


def raised_by(footprint: Footprint) -> int:
    return _IN_THE_BACKGROUND if footprint.lingering else _IN_THE_ACT


def verdict(queued: QueuedUrl) -> Outcome | None:
    if queued.suspicion < _PROVEN:
        return None
    reason = (
        "time after time, the process died or its event loop was blocked while this page was "
        "handled; look for a crash, a lack of memory, or a blocking call in an async handler"
    )
    return Outcome(queued, Fate.FAILED, KILLS, reason)
