"""`crawler robots lint`: a file's mistakes, each with its effect and its fix."""

import argparse
from dataclasses import asdict

from crawler.cli.robots.output import FAILED, UNKNOWN, print_json, say
from crawler.cli.robots.source import load
from crawler.robots.lint import LEVELS, Finding, lint
from crawler.support.text import counted


def run(options: argparse.Namespace) -> int:
    source = load(options.source)
    findings = lint(source.body, source.url)
    if options.json:
        print_json(source.as_json() | {"findings": list(map(asdict, findings))})
    else:
        if source.reading:
            say(source.reading.meaning)
        for finding in findings:
            _print_finding(source.name, finding)
        if source.is_served:
            say(_tally(findings))

    if not source.is_served:
        return UNKNOWN
    failing = LEVELS[: LEVELS.index(options.fail_on) + 1]
    return FAILED if any(finding.level in failing for finding in findings) else 0


def _print_finding(name: str, finding: Finding) -> None:
    say(f"{name}:{finding.line}: {finding.level}: {finding.problem} [{finding.code}]")
    say(f"    Effect: {finding.effect}")
    say(f"    Fix: {finding.fix}")
    for rule in finding.missing:
        say(f"        {rule}")
    if finding.also:
        listed = ", ".join(map(str, finding.also[:10])) + (", ..." if finding.also[10:] else "")
        say(f"    Likewise on {counted(len(finding.also), 'more line')}: {listed}")


def _tally(findings: list[Finding]) -> str:
    counts = dict.fromkeys(LEVELS, 0)
    for finding in findings:
        counts[finding.level] += 1 + len(finding.also)
    told = [counted(count, level) for level, count in counts.items() if count]
    return ", ".join(told) or "No findings"
