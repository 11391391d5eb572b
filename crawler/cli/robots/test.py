"""`crawler robots test`: whether URLs may be fetched, and which line decides."""

import argparse

from crawler.cli.robots.output import FAILED, UNKNOWN, print_json, say
from crawler.cli.robots.source import TOKEN, is_file, load, site_of
from crawler.errors import JobError
from crawler.model import urls
from crawler.robots import RobotsTxt
from crawler.robots.lint import check_file
from crawler.robots.verdicts import (
    Verdict,
    absolute,
    agents_in,
    doubt_about,
    judge,
    tokens_of,
    urls_in,
)
from crawler.support.text import duration


def run(options: argparse.Namespace) -> int:
    agents = [agent for typed in options.agent or ["*"] for agent in agents_in(typed) or [typed]]
    tokens = [token for agent in agents for token in tokens_of(agent) if token != "*"]
    targets = _targets(options)
    source = load(options.source, tokens[0] if tokens else TOKEN)
    known = source.reading is None or source.reading.known
    robots = RobotsTxt.parse(source.body)
    verdicts = [judge(robots, agent, target) for agent in agents for target in targets if known]

    for doubt in filter(None, map(doubt_about, agents)):
        say(f"crawler: {doubt}", error=True)
    for finding in check_file(source.body, source.url):
        say(f"crawler: {finding.problem} {finding.effect}", error=True)
    if options.json:
        judged = [verdict.as_json() for verdict in verdicts]
        print_json(source.as_json() | {"verdicts": judged, "sitemaps": robots.sitemaps})
    else:
        if source.reading:
            say(source.reading.meaning)
        _print_verdicts(verdicts)

    if not known:
        return UNKNOWN
    expected = options.expect == "allowed"
    return 0 if all(verdict.explanation.allowed == expected for verdict in verdicts) else FAILED


def _targets(options: argparse.Namespace) -> list[str]:
    """The URLs to test. Where the file is a site's, they must be on that site."""
    targets = [url for typed in options.urls for url in urls_in(typed) or [typed]]
    site = site_of(options.source)
    if not site:
        return targets or ["/"]
    origin = urls.origin_of(site)
    for target in targets:
        if urls.origin_of(absolute(target, origin)) != origin:
            raise JobError(
                f"{target} is not on {origin}; each scheme, host and port has its own robots.txt"
            )
    return targets or ["/" if is_file(site) else site]


def _print_verdicts(verdicts: list[Verdict]) -> None:
    if not verdicts:
        return
    rows = [("VERDICT", "AGENT", "URL", "WHY"), *map(_row, verdicts)]
    widths = [min(60, max(map(len, column))) for column in zip(*rows, strict=True)]
    for row in rows:
        say("  ".join(map(str.ljust, row, widths)).rstrip())
    delays = {verdict.agent: verdict.delay for verdict in verdicts if verdict.delay}
    for agent, delay in delays.items():
        say(f"{agent} is asked to wait {duration(delay)} between requests")


def _row(verdict: Verdict) -> tuple[str, str, str, str]:
    why = verdict.explanation.reason
    if not verdict.explanation.allowed:
        return "disallowed", verdict.agent, verdict.url, why
    uses = [f"{purpose}={'yes' if yes else 'no'}" for purpose, yes in verdict.usage.items()]
    if uses:
        why += f"; {', '.join(uses)}"
    return "allowed", verdict.agent, verdict.url, why
