"""The address guard, TLS and secrets."""

import socket
import ssl

import pytest
import trustme

from crawler.fetch.addresses import is_public
from crawler.fetch.headers import Headers
from crawler.job.model import Job
from crawler.model.request import Request

from commands import run
from mocks import SHOP, no_rules, sent, show
from web import moved, page

pytest_plugins = ["mocks"]


@pytest.mark.parametrize(
    "address",
    [
        *["127.0.0.1", "10.1.2.3", "172.16.0.1", "192.168.1.1", "169.254.1.1", "100.64.0.1"],
        *["0.0.0.0", "224.0.0.1", "255.255.255.255"],
        *["::1", "::", "fe80::1", "fc00::1", "fec0::1", "ff0e::1"],
        *["::ffff:127.0.0.1", "64:ff9b::7f00:1", "2002:7f00:1::", "::127.0.0.1"],
    ],
)
def test_these_addresses_are_not_public(address):
    assert not is_public(address)


@pytest.mark.parametrize(
    "address", ["93.184.216.34", "2606:2800:220:1::1", "::ffff:93.184.216.34", "64:ff9b::5db8:d822"]
)
def test_these_addresses_are_public(address):
    assert is_public(address)


async def test_no_spelling_of_an_unnamed_private_host_is_reached(serve, monkeypatch):
    inside = serve(host="127.0.0.1")
    monkeypatch.setattr(socket, "getaddrinfo", lambda *_: [(0, 0, 0, "", ("127.0.0.1", 0))])
    names = [
        "127.0.0.1",
        "localhost",
        "2130706433",
        "0x7f.1",
        "[::ffff:127.0.0.1]",
        "intranet.test",
    ]
    site = serve({"/": page(*(inside.url(f"/{n}", name) for n, name in enumerate(names)))})
    summary = await run(site.url(), hosts="*")
    assert inside.hits == []
    assert summary.fates["refused"] == {"private address": 6}


async def test_neither_a_seeds_redirect_nor_robots_txts_makes_a_private_host_trusted(serve):
    inside = serve()
    by_seed, by_robots = (
        serve({"/": moved(inside.url())}),
        serve({"/robots.txt": moved(inside.url("/robots.txt"))}),
    )
    summary = await run(by_seed.url(), by_robots.url())
    assert inside.hits == []
    assert by_robots.pages == []
    assert summary.count("refused") == 1
    assert summary.count("held") == 1


async def test_tls_is_verified_against_the_jobs_own_authority(serve, tmp_path):
    authority, tls = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("shop.test").configure_cert(tls)
    authority.cert_pem.write_to_path(ca_file := tmp_path / "ca.pem")
    site = serve(tls=tls)
    settings = {"resolve": {"*.test": site.host}}
    assert "bad certificate" in str(await run(site.url(host="shop.test"), **settings))
    assert "bad certificate" in str(
        await run(site.url(host="other.test"), ca_file=ca_file, **settings)
    )
    assert site.hits == []
    assert (await run(site.url(host="shop.test"), ca_file=ca_file, **settings)).pages == 1


async def test_custom_headers_stay_with_the_seeds_origin_and_its_twin(serve):
    site = serve()
    other_port = serve(host=site.host)
    links = [
        site.url("/www", "www.shop.test"),
        site.url("/cdn", "cdn.shop.test"),
        other_port.url("/port", "shop.test"),
    ]
    site.routes["/"] = page(*links, f"http://user:word@shop.test:{site.port}/credentials")
    headers = {"X-Key": "secret", "Accept-Language": "tr", "User-Agent": "Mozilla/5.0"}
    await run(
        site.url(host="shop.test"), hosts="*.test", resolve={"*.test": site.host}, headers=headers
    )
    hits = [hit for hit in site.hits + other_port.hits if hit.path != "/robots.txt"]
    assert {hit.path for hit in hits if hit.headers["X-Key"]} == {"/", "/www", "/credentials"}
    assert {hit.headers["Accept-Language"] for hit in hits} == {"tr"}
    assert {hit.headers["User-Agent"] for hit in hits} == {"PoliteCrawler Mozilla/5.0"}
    assert {hit.headers["Authorization"] for hit in hits} == {None}


@pytest.mark.parametrize(
    ("source", "hops", "referer", "origin"),
    [
        (f"{SHOP}/a?b=1#/c", [f"{SHOP}/go"], f"{SHOP}/a?b=1", SHOP),
        (f"{SHOP}/a?key=oolong", [f"{SHOP}/go"], f"{SHOP}/a", SHOP),
        (f"{SHOP}/oolong/a", [f"{SHOP}/go"], f"{SHOP}/", SHOP),
        (f"{SHOP}/a", ["https://other.test/"], f"{SHOP}/", SHOP),
        (f"{SHOP}/a", ["http://shop.test/"], None, "null"),
        (f"{SHOP}/a", [f"{SHOP}/go", "https://other.test/"], f"{SHOP}/", "null"),
        (f"{SHOP}/a", ["https://other.test/", f"{SHOP}/back"], f"{SHOP}/", "null"),
        (f"{SHOP}/a", ["http://other.test/", f"{SHOP}/back"], None, "null"),
    ],
)
def test_a_form_says_where_it_came_from_as_far_as_a_browser_would(source, hops, referer, origin):
    request = Request(method="POST", source=source, chain=tuple(hops[:-1]))
    headers = Headers(Job(secrets=["oolong"])).for_request(hops[-1], "", request, None)
    assert headers.get("Referer") == referer
    assert headers["Origin"] == origin


async def test_a_download_has_a_referer_but_no_origin_and_a_link_has_neither(web, tmp_path):
    no_rules(web)
    show(web, f"{SHOP}/list", "/a.pdf", "/next")
    show(web, f"{SHOP}/next")
    web.get(f"{SHOP}/a.pdf", body="%PDF", content_type="application/pdf")
    await run(f"{SHOP}/list", files={"match": ["*.pdf"], "folder": str(tmp_path)})
    download = sent(web, f"{SHOP}/a.pdf")[0]["headers"]
    assert download["Referer"] == f"{SHOP}/list"
    assert "Origin" not in download
    assert "Referer" not in sent(web, f"{SHOP}/next")[0]["headers"]
