"""`crawler run`: its flags, job files, exit statuses and signals."""

import json
import os
import signal
import subprocess
import sys

import pytest

from web import answer, html, numbered, page

SEED = 'seeds = ["http://127.0.0.1:9/"]\n'


def test_urls_run_with_a_state_beside_the_output(serve, folder):
    site = serve({"/": page("/a", "/private", "/lost"), "/lost": answer(status=404)})
    site.routes["/robots.txt"] = answer("User-agent: *\nDisallow: /private")
    words = (
        "run",
        site.url(),
        "-o",
        "out/found.jsonl",
        "--delay",
        "0",
        "--token",
        "DocsBot",
        "--contact",
        "a@b.example",
    )
    ending = folder.run(*words)
    assert ending.code == 0
    assert ending.out == ""
    for said in ("2 pages", "HTTP 404 (1)", "robots.txt (1)", "found.jsonl"):
        assert said in ending.err
    assert site.hits[0].headers["User-Agent"] == "DocsBot/0.2.0 (+a@b.example)"
    assert "already finished" in folder.run(*words).err
    assert "Finished: 3 records" in folder.run("status", "out/found.state").out


def test_paths_are_relative_to_the_job_file(serve, folder):
    (folder.path / "jobs").mkdir()
    (folder.path / "jobs/seeds.csv").write_text(
        f"\ufeffMy sites;\n\nname;URL\nA;{serve().url()}\nB;not a url\n", "utf-8"
    )
    ending = folder.job(file="jobs/a.toml", seeds_file="seeds.csv").run("run", "jobs/a.toml")
    assert ending.code == 0
    assert "seeds.csv line 5" in ending.err
    assert len(folder.records("jobs/pages.jsonl")) == 1
    assert (folder.path / "jobs/a.state").is_dir()


def test_a_job_file_saved_on_windows_works(serve, folder):
    text = f"seeds = ['{serve().url()}']\n[politeness]\ndelay = 0\n[output]\npath = 'Çay.JSONL'\n"
    (folder.path / "JOB.TOML").write_text(text, "utf-8-sig", newline="\r\n")
    assert folder.run("run", "JOB.TOML").code == 0
    assert len(folder.records("Çay.JSONL")) == 1


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (SEED + "[politeness]\ndealy = 1", "politeness.dealy; did you mean delay?"),
        (SEED + "delay = 1", "under [politeness]"),
        ("[agent]\n" + SEED, "at the top"),
        (SEED + "[politeness]\ndelay = -1", "politeness.delay must be a number >= 0"),
        (SEED + "[politeness]\ndelay = nan", "politeness.delay must be"),
        (SEED + '[politeness]\ndelay = "1"', "must be a number, not '1'"),
        (SEED + "[politeness]\ndelay = 0,5", "line 3"),
        (SEED + "politeness = 1", "politeness must be a table"),
        (SEED + '[agent]\ntoken = "My Bot/1.0"', "one word"),
        (SEED + '[scope]\ninclude = ["docs/*"]', "start it with /"),
        (SEED + '[output]\npath = "C:\\Users\\a.csv"', "Windows path"),
        (SEED + '[output]\npath = "data\\new.csv"', "write a path with /"),
        (SEED + 'seeds_file = "."', "must be a plain file"),
        ("```toml\n" + SEED + "```", "take out the ```"),
        ('start_urls = ["https://example.com/"]', "did you mean seeds?"),
        (SEED + '[agent]\nuser_agent = "Bot"', "did you mean token?"),
        (SEED + '[output]\npath = "job.toml"', "no known suffix"),
        (SEED + '[[extract]]\nmatch = "/a"', "extract[1] needs fields"),
        (SEED + "[[extract]]\nfields = { a = 1 }", 'extract[1].fields."a" must be'),
        (SEED + '[render]\nmatch = "*"\nbrowser = "no-such"', "not a program"),
        (SEED + '[render]\nskip = ["images"]', "render.skip"),
        (SEED + 'seeds_file = "none.txt"', "there is no file"),
        ('seeds = ["ftp://example.com/"]', "not an http or https URL"),
        ("seeds = [“a”]", "straight quotes"),
        ("", "there is no seed"),
    ],
)
def test_a_bad_job_file_is_explained_and_changes_nothing(folder, text, said):
    (folder.path / "job.toml").write_text(text, "utf-8")
    ending = folder.run()
    assert said in ending.err
    assert ending.code == 2
    assert len(ending.err.splitlines()) == 1
    assert [path.name for path in folder.path.iterdir()] == ["job.toml"]


@pytest.mark.parametrize(
    ("words", "said"),
    [
        (["run"], "give a job file or a URL"),
        (["run", "none.toml"], "cannot be read"),
        (["run", "seeds.txt"], "--seeds-file"),
        (["run", "http://127.0.0.1:9/", "--delay", "-1"], "delay must be"),
        (["run", "http://127.0.0.1:9/", "--set", "dept=1"], "did you mean depth"),
        (["run", "http://127.0.0.1:9/", "--workers", "0"], "--workers"),
        (["run", "http://127.0.0.1:9/", "--replay"], "needs a WARC"),
        (["run", "http://127.0.0.1:9/", "--replay", "none.warc"], "No such file"),
        (["run", "http://127.0.0.1:9/", "-o", ""], "output"),
        (["run", "http://127.0.0.1:9/", "--set", "output=5"], "output.path must be text"),
        (["run", "http://127.0.0.1:9/", "--set", "output.markdown=5"], "markdown must be text"),
        (["status", "."], "has not run yet"),
    ],
)
def test_bad_words_are_explained_and_change_nothing(folder, words, said):
    ending = folder.run(*words)
    assert ending.code == 2, ending.err
    assert said in ending.err, ending.err
    assert list(folder.path.iterdir()) == [], ending.err


def test_a_host_that_stays_down_leaves_the_job_incomplete_until_it_is_back(serve, folder):
    good, down = serve(), serve({"/robots.txt": answer(status=503)})
    ending = folder.job(good.url(), down.url()).run()
    assert ending.code == 3
    assert "HTTP 503" in ending.err
    down.routes["/robots.txt"] = answer()
    assert folder.run().code == 0
    assert len(folder.records()) == 2


def test_a_time_limit_ends_a_run_well(serve, folder):
    site = serve({"/": page(*numbered(100))})
    ending = folder.job(site.url(), limits={"seconds": 0.5}, politeness={"delay": 0.1}).run()
    assert ending.code == 0
    assert "Stopped by limits.seconds" in ending.err


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
@pytest.mark.parametrize("workers", [1, 2])
def test_a_signal_stops_the_run_though_a_server_hangs(serve, folder, number, workers):
    site = serve({"/": page("/a", "/hang"), "/hang": [page(after=60), page()]})
    folder.job(site.url(), network={"timeout": 60})
    process = folder.start("run", "job.toml", "--workers", workers).until(lambda: site.on("/hang"))
    process.popen.send_signal(number)
    ending = process.wait(20)
    assert ending.code == 128 + number
    assert f"Stopped by {number.name}" in ending.err
    assert len(folder.records()) == 2
    assert folder.run().code == 0
    assert len(folder.records()) == 3


def test_ctrl_c_in_a_script_keeps_what_is_done_and_raises(serve, folder):
    site = serve({"/": page(*numbered(1000))})
    script = (
        f"import crawler; crawler.Crawler({site.url()!r}, delay=0.05, output='pages.jsonl').run()"
    )
    with subprocess.Popen(
        [sys.executable, "-c", script], cwd=folder.path, stderr=subprocess.PIPE, text=True
    ) as process:
        while len(site.pages) < 4 and process.poll() is None:
            site.closing.wait(0.01)
        process.send_signal(signal.SIGINT)
        assert process.communicate(timeout=20)[1].endswith("KeyboardInterrupt\n")
    assert folder.urls() == sorted(map(site.url, site.pages))


@pytest.mark.parametrize("closed", [0, 1, 2])
def test_a_closed_standard_stream_does_not_fail_a_run(serve, folder, closed):
    site = serve({"/": page()})
    ending = folder.job(site.url()).run(preexec_fn=lambda: os.close(closed))
    assert ending.code == 0
    assert ending.out == ""
    assert folder.urls() == [site.url()]


def test_a_script_runs_with_its_standard_input_closed(serve):
    script = f"import crawler; print(crawler.Crawler({serve({'/': page()}).url()!r}).run().pages)"
    said = subprocess.check_output([sys.executable, "-c", script], preexec_fn=lambda: os.close(0))
    assert said == b"1\n"


def test_records_do_not_vanish_into_a_closed_standard_output(serve, folder):
    folder.job(serve({"/": page()}).url(), output={"path": "-"})
    ending = folder.run(preexec_fn=lambda: os.close(1))
    assert ending.code == 1
    assert "Traceback" not in ending.err


def test_a_markdown_file_hides_the_secrets_in_its_links(serve, folder):
    site = serve({"/": html("<p>See <a href='/a?key=s3cret-key'>this</a>.")})
    folder.job(site.url(), secrets=["s3cret-key"], output={"markdown": "md"}).run()
    assert f"[this]({site.url('/a?key=[secret]')})" in (folder.path / "md/index.md").read_text()


def test_json_logs_are_one_object_a_line(serve, folder):
    site = serve({"/": page("/lost"), "/lost": answer(status=404)})
    events = [
        json.loads(line)
        for line in folder.job(site.url()).run("run", "job.toml", "--log", "json").err.splitlines()
    ]
    assert site.url("/lost") in events[0]["message"]
    assert events[-1]["event"] == "summary"
    assert events[-1]["complete"]
    assert events[-1]["records"] == 2


def test_the_demo_crawls_its_site_and_leaves_nothing(folder):
    ending = folder.run("demo")
    assert ending.code == 0
    assert "robots.txt (1)" in ending.err
    assert list(folder.path.iterdir()) == []
    assert "Sencha" in {json.loads(line)["title"] for line in ending.out.splitlines()}


@pytest.mark.parametrize(
    ("module", "extra", "settings"),
    [
        ("warcio", "warc", {"output": {"warc": "a.warc"}}),
        ("aiohttp_socks", "socks", {"network": {"proxy": "socks5://127.0.0.1:9"}}),
        ("psycopg", "postgres", {"state": "postgresql://127.0.0.1:9/db"}),
        ("playwright", "browser", {"render": {"match": ["*"]}}),
    ],
)
def test_a_missing_extra_gives_its_install_command(folder, module, extra, settings):
    (folder.path / f"{module}.py").write_text(f"raise ModuleNotFoundError(name={module!r})")
    ending = folder.job("http://127.0.0.1:9/", **settings).run()
    assert ending.code == 2
    assert f"pip install '.[{extra}]'" in ending.err
    assert len(ending.err.splitlines()) == 1
