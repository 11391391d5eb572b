"""The report, as a reader gets it."""

from contextlib import closing

import pytest
import turbohtml
from playwright.sync_api import sync_playwright
from test_links import sitemap

from crawler import Crawler
from crawler.cli import findings, report
from crawler.store import open_store

from commands import run
from web import answer, html, moved, numbered, page


def sections(markup, site):
    """Under each heading, the text of each paragraph and row, with the site's URLs cut short."""
    found = {}
    for element in turbohtml.parse(markup.replace(site.url(""), "")).select("h2, h3, h2 ~ p, tr"):
        if element.tag == "h2":
            lines = found[element.text] = []
        else:
            lines.append(" | ".join(cell.text for cell in element.select("td")) or element.text)
    return found


def report_on(site, **state):
    job = Crawler(site.url(), **state).job
    with closing(open_store(job)) as db:
        return sections(db.read(report.report_of, job, "job.toml"), site)


@pytest.fixture
def site(serve):
    site = serve(
        {
            "/robots.txt": answer("User-agent: *\nDisallow: /private"),
            "/": page("/a", "/b", "/old", "/private", "/hop"),
            "/a": html("<a href='./lost#x'>From a</a><a href='./lost#y'>Again</a>"),
            "/b": [answer(status=500), html("<a href=lost>From b</a>")],
            "/old": moved("/nowhere"),
            "/hop": moved("/hop2", 301),
            "/hop2": moved("/a"),
            "/alone": page("/alone"),
            "*": answer(status=404),
        }
    )
    site.routes["/sitemap.xml"] = sitemap(*map(site.url, ["/", "/a", "/alone"]))
    return site


async def test_with_the_table_it_names_every_page_chain_and_orphan(site, tmp_path, state):
    await run(site.url(), links=tmp_path / "links.csv", sitemaps=True, **state)
    said = report_on(site, **state)
    broken = said["Broken links"]
    assert broken[0] == "4 broken links to 2 URLs, among 15 links."
    assert "/a | ./lost#x | From a | 2" in broken
    assert "/b | lost | From b | 1" in broken
    assert "1 link; it leads to /nowhere, where it answered HTTP 404" in broken
    assert "/hop (301)→ /hop2 (302)→ /a (200) | 2 | 1 | /" in said["Redirect chains"]
    assert said["Sitemap pages that nothing links to"][2:] == ["/alone"]
    assert "refused: robots.txt | 1" in said["Links that were not checked"]


async def test_without_the_table_it_says_that_it_names_one_page(site, state):
    await run(site.url(), delay=0.02, **state)
    said = report_on(site, **state)
    broken = said["Broken links"]
    assert "names only one page" in broken[1]
    assert "/lost | it answered HTTP 404 | /a" in broken
    assert "/old | it leads to /nowhere, where it answered HTTP 404 | /" in broken
    assert "line 2: Disallow: /private | 1 | /private" in said["Refusals by rule"][-1]
    assert "HTTP 500, to be tried again | 1" in said["Statuses"]
    assert said["Politeness audit"][-1].startswith(f"{site.host} | 0.020 | ")
    assert said["Politeness audit"][-1].endswith("kept")


async def test_failed_sitemaps_and_a_parked_hosts_errors_are_named(serve, state):
    site = serve({"/": page(*numbered(30)), "/sitemap.xml": answer(status=410)})
    site.routes["*"] = answer(status=500)
    await run(site.url(), sitemaps=True, retry_delay=0.0001, patience=0, **state)
    failures = report_on(site, **state)["Failures"]
    assert "/sitemap.xml | the sitemap answered HTTP 410" in failures
    assert "Hosts that were parked: 1" in failures
    assert "/p0 | 1 | HTTP 500" in failures


async def test_a_list_that_is_cut_gives_its_count_and_a_command(serve, tmp_path, monkeypatch):
    site = serve({"/": page(*numbered(5)), "*": answer(status=404)})
    await run(site.url(), links=tmp_path / "links.csv", state=tmp_path / "state")
    monkeypatch.setattr(findings, "MOST_URLS", 2)
    last = report_on(site, state=tmp_path / "state")["Broken links"][-1]
    command = "crawler export job.toml --links -o links.csv"
    assert last == f"Shown: 2 of 5 URLs. For all of them: {command}"


def test_it_fits_a_phone_prints_whole_and_keeps_text_as_text(serve, folder, chromium):
    nasty = "<a href='/lost?\"><b>'>&lt;script>document.title='owned'&lt;/script></a>"
    links = "".join(f"<a href={path}>x</a>" for path in numbered(40, "/" + "long" * 40))
    site = serve({"/": html(nasty + links), "*": answer(status=404)})
    folder.job(site.url(), output={"links": "links.csv"}).run()
    assert folder.run("report", "job.toml", "-o", "job.toml").code == 2
    folder.run("report", "job.toml")
    clipped = """[...document.body.querySelectorAll('*')]
        .filter(each => getComputedStyle(each).overflowY == 'auto').length"""
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium)
        tab = browser.new_page(viewport={"width": 360, "height": 700})
        tab.goto((folder.path / "report.html").as_uri())
        assert tab.evaluate("document.documentElement.scrollWidth") == 360
        assert "<script>document.title='owned'" in tab.inner_text("body")
        tab.emulate_media(media="print")
        assert tab.evaluate(clipped) == 0
