"""Every output format: what it holds, and that kills neither lose nor repeat a record."""

import csv
import gzip
import json
import random
import sqlite3
import subprocess
import sys
import time
from contextlib import closing

import pytest
from warcio.archiveiterator import ArchiveIterator

from crawler import Crawler, JobError

from commands import QUICK, run
from web import answer, html, moved, numbered, page

GROWING = """
import crawler
job = crawler.Crawler()

@job.on("/p*")
async def handle(page):
    number = int(page.url.rpartition("p")[2])
    page.emit({"n": number, "text": "çay, \\"hot\\"\\n" * (number % 7), f"late{number // 60}": 1})
    page.emit({"n": -number - 1})
"""


def rows_of(path):
    """Each record less its empty fields, with its values as text."""
    if path.suffix == ".sqlite":
        with closing(sqlite3.connect(path)) as file:
            file.row_factory = sqlite3.Row
            rows = [
                {**row, "_id": None} for row in map(dict, file.execute("SELECT * FROM records"))
            ]
    else:
        with (gzip.open if path.suffix == ".gz" else open)(
            path, "rt", encoding="utf-8-sig", newline=""
        ) as file:
            rows = list(csv.DictReader(file) if ".csv" in path.name else map(json.loads, file))
    return sorted(
        sorted((name, str(value)) for name, value in row.items() if value not in (None, ""))
        for row in rows
    )


def archived(path):
    with path.open("rb") as file:
        responses = (record for record in ArchiveIterator(file) if record.rec_type == "response")
        return [
            (each.rec_headers["WARC-Target-URI"], each.content_stream().read())
            for each in responses
        ]


def warcio_accepts(path):
    check = [sys.executable, "-c", "from warcio.cli import main; main()", "check", path]
    return subprocess.run(check, check=False).returncode == 0


async def emit(serve, path, *records):
    job = Crawler(serve().url(), **QUICK, output=path)
    job.on()(lambda each: [each.emit(record) for record in records] and None)
    await job.crawl()


@pytest.mark.parametrize(
    "name", ["out.jsonl", "out.jsonl.gz", "out.csv", "out.csv.gz", "out.sqlite"]
)
def test_kills_leave_each_format_as_an_unbroken_run_would(serve, folder, name):
    chance, site = random.Random(name), serve({"/": page(*numbered(400))})
    (folder.path / "grow.py").write_text(GROWING, encoding="utf-8")
    folder.job(
        site.url(), file="whole.toml", handlers="grow.py", output={"path": "whole.jsonl"}
    ).run("run", "whole.toml")
    folder.job(
        site.url(),
        handlers="grow.py",
        politeness={"delay": 0.008},
        output={"path": name, "warc": "a.warc.gz"},
    )
    for _ in range(5):
        process, before = folder.start(), len(site.hits)
        process.until(lambda before=before: len(site.hits) > before)
        time.sleep(chance.uniform(0.1, 0.6))
        process.kill()
        if name == "out.jsonl":  # as if the kill fell in the middle of a write
            with (folder.path / name).open("ab") as file:
                file.write(b'{"half": ' * bool(file.tell()))
    assert folder.run().code == 0
    assert rows_of(folder.path / name) == rows_of(folder.path / "whole.jsonl")
    assert len(rows_of(folder.path / name)) == 800
    pages = sorted(url for url, _ in archived(folder.path / "a.warc.gz") if "robots" not in url)
    assert pages == sorted(map(site.url, ["/", *numbered(400)]))
    assert warcio_accepts(folder.path / "a.warc.gz")


def test_a_pipe_gets_each_record_at_least_once_and_nothing_else(serve, folder):
    site = serve({"/": page(*numbered(100))})
    words = ("run", site.url(), "-o", "-", "--delay", "0.01")
    first = folder.start(*words).until(lambda: len(site.pages) > 60)
    first.kill()
    lines = (first.wait().out + folder.run(*words).out).splitlines()
    assert {json.loads(line)["url"] for line in lines} == set(map(site.url, ["/", *numbered(100)]))


async def test_csv_keeps_text_as_text_and_numbers_as_numbers(serve, tmp_path):
    texts = ["=1+1", "+49 30", "-x", "@cmd", " =1", "\t=1"]
    await emit(
        serve,
        tmp_path / "a.csv",
        *({"=name": value} for value in [*texts, -3, -2.5, "-7", "a\r\nb", ["ç"]]),
    )
    with (tmp_path / "a.csv").open(encoding="utf-8", newline="") as file:
        cells = [row[0] for row in csv.reader(file)]
    assert cells == [
        "\ufeff'=name",
        *(f"'{text}" for text in texts),
        "-3",
        "-2.5",
        "-7",
        "a\r\nb",
        '["ç"]',
    ]


async def test_sqlite_keeps_types_and_takes_any_field_name(serve, tmp_path):
    await emit(
        serve,
        tmp_path / "a.sqlite",
        {"n": 1, "N": 2.5, 'a"; drop': "007", "tags": ["x"], "big": 2**63},
    )
    with closing(sqlite3.connect(tmp_path / "a.sqlite")) as file:
        assert file.execute("SELECT * FROM records").fetchall() == [
            (1, 1, 2.5, "007", '["x"]', str(2**63))
        ]


@pytest.mark.parametrize("name", ["mine.jsonl", "mine.csv", "mine.sqlite"])
@pytest.mark.parametrize("has_run", [False, True])
def test_a_file_that_the_job_did_not_write_is_never_touched(serve, folder, name, has_run):
    site = serve()
    if has_run:
        folder.job(site.url(), output={"path": name}).run()
    (folder.path / name).write_text("my own work")
    folder.job(site.url(), output={"path": name})
    for words in (
        ["run", "job.toml"],
        ["run", "job.toml", "--fresh"],
        ["export", "job.toml", "-o", name],
    ):
        assert folder.run(*words).code == 2
    assert (folder.path / name).read_text() == "my own work"
    assert len(site.pages) == has_run


async def test_an_unknown_suffix_is_refused(serve, tmp_path):
    with pytest.raises(JobError, match=r"use \.jsonl"):
        await run(serve().url(), output=tmp_path / "pages.xlsx")


def test_export_writes_the_records_again_in_any_format(serve, folder, state):
    site = serve({"/": page(*numbered(70))})
    (folder.path / "grow.py").write_text(GROWING, encoding="utf-8")
    folder.job(site.url(), handlers="grow.py", output={"warc": "a.warc.gz"}, **state).run()
    for name in ("b.csv", "b.sqlite", "b.jsonl.gz", "b.csv"):
        assert folder.run("export", "job.toml", "-o", name).code == 0
        assert rows_of(folder.path / name) == rows_of(folder.path / "pages.jsonl")
    assert len(folder.run("export", "job.toml", "-o", "-").out.splitlines()) == 140
    folder.run("export", "job.toml", "-o", "b.warc")
    assert archived(folder.path / "b.warc") == archived(folder.path / "a.warc.gz")


async def test_a_warc_holds_decoded_bodies_and_redirects(serve, tmp_path):
    site = serve(
        {
            "/": moved("/a"),
            "/a": html(gzip.compress(b"<p>tea"), Content_Encoding="gzip", X_Raw="caf\xe9"),
        }
    )
    await run(site.url(), warc=tmp_path / "a.warc")
    assert archived(tmp_path / "a.warc") == [
        (site.url("/robots.txt"), b""),
        (site.url(), b""),
        (site.url("/a"), b"<p>tea"),
    ]
    assert (tmp_path / "a.warc").read_bytes().startswith(b"WARC/1.1")
    assert warcio_accepts(tmp_path / "a.warc")


async def test_files_are_streamed_to_a_folder_under_safe_names(serve, folder):
    big, names = (
        random.Random(0).randbytes(3_000_000),
        ["/..%2F..%2Fup.pdf", "/a/CON.pdf", "/b/con.pdf", "/forbidden.pdf"],
    )
    site = serve({"*": answer(big, kind="application/pdf"), "/": page(*names)})
    site.routes["/robots.txt"] = answer("User-agent: *\nDisallow: /forbidden")
    files = folder.path / "files"
    await run(
        site.url(),
        body_bytes=1000,
        files={"match": "*.pdf", "folder": files},
        output=folder.path / "pages.jsonl",
    )
    saved = [files / record["file"] for record in folder.records() if "file" in record]
    assert (
        sorted(saved)
        == sorted(folder.path.rglob("*.pdf*"))
        == sorted((files / site.host).iterdir())
    )
    assert [path.read_bytes() == big for path in saved] == [True] * 3


async def test_a_handler_can_download_from_another_host_and_knows_the_name(serve, folder):
    cdn = serve({"/a.png": moved("/b.png"), "/b.png": answer(b"png", kind="image/png")})
    site = serve({"/": html(f"<img src={cdn.url('/a.png')}>")})
    settings = {
        "allow_private": True,
        "files": {"folder": folder.path},
        "output": folder.path / "pages.jsonl",
    }
    job = Crawler(site.url(), **QUICK, **settings)
    job.on()(lambda each: each.emit({"image": each.download(each.css("img")[0])}))
    await job.crawl()
    assert [(folder.path / record["image"]).read_bytes() for record in folder.records()] == [b"png"]


async def test_downloads_that_lead_to_one_file_each_get_their_name(serve, folder):
    site = serve(
        {"/": page("/dl?id=1", "/dl?id=2", "/a.pdf"), "*": moved("/a.pdf"), "/a.pdf": answer("pdf")}
    )
    settings = {
        "follow_links": False,
        "files": {"folder": folder.path},
        "output": folder.path / "pages.jsonl",
    }
    job = Crawler(site.url(), **QUICK, **settings)
    job.on("/")(lambda each: each.emit({"files": [each.download(link) for link in each.links]}))
    await job.crawl()
    assert [(folder.path / name).read_text() for name in folder.records()[0]["files"]] == [
        "pdf"
    ] * 3


def test_outputs_with_dots_in_their_names_have_states_of_their_own(serve, folder):
    for name in ("shop.a.jsonl", "shop.b.jsonl"):
        url = serve().url()
        folder.run("run", url, "-o", name, "--delay", "0")
        assert folder.urls(name) == [url]


async def test_the_table_of_links_may_not_take_the_records_file_by_another_spelling(serve, folder):
    site = serve({"/": page("/a"), "/a": page()})
    output = {"path": f"{folder.path}/a.csv", "links": f"{folder.path}/./a.csv"}
    with pytest.raises(JobError, match="a file of its own"):
        await Crawler(site.url(), **QUICK, state=folder.path / "state", output=output).crawl()
