"""One self-contained HTML page about a job. Every value passes through `_Writer.text`, so a site's
text stays text. Whatever a list leaves out is counted, with the command that gives it."""

import shlex
from collections import Counter
from collections.abc import Iterable, Sequence
from datetime import datetime
from html import escape
from importlib.resources import files
from math import ceil
from pathlib import Path
from string import Template

from crawler.cli.findings import MOST_URLS, Findings, Linked, Listing, failures, findings_of
from crawler.cli.status import Status, status_of
from crawler.job.model import Job
from crawler.model.fate import Fate
from crawler.store import links, queries, troubles
from crawler.store.database import Database
from crawler.store.queries import HostFacts, UrlFacts
from crawler.support.text import counted, duration, printable, shorten

_SIGNATURE = '<meta name="generator" content="polite-crawler">'
_MOST_BARS = 90
_CLOCK_SLACK = 0.002
_ALL_LINKS = "export JOB --links -o links.csv"
_ALL_HOSTS = "status JOB --hosts 0"


def may_replace(path: Path) -> bool:
    """Whether there is nothing at `path` to lose, but for an earlier report."""
    if path.is_dir():
        return False
    if not (path.exists() and path.stat().st_size):
        return True
    with path.open("rb") as file:
        return _SIGNATURE.encode() in file.read(500)


def report_of(db: Database, job: Job, word: str = "JOB") -> str:
    """`word` is how the command named the job, for the commands that the page suggests."""
    status = status_of(db, MOST_URLS)
    findings = findings_of(db)
    write = _Writer(job, word)
    figures = {fate.value: status.count(fate) for fate in Fate if status.count(fate)}
    figures["records"] = status.records
    figures["broken links"] = findings.broken.links
    sections = {
        "Broken links": _broken(write, findings, status),
        "Failures": _failures(write, db),
        **(_of_the_table(write, db, findings) if findings.links is not None else {}),
        "Refusals by rule": _refusals(write, db, status),
        "Statuses": _statuses(write, db),
        "Rate over time": _chart(queries.answers_by_second(db)),
        "Hosts": _hosts(write, status),
        "Politeness audit": _audit(write, db),
    }
    now = datetime.now().astimezone()
    return Template(files(__package__).joinpath("report.html").read_text("utf-8")).substitute(
        signature=_SIGNATURE,
        name=write.text(db.get("name") or ""),
        standing=f"{status.state.capitalize()}, as of {now:%Y-%m-%d %H:%M %Z}",
        figures="".join(f"<div><b>{n:,}</b>{label}</div>" for label, n in figures.items()),
        sections="\n".join(f"<h2>{title}</h2>\n{body}" for title, body in sections.items()),
    )


class _Writer:
    """Turns values into markup."""

    def __init__(self, job: Job, word: str) -> None:
        self._job = job
        self._word = shlex.quote(word)

    def text(self, value: object) -> str:
        lines = shorten(self._job.hide(str(value)), 2000).split("\n")
        return "<br>".join(escape(printable(line)) for line in lines)

    def note(self, words: str, command: str = "") -> str:
        """A paragraph, which may end in one of the crawler's commands."""
        whole = f"crawler {command.replace('JOB', self._word)}"
        code = f" <code>{self.text(whole)}</code>" if command else ""
        return f"<p class=quiet>{self.text(words)}{code}</p>"

    def table(self, headings: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
        """Nothing, if there are no rows. On a narrow screen, a `wide` table's rows are stacked."""
        listed = list(rows)
        if not listed:
            return ""
        kinds = [" class=number" if isinstance(each, (int, float)) else "" for each in listed[0]]
        head = "".join(f"<th{kind}>{name}</th>" for kind, name in zip(kinds, headings, strict=True))
        body = "".join(f"<tr>{''.join(map(self._cell, headings, row))}</tr>" for row in listed)
        wide = " class=wide" if len(headings) > 2 else ""
        return f"<table{wide}><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table>"

    def rest(self, shown: int, total: int, noun: str, command: str) -> str:
        if shown >= total:
            return ""
        return self.note(f"Shown: {shown:,} of {counted(total, noun)}. For all of them:", command)

    def _cell(self, heading: str, value: object) -> str:
        label = f'data-label="{heading}"'
        if isinstance(value, (int, float)):
            digits = f"{value:,.3f}" if isinstance(value, float) else f"{value:,}"
            return f"<td class=number {label}>{digits}</td>"
        return f"<td {label}>{self.text(value)}</td>"


# Links


def _broken(write: _Writer, findings: Findings, status: Status) -> str:
    broken = findings.broken
    among = "" if findings.links is None else f", among {counted(findings.links, 'link')}"
    if broken.links:
        said = f"{counted(broken.links, 'broken link')} to {counted(broken.urls, 'URL')}{among}."
    else:
        said = f"No broken link was found{among}."
    if waiting := status.count(Fate.QUEUED) + status.count(Fate.HELD):
        said += f" Still to be fetched: {counted(waiting, 'URL')}."
    parts = [f"<p>{said}</p>"]
    if findings.links is None:
        parts.append(
            write.note(
                "This job keeps no table of links, so the report names only one page for each URL: "
                "the first that led there, which may have changed since. For every page, with "
                "redirect chains and unlinked pages, set output.links (--links) and run it with "
                "--refresh."
            )
        )
        rows = [(each.url, _way(each), each.first_page) for each in broken.shown]
        parts.append(write.table(["URL", "What happened", "First found on"], rows))
        everything = "export JOB --urls failed gone held checked -o urls.csv"
        return "".join(parts) + write.rest(len(rows), broken.urls, "URL", everything)
    for linked in sorted(broken.shown, key=lambda each: -each.links):
        places = linked.places.values()
        held = [(at.page, at.written, at.text or f"({at.kind})", at.times) for at in places]
        parts += [
            f"<h3>{write.text(linked.url)}</h3>",
            write.note(f"{counted(linked.links, 'link')}; {_way(linked)}"),
            write.table(["On the page", "Written as", "Text", "Links"], held),
            write.rest(sum(place.times for place in places), linked.links, "link", _ALL_LINKS),
        ]
    return "".join(parts) + write.rest(len(broken.shown), broken.urls, "URL", _ALL_LINKS)


def _way(linked: Linked) -> str:
    """What happens to a reader who follows a link."""
    ending = linked.ending
    onward = [hop.url for hop in ending.hops[1:]]
    if len(ending.hops) == 1 and ending.hops[0].url != linked.url:
        onward = [ending.hops[0].url]
    if onward:
        return f"it leads to {' → '.join(onward)}, where {ending.reason}"
    return ending.reason


def _of_the_table(write: _Writer, db: Database, findings: Findings) -> dict[str, str]:
    return {
        "Links that were not checked": _unchecked(write, findings),
        "Redirect chains": _redirects(write, findings.redirected),
        "Sitemap pages that nothing links to": _orphans(write, db),
    }


def _unchecked(write: _Writer, findings: Findings) -> str:
    if not findings.unchecked:
        return write.note("Every link was checked.")
    doubtful = findings.doubtful
    rows = [(each.url, _way(each), each.links) for each in doubtful.shown]
    return (
        write.note(
            f"{counted(findings.unchecked.total(), 'link')}. scope.check_external checks those to "
            "other hosts, and scope.requisites fetches styles, scripts and images. For each link:",
            _ALL_LINKS,
        )
        + write.table(["Why", "Links"], findings.unchecked.most_common())
        + write.table(["Asked for, with no clear answer", "What happened", "Links"], rows)
        + write.rest(len(rows), doubtful.urls, "URL", _ALL_LINKS)
    )


def _redirects(write: _Writer, redirected: Listing) -> str:
    if not redirected.links:
        return write.note("No link leads through a redirect, but for any broken one above.")
    rows = []
    for linked in sorted(redirected.shown, key=lambda each: (-each.ending.redirects, -each.links)):
        ending = linked.ending
        steps = [f"{hop.url} ({hop.status})" for hop in ending.hops[:-1]]
        steps.append(f"{ending.hops[-1].url} ({ending.status or 'not checked'})")
        rows.append(("\n→ ".join(steps), ending.redirects, linked.links, linked.first_page))
    said = f"{counted(redirected.links, 'link')} to {counted(redirected.urls, 'URL')}."
    return (
        write.note(f"{said} The longest chains come first.")
        + write.table(["Chain", "Redirects", "Links", "For example on"], rows)
        + write.rest(len(rows), redirected.urls, "URL", _ALL_LINKS)
    )


def _orphans(write: _Writer, db: Database) -> str:
    if not links.has_sitemap_entries(db):
        return write.note("No sitemap's pages are known. scope.sitemaps reads a site's sitemaps.")
    rows = links.orphans(db, MOST_URLS)
    if not rows:
        return write.note("Some page links to each of the sitemaps' pages that were fetched.")
    total = rows[0][-1]
    return (
        write.note(f"{counted(total, 'page')}, to which none of the fetched pages links.")
        + write.table(["Page"], (row[:1] for row in rows))
        + write.rest(len(rows), total, "page", _ALL_LINKS)
    )


# The crawl


def _failures(write: _Writer, db: Database) -> str:
    """Every URL in trouble, whether or not a link leads to it."""
    counts: Counter[tuple[str, str]] = Counter()
    shown: dict[str, list[UrlFacts]] = {"Sitemaps": [], "URLs": []}
    totals: Counter[str] = Counter()
    for url in failures(db):
        counts[url.fate, url.kind] += 1
        group = "Sitemaps" if url.fate == Fate.SITEMAP else "URLs"
        totals[group] += 1
        if totals[group] <= MOST_URLS:
            shown[group].append(url)
    by_kind = [(kind, fate, n) for (fate, kind), n in counts.most_common()]
    parts = [write.table(["Kind", "Fate", "URLs"], by_kind), _left(write, db)]
    everything = "export JOB --urls failed gone held sitemap checked -o urls.csv"
    for group, listed in shown.items():
        if listed:
            parts += [
                f"<h3>{group} that failed: {totals[group]:,}</h3>",
                write.table(["URL", "What happened"], ((each.url, each.reason) for each in listed)),
                write.rest(len(listed), totals[group], "URL", everything),
            ]
    return "".join(parts) or write.note("No URL has failed, and no host was left in trouble.")


def _left(write: _Writer, db: Database) -> str:
    """Trouble that has given no URL its fate yet."""
    parts = []
    if hosts := troubles.parked(db, MOST_URLS):
        parts += [
            f"<h3>Hosts that were parked: {hosts[0][-1]:,}</h3>",
            write.table(["Host", "URLs left", "Why"], (row[:-1] for row in hosts)),
            write.rest(len(hosts), hosts[0][-1], "host", _ALL_HOSTS),
        ]
    if urls := troubles.left(db, MOST_URLS):
        parts += [
            f"<h3>URLs that have had errors, and are still queued: {urls[0][-1]:,}</h3>",
            write.table(["URL", "Attempts", "Last error"], (row[:-1] for row in urls)),
            write.rest(len(urls), urls[0][-1], "URL", "export JOB --urls queued -o urls.csv"),
        ]
    return "".join(parts)


def _refusals(write: _Writer, db: Database, status: Status) -> str:
    total = status.count(Fate.REFUSED) + status.count(Fate.WITHHELD)
    if not total:
        return write.note("No URL was refused.")
    rows = queries.refusals(db, MOST_URLS)
    cut = f", of which the first {MOST_URLS:,} rules are shown" if len(rows) == MOST_URLS else ""
    everything = "export JOB --urls refused withheld -o urls.csv"
    said = write.note(f"{counted(total, 'URL')}{cut}. For each URL:", everything)
    return said + write.table(["Host", "Rule", "URLs", "For example"], rows)


def _statuses(write: _Writer, db: Database) -> str:
    rows = [(f"HTTP {code}", n) for code, n in queries.statuses(db)]
    rows += [(f"{answer}, to be tried again", n) for answer, n in queries.retried_statuses(db)]
    return write.table(["Status", "Answers"], rows) or write.note("No URL has had an answer.")


def _hosts(write: _Writer, status: Status) -> str:
    rows = [
        (host.name, host.done, host.queued, host.failed, status.state_of(host))
        for host in status.hosts
    ]
    table = write.table(["Host", "Done", "Queued", "Failed", "State"], rows)
    return table + write.rest(len(rows), status.host_count, "host", _ALL_HOSTS)


def _audit(write: _Writer, db: Database) -> str:
    hosts = queries.audit(db, MOST_URLS)
    if not hosts:
        return write.note("No host has been asked twice yet.")
    said = "The least time between two requests leaving for a host, robots.txt included"
    order = f"for the {MOST_URLS:,} tightest hosts" if len(hosts) == MOST_URLS else "tightest first"
    rows = [(host.name, host.required_gap, host.least_gap, _verdict(host)) for host in hosts]
    headings = ["Host", "Gap required (s)", "Least gap kept (s)", "Verdict"]
    return write.note(f"{said}, {order}.") + write.table(headings, rows)


def _verdict(host: HostFacts) -> str:
    is_kept = (host.least_gap or 0) >= (host.required_gap or 0) - _CLOCK_SLACK
    return "kept" if is_kept else "TOO SHORT"


def _chart(seconds: list[tuple[int, int]]) -> str:
    if not seconds:
        return "<p class=quiet>Nothing has been fetched yet.</p>"
    first = seconds[0][0]
    last = seconds[-1][0]
    step = ceil((last - first + 1) / _MOST_BARS)
    bars: Counter[int] = Counter()
    for second, n in seconds:
        bars[(second - first) // step] += n
    top = max(bars.values())
    width = 900 / max(max(bars) + 1, 20)
    shapes = "".join(
        f'<rect x="{bar * width:.1f}" y="{160 - 160 * n / top:.1f}" width="{width * 0.85:.1f}" '
        f'height="{160 * n / top:.1f}"><title>{n / step:,.1f} a second</title></rect>'
        for bar, n in bars.items()
    )
    span = " to ".join(f"{datetime.fromtimestamp(at):%Y-%m-%d %H:%M:%S}" for at in (first, last))
    scale = f"Each bar is {duration(step)}; the tallest is {top / step:,.1f} answers a second."
    return (
        f'<svg viewBox="0 0 900 160" role="img" aria-label="Answers a second">{shapes}</svg>'
        f"<p class=quiet>{span}. {scale}</p>"
    )
