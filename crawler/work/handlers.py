"""The user's code: which handler a page goes to, and how a handler is run."""

import inspect
import logging
import traceback
from collections.abc import Awaitable, Callable, Container
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from crawler.errors import CrawlerError, JobError, StateError
from crawler.model.patterns import Patterns
from crawler.model.request import Request
from crawler.pages.page import Page
from crawler.support.text import printable
from crawler.support.threads import in_thread

Handler = Callable[[Page], Awaitable[None] | None]
# What the running handler or error hook has fetched. None outside of them.
fetched: ContextVar[list[str] | None] = ContextVar("fetched", default=None)


@dataclass(frozen=True)
class Failure:
    """A URL that has failed for good, as an error hook sees it."""

    url: str
    kind: str
    reason: str
    error: BaseException | None = None


@dataclass(frozen=True)
class Route:
    handler: Handler
    patterns: Patterns
    statuses: Container[int]  # beside 2xx
    render: bool


@dataclass
class Handlers:
    by_pattern: list[Route] = field(default_factory=list)
    by_name: dict[str, Route] = field(default_factory=dict)
    on_start: list[Callable[[], Any]] = field(default_factory=list)
    on_error: list[Callable[[Failure], Any]] = field(default_factory=list)
    tap: Callable[[Page], Awaitable[None]] | None = (
        None  # sees every final answer, for as long as it likes
    )

    def __bool__(self) -> bool:
        return bool(self.by_pattern or self.by_name)

    def find(self, url: str, request: Request) -> Route | None:
        """The request's named route, or else the first whose pattern matches."""
        if request.route:
            return self.by_name.get(request.route)
        return next((route for route in self.by_pattern if route.patterns.match(url)), None)

    def source_files(self) -> list[str]:
        codes = (
            getattr(route.handler, "__code__", None)
            for route in (*self.by_pattern, *self.by_name.values())
        )
        return sorted(
            {code.co_filename for code in codes if code and Path(code.co_filename).is_file()}
        )

    def check_route(self, name: str | None) -> None:
        if name and name not in self.by_name:
            raise LookupError(f"there is no route {name!r}; the routes are {sorted(self.by_name)}")


async def call(function: Callable[..., Any], *arguments: object) -> None:
    """A plain function runs in a thread, so that one that blocks holds up no other page."""
    if inspect.iscoroutinefunction(function):
        await function(*arguments)
    elif inspect.isawaitable(result := await in_thread(function, *arguments)):
        await result


async def start(hook: Callable[[], Any], hide: Callable[[str], str]) -> None:
    try:
        await call(hook)
    except (JobError, StateError):
        raise
    except Exception as error:
        logging.getLogger("crawler").warning("%s", hide(traceback_of(error)))
        raise CrawlerError(hide(f"a start hook failed: {type(error).__name__}: {error}")) from error


def traceback_of(error: BaseException) -> str:
    """Without the crawler's own frames above the handler."""
    frames, package = error.__traceback__, str(Path(__file__).parent)
    while frames and frames.tb_next and frames.tb_frame.f_code.co_filename.startswith(package):
        frames = frames.tb_next
    lines = "".join(traceback.format_exception(type(error), error, frames)).rstrip().split("\n")
    return "\n".join(map(printable, lines))[-10_000:]


def check_function(function: Callable[..., Any]) -> None:
    if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
        raise TypeError(
            f"{function.__name__} yields; call page.emit(record) and page.follow(url) instead"
        )
