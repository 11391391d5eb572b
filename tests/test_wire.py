"""HTTP and TLS as they come over a socket, under both adapters."""

import asyncio
import socket
import ssl
import zlib

import pytest
import trustme
from hypothesis import given
from hypothesis import strategies as st
from multidict import CIMultiDict

from crawler import Crawler, FetchError, JobError
from crawler.errors import Stale, Transient
from crawler.fetch import network
from crawler.fetch.decoding import Decoder
from crawler.fetch.http1 import Reader
from crawler.fetch.transport import Hop
from crawler.job.model import Job, Site
from crawler.model.request import Request
from crawler.model.response import SMALL_ONLY, Intake

from commands import QUICK
from wires import (
    BODY,
    BROKEN,
    CLOSE,
    KIND,
    LENGTH,
    ODD,
    OK,
    REGULAR,
    RESET,
    WHOLE,
    ZIPPED,
    length,
    sending,
    serving,
    wire,
)

pytest_plugins = ["mocks"]


@pytest.mark.parametrize("case", REGULAR | ODD)
async def test_what_browsers_read_is_read_and_only_a_regular_connection_is_reused(adapter, case):
    async with serving({"/": (REGULAR | ODD)[case]}) as server, sending() as send:
        response = await send(f"{server.origin}/")
        following = await send(f"{server.origin}/next")
    assert response.body == BODY
    assert response.media_type == "text/html"
    assert following.body == BODY
    assert server.connection_of("/next") == (1 if case in REGULAR else 2)


@pytest.mark.parametrize("case", BROKEN)
async def test_a_broken_body_fails_by_name(adapter, case):
    steps, kind = BROKEN[case]
    async with serving({"/": steps}) as server, sending() as send:
        with pytest.raises(FetchError) as failure:
            await send(f"{server.origin}/", SMALL_ONLY)
    assert failure.value.kind == kind
    assert len(server.requests) == 1


@pytest.mark.parametrize("case", [*BROKEN, "stalled"])
async def test_a_body_that_nobody_needs_cannot_fail_its_answer(adapter, case):
    first, *rest = BROKEN[case][0] if case in BROKEN else [wire(OK, LENGTH, body=b"some")]
    steps = [first.replace(OK, b"HTTP/1.1 404 Not Found"), *rest]
    async with serving({"/": steps}) as server, sending() as send:
        response = await send(f"{server.origin}/", SMALL_ONLY)
    assert response.status == 404
    assert response.unread


async def test_a_fetch_follows_a_redirect_whose_body_is_cut(adapter):
    moved = wire(b"HTTP/1.1 302 Found", b"Location: /home", length(200), body=b"moved")
    async with serving({"/": [moved, CLOSE]}) as server, Crawler(**QUICK) as client:
        assert (await client.fetch(f"{server.origin}/")).title == "tea"


def test_a_reset_right_behind_the_data_is_a_cut_under_uvloop_too(adapter):
    async def fetch():
        async with serving({"/": [wire(OK, KIND), RESET]}) as server, sending() as send:
            await send(f"{server.origin}/")

    with pytest.raises(Transient, match="cut body"):
        pytest.importorskip("uvloop").run(fetch())


@pytest.mark.parametrize("ending", [CLOSE, RESET])
async def test_no_request_is_sent_twice_and_only_a_kept_connection_is_stale(adapter, ending):
    async with serving({"/gone": [ending]}) as server, sending() as send:
        with pytest.raises(Transient, match="connection lost") as fresh:
            await send(f"{server.origin}/gone")
        await send(f"{server.origin}/")
        with pytest.raises(Stale):
            await send(f"{server.origin}/gone")
    assert not isinstance(fresh.value, Stale)
    assert [path for _, path, _ in server.requests] == ["/gone", "/", "/gone"]


async def test_the_request_goes_as_it_was_given(adapter):
    async with serving({}) as server, sending() as send:
        await send(f"{server.origin}/a%2fb/[c]?q=%7e|#/route", method="POST", headers={"X-A": "ç"})
    head = server.requests[0][2]
    assert head.startswith(b"POST /a%2fb/[c]?q=%7e| HTTP/1.1\r\n")
    assert b"\r\nContent-Length: 0\r\n" in head
    assert "\r\nX-A: ç\r\n".encode() in head
    assert b"Content-Type" not in head


async def test_a_cookie_goes_back_in_the_bytes_that_it_came_in(adapter):
    routes = {"/": [wire(OK, LENGTH, b"Set-Cookie: town=K\xf6ln", b"Set-Cookie: tea=\xc3\xa7ay")]}
    async with serving(routes) as server, Crawler(**QUICK) as client:
        await client.fetch(f"{server.origin}/")
        await client.fetch(f"{server.origin}/next")
    assert b"\r\nCookie: town=K\xf6ln; tea=\xc3\xa7ay\r\n" in server.requests[-1][2]


async def test_a_header_cannot_break_out_of_its_line(adapter):
    async with serving({}) as server, sending() as send:
        with pytest.raises(FetchError):
            await send(f"{server.origin}/", headers={"X-A": "a\r\nX-B: b"})
    assert server.requests == []


async def test_limits_sizes_and_time(adapter):
    routes = {"/": REGULAR["gzip"], "/silent": [], "/head": [wire(OK, LENGTH, body=b"")]}
    async with serving(routes) as server, sending() as send:
        response = await send(f"{server.origin}/")
        assert (await send(f"{server.origin}/", Intake(99, "skip"))).unread
        assert (await send(f"{server.origin}/head", method="HEAD")).body == b""
        with pytest.raises(FetchError, match="more than 99 bytes"):
            await send(f"{server.origin}/", Intake(99))
        with pytest.raises(Transient, match=r"no whole answer within 0\.2 s"):
            await send(f"{server.origin}/silent", timeout=0.2)
    assert response.size == len(BODY)
    assert response.wire_size == len(ZIPPED)
    assert response.address == "127.0.0.1"
    assert 0 < response.seconds < 10


@pytest.mark.parametrize(("status", "connection"), [(b"200 OK", 1), (b"413 Too Large", 2)])
async def test_a_connection_is_not_kept_after_an_upload_was_turned_down(
    adapter, status, connection
):
    routes = {"/": [wire(b"HTTP/1.1 " + status, length(0), body=b"")]}
    async with serving(routes) as server, sending() as send:
        await send(f"{server.origin}/", method="PUT", body=b" ")
        await send(f"{server.origin}/next")
    assert server.connection_of("/next") == connection


async def test_an_answer_that_fails_still_counts_as_traffic():
    routes = {
        "/cut": BROKEN["short body"][0],
        "/wall": [wire(OK, b"cf-mitigated: challenge", LENGTH)],
    }
    async with serving(routes) as server:
        seeds = [server.origin + path for path in routes]
        summary = await Crawler(seeds, **QUICK).crawl()
    assert summary.responses == len(server.requests)


async def test_a_closed_port_is_said_to_refuse(adapter):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        async with sending() as send:
            with pytest.raises(FetchError, match="no connection: Connection refused"):
                await send(f"http://127.0.0.1:{closed.getsockname()[1]}/")


async def test_idle_sockets_stay_within_their_budget(adapter):
    async with serving({}) as server, sending(idle_sockets=2) as send:
        for number in range(10):
            await send(f"http://h{number}.test:{server.port}/")
    assert sum(b"Connection: close" not in head for _, _, head in server.requests) == 3


async def test_a_name_at_a_private_address_is_refused_before_any_connection(adapter, monkeypatch):
    real = socket.getaddrinfo
    async with serving({}) as server:
        monkeypatch.setattr(socket, "getaddrinfo", lambda _, *rest: real("127.0.0.1", *rest))
        _, transport = network.open_network(Job(), lambda host: False, 0)
        url = f"http://inside.test:{server.port}/"
        with pytest.raises(FetchError, match="private address"):
            await transport.send(Hop(url, Request(), CIMultiDict(), 5, 0, list, lambda _: WHOLE))
        await transport.close()
    assert server.writers == []


class Collected:
    def __init__(self):
        self.body = b""

    def on_head(self, status, headers, length):
        self.status = status

    def on_body(self, data):
        self.body += data

    def goes_on(self):
        return False


UNENCODED = [
    steps[0]
    for steps in (REGULAR | ODD).values()
    if len(steps) == 1 and b"Content-Encoding" not in steps[0]
]


@given(st.sampled_from(UNENCODED), st.integers(1, 200))
def test_an_answer_reads_the_same_in_pieces_of_any_size(answer, size):
    listener = Collected()
    reader = Reader(listener, "GET")
    for start in range(0, len(answer), size):
        reader.feed(answer[start : start + size])
    assert reader.finished
    assert listener.body == BODY


@pytest.mark.parametrize(
    "answer",
    [
        b"SSH-2.0-OpenSSH\r\n",
        wire(OK, b"X-A: a\0b"),
        wire(OK, b"X-A: " + b"a" * 300_000),
        wire(b"HTTP/1.1 100 Continue", body=b"") * 101,
    ],
    ids=["no http", "nul", "long head", "interim only"],
)
def test_a_head_that_is_of_no_use_is_refused(answer):
    with pytest.raises(Transient, match="bad response"):
        Reader(Collected(), "GET").feed(answer)


@given(st.binary(min_size=1, max_size=60), st.integers(1, 40), st.integers(0, 9))
def test_a_cut_gzip_stream_is_whole_only_if_just_its_trailer_is_missing(text, times, level):
    stream = zlib.compress(text * times, level, wbits=31)
    for end in range(1, len(stream)):
        decoder = Decoder(["gzip"])
        list(decoder.feed(stream[:end]))
        assert decoder.is_whole() == (end >= len(stream) - 8)


@pytest.fixture(scope="module")
def pki(tmp_path_factory):
    """A root, an intermediate, and a leaf for *.shop.test whose file lacks the intermediate."""
    folder = tmp_path_factory.mktemp("pki")
    root = trustme.CA()
    middle = root.create_child_ca()
    leaf = middle.issue_cert("*.shop.test", key_type=trustme.KeyType.RSA)
    root.cert_pem.write_to_path(folder / "root.pem")
    middle.cert_pem.write_to_path(folder / "middle.pem")
    leaf.private_key_and_cert_chain_pem.write_to_path(folder / "chain.pem")
    (folder / "leaf.pem").write_bytes(
        leaf.private_key_pem.bytes() + leaf.cert_chain_pems[0].bytes()
    )
    return folder


def server_context(file, ciphers=None):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(file)
    if ciphers:
        context.maximum_version = ssl.TLSVersion.TLSv1_2
        context.set_ciphers(ciphers)
    return context


@pytest.mark.parametrize(
    "cipher",
    [
        "AES128-GCM-SHA256",
        "AES256-GCM-SHA384",
        "AES128-SHA",
        "AES256-SHA",
        "ECDHE-RSA-AES128-SHA",
        "ECDHE-RSA-AES256-SHA",
        "ECDHE-RSA-CHACHA20-POLY1305",
    ],
)
async def test_chromiums_ciphers_are_spoken(adapter, pki, cipher):
    tls = server_context(pki / "chain.pem", cipher)
    async with serving({}, tls) as server, sending(ca_file=str(pki / "root.pem")) as send:
        assert (await send(f"https://www.shop.test:{server.port}/")).body == BODY
        with pytest.raises(FetchError, match="bad certificate: Hostname mismatch"):
            await send(f"https://other.test:{server.port}/")


async def test_a_missing_intermediate_is_named_and_mended_for_one_site_only(adapter, pki):
    sites = {"a.shop.test": Site(ca_file=str(pki / "middle.pem"))}
    async with (
        serving({}, server_context(pki / "leaf.pem")) as server,
        sending(sites, ca_file=str(pki / "root.pem")) as send,
    ):
        assert (await send(f"https://a.shop.test:{server.port}/")).body == BODY
        with pytest.raises(FetchError, match=r'intermediate .*sites."b.shop.test".ca_file'):
            await send(f"https://b.shop.test:{server.port}/")


async def test_a_ca_file_without_a_certificate_is_refused(tmp_path):
    (tmp_path / "empty.pem").write_text("nothing")
    job = Job(sites={"a.test": Site(ca_file=str(tmp_path / "empty.pem"))})
    with pytest.raises(JobError, match=r'sites."a.test".ca_file: .* holds no certificate'):
        network.open_network(job, lambda host: True, 0)


async def test_a_server_without_secure_renegotiation_is_not_turned_down(adapter):
    """No OpenSSL can play such a server, so this one only says hello, and awaits any protest."""
    hello = b"\x03\x03" + bytes(32) + b"\x00" + b"\xc0\x2f" + b"\x00"
    message = b"\x02" + len(hello).to_bytes(3) + hello

    async def greet(reader, writer):
        await reader.read(4096)
        writer.write(b"\x16\x03\x03" + len(message).to_bytes(2) + message)
        await reader.read(100)
        writer.close()

    async with await asyncio.start_server(greet, "127.0.0.1") as server, sending() as send:
        with pytest.raises(FetchError) as failure:
            await send(f"https://old.test:{server.sockets[0].getsockname()[1]}/", timeout=0.5)
    assert failure.value.kind == "timeout"
