"""A hostile web, and kills at random moments. CHAOS_SEEDS and CHAOS_KILLS make these longer."""

import gzip
import itertools
import os
import random
import socket
import threading
import time
import zlib

import brotli
import pytest

from crawler import Crawler, crawl
from crawler.fetch.decoding import zstd

from commands import QUICK
from web import Answer, answer, html, least_gap, moved, numbered, page

SEEDS = range(int(os.environ.get("CHAOS_SEEDS", "2")))
KILLS = int(os.environ.get("CHAOS_KILLS", "15"))
BODY = b"<title>whole</title>" + random.Random(0).randbytes(2000).hex().encode()
HEAD = b"HTTP/1.1 200 OK\r\nContent-Type: text/html\r\n"


def encoded(body, names):
    return html(body, Content_Encoding=names)


def raw(*chunks):
    return Answer(raw=chunks)


def endless(start, piece):
    return lambda _: Answer(raw=itertools.chain([start], itertools.repeat(piece, 50_000)))


SOUND = {
    "gzip": encoded(gzip.compress(BODY), "gzip"),
    "x-gzip": encoded(gzip.compress(BODY), "X-Gzip"),
    "gzip-members": encoded(gzip.compress(BODY[:9]) + gzip.compress(BODY[9:]), "gzip"),
    "gzip-tail": encoded(gzip.compress(BODY) + b"\0\0\n", "gzip"),
    "deflate": encoded(zlib.compress(BODY), "deflate"),
    "raw-deflate": encoded(zlib.compress(BODY, wbits=-15), "deflate"),
    "brotli": encoded(brotli.compress(BODY), "br"),
    "zstd": encoded(zstd.compress(BODY[:9]) + zstd.compress(BODY[9:]), "zstd"),
    "stacked": encoded(brotli.compress(gzip.compress(BODY)), "gzip, br"),
    "no-such-encoding": encoded(BODY, "utf-8"),
    "until-close": raw(HEAD, b"\r\n", BODY),
    "early-hints": raw(b"HTTP/1.1 103 Early Hints\r\n\r\n", HEAD, b"\r\n", BODY),
}
BROKEN = {  # each with the kind of its failure
    "reset": (Answer(reset=True), "connection lost"),
    "silence": (raw(), "connection lost"),
    "not-http": (raw(b"\x1b[2J\xff\xfe nonsense\r\n\r\n"), "bad response"),
    "half-body": (raw(HEAD, b"Content-Length: 5000\r\n\r\n<title>"), "cut body"),
    "bad-length": (raw(HEAD, b"Content-Length: -1x\r\n\r\n"), "bad response"),
    "two-lengths": (raw(HEAD, b"Content-Length: 1\r\nContent-Length: 2\r\n\r\nab"), "bad response"),
    "no-last-chunk": (raw(HEAD, b"Transfer-Encoding: chunked\r\n\r\n2\r\nab\r\n"), "cut body"),
    "bad-chunk": (raw(HEAD + b"Transfer-Encoding: chunked\r\n\r\nzz\r\nab\r\n"), "bad response"),
    "endless-headers": (endless(HEAD, b"X-More: yes\r\n"), "bad response"),
    "endless-header": (endless(HEAD + b"X-More: ", b"y" * 1000), "bad response"),
    "endless-body": (endless(HEAD + b"\r\n", b" " * 10_000), "too large"),
    "hang": (page(after=30), "timeout"),
    "bad-redirect": (moved("ftp://example.com/"), "bad redirect"),
    "loop": (moved("/loop"), "redirect loop"),
}
for name, compress in {"gzip": gzip.compress, "br": brotli.compress, "zstd": zstd.compress}.items():
    BROKEN[f"cut-{name}"] = (encoded(compress(BODY)[:-20], name), "cut body")
    BROKEN[f"bad-{name}"] = (encoded(b"\xff" * 100, name), "bad encoding")
    BROKEN[f"{name}-bomb"] = (encoded(compress(bytes(4_000_000)), name), "too large")


async def test_every_sound_encoding_gives_the_whole_body(serve):
    site = serve({f"/{name}": reply for name, reply in SOUND.items()})
    bodies = {
        each.url: each.body
        async for each in crawl([site.url(f"/{name}") for name in SOUND], **QUICK)
    }
    assert bodies == {site.url(f"/{name}"): BODY for name in SOUND}


@pytest.mark.parametrize("seed", SEEDS)
async def test_each_fault_costs_one_url_and_has_a_readable_reason(serve, seed):
    chance, sites = random.Random(seed), [serve() for _ in range(6)]
    links, wanted, failures = {site: numbered(25) for site in sites}, {}, []
    for name, (reply, kind) in BROKEN.items():
        site = chance.choice(sites)
        site.routes[f"/{name}"], wanted[site.url(f"/{name}")] = reply, kind
        links[site].insert(chance.randrange(25), f"/{name}")
    for site in sites:
        site.routes["/"] = page(*links[site])
        site.routes[f"/p{chance.randrange(25)}"] = [
            chance.choice([Answer(reset=True), answer(status=502)]),
            page(),
        ]
    settings = {"timeout": 2, "retries": 1, "body_bytes": 2_000_000, "delay": 0.01}
    job = Crawler([site.url() for site in sites], **QUICK | settings)
    job.on_error(failures.append)
    summary = await job.crawl()
    assert {failure.url: failure.kind for failure in failures} == wanted
    assert all(failure.reason.isprintable() and len(failure.reason) < 300 for failure in failures)
    assert summary.pages == 6 * 26
    assert summary.complete
    assert min(least_gap(site.hits) for site in sites) >= 0.01


async def test_bad_hosts_cost_themselves_alone(serve, monkeypatch):
    good, release = serve({"/": page(*numbered(20))}), threading.Event()
    greedy = serve({"/robots.txt": answer("User-agent: *\nCrawl-delay: 1e300")})
    pausing = serve({"/": answer(status=429, Retry_After="9" * 400)})

    def look_up(name, *_):
        if name == "good.test":
            return [(0, 0, 0, "", (good.host, 0))]
        release.wait(30 if name.startswith("hanging") else 0)
        raise socket.gaierror(socket.EAI_NONAME, "Name or service not known")

    monkeypatch.setattr(socket, "getaddrinfo", look_up)
    names = [f"hanging{number}.test" for number in range(40)] + ["dead.test", "good.test"]
    seeds = [*(good.url(host=name) for name in names), greedy.url(), pausing.url()]
    summary = await Crawler(seeds, **QUICK | {"timeout": 1, "retries": 0}).crawl()
    release.set()
    assert summary.pages == 21
    assert summary.count("held") == 41
    assert greedy.pages == []
    assert pausing.pages == ["/"]
    assert "a run waits 10 min at most" in summary.left[0][2]


async def test_monstrous_pages_are_survived(serve):
    many = "".join(f'<a href="//o.test/{number}">' for number in range(150_000))
    site = serve(
        {
            "/": page("/many", "/deep", "/fine"),
            "/many": html(many),
            "/deep": html("<div>" * 100_000 + "<a href=x>"),
        }
    )
    summary = await Crawler(site.url(), **QUICK).crawl()
    assert summary.fates == {
        "done": {"": 4, "too many links": 1},
        "skipped": {"other host": 100_000},
    }


async def test_a_trap_meets_the_page_budget(serve):
    calendar = serve({"*": lambda hit: page(f"?month={len(calendar.hits)}")})
    summary = await Crawler(calendar.url(), pages_per_host=50, **QUICK).crawl()
    assert len(calendar.pages) == 50
    assert summary.complete


@pytest.mark.timeout(60 + 5 * KILLS)
def test_kills_at_random_moments_lose_nothing_and_keep_the_pace(serve, folder):
    chance, size, delay = random.Random(7), 12 * KILLS, 0.03
    sites = [serve({"/robots.txt": answer("User-agent: *\nDisallow: /private")}) for _ in range(3)]
    for site, onward in zip(sites, sites[1:] + sites[:1], strict=True):
        for number in range(
            size
        ):  # each page is linked from one other alone, so a lost page loses its subtree
            children = [
                onward.url(f"/{child}")
                for child in (2 * number + 1, 2 * number + 2)
                if child < size
            ]
            site.routes[f"/{number}"] = page(*children, f"/private/{number}", title=str(number))
    seeds, politeness = [site.url("/0") for site in sites], {"delay": delay}
    folder.job(*seeds, politeness=politeness)
    for _ in range(KILLS):
        process, before = folder.start(), len(sites[0].hits)
        if chance.random() < 0.8:  # the others fall in start-up and recovery
            process.until(lambda before=before: len(sites[0].hits) > before)
        time.sleep(chance.uniform(0, 0.35))
        assert process.running
        process.kill()
    assert folder.run().code == 0
    assert not [path for site in sites for path in site.pages if "private" in path]
    assert min(least_gap(site.hits) for site in sites) >= delay
    folder.job(*seeds, file="unbroken.toml", output={"path": "unbroken.jsonl"}).run(
        "run", "unbroken.toml"
    )
    killed, unbroken = (
        sorted(str(record | {"fetched_at": None}) for record in folder.records(name))
        for name in ("pages.jsonl", "unbroken.jsonl")
    )
    assert killed == unbroken
    assert len(killed) == 3 * size
