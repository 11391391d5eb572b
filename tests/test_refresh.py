"""Coming back to a job: --refresh, --replay, and a job file that has changed."""

import json
import re

import pytest

from crawler import Crawler, JobError

from commands import QUICK, run
from web import answer, html, moved, numbered, page


def cached(reply, validator="ETag", value='"1"'):
    asked = {"ETag": "If-None-Match", "Last-Modified": "If-Modified-Since"}[validator]
    reply.headers[validator] = value
    return lambda hit: answer(status=304) if hit.headers[asked] == value else reply


def test_a_refresh_tells_changes_apart_and_the_output_holds_the_site_as_it_is(serve, folder, state):
    site = serve(
        {"/": cached(page("/dated", "/same", "/changed", "/gone", "/down", "/moved", "/closed"))}
    )
    site.routes["/dated"] = cached(page(), "Last-Modified", "Mon, 01 Jan 2024 00:00:00 GMT")
    folder.job(site.url(), **state).run()
    site.routes |= {
        "/changed": page("/new", title="2"),
        "/gone": answer(status=410),
        "/down": answer(status=500),
    }
    site.routes |= {
        "/moved": moved("/same"),
        "/robots.txt": answer("User-agent: *\nDisallow: /closed"),
    }
    assert "1 new, 1 changed, 3 unchanged, 3 gone" in folder.run("run", "job.toml", "--refresh").err
    assert folder.urls() == sorted(
        map(site.url, ["/", "/dated", "/same", "/changed", "/new", "/down"])
    )
    assert (
        next(each["title"] for each in folder.records() if each["url"] == site.url("/changed"))
        == "2"
    )
    assert site.on("/dated")[1].headers["If-Modified-Since"]
    assert site.counts["/closed"] == 1
    changes = map(
        json.loads, folder.run("export", "job.toml", "--changes", "-o", "-").out.splitlines()
    )
    assert {each["url"].rpartition("/")[2]: each["change"] for each in changes} == {
        **{"new": "new", "changed": "changed"},
        **dict.fromkeys(["gone", "moved", "closed"], "gone"),
    }


def test_a_killed_refresh_goes_on(serve, folder):
    site = serve({"/": page(*numbered(60))})
    folder.job(site.url()).run()
    site.routes["*"] = page(title="2")
    folder.start("run", "job.toml", "--refresh", "--delay", "0.02").until(
        lambda: len(site.pages) > 100
    ).kill()
    assert "60 changed" in folder.run("run", "job.toml", "--refresh").err
    assert sorted(each["title"] for each in folder.records()) == ["2"] * 60 + ["page"]
    assert len(site.pages) < 140


async def test_a_refresh_passes_on_a_listings_new_data(serve, folder, state):
    site = serve({"/": page(title="5"), "/item": cached(page())})
    job = Crawler(site.url(), **QUICK, **state, output=folder.path / "pages.jsonl")
    job.on("/")(lambda each: each.follow("/item", route="item", data=each.title))
    job.route("item")(lambda each: each.emit({"price": each.data}))
    await job.crawl()
    site.routes["/"] = page(title="6")
    assert (await job.crawl(refresh=True)).changes == {
        "new": 0,
        "changed": 1,
        "unchanged": 0,
        "gone": 0,
    }
    assert folder.records() == [{"price": "6"}]


async def test_a_refresh_repeats_only_the_posts_that_may_be_repeated(serve, state):
    site = serve()
    job = Crawler(site.url(), **QUICK, **state)
    job.add(site.url("/order"), form={"n": 1})
    job.add(site.url("/search"), form={"n": 1}, repeatable=True)
    await job.crawl()
    await job.crawl(refresh=True)
    assert site.counts["/order"] == 1
    assert site.counts["/search"] == 2


async def test_a_cookie_bounce_works_on_every_refresh(serve, state):
    site = serve({"/set": moved("/")})
    site.routes["/"] = lambda _: page() if site.hits[-2].path == "/set" else moved("/set")
    job = Crawler(site.url(), **QUICK, **state)
    assert [(await job.crawl(refresh=True)).fates.get("failed") for _ in range(4)] == [None] * 4


def test_a_replay_runs_changed_fields_with_no_request(serve, folder, state):
    site = serve({"/": page("/a", "/old", "/private", title="home"), "/old": moved("/b")})
    site.routes["/robots.txt"] = answer("User-agent: *\nDisallow: /private\nCrawl-delay: 0.05")
    folder.job(site.url(), output={"warc": "pages.warc.gz"}, **state).run()
    asked, before = len(site.hits), folder.records()
    for field in ("first", "second"):
        folder.job(
            site.url(),
            output={"warc": "pages.warc.gz"},
            extract=[{"fields": {field: "title"}}],
            **state,
        )
        assert folder.run("run", "job.toml", "--replay", "--delay", "60").code == 0
        assert sorted(each[field] for each in folder.records("replay-pages.jsonl")) == [
            "home",
            "page",
            "page",
        ]
    assert len(site.hits) == asked
    assert folder.records() == before


@pytest.mark.parametrize(
    "quota",
    [
        {"RateLimit": '"day";r=0;t=86400'},
        {"RateLimit-Remaining": "0", "RateLimit-Reset": "86400"},
        {"X-RateLimit-Remaining": "0", "X-RateLimit-Reset": "86400"},
    ],
)
async def test_a_replay_is_not_held_by_a_quota_in_the_archive(serve, tmp_path, quota):
    site = serve({"/": page("/last"), "/last": page()})
    site.routes["/last"].headers.update(quota)
    await run(site.url(), warc=tmp_path / "a.warc", state=tmp_path / "a.state")

    backwards = Crawler(site.url("/last"))

    @backwards.on("/last")
    async def go_home(each):
        each.follow("/")

    replayed = await backwards.crawl(replay=tmp_path / "a.warc")
    assert replayed.complete
    assert replayed.pages == 2


async def test_a_replay_serves_a_handlers_posts_and_fetches_and_spares_the_real_output(
    serve, folder
):
    site = serve({"/api": lambda hit: answer(hit.body)})
    job = Crawler(
        site.url(),
        **QUICK,
        state=folder.path / "s",
        output=folder.path / "a.jsonl",
        warc=folder.path / "a.warc",
    )

    @job.on()
    async def handle(each):
        each.emit(
            {"got": [(await job.fetch(site.url("/api"), json=number)).text for number in (1, 2)]}
        )

    await job.crawl()
    asked = len(site.hits)
    assert (await job.crawl(replay=folder.path / "a.warc")).records == 1
    assert folder.records("replay-a.jsonl") == folder.records("a.jsonl") == [{"got": ["1", "2"]}]
    assert len(site.hits) == asked


async def test_new_seeds_and_a_wider_scope_go_on(serve, state):
    other, later = serve(), serve()
    site = serve({"/": page("/docs/a", "/blog", other.url()), "/docs/a": page("/docs/b")})
    await run(site.url(), include="/docs/*", depth=1, **state)
    assert site.pages == ["/", "/docs/a"]
    await run(site.url(), later.url(), hosts=[other.host], **state)
    assert sorted(site.pages) == ["/", "/blog", "/docs/a", "/docs/b"]
    assert other.pages == ["/"]
    assert later.pages == ["/"]


async def test_a_narrower_scope_applies_to_queued_urls(serve, state):
    site = serve({"/": page("/a?sid=1", "/a?sid=2", "/b.zip")})
    dropped = serve({"/": page("/x")})
    await run(site.url(), dropped.url(), pages_per_host=1, **state)
    await run(site.url(), exclude="*.zip", ignore_params="sid", **state)
    assert site.pages == ["/", "/a?sid=1"]
    assert dropped.pages == ["/"]


async def test_a_new_token_is_put_to_the_rules_anew(serve, state):
    site = serve({"/": page("/a"), "/robots.txt": answer("User-agent: OldBot\nDisallow: /a")})
    await run(site.url(), token="OldBot", **state)
    await run(site.url(), token="NewBot", **state)
    assert site.pages == ["/", "/a"]


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("[[extract]]", {"extract": {"fields": {"name": "h1"}}}),
        ("args", {"args": {"since": "2026"}}),
        ("output.copies", {"output": {"copies": False}}),
        ("[markdown]", {"markdown": {"links": False}}),
        ("[markdown]", {"markdown": {"drop": ".share"}}),
    ],
)
async def test_a_change_that_done_pages_would_not_match_is_refused(serve, state, name, change):
    site = serve({"/": page("/a")})
    await run(site.url(), pages=1, **state)
    with pytest.raises(JobError, match=f"{re.escape(name)} has changed.*--fresh"):
        await run(site.url(), **change, **state)
    assert (await run(site.url(), **state)).records == 2


async def test_a_refresh_applies_output_copies_to_pages_that_have_not_changed(serve, state):
    twin = cached(html("<h1>Assam</h1><p>Malty and strong.</p>"))
    site = serve({"/": cached(page("/a", "/b")), "/a": twin, "/b": twin})
    assert (await run(site.url(), **state)).records == 3
    job = Crawler(site.url(), **QUICK, output={"copies": False}, **state)
    assert (await job.crawl(refresh=True)).records == 2


async def test_a_refresh_follows_a_nofollow_page_once_its_owner_says_so(serve, state):
    site = serve({"/": cached(html("<meta name=robots content=nofollow><a href=/a>A</a>"))})
    await run(site.url(), **state)
    assert site.pages == ["/"]
    job = Crawler(site.url(), **QUICK, sites={site.url(): {"nofollow": False}}, **state)
    await job.crawl(refresh=True)
    assert site.pages == ["/", "/", "/a"]


async def test_a_refresh_keeps_to_a_scope_that_narrowed_in_an_earlier_run(serve, state):
    site, dropped = serve({"/": page("/cart/add")}), serve({"/": page("/a")})
    await run(site.url(), dropped.url(), **state)
    job = Crawler(site.url(), **QUICK, exclude="/cart/*", allow_private=True, **state)
    await job.crawl()
    await job.crawl(refresh=True)
    assert site.pages == ["/", "/cart/add", "/"]
    assert dropped.pages == ["/", "/a"]


async def test_a_refresh_reaches_what_handlers_fetched_posted_or_were_given(serve, folder, state):
    site = serve({"/": cached(page()), "/seed": cached(page()), "/search": moved("/results")})

    async def crawl_with(price):
        site.routes["/price"] = site.routes["/results"] = answer(price)
        job = Crawler(site.url(), **QUICK, **state, output=folder.path / "pages.jsonl")
        job.add(site.url("/search"), form={"q": "tea"}, repeatable=True)
        job.add(site.url("/seed"), data=price)

        @job.on("/")
        async def home(each):
            each.emit({"price": (await job.fetch(site.url("/price"))).text})

        job.on()(lambda each: each.emit({"price": each.data or each.text}))
        return await job.crawl(refresh=True)

    await crawl_with("5")
    assert (await crawl_with("6")).changes["changed"] == 3
    assert folder.records() == [{"price": "6"}] * 3


def test_a_refresh_applies_fields_and_handlers_that_changed_since(serve, folder):
    site = serve({"/": cached(page(title="tea"))})
    folder.job(site.url(), extract=[{"fields": {"name": "h2"}}]).run()
    folder.job(site.url(), extract=[{"fields": {"name": "title"}}]).run("retry", "job.toml")
    for _ in range(2):
        assert "extract[1]" not in folder.run("run", "job.toml", "--refresh").err
        assert [each["name"] for each in folder.records()] == ["tea"]
    for number in (1, 2):
        handler = f"lambda page: page.emit({{'n': {number}}})"
        source = f"import crawler\nc = crawler.Crawler()\nc.on()({handler})"
        (folder.path / "a.py").write_text(source)
        folder.job(site.url(), handlers="a.py").run("run", "job.toml", "--refresh")
        assert folder.records() == [{"n": number}]


async def test_a_refresh_restores_a_deleted_download(serve, folder, state):
    site = serve({"/": page("/a.pdf"), "/a.pdf": cached(answer("pdf"))})
    job = Crawler(site.url(), **QUICK, **state, files={"match": "*.pdf", "folder": folder.path})
    await job.crawl()
    (saved := next(folder.path.rglob("*.pdf"))).unlink()
    await job.crawl(refresh=True)
    assert saved.read_text() == "pdf"
