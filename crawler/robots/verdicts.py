"""Agents and URLs as a person types them, and the verdict for each pair: what `test` and `serve` both show."""

import re
from dataclasses import asdict, dataclass
from math import isfinite

from crawler.errors import JobError
from crawler.model import urls
from crawler.robots import Explanation, RobotsTxt, lines


@dataclass(frozen=True, slots=True)
class Verdict:
    agent: str
    url: str
    explanation: Explanation
    delay: float
    usage: dict[str, bool]

    def as_json(self) -> dict[str, object]:
        return {
            "agent": self.agent,
            **asdict(self.explanation),
            "url": self.url,
            "reason": self.explanation.reason,
            "delay": self.delay if isfinite(self.delay) else 1e308,  # JSON has no infinity
            "usage": self.usage,
        }


def judge(robots: RobotsTxt, agent: str, url: str) -> Verdict:
    policy = robots.policy_for(*tokens_of(agent))
    target = absolute(url)
    return Verdict(agent, url, policy.explain(target), policy.delay, policy.usage(target))


def tokens_of(agent: str) -> list[str]:
    """A product token, and after commas the tokens that it falls back to."""
    tokens = []
    for part in map(str.strip, agent.split(",")):
        token = lines.token(part)
        if not token or not re.fullmatch(r"(/[\w.]+)?", part[len(token) :]):
            raise JobError(
                f"{agent!r} is not a product token; give the crawler's name alone, such as Googlebot"
            )
        tokens.append(token)
    return tokens


def absolute(url: str, origin: str = "https://example.com") -> str:
    """The URL as a crawler would request it. A bare word is refused, since page.html could be a path or a domain."""
    if not url.startswith("/") and "://" not in url:
        raise JobError(f"{url!r} is not a path or a URL; start it with / or https://")
    try:
        return urls.typed(origin + url if url.startswith("/") else url)
    except ValueError as error:
        raise JobError(f"a URL to test, {url.rpartition('@')[2]!r}, {error}") from None
