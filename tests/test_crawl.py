"""The main job, through the Python interface and over both stores."""

import asyncio
import gzip
import threading

import pytest

from crawler import Crawler, crawl

from commands import QUICK, run
from web import answer, html, moved, numbered, page


async def test_every_url_gets_a_fate(serve, state, folder):
    links = [
        "/a",
        "/old",
        "/private",
        "/missing",
        "/skip.zip",
        "https://elsewhere.example/",
        "mailto:a@b.example",
    ]
    site = serve({"/": page(*links), "/old": moved("/new"), "/missing": answer(status=404)})
    site.routes["/robots.txt"] = answer("User-agent: *\nDisallow: /private")
    summary = await run(site.url(), exclude="*.zip", output=folder.path / "pages.jsonl", **state)
    assert summary.fates == {
        "done": {"": 3},
        "redirected": {"": 1},
        "refused": {"robots.txt": 1},
        "failed": {"HTTP 404": 1},
        "skipped": {"scope.exclude": 1, "other host": 1},
    }
    assert summary.complete
    new = next(record for record in folder.records() if record["url"] == site.url("/new"))
    assert new["status"] == 200
    assert new["title"] == "page"
    assert new["depth"] == 1
    assert new["referrer"] == site.url()


async def test_a_finished_job_asks_for_nothing_and_fresh_starts_over(serve, state):
    site = serve({"/": page("/a")})
    job = Crawler(site.url(), **QUICK, **state)
    await job.crawl()
    assert "already finished" in str(await job.crawl())
    assert site.pages == ["/", "/a"]
    assert (await job.crawl(fresh=True)).records == 2
    assert site.pages == ["/", "/a", "/", "/a"]


async def test_links_are_read_as_a_browser_reads_them(serve):
    markup = """<meta http-equiv=refresh content="5; url=/refresh"><base href="/base/">
        <a href="rel">a</a>
        <map><area href="/area"></map><iframe src="/iframe"></iframe>
        <a href="/q?ş=ğ">b</a><a href="/bare?">c</a>
        <a href="/frames">d</a><a href="/%7euser">e</a><a href="/~user">f</a>
        <!-- <a href="/comment"> -->"""
    site = serve({"/": html(markup.encode("cp1254"), kind="text/html; charset=windows-1254")})
    site.routes["/frames"] = html("<frameset><frame src='/frame'></frameset>")
    await run(site.url())
    wanted = [
        "/",
        "/refresh",
        "/base/rel",
        "/area",
        "/iframe",
        "/q?%FE=%F0",
        "/bare?",
        "/frames",
        "/frame",
        "/%7euser",
    ]
    assert sorted(site.pages) == sorted(wanted)


async def test_a_query_link_is_resolved_against_each_page(serve):
    site = serve({"/": page("/a", "/b"), "/a": page("?page=2"), "/b": page("?page=2")})
    await run(site.url())
    assert sorted(site.pages) == ["/", "/a", "/a?page=2", "/b", "/b?page=2"]


async def test_raw_bytes_in_a_location_are_sent_back_as_they_came(serve):
    site = serve({"/": moved("/caf\xe9")})
    await run(site.url())
    assert site.pages == ["/", "/caf%E9"]


async def test_depth_is_the_shortest_way_though_the_short_page_is_slow(serve, state, folder):
    routes = {
        "/": page("/slow", "/1"),
        "/slow": page("/x", after=0.3),
        "/1": page("/2"),
        "/2": page("/x"),
    }
    site = serve(routes | {"/x": page("/y"), "/y": page("/z")})
    await run(site.url(), depth=3, per_host=8, output=folder.path / "pages.jsonl", **state)
    depths = {record["url"]: record["depth"] for record in folder.records()}
    assert depths[site.url("/x")] == 2
    assert depths[site.url("/y")] == 3
    assert "/z" not in site.pages


async def test_a_shorter_way_found_late_on_another_host_reaches_descendants(serve, state):
    site = serve(
        {"/": page("/1"), "/1": page("/2"), "/2": page("/x"), "/x": page("/y"), "/y": page("/z")}
    )
    site.routes["/z"] = page("/beyond")
    late = serve({"/": page(site.url("/x"), after=0.7)})
    await run(site.url(), late.url(), depth=3, **state)
    assert sorted(site.pages) == ["/", "/1", "/2", "/x", "/y", "/z"]


async def test_page_limits_count_the_whole_job_and_can_be_raised(serve, state):
    one, two = serve({"/": page(*numbered(30))}), serve({"/": page(*numbered(30))})
    summary = await run(one.url(), two.url(), pages_per_host=4, per_host=8, **state)
    assert len(one.pages) == 4
    assert len(two.pages) == 4
    assert summary.complete
    summary = await run(one.url(), two.url(), pages=21, per_host=8, **state)
    assert len(one.pages + two.pages) == 21
    assert summary.ending == "limits.pages"


async def test_a_long_listing_is_no_trap(serve):
    site = serve({f"/?page={n}": page(f"?page={n + 1}") for n in range(600)})
    assert (await run(site.url("/?page=0"))).pages == 601


async def test_ignored_parameters_make_no_new_url_but_are_sent(serve):
    site = serve({"/": page("/a?id=1&SID=x", "/a?id=1&sid=y", "/a?utm_source=z&id=1", "/a?id=2")})
    await run(site.url(), ignore_params=["sid", "utm_*"])
    assert site.pages == ["/", "/a?id=1&SID=x", "/a?id=2"]


async def test_a_large_file_is_not_downloaded_unasked(serve):
    site = serve({"/": page("/film"), "/film": answer(bytes(3_000_000), kind="video/mp4")})
    bodies = {each.url: len(each.body) async for each in crawl(site.url(), **QUICK)}
    assert bodies[site.url("/film")] == 0


async def test_cookies_are_kept_per_site_and_across_runs(serve, state):
    site = serve(
        {
            "/": page(
                "/a", "/b", Set_Cookie=["own=1", "wide=2; Domain=shop.co.uk", "all=3; Domain=co.uk"]
            )
        }
    )
    names = ("shop.co.uk", "www.shop.co.uk", "other.co.uk")
    site.routes["/a"] = page(site.url("/www", names[1]), site.url("/other", names[2]))
    settings = {"resolve": dict.fromkeys(names, site.host), "hosts": names, **state}
    await run(site.url(host=names[0]), pages=1, **settings)
    await run(site.url(host=names[0]), **settings)
    assert "own=1" in site.on("/b")[0].headers["Cookie"]
    assert "wide=2" in site.on("/www")[0].headers["Cookie"]
    assert "own=1" not in site.on("/www")[0].headers["Cookie"]
    assert site.on("/other")[0].headers["Cookie"] is None


async def test_sitemaps_come_from_robots_or_the_usual_place_or_a_seed(serve, state):
    def listing(site, *paths):
        return (
            "<urlset>"
            + "".join(f"<url><loc>{site.url(path)}</loc></url>" for path in paths)
            + "</urlset>"
        )

    named, usual, seeded = serve(), serve(), serve()
    named.routes["/robots.txt"] = answer(
        f"User-agent: *\nDisallow: /no\nSitemap: {named.url('/map')}\nSitemap: /no.xml"
    )
    named.routes["/map"] = answer(
        gzip.compress(listing(named, "/a", "/no").encode()), kind="text/html"
    )
    usual.routes["/sitemap.xml"] = answer(listing(usual, "/b"), kind="text/xml")
    seeded.routes["/feed"] = answer(listing(seeded, "/c"), kind="application/xml")
    seeded.routes["/sitemap.xml"] = answer(status=404)
    summary = await run(named.url(), usual.url(), seeded.url("/feed"), sitemaps=True, **state)
    assert sorted(named.pages) == ["/", "/a", "/map"]
    assert sorted(usual.pages) == ["/", "/b", "/sitemap.xml"]
    assert "/c" in seeded.pages
    assert summary.records == 5


async def test_a_refused_purpose_gives_no_record_and_keeps_the_reason(serve, folder):
    site = serve(
        {"/": page("/blog/a", "/header", "/fine"), "/header": page(Content_Signal="ai-train=no")}
    )
    site.routes["/robots.txt"] = answer("User-agent: *\nAllow: /\nContent-Usage: /blog/ train-ai=n")
    site.routes["/fine"] = page(X_Robots_Tag="noarchive", Content_Signal="search=yes")
    summary = await run(site.url(), purpose="ai-train", output=folder.path / "pages.jsonl")
    assert summary.fates["withheld"] == {"purpose refused": 2}
    said = {record["url"]: (record["directives"], record["usage"]) for record in folder.records()}
    assert said == {site.url(): ([], {}), site.url("/fine"): (["noarchive"], {"search": True})}


async def test_leaving_the_loop_stops_the_crawl_and_leaves_nothing(serve, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    site = serve({"/": page(*numbered(500))})
    async for each in crawl(site.url(), **QUICK):
        if each.url.endswith("/p3"):
            break
    async with asyncio.timeout(20):
        while len(asyncio.all_tasks()) > 1 or any(
            t.name.startswith("crawler") for t in threading.enumerate()
        ):
            await asyncio.sleep(0.01)
    assert len(site.pages) < 100
    assert not list(tmp_path.iterdir())


async def test_a_slow_consumer_holds_the_crawl_back(serve):
    site = serve({"/": page(*numbered(500))})
    pages = crawl(site.url(), **QUICK, per_host=8)
    await anext(pages)
    await anext(pages)
    await asyncio.sleep(0.5)
    assert len(site.pages) < 50
    await pages.aclose()


def test_run_works_twice_in_a_script(serve):
    job = Crawler(serve({"/": page("/a")}).url(), **QUICK)
    assert job.run().pages == 2
    assert job.run().pages == 2


async def test_run_works_inside_a_running_loop(serve):
    assert Crawler(serve({"/": page("/a")}).url(), **QUICK).run().pages == 2


@pytest.mark.parametrize("status", [404, 500])
async def test_a_job_that_got_no_page_is_incomplete(serve, status):
    assert not (await run(serve({"/": answer(status=status)}).url())).complete


async def test_a_sitemap_seed_may_be_served_as_html(serve):
    site = serve({"/sitemap.html": page("/b")})
    site.routes["/sitemap.php"] = html(f"<urlset><url><loc>{site.url('/a')}</loc></url></urlset>")
    await run(site.url("/sitemap.php"), site.url("/sitemap.html"))
    assert sorted(site.pages) == ["/a", "/b", "/sitemap.html", "/sitemap.php"]
