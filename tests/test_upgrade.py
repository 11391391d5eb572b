"""A state that the last release wrote is finished by this code."""

import csv
import json
import os
import subprocess
import time
from pathlib import Path

import pytest
from test_outputs import rows_of
from test_refresh import cached

from conftest import needs
from web import answer, data, html, least_gap, moved, numbered, page, words_for

RELEASE = "670d1cd"  # format 1
HANDLERS = """
import crawler
job = crawler.Crawler()

@job.on("/")
async def home(page):
    options = {"route": "item", "data": "posted", "priority": -1}
    page.follow("/search", form={"q": "çay"}, repeatable=True, **options)

@job.on("/p*")
@job.route("item")
async def item(page):
    page.emit({"url": page.url, "data": page.data})
"""


@pytest.fixture(scope="session")
def release(tmp_path_factory):
    """The environment in which `python -m crawler` is that release."""
    folder = tmp_path_factory.mktemp("release")
    command = ["git", "archive", RELEASE, "crawler"]
    source = subprocess.run(command, cwd=Path(__file__).parent.parent, capture_output=True)
    needs(source.stdout, "The project's git history")
    subprocess.run(["tar", "-x"], input=source.stdout, cwd=folder, check=True)
    return os.environ | {"PYTHONPATH": str(folder)}


@pytest.fixture
def site(serve):
    links = ["/old", "/private", "/lost", "/p0?utm_source=a", *numbered(120)]
    made = serve({"/": page(*links, Set_Cookie="id=7"), "/old": moved("/p1")})
    made.routes["/robots.txt"] = answer("User-agent: *\nDisallow: /private")
    made.routes["/lost"] = answer(status=404)
    made.routes["*"] = lambda hit: html(words_for(hit.path))
    return made


@pytest.mark.parametrize("killed", [False, True])
def test_a_half_done_job_is_finished(site, folder, state, release, killed):
    (folder.path / "h.py").write_text(HANDLERS, "utf-8")
    output = {"path": "out.csv", "warc": "out.warc.gz"}
    folder.job(site.url(), handlers="h.py", output=output, politeness={"delay": 0.02}, **state)
    old = folder.start(env=release).until(lambda: len(site.pages) > 60)
    old.popen.send_signal(9 if killed else 15)
    old.wait()
    assert site.hits[0].headers["User-Agent"].endswith("/0.1.0")
    time.sleep(1)  # a worker that has beaten within the last second counts as running

    ending = folder.run()

    assert ending.code == 0, ending.err
    with (folder.path / "out.csv").open(encoding="utf-8-sig") as file:
        rows = list(csv.DictReader(file))
    wanted = ["/search", "/p0?utm_source=a", *numbered(120)]
    assert sorted(row["url"] for row in rows) == sorted(map(site.url, wanted))
    assert rows[-1]["data"] == "posted"
    assert site.on("/search")[0].body == b"q=%C3%A7ay"
    assert site.hits[-1].headers["Cookie"] == "id=7"
    assert site.counts["/robots.txt"] == 1
    assert len(site.pages) < 145
    assert least_gap(site.hits) >= 0.02
    status = json.loads(folder.run("status", "job.toml", "--json").out)
    assert status["kinds"] == {"failed": {"HTTP 404": 1}, "refused": {"robots.txt": 1}}
    assert "0 new, 0 changed" in folder.run("run", "job.toml", "--refresh").err


def test_a_state_that_the_old_release_is_running_is_left_alone(site, folder, state, release):
    folder.job(site.url(), politeness={"delay": 0.2}, **state)
    old = folder.start(env=release).until(lambda: site.pages)
    ending = folder.run("status", "job.toml")
    assert "in use by an older release" in ending.err
    assert old.running


@pytest.fixture
def small(serve):
    return serve(
        {
            "/": page("/cached", "/edited", "/removed", "/file.pdf", "/json", "/lost"),
            "/cached": cached(html("<title>A</title><li>a<li>b")),
            "/edited": html("<title>B</title><li>c"),
            "/removed": html("<li>d"),
            "/file.pdf": answer("pdf", kind="application/pdf"),
            "/json": data({"a": 1}),
            "/lost": answer(status=404),
        }
    )


def changes(folder):
    words = ("export", "job.toml", "--changes", "-o", "-")
    rows = map(json.loads, folder.run(*words).out.splitlines())
    return {row["url"].rpartition("/")[2]: row["change"] for row in rows}


@pytest.mark.parametrize(
    ("name", "extract"),
    [("out.sqlite", []), ("out.jsonl.gz", [{"each": "li", "fields": {"name": "::text"}}])],
)
def test_the_first_refresh_finds_the_changes_and_no_others(small, folder, release, name, extract):
    output = {"path": name, "warc": "out.warc.gz"}
    folder.job(small.url(), output=output, extract=extract, files={"match": ["*.pdf"]})
    folder.run(env=release)
    count = len(rows_of(folder.path / name))
    archive = (folder.path / "out.warc.gz").read_bytes()
    small.routes["/edited"] = html("<title>B</title><li>c, and more")
    small.routes["/file.pdf"] = answer("another pdf", kind="application/pdf")

    ending = folder.run("run", "job.toml", "--refresh")

    assert ending.code == 0, ending.err
    assert changes(folder).keys() == {"edited", "file.pdf"}
    assert len(rows_of(folder.path / name)) == count
    assert (folder.path / "out.warc.gz").read_bytes().startswith(archive)


def test_the_changes_of_the_old_releases_last_refresh_are_kept(small, folder, state, release):
    folder.job(small.url(), **state).run(env=release)
    small.routes["/edited"] = page("/added", title="C")
    small.routes["/added"] = html("<li>e")
    small.routes["/removed"] = answer(status=404)
    folder.run("run", "job.toml", "--refresh", env=release)
    before = rows_of(folder.path / "pages.jsonl")

    assert changes(folder) == {"edited": "changed", "added": "new", "removed": "gone"}
    assert folder.run().code == 0
    assert rows_of(folder.path / "pages.jsonl") == before
