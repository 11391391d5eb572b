"""Spending turns. Every request of every feature leaves through `Client.send`."""

from collections.abc import Callable
from math import inf
from typing import Protocol

from multidict import CIMultiDict

from crawler.errors import FetchError, Stale
from crawler.fetch.headers import Headers
from crawler.job.model import Job
from crawler.model.redirects import redirected
from crawler.model.request import PLAIN, Request
from crawler.model.response import SMALL_ONLY, Choose, Intake, Response
from crawler.model.retry import Retries
from crawler.robots import MOST_BYTES, Policy
from crawler.schedule.turns import Turn, Turns
from crawler.support import clock

# A cut body is a little longer than the limit, so the parser sees that it was cut.
_ROBOTS_INTAKE = Intake(MOST_BYTES, "cut")


class Transport(Protocol):
    async def fetch(
        self,
        url: str,
        request: Request,
        headers: CIMultiDict[str],
        choose: Choose,
        on_send: Callable[[], None],
        gap: float,
    ) -> Response: ...

    async def close(self) -> None: ...


class Client:
    def __init__(
        self,
        job: Job,
        transport: Transport,
        headers: Headers,
        turns: Turns,
        archive: Callable[[Response, Request], None],
    ) -> None:
        self.headers = headers
        self._retries = Retries(job.network.retry_delay, job.network.retries)
        self._transport = transport
        self._turns = turns
        self._archive = archive
        self._whole = Intake(job.limits.body_bytes)

    async def send(
        self, turn: Turn, url: str, request: Request, choose: Choose, retried: bool = False
    ) -> Response:
        """One hop. It ends the turn, and tells the host's pace what came back."""
        host = turn.host
        jar = host.jar
        assert jar is not None

        def on_send() -> None:
            self._turns.sending(turn)

        def on_headers(head: Response) -> Intake:
            # Heard before the body is read, which may yet fail.
            self._turns.heard(turn, head)
            if cookies := head.headers.getall("Set-Cookie", None):
                jar.receive(url, cookies)
            return choose(head)

        try:
            self._turns.check(turn)
            headers = self.headers.for_request(url, host.name, request.headers, jar.header_for(url))
            if request.login:
                jar.note_login(request.login_page)
            response = await self._transport.fetch(
                url, request, headers, on_headers, on_send, host.pace.gap
            )
            self._turns.answered(turn, response, retried)
            return response
        except FetchError as error:
            self._turns.answered(turn, error, retried)
            raise
        finally:
            self._turns.end(turn)

    async def robots_hop(self, url: str, not_before: float = -inf) -> Response:
        while True:
            turn = await self._turns.turn(url, for_robots=True, not_before=not_before)
            try:
                response = await self.send(
                    turn, url, PLAIN, lambda head: _ROBOTS_INTAKE if head.ok else SMALL_ONLY
                )
            except Stale:
                continue
            self._archive(response, PLAIN)
            return response

    async def fetch(self, url: str, request: Request) -> tuple[Response, Request, Policy | None]:
        """A request that the caller waits for. Each of its redirects and retries takes a turn."""
        failures = 0
        not_before = -inf
        while True:
            turn = await self._turns.turn(url, not_before=not_before)
            answer: Response | FetchError
            try:
                answer = await self.send(turn, url, request, lambda _: self._whole, failures > 0)
            except FetchError as error:
                answer = error
            if again := self._retries.decide(answer, failures, request.repeatable):
                failures += again.counts
                not_before = clock.now() + again.wait
                continue
            if isinstance(answer, FetchError):
                raise answer
            self._archive(answer, request)
            if not answer.is_redirect:
                return answer, request, turn.policy
            url, request = redirected(answer, request)
