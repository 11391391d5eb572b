"""`@before_request` hooks, which set a request's headers as it leaves.

A hook runs while its request holds a turn, so that what it sets is fresh. But it may itself
fetch, as for a new token, and that fetch may need the very same turn. So while any hook fetches,
the requests that wait in hooks give their turns back, and take new ones afterwards.
"""

import asyncio
import re
from collections.abc import Awaitable, Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

from multidict import CIMultiDict

from crawler.errors import CrawlerError, FetchError, Retry, Transient
from crawler.fetch.headers import Headers
from crawler.job.model import HIDDEN, Job
from crawler.model.fate import HANDLER_FAILED
from crawler.model.patterns import Pattern, Patterns
from crawler.model.request import CONNECTION_HEADERS, HEADER_NAME, Request, is_public_header
from crawler.schedule.turns import Turn, Turns
from crawler.support import clock
from crawler.support.text import printable, shorten

_NEVER_SECRET = ("content-type", "cache-control", "origin", "referer", "x-requested-with")
_WORD = re.compile(r'[^\s;,="]+')
_CONTROL = re.compile(r"[\x00-\x08\x0a-\x1f\x7f]")
_SHORTEST_SECRET = 8
_LONGEST_PLAIN_WORD = 15

Caller = Callable[..., Awaitable[object]]  # runs a user's function, plain or async, with arguments


@dataclass(frozen=True, slots=True)
class Outgoing:
    """A request that is about to leave. A hook may change its `headers`, and nothing else."""

    url: str
    method: str
    body: bytes = field(repr=False)
    headers: CIMultiDict[str] = field(repr=False)


class RequestHook:
    """A hook, and the URLs that it is for. Raises JobError for a pattern that can match none."""

    def __init__(self, function: Callable[[Outgoing], Any], patterns: Iterable[Pattern]) -> None:
        self.function = function
        given = list(patterns) or ["*"]
        self._anywhere = Patterns(filter(_names_sites, given), "before_request")
        self._at_home = Patterns(given, "before_request")

    def is_for(self, url: str, at_home: bool) -> bool:
        """Only a pattern that names its sites reaches beyond the seeds' own."""
        return (self._at_home if at_home else self._anywhere).match(url) is not None


def _names_sites(pattern: Pattern) -> bool:
    if isinstance(pattern, re.Pattern):
        return not pattern.pattern.lstrip("^").startswith("/")
    return str(pattern).startswith("http")


@dataclass(slots=True, eq=False)
class _Call:
    """One running of the hooks for one request."""

    running: bool = True
    fetched: bool = False


_current: ContextVar[_Call | None] = ContextVar("hook", default=None)


class Hooks:
    """Runs a job's hooks, and keeps their fetches from waiting for the turns that they hold."""

    def __init__(
        self, job: Job, hooks: Sequence[RequestHook], call: Caller, headers: Headers, turns: Turns
    ) -> None:
        self._job = job
        self._hooks = hooks
        self._call = call
        self._headers = headers
        self._turns = turns
        self._held: set[Turn] = set()  # by requests that are in their hooks
        self._left_running: set[asyncio.Task[None]] = set()
        self._fetches = 0
        self._fetching = asyncio.Event()
        self._quiet = asyncio.Event()
        self._quiet.set()

    @contextmanager
    def around_fetch(self) -> Iterator[bool]:
        """Enclose each fetch in this. It gives whether a hook made it; no hook runs for those."""
        call = _current.get()
        if call is None or not call.running:
            yield False
            return
        call.fetched = True
        self._fetches += 1
        self._fetching.set()
        self._quiet.clear()
        for turn in self._held:
            self._turns.end(turn)
        try:
            yield True
        finally:
            self._fetches -= 1
            if not self._fetches:
                self._fetching.clear()
                self._quiet.set()

    async def apply(
        self, turn: Turn, url: str, request: Request, make_headers: Callable[[], CIMultiDict[str]]
    ) -> tuple[Turn, CIMultiDict[str]]:
        """The turn in which to send, and the headers as the hooks left them.

        Raises FetchError if a hook fails. No turn is held then.
        """
        _current.set(None)  # a task inherits it if a hook's fetch happened to wake the scheduler
        at_home = self._headers.is_home(url)
        hooks = [hook for hook in self._hooks if hook.is_for(url, at_home)]
        while True:
            outgoing = Outgoing(url, request.method, request.body, make_headers())
            if not hooks:
                return turn, outgoing.headers
            call = _Call()
            try:
                if turn.policy is None:
                    ran = await self._run_unless_fetching(hooks, outgoing, call)
                    return turn, outgoing.headers if ran else make_headers()
                await self._run_holding(turn, hooks, outgoing, call)
            except BaseException:
                self._turns.end(turn)
                raise
            if not turn.over:
                return turn, outgoing.headers
            if call.fetched:
                return await self._turns.turn(url, first=True), outgoing.headers
            with clock.off_budget():
                await self._quiet.wait()
            turn = await self._turns.turn(url, first=True)

    async def _run_holding(
        self, turn: Turn, hooks: list[RequestHook], outgoing: Outgoing, call: _Call
    ) -> None:
        if self._fetches:
            self._turns.end(turn)
        self._held.add(turn)
        try:
            await self._run(hooks, outgoing, call)
        finally:
            self._held.discard(turn)

    async def _run_unless_fetching(
        self, hooks: list[RequestHook], outgoing: Outgoing, call: _Call
    ) -> bool:
        """For robots.txt, which cannot wait for a hook's fetch: that may be waiting for it."""
        if self._fetches:
            return False
        running = asyncio.create_task(self._run(hooks, outgoing, call))
        self._left_running.add(running)
        running.add_done_callback(self._forget)
        fetching = asyncio.create_task(self._fetching.wait())
        try:
            await asyncio.wait([running, fetching], return_when=asyncio.FIRST_COMPLETED)
        finally:
            fetching.cancel()
        if running.done():
            running.result()
        return running.done()

    def _forget(self, task: asyncio.Task[None]) -> None:
        self._left_running.discard(task)
        if not task.cancelled():
            task.exception()  # the next request's hooks will meet it again, and report it

    async def _run(self, hooks: list[RequestHook], outgoing: Outgoing, call: _Call) -> None:
        headers = outgoing.headers
        before = headers.copy()
        token = _current.set(call)
        try:
            async with clock.Budget(self._job.limits.handler_seconds):
                for hook in hooks:
                    await self._call(hook.function, outgoing)
            _check(headers, before)
        except Exception as error:
            if isinstance(error, CrawlerError) and not isinstance(error, (FetchError, ValueError)):
                raise  # such as a broken state, which ends the run
            raise self._failure(error, secrets_in(headers, before)) from error
        finally:
            call.running = False
            _current.reset(token)
        self._headers.keep_token(headers)

    def _failure(self, error: Exception, secrets: tuple[str, ...]) -> FetchError:
        text = self._job.hide(f"{type(error).__name__}: {error}".removesuffix(": "))
        for secret in secrets:
            text = text.replace(secret, HIDDEN)
        may_pass = isinstance(error, (Transient, Retry, TimeoutError))
        detail = f"the before_request hook failed: {shorten(printable(text), 300)}"
        return (Transient if may_pass else FetchError)(HANDLER_FAILED, detail)


def secrets_in(headers: CIMultiDict[str], before: CIMultiDict[str]) -> tuple[str, ...]:
    """What hooks have set that may be secret, longest first: each value, and the keys in it."""
    found: set[str] = set()
    for name, value in headers.items():
        if is_public_header(name) or name.lower() in _NEVER_SECRET:
            continue
        if isinstance(value, str) and value != before.get(name):
            found.add(value)
            found.add(value.rpartition(" ")[2])  # what follows a scheme, such as Bearer
            found.update(filter(_may_be_key, _WORD.findall(value)))
    long_enough = [secret for secret in found if len(secret) >= _SHORTEST_SECRET]
    return tuple(sorted(long_enough, key=len, reverse=True))


def _may_be_key(word: str) -> bool:
    return len(word) > _LONGEST_PLAIN_WORD or any(map(str.isdigit, word))


def _check(headers: CIMultiDict[str], before: CIMultiDict[str]) -> None:
    """Raises ValueError for a header that cannot be sent. The message leaves its value out."""
    for name, value in headers.items():
        if value in before.getall(name, ()):
            continue
        if not HEADER_NAME.fullmatch(name):
            raise ValueError(f"{name!r} is not a header's name")
        if name.lower() in CONNECTION_HEADERS:
            raise ValueError(f"{name} belongs to the connection, and cannot be set")
        if not isinstance(value, str):
            raise ValueError(f"{name} must be a str, not {type(value).__name__}")
        if _CONTROL.search(value):
            raise ValueError(f"{name} holds a line break or another control character")
