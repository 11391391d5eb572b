"""The paces of this process's earlier runs, for jobs that have no state to keep them in."""

from crawler.schedule.pace import Pace

_REMEMBERED = 600.0  # seconds after a host's last answer


class RecentPaces:
    def __init__(self) -> None:
        self._by_host: dict[str, Pace] = {}
        self._by_origin: dict[str, Pace] = {}
        self._origins_met: dict[str, list[str]] = {}

    def forget_old(self, now: float) -> None:
        for paces in (self._by_host, self._by_origin):
            for name, pace in list(paces.items()):
                if max(pace.last_answer + _REMEMBERED, pace.paused_until) < now:
                    paces.pop(name, None)

    def recall_host(self, name: str, pace: Pace) -> None:
        before = self._by_host.get(name)
        if before:
            pace.rest(before.last_answer)

    def recall_origin(self, name: str, origin: str, pace: Pace) -> None:
        met = self._origins_met.setdefault(name, [])
        if origin in met:
            return
        met.append(origin)
        before = self._by_origin.get(origin)
        if before:
            pace.pause_until(before.site_allows())

    def keep(self, name: str, pace: Pace, now: float, run_ends: bool) -> None:
        """During a run, only a host that is still resting is kept, so that memory stays flat."""
        origins = self._origins_met.pop(name, [])
        resting = max(pace.site_allows(), pace.last_answer + pace.delay) > now
        if resting or run_ends:
            self._by_host[name] = pace
            self._by_origin |= dict.fromkeys(origins, pace)


RECENT_PACES = RecentPaces()
