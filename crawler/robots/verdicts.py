"""Agents and URLs as a person types them, and the verdict for each pair."""

import re
from dataclasses import asdict, dataclass
from math import isfinite

from crawler.errors import JobError
from crawler.model import urls
from crawler.robots import Explanation, RobotsTxt, lines

# A comma with no space beside it joins a token to its fallback, so it parts nothing.
_BETWEEN_AGENTS = re.compile(r"[;\n]|,(?!\S)|(?<!\S),")
_BETWEEN_URLS = re.compile(r"[,;]\s|\s(?=/|https?://)|\n", re.IGNORECASE)
_BETWEEN_PATHS = re.compile(r"[,;](?=/|https?://)", re.IGNORECASE)


@dataclass(frozen=True, slots=True)
class Verdict:
    """What a file says of one URL to one crawler."""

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


def agents_in(text: str, spaces: bool = False) -> list[str]:
    """The agents in a list such as `Googlebot, GPTBot`. With `spaces`, those part them too."""
    if "(" in text:  # a whole User-Agent header, which `tokens_of` will refuse as one
        return [text.strip()]
    agents = [agent.strip() for agent in _BETWEEN_AGENTS.split(text)]
    return " ".join(agents).split() if spaces else list(filter(None, agents))


def urls_in(text: str) -> list[str]:
    """The URLs in a list such as `/a, /admin/`. A space or a comma within one URL stays."""
    found = []
    for part in _BETWEEN_URLS.split(text):
        paths, mark, query = part.strip().partition("?")
        *first, last = _BETWEEN_PATHS.split(paths)
        found += [*first, last + mark + query]
    if len(found) > 1:  # a list may end in a comma, but so may one URL
        found[-1] = found[-1].rstrip(",;")
    return list(filter(None, found))


def tokens_of(agent: str) -> list[str]:
    """A product token, and after commas the tokens that it falls back to."""
    products = agent.split(",")
    if not all(map(lines.is_product, products)):
        raise JobError(
            f"{agent!r} is not a product token; give the crawler's name alone, such as Googlebot"
        )
    return list(map(lines.token, products))


def doubt_about(agent: str) -> str | None:
    """A warning if a fallback may have been meant as a list, as `Googlebot,GPTBot` is."""
    first, *others = agent.split(",")
    if all(first.lower().startswith(other.lower()) for other in others):
        return None
    return (
        f"{agent} is read as one crawler, {first}, that falls back to {' and then '.join(others)}. "
        "To test each, put a space after the comma."
    )


def absolute(url: str, origin: str = "https://example.com") -> str:
    """The URL as a crawler would request it.

    A bare word is refused, since page.html could be a path or a domain.
    """
    if not url.startswith("/") and "://" not in url:
        raise JobError(f"{url!r} is not a path or a URL; start it with / or https://")
    try:
        return urls.typed(origin + url if url.startswith("/") else url)
    except ValueError as error:
        raise JobError(f"a URL to test, {url.rpartition('@')[2]!r}, {error}") from None
