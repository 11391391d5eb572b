import io
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from crawler.cli import main

RULES = b"User-agent: *\nDisallow: /private\n\n"
RULES += b"User-agent: Foo\nCrawl-delay: 5\nDisallow: /\nAllow: /open\n"


@pytest.fixture
def robots(capsys, tmp_path, monkeypatch):
    """Runs `crawler robots ...` beside a robots.txt, and gives its status and its output."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "robots.txt").write_bytes(RULES)

    def run(*arguments, stdin=b""):
        monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(stdin)))
        return main(["robots", *arguments]), "".join(capsys.readouterr())

    return run


@pytest.fixture
def site():
    """A loopback site. `answers` maps a path to a status, and a body or a redirect's target."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            status, body = server.answers.get(self.path, (404, b""))
            self.send_response(status)
            if status == 301:
                self.send_header("Location", body.decode())
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.answers, server.url = {}, f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def test_the_table(robots):
    status, output = robots(
        "test", "robots.txt", "/open", "/a/../private", "--agent", "Bar", "--agent", "Foo-Img,Foo"
    )
    assert status == 1
    assert output.splitlines() == [
        "VERDICT     AGENT        URL            WHY",
        "allowed     Bar          /open          no rule for * matches",
        "disallowed  Bar          /a/../private  line 2 (Disallow: /private) in the group for *",
        "allowed     Foo-Img,Foo  /open          line 7 (Allow: /open) in the group for Foo "
        "beats line 6 (Disallow: /)",
        "disallowed  Foo-Img,Foo  /a/../private  line 6 (Disallow: /) in the group for Foo",
        "Foo-Img,Foo is asked to wait 5 s between requests",
    ]


def test_json_from_standard_input(robots):
    status, output = robots(
        "test", "-", "https://example.com/open", "--agent", "foo", "--json", stdin=RULES
    )
    [verdict] = json.loads(output)["verdicts"]
    assert status == 0
    assert verdict["allowed"]
    assert verdict["delay"] == 5
    assert verdict["group_lines"] == [4]
    assert verdict["rule"] == {"line": 7, "allow": True, "pattern": "/open"}


def test_expecting_a_refusal(robots):
    assert robots("test", "robots.txt", "/private", "--expect", "disallowed")[0] == 0
    assert robots("test", "robots.txt", "/private", "/", "--expect", "disallowed")[0] == 1


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["test", "missing.txt"], "cannot read missing.txt"),
        (["lint", "public/robots.txt"], "cannot read public/robots.txt"),
        (["lint", "site.old/robots.txt"], "cannot read site.old/robots.txt"),
        (["lint", "ftp://127.0.0.1/"], "not an http or https URL"),
        (["test", "robots.txt", "page.html"], "start it with /"),
        (["test", "robots.txt", "/", "--agent", "Mozilla/5.0 (X11)"], "not a product token"),
        (["serve", "--port", "70000"], "cannot listen"),
    ],
)
def test_bad_usage(robots, arguments, cause):
    status, output = robots(*arguments)
    assert status == 2
    assert cause in output


def test_a_file_that_is_not_text_is_pointed_out(robots):
    assert "UTF-16" in robots("test", "-", "/private", stdin=RULES.decode().encode("utf-16"))[1]


def test_lint(robots):
    assert robots("lint", "-", stdin=b"User-agent: *\nDisallow: /") == (0, "No findings\n")
    assert [robots("lint", "robots.txt", *flags)[0] for flags in ([], ["--fail-on", "note"])] == [
        0,
        1,
    ]
    status, output = robots("lint", "-", stdin=b"User-agent: *\nDisallow: a\x1b[2J")
    assert status == 1
    assert output.splitlines() == [
        r"<stdin>:2: error: a\x1b[2J does not start with a slash. [no-leading-slash]",
        "    Effect: The rule matches nothing.",
        "    Fix: Write Disallow: /a%1B[2J",
        "1 error",
    ]
    assert (
        json.loads(robots("lint", "-", "--json", stdin=b"Disallow: /")[1])["findings"][0]["code"]
        == "outside-group"
    )


@pytest.mark.parametrize(
    ("answer", "tested", "linted", "meaning"),
    [
        ((200, RULES), 1, 0, "its rules apply"),
        ((404, RULES), 0, 3, "everything is allowed"),
        ((503, RULES), 3, 3, "no page is fetched"),
        ((301, b"/moved.txt"), 1, 0, "redirects to"),
    ],
)
def test_a_live_site(robots, site, answer, tested, linted, meaning):
    site.answers = {"/robots.txt": answer, "/moved.txt": (200, RULES)}
    status, output = robots("test", f"{site.url}/private")
    assert status == tested
    assert meaning in output
    assert robots("lint", site.url)[0] == linted


def test_a_live_file_in_the_wrong_place(robots, site):
    site.answers = {"/blog/robots.txt": (200, RULES)}
    status, output = robots("lint", f"{site.url}/blog/robots.txt")
    assert status == 1
    assert f"Serve it as {site.url}/robots.txt" in output


def test_a_sites_file_does_not_judge_another_origin(robots, site):
    status, output = robots("test", site.url, site.url.replace("http:", "https:"))
    assert status == 2
    assert "its own robots.txt" in output


@pytest.mark.parametrize(
    ("agents", "urls", "expected"),
    [
        ("Bar, Foo", "/a", [("Bar", "/a", True), ("Foo", "/a", False)]),
        ("Bar,Foo", "/a", [("Bar,Foo", "/a", False)]),
        ("Bar", "/a, /private", [("Bar", "/a", True), ("Bar", "/private", False)]),
        ("Bar", "/a,/private", [("Bar", "/a", True), ("Bar", "/private", False)]),
        ("Bar", "/a;/private", [("Bar", "/a", True), ("Bar", "/private", False)]),
        ("Bar", "/a, /private,", [("Bar", "/a", True), ("Bar", "/private", False)]),
        ("Bar/2.1", "/a,", [("Bar/2.1", "/a,", True)]),
        ("Bar", "/a b,c?to=/d,/private", [("Bar", "/a b,c?to=/d,/private", True)]),
    ],
)
def test_a_list_is_read_as_a_list(robots, agents, urls, expected):
    _, output = robots("test", "robots.txt", urls, "--agent", agents, "--json")
    report, _ = json.JSONDecoder().raw_decode(output)
    judged = [(each["agent"], each["url"], each["allowed"]) for each in report["verdicts"]]
    assert judged == expected
    assert ("falls back to Foo" in output) == (agents == "Bar,Foo")


def test_lint_prints_the_missing_rules_to_copy(robots):
    body = b"User-agent: *\nDisallow: /a\nDisallow: /b\nUser-agent: Foo\nDisallow:"
    assert "        Disallow: /a\n        Disallow: /b\n" in robots("lint", "-", stdin=body)[1]


def test_serve_refuses_a_file_too_long_to_edit(robots):
    status, output = robots("serve", "-", stdin=b"#" * 10_000_001)
    assert status == 2
    assert "over 10 MB" in output


def test_a_second_agent_does_not_pass_for_a_version(robots):
    _, output = robots("test", "robots.txt", "/a", "--agent", "Bar/Foo")
    assert "'Bar/Foo' is not a product token" in output
