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
    )
    from crawler.pages.page import Page
    from crawler.robots import Explanation, Policy, RobotsTxt
    from crawler.run.summary import Summary
    from crawler.work.handlers import Failure

__version__ = "0.1.0"
__all__ = [
    "Crawler",
    "CrawlerError",
    "Disallowed",
    "Explanation",
    "Failure",
    "FetchError",
    "JobError",
    "Page",
    "Policy",
    "Refused",
    "Retry",
    "RobotsTxt",
    "StateError",
    "Summary",
    "crawl",
]


def __getattr__(name: str) -> Any:
    # Imported on first use, lightest module first, so that the robots.txt tools start without the HTTP stack.
    if name in __all__:
        for home in ("errors", "robots", "pages.page", "run.summary", "api"):
            if hasattr(module := import_module(f"crawler.{home}"), name):
                return getattr(module, name)
    raise AttributeError(f"module 'crawler' has no attribute {name!r}")
