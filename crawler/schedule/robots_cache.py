"""Each origin's rules: compiled ones in memory, bodies in the store, and a paced request when both are stale."""

import base64
import re
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from math import inf
from pathlib import Path

from cachetools import LRUCache

from crawler.errors import FetchError, Refused, Transient
from crawler.job.model import Job
from crawler.model.response import Response
from crawler.model.retry import Retries
from crawler.robots import Policy, RobotsTxt
from crawler.robots.reading import MOST_HOPS, Reading
from crawler.run.journal import Journal
from crawler.schedule.host import Host
from crawler.support import clock
from crawler.support.threads import in_thread

_MEMORY = 48_000_000
_SHORTEST_LIFE = 300.0  # the floor under a max-age, and the time between tries during an outage
_PARSE_ON_LOOP = 20_000  # bytes; more than this would hold up other hosts
_MAX_AGE = re.compile(r"max-age\s*=\s*\"?(\d{1,9})", re.IGNORECASE)

Hop = Callable[[str, float], Awaitable[Response]]  # one paced request for a URL, not before a time


@dataclass(slots=True)
class Rules:
    """What is known of an origin's robots.txt. With no policy, nothing may be fetched from it."""

    policy: Policy | None
    expires: float
    delay: float | None = None
    sitemaps: tuple[str, ...] = ()
    problem: tuple[str, str] = ("", "")
    used: bool = False  # unused rules do not go stale, so at least one page goes between two reads

    def error(self) -> Refused:
        return Refused(*self.problem)


async def read(
    url: str, hop: Hop, not_before: float = -inf
) -> tuple[Reading, Response | FetchError]:
    """One try at a robots.txt, through its redirects. Also gives the last thing that came back."""
    chain: tuple[str, ...] = (url,)
    while True:
        try:
            response = await hop(chain[-1], not_before)
        except FetchError as error:
            return Reading(chain, None, error=str(error)), error
        if not (response.is_redirect and len(chain) <= MOST_HOPS and (target := response.location)):
            return Reading(chain, response.status, response.body if response.ok else b""), response
        chain += (target,)


class RobotsCache:
    def __init__(self, job: Job, journal: Journal, hop: Hop, offline: bool) -> None:
        self._job, self._journal, self._hop, self._offline = job, journal, hop, offline
        self._ttl = job.politeness.robots_ttl
        self._backoff = Retries(job.network.retry_delay, job.network.retries)
        self._cache: LRUCache[str, Rules] = LRUCache(_MEMORY, _weight)

    def current(self, origin: str, now: float) -> Rules | None:
        rules = self._cache.get(origin)
        return None if rules is None or (rules.used and now >= rules.expires) else rules

    async def load(self, host: Host, origin: str) -> None:
        """The scheduler runs one of these at a time for a host, so an origin is read once, with no lock."""
        if (site := self._job.sites.get(host.name)) and site.robots:
            rules = await self._compiled(Path(site.robots).read_bytes(), inf)
        else:
            rules = await self._find(origin)
        self._cache[origin] = rules
        if host.heed(origin, rules.delay):
            self._journal.hurry()  # a restart must know of it

    async def _find(self, origin: str) -> Rules:
        last_good = None
        if stored := await self._journal.stored_rules(origin):
            last_good, read_at, life = (
                base64.b64decode(stored[0]),
                stored[1],
                min(stored[2], self._ttl),
            )
            if read_at <= clock.now() < read_at + life:
                return await self._compiled(last_good, read_at + life, used=True)
        reading, answer = await self._try(
            origin, 0 if last_good is not None else self._backoff.most
        )
        now = clock.now()
        if reading.known and isinstance(answer, Response):
            age = _MAX_AGE.search(answer.headers.get("Cache-Control", ""))
            life = min(self._ttl, max(int(age[1]), _SHORTEST_LIFE) if age else inf)
            self._journal.batch.robots[origin] = (
                base64.b64encode(reading.body).decode(),
                now,
                life,
            )
            return await self._compiled(reading.body, now + life)
        if last_good is not None:
            return await self._compiled(last_good, now + min(self._ttl, _SHORTEST_LIFE))
        problem = ("robots.txt unreadable", reading.meaning)
        if isinstance(answer, Refused) and len(reading.urls) == 1:
            problem = (answer.kind, str(answer).removeprefix(f"{answer.kind}: "))
        return Rules(None, now + _SHORTEST_LIFE, problem=problem, used=True)

    async def _try(self, origin: str, retries: int) -> tuple[Reading, Response | FetchError]:
        reading, answer = await read(f"{origin}/robots.txt", self._hop)
        for failures in range(1, retries + 1):
            if reading.known or not isinstance(answer, (Response, Transient)):
                break
            reading, answer = await read(
                reading.urls[0], self._hop, clock.now() + self._backoff.wait_after(failures)
            )
        return reading, answer

    async def _compiled(self, body: bytes, expires: float, used: bool = False) -> Rules:
        def compile_rules() -> Rules:
            robots = RobotsTxt.parse(body)
            sitemaps = tuple(robots.sitemaps) if self._job.scope.sitemaps else ()
            policy = robots.policy_for(*self._job.agent.tokens)
            return Rules(
                policy, expires, 0.0 if self._offline else policy.delay, sitemaps, used=used
            )

        return compile_rules() if len(body) <= _PARSE_ON_LOOP else await in_thread(compile_rules)


def _weight(rules: Rules) -> int:
    return min(
        _MEMORY, 1000 + (rules.policy.size if rules.policy else 0) + 150 * len(rules.sitemaps)
    )
