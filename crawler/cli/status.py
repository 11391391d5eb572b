"""How a job stands now. It reads tallies, so it takes no longer on a large job."""

from dataclasses import dataclass
from typing import Any

from crawler.model.fate import Fate
from crawler.store import queries
from crawler.store.database import Database
from crawler.store.fleet import EXPIRY
from crawler.store.queries import HostFacts
from crawler.support import clock
from crawler.support.text import counted, shorten


@dataclass
class Status:
    workers: int
    fates: dict[str, dict[str, int]]
    records: int
    host_count: int
    hosts_finished: int
    hosts: list[HostFacts]

    @property
    def state(self) -> str:
        return (
            "running"
            if self.workers
            else "finished"
            if self.hosts_finished == self.host_count
            else "stopped"
        )

    def count(self, fate: str) -> int:
        return sum(self.fates.get(fate, {}).values())

    def state_of(self, host: HostFacts) -> str:
        if not host.queued:
            return (
                f"{counted(host.held, 'URL')} held: robots.txt unreadable"
                if host.held
                else "finished"
            )
        if host.parked:
            return f"parked: {host.parked}"
        return (
            f"waiting for {host.waiting or 'robots.txt'}"
            if self.workers and host.owner
            else "queued"
        )

    def as_json(self) -> dict[str, Any]:
        hosts = [
            {"host": host.name, "queued": host.queued, "done": host.done, "failed": host.failed}
            | {"finished": not (host.queued or host.held), "state": self.state_of(host)}
            for host in self.hosts
        ]
        return {
            "state": self.state,
            "workers": self.workers,
            "records": self.records,
            "fates": {fate: self.count(fate) for fate in Fate},
            "kinds": {fate: named for fate in self.fates if (named := _named(self.fates[fate]))},
            "host_count": self.host_count,
            "hosts_finished": self.hosts_finished,
            "hosts": hosts,
        }

    def __str__(self) -> str:
        state = (
            f"Running, with {counted(self.workers, 'worker')}"
            if self.workers
            else self.state.capitalize()
        )
        sites = f"{self.hosts_finished:,} of {counted(self.host_count, 'host')} finished"
        lines = [f"{state}: {counted(self.records, 'record')}, {sites}", ""]
        for fate in filter(self.count, Fate):
            kinds = ", ".join(f"{kind} ({n:,})" for kind, n in _named(self.fates[fate]).items())
            lines.append(f"  {fate:11}{self.count(fate):>11,}  {kinds}".rstrip())
        width = min(30, max((len(host.name) for host in self.hosts), default=0))
        lines += ["", f"  {'host':{width}} {'done':>9} {'queued':>10} {'failed':>7}  state"]
        for host in self.hosts:
            counts = f"{host.done:>9,} {host.queued:>10,} {host.failed:>7,}"
            lines.append(f"  {shorten(host.name, width):{width}} {counts}  {self.state_of(host)}")
        if more := self.host_count - len(self.hosts):
            lines.append(f"  and {more:,} more; --hosts 0 lists all")
        return "\n".join(lines)


def _named(kinds: dict[str, int]) -> dict[str, int]:
    return {kind: n for kind, n in sorted(kinds.items(), key=lambda pair: -pair[1]) if kind}


def status_of(db: Database, most_hosts: int) -> Status:
    workers = queries.live_workers(db, clock.now() - EXPIRY)
    counts = queries.host_counts(db)
    return Status(
        workers, queries.fates(db), queries.record_count(db), *counts, queries.hosts(db, most_hosts)
    )
