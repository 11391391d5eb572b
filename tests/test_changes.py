"""Changes from end to end: a site, the command, and what a user then finds in the files."""

import itertools
import json
import random
import sqlite3
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path

import pytest
from test_outputs import archived
from test_refresh import cached

from crawler import Crawler, JobError
from crawler.cli.demo import serving

from commands import QUICK, run
from web import answer, html, moved, numbered, page

NAMES = [{"each": "li", "fields": {"name": "::text"}}]
SHOP = """
import contextlib, json, sqlite3, crawler
job = crawler.Crawler()

@job.on("/p*")
async def listing(page):
    for item in page.get_all("li"):
        sku, price = item.split()
        page.emit({"sku": sku, "price": price}, key=sku)

@job.sink
def store(changes):
    with contextlib.closing(sqlite3.connect("sink.db")) as db, db:
        db.execute("CREATE TABLE IF NOT EXISTS prices (sku PRIMARY KEY, price)")
        for each in changes:
            db.execute("DELETE FROM prices WHERE sku = ?", [each.key])
            if each.change != "gone":
                db.execute("INSERT INTO prices VALUES (?, ?)", [each.key, each.record["price"]])
"""


def refresh(folder):
    return folder.run("run", "job.toml", "--refresh")


def changes(folder, *more):
    ending = folder.run("export", "job.toml", "--changes", *more, "-o", "-")
    assert ending.code == 0, ending.err
    return [json.loads(line) for line in ending.out.splitlines()]


def by_path(rows):
    return {row["url"].rpartition("/")[2]: row["change"] for row in rows}


def test_the_default_record_changes_with_its_content_only(serve, folder):
    visits = itertools.count()
    words = {"/a": "Assam", "/b": "Sencha"}

    def stamped(hit):
        noise = f"<input type=hidden value={next(visits)}><footer>Visit {next(visits)}</footer>"
        return html(f"<title>Tea</title><p>{words[hit.path]}</p>{noise}")

    lost = lambda _: html(f"<title>Lost</title><!-- {next(visits)} -->", status=404)  # noqa: E731
    site = serve({"/": page("/a", "/b", "/lost"), "/lost": lost, "*": stamped})
    folder.job(site.url()).run()
    words["/b"] = "Oolong"
    assert "0 new, 1 changed, 3 unchanged, 0 gone" in refresh(folder).err
    assert by_path(changes(folder)) == {"b": "changed"}


def test_a_record_that_a_live_page_drops_is_gone(serve, folder, state):
    site = serve({"/": [html("<li>Assam<li>Sencha"), html("<li>Sencha")]})
    folder.job(site.url(), extract=NAMES, **state).run()
    refresh(folder)
    assert changes(folder) == [{"url": site.url(), "name": "Assam", "change": "gone"}]


def test_a_gone_page_never_counts_as_failed_and_may_come_back(serve, folder):
    site = serve({"/": page("/a"), "/a": [page(), answer(status=404), answer(status=404), page()]})
    folder.job(site.url()).run()
    for found in ({"a": "gone"}, {}, {"a": "new"}):
        assert "Failed" not in refresh(folder).err
        assert by_path(changes(folder)) == found


@pytest.mark.parametrize("extract", [[], NAMES], ids=["default record", "fields"])
def test_a_changed_download_has_a_row(serve, folder, extract):
    site = serve({"/": page("/a.pdf", "/b.pdf"), "*": answer("one", kind="application/pdf")})
    folder.job(site.url(), files={"match": ["*.pdf"]}, extract=extract).run()
    site.routes["/b.pdf"] = answer("two", kind="application/pdf")
    refresh(folder)
    assert by_path(changes(folder)) == {"b.pdf": "changed"}


def test_a_mended_module_reaches_pages_that_answer_304(serve, folder):
    site = serve({"/": cached(page())})
    handler = (
        "import crawler, tax\nc = crawler.Crawler()\nc.on()(lambda p: p.emit({'n': tax.RATE}))"
    )
    (folder.path / "shop.py").write_text(handler)
    folder.job(site.url(), handlers="shop.py")
    for rate in ("1", "20"):
        (folder.path / "tax.py").write_text(f"RATE = {rate}")
        refresh(folder)
    assert changes(folder) == [{"n": 20, "url": site.url(), "change": "changed"}]
    assert "0 changed, 1 unchanged" in refresh(folder).err
    assert site.on("/")[-1].headers["If-None-Match"]


def test_runs_are_numbered_and_only_some_are_kept(serve, folder, state):
    site = serve({"/": [page(title=str(number)) for number in range(1, 5)]})
    folder.job(site.url(), changes={"keep_runs": 2}, **state)
    for _ in range(4):
        refresh(folder)
    folder.run()
    status = json.loads(folder.run("status", "job.toml", "--json").out)
    assert [each["number"] for each in status["runs"]] == [3, 4]
    assert [each["title"] for each in changes(folder)] == ["4"]
    assert [each["run"] for each in changes(folder, "--since", "2")] == [3, 4]
    refused = folder.run("export", "job.toml", "--changes", "--since", "1", "-o", "old.jsonl")
    assert refused.code == 2
    assert not (folder.path / "old.jsonl").exists()


def test_repeating_an_incomplete_refresh_keeps_its_changes(serve, folder):
    site = serve({"/": page("/a")})
    fields = {"name": {"select": "title", "required": True}}
    folder.job(site.url(), extract=[{"match": "/*", "fields": fields}]).run()
    site.routes |= {"/": page("/a", title="new"), "/a": [html("<p>no title")]}
    assert refresh(folder).code == 3
    site.routes["/a"] = page(title="new")
    assert refresh(folder).code == 0
    assert [each["url"] for each in changes(folder)] == [site.url(), site.url("/a")]


@pytest.mark.parametrize("workers", [1, 2])
def test_keyed_records_and_a_sink_come_through_kills_exact(serve, folder, state, workers):
    if workers == 1 and "name" in state:
        pytest.skip("each kill costs a lease on PostgreSQL, so the fleet stands for both")
    chance = random.Random(workers)
    sites = [serve({"/": page(*numbered(40))}) for _ in range(2)]
    (folder.path / "shop.py").write_text(SHOP)
    folder.job(
        *(site.url() for site in sites), handlers="shop.py", politeness={"delay": 0.01}, **state
    )
    words = ("run", "job.toml", "--refresh", "--workers", workers)
    prices = {}
    for day in range(2):
        yesterday = prices
        prices = {f"s{n}": str(day * (n % 3)) for n in chance.sample(range(200), 150)}
        items = [f"<li>{sku} {price}" for sku, price in prices.items()]
        for site in sites:  # each lists every product, and in a new order
            chance.shuffle(items)
            site.routes |= {f"/p{n}": html("".join(items[n::40])) for n in range(40)}
        for _ in range(day if "name" in state else 2):
            goal = len(sites[0].hits) + chance.randrange(3, 10)
            process = folder.start(*words).until(lambda goal=goal: len(sites[0].hits) > goal)
            time.sleep(chance.uniform(0, 0.05))
            process.kill()
        assert folder.run(*words).code == 0
        assert sorted(tuple(each.values()) for each in folder.records()) == sorted(prices.items())
        with closing(sqlite3.connect(folder.path / "sink.db")) as db:
            assert dict(db.execute("SELECT * FROM prices")) == prices
    wanted = [(sku, "gone") for sku in yesterday if sku not in prices]
    wanted += [(sku, "new") for sku in prices if sku not in yesterday]
    wanted += [(sku, "changed") for sku in prices if yesterday.get(sku, prices[sku]) != prices[sku]]
    assert sorted((each["key"], each["change"]) for each in changes(folder)) == sorted(wanted)


def test_starting_over_keeps_the_warc_file(serve, folder):
    site = serve({"/": [html("one"), html("two"), html("three")]})
    folder.job(site.url(), output={"warc": "a.warc.gz"})
    for _ in range(3):
        assert folder.run("run", "job.toml", "--fresh").code == 0
    names = ["a.1.warc.gz", "a.2.warc.gz", "a.warc.gz"]
    assert [archived(folder.path / name)[-1][1] for name in names] == [b"one", b"two", b"three"]


@pytest.mark.parametrize("name", ["out.jsonl", "out.csv", "out.sqlite"])
async def test_a_job_with_no_state_replaces_only_its_own_output(serve, tmp_path, name):
    site = serve({"/": [page(title="first"), page(title="second")]})
    path = tmp_path / name
    for _ in range(2):
        await run(site.url(), output=path)
    assert b"second" in path.read_bytes()
    assert b"first" not in path.read_bytes()
    with pytest.raises(JobError, match="did not write it"):
        await run(serve().url(), output=path)
    path.write_text("my own work")
    with pytest.raises(JobError, match="did not write it"):
        await run(site.url(), output=path)
    assert path.read_text() == "my own work"


def test_a_worker_can_be_told_to_write_no_output(serve, folder):
    (folder.path / "pages.jsonl").write_text("another machine's")
    assert folder.job(serve().url(), output={"write": False}).run().code == 0
    assert (folder.path / "pages.jsonl").read_text() == "another machine's"
    assert len(folder.run("export", "job.toml", "-o", "-").out.splitlines()) == 1


def test_a_markdown_folder_has_each_distinct_indexable_page(serve, folder):
    def text(words, head=""):
        return html(f'<title>A "tea"</title>{head}<main><p>{words}</p></main>')

    paths = ["a?print=1", "a", "b", "hidden", "old", "lost", "../blog"]
    site = serve({"/docs/": page(*paths), "/docs/b": text("Sencha"), "/docs/old": moved("/docs/b")})
    site.routes["/docs/a"] = text("Assam")
    site.routes["/docs/a?print=1"] = text("Assam", "<link rel=canonical href=/docs/a>")
    site.routes["/docs/hidden"] = text("Secret", "<meta name=robots content=noindex>")
    site.routes["/docs/lost"] = html("<p>Lost", status=404)
    words = ("run", site.url("/docs/"), "--markdown", "md", "--delay", "0", "--refresh")
    assert folder.run(*words).code == 0
    files = folder.path / "md"
    assert sorted(path.name for path in files.iterdir()) == ["docs.md", "docs_a.md", "docs_b.md"]
    front = f'---\nurl: "{site.url("/docs/a")}"\ntitle: "A \\"tea\\""\n---\n\n'
    assert (files / "docs_a.md").read_text() == f"{front}Assam\n"
    site.routes["/docs/b"] = answer(status=404)
    folder.run(*words)
    assert sorted(path.name for path in files.iterdir()) == ["docs.md", "docs_a.md"]


async def test_a_markdown_folder_needs_no_state_to_be_kept_in_step(serve, tmp_path):
    site = serve({"/": [page("/a"), page("/b")], "*": lambda hit: html(f"<p>At {hit.path}")})
    for _ in range(2):
        await Crawler(site.url(), **QUICK, output={"markdown": tmp_path / "md"}).crawl()
    assert sorted(path.name for path in (tmp_path / "md").iterdir()) == ["b.md", "index.md"]


def test_the_example_reads_linked_pdfs(folder):
    source = (Path(__file__).parent.parent / "examples/linked_pdfs.py").read_text("utf-8")
    with serving() as url:
        program = source.replace("http://127.0.0.1:8000/", url)
        subprocess.run([sys.executable, "-c", program], cwd=folder.path, check=True)
    assert "Tea catalogue" in folder.records("pdfs.jsonl")[0]["text"]
