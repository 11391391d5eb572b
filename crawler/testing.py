"""Help for testing a crawler with no network."""

import inspect
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from unittest.mock import Mock, patch

import aiohttp

from crawler.errors import FetchError, needs_extra

with needs_extra("testing", "crawler.testing"):
    from aioresponses import aioresponses

__all__ = ["mocked"]


@contextmanager
def mocked() -> Iterator[aioresponses]:
    """An aioresponses object that answers every request. No name is looked up, no socket opened.

    The robots gate and the pace still apply, so give each site a robots.txt, or a 404 for it.
    A request that has no answer fails at once, as "not mocked".

        with crawler.testing.mocked() as web:
            web.get("https://shop.example/robots.txt", status=404)
            web.get("https://shop.example/", body="<h1>Tea</h1>", content_type="text/html")
            summary = shop.run()
    """
    with (
        patch("aioresponses.core.ClientResponse", _Response),
        patch("aioresponses.core.stream_reader_factory", _new_stream),
        _Web() as web,
    ):
        yield web


class _NotMocked(FetchError, aiohttp.ClientConnectionError):
    """Final for the crawler, and what other users of aiohttp expect of aioresponses."""


class _Web(aioresponses):
    async def match(self, method: str, url: Any, *arguments: Any, **options: Any) -> Any:
        response = await super().match(method, url, *arguments, **options)
        if response is None:
            raise _NotMocked(
                "not mocked", f"no answer is left for {method} {url}; add one, or use repeat=True"
            )
        return response


class _Response(aiohttp.ClientResponse):
    """aioresponses 0.7.9 leaves out an argument that aiohttp 3.14 requires."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        if "stream_writer" in inspect.signature(aiohttp.ClientResponse.__init__).parameters:
            options.setdefault("stream_writer", Mock(output_size=0))
        super().__init__(*arguments, **options)


def _new_stream(loop: Any = None) -> aiohttp.StreamReader:
    """The stream that aioresponses makes has no connection to pause, and fails on a large body."""
    return aiohttp.StreamReader(Mock(), limit=2**40, loop=loop)
