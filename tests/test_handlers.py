"""Handlers, routes and hooks, in real crawls."""

import asyncio
import dataclasses
import re
import time

import msgspec
import pydantic
import pytest

from crawler import Crawler, Retry

from commands import QUICK
from web import answer, data, html, least_gap, moved, numbered, page


@pytest.fixture
def make(folder):
    def crawler_for(*seeds, **settings):
        return Crawler(*seeds, **QUICK | {"output": folder.path / "pages.jsonl"} | settings)

    return crawler_for


async def test_a_page_goes_to_the_first_handler_that_matches(serve, make, folder):
    site = serve(
        {
            "/": page("/products/1", "/about", "/x.php?id=7", "/products/lost"),
            "/products/lost": answer(status=404),
        }
    )
    job = make(site.url())
    for name, pattern in {
        "product": "/products/*",
        "regex": re.compile(r"id=\d"),
        "late": "/products/1",
    }.items():
        job.on(pattern)(lambda each, name=name: each.emit({"url": each.url, "by": name}))
    await job.crawl()
    handled = {record["url"]: record["by"] for record in folder.records()}
    assert handled == {site.url("/products/1"): "product", site.url("/x.php?id=7"): "regex"}


async def test_a_handler_may_ask_for_other_statuses(serve, make, folder):
    job = make(serve({"/": answer("gone", status=410)}).url())
    job.on(statuses=[410])(lambda each: each.emit({"said": each.text}))
    assert (await job.crawl()).complete
    assert folder.records() == [{"said": "gone"}]


async def test_records_may_be_dataclasses_and_models(serve, make, folder):
    @dataclasses.dataclass
    class Plain:
        n: int

    class Struct(msgspec.Struct):
        n: int

    class Model(pydantic.BaseModel):
        n: int

    job = make(serve().url())

    @job.on()
    async def handle(each):
        for record in ({"n": 0}, Plain(1), Struct(2), Model(n=3)):
            each.emit(record)

    await job.crawl()
    assert folder.records() == [{"n": n} for n in range(4)]


async def test_routes_data_and_priority_survive_a_resume(serve, make, folder, state):
    site = serve(
        {
            "/": html("<a class=low href=/low>l</a><a href=/unwanted>u</a>"),
            "/high": moved("/higher"),
        }
    )

    def job(**settings):
        made = make(site.url(), follow_links=False, **state, **settings)

        @made.on("/")
        async def start(each):
            each.follow(select="a.low", route="item", data={"rank": "low"})
            each.follow("/high", route="item", data={"rank": "high"}, priority=5)

        made.route("item")(lambda each: each.emit({**each.data, "via": each.redirects}))
        return made

    await job(pages=1).crawl()
    await job().crawl()
    assert site.pages[:2] == ["/", "/high"]
    assert sorted(site.pages[2:]) == ["/higher", "/low"]
    assert sorted(folder.records(), key=str) == [
        {"rank": "high", "via": [site.url("/high")]},
        {"rank": "low", "via": []},
    ]


async def test_a_route_reaches_a_url_that_was_also_found_by_itself(serve, make, folder):
    site = serve({"/": page("/item", "/list"), "/list": page("/item")})
    job = make(site.url())
    job.on("/list")(lambda each: each.follow(select="a", route="item"))
    job.route("item")(lambda each: each.emit({"url": each.url}))
    await job.crawl()
    assert folder.urls() == [site.url("/item")]


async def test_a_handler_that_raises_or_hangs_fails_its_own_page_alone(serve, make, folder, state):
    site = serve(
        {"/": page("/raises", "/hangs", "/blocks", "/exits", "/fine"), "/raises": page("/linked")}
    )
    job, failures = make(site.url(), handler_seconds=0.3, **state), {}
    job.on_error(lambda failure: failures.update({failure.url: failure}))
    job.on("/blocks")(lambda each: (each.emit({"url": each.url}), time.sleep(1)))

    @job.on()
    async def handle(each):
        each.emit({"url": each.url})
        if each.url.endswith("raises"):
            each.follow("/followed")
            raise KeyError("price")
        if each.url.endswith("exits"):
            raise SystemExit(1)
        await asyncio.sleep(30 if each.url.endswith("hangs") else 0)

    summary = await job.crawl()
    assert folder.urls() == [site.url(), site.url("/fine")]
    assert not {"/followed", "/linked"} & set(site.pages)
    assert not summary.complete
    assert summary.fates["failed"] == {"handler failed": 4}
    assert 'raise KeyError("price")' in failures[site.url("/raises")].reason
    assert isinstance(failures[site.url("/raises")].error, KeyError)
    assert "limits.handler_seconds" in failures[site.url("/hangs")].reason


async def test_a_handler_can_ask_for_a_retry(serve, make, folder):
    site = serve(
        {"/": [page(title="busy"), page("/never", title="ready")], "/never": page(title="busy")}
    )
    job = make(site.url(), retries=2, delay=0.03)

    @job.on()
    async def handle(each):
        each.emit({"title": each.title})
        if each.title == "busy":
            raise Retry("not ready")

    summary = await job.crawl()
    assert folder.records() == [{"title": "ready"}]
    assert summary.fates["failed"] == {"retries used up": 1}
    assert site.counts["/never"] == 3
    assert least_gap(site.hits) >= 0.03


async def test_a_handler_can_stop_the_crawl_and_keeps_its_record(serve, make, folder, state):
    site = serve({"/": page(*numbered(50))})
    job = make(site.url(), delay=0.01, **state)

    @job.on()
    async def handle(each):
        each.emit({"url": each.url})
        if each.url.endswith("/p2"):
            job.stop("enough")

    assert (await job.crawl()).ending == "enough"
    assert site.url("/p2") in folder.urls()
    assert len(site.pages) < 10
    await job.crawl()
    assert len(folder.urls()) == 51


async def test_a_start_hook_can_fetch_and_add(serve, make, folder):
    site = serve({"/index": data(["/a", "/b"])})
    job = make()

    @job.on_start
    async def begin():
        for path in (await job.fetch(site.url("/index"))).json():
            job.add(site.url(path), route="item", data=path)

    job.route("item")(lambda each: each.emit({"path": each.data}))
    await job.crawl()
    assert sorted(record["path"] for record in folder.records()) == ["/a", "/b"]


@pytest.mark.parametrize(
    ("handler", "said"),
    [
        (lambda each: each.follow("/x", route="typo"), "there is no route 'typo'"),
        (lambda each: each.follow("/x", prority=1), "unknown option 'prority'"),
        (lambda each: each.emit({"name": each.css("title")[0]}), "take its .text"),
        (lambda each: each.emit(["a"]), "must be a dict"),
    ],
)
async def test_a_handlers_slip_is_named(serve, make, handler, said):
    job = make(serve().url())
    job.on()(handler)
    assert said in str(await job.crawl())


def test_a_handler_that_yields_is_told_what_to_do():
    def parse(each):
        yield {}

    with pytest.raises(TypeError, match=r"page\.emit"):
        Crawler().on()(parse)


async def test_slow_handlers_hold_the_crawl_back(serve, make):
    site, release = serve({"/": page(*numbered(200))}), asyncio.Event()
    job = make(site.url(), concurrency=4, per_host=4)

    @job.on("/p*")
    async def handle(_):
        await release.wait()

    running = asyncio.create_task(job.crawl())
    await asyncio.sleep(0.7)
    assert len(site.pages) <= 9
    release.set()
    assert (await running).pages == 201


HANDLERS = """
import pathlib
from crawler import Crawler
shop = Crawler(token="ShopBot", delay=30)

@shop.on("/p*")
async def product(page):
    if page.url.endswith("p1") and not pathlib.Path("mended").exists():
        raise ValueError("no price")
    page.emit({"url": page.url})
"""


def test_a_job_runs_a_handlers_file_and_retry_queues_its_failures(serve, folder, state):
    site = serve({"/": page(*numbered(3))})
    (folder.path / "shop.py").write_text(HANDLERS)
    first = folder.job(site.url(), handlers="shop.py", **state).run()
    assert first.code == 3
    assert "ValueError: no price" in first.err
    assert (
        site.hits[0].headers["User-Agent"].startswith("ShopBot")
    )  # the file's token, and the job's delay
    assert 'raise ValueError("no price")' in folder.run("why", "job.toml", site.url("/p1")).out
    (folder.path / "mended").touch()
    assert "Queued 1 failed URL" in folder.run("retry", "job.toml").err
    assert folder.run().code == 0
    assert folder.urls() == [site.url(path) for path in numbered(3)]


@pytest.mark.parametrize(
    ("source", "said"),
    [("\nimport nothing_such", "line 2"), ("def (", "SyntaxError"), ("", "one Crawler")],
)
def test_a_bad_handlers_file_is_a_bad_job(folder, source, said):
    (folder.path / "shop.py").write_text(source)
    ending = folder.job("http://127.0.0.1:9/", handlers="shop.py").run()
    assert ending.code == 2
    assert said in ending.err
    assert "Traceback" not in ending.err


def test_a_start_hook_that_raises_ends_the_run_and_shows_no_secret(serve, folder):
    (folder.path / "a.py").write_text(
        "import crawler\nc = crawler.Crawler()\nc.on_start(lambda: int('oo' + 'long'))"
    )
    ending = folder.job((site := serve()).url(), handlers="a.py", secrets=["oolong"]).run()
    assert ending.code == 1
    assert "oolong" not in ending.err
    assert site.hits == []
    assert ending.err.endswith(
        "a start hook failed: ValueError: invalid literal for int() with base 10: '[secret]'\n"
    )
