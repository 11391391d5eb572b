"""What one robots.txt asks of one crawler."""

from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass
from typing import Protocol, Self

from crawler.robots import lines, signals, tdm
from crawler.robots.matching import Matcher, matches
from crawler.robots.paths import ROBOTS_TXT, path_of, pattern_of
from crawler.robots.table import ALLOWS, MINUS_LINE, WRITTEN, Entry, Ranked
from crawler.support.text import counted, printable, shorten


@dataclass(frozen=True, slots=True)
class Rule:
    """An Allow or Disallow line."""

    line: int
    allow: bool
    pattern: str  # as written

    def __str__(self) -> str:
        return f"{'Allow' if self.allow else 'Disallow'}: {printable(self.pattern)}"

    @property
    def cited(self) -> str:
        return f"line {self.line} ({shorten(str(self), 120)})"


@dataclass(frozen=True, slots=True)
class Explanation:
    """Why a URL is allowed or not. `str()` gives it in one line."""

    url: str
    allowed: bool
    group: str | None  # the token that chose the rules, or "*"; None when no group applies
    group_lines: tuple[int, ...]  # the User-agent line of each group that was merged
    rule: Rule | None = None  # the one that decided
    beaten: tuple[Rule, ...] = ()  # the others that match, best first
    assumed: bool = False  # the wildcards were too costly to try, so `rule` was taken to match

    @property
    def reason(self) -> str:
        if self.rule is None:
            if path_of(self.url) == ROBOTS_TXT:
                return "robots.txt itself is always allowed"
            return f"no rule for {self.group} matches" if self.group else "no group applies"
        reason = f"{self.rule.cited} in the group for {self.group}"
        if self.assumed:
            cause = "the file has too many wildcard rules to try on this URL"
            return f"{reason} is taken to match, as {cause}"
        if self.beaten:
            more = f" and {counted(len(self.beaten) - 1, 'other rule')}" if self.beaten[1:] else ""
            reason += f" beats {self.beaten[0].cited}{more}"
        return reason

    def __str__(self) -> str:
        return f"{'allowed' if self.allowed else 'disallowed'}: {self.reason}"


class Policy:
    """The merged groups for one token. Get one from `RobotsTxt.policy_for`.

    It never changes, so sites with equal files can share one. A `url` is absolute, or a path.
    """

    __slots__ = ("_rules", "_usage", "delay", "group", "group_lines", "reservations", "size")

    def __init__(
        self,
        group: str | None,
        group_lines: tuple[int, ...],
        rules: Sequence[lines.Line],
        requests: Sequence[lines.Line],
    ) -> None:
        self.group = group
        self.group_lines = group_lines
        #: Seconds between requests: the largest Crawl-delay or Request-rate. It may be infinite.
        self.delay = _delay(requests)
        self._rules = Matcher(map(ranked, rules))
        self._usage = _usage_rules(requests)
        self.reservations: tdm.Reservations | None = None
        matchers = (self._rules, *self._usage.values())
        #: Roughly the bytes of memory held.
        self.size = 200 + 36 * len(group_lines) + sum(matcher.size for matcher in matchers)

    def with_tdm(self, body: bytes) -> Self:
        """A policy with the same rules that also knows the site's tdmrep.json. This never fails."""
        policy = copy(self)
        policy.reservations = tdm.Reservations(body)
        policy.size += policy.reservations.size
        return policy

    def allows(self, url: str) -> bool:
        path = path_of(url)
        best = self._rules.best(path)
        return best is None or best[ALLOWS] or path == ROBOTS_TXT

    def refusal(self, url: str) -> Rule | None:
        """The Disallow rule that decides, or None if the URL is allowed."""
        path = path_of(url)
        best = self._rules.best(path)
        return None if best is None or best[ALLOWS] or path == ROBOTS_TXT else rule_of(best)

    def explain(self, url: str) -> Explanation:
        path = path_of(url)
        found = [] if path == ROBOTS_TXT else self._rules.all(path)
        if not found:
            return Explanation(url, True, self.group, self.group_lines)
        rule, *beaten = map(rule_of, found)
        assumed = not matches(pattern_of(found[0][WRITTEN]), path)
        return Explanation(
            url, rule.allow, self.group, self.group_lines, rule, tuple(beaten), assumed
        )

    def usage(self, url: str) -> dict[str, bool]:
        """The uses that Content-Signal and Content-Usage lines grant or refuse.

        For each use, the longest path decides.
        """
        granted = {}
        for purpose, matcher in self._usage.items():
            best = matcher.best(path_of(url))
            if best:
                granted[purpose] = best[ALLOWS]
        return granted


class Headers(Protocol):
    def getall(self, key: str, default: tuple[()], /) -> Sequence[str]: ...


def page_usage(
    policy: Policy | None, url: str, headers: Headers, metas: Sequence[tuple[str, str]]
) -> dict[str, bool]:
    """The uses that a site grants or refuses for a page, by all the ways that it has to say so.

    `metas` are the page's (name, content) meta tags. Between two ways, a no wins.
    """
    stated = [*headers.getall("Content-Signal", ()), *headers.getall("Content-Usage", ())]
    usage = signals.usage(policy.usage(url) if policy else {}, stated)
    by_file = bool(policy and policy.reservations and policy.reservations.cover(url))
    if tdm.reserved(by_file, headers.getall(tdm.NAME, ()), metas):
        usage[tdm.PURPOSE] = False
    return usage


def _delay(requests: Sequence[lines.Line]) -> float:
    delay = 0.0
    for _, field, _, value in requests:
        if field in ("crawl-delay", "request-rate"):
            delay = max(delay, lines.seconds(field, value) or 0.0)
    return delay


def _usage_rules(requests: Sequence[lines.Line]) -> dict[str, Matcher]:
    """The rules for each purpose. The longest path wins, and a no wins a tie."""
    rules: dict[str, list[Ranked]] = {}
    for number, field, _, value in requests:
        if field in ("content-signal", "content-usage"):
            path, preferences = signals.in_robots(value)
            pattern = pattern_of(path or b"/")
            for purpose, allow in preferences.items():
                rank = 2 * len(pattern) + (not allow)
                rules.setdefault(purpose, []).append((pattern, (rank, -number, allow, path)))
    return {purpose: Matcher(each) for purpose, each in rules.items()}


def ranked(rule: lines.Line) -> Ranked:
    """The longest pattern wins, and Allow wins a tie (RFC 9309, section 2.2.2)."""
    number, field, _, value = rule
    pattern = pattern_of(value)
    allow = field == "allow"
    return pattern, (2 * len(pattern) + allow, -number, allow, value)


def rule_of(entry: Entry) -> Rule:
    return Rule(-entry[MINUS_LINE], entry[ALLOWS], lines.text(entry[WRITTEN]))
