"""Copies, and patterns that are passed over, in whole crawls."""

import itertools

import pytest
from thrift_sites import each, number, prose, story, view

from crawler import Crawler
from crawler.work import originals

from commands import QUICK, run
from web import answer, html, page

DAYS = each("/day/{}", range(300))


@pytest.fixture
def diary(serve):
    """Three real pages, and 300 days with nothing on them."""
    routes = {path: story(path) for path in ("/a", "/b")}
    return serve({"/": story("/", ["/a", "/b", *DAYS]), "*": view("No events"), **routes})


def days_asked(site):
    return [path for path in site.pages if path.startswith("/day/")]


def test_the_summary_and_why_name_what_was_passed_over(diary, folder, state):
    ending = folder.job(diary.url(), **state).run()
    left = sorted(set(DAYS) - set(diary.pages))
    assert ending.code == 0
    assert 100 <= len(days_asked(diary)) <= 125
    assert "/day/{n}" in ending.err
    assert "/day/{n}: 100 in a row" in folder.run("why", "job.toml", diary.url(left[0])).out


async def test_exhaustive_goes_on_in_the_same_job(diary, state):
    await run(diary.url(), **state)
    summary = await run(diary.url(), **state, scope={"exhaustive": True})
    assert sorted(days_asked(diary)) == sorted(DAYS)
    assert summary.count("skipped") == 0


def test_a_refresh_asks_for_the_same_pages_again_and_no_more(diary, folder, state):
    folder.job(diary.url(), **state).run()
    first = sorted(diary.pages)
    diary.hits.clear()
    folder.run("run", "job.toml", "--refresh")
    assert sorted(diary.pages) == first


def test_refreshes_do_not_widen_a_crawl_whose_pages_differ_only_in_a_stamp(serve, folder):
    stamps = itertools.count()
    searches = each("/find?q=tea{}", range(300))

    def stamped(hit):
        verdict = "Nothing was found" if hit.path.endswith(("1", "4", "7")) else "No tea is known"
        said = f"{verdict} for {hit.path.partition('=')[2]}."
        links = "".join(f"<a href={path}>Find</a>" for path in searches if hit.path == "/")
        return html(f"<title>Search</title><p>{said}</p>{links}<footer>{next(stamps)}</footer>")

    site = serve({"*": stamped, "/robots.txt": answer(status=404)})
    folder.job(site.url()).run()
    first = set(site.pages)
    for _ in range(2):
        folder.run("run", "job.toml", "--refresh")
    assert len(first) < len(searches)
    assert set(site.pages) == first


def test_a_refresh_that_finds_a_real_page_reopens_its_pattern(diary, folder):
    folder.job(diary.url()).run()
    diary.routes["*"] = lambda hit: story(hit.path)
    folder.run("run", "job.toml", "--refresh")
    assert set(days_asked(diary)) == set(DAYS)


def test_what_was_learned_survives_a_kill(diary, folder):
    process = folder.job(diary.url()).start("run", "job.toml", "--delay", "0.01")
    process.until(lambda: len(diary.pages) > 80).kill()
    folder.run()
    assert len(set(days_asked(diary))) <= 125
    assert sum(record["duplicate_of"] is None for record in folder.records()) == 4


async def test_a_sitemaps_entries_are_never_passed_over(diary, state):
    await run(diary.url(), **state)
    entries = "".join(f"<url><loc>{diary.url(day)}</loc></url>" for day in DAYS)
    diary.routes["/sitemap.xml"] = answer(f"<urlset>{entries}</urlset>", kind="application/xml")
    await run(diary.url(), **state, scope={"sitemaps": True})
    assert set(days_asked(diary)) == set(DAYS)


async def test_a_seed_that_was_passed_over_is_fetched(diary, state):
    await run(diary.url(), **state)
    left = min(set(DAYS) - set(diary.pages))
    job = Crawler(diary.url(), **QUICK, **state)
    job.add(diary.url(left))
    await job.crawl()
    assert diary.pages[-1] == left


async def test_what_a_handler_follows_is_never_passed_over(diary):
    job = Crawler(diary.url(), **QUICK)
    job.on("/b")(lambda each: [each.follow(day) for day in DAYS])
    await job.crawl()
    assert set(days_asked(diary)) == set(DAYS)


async def test_what_a_handlers_pattern_names_is_never_passed_over(diary):
    job = Crawler(diary.url(), **QUICK)
    job.on("/day/*")(lambda each: None)
    await job.crawl()
    assert set(days_asked(diary)) == set(DAYS)


async def test_what_a_field_table_names_is_never_passed_over(diary):
    await run(diary.url(), extract=[{"match": "/day/*", "fields": {"title": "h1"}}])
    assert set(days_asked(diary)) == set(DAYS)


async def test_a_copy_that_gives_a_new_record_pays(diary):
    diary.routes["*"] = lambda hit: view("Day", f'<b data-rain="{number(hit.path)}"></b>')
    await run(diary.url(), extract=[{"fields": {"rain": "b::attr(data-rain)"}}])
    assert set(days_asked(diary)) == set(DAYS)


async def test_a_handler_of_every_page_gets_all_that_real_pages_link_to(diary):
    job = Crawler(diary.url(), **QUICK)
    job.on("*")(lambda each: each.emit({"url": each.url}))
    await job.crawl()
    assert set(days_asked(diary)) == set(DAYS)


async def test_a_handler_of_every_page_does_not_keep_a_trap_going(serve):
    site = serve({"*": view("Not found", links=["shop/", "news/", "help/"])})
    job = Crawler(site.url(), **QUICK, limits={"pages": 500})
    job.on("*")(lambda each: each.emit({"url": each.url, "title": each.title}))
    await job.crawl()
    assert len(site.pages) <= 200


async def test_a_list_of_another_hosts_pages_is_followed_to_its_end(serve):
    shop = serve()

    def listing(hit):
        n = number(hit.path)
        return view("Items", links=[shop.url(f"/item/{n}"), f"/list/{min(n + 1, 199)}"])

    await run(serve({"*": listing}).url(), shop.url())
    assert len(shop.pages) == 201


async def test_a_trap_ends_under_a_depth_limit(serve):
    site = serve({"*": view("Not found", links=["shop/", "news/", "help/"])})
    await run(site.url(), scope={"depth": 7})
    assert len(site.pages) <= 200


def copies(folder):
    return {
        record["url"].rpartition("/")[2]: record["duplicate_of"].rpartition("/")[2]
        for record in folder.records()
        if record["duplicate_of"]
    }


def test_a_copy_is_known_across_runs(serve, folder, state):
    site = serve({"/": page("/a", "/b", "/c"), "/a": story(1), "/b": story(2), "/c": story(1)})
    folder.job(site.url(), **state, limits={"pages": 2}).run()
    folder.job(site.url(), **state).run()
    assert copies(folder) == {"c": "a"}


async def test_a_copy_is_known_after_memory_has_let_its_original_go(serve, state, monkeypatch):
    monkeypatch.setattr(originals, "_MOST_RECENT", 8)
    site = serve({f"/{n}": html(f'{prose(n % 30)}<a href="/{n + 1}">next</a>') for n in range(31)})
    job = Crawler(site.url("/0"), **QUICK, **state, limits={"pages": 31})
    found = []
    job.on("*")(lambda each: found.append(each.duplicate_of))
    await job.crawl()
    assert found == [None] * 30 + [site.url("/0")]


def test_copies_can_be_left_out(serve, folder):
    site = serve({"/": page("/a", "/b"), "*": lambda hit: story(1)})
    folder.job(site.url(), output={"copies": False}).run()
    assert folder.urls() == [site.url("/"), site.url("/a")]


def test_a_copy_takes_the_place_of_an_original_that_is_gone(serve, folder):
    site = serve({"/a": story(1), "/b": story(1)})
    folder.job(site.url("/a"), site.url("/b"), output={"copies": False}).run()
    site.routes["/a"] = answer(status=404)
    folder.run("run", "job.toml", "--refresh")
    assert site.url("/b") in folder.urls()


def test_a_noindex_view_is_never_the_original_of_an_indexed_page(serve, folder):
    hidden = view("Tea", prose(1), head='<meta name="robots" content="noindex">')
    site = serve({"/": page("/a", "/b", "/c"), "*": hidden, "/b": view("Tea", prose(1))})
    folder.job(site.url()).run()
    assert copies(folder) == {"c": "b"}


def test_content_that_has_moved_on_is_no_copy(serve, folder):
    site = serve({"/": page("/a", "/b", "/c"), "/a": story(1), "/b": story(2), "/c": story(3)})
    folder.job(site.url()).run()
    site.routes |= {"/a": story(2), "/b": story(4), "/c": story(1)}
    folder.run("run", "job.toml", "--refresh")
    assert copies(folder) == {}


async def test_hosts_do_not_copy_one_another(serve):
    job = Crawler(*(serve({"/": story(1)}).url() for _ in range(2)), **QUICK)
    found = []
    job.on("*")(lambda each: found.append(each.duplicate_of))
    await job.crawl()
    assert found == [None, None]


def test_what_was_learned_moves_with_its_host(diary, folder, cluster):
    folder.job(diary.url(), state=cluster.url, name="moving", output={"path": "pages.jsonl"})
    words = ("run", "job.toml", "--delay", "0.01")
    first = folder.start(*words).until(lambda: len(diary.pages) > 20)
    second = folder.start(*words)
    first.until(lambda: len(diary.pages) > 80).kill()
    assert second.wait().code == 0
    assert 100 <= len(set(days_asked(diary))) <= 125
