"""`crawler robots serve`, in a real browser."""

import http.client
import os
import re
import shutil
import subprocess
import sys
from contextlib import closing
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect, sync_playwright


@pytest.fixture(scope="module")
def url():
    command = [sys.executable, "-m", "crawler", "robots", "serve"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            yield re.search(r"http://127\.0\.0\.1:\d+/", server.stdout.readline())[0]
        finally:
            server.terminate()


@pytest.fixture
def page():
    chromium = shutil.which("chromium")
    if not chromium:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("chromium is not on PATH")
    with (
        sync_playwright() as playwright,
        closing(playwright.chromium.launch(executable_path=chromium)) as browser,
    ):
        yield browser.new_page()


def test_verdicts_and_findings_follow_the_typing(url, page):
    requested, errors = [], []
    page.on("request", lambda request: requested.append(request.url))
    page.on("pageerror", lambda error: errors.append(error))
    page.goto(url)
    verdicts = page.locator("#verdicts td:first-child")
    expect(verdicts).to_have_count(6)

    page.fill("#agents", "Foo")
    page.fill("#urls", "/a\n/b\noops")
    page.fill("#text", "User-agent: *\n<img src=x onerror=alert(1)>\nDisallow: /")
    expect(verdicts).to_have_text(["disallowed", "disallowed"])
    page.locator("#text").press_sequentially("b")
    expect(verdicts).to_have_text(["allowed", "disallowed"])
    expect(page.locator("#problems")).to_contain_text("'oops' is not a path")
    expect(page.locator("#marks .disallowed")).to_have_css("top", "40px")
    expect(page.locator("#findings")).to_contain_text(
        "<img src=x onerror=alert(1)> is not a robots.txt field"
    )
    expect(page.locator("img")).to_have_count(0)

    page.get_by_role("button", name="line 3").click()
    assert (
        page.locator("#text").evaluate("t => t.value.slice(t.selectionStart, t.selectionEnd)")
        == "Disallow: /b"
    )
    assert [each for each in requested if not each.startswith(url)] == errors == []


@pytest.mark.parametrize(
    ("method", "path", "headers", "status"),
    [
        ("GET", "/", {}, 200),
        ("GET", "/start", {"Host": "rebound.example"}, 403),
        ("GET", "/__init__.py", {}, 404),
        ("POST", "/check", {"Content-Type": "text/plain"}, 400),
        ("POST", "/check", {"Content-Type": "application/json"}, 400),
        (
            "POST",
            "/check",
            {"Content-Type": "application/json", "Content-Length": "999999999"},
            413,
        ),
    ],
)
def test_the_server_answers_only_its_own_page(url, method, path, headers, status):
    with closing(http.client.HTTPConnection(urlsplit(url).netloc)) as connection:
        connection.request(method, path, headers=headers)
        assert connection.getresponse().status == status
