"""`--update` as a command, on real servers: in a fleet, with mended code, and on an old state."""

import json
import time

import pytest
from test_upgrade import release  # noqa: F401

from web import answer, html, numbered, page, words_for

UPDATE = ("run", "job.toml", "--update")
HANDLERS = """
import crawler
job = crawler.Crawler()

@job.on("/p*")
async def item(page):
    page.emit({{"url": page.url, "rate": {rate}}})
"""


@pytest.fixture
def site(serve):
    made = serve({"/": page(*numbered(60))})
    made.dates = dict.fromkeys(numbered(60), "2020-01-01")

    def sitemap(hit):
        entries = (
            f"<url><loc>{made.url(path)}</loc><lastmod>{date}</lastmod></url>"
            for path, date in made.dates.items()
        )
        return answer(f"<urlset>{''.join(entries)}</urlset>", kind="application/xml")

    made.routes["/robots.txt"] = answer("")
    made.routes["/sitemap.xml"] = sitemap
    made.routes["*"] = lambda hit: html(words_for(hit.path + made.dates[hit.path]))
    return made


def changes(folder):
    lines = folder.run("export", "job.toml", "--changes", "-o", "-").out.splitlines()
    return [(row["url"], row["change"]) for row in map(json.loads, lines)]


def test_one_command_crawls_and_then_updates_with_several_workers(site, folder, state):
    folder.job(site.url(), scope={"sitemaps": True}, output={"path": "pages.jsonl"}, **state)
    folder.run(*UPDATE)
    site.dates["/p7"] = "2020-02-02"
    site.hits.clear()

    ending = folder.run(*UPDATE, "--workers", 2)

    assert ending.code == 0, ending.err
    assert changes(folder) == [(site.url("/p7"), "changed")]
    assert len(site.hits) <= 20
    assert len(folder.records()) == 61


def test_a_mended_handler_reaches_every_page(site, folder):
    folder.job(site.url(), scope={"sitemaps": True}, handlers="h.py", state="state")
    for rate in (1, 20):
        (folder.path / "h.py").write_text(HANDLERS.format(rate=rate), "utf-8")
        ending = folder.run(*UPDATE)
    assert "0 new, 60 changed" in ending.err


def test_a_state_of_the_last_release_is_updated(site, folder, state, release):  # noqa: F811
    folder.job(site.url(), scope={"sitemaps": True}, output={"path": "pages.jsonl"}, **state)
    folder.run(env=release)
    time.sleep(1)  # a worker that has beaten within the last second counts as running
    site.dates["/p7"] = "2020-02-02"
    site.routes["/p7"] = page(title="another")

    ending = folder.run(*UPDATE)  # which asks for all, since another release made the records

    assert ending.code == 0, ending.err
    assert changes(folder) == [(site.url("/p7"), "changed")]
    site.hits.clear()
    assert "0 new, 0 changed" in folder.run(*UPDATE).err
    assert len(site.hits) <= 20
