"""`status`, `why`, `report` and the live panel."""

import json
import os
import pty
import subprocess
import sys
from contextlib import suppress

import pytest
from playwright.sync_api import sync_playwright

from web import answer, moved, numbered, page

NASTY = "<script>document.title='owned'</script>\x1b[2J"


@pytest.fixture
def site(serve, folder, state):
    made = serve(
        {
            "/": page("/a", "/private/x", "/b.zip"),
            "/a": page("/old", "/flaky"),
            "/old": moved("/lost"),
        }
    )
    made.routes |= {"/lost": answer(status=404), "/flaky": [answer(status=500), page()]}
    made.routes["/robots.txt"] = answer("User-agent: *\nDisallow: /private\nCrawl-delay: 0.02")
    folder.job(made.url(), scope={"exclude": ["*.zip"]}, **state).run()
    return made


def test_why_tells_each_fate(site, folder):
    told = {
        "/lost": [
            "failed (HTTP 404)",
            f"seed {site.url()}",
            f"→ {site.url('/a')}",
            f"→ {site.url('/old')}",
        ],
        "/flaky": ["done", "HTTP 500", "HTTP 200"],
        "/private/x": ["refused", "line 2", "Disallow: /private"],
        "/b.zip": ["skipped", "'*.zip' in scope.exclude"],
        "/unseen": ["never seen", "would be queued"],
        "/private/unseen": ["never seen", "would be refused", "line 2"],
        "/unseen.zip": ["never seen", "would be skipped"],
    }
    for path, phrases in told.items():
        out = folder.run("why", "job.toml", site.url(path)).out
        assert all(phrase in out for phrase in phrases), out


def test_status_while_the_job_runs(serve, folder, state):
    quick, slow = (
        serve(),
        serve({"/": page(*numbered(9)), "/p0": answer(status=429, Retry_After="120")}),
    )
    process = (
        folder.job(quick.url(), slow.url(), **state)
        .start()
        .until(lambda: slow.on("/p0") and quick.pages)
    )
    status = json.loads(folder.run("status", "job.toml", "--json").out)
    assert status["state"] == "running"
    assert status["fates"]["done"] == 2
    assert status["fates"]["queued"] == 9
    assert {host["host"]: host["state"] for host in status["hosts"]} == {
        quick.host: "finished",
        slow.host: "waiting for Retry-After",
    }
    process.popen.terminate()
    process.wait()
    assert folder.run("status", "job.toml").out.startswith(
        "Stopped: 2 records, 1 of 2 hosts finished"
    )


def test_a_sites_text_stays_text(serve, folder, chromium):
    site = serve({"/": page(title=NASTY.replace("<", "&lt;"))})
    (folder.path / "a.py").write_text(
        "import crawler\nc = crawler.Crawler()\n@c.on()\ndef f(p): raise OSError(p.title)"
    )
    shown = (
        folder.job(site.url(), handlers="a.py").run().err
        + folder.run("why", "job.toml", site.url()).out
    )
    assert "\x1b" not in shown
    assert "\\x1b[2J" in shown
    folder.run("report", "job.toml")
    with sync_playwright() as playwright:
        tab, asked = playwright.chromium.launch(executable_path=chromium).new_page(), []
        tab.on("request", lambda request: asked.append(request.url))
        tab.goto((folder.path / "report.html").as_uri())
        assert tab.title() != "owned"
        assert len(asked) == 1
        assert "<script>document.title" in tab.inner_text("body")


def test_a_terminal_shows_what_each_host_waits_for(serve, folder):
    paced = serve(
        {"/": page(*numbered(50)), "/robots.txt": answer("User-agent: *\nCrawl-delay: 0.5")}
    )
    paused, down = (
        serve({"/": answer(status=429, Retry_After="90")}),
        serve({"/robots.txt": answer(status=503)}),
    )
    folder.job(
        paced.url(), paused.url(), down.url(), limits={"seconds": 3}, network={"retry_delay": 60}
    )
    screen, terminal = pty.openpty()
    command, shown = [sys.executable, "-m", "crawler", "run", "job.toml"], b""
    with subprocess.Popen(
        command,
        cwd=folder.path,
        stderr=terminal,
        env=os.environ | {"TERM": "xterm", "COLUMNS": "80"},
    ):
        os.close(terminal)
        with suppress(OSError):  # how Linux ends a terminal's output
            while chunk := os.read(screen, 65536):
                shown += chunk
    os.close(screen)
    for phrase in ("pages/s", "left", "Crawl-delay, 0.5 s", "Retry-After", "robots.txt outage"):
        assert phrase in shown.decode()
