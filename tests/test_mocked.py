"""A whole crawl under `crawler.testing.mocked()`."""

import socket
import time
from itertools import pairwise

import aiohttp
import pytest

from crawler import Crawler, FetchError
from crawler.testing import mocked

from commands import QUICK, run
from mocks import SHOP, asked, no_rules, show

pytest_plugins = ["mocks"]


async def test_a_crawl_keeps_the_gate_and_the_pace_with_no_lookup_and_no_socket(web, monkeypatch):
    touched = []
    times = []
    monkeypatch.setattr(socket, "getaddrinfo", lambda *name: touched.append(name))
    monkeypatch.setattr(socket.socket, "connect", lambda *address: touched.append(address))

    def note(url, **_):
        times.append(time.monotonic())

    web.get(f"{SHOP}/robots.txt", body="User-agent: *\nDisallow: /private", callback=note)
    show(web, f"{SHOP}/", "/private", "/old", callback=note)
    web.get(f"{SHOP}/old", status=301, headers={"Location": "/large"}, callback=note)
    show(web, f"{SHOP}/large", title="tea " * 100_000, callback=note)
    summary = await run(SHOP, delay=0.03)
    assert asked(web) == [f"{SHOP}/", f"{SHOP}/old", f"{SHOP}/large"]
    assert summary.pages == 2
    assert min(later - earlier for earlier, later in pairwise(times)) >= 0.025
    assert touched == []


async def test_a_request_with_no_answer_fails_at_once(web):
    no_rules(web)
    show(web, f"{SHOP}/", "/forgotten")
    assert (await run(SHOP)).fates["failed"] == {"not mocked": 1}


@pytest.mark.parametrize(
    ("fault", "kind"),
    [
        ({"timeout": True}, "timeout"),
        ({"exception": aiohttp.ServerDisconnectedError()}, "connection lost"),
        ({"body": "x" * 2000}, "too large"),
        ({"body": "plain", "headers": {"Content-Encoding": "gzip"}}, "bad encoding"),
    ],
)
async def test_a_mocked_fault_has_its_real_name(web, fault, kind):
    no_rules(web)
    web.get(f"{SHOP}/", repeat=True, **fault)
    async with Crawler(**QUICK, retries=0, body_bytes=1000) as client:
        with pytest.raises(FetchError) as failure:
            await client.fetch(SHOP)
    assert failure.value.kind == kind


async def test_a_crawler_that_is_already_open_is_mocked_too(serve):
    site = serve()
    async with Crawler(**QUICK) as client:
        await client.fetch(site.url())
        with mocked() as web:
            show(web, site.url("/a"), title="mocked")
            assert (await client.fetch(site.url("/a"))).title == "mocked"
    assert site.pages == ["/"]
