"""Mistakes in how lines work together: which groups there are, and which rules can decide."""

from collections.abc import Iterator
from itertools import islice, takewhile

from crawler.robots import lines
from crawler.robots.lint.findings import Finding, finding
from crawler.robots.matching import Matcher, matches
from crawler.robots.parser import Group, RobotsTxt
from crawler.robots.paths import ROBOTS_TXT, pattern_of
from crawler.robots.policy import Rule, ranked, rule_of
from crawler.robots.table import Entry

_MOST_RULES = 200_000  # to compare in all. Only a file that merges one huge group with many others comes near it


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
            if earlier := named.setdefault(token, []):
                yield finding(
                    "merged-groups", number, agent=agents[number], line=earlier[0].agents[token]
                )
            earlier.append(group)

    # Agents with the same groups have the same rules, so the first of them stands for all.
    alike: dict[tuple[Group, ...], int] = {}
    for token, groups in named.items():
        alike.setdefault(tuple(groups), groups[0].agents[token])
    general = [rule for group in named.get("*", ()) for rule in group.rules]
    closed = _closed_by(general)
    room = _MOST_RULES
    for merged, number in alike.items():
        rules = [rule for group in merged for rule in group.rules]
        if (room := room - len(rules)) < 0:
            return
        matcher = Matcher(map(ranked, rules))
        yield from _check_rules(agents[number], rules, matcher)
        for pattern, rule in islice(closed, 5 * _MOST_RULES // len(alike)):
            best = _covering(matcher, pattern)
            if best is None or (
                best[2] and not best[3].strip(b"/*")
            ):  # a narrower Allow is an exception by intent
                yield finding(
                    "inherits-nothing", number, agent=agents[number], line=rule.line, rule=rule
                )
                break


def _check_runs(fields: list[lines.Line], written: list[bytes]) -> Iterator[Finding]:
    """User-agent lines that look as if they were in different groups."""
    earlier: lines.Line | None = None
    between = ""
    for line in fields:
        number, field, _, value = line
        if field in ("allow", "disallow"):
            earlier = None
        elif field == "user-agent":
            if (
                earlier
                and not between
                and not all(map(bytes.strip, written[earlier[0] : number - 1]))
            ):
                between = "a blank line"
            if earlier and between and earlier[3].lower() != value.lower():
                yield finding(
                    "shared-group",
                    number,
                    agent=value,
                    earlier=earlier[3],
                    between=between,
                    line=earlier[0],
                )
            earlier, between = line, ""
        else:
            between = f"a {field.capitalize()} line" if field else "another line"


def _closed_by(rules: list[lines.Line]) -> list[tuple[str, Rule]]:
    """The Disallow rules that decide something. Less `Disallow: /`, to which a named group is a plain exception."""
    matcher = Matcher(map(ranked, rules))
    return [
        (pattern, rule_of(entry))
        for pattern, entry in map(ranked, rules)
        if not entry[2]
        and pattern[0] in "/*"
        and pattern.strip("/*")
        and _covering(matcher, pattern) == entry
    ]


def _check_rules(agent: str, rules: list[lines.Line], matcher: Matcher) -> Iterator[Finding]:
    for pattern, entry in map(ranked, rules):
        rule, best = rule_of(entry), _covering(matcher, pattern)
        if not rule.allow and pattern in (ROBOTS_TXT, ROBOTS_TXT[:-1]):
            yield finding(
                "never-decides",
                rule.line,
                rule=rule,
                agent=agent,
                cause="/robots.txt is always allowed",
            )
        if best is None or best == entry:
            continue
        winner = rule_of(best)
        details = {"rule": rule, "agent": agent, "winner": winner, "line": winner.line}
        if winner.allow == rule.allow:
            yield finding("redundant", rule.line, **details)
        elif best[0] // 2 == len(pattern):
            yield finding("tie", rule.line, **details)
        else:
            cause = f"Line {winner.line} is longer and matches all that it does, with the opposite verdict"
            yield finding("never-decides", rule.line, cause=cause, **details)


def _covering(matcher: Matcher, pattern: str) -> Entry | None:
    """The best rule that matches all that `pattern` does: take it for a path, in which only a `*` can match a `*`."""
    path = pattern if pattern.endswith("$") else f"{pattern}*$"
    best = matcher.best(path)
    return (
        best if best and matches(pattern_of(best[3]), path) else None
    )  # never one that was only taken to match
