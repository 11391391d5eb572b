"""The user's functions, and which of them a page goes to."""

import inspect
from collections.abc import Awaitable, Callable, Container
from dataclasses import dataclass, field
from typing import Any

from crawler.fetch.hooks import RequestHook
from crawler.model.patterns import Patterns
from crawler.model.record import Change
from crawler.model.request import Request
from crawler.pages.page import Page
from crawler.work.sources import files_behind

Handler = Callable[[Page], Awaitable[None] | None]


@dataclass(frozen=True)
class Failure:
    """A URL that has failed for good, as an error hook sees it."""

    url: str
    kind: str
    reason: str
    error: BaseException | None = None
    data: Any = None  # what the request was queued with


@dataclass(frozen=True)
class Route:
    """A handler, and the answers that it takes."""

    handler: Handler
    patterns: Patterns
    statuses: Container[int]  # beside 2xx
    render: bool


@dataclass
class Handlers:
    """All that was registered on a `Crawler`. It is true if there is a handler for pages."""

    by_pattern: list[Route] = field(default_factory=list)
    by_name: dict[str, Route] = field(default_factory=dict)
    on_start: list[Callable[[], Any]] = field(default_factory=list)
    on_error: list[Callable[[Failure], Any]] = field(default_factory=list)
    on_record: list[Callable[[dict[str, Any]], Any]] = field(default_factory=list)
    before_request: list[RequestHook] = field(default_factory=list)
    sinks: dict[str, Callable[[list[Change]], Any]] = field(default_factory=dict)  # by name
    # Sees every final answer, for as long as it likes.
    tap: Callable[[Page], Awaitable[None]] | None = None

    def __bool__(self) -> bool:
        return bool(self.by_pattern or self.by_name)

    def find(self, url: str, request: Request) -> Route | None:
        """The request's named route, or else the first whose pattern matches."""
        if request.route:
            return self.by_name.get(request.route)
        for route in self.by_pattern:
            if route.patterns.match(url):
                return route
        return None

    def source_files(self) -> list[str]:
        """The files of the code that makes records. When one changes, so may the records."""
        routes = (*self.by_pattern, *self.by_name.values())
        return files_behind([*(route.handler for route in routes), *self.on_record])

    def check_route(self, name: str | None) -> None:
        if name and name not in self.by_name:
            raise LookupError(f"there is no route {name!r}; the routes are {sorted(self.by_name)}")


def check_function(
    function: Callable[..., Any],
    instead: str = "call page.emit(record) and page.follow(url)",
) -> None:
    """Refuse a generator, whose body would never run."""
    if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
        raise TypeError(f"{function.__name__} yields; {instead} instead")
