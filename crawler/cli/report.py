"""One self-contained HTML page about a job. Every value passes through `_cell`, so a site's text stays text."""

from collections import Counter
from collections.abc import Iterable, Sequence
from datetime import datetime
from html import escape
from importlib.resources import files
from math import ceil
from string import Template

from crawler.cli.status import status_of
from crawler.job.model import Job
from crawler.model.fate import Fate
from crawler.store import queries
from crawler.store.database import Database
from crawler.store.queries import HostFacts, UrlFacts
from crawler.support.text import duration, printable, shorten

SIGNATURE = '<meta name="generator" content="polite-crawler">'
_MOST_ROWS = 1000
_MOST_BARS = 90
_CLOCK_SLACK = 0.002


def report_of(db: Database, job: Job) -> str:
    status = status_of(db, _MOST_ROWS)

    def table(
        headings: Sequence[str], rows: Iterable[Sequence[object]], empty: str = "None."
    ) -> str:
        listed = list(rows)
        if not listed:
            return f"<p class=quiet>{empty}</p>"
        numeric = [
            " class=number" if isinstance(value, (int, float)) else "" for value in listed[0]
        ]
        head = "".join(
            f"<th{kind}>{heading}</th>" for kind, heading in zip(numeric, headings, strict=True)
        )
        body = "".join(f"<tr>{''.join(_cell(job, value) for value in row)}</tr>" for row in listed)
        cut = (
            f"<p class=quiet>The first {_MOST_ROWS:,} are shown.</p>"
            if len(listed) >= _MOST_ROWS
            else ""
        )
        return f"<div class=scroll><table><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table></div>{cut}"

    figures = {fate.value: status.count(fate) for fate in Fate if status.count(fate)} | {
        "records": status.records
    }
    statuses = [(f"HTTP {code}", n) for code, n in queries.statuses(db)]
    statuses += [(f"{answer}, to be tried again", n) for answer, n in queries.retried_statuses(db)]
    audited = queries.audit(db, _MOST_ROWS)
    return Template(files(__package__).joinpath("report.html").read_text("utf-8")).substitute(
        signature=SIGNATURE,
        name=escape(db.get("name") or ""),
        standing=f"{status.state.capitalize()}, as of {datetime.now().astimezone():%Y-%m-%d %H:%M %Z}",
        figures="".join(f"<div><b>{n:,}</b>{label}</div>" for label, n in figures.items()),
        rate=_chart(queries.answers_by_second(db)),
        statuses=table(["Status", "Answers"], statuses),
        hosts=table(
            ["Host", "Done", "Queued", "Failed", "State"],
            (
                (host.name, host.done, host.queued, host.failed, status.state_of(host))
                for host in status.hosts
            ),
        ),
        broken=table(
            ["URL", "What happened", "Linked from"],
            (
                (facts.url, facts.reason, _holder(db, facts))
                for facts in queries.failures(db, _MOST_ROWS)
            ),
        ),
        refusals=table(["Host", "Rule", "URLs", "For example"], queries.refusals(db, _MOST_ROWS)),
        audit=table(
            ["Host", "Gap required (s)", "Least gap kept (s)", "Verdict"],
            ((host.name, host.required_gap, host.least_gap, _verdict(host)) for host in audited),
            "No host has been asked twice yet.",
        ),
    )


def _cell(job: Job, value: object) -> str:
    if isinstance(value, (int, float)):
        return f"<td class=number>{value:{',.3f' if isinstance(value, float) else ','}}</td>"
    lines = shorten(job.hide(str(value)), 2000).split("\n")
    return f"<td>{'<br>'.join(escape(printable(line)) for line in lines)}</td>"


def _verdict(host: HostFacts) -> str:
    return (
        "kept" if (host.least_gap or 0) >= (host.required_gap or 0) - _CLOCK_SLACK else "TOO SHORT"
    )


def _holder(db: Database, facts: UrlFacts) -> str:
    """The page that holds the link, above any redirects."""
    parent = queries.url_by_id(db, facts.parent) if facts.parent else None
    while parent and parent.fate == Fate.REDIRECTED:
        parent = queries.url_by_id(db, parent.parent) if parent.parent else None
    return parent.url if parent else "(a seed)"


def _chart(seconds: list[tuple[int, int]]) -> str:
    if not seconds:
        return "<p class=quiet>Nothing has been fetched yet.</p>"
    first, last = seconds[0][0], seconds[-1][0]
    step = ceil((last - first + 1) / _MOST_BARS)
    bars: Counter[int] = Counter()
    for second, n in seconds:
        bars[(second - first) // step] += n
    top, width = max(bars.values()), 900 / max(max(bars) + 1, 20)
    shapes = "".join(
        f'<rect x="{bar * width:.1f}" y="{160 - 160 * n / top:.1f}" width="{width * 0.85:.1f}" '
        f'height="{160 * n / top:.1f}"><title>{n / step:,.1f} a second</title></rect>'
        for bar, n in bars.items()
    )
    span = " to ".join(
        f"{datetime.fromtimestamp(moment):%Y-%m-%d %H:%M:%S}" for moment in (first, last)
    )
    return (
        f'<svg viewBox="0 0 900 160" role="img" aria-label="Answers a second">{shapes}</svg>'
        f"<p class=quiet>{span}. Each bar is {duration(step)}; the tallest is {top / step:,.1f} answers a second.</p>"
    )
