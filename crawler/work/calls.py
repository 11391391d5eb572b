"""Running the user's code: in limited time, off the loop if plain, and reported if it fails."""

import asyncio
import inspect
import logging
import threading
import traceback
from collections.abc import Awaitable, Callable
from contextlib import ExitStack
from contextvars import ContextVar
from pathlib import Path
from typing import Any, TypeVar

from crawler.errors import CrawlerError, LoggedOut, Retry, StateError, Transient, Walled
from crawler.job.model import Job
from crawler.model.fate import HANDLER_FAILED
from crawler.pages.page import Page
from crawler.support import clock
from crawler.support.text import printable_lines
from crawler.support.threads import in_thread

T = TypeVar("T")
MOST_THREADS = 256
MOST_HUNG = 32  # threads that are past their time and still running
_TRACEBACKS_SHOWN = 3
_LONGEST_TRACEBACK = 10_000
_PACKAGE = str(Path(__file__).parent.parent)
log = logging.getLogger("crawler")


class HandlerFailed(Exception):
    """The user's code or fields failed on a page. That page fails, and the others go on."""

    def __init__(self, reason: str, kind: str = HANDLER_FAILED) -> None:
        super().__init__(reason)
        self.kind = kind


class HandlersHang(CrawlerError):
    """So many plain functions never returned that the run must end."""


class Call:
    """One run of the user's code for a URL, as the requests that it makes see it."""

    def __init__(self) -> None:
        self.has_fetched = False
        self.has_room = False  # for the large pages that it fetches
        self.is_over = False  # a task that it started may outlive it
        self.cleanup = ExitStack()

    def __enter__(self) -> "Call":
        self._token = running.set(self)
        return self

    def __exit__(self, *_: object) -> None:
        self.is_over = True
        self.cleanup.close()
        running.reset(self._token)


running: ContextVar[Call | None] = ContextVar("running", default=None)


def in_handler() -> bool:
    """Whether the calling code was given a page or a failure, so that a site may steer it."""
    return running.get() is not None


class Calls:
    """Calls the user's functions. Raises HandlersHang once too many plain ones never return.

    Handlers, request hooks and sinks each have one of their own. Handlers wait for the other two,
    so they must not be able to take all of those threads.
    """

    def __init__(self, job: Job) -> None:
        self._job = job
        self._threads = asyncio.Semaphore(MOST_THREADS)
        self._abandoned: list[threading.Event] = []  # each is set when its function returns
        self._tracebacks = 0

    async def call(self, function: Callable[..., Any], *arguments: object) -> Any:
        """Call a function of the user's. A plain one gets a thread, so that it may block."""
        if inspect.iscoroutinefunction(function):
            return await function(*arguments)
        result = await self._call_plain(function, arguments)
        return await result if inspect.isawaitable(result) else result

    async def guard(self, page: Page, name: str, work: Callable[[], Awaitable[T]]) -> T:
        """Await `work` within limits.handler_seconds, and raise HandlerFailed if it goes wrong.

        What is no fault of the user's code passes through: a Retry, an ended session, a bot wall,
        a broken state, and the cancellation of the run.
        """
        seconds = self._job.limits.handler_seconds
        budget = page.tab.budget if page.tab else clock.Budget
        try:
            async with budget(seconds) as timeout:
                return await work()
        except (Retry, LoggedOut, Walled, StateError, HandlersHang):
            raise
        except (Exception, SystemExit, asyncio.CancelledError) as error:
            if is_cancellation(error):
                raise
            if page.tab and (timeout.expired() or _has_crashed(page, error)):
                raise Transient("browser", "the tab hung or crashed") from None
            if timeout.expired():
                reason = f"{name} took more than {seconds:g} s (limits.handler_seconds)\n"
                reason += traceback_of(error.__cause__ or error)
            else:
                reason = traceback_of(error)
            raise self._reported(name, page, self._job.hide(reason)) from error

    def _reported(self, name: str, page: Page, reason: str) -> HandlerFailed:
        self._tracebacks += 1
        if self._tracebacks <= _TRACEBACKS_SHOWN:
            log.warning("%s failed on %s\n%s", name, self._job.hide(page.url), reason)
        return HandlerFailed(reason)

    async def _call_plain(self, function: Callable[..., Any], arguments: tuple[object, ...]) -> Any:
        returned = threading.Event()

        def run() -> Any:
            try:
                return function(*arguments)
            finally:
                returned.set()

        with clock.off_budget():
            await self._threads.acquire()
        try:
            self._refuse_if_many_hang()
            return await in_thread(run)
        except asyncio.CancelledError:
            self._abandoned.append(returned)
            raise
        finally:
            self._threads.release()

    def _refuse_if_many_hang(self) -> None:
        """A thread cannot be stopped, and each keeps its page in memory."""
        self._abandoned = [returned for returned in self._abandoned if not returned.is_set()]
        if len(self._abandoned) >= MOST_HUNG:
            seconds = self._job.limits.handler_seconds
            raise HandlersHang(
                f"{len(self._abandoned)} plain handlers still hang after {seconds:g} s "
                "(limits.handler_seconds), and their threads cannot be stopped; give what they "
                "wait for a timeout, then run `crawler retry` and the job again"
            )


def traceback_of(error: BaseException) -> str:
    """Safe to print, and without the crawler's own frames above the user's."""
    frames = error.__traceback__
    while frames and frames.tb_next and frames.tb_frame.f_code.co_filename.startswith(_PACKAGE):
        frames = frames.tb_next
    text = "".join(traceback.format_exception(type(error), error, frames))
    return printable_lines(text.rstrip())[-_LONGEST_TRACEBACK:]


def is_cancellation(error: BaseException) -> bool:
    """Whether this task is being cancelled, rather than one that the user's code awaited."""
    task = asyncio.current_task()
    return isinstance(error, asyncio.CancelledError) and bool(task and task.cancelling())


def _has_crashed(page: Page, error: BaseException) -> bool:
    return page.browser.is_closed() or "crash" in str(error)
