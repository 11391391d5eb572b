"""Mistakes in how lines work together: which groups there are, and which rules can decide."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import takewhile

from crawler.robots import lines
from crawler.robots.lint.findings import Finding, copyable, finding
from crawler.robots.matching import Matcher, matches
from crawler.robots.parser import Group, RobotsTxt
from crawler.robots.paths import ROBOTS_TXT, pattern_of
from crawler.robots.policy import ranked, rule_of
from crawler.robots.table import ALLOWS, RANK, WRITTEN, Entry, Ranked
from crawler.support.text import counted

# To compare in all. Only a file that merges one huge group with many others comes near it.
_MOST_RULES = 200_000
_MOST_CITED = 5  # lines, in one sentence; the whole list follows it


def check_groups(body: bytes, fields: list[lines.Line], written: list[bytes]) -> Iterator[Finding]:
    for number, field, _, _ in takewhile(lambda line: line[1] != "user-agent", fields):
        if field in ("allow", "disallow", "crawl-delay", "request-rate"):
            yield finding("outside-group", number, field=field.capitalize())
    yield from _check_runs(fields, written)

    agents = {
        number: lines.token(lines.text(value))
        for number, field, _, value in fields
        if field == "user-agent"
    }
    named: dict[str, list[Group]] = {}
    for group in RobotsTxt.parse(body).groups:
        for token, number in group.agents.items():
            earlier = named.setdefault(token, [])
            if earlier:
                first = earlier[0].agents[token]
                yield finding("merged-groups", number, agent=agents[number], line=first)
            earlier.append(group)
    yield from _check_agents(named, agents)


def _check_agents(named: dict[str, list[Group]], agents: dict[int, str]) -> Iterator[Finding]:
    """Each agent's rules, by themselves and beside those for `*`. `agents` are tokens by line."""
    # Agents with the same groups have the same rules, so the first of them stands for all.
    alike: dict[tuple[Group, ...], int] = {}
    for token, groups in named.items():
        alike.setdefault(tuple(groups), groups[0].agents[token])
    general = _deciding([ranked(rule) for group in named.get("*", ()) for rule in group.rules])
    room = _MOST_RULES
    for merged, number in alike.items():
        rules = [ranked(rule) for group in merged for rule in group.rules]
        room -= len(rules)
        if room < 0:
            return
        matcher = Matcher(rules)
        yield from _check_rules(agents[number], rules, matcher)
        missing = _missing(general[: _MOST_RULES // len(alike)], matcher)
        if missing:
            yield _inherits_nothing(number, agents[number], missing)


def _check_runs(fields: list[lines.Line], written: list[bytes]) -> Iterator[Finding]:
    """User-agent lines that look as if they were in different groups."""
    last_number = 0  # of the last User-agent line, while its run is open
    last_agent = b""
    between = ""
    for number, field, _, value in fields:
        if field in ("allow", "disallow"):
            last_number = 0
        elif field != "user-agent":
            between = f"a {field.capitalize()} line" if field else "another line"
        else:
            if last_number and last_agent.lower() != value.lower():
                if not between and not all(map(bytes.strip, written[last_number : number - 1])):
                    between = "a blank line"
                if between:
                    details = {"earlier": last_agent, "between": between, "line": last_number}
                    yield finding("shared-group", number, agent=value, **details)
            last_number = number
            last_agent = value
            between = ""


def _deciding(rules: list[Ranked]) -> list[Ranked]:
    """The rules that decide something, less those for all: a named group is their exception."""
    matcher = Matcher(rules)
    return [
        (pattern, entry)
        for pattern, entry in rules
        if pattern[0] in "/*" and pattern.strip("/*") and _covering(matcher, pattern) == entry
    ]


def _missing(general: list[Ranked], own: Matcher) -> list[Entry]:
    """The Disallow rules of `*` that a group lacks, and the Allow rules that qualify them."""
    lacking = []
    for pattern, entry in general:
        best = _covering(own, pattern)
        # An Allow for less than everything is an exception by intent.
        if best is None or (best[ALLOWS] and not best[WRITTEN].strip(b"/*")):
            lacking.append((pattern, entry))
    closing = Matcher(rule for rule in lacking if not rule[1][ALLOWS])
    return [entry for pattern, entry in lacking if not entry[ALLOWS] or _covering(closing, pattern)]


def _inherits_nothing(number: int, agent: str, missing: list[Entry]) -> Finding:
    rules = [replace(rule_of(entry), pattern=copyable(entry[WRITTEN])) for entry in missing]
    cited = ", ".join(rule.cited for rule in rules[:_MOST_CITED])
    if len(rules) > _MOST_CITED:
        cited += f" and {len(rules) - _MOST_CITED:,} more"
    count = counted(len(rules), "rule")
    found = finding("inherits-nothing", number, agent=agent, count=count, cited=cited)
    return replace(found, missing=tuple(map(str, rules)))


def _check_rules(agent: str, rules: list[Ranked], matcher: Matcher) -> Iterator[Finding]:
    for pattern, entry in rules:
        rule = rule_of(entry)
        if not rule.allow and pattern in (ROBOTS_TXT, ROBOTS_TXT[:-1]):
            cause = "/robots.txt is always allowed"
            yield finding("never-decides", rule.line, rule=rule, agent=agent, cause=cause)
        best = _covering(matcher, pattern)
        if best is None or best == entry:
            continue
        winner = rule_of(best)
        details = {"rule": rule, "agent": agent, "winner": winner, "line": winner.line}
        if winner.allow == rule.allow:
            yield finding("redundant", rule.line, **details)
        elif best[RANK] // 2 == len(pattern):
            yield finding("tie", rule.line, **details)
        else:
            cause = (
                f"Line {winner.line} is longer and matches all that it does, "
                "with the opposite verdict"
            )
            yield finding("never-decides", rule.line, cause=cause, **details)


def _covering(matcher: Matcher, pattern: str) -> Entry | None:
    """The best rule that matches all that `pattern` does.

    The pattern is taken for a path, in which only a `*` can match a `*`.
    """
    path = pattern if pattern.endswith("$") else f"{pattern}*$"
    best = matcher.best(path)
    if best and matches(pattern_of(best[WRITTEN]), path):  # not one that was only taken to match
        return best
    return None
