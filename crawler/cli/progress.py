"""What a run shows on standard error: a live panel in a terminal, or else lines, or JSON."""

import asyncio
import dataclasses
import heapq
import json
import logging
import sys
import time
from collections import Counter, deque
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any, NamedTuple, Self

from crawler.errors import StateError
from crawler.job.model import Job
from crawler.model.fate import PAGE_FATES, Fate
from crawler.run.engine import Engine
from crawler.run.summary import Summary
from crawler.schedule.host import Host
from crawler.store import queries
from crawler.store.database import Database
from crawler.support import clock
from crawler.support.text import counted, duration, printable, printable_lines
from crawler.support.threads import in_thread

if TYPE_CHECKING:
    from rich.console import RenderableType
    from rich.live import Live

_LIVE_INTERVAL = 0.5
_LINE_INTERVAL = 10.0
_RATE_WINDOW = 20.0
_HOSTS_SHOWN = 6
_HOSTS_COUNTED = 200
_ORDINARY_WAITS = ("delay", "answers", "Crawl-delay")


class _HostRow(NamedTuple):
    name: str
    queued: int
    waiting: str


class _Moment(NamedTuple):
    done: int
    queued: int
    failed: int
    rate: float
    seconds_left: float | None
    hosts: list[_HostRow]  # the busiest
    waiting: dict[str, int]  # how many hosts wait for what

    def counts(self) -> str:
        line = f"{self.done:,} done, {self.queued:,} queued, {self.failed:,} failed"
        line += f", {self.rate:,.1f} pages/s"
        if self.seconds_left is not None:
            line += f", about {duration(round(self.seconds_left))} left"
        return line

    def waits(self) -> str:
        """Empty when there is nothing to tell but the usual."""
        causes = [f"{cause} ({counted(n, 'host')})" for cause, n in self.waiting.items()]
        is_usual = self.rate and all(cause in _ORDINARY_WAITS for cause in self.waiting)
        return "" if is_usual or not causes else f"waiting for {', '.join(causes[:4])}"


class Display(logging.Handler):
    """Shows a run in one of the styles of --log. While it is entered, it also takes the log."""

    def __init__(self, job: Job, style: str) -> None:
        super().__init__(logging.INFO if style == "json" else logging.WARNING)
        self._job = job
        self._style = style
        self._live: Live | None = None
        self._samples: deque[tuple[float, int]] = deque()

    def __enter__(self) -> Self:
        logger = logging.getLogger("crawler")
        logger.addHandler(self)
        logger.setLevel(self.level)
        logger.propagate = False
        data_on_screen = self._job.output.path == "-" and _is_terminal(sys.stdout)
        if self._style == "text" and _is_terminal(sys.stderr) and not data_on_screen:
            self._live = _start_panel()
        return self

    def __exit__(self, *_: object) -> None:
        logging.getLogger("crawler").removeHandler(self)
        self._end_panel()

    def emit(self, record: logging.LogRecord) -> None:
        message = self._job.hide(record.getMessage())
        self._say(f"crawler: {message}", record.levelname.lower(), message=message)

    def conclude(self, summary: Summary) -> None:
        self._end_panel()
        if self._style != "quiet":
            fields = dataclasses.asdict(summary)
            self._say(str(summary), "summary", complete=summary.complete, **fields)

    async def watch(self, current: Callable[[], Engine | None]) -> None:
        while self._style != "quiet":
            # The first sample comes early, and only starts the rate.
            is_quick = self._live or not self._samples
            await asyncio.sleep(_LIVE_INTERVAL if is_quick else _LINE_INTERVAL)
            engine = current()
            if engine and engine.is_open:
                try:
                    self._show(await self._look(engine))
                except StateError:
                    return  # the run itself reports it

    async def _look(self, engine: Engine) -> _Moment:
        hosts = [host for host in engine.frontier.hosts.values() if host.stock.busy]
        busiest = heapq.nlargest(_HOSTS_COUNTED, hosts, lambda host: len(host.stock.waiting))
        counts, queued = await in_thread(engine.db.read, _counts, [host.name for host in busiest])
        busiest = [host for host in busiest if queued.get(host.name)]
        busiest.sort(key=lambda host: -queued[host.name])
        fetched = sum(counts[fate] for fate in PAGE_FATES)
        rate = self._rate(fetched)
        slowest = max((queued[host.name] * host.pace.required for host in busiest), default=0.0)

        now = clock.now()
        rows = [
            _HostRow(host.name, queued[host.name], _waiting_for(host, now))
            for host in busiest[:_HOSTS_SHOWN]
        ]
        waiting = Counter(host.waiting_for(now) for host in hosts)
        if engine.turns.connectivity.is_down(now):
            waiting = Counter({"the network": len(hosts)})
        return _Moment(
            counts[Fate.DONE],
            counts[Fate.QUEUED],
            counts[Fate.FAILED],
            rate,
            self._seconds_left(counts[Fate.QUEUED], fetched, rate, slowest),
            rows,
            dict(waiting.most_common()),
        )

    def _seconds_left(self, queued: int, fetched: int, rate: float, slowest: float) -> float | None:
        if not rate:
            return None
        limit = self._job.limits.pages
        if limit is not None and limit - fetched < queued:
            return (limit - fetched) / rate
        return max(queued / rate, slowest)  # one slow host sets the end, however fast the others

    def _rate(self, fetched: int) -> float:
        now = time.monotonic()
        self._samples.append((now, fetched))
        while len(self._samples) > 2 and self._samples[0][0] < now - _RATE_WINDOW:
            self._samples.popleft()
        then, before = self._samples[0]
        return max(0, fetched - before) / (now - then) if now > then else 0.0

    def _show(self, moment: _Moment) -> None:
        if self._live:
            with suppress(OSError):
                self._live.update(_panel(moment), refresh=True)
        elif len(self._samples) > 1:
            fields = moment._asdict() | {"rate": round(moment.rate, 1)}
            line = "; ".join(filter(None, [moment.counts(), moment.waits()]))
            self._say(line, "progress", **fields)

    def _say(self, text: str, event: str, **fields: Any) -> None:
        if self._style == "json":
            text = json_line(event, **fields)
        # A run is no worse for having nobody to tell.
        with suppress(OSError, ValueError):
            if sys.stderr:
                print(printable_lines(text), file=sys.stderr, flush=True)

    def _end_panel(self) -> None:
        if self._live:
            with suppress(OSError):
                self._live.stop()


def json_line(event: str, **fields: Any) -> str:
    """One line of --log json."""
    moment = datetime.now(UTC).isoformat(timespec="seconds")
    return json.dumps({"time": moment, "event": event, **fields})


def _is_terminal(stream: Any) -> bool:
    return bool(stream and stream.isatty())


def _counts(db: Database, hosts: list[str]) -> tuple[Counter[str], dict[str, int]]:
    return queries.totals(db), queries.queued_on(db, hosts)


def _waiting_for(host: Host, now: float) -> str:
    cause = host.waiting_for(now)
    pace = host.pace
    if pace.paused_until > now:
        return f"{cause}, {duration(round(pace.paused_until - now))} more"
    if host.resumes_at() > now:
        return f"{cause}, next try in {duration(round(host.resumes_at() - now))}"
    if cause == pace.waiting_for(now) and pace.gap:
        return f"{cause}, {duration(pace.gap)}"
    return cause


def _start_panel() -> "Live":
    from rich.console import Console
    from rich.live import Live

    live = Live(
        console=Console(stderr=True, markup=False, highlight=False, emoji=False),
        transient=True,
        auto_refresh=False,
        redirect_stdout=_is_terminal(sys.stdout),
    )
    live.start()
    return live


def _panel(moment: _Moment) -> "RenderableType":
    from rich.console import Group
    from rich.table import Table
    from rich.text import Text

    headline = Text(moment.counts(), style="bold")
    headline.highlight_regex(r"^[\d,]+ done", "green")
    headline.highlight_regex(r"\b[1-9][\d,]* failed", "red")
    parts: list[RenderableType] = [headline]
    if moment.hosts:
        table = Table(box=None, header_style="dim", padding=(0, 0, 0, 2))
        table.add_column("host", no_wrap=True, max_width=30)
        table.add_column("queued", justify="right")
        table.add_column("waiting for", no_wrap=True)
        for name, queued, waiting in moment.hosts:
            style = "" if waiting.startswith(_ORDINARY_WAITS) else "yellow"
            table.add_row(Text(printable(name), "cyan"), f"{queued:,}", Text(waiting, style))
        parts.append(table)
    if sum(moment.waiting.values()) > len(moment.hosts) or "the network" in moment.waiting:
        parts.append(Text(moment.waits(), "dim"))
    return Group(*parts)
