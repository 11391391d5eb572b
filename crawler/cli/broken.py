"""--fail-on-broken: the broken links of a job that has run, in words for a CI log."""

import sys
from contextlib import closing

from crawler.cli.findings import Findings, Linked, findings_of
from crawler.cli.progress import json_line
from crawler.job.model import Job
from crawler.store import open_store
from crawler.support.text import counted, printable, shorten

_MOST_URLS = 50
_MOST_PLACES = 5  # for each


def tell_of_broken_links(job: Job, log: str) -> bool:
    """Says whether there are any. `log` is the style of standard error."""
    with closing(open_store(job, create=False)) as db:
        findings = db.read(findings_of)
    broken = findings.broken
    if log == "json":
        print(json_line("broken links", links=broken.links, urls=broken.urls), file=sys.stderr)
    elif log == "text" or broken.links:
        for line in _lines(findings):
            print(printable(job.hide(line)), file=sys.stderr)
    return broken.links > 0


def _lines(findings: Findings) -> list[str]:
    broken = findings.broken
    if not broken.links:
        lines = ["No broken link."]
    else:
        lines = [f"{counted(broken.links, 'broken link')}, to {counted(broken.urls, 'URL')}:"]
    for linked in broken.shown[:_MOST_URLS]:
        lines += _about(linked)
    if broken.urls > _MOST_URLS:
        lines.append(f"  and {broken.urls - _MOST_URLS:,} more; `crawler report` lists them")
    if findings.unchecked:
        count = counted(findings.unchecked.total(), "link")
        lines.append(f"Not checked: {count}; `crawler report` says why.")
    if findings.links is None and broken.links:
        lines.append(
            "Only the page that first led to each URL is named, and it may have changed since. "
            "With --links FILE, all are, as they are now."
        )
    return lines


def _about(linked: Linked) -> list[str]:
    last = linked.ending.hops[-1].url
    way = "" if last == linked.url else f" leads to {shorten(last, 200)}"
    reason = shorten(linked.ending.reason, 200)
    lines = [f"  {shorten(linked.url, 200)}{way}: {reason}"]
    places = list(linked.places.values())[:_MOST_PLACES]
    for place in places:
        times = f" ({place.times:,} times)" if place.times > 1 else ""
        lines.append(f"    on {shorten(place.page, 200)}{times}")
    if more := linked.links - sum(place.times for place in places):
        lines.append(f"    and {more:,} more; `crawler report` names every page")
    return lines
