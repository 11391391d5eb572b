"""`crawler robots serve`, in a real browser."""

import http.client
import os
import re
import shutil
import subprocess
import sys
from contextlib import closing, contextmanager
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect, sync_playwright

from crawler.robots.lint import lint

PHONE = {"width": 360, "height": 640}
DESKTOP = {"width": 1280, "height": 720}


@contextmanager
def served(*arguments):
    command = [sys.executable, "-m", "crawler", "robots", "serve", *arguments]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            yield re.search(r"http://127\.0\.0\.1:\d+/", server.stdout.readline())[0]
        finally:
            server.terminate()


@pytest.fixture(scope="module")
def url():
    with served() as address:
        yield address


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium")
    if not chromium:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("chromium is not on PATH")
    with (
        sync_playwright() as playwright,
        closing(playwright.chromium.launch(executable_path=chromium)) as launched,
    ):
        yield launched


@pytest.fixture
def page(browser):
    with closing(browser.new_context(permissions=["clipboard-read", "clipboard-write"])) as context:
        yield context.new_page()


def downloaded(page):
    with page.expect_download() as download:
        page.click("#download")
    assert download.value.suggested_filename == "robots.txt"
    return download.value.path().read_bytes()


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


def test_edits_outlive_a_reload_and_can_be_taken_away(url, page):
    mended = "User-agent: *\nDisallow: /thé\n"
    page.goto(url)
    page.fill("#text", mended)
    page.fill("#urls", "/thé")
    page.reload()
    expect(page.locator("#text")).to_have_value(mended)
    expect(page.locator("#verdicts td:first-child")).to_have_text(["disallowed"] * 2)

    assert downloaded(page) == mended.encode()
    page.click("#copy")
    expect(page.locator("#status")).to_have_text("Copied.")
    assert page.evaluate("navigator.clipboard.readText()") == mended

    page.on("dialog", lambda dialog: dialog.accept())
    page.click("#revert")
    expect(page.locator("#text")).to_have_value(re.compile("ExampleBot"))


def test_edits_of_one_file_do_not_hide_another(url, page):
    page.goto(url)
    page.fill("#text", "# edited")
    page.route("**/about", lambda route: route.fulfill(json={"digest": "other", "notice": ""}))
    page.reload()
    expect(page.locator("#text")).to_have_value(re.compile("ExampleBot"))


@pytest.mark.parametrize(
    "body",
    [
        b"\xef\xbb\xbfUser-agent: *\r\nDisallow: /th\xe9\r\n# \xf0\x9f\x92\x80 \xed\xa0\x80\r\n",
        "User-agent: *\nDisallow: /\n".encode("utf-16"),
        b"User-agent: *\r\n" + (b"#" * 998 + b"\r\n") * 600 + b"Disallow: /last\r\n",
    ],
    ids=["latin-1", "utf-16", "long"],
)
def test_a_file_stays_as_it_is_and_the_page_agrees_with_lint(page, tmp_path, body):
    (tmp_path / "robots.txt").write_bytes(body)
    told = [f"{each.level}, line {each.line}: {each.problem}" for each in lint(body)]
    assert told
    with served(str(tmp_path / "robots.txt")) as url:
        page.goto(url)
        expect(page.locator("#findings li")).to_contain_text(told)
        assert downloaded(page) == body

        page.locator("#text").press("Control+End")
        page.keyboard.type("#")
        page.reload()
        expect(page.locator("#findings li")).to_contain_text(told)
        assert downloaded(page) == body + b"#"


def test_commas_part_agents_and_urls(url, page):
    page.goto(url)
    page.fill("#text", "User-agent: GPTBot\nDisallow: /admin/")
    page.fill("#agents", "Googlebot, GPTBot")
    page.fill("#urls", "/a, /admin/")
    verdicts = page.locator("#verdicts td:first-child")
    expect(verdicts).to_have_text(["allowed", "allowed", "allowed", "disallowed"])
    page.fill("#agents", "Googlebot,GPTBot")
    expect(page.locator("#problems")).to_contain_text("is read as one crawler")
    page.fill("#agents", "Mozilla/5.0 (compatible; GPTBot/1.0)")
    expect(verdicts).to_have_count(0)


@pytest.mark.parametrize("size", [DESKTOP, PHONE], ids=["desktop", "phone"])
def test_a_link_brings_its_line_into_sight(url, page, size):
    page.set_viewport_size(size)
    page.goto(url)
    page.fill("#urls", "\n".join(f"/{number}" for number in range(20)))
    rules = [f"Disallow: {'page' * 30}{number}" for number in range(200)]
    page.fill("#text", "\n".join(["User-agent: *", *rules]))
    expect(page.locator("#marks .finding.error")).to_have_count(200)

    page.get_by_role("button", name="177 more").click()
    for line in (150, 2, 201):
        page.get_by_role("button", name=f"line {line}", exact=True).click()
        expect(page.locator("#marks .finding").nth(line - 2)).to_be_in_viewport(ratio=0.9)
        assert page.locator("#text").evaluate("box => box.scrollLeft") == 0


def test_verdicts_read_on_a_phone(url, page):
    page.set_viewport_size(PHONE)
    page.goto(url)
    for cell in ("td:nth-child(2)", "td:nth-child(4)"):
        assert page.locator(f"#verdicts {cell}").first.bounding_box()["width"] > 300
    assert page.evaluate("document.documentElement.scrollWidth") == PHONE["width"]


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
