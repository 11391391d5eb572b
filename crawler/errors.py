"""The package's exceptions. A message names the cause and, where there is one, the fix."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from crawler.robots import Explanation


class CrawlerError(Exception):
    """The base of this package's errors."""


class JobError(CrawlerError, ValueError):
    """A bad job file, flag or keyword. Nothing was changed."""


class StateError(CrawlerError):
    """The state or an output cannot be read or written. Once that is mended, the job goes on."""


class FetchError(CrawlerError):
    """A request got no usable answer. `kind` names the cause in short, such as "timeout"."""

    def __init__(self, kind: str, detail: str = "") -> None:
        super().__init__(f"{kind}: {detail}" if detail else kind)
        self.kind = kind


class Transient(FetchError):
    """Another try may succeed."""


class Unreachable(Transient):
    """No connection was made, so the request was never sent."""


class Stale(Transient):
    """The server had closed a kept connection. That is no fault of the host or the URL."""


class Lapsed(Stale, Unreachable):
    """The worker's lease ran out before the request left."""


class Walled(FetchError):
    """A bot wall answered in place of the site: a challenge, or a demand for payment."""

    kind = "bot wall"

    def __init__(self, detail: str) -> None:
        super().__init__(self.kind, detail)


class LoggedOut(Transient):
    """A request was redirected to the page on which the crawl had logged in."""

    kind = "logged out"

    def __init__(self, login_page: str) -> None:
        super().__init__(self.kind, f"it redirects to {login_page}")
        self.login_page = login_page


class Refused(FetchError):
    """The crawler would not send a request."""


class Disallowed(Refused):
    """robots.txt forbids a URL. `explanation` holds the deciding line."""

    def __init__(self, explanation: Explanation) -> None:
        super().__init__("robots.txt", str(explanation))
        self.explanation = explanation


class Moved(Exception):
    """While a page was being built, a script sent the browser elsewhere."""

    def __init__(self, url: str) -> None:
        self.url = url


class Retry(Exception):
    """Raise this in a handler to have its page fetched again, after a back-off."""


@contextmanager
def needs_extra(extra: str, feature: str) -> Iterator[None]:
    """Turn a failed import of an optional dependency into its install command."""
    try:
        yield
    except ImportError as error:
        raise JobError(
            f"{feature} needs the {extra!r} extra ({error.name} is missing): "
            f"pip install 'polite-crawler[{extra}]', or from a clone, pip install '.[{extra}]'"
        ) from None
