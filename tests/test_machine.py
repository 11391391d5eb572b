"""Faults of the machine. Each gives a clear error, and once it is mended nothing is lost."""

import resource
import sqlite3
import time
from contextlib import closing

import pytest

from commands import run
from web import least_gap, numbered, page


def limited(kind, amount):
    return {"preexec_fn": lambda: resource.setrlimit(kind, (amount, amount))}


def assert_explained(ending, said, code=1):
    assert ending.code == code, ending.err
    assert said in ending.err, ending.err
    assert "Traceback" not in ending.err, ending.err


@pytest.mark.parametrize("room", [2000, 60_000, 400_000, 900_000])
def test_a_full_disk(serve, folder, room):
    site = serve({"/": page(*numbered(300)), "*": page(title="long " * 1000)})
    ending = folder.job(site.url()).run(**limited(resource.RLIMIT_FSIZE, room))
    assert_explained(ending, "cannot be")
    assert folder.run().code == 0
    assert folder.urls() == sorted(map(site.url, ["/", *numbered(300)]))


def test_an_unwritable_output_shows_before_any_page(serve, folder):
    site = serve()
    (folder.path / "out").write_text("a file, where the folder should be")
    assert_explained(
        folder.job(site.url(), output={"path": "out/pages.jsonl"}).run(),
        "pages.jsonl cannot be written",
    )
    assert not site.pages
    (folder.path / "out").unlink()
    assert folder.run().code == 0
    assert len(folder.records("out/pages.jsonl")) == 1


def test_a_deleted_or_cut_output_is_written_again(serve, folder):
    site, output = serve({"/": page(*numbered(100))}), folder.path / "pages.jsonl"
    process = folder.job(site.url(), politeness={"delay": 0.01}).start()
    process.until(lambda: output.exists() and output.stat().st_size)
    output.unlink()
    assert process.wait().code == 0
    assert len(folder.urls()) == 101
    whole = output.read_bytes()
    output.write_bytes(whole[:5000])
    assert folder.run().code == 0
    assert output.read_bytes() == whole


def test_a_lost_state_does_not_cost_the_output(serve, folder):
    site, output = serve({"/": page(*numbered(500))}), folder.path / "pages.jsonl"
    process = folder.job(site.url(), politeness={"delay": 0.01}).start()
    process.until(lambda: output.exists() and output.stat().st_size).kill()
    kept = output.read_bytes()
    (folder.path / "job.state").rename(folder.path / "elsewhere")
    assert_explained(folder.run(), "did not write it", 2)
    assert output.read_bytes() == kept


def test_a_low_file_limit_only_slows_the_run(serve, folder):
    sites = [serve({"/": page(*numbered(3))}) for _ in range(100)]
    assert (
        folder.job(*(site.url() for site in sites)).run(**limited(resource.RLIMIT_NOFILE, 48)).code
        == 0
    )
    assert len(folder.records()) == 400


@pytest.mark.parametrize("jump", [-7200, 7200])
async def test_a_clock_that_jumps_does_not_change_the_pace(serve, monkeypatch, jump):
    site, real = serve({"/": page(*numbered(8))}), time.time
    monkeypatch.setattr(time, "time", lambda: real() + jump * (len(site.hits) % 2))
    assert (await run(site.url(), delay=0.03, seconds=20)).pages == 9
    assert least_gap(site.hits) >= 0.03


def test_a_clock_set_back_between_runs_holds_no_retry_up(serve, folder):
    site = serve({"/": page("/a")})
    folder.job(site.url()).run("run", "job.toml", "--pages", "1")
    with closing(sqlite3.connect(folder.path / "job.state/state.sqlite")) as db, db:
        db.execute("UPDATE urls SET not_before = ?", [time.time() + 86400])
    assert folder.start().wait(30).code == 0
    assert site.pages == ["/", "/a"]


@pytest.mark.parametrize("command", ["run", "status"])
def test_a_damaged_or_newer_state(serve, folder, command):
    folder.job(serve().url()).run()
    file = folder.path / "job.state/state.sqlite"
    sound = file.read_bytes()
    for damaged in (b"nonsense" * 1000, sound[:4096] + bytes(len(sound) - 4096)):
        file.write_bytes(damaged)
        assert_explained(folder.run(command, "job.toml"), "damaged")
    file.write_bytes(sound)
    with closing(sqlite3.connect(file)) as db, db:
        db.execute("UPDATE meta SET value = '99' WHERE name = 'version'")
    assert_explained(folder.run(command, "job.toml"), "has format 99")
    file.write_bytes(sound)
    assert folder.run(command, "job.toml").code == 0
    assert len(folder.records()) == 1
