"""What a run shows on standard error: a live panel in a terminal, a line now and then elsewhere, or JSON."""

import asyncio
import dataclasses
import heapq
import json
import logging
import sys
import time
from collections import deque
from collections.abc import Callable
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any, Self

from crawler.errors import StateError
from crawler.job.model import Job
from crawler.model.fate import PAGE_FATES, Fate
from crawler.run.engine import Engine
from crawler.run.summary import Summary
from crawler.schedule.host import Host
from crawler.store import queries
from crawler.store.database import Database
from crawler.support import clock
from crawler.support.text import duration, printable
from crawler.support.threads import in_thread

if TYPE_CHECKING:
    from rich.live import Live

_LIVE_INTERVAL, _LINE_INTERVAL = 0.5, 10.0
_RATE_WINDOW = 20.0
_HOSTS_SHOWN = 6


class Progress(logging.Handler):
    def __init__(self, job: Job, style: str) -> None:
        super().__init__(logging.INFO if style == "json" else logging.WARNING)
        self._job, self._style = job, style
        self._live: Live | None = None
        self._samples: deque[tuple[float, int]] = deque()

    def __enter__(self) -> Self:
        logger = logging.getLogger("crawler")
        logger.addHandler(self)
        logger.setLevel(self.level)
        logger.propagate = False
        data_on_screen = self._job.output.path == "-" and sys.stdout.isatty()
        if self._style == "text" and sys.stderr.isatty() and not data_on_screen:
            from rich.console import Console
            from rich.live import Live

            console = Console(stderr=True, markup=False, highlight=False, emoji=False)
            self._live = Live(
                console=console,
                transient=True,
                auto_refresh=False,
                redirect_stdout=sys.stdout.isatty(),
            )
            self._live.start()
        return self

    def __exit__(self, *_: object) -> None:
        logging.getLogger("crawler").removeHandler(self)
        if self._live:
            self._live.stop()

    def emit(self, record: logging.LogRecord) -> None:
        message = self._job.hide(record.getMessage())
        self._say(f"crawler: {message}", record.levelname.lower(), message=message)

    def conclude(self, summary: Summary) -> None:
        if self._live:
            self._live.stop()
        if self._style != "quiet":
            self._say(
                str(summary), "summary", complete=summary.complete, **dataclasses.asdict(summary)
            )

    async def watch(self, current: Callable[[], Engine | None]) -> None:
        while self._style != "quiet":
            await asyncio.sleep(
                _LIVE_INTERVAL if self._live or not self._samples else _LINE_INTERVAL
            )
            if (engine := current()) and engine.is_open:
                try:
                    await self._show(engine)
                except StateError:
                    return  # the run itself reports it

    async def _show(self, engine: Engine) -> None:
        now = clock.now()
        busiest = heapq.nlargest(200, engine.frontier.hosts.values(), lambda host: len(host.queue))
        counts, queued = await in_thread(engine.db.read, _counts, [host.name for host in busiest])
        busiest = sorted(
            (host for host in busiest if queued.get(host.name)), key=lambda host: -queued[host.name]
        )
        rate = self._rate(fetched := sum(counts.get(fate, 0) for fate in PAGE_FATES))
        done, failed, left = (counts.get(fate, 0) for fate in (Fate.DONE, Fate.FAILED, Fate.QUEUED))
        to_do = (
            left if self._job.limits.pages is None else min(left, self._job.limits.pages - fetched)
        )
        seconds = to_do / rate if rate else None
        if (
            seconds is not None and to_do == left
        ):  # the slowest host sets the end, however fast the others are
            seconds = max([seconds, *(queued[host.name] * host.pace.required for host in busiest)])
        line = f"{done:,} done, {left:,} queued, {failed:,} failed, {rate:,.1f} pages/s"
        line += f", about {duration(round(seconds))} left" if seconds is not None else ""
        hosts = [
            (host.name, queued[host.name], _waiting_for(host, now))
            for host in busiest[:_HOSTS_SHOWN]
        ]
        if self._live:
            self._live.update(_panel(line, hosts), refresh=True)
        elif len(self._samples) > 1:  # the first sample only starts the rate
            self._say(
                line,
                "progress",
                done=done,
                queued=left,
                failed=failed,
                rate=round(rate, 1),
                hosts=hosts,
            )

    def _rate(self, fetched: int) -> float:
        self._samples.append((time.monotonic(), fetched))
        while len(self._samples) > 2 and self._samples[0][0] < time.monotonic() - _RATE_WINDOW:
            self._samples.popleft()
        (then, before), (now, _) = self._samples[0], self._samples[-1]
        return max(0, fetched - before) / (now - then) if now > then else 0.0

    def _say(self, text: str, event: str, **fields: Any) -> None:
        if self._style == "json":
            text = json.dumps(
                {"time": datetime.now(UTC).isoformat(timespec="seconds"), "event": event, **fields}
            )
        print("\n".join(map(printable, text.split("\n"))), file=sys.stderr, flush=True)


def _counts(db: Database, hosts: list[str]) -> tuple[dict[str, int], dict[str, int]]:
    return {
        fate: sum(kinds.values()) for fate, kinds in queries.fates(db).items()
    }, queries.queued_on(db, hosts)


def _waiting_for(host: Host, now: float) -> str:
    pace = host.pace
    if pace.paused_until > now:
        return f"Retry-After, {duration(round(pace.paused_until - now))} more"
    if host.hops and host.hops[0].not_before > now:
        return f"robots.txt outage, next try in {duration(round(host.hops[0].not_before - now))}"
    if host.learning or host.in_line:
        return (
            "other hosts at its address"
            if host.in_line
            else "robots.txt"
            if host.address
            else "its address"
        )
    return f"{pace.waiting_for(now)}, {duration(pace.gap)}" if pace.gap else "answers"


def _panel(line: str, hosts: list[tuple[str, int, str]]) -> Any:
    from rich.console import Group
    from rich.table import Table
    from rich.text import Text

    table = Table(box=None, header_style="dim", padding=(0, 0, 0, 2))
    table.add_column("host", no_wrap=True, max_width=30)
    table.add_column("queued", justify="right")
    table.add_column("waiting for", no_wrap=True)
    for name, queued, waiting in hosts:
        table.add_row(Text(printable(name)), f"{queued:,}", waiting)
    return Group(Text(line, style="bold"), *([table] if hosts else []))
