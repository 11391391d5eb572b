"""Requests beyond a plain GET: bodies, logins, credentials, proxies, and the polite client."""

import asyncio
import base64
import gzip
import json
import os
import re
import socket
import socketserver
import threading
from contextlib import closing, suppress
from urllib.parse import parse_qsl

import pytest

from crawler import Crawler, Disallowed, FetchError, Page, Refused
from crawler.pages.options import planned

from commands import QUICK, run
from mocks import SHOP, asked, no_rules, sent, show
from web import Answer, answer, least_gap, moved, numbered, page

pytest_plugins = ["mocks"]

FORBIDDING = answer("User-agent: *\nDisallow: /private")
LOGIN = """<form action=/search><input name=q></form>
<form method=post action=/session><input type=hidden name=csrf value=k>
<input name=user><input type=password name=password>
<input type=checkbox name=keep><button name=go value=1></form>"""


async def test_posts_are_told_apart_by_their_bodies(web, state):
    no_rules(web)
    show(web, re.compile(".*"))
    web.post(f"{SHOP}/api", repeat=True)
    job = Crawler(SHOP, **QUICK, **state)

    @job.on("/")
    async def start(each):
        for number in (1, 2, 1):
            each.follow("/api", json={"page": number})
        each.follow("/api", form={"q": "çay", "tag": ["a", "b"]})
        each.follow("/api")

    await job.crawl()
    bodies = sorted(call["data"] for call in sent(web, f"{SHOP}/api", "POST"))
    assert bodies == [b"q=%C3%A7ay&tag=a&tag=b", b'{"page":1}', b'{"page":2}']
    assert len(sent(web, f"{SHOP}/api")) == 1


@pytest.mark.parametrize("reply", [{"exception": ConnectionResetError()}, {"status": 503}])
@pytest.mark.parametrize(("repeatable", "times"), [(False, 1), (True, 3)])
async def test_a_post_is_sent_again_only_if_it_says_that_it_may_be(web, reply, repeatable, times):
    no_rules(web)
    web.post(f"{SHOP}/order", repeat=True, **reply)
    job = Crawler(**QUICK, retries=2)
    job.add(f"{SHOP}/order", form={"n": 1}, repeatable=repeatable)
    await job.crawl()
    assert len(sent(web, f"{SHOP}/order", "POST")) == times


def test_a_post_cut_off_by_a_kill_is_not_sent_again(serve, folder):
    site = serve({"/order": [page(after=30), page()]})
    source = "import crawler\nc = crawler.Crawler()\n"
    source += "c.on('/')(lambda page: page.follow('/order', form={'n': 1}))"
    (folder.path / "shop.py").write_text(source)
    folder.job(site.url(), handlers="shop.py").start().until(lambda: site.on("/order")).kill()
    assert "not sent again" in folder.run().err
    assert site.counts["/order"] == 1
    folder.run("retry", "job.toml")
    folder.run()
    assert site.counts["/order"] == 2


def test_a_form_is_filled_as_a_browser_fills_it():
    shown = Page.from_string(LOGIN)
    url, plan = planned(shown.form({"user": "ada", "password": "oolong"}), {})
    assert url == "https://example.com/session"
    assert plan.method == "POST"
    assert dict(parse_qsl(plan.body.decode())) == {
        "csrf": "k",
        "user": "ada",
        "password": "oolong",
        "go": "1",
    }
    assert planned(shown.form({"q": "a b"}), {})[0] == "https://example.com/search?q=a+b"


async def test_a_login_survives_a_resume_and_walks_into_no_logout(web, state):
    no_rules(web)
    show(web, f"{SHOP}/login", body=LOGIN)
    web.post(f"{SHOP}/session", status=303, headers={"Location": "/account", "Set-Cookie": "id=7"})
    show(web, re.compile(".*"), "/logout", "/delete?all", "/orders/1", "/orders/2")

    def job(**settings):
        made = Crawler(f"{SHOP}/login", **QUICK, **state, **settings)
        made.on("/login")(
            lambda each: each.follow(each.form({"user": "ada", "password": "oolong"}))
        )
        made.on("/account")(lambda each: each.follow(select="a[href^='/orders']"))
        return made

    await job(pages=2).crawl()
    summary = await job().crawl()
    paths = ["/login", "/session", "/account", "/orders/1", "/orders/2"]
    assert asked(web) == [SHOP + path for path in paths]
    assert sent(web, f"{SHOP}/orders/2")[0]["headers"]["Cookie"] == "id=7"
    assert summary.fates["skipped"] == {"logged in": 2}


@pytest.mark.parametrize(
    ("auth", "header"),
    [
        (
            {"user": "ada", "password": "çay"},
            f"Basic {base64.b64encode('ada:çay'.encode()).decode()}",
        ),
        ({"bearer": "t0ken"}, "Bearer t0ken"),
    ],
)
async def test_credentials_go_to_the_seeds_site_alone(web, auth, header):
    no_rules(web)
    web.get(f"{SHOP}/", status=302, headers={"Location": "https://other.test/"})
    show(web, "https://other.test/")
    await run(SHOP, auth=auth)
    assert sent(web, f"{SHOP}/robots.txt")[0]["headers"]["Authorization"] == header
    assert sent(web, f"{SHOP}/")[0]["headers"]["Authorization"] == header
    assert "Authorization" not in sent(web, "https://other.test/")[0]["headers"]


async def test_a_fetch_may_stop_at_a_redirect(web):
    no_rules(web)
    web.get(f"{SHOP}/old", status=301, headers={"Location": "/new"}, body="moved")
    async with Crawler(**QUICK) as client:
        stopped = await client.fetch(f"{SHOP}/old", redirects=False)
    assert stopped.status == 301
    assert stopped.text == "moved"
    assert asked(web) == [f"{SHOP}/old"]


def test_secrets_stay_out_of_logs_reports_and_archives(serve, folder):
    secrets = {"KEY": "query-secret", "PASS": "admin", "HEADER": "header-secret"}
    site = serve(
        {"*": lambda hit: page("/admin/", "/lost?key=query-secret", title=hit.headers["X-Team"])}
    )
    site.routes["/lost?key=query-secret"] = answer(status=404, Set_Cookie="id=cookie-secret")
    network = {"auth": {"user": "ada", "password": "${PASS}"}, "headers": {"X-Team": "${HEADER}"}}
    folder.job(site.url("/?key=${KEY}"), network=network, output={"warc": "pages.warc.gz"})
    commands = [
        ("run", "job.toml", "--log", "json"),
        ("report", "job.toml"),
        ("why", "job.toml", site.url("/admin/")),
    ]
    endings = [folder.run(*words, env=os.environ | secrets) for words in commands]
    assert [ending.code for ending in endings] == [0, 0, 0]
    shown = (
        "".join(ending.out + ending.err for ending in endings)
        + (folder.path / "report.html").read_text()
    )
    shown += gzip.decompress((folder.path / "pages.warc.gz").read_bytes()).decode()
    assert "-secret" not in shown
    assert base64.b64encode(b"ada:admin").decode() not in shown
    assert site.url("/admin/") in folder.urls()
    assert "KEY is not set" in folder.run().err


async def test_an_http_proxy_carries_robots_txt_too(serve):
    proxy = serve(
        {"http://shop.test/robots.txt": FORBIDDING, "http://shop.test/": page("/private", "/a")}
    )
    await run("http://shop.test/", proxy=f"http://ada:oolong@{proxy.host}:{proxy.port}")
    assert proxy.pages == [f"http://shop.test{path}" for path in ("/robots.txt", "/", "/a")]
    assert {hit.headers["Proxy-Authorization"] for hit in proxy.hits} == {"Basic YWRhOm9vbG9uZw=="}


async def test_a_socks_proxy_looks_the_name_up(serve):
    site, names = serve({"/robots.txt": FORBIDDING, "/": page("/private", "/a")}), set()

    def relay(source, sink):
        with suppress(OSError):
            while chunk := source.recv(65536):
                sink.sendall(chunk)
            sink.shutdown(socket.SHUT_WR)

    class Socks5(socketserver.BaseRequestHandler):
        def handle(self):
            self.request.recv(300)
            self.request.sendall(b"\5\0")
            names.add(self.request.recv(300)[5:-2])
            with socket.create_connection((site.host, site.port)) as onward:
                self.request.sendall(b"\5\0\0\1" + bytes(6))
                threading.Thread(target=relay, args=(onward, self.request), daemon=True).start()
                relay(self.request, onward)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Socks5) as proxy:
        threading.Thread(target=proxy.serve_forever, args=(0.01,), daemon=True).start()
        await run("http://shop.test/", proxy=f"socks5://127.0.0.1:{proxy.server_address[1]}")
        proxy.shutdown()
    assert [hit.path for hit in site.hits] == ["/robots.txt", "/", "/a"]
    assert names == {b"shop.test"}


async def test_the_client_keeps_the_pace_through_redirects_and_retries(serve):
    site = serve(
        {
            "/old": moved("/new"),
            "/new": [answer(status=503), page(title="new")],
            "/lost": answer(status=404),
        }
    )
    async with Crawler(**QUICK | {"delay": 0.03}) as client:
        pages = await asyncio.gather(
            *(client.fetch(site.url(path)) for path in ["/old", "/lost", *numbered(5)])
        )
        posted = await client.fetch(site.url("/api"), json=[1])
    assert pages[0].title == "new"
    assert pages[0].redirects == (site.url("/old"),)
    assert pages[1].status == 404
    assert posted.status == 200
    assert json.loads(site.on("/api")[0].body) == [1]
    assert site.counts["/robots.txt"] == 1
    assert least_gap(site.hits) >= 0.03


async def test_the_clients_refusals_are_named_and_explained(serve):
    site = serve(
        {"/robots.txt": FORBIDDING, "/hop": moved("/private/a"), "/reset": Answer(reset=True)}
    )
    down, inner = serve({"/robots.txt": answer(status=503)}), serve()
    site.routes["/inward"] = moved(inner.url())
    async with Crawler(**QUICK, retries=1) as client:
        with pytest.raises(Disallowed, match="Disallow: /private") as refusal:
            await client.fetch(site.url("/hop"))
        with pytest.raises(Refused, match="HTTP 503"):
            await client.fetch(down.url())
        with pytest.raises(Refused, match="private address"):
            await client.fetch(site.url("/inward"))
        with pytest.raises(FetchError, match="connection lost"):
            await client.fetch(site.url("/reset"))
    assert refusal.value.explanation.rule.line == 2
    assert "/private/a" not in site.pages
    assert down.pages == []
    assert inner.hits == []


async def test_fetch_in_a_handler_cannot_deadlock_or_time_out_on_the_pace(serve, state):
    site = serve({"/": page(*numbered(4))})
    job = Crawler(
        site.url(), **QUICK | {"delay": 0.05}, concurrency=1, handler_seconds=0.2, **state
    )

    @job.on("/p*")
    async def handle(each):
        parts = [await job.fetch(f"{each.url}/{part}") for part in range(6)]
        each.emit({"parts": len(parts)})

    assert (await job.crawl()).records == 4
    assert least_gap(site.hits) >= 0.05


async def test_a_fetch_that_is_given_up_frees_its_turn(serve, adapter):
    site = serve({"/slow": page(after=30)})
    async with Crawler(**QUICK) as client:
        for result in await asyncio.gather(
            *(asyncio.wait_for(client.fetch(site.url("/slow")), 0.3) for _ in range(3)),
            return_exceptions=True,
        ):
            assert isinstance(result, TimeoutError)
        assert (await client.fetch(site.url())).status == 200


@pytest.mark.parametrize("enctype", ["", "multipart/form-data"])
async def test_a_form_goes_where_its_button_says_in_its_pages_encoding(web, enctype):
    buttons = "<button name=a>a</button><button name=b formaction=/b formmethod=post>b</button>"
    no_rules(web)
    markup = f"<form enctype='{enctype}'>{buttons}</form>"
    web.get(f"{SHOP}/", body=markup, content_type="text/html; charset=windows-1252")
    web.post(f"{SHOP}/b")
    async with Crawler(**QUICK) as client:
        await client.fetch((await client.fetch(SHOP)).form({"q": "çay", "b": 1}))
    [posted] = sent(web, f"{SHOP}/b", "POST")
    assert (b"\r\n\xe7ay\r\n" if enctype else b"b=1&q=%E7ay") in posted["data"]
    assert posted["headers"]["Origin"] == SHOP


async def test_a_proxys_refusal_is_not_taken_for_the_sites_answer(serve):
    proxy = serve({"*": answer(status=407)})
    summary = await run("http://shop.test/", proxy=f"http://{proxy.host}:{proxy.port}", retries=0)
    assert proxy.pages == ["http://shop.test/robots.txt"]
    assert "proxy refused" in str(summary)


async def test_an_unasked_answer_on_a_kept_connection_is_not_taken_for_the_next(adapter):
    async def echo(reader, writer):
        with suppress(asyncio.IncompleteReadError, ConnectionError), closing(writer):
            while path := (await reader.readuntil(b"\r\n\r\n")).split()[1]:
                for body in (path, b"stray"):
                    writer.write(
                        b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%s" % (len(body), body)
                    )
                    await asyncio.sleep(0.01)

    async with (
        await asyncio.start_server(echo, "127.0.0.1") as server,
        Crawler(delay=0.2) as client,
    ):
        origin = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"
        assert [(await client.fetch(origin + path)).text for path in numbered(3)] == numbered(3)
