"""What a newcomer types by mistake, or in a way of their own: it works, or the cause is named."""

import os
from pathlib import Path

import pytest

from crawler import Crawler, JobError
from crawler.cli.jobs import job_file
from crawler.job import load

from commands import QUICK, run
from web import html, page

URL = "http://127.0.0.1:9/"
ASCII = os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}


@pytest.fixture
def site(serve):
    return serve({"/": page("/a", "/b", "/c"), "/a": page(), "/b": page(), "/c": page()})


def crawl(folder, url, *words):
    return folder.run("run", url, "--delay", "0", *words)


# Words of a command


@pytest.mark.parametrize(
    ("name", "said"),
    [
        ("pages.state", "repeat the command"),
        ("./pages.state/", "repeat the command"),
        ("shop.py", 'handlers = "shop.py"'),
        ("missing.xlsx", "as CSV"),
    ],
)
def test_a_files_name_is_not_taken_for_a_domain(tmp_path, monkeypatch, name, said):
    monkeypatch.chdir(tmp_path)
    Path("pages.state").mkdir()
    Path("shop.py").touch()
    with pytest.raises(JobError, match=said):
        job_file([name])


@pytest.mark.parametrize("target", ["example.com.py", "example.com/list.csv", "example.com"])
def test_a_domain_is_not_taken_for_a_files_name(tmp_path, monkeypatch, target):
    monkeypatch.chdir(tmp_path)
    Path("example.com").mkdir()
    assert job_file([target]) is None


def test_a_list_that_is_set_twice_holds_both(site, folder):
    crawl(folder, site.url(), "--set", "exclude=/a", "--set", "exclude=/b")
    assert folder.urls() == [site.url(), site.url("/c")]


def test_a_number_that_is_set_twice_is_the_last(site, folder):
    crawl(folder, site.url(), "--set", "depth=5", "--set", "depth=0")
    assert folder.urls() == [site.url()]


def test_a_host_in_quotes_is_one_step_of_a_setting():
    job = load.from_settings({'sites."example.com".delay': 5})
    assert job.sites["example.com"].delay == 5


def test_a_bare_name_leads_into_its_table():
    job = load.from_settings({"headers.Accept-Language": "de"})
    assert job.network.headers == {"Accept-Language": "de"}


def test_the_output_can_be_set_as_a_table(site, folder):
    crawl(folder, site.url(), "--set", "output={copies=true}")
    assert len(folder.urls()) == 4


def test_a_name_may_start_with_a_tilde(site, folder):
    crawl(folder, site.url(), "-o", "~draft.jsonl")
    assert len(folder.urls("~draft.jsonl")) == 4


def test_a_crawl_that_joins_an_earlier_one_says_so(site, serve, folder):
    crawl(folder, site.url())
    other = serve({"/": page()})
    assert "also holds 4 records of an earlier crawl" in crawl(folder, other.url()).err


def test_a_crawl_that_goes_on_is_not_another(site, folder):
    crawl(folder, site.url(), "--pages", "2")
    assert "earlier crawl" not in crawl(folder, site.url()).err


def test_a_crawl_goes_on_from_a_state_that_a_kill_left_empty(site, folder):
    (folder.path / "pages.state").mkdir()
    (folder.path / "pages.state/state.sqlite").touch()
    crawl(folder, site.url())
    assert len(folder.urls()) == 4


def test_a_replay_has_no_traffic(site, folder):
    crawl(folder, site.url(), "--warc", "a.warc")
    ending = crawl(folder, site.url(), "--replay", "a.warc")
    assert "4 pages" in ending.err
    assert "Traffic" not in ending.err


# Questions


@pytest.mark.parametrize("word", ["pages.jsonl", "pages"])
def test_a_question_about_an_output_points_to_its_job(site, folder, word):
    crawl(folder, site.url())
    assert "did you mean pages.state?" in folder.run("status", word).err


def test_a_question_does_not_repeat_a_databases_password(folder):
    ending = folder.run("status", "postgresql://ada:oolong@127.0.0.1:9/teas")
    assert "write a job file" in ending.err
    assert "oolong" not in ending.err


def test_why_knows_the_flags_of_the_last_run(site, folder):
    folder.job(site.url()).run("run", "job.toml", "--set", "exclude=/secret*")
    assert "would be skipped" in folder.run("why", "job.toml", site.url("/secret")).out


def test_why_tells_a_route_from_its_page(site, folder):
    crawl(folder, site.url("/a#/cart"))
    assert "it is a seed" in folder.run("why", "pages.state", site.url("/a#/cart")).out


def test_a_question_needs_no_signing_key(site, folder):
    folder.run("keys", "new", "bot.pem")
    signing = ["--set", "signing_key=bot.pem", "--set", "key_directory=https://bot.example"]
    crawl(folder, site.url(), *signing)
    (folder.path / "bot.pem").unlink()
    assert "Finished: 4 records" in folder.run("status", "pages.state").out


def test_a_report_goes_to_a_pipe(site, folder):
    crawl(folder, site.url())
    assert "<h2>Broken links</h2>" in folder.run("report", "pages.state", "-o", "-").out


def test_a_report_makes_its_folder(site, folder):
    crawl(folder, site.url())
    folder.run("report", "pages.state", "-o", "new/report.html")
    assert "<h2>Broken links</h2>" in (folder.path / "new/report.html").read_text("utf-8")


def test_why_works_in_an_ascii_locale(site, folder):
    crawl(folder, site.url())
    assert folder.run("why", "pages.state", site.url("/a"), env=ASCII).code == 0


def test_a_piped_value_is_utf8_in_an_ascii_locale(folder):
    (folder.path / "a.html").write_text("<meta charset=utf-8><h1>çay — 茶</h1>", "utf-8")
    assert folder.run("shell", "a.html", "--get", "h1", env=ASCII).out == "çay — 茶\n"


# A handlers file

WITH_A_CLASS = """
from __future__ import annotations
import dataclasses, decimal, pickle
import msgspec
from crawler import Crawler

@dataclasses.dataclass
class Tea:
    price: decimal.Decimal

shop = Crawler()

@shop.on("/")
def read(page):
    page.emit(pickle.loads(pickle.dumps(msgspec.convert({"price": "4.50"}, Tea))))
"""


@pytest.mark.parametrize("name", ["shop.py", "signal.py"])
def test_a_handlers_file_is_a_module_like_any_other(site, folder, name):
    (folder.path / "code").mkdir()
    (folder.path / "code" / name).write_text(WITH_A_CLASS)
    folder.job(site.url(), handlers=f"code/{name}").run()
    assert folder.records() == [{"price": "4.50"}]


def test_a_handlers_file_cannot_crawl_without_its_job(site, folder):
    script = f"from crawler import Crawler\nshop = Crawler({site.url()!r}, delay=0)\nshop.run()"
    (folder.path / "shop.py").write_text(script)
    ending = folder.job(handlers="shop.py").run()
    assert "shop.py, line 3: the job runs this Crawler" in ending.err
    assert site.hits == []


# Python


def handler(page):
    pass


@pytest.mark.parametrize(
    ("slip", "said"),
    [
        (lambda: Crawler().on(handler), r"write @on\(\)"),
        (lambda: Crawler().route(handler), "a route needs a name"),
        (lambda: Crawler().on(statuses=404), r"such as \[404\]"),
        (lambda: Crawler().route("a", statuses="404"), r"such as \[404\]"),
        (lambda: Crawler(Path("seeds.txt")), "seeds_file="),
        (lambda: Crawler(None), "not None"),
        (lambda: Crawler(URL, handlers=__file__), "Crawler.from_file"),
        (lambda: Crawler(URL, output="a\0.csv"), "control character"),
        (lambda: Crawler().add([URL]), "must be text, not list"),
        (lambda: Crawler(URL).run(replay=True), "the path of a WARC file"),
    ],
)
def test_a_slip_in_python_is_named(slip, said):
    with pytest.raises(JobError, match=said):
        slip()


def test_seeds_given_both_ways_all_count():
    assert Crawler(f"{URL}a", seeds=[f"{URL}b"]).job.seeds == [f"{URL}a", f"{URL}b"]


@pytest.fixture
def manual(serve):
    start = html("<h1>Start</h1><a href=/docs/next>next</a><a href=/shop>shop</a>")
    return serve({"/docs/start": start, "/docs/next": page(), "/shop": page()})


async def test_markdown_keeps_to_the_seeds_folder_from_python_too(manual, tmp_path):
    summary = await run(manual.url("/docs/start"), output={"markdown": tmp_path / "manual"})
    assert summary.fates["skipped"] == {"scope.include": 1}


async def test_markdown_with_a_handler_takes_the_whole_site(manual, tmp_path):
    crawler = Crawler(manual.url("/docs/start"), output={"markdown": tmp_path / "m"}, **QUICK)
    crawler.on()(handler)
    assert (await crawler.crawl()).pages == 3
