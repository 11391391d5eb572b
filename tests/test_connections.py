"""How the direct adapter opens, times, keeps and closes its connections."""

import asyncio
import random
import socket
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from crawler.errors import Transient, Unreachable
from crawler.fetch import pool
from crawler.fetch.addresses import Addresses
from crawler.fetch.line import Line
from crawler.model import urls

from simulation import FakeTimeLoop
from wires import BODY, CLOSE, REGULAR, sending, serving


class Wire:
    """A transport with nothing behind it."""

    closed = False

    def get_extra_info(self, name):
        return None

    def is_closing(self):
        return self.closed

    def abort(self):
        self.closed = True


class Waiting:
    """An exchange that gets no answer."""

    def __init__(self, line, seconds):
        self.deadline = asyncio.get_running_loop().time() + seconds
        self.timed_out_at = None
        line.carry(self)
        line.mind(self.deadline)

    def time_is_up(self):
        self.timed_out_at = asyncio.get_running_loop().time()


def new_line():
    line = Line()
    line.connection_made(Wire())
    return line


def in_fake_time(work):
    with asyncio.Runner(loop_factory=lambda: FakeTimeLoop(random.Random(0))) as runner:
        runner.run(work)


@given(st.lists(st.tuples(st.integers(1, 30), st.integers(0, 40), st.integers(0, 40)), max_size=8))
def test_each_exchange_on_a_line_has_its_own_time_and_no_other(exchanges):
    async def carry_all():
        line = new_line()
        for allowed, taken, idle in exchanges:
            exchange = Waiting(line, allowed)
            await asyncio.sleep(taken + 0.5)
            line.carry(None)
            await asyncio.sleep(idle)
            expected = pytest.approx(exchange.deadline) if taken >= allowed else None
            assert exchange.timed_out_at == expected

    in_fake_time(carry_all())


def test_an_idle_connection_is_closed_in_time_and_never_given_out_late():
    async def keep_three():
        idle = pool.Pool(asyncio.get_running_loop())
        forgotten, late, fresh = new_line(), new_line(), new_line()
        idle.keep("a", forgotten)
        await asyncio.sleep(1)
        idle.keep("b", late)
        await asyncio.sleep(pool.KEEP_ALIVE + 1)
        idle.keep("c", fresh)
        assert forgotten.transport.closed
        assert idle.take("b") is None
        assert late.transport.closed
        assert idle.take("c") is fresh
        assert idle.take("c") is None

    in_fake_time(keep_three())


async def test_a_kept_connection_that_the_server_has_closed_is_not_used():
    async with serving({"/": [*REGULAR["plain"], CLOSE]}) as server, sending() as send:
        await send(f"{server.origin}/")
        await asyncio.sleep(0.1)
        assert (await send(f"{server.origin}/next")).body == BODY
    assert server.connection_of("/next") == 2


async def test_a_kept_connection_gives_up_at_a_shorter_timeout():
    async with serving({"/silent": []}) as server, sending() as send:
        await send(f"{server.origin}/", timeout=200)
        with pytest.raises(Transient, match=r"no whole answer within 0\.2 s"):
            await send(f"{server.origin}/silent", timeout=0.2)
    assert server.connection_of("/silent") == 1


async def test_the_next_address_is_tried_when_one_takes_no_connection(monkeypatch):
    async def two_addresses(self, host, guarded=True):
        return ["127.0.0.2", "127.0.0.1"]

    monkeypatch.setattr(Addresses, "look_up", two_addresses)
    async with serving({}) as server, sending() as send:
        response = await send(f"http://twice.test:{server.port}/")
    assert response.address == "127.0.0.1"


async def test_a_handshake_that_never_ends_is_no_connection():
    with socket.create_server(("127.0.0.1", 0)) as silent:
        async with sending() as send:
            with pytest.raises(Unreachable, match=r"no connection within 0\.2 s"):
                await send(f"https://127.0.0.1:{silent.getsockname()[1]}/", timeout=0.2)


@pytest.mark.parametrize("name", ["shop.test", "shop.test."])
async def test_the_host_header_has_the_name_and_the_port(name):
    async with serving({}) as server, sending() as send:
        await send(f"http://{name}:{server.port}/")
    assert f"\r\nHost: shop.test:{server.port}\r\n".encode() in server.requests[0][2]


@pytest.mark.parametrize(
    ("url", "port"),
    [
        ("http://a.test/:1", 80),
        ("https://a.test/", 443),
        ("https://a.test:8/", 8),
        ("http://[::1]/", 80),
        ("http://[::1]:8/", 8),
    ],
)
def test_a_urls_port(url, port):
    assert urls.port_of(url) == port


def test_a_crawl_with_no_proxy_does_not_import_aiohttp(serve):
    site = serve()
    code = f"""import sys, crawler
print(crawler.Crawler({site.url("/")!r}, delay=0).run().count("done"), "aiohttp" in sys.modules)"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "1 False\n"


async def test_a_request_is_not_held_back_for_an_acknowledgement(monkeypatch):
    """Nagle's algorithm would make it arrive late, and so too close to the next one."""
    lines = []
    monkeypatch.setattr(pool.Pool, "keep", lambda self, origin, line: lines.append(line))
    async with serving({}) as server, sending() as send:
        await send(f"{server.origin}/")
        connection = lines[0].transport.get_extra_info("socket")
        at_once = connection.getsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY)
        lines[0].transport.abort()
    assert at_once


async def test_a_name_whose_addresses_all_refuse_fails_with_that_cause(monkeypatch):
    async def two_addresses(self, host, guarded=True):
        return ["127.0.0.1", "127.0.0.2"]

    monkeypatch.setattr(Addresses, "look_up", two_addresses)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        async with sending() as send:
            with pytest.raises(Unreachable, match=r"^no connection: Connection refused$"):
                await send(f"http://twice.test:{closed.getsockname()[1]}/")
