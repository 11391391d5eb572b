"""Spending turns. Every request of every feature leaves through `Client.send`."""

from collections.abc import Callable, Sequence
from math import inf

from multidict import CIMultiDict

from crawler.errors import FetchError, Stale
from crawler.fetch import walls
from crawler.fetch.headers import Headers
from crawler.fetch.hooks import Caller, Hooks, RequestHook, secrets_in
from crawler.fetch.transport import Hop, Transport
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


class Client:
    """Sends requests in their turns.

    `count` gets every answer, and `archive` those that belong to no queued URL. `call` runs each
    of the `hooks`.
    """

    def __init__(
        self,
        job: Job,
        transport: Transport,
        headers: Headers,
        turns: Turns,
        archive: Callable[[Response, Request], None],
        count: Callable[[Response], None],
        hooks: Sequence[RequestHook],
        call: Caller,
    ) -> None:
        self.headers = headers
        self._count = count
        self._timeout = job.network.timeout
        self._retries = Retries(job.network.retry_delay, job.network.retries)
        self._transport = transport
        self._turns = turns
        self._archive = archive
        self._declared_hooks = hooks
        self._hooks = Hooks(job, hooks, call, headers, turns)
        self._whole = Intake(job.limits.body_bytes)

    async def send(
        self,
        turn: Turn,
        url: str,
        request: Request,
        choose: Choose,
        retried: bool = False,
        *,
        on_send: Callable[[], None] | None = None,
        hooked: bool = True,
    ) -> Response:
        """One hop. It ends the turn, and tells the host's pace what came back.

        `choose` is given the answer's head, and says what becomes of its body. Raises FetchError
        if there is no usable answer, and Walled if a bot wall gave it.
        """
        host = turn.host
        jar = host.jar
        assert jar is not None
        lookout = walls.Lookout()
        heads: list[Response] = []  # one at most

        def make_headers() -> CIMultiDict[str]:
            return self.headers.for_request(url, host.name, request, jar.header_for(url))

        def sending() -> None:
            self._turns.sending(turn)
            if on_send:
                on_send()

        def on_head(head: Response) -> Intake:
            # Heard before the body is read, which may yet fail.
            heads.append(head)
            self._turns.heard(turn, head)
            walls.check_head(head)
            if "Set-Cookie" in head.headers:
                jar.receive(url, head.headers.getall("Set-Cookie"), sent_at=head.date)
            return lookout.watching(head, choose(head))

        secrets: tuple[str, ...] = ()
        if hooked and self._declared_hooks:
            turn, headers = await self._hooks.apply(turn, url, request, make_headers)
            secrets = secrets_in(headers, make_headers())
        else:
            headers = make_headers()
        try:
            self._turns.check(turn)
            if request.login:
                jar.note_login(request.login_page)
            timeout = turn.timeout or self._timeout
            # A kept connection may turn out stale. No request risks that if it cannot be sent
            # again, or has been already, so the free second tries come to an end.
            keep_for = host.pace.gap if request.repeatable and not retried else None
            hop = Hop(url, request, headers, timeout, keep_for, sending, on_head)
            response = await self._transport.send(hop)
            response.secrets = secrets
            lookout.check(response)
            self._turns.answered(turn, response, retried)
            return response
        except FetchError as error:
            self._turns.answered(turn, error, retried)
            raise
        finally:
            if heads:
                self._count(heads[0])
            self._turns.end(turn)

    async def robots_hop(self, url: str, not_before: float = -inf) -> Response:
        """One hop of a robots.txt fetch, which passes no gate but keeps the pace."""
        was_stale = False
        while True:
            turn = await self._turns.turn(url, for_robots=True, not_before=not_before)
            try:
                response = await self.send(turn, url, PLAIN, _choose_for_robots, was_stale)
            except Stale:
                was_stale = True
                continue
            self._archive(response, PLAIN)
            return response

    async def fetch(
        self,
        url: str,
        request: Request,
        choose: Choose | None = None,
        on_send: Callable[[], None] | None = None,
    ) -> tuple[Response, Request, Policy | None]:
        """A request that the caller waits for. Each of its redirects and retries takes a turn.

        Returns the last answer, the request that got it, and the rules that allowed that request.
        Unless `choose` says otherwise, the body is read into memory. `on_send` is called as each
        hop leaves.
        """

        def choose_for_hop(head: Response) -> Intake:
            if request.redirects and head.is_redirect:
                return SMALL_ONLY
            return choose(head) if choose else self._whole

        failures = 0
        retried = False
        not_before = -inf
        with self._hooks.around_fetch() as by_hook:
            while True:
                turn = await self._turns.turn(url, not_before=not_before)
                answer: Response | FetchError
                try:
                    answer = await self.send(
                        turn,
                        url,
                        request,
                        choose_for_hop,
                        retried,
                        on_send=on_send,
                        hooked=not by_hook,
                    )
                except FetchError as error:
                    answer = error
                again = self._retries.decide(answer, failures, request.repeatable)
                if again:
                    failures += again.counts
                    retried = True
                    not_before = clock.now() + again.wait
                    continue
                if isinstance(answer, FetchError):
                    raise answer
                self._archive(answer, request)
                if not (answer.is_redirect and request.redirects):
                    return answer, request, turn.policy
                url, request = redirected(answer, request)
                retried = False


def _choose_for_robots(head: Response) -> Intake:
    return _ROBOTS_INTAKE if head.ok else SMALL_ONLY
