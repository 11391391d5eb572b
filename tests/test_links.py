"""The table of links, links to other hosts, URLs by fate, and the flag for a site's CI."""

import csv
import json

import pytest

from crawler import Crawler, JobError

from commands import QUICK, run
from web import Answer, answer, html, moved, numbered, page, words_for

LINKS = {"links": "links.jsonl"}


def table(file, *columns):
    rows = [json.loads(line) for line in file.read_text("utf-8").splitlines()]
    return [tuple(_short(row[name]) for name in columns) for row in rows]


def _short(value):
    is_url = isinstance(value, str) and value.startswith("http://")
    return "/" + value.split("/", 3)[3] if is_url else value


def sitemap(*urls):
    entries = "".join(f"<url><loc>{url}</loc></url>" for url in urls)
    return answer(f"<urlset>{entries}</urlset>", kind="application/xml")


async def test_every_link_has_its_text_and_its_final_status(serve, tmp_path, state):
    home = """<a href="a#top">First</a><a href=/old>Old</a><a href="#here">up</a>
              <a href=/private>No</a><img src=/i.png alt=Pot><a href=/round>Round</a>"""
    site = serve(
        {
            "/robots.txt": answer("User-agent: *\nDisallow: /private"),
            "/": html(home),
            "/a": html("<a href='./lost?utm_source=a'>Lost</a>"),
            "/old": moved("older", 301),
            "/older": moved("/lost"),
            "/round": moved("/round"),
            "/alone": html("alone"),
            "*": answer(status=404),
        }
    )
    site.routes["/sitemap.xml"] = sitemap(site.url("/alone"), site.url("/lost"))
    file = tmp_path / "links.jsonl"
    await run(site.url(), links=file, sitemaps=True, **state)
    assert sorted(table(file, "from", "to", "text", "kind", "status", "verdict")) == [
        ("/", "/a", "First", "link", 200, "ok"),
        ("/", "/i.png", "Pot", "image", None, "unchecked"),
        ("/", "/old", "Old", "link", 404, "broken"),
        ("/", "/private", "No", "link", None, "unchecked"),
        ("/", "/round", "Round", "link", None, "broken"),
        ("/a", "/lost?utm_source=a", "Lost", "link", 404, "broken"),
        ("/old", "/older", "", "redirect", 404, "broken"),
        ("/older", "/lost", "", "redirect", 404, "broken"),
        ("/sitemap.xml", "/alone", "", "sitemap", 200, "ok"),
        ("/sitemap.xml", "/lost", "", "sitemap", 404, "broken"),
    ]
    assert {("a#top", None), ("/old", "/lost")} < set(table(file, "written", "final"))


async def test_the_table_is_true_after_a_refresh(serve, tmp_path, state):
    def tagged(hit):
        unchanged = hit.headers.get("If-None-Match")
        return Answer(status=304) if unchanged else page("/goes", "/", ETag='"1"')

    site = serve(
        {
            "/": [page("/same", "/moves", "/lost", "/fails"), page("/same", "/moves")],
            "/same": tagged,
            "/goes": [page("/lost"), answer(status=404)],
            "/moves": [page("/lost"), moved("/same")],
            "/fails": [page("/"), answer(status=500)],
            "/lost": answer(status=404),
        }
    )
    job = Crawler(site.url(), **QUICK, retries=0, links=tmp_path / "links.jsonl", **state)
    await job.crawl()
    await job.crawl(refresh=True)
    assert sorted(table(tmp_path / "links.jsonl", "from", "to", "kind", "status")) == [
        ("/", "/moves", "link", 200),
        ("/", "/same", "link", 200),
        ("/fails", "/", "link", 200),
        ("/moves", "/same", "redirect", 200),
        ("/same", "/", "link", 200),
        ("/same", "/goes", "link", 404),
    ]


def test_kills_leave_each_link_once(serve, folder, state):
    more = {"*": lambda hit: html(f"{words_for(hit.path)}<a href=/>home</a>")}
    site = serve({"/": page(*numbered(100)), **more})
    folder.job(site.url(), output={"links": "links.csv"}, politeness={"delay": 0.01}, **state)
    for hits in (30, 70):
        folder.start().until(lambda hits=hits: len(site.hits) > hits).kill()
    assert folder.run().code == 0
    with (folder.path / "links.csv").open(encoding="utf-8-sig") as file:
        rows = [(row["from"], row["to"], row["status"]) for row in csv.DictReader(file)]
    home = site.url()
    both_ways = [
        pair for url in map(site.url, numbered(100)) for pair in [(home, url), (url, home)]
    ]
    assert sorted(rows) == sorted((*pair, "200") for pair in both_ways)


async def test_a_long_sitemap_that_shrinks_loses_its_rows(serve, tmp_path, state):
    site = serve()
    listed = [site.url(path) for path in numbered(5500)]
    site.routes["/map.xml"] = [sitemap(*listed), sitemap(*listed[:2])]
    file = tmp_path / "links.jsonl"
    job = Crawler(site.url("/map.xml"), **QUICK, exclude="/p*", links=file, **state)
    await job.crawl()
    assert table(file, "to") == [(path,) for path in numbered(5500)]
    await job.crawl(refresh=True)
    assert table(file, "to") == [("/p0",), ("/p1",)]


async def test_a_link_to_a_page_whose_handler_fails_is_not_broken(serve, tmp_path):
    job = Crawler(serve({"/": page("/a")}).url(), **QUICK, links=tmp_path / "links.jsonl")
    job.on("/a")(lambda page: 1 / 0)
    await job.crawl()
    assert table(tmp_path / "links.jsonl", "status", "verdict") == [(200, "ok")]


async def test_links_keep_their_targets_when_ignored_parameters_change(serve, tmp_path, state):
    site = serve({"/": page("/a?s=1")})
    await run(site.url(), links=tmp_path / "links.jsonl", **state)
    await run(site.url(), links=tmp_path / "links.jsonl", ignore_params="s", **state)
    assert table(tmp_path / "links.jsonl", "to", "status") == [("/a?s=1", 200)]


async def test_a_table_that_would_lack_earlier_pages_is_refused(serve, tmp_path):
    site = serve()
    await run(site.url(), state=tmp_path / "state")
    with pytest.raises(JobError, match=r"output\.links has changed"):
        await run(site.url(), state=tmp_path / "state", links=tmp_path / "links.csv")


# Other hosts


async def test_links_to_other_hosts_are_asked_for_once_and_not_crawled(serve, tmp_path, state):
    other = serve(
        {
            "/robots.txt": answer("User-agent: *\nDisallow: /private"),
            "/fine": page("/onward"),
            "/old": moved("/lost"),
            "/lost": answer(status=404),
            "/shy": answer(status=403),
        }
    )
    dead = serve()
    dead.close()
    abroad = [*map(other.url, ["/fine", "/old", "/shy", "/private"]), dead.url("/dead")]
    site = serve({"/": page(*abroad, "/a", "/out"), "/a": page(other.url("/fine"))})
    site.routes["/out"] = moved(other.url("/far"))
    file = tmp_path / "links.jsonl"
    settings = {"check_external": True, "allow_private": True, "include": site.url("/*")}
    summary = await run(site.url(), links=file, retries=0, **settings, **state)
    assert sorted(other.pages) == ["/far", "/fine", "/lost", "/old", "/shy"]
    assert [row[1:] for row in table(file, "from", "to", "status", "verdict") if row[0] == "/"] == [
        ("/fine", 200, "ok"),
        ("/old", 404, "broken"),
        ("/shy", 403, "unchecked"),
        ("/private", None, "unchecked"),
        ("/dead", None, "broken"),
        ("/a", 200, "ok"),
        ("/out", 200, "ok"),
    ]
    assert summary.records == 2
    assert summary.failed == 0
    assert summary.complete


async def test_a_check_passes_the_address_guard(serve):
    other = serve()
    summary = await run(serve({"/": page(other.url())}).url(), check_external=True)
    assert other.hits == []
    assert summary.fates["refused"] == {"private address": 1}


async def test_a_check_never_stands_in_for_one_of_the_jobs_pages(serve, state):
    second = serve({"/linked": page("/deeper")})
    later = serve({"/linked": page("/deeper")})
    site = serve({"/": page(second.url("/linked"), later.url("/linked"))})
    settings = {"check_external": True, "allow_private": True, **state}
    await run(site.url(), second.url(), **settings)
    assert sorted(second.pages) == ["/", "/deeper", "/linked"]
    assert later.pages == ["/linked"]
    await run(site.url(), second.url(), hosts=later.host, **settings)
    assert later.pages == ["/linked", "/linked", "/deeper"]


# Commands


def test_broken_links_fail_the_run_until_they_are_mended(serve, folder):
    site = serve({"/": page("/a", "/lost"), "/a": page("/lost"), "/lost": answer(status=404)})
    assert folder.job(site.url(), output=LINKS).run().code == 0
    ending = folder.run("run", "job.toml", "--fail-on-broken")
    assert ending.code == 4
    assert f"HTTP 404\n    on {site.url()}\n    on {site.url('/a')}\n" in ending.err
    site.routes |= {"/": page("/a"), "/a": page()}
    assert folder.run("run", "job.toml", "--refresh", "--fail-on-broken").code == 0


def test_the_flag_works_without_the_table(serve, folder):
    site = serve({"/": page("/lost"), "/lost": answer(status=404)})
    ending = folder.job(site.url()).run("run", "job.toml", "--fail-on-broken")
    assert ending.code == 4
    assert "Only the page that first led" in ending.err
    assert "kept no links" in folder.run("export", "job.toml", "--links", "-o", "l.csv").err


def test_export_writes_urls_by_fate_and_links_in_any_format(serve, folder, state):
    rules = answer("User-agent: *\nDisallow: /private")
    site = serve({"/robots.txt": rules, "/": page("/private", "/lost"), "*": answer(status=404)})
    folder.job(site.url(), output=LINKS, **state).run()
    folder.run("export", "job.toml", "--urls", "refused", "failed", "-o", "urls.jsonl")
    assert table(folder.path / "urls.jsonl", "url", "fate", "reason", "status", "found_on") == [
        ("/private", "refused", "robots.txt forbids it on line 2: Disallow: /private", None, "/"),
        ("/lost", "failed", "it answered HTTP 404", 404, "/"),
    ]
    assert len(folder.run("export", "job.toml", "--urls", "-o", "-").out.splitlines()) == 3
    assert "not a fate" in folder.run("export", "job.toml", "--urls", "lost", "-o", "-").err
    piped = folder.run("export", "job.toml", "--links", "-o", "-").out
    assert piped == (folder.path / "links.jsonl").read_text("utf-8")
    assert folder.run("export", "job.toml", "--links", "-o", "links.sqlite").code == 0
