"""How a job stands now. It reads tallies, so it takes no longer on a large job."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any

import msgspec

from crawler.model.fate import Fate
from crawler.store import fleet, history, queries
from crawler.store.database import Database
from crawler.store.queries import HostFacts
from crawler.store.seeding import UNFINISHED
from crawler.support.text import counted, shorten

_RUNS_SHOWN = 5


@dataclass
class Status:
    """One snapshot of a state. `str()` gives the text that `crawler status` prints."""

    workers: int
    fates: dict[str, dict[str, int]]
    records: int
    host_count: int
    hosts_finished: int
    hosts: list[HostFacts]
    runs: list[history.Run]
    seeds_left: bool

    @property
    def state(self) -> str:
        if self.workers:
            return "running"
        done = self.hosts_finished == self.host_count and not self.seeds_left
        return "finished" if done else "stopped"

    def count(self, fate: str) -> int:
        return sum(self.fates.get(fate, {}).values())

    def state_of(self, host: HostFacts) -> str:
        if not host.queued:
            return f"{counted(host.held, 'URL')} held for the next run" if host.held else "finished"
        if host.parked:
            return f"parked: {host.parked}"
        if self.workers and host.owner:
            return f"waiting for {host.waiting or 'robots.txt'}"
        return "queued"

    def as_json(self) -> dict[str, Any]:
        kinds = {fate: _named(kinds) for fate, kinds in self.fates.items()}
        return {
            "state": self.state,
            "workers": self.workers,
            "records": self.records,
            "fates": {fate: self.count(fate) for fate in Fate},
            "kinds": {fate: named for fate, named in kinds.items() if named},
            "host_count": self.host_count,
            "hosts_finished": self.hosts_finished,
            "hosts": [self._host_as_json(host) for host in self.hosts],
            "runs": [msgspec.structs.asdict(run) | {"state": run.state} for run in self.runs],
        }

    def _host_as_json(self, host: HostFacts) -> dict[str, Any]:
        return {
            "host": host.name,
            "queued": host.queued,
            "done": host.done,
            "failed": host.failed,
            "finished": not (host.queued or host.held),
            "state": self.state_of(host),
        }

    def __str__(self) -> str:
        parts = [[self._headline()], self._fate_lines(), self._host_lines(), self._run_lines()]
        return "\n\n".join("\n".join(lines) for lines in parts if lines)

    def _headline(self) -> str:
        state = self.state.capitalize()
        if self.workers:
            state += f", with {counted(self.workers, 'worker')}"
        hosts = f"{self.hosts_finished:,} of {counted(self.host_count, 'host')} finished"
        seeds = "; more seeds are still to be queued" if self.seeds_left else ""
        return f"{state}: {counted(self.records, 'record')}, {hosts}{seeds}"

    def _fate_lines(self) -> list[str]:
        lines = []
        for fate in filter(self.count, Fate):
            kinds = ", ".join(f"{kind} ({n:,})" for kind, n in _named(self.fates[fate]).items())
            lines.append(f"  {fate:11}{self.count(fate):>11,}  {kinds}".rstrip())
        return lines

    def _host_lines(self) -> list[str]:
        width = min(30, max((len(host.name) for host in self.hosts), default=0))
        lines = [f"  {'host':{width}} {'done':>9} {'queued':>10} {'failed':>7}  state"]
        for host in self.hosts:
            counts = f"{host.done:>9,} {host.queued:>10,} {host.failed:>7,}"
            lines.append(f"  {shorten(host.name, width):{width}} {counts}  {self.state_of(host)}")
        more = self.host_count - len(self.hosts)
        if more:
            lines.append(f"  and {more:,} more; --hosts 0 lists all")
        return lines

    def _run_lines(self) -> list[str]:
        lines = []
        for run in self.runs[-_RUNS_SHOWN:]:
            began = f"{datetime.fromtimestamp(run.began):%Y-%m-%d %H:%M}"
            changes = f"{run.new:,} new, {run.changed:,} changed, {run.gone:,} gone"
            lines.append(f"  run {run.number:<4} {began}  {run.kind:8} {run.state:11} {changes}")
        return lines


def _named(kinds: dict[str, int]) -> dict[str, int]:
    """The kinds that have a name, the most frequent first."""
    return {kind: n for kind, n in sorted(kinds.items(), key=lambda pair: -pair[1]) if kind}


def status_of(db: Database, most_hosts: int) -> Status:
    host_count, hosts_finished = queries.host_counts(db)
    return Status(
        workers=fleet.count_living(db),
        fates=queries.fates(db),
        records=queries.record_count(db),
        host_count=host_count,
        hosts_finished=hosts_finished,
        hosts=queries.hosts(db, most_hosts),
        runs=history.runs(db),
        seeds_left=db.get(UNFINISHED) is not None,
    )
