"""Lines gathered into groups, and the choice of groups for a crawler (RFC 9309, section 2.2.1)."""

from typing import Self

from crawler.robots import lines
from crawler.robots.policy import Policy


class Group:
    """A run of User-agent lines and what follows it."""

    __slots__ = ("agents", "requests", "rules")

    def __init__(self) -> None:
        self.agents: dict[str, int] = {}  # each token, in lower case, and its first line
        self.rules: list[lines.Line] = []  # Allow and Disallow, less the empty ones
        self.requests: list[lines.Line] = []  # delays and usage signals


class RobotsTxt:
    """A parsed file. Rules are compiled only for the crawlers that ask."""

    __slots__ = ("_policies", "groups", "preamble", "sitemaps")

    def __init__(self) -> None:
        self.groups: list[Group] = []
        self.sitemaps: list[str] = []
        self.preamble = Group()  # what stands above the first User-agent line
        self._policies: dict[tuple[str, tuple[str, ...]], Policy] = {}

    @classmethod
    def parse(cls, body: bytes | str) -> Self:
        """Read any body; this never fails.

        Of a long file, give more than MOST_BYTES, so that a line which the limit cuts is known.
        """
        if isinstance(body, str):
            body = body.encode(errors="surrogatepass")
        robots = cls()
        group = robots.preamble
        closed = True
        for line in lines.read(body):
            number, field, _, value = line
            if field in ("disallow", "allow"):
                closed = True  # nothing else ends a run of User-agent lines
                if value:
                    group.rules.append(line)
            elif field == "user-agent":
                if closed:
                    closed = False
                    group = Group()
                    robots.groups.append(group)
                token = lines.token(lines.text(value))
                if token:
                    group.agents.setdefault(token.lower(), number)
            elif field == "sitemap":
                if value:
                    robots.sitemaps.append(lines.text(value))
            elif field:
                group.requests.append(line)
        return robots

    def policy_for(self, token: str, *fallback: str) -> Policy:
        """The rules for the first of these product tokens that a group names, or else for `*`."""
        policy = self._policies.get((token, fallback))
        if policy is None:
            policy = self._compile(token, *fallback, "*")
            self._policies[token, fallback] = policy
        return policy

    def _compile(self, *tokens: str) -> Policy:
        # A usage signal above every group is out of place, but its meaning is plain.
        requests = [line for line in self.preamble.requests if line[1].startswith("content-")]
        for token in map(lines.token, tokens):
            key = token.lower()
            groups = [group for group in self.groups if key in group.agents]
            if not groups:
                continue
            rules = []
            for group in groups:
                rules += group.rules
                # Owners write "User-agent: a / Crawl-delay: 9 / User-agent: b", and mean the
                # delay for a alone.
                requests += [line for line in group.requests if line[0] > group.agents[key]]
            return Policy(token, tuple(group.agents[key] for group in groups), rules, requests)
        return Policy(None, (), (), requests)
