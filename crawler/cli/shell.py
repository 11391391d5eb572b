"""`crawler shell`: Python with a page in it, for trying selectors."""

import argparse
import asyncio
import code
import sys
import threading
from collections.abc import Coroutine, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from crawler.api import Crawler, with_handlers
from crawler.cli.jobs import settings_of
from crawler.errors import CrawlerError, JobError
from crawler.job import load
from crawler.job.check import checked_path
from crawler.model import urls
from crawler.pages.forms import Form
from crawler.pages.page import Page
from crawler.support.text import printable, printable_lines

T = TypeVar("T")
_TYPES = {
    ".html": "text/html",
    ".htm": "text/html",
    ".xhtml": "application/xhtml+xml",
    ".xml": "application/xml",
    ".rss": "application/rss+xml",
    ".atom": "application/atom+xml",
    ".json": "application/json",
}
_BANNER = """page    {page}
fetch   fetch(url, **options) gives the next page, within robots.txt and the pace
Try page.get("h1"), page.get_all("a::attr(href)") or page.markdown. Ctrl-D leaves."""


def shell(options: argparse.Namespace) -> int:
    crawler = _crawler(options)
    path = _saved_page(options.target)
    with _opened(crawler) as loop:
        session = _Session(crawler, loop)
        if path:
            page = session.names["page"] = _read(path, crawler.job.limits.body_bytes)
        else:
            page = session.fetch(options.target, render=options.render)
        if options.get is not None:
            return _print_values(page, options.get)
        _interact(session.names, _BANNER.format(page=printable(crawler.job.hide(repr(page)))))
    return 0


class _Session:
    """The shell's names. The crawler runs on another thread, so that `fetch` needs no await."""

    def __init__(self, crawler: Crawler, loop: asyncio.AbstractEventLoop) -> None:
        self._crawler = crawler
        self._loop = loop
        self._base: str | None = None
        self.names: dict[str, Any] = {"fetch": self.fetch}

    def fetch(self, target: str | Form, **options: Any) -> Page:
        """Fetch a form or a URL, which may be relative to the last page. It becomes `page`."""
        if isinstance(target, str) and self._base:
            target = urls.resolve(target, self._base) or target
        page = _wait(self._crawler.fetch(target, **options), self._loop)
        self._base = page.base_url
        self.names["page"] = page
        return page


def _crawler(options: argparse.Namespace) -> Crawler:
    settings = settings_of(options)
    if options.job:
        path = Path(options.job)
        return with_handlers(partial(load.from_file, path, settings), path)
    return with_handlers(partial(load.from_settings, settings), None)


def _saved_page(target: str) -> Path | None:
    if "://" in target:
        return None
    path = Path(checked_path(target, Path(), "the file"))
    if path.is_file():
        return path
    first, slash, _ = target.partition("/")
    starts_with_host = slash and "." in first.strip(".")
    if target.lower().endswith(tuple(_TYPES)) and not starts_with_host:
        raise JobError(f"there is no file {target}")
    return None


def _read(path: Path, limit: int) -> Page:
    if path.stat().st_size > limit:
        raise JobError(f"{path} has more than {limit:,} bytes; raise it with --set body_bytes=N")
    content_type = _TYPES.get(path.suffix.lower())
    headers = {"Content-Type": content_type} if content_type else {}
    return Page.from_bytes(path.read_bytes(), headers=headers)


def _print_values(page: Page, selector: str) -> int:
    """Like grep, give the status 1 when there is nothing to print."""
    if page.status >= 400:
        raise CrawlerError(f"the page answered HTTP {page.status}")
    try:
        values: list[Any] = page.get_all(selector)
    except (ValueError, TypeError) as error:
        raise JobError(f"--get {selector!r}: {error}") from None
    for value in values:
        text = value if isinstance(value, str) else msgspec.json.encode(value).decode()
        if sys.stdout.isatty():
            print(printable_lines(text))
        else:  # data is UTF-8 in any locale, as in the outputs
            sys.stdout.buffer.write(f"{text}\n".encode())
    if not values:
        print(f"crawler: {printable(selector)} matches nothing", file=sys.stderr)
    return 0 if values else 1


def _interact(names: dict[str, Any], banner: str) -> None:
    if sys.stdin.isatty():
        with suppress(ImportError):  # Windows has no readline
            import readline
            import rlcompleter

            readline.set_completer(rlcompleter.Completer(names).complete)
            readline.parse_and_bind("tab: complete")
    code.interact(banner, local=names, exitmsg="")


@contextmanager
def _opened(crawler: Crawler) -> Iterator[asyncio.AbstractEventLoop]:
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, daemon=True).start()
    _wait(crawler.runner.open(), loop)
    try:
        yield loop
    finally:
        _wait(crawler.runner.close(), loop)


def _wait(work: Coroutine[Any, Any, T], loop: asyncio.AbstractEventLoop) -> T:
    future = asyncio.run_coroutine_threadsafe(work, loop)
    try:
        return future.result()
    finally:
        future.cancel()  # after Ctrl-C
