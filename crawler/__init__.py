"""A polite, crash-safe web crawler. Start with `crawl` or `Crawler`."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from crawler.api import Crawler, crawl
    from crawler.errors import (
        CrawlerError,
        Disallowed,
        FetchError,
        JobError,
        Refused,
        Retry,
        StateError,
        Walled,
    )
    from crawler.fetch.hooks import Outgoing
    from crawler.model.record import Change
    from crawler.pages.page import Page
    from crawler.robots import Explanation, Policy, RobotsTxt
    from crawler.run.summary import Progress, Summary
    from crawler.work.handlers import Failure

__version__ = "0.2.0"
__all__ = [
    "Change",
    "Crawler",
    "CrawlerError",
    "Disallowed",
    "Explanation",
    "Failure",
    "FetchError",
    "JobError",
    "Outgoing",
    "Page",
    "Policy",
    "Progress",
    "Refused",
    "Retry",
    "RobotsTxt",
    "StateError",
    "Summary",
    "Walled",
    "crawl",
]
# Lightest first, so that the robots.txt tools start without the HTTP stack.
_HOMES = ("errors", "robots", "pages.page", "run.summary", "api")


def __getattr__(name: str) -> Any:
    """Import each public name on first use."""
    if name == "testing":
        return import_module("crawler.testing")
    if name in __all__:
        for home in _HOMES:
            module = import_module(f"crawler.{home}")
            if hasattr(module, name):
                return getattr(module, name)
    raise AttributeError(f"module 'crawler' has no attribute {name!r}")
