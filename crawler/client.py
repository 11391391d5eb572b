"""Spending turns. Every request of every feature leaves through `Client.send`."""

from collections.abc import Callable
from math import inf
from typing import TYPE_CHECKING, Protocol

import msgspec
from multidict import CIMultiDict

from crawler import clock, urls
from crawler.errors import FetchError, Refused, Stale, Transient, Unreachable
from crawler.frontier import Frontier
from crawler.host import Turn
from crawler.job.check import is_public_header
from crawler.job.model import Job
from crawler.journal import Journal
from crawler.net.addresses import Addresses
from crawler.net.headers import Headers
from crawler.net.response import SMALL_ONLY, Choose, Intake, Response
from crawler.pace import Backoff
from crawler.request import PLAIN, Plan
from crawler.robots import MOST_BYTES, Policy
from crawler.scheduler import Scheduler

if TYPE_CHECKING:
    from crawler.outputs.warc import Archivist

MOST_HOPS = 10
_MOST_BOUNCES = 3  # returns to a URL of the same chain, as sites make to set a cookie
_ROBOTS_INTAKE = Intake(MOST_BYTES, "cut")  # a cut body is a little longer, so the parser sees that it was cut


class Transport(Protocol):
    async def fetch(
        self, url: str, plan: Plan, headers: CIMultiDict[str], choose: Choose, on_send: Callable[[], None], gap: float
    ) -> Response: ...

    async def close(self) -> None: ...


class Lapsed(Stale, Unreachable):
    """The worker's lease ran out before the request left."""


class Client:
    def __init__(
        self,
        job: Job,
        transport: Transport,
        scheduler: Scheduler,
        frontier: Frontier,
        journal: Journal,
        addresses: Addresses,
    ) -> None:
        self.headers = Headers(job)
        self.backoff = Backoff(job.network.retry_delay, job.network.retries)
        self.archivist: Archivist | None = None
        if job.output.warc:
            from crawler.outputs import warc

            self.archivist = warc.Archivist(job, self.headers.public)
        self._transport, self._scheduler, self._frontier = transport, scheduler, frontier
        self._journal, self._addresses = journal, addresses
        self._whole = Intake(job.limits.body_bytes)

    async def send(self, turn: Turn, url: str, plan: Plan, choose: Choose, retried: bool = False) -> Response:
        """One hop. It ends the turn, and tells the host's pace what came back."""
        host, jar = turn.host, turn.host.jar
        assert jar is not None

        def on_send() -> None:
            if not (self._journal.leased and host.held):
                raise Lapsed("not sent", "the worker had lost touch with the store")
            self._frontier.sent(turn, clock.now())
            if host.pace.per_host > 1 and host.pace.delay:
                self._scheduler.wake()

        def on_headers(response: Response) -> Intake:
            # Heard before the body is read, which may yet fail.
            if response.status >= 400 and (pause := response.retry_after(now := clock.now())):
                host.pause(pause, now)
                self._journal.hurry()
            if cookies := response.headers.getall("Set-Cookie", None):
                jar.receive(url, cookies)
            return choose(response)

        try:
            self._addresses.check(host.name)
            headers = self.headers.for_request(url, host.name, plan.headers, jar.header_for(url))
            if plan.login:
                jar.note_login(plan.login_page)
            response = await self._transport.fetch(url, plan, headers, on_headers, on_send, host.pace.gap)
            host.note_answer(turn, response.status, retried, self.backoff, clock.now())
            return response
        except FetchError as error:
            if not isinstance(error, (Stale, Refused)):
                host.note_answer(turn, error, retried, self.backoff, clock.now())
            raise
        finally:
            self._scheduler.end(turn)

    async def robots_hop(self, url: str, not_before: float = -inf) -> Response:
        while True:
            turn = await self._scheduler.turn(url, for_robots=True, not_before=not_before)
            try:
                response = await self.send(turn, url, PLAIN, lambda head: _ROBOTS_INTAKE if head.ok else SMALL_ONLY)
            except Stale:
                continue
            self._archive(response, PLAIN)
            return response

    async def fetch(self, url: str, plan: Plan) -> tuple[Response, Plan, Policy | None]:
        """A request that the caller waits for, through its redirects and retries. Each of them takes a turn."""
        failures, not_before = 0, -inf
        while True:
            turn = await self._scheduler.turn(url, not_before=not_before)
            may_retry = failures < self.backoff.retries
            try:
                response = await self.send(turn, url, plan, lambda _: self._whole, retried=failures > 0)
            except Transient as error:
                if not (plan.repeatable or isinstance(error, Unreachable)):
                    raise
                if isinstance(error, Stale):
                    continue
                if not may_retry:
                    raise
            else:
                if not (response.worth_retrying and plan.repeatable and may_retry):
                    self._archive(response, plan)
                    if not response.is_redirect:
                        return response, plan, turn.policy
                    url, plan = redirected(response, plan)
                    continue
            failures += 1
            not_before = clock.now() + self.backoff.after(failures)

    def _archive(self, response: Response, plan: Plan) -> None:
        if self.archivist and (capture := self.archivist.capture(response, plan)):
            self._journal.batch.captures.append(capture)


def redirected(response: Response, plan: Plan, target: str | None = None) -> tuple[str, Plan]:
    """The request that a redirect asks for, by the Fetch standard's rules. A script's own `target` counts as a 302."""
    chain = (*plan.chain, response.url)
    if (target := target or response.location) is None:
        raise FetchError("bad redirect", "its Location is not an http or https URL")
    if chain.count(target) >= _MOST_BOUNCES:
        raise FetchError("redirect loop", f"it keeps coming back to {target}")
    if len(chain) > MOST_HOPS:
        raise FetchError("redirect loop", f"there are more than {MOST_HOPS} hops from {chain[0]}")
    # A download is named after its first URL, so two that lead to one file are still two.
    plan = msgspec.structs.replace(plan, chain=chain, salt=chain[0] if plan.kind == "file" else plan.salt)
    if (response.status == 303 and plan.method != "HEAD") or (response.status < 303 and plan.method == "POST"):
        headers = {name: value for name, value in plan.headers.items() if name.lower() != "content-type"}
        salt = plan.salt or (plan.fingerprint(response.url) if plan.method != "GET" and not plan.login_page else "")
        plan = msgspec.structs.replace(plan, method="GET", body=b"", headers=headers, repeatable=True, salt=salt)
    if urls.origin_of(target) not in urls.twins(response.url):
        if plan.login and plan.body:
            raise Refused("bad redirect", f"it would send a password on to {urls.origin_of(target)}")
        headers = {n: v for n, v in plan.headers.items() if is_public_header(n) or n.lower() == "content-type"}
        plan = msgspec.structs.replace(plan, headers=headers)
    return target, plan
