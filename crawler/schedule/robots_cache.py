"""Each origin's rules: compiled ones in memory, bodies in the store, a request when both are stale.

A failed read is reported as an outage of its origin, and the host's health says when to try again.
"""

import base64
import re
from dataclasses import dataclass, replace
from hashlib import blake2b
from math import inf
from pathlib import Path
from typing import Protocol
from weakref import WeakValueDictionary

from cachetools import LRUCache

from crawler.errors import FetchError, Refused, Transient, Walled
from crawler.job.model import Job
from crawler.model.fate import NO_SUCH_HOST, UNREAD_TERMS
from crawler.model.request import PLAIN, Request
from crawler.model.response import Response
from crawler.robots import MOST_BYTES, Policy, RobotsTxt, tdm
from crawler.robots.reading import MOST_HOPS, Reading
from crawler.schedule.health import Answer, Trouble
from crawler.schedule.host import Host
from crawler.schedule.ledger import Ledger
from crawler.schedule.turns import Turns
from crawler.support import clock
from crawler.support.threads import in_thread

UNREADABLE = "robots.txt unreadable"
_MEMORY = 200_000_000  # enough for a long file on each of the hosts that a worker has in hand
_MOST_ORIGINS = 15_000
_SHORTEST_LIFE = 300.0  # the floor under a max-age, and how long a stale copy is kept on for
_PARSE_ON_LOOP = 20_000  # bytes; more than this would hold up other hosts
_MAX_AGE = re.compile(r"max-age\s*=\s*\"?(\d{1,9})", re.IGNORECASE)


class Reader(Protocol):
    """The client, as the cache uses it."""

    async def robots_hop(self, url: str, not_before: float = -inf) -> Response: ...

    async def fetch(
        self, url: str, request: Request
    ) -> tuple[Response, Request, Policy | None]: ...


@dataclass(slots=True, weakref_slot=True)
class _Compiled:
    """One file's rules for this job. Origins with equal files share it."""

    policy: Policy
    sitemaps: tuple[str, ...]


@dataclass(slots=True)
class Rules:
    """What an origin's robots.txt asks of this job."""

    policy: Policy
    file: _Compiled
    delay: float
    expires: float
    lacks_terms: bool  # the job needs the origin's TDM reservations too, and they are not read yet
    used: bool = False  # unused rules do not go stale, so a page goes between any two reads

    @property
    def sitemaps(self) -> tuple[str, ...]:
        return self.file.sitemaps


async def read(url: str, client: Reader) -> tuple[Reading, Answer]:
    """One try at a robots.txt, through its redirects. Also gives the last thing that came back."""
    chain: tuple[str, ...] = (url,)
    while True:
        try:
            response = await client.robots_hop(chain[-1])
        except FetchError as error:
            return Reading(chain, None, error=str(error)), error
        target = response.location if response.is_redirect and len(chain) <= MOST_HOPS else None
        if target is None:
            return Reading(chain, response.status, response.body if response.ok else b""), response
        chain += (target,)


class RobotsCache:
    """`current` never waits. When it has no rules, `load` finds them."""

    def __init__(
        self, job: Job, client: Reader, turns: Turns, journal: Ledger, offline: bool
    ) -> None:
        self._job = job
        self._client = client
        self._turns = turns
        self._journal = journal
        self._offline = offline
        self._ttl = job.politeness.robots_ttl
        self._cache: LRUCache[str, Rules] = LRUCache(_MEMORY, _weight)
        self._files: WeakValueDictionary[bytes, _Compiled] = WeakValueDictionary()

    def current(self, origin: str, now: float) -> Rules | None:
        rules = self._cache.get(origin)
        return None if rules is None or (rules.used and now >= rules.expires) else rules

    def note_use(self, rules: Rules) -> None:
        rules.used = True

    async def load(self, host: Host, origin: str) -> None:
        """Make the origin's rules current, or else report its outage.

        The scheduler runs one of these at a time for a host, so an origin is read once.
        """
        site = self._job.sites.get(host.name)
        if site and site.robots:
            rules: Rules | None = await self._rules_from(Path(site.robots).read_bytes(), inf)
        else:
            rules = await self._find(host, origin)
        if rules is None:
            return
        self._cache[origin] = rules
        if host.pace.heed(origin, rules.delay):
            self._journal.hurry()  # a restart must know of it

    async def load_terms(self, host: Host, origin: str, rules: Rules) -> None:
        """Add the origin's TDM reservations, or park its host while those are out of reach."""
        url = origin + tdm.PATH
        body, expires = await self._stored(url)
        if expires <= clock.now():
            answer = await self._ask_for_terms(url)
            if isinstance(answer, Response) and not answer.worth_retrying:
                body = answer.body[:MOST_BYTES] if answer.ok else b""
                expires = self._keep(url, body, answer)
            elif not (body or _may_pass(answer)):
                self._journal.count(UNREAD_TERMS)
                expires = self._keep(url, b"", None)
            elif body is not None:  # the last copy holds
                expires = clock.now() + _SHORTEST_LIFE
            else:
                cause = f"HTTP {answer.status}" if isinstance(answer, Response) else answer
                host.park(f"{url} could not be read ({cause}), so what it reserves is unknown")
                return
        self._cache[origin] = replace(
            rules,
            policy=rules.policy.with_tdm(body) if body else rules.policy,
            expires=min(rules.expires, expires),
            lacks_terms=False,
            used=False,
        )

    async def _ask_for_terms(self, url: str) -> Answer:
        """Their file is an ordinary request, behind the gate."""
        try:
            response, _, _ = await self._client.fetch(url, PLAIN)
        except FetchError as error:
            return error
        return response

    async def _find(self, host: Host, origin: str) -> Rules | None:
        last_good, expires = await self._stored(origin)
        if last_good is not None and clock.now() < expires:
            return replace(await self._rules_from(last_good, expires), used=True)
        reading, answer = await read(f"{origin}/robots.txt", self._client)
        if reading.known and isinstance(answer, Response):
            host.origin_works(origin, gave_page=False)
            return await self._rules_from(reading.body, self._keep(origin, reading.body, answer))
        if last_good is not None:
            return await self._rules_from(last_good, clock.now() + min(self._ttl, _SHORTEST_LIFE))
        self._turns.origin_failed(host, origin, _trouble(reading, answer), answer)
        return None

    async def _stored(self, name: str) -> tuple[bytes | None, float]:
        """The store's copy of a file, and when it expires."""
        stored = await self._journal.stored_rules(name)
        if stored is None:
            return None, -inf
        body, read_at, life = stored
        from_the_future = read_at > clock.now()  # the clock has been set back since
        return base64.b64decode(body), -inf if from_the_future else read_at + min(life, self._ttl)

    def _keep(self, name: str, body: bytes, response: Response | None) -> float:
        """Store a file, and say when it expires."""
        life = self._ttl
        age = response and _MAX_AGE.search(response.headers.get("Cache-Control", ""))
        if age:
            life = min(life, max(int(age[1]), _SHORTEST_LIFE))
        now = clock.now()
        self._journal.keep_rules(name, (base64.b64encode(body).decode(), now, life))
        return now + life

    async def _rules_from(self, body: bytes, expires: float) -> Rules:
        name = blake2b(body, digest_size=16).digest()
        file = self._files.get(name)
        if file is None:
            is_short = len(body) <= _PARSE_ON_LOOP
            file = self._compile(body) if is_short else await in_thread(self._compile, body)
            self._files[name] = file
        delay = 0.0 if self._offline else file.policy.delay
        return Rules(file.policy, file, delay, expires, self._job.agent.purpose == tdm.PURPOSE)

    def _compile(self, body: bytes) -> _Compiled:
        robots = RobotsTxt.parse(body)
        sitemaps = tuple(robots.sitemaps) if self._job.scope.sitemaps else ()
        return _Compiled(robots.policy_for(*self._job.agent.tokens), sitemaps)


def _may_pass(answer: Answer) -> bool:
    """Some sites answer 500 for every path that they lack, so that is not waited for."""
    if isinstance(answer, Response):
        return answer.status != 500
    return isinstance(answer, Transient)


def _trouble(reading: Reading, answer: Answer) -> Trouble:
    if isinstance(answer, Walled):
        return Trouble(answer.kind, reading.meaning, of_rules=True)
    if isinstance(answer, FetchError) and len(reading.urls) == 1:
        # If the cause lies with the host itself, its robots.txt is beside the point.
        of_the_host = isinstance(answer, Refused) or answer.kind == NO_SUCH_HOST
        if of_the_host:
            return Trouble.of(answer, of_rules=True)
    return Trouble(UNREADABLE, reading.meaning, of_rules=True)


def _weight(rules: Rules) -> int:
    size = rules.policy.size + 150 * len(rules.sitemaps)
    return min(_MEMORY, max(size, _MEMORY // _MOST_ORIGINS))
