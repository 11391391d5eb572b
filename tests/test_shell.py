"""`crawler shell`, and the scope of `--markdown`."""

import subprocess
import sys

import pytest

from web import answer, html, least_gap, moved, page


def test_get_prints_each_value_of_a_url_or_a_file(serve, folder):
    markup = "<meta charset=utf-8><li>çay<li>tea"
    (folder.path / "saved.html").write_text(markup, "utf-8")
    for target in (serve({"/": html(markup)}).url(), "saved.html"):
        assert folder.run("shell", target, "--get", "li", "--delay", "0").out == "çay\ntea\n"


@pytest.mark.parametrize(
    ("path", "selector", "code", "said"),
    [
        ("/private", "h1", 1, "robots.txt"),
        ("/lost", "title", 1, "HTTP 404"),
        ("/", "h1", 1, "matches nothing"),
        ("/", "a[", 2, "--get 'a['"),
        (None, "h1", 2, "there is no file"),
    ],
)
def test_what_cannot_be_printed_is_explained(serve, folder, path, selector, code, said):
    rules = answer("User-agent: *\nDisallow: /private")
    site = serve({"/robots.txt": rules, "/lost": page(status=404)})
    target = site.url(path) if path else "none.html"
    ending = folder.run("shell", target, "--get", selector, "--delay", "0")
    assert ending.code == code
    assert said in ending.err
    assert "/private" not in site.pages


def test_fetch_keeps_the_pace_and_replaces_the_page(serve):
    site = serve({"/": page(title="first"), "/next": page(title="second")})
    typed = "print(page.title)\nfetch('next')\nprint(page.title)\n"
    command = [sys.executable, "-m", "crawler", "shell", site.url(), "--delay", "0.2"]
    ending = subprocess.run(command, input=typed, text=True, capture_output=True, check=True)
    assert [word for word in ending.stdout.split() if word.isalpha()] == ["first", "second"]
    assert least_gap(site.hits) >= 0.2


@pytest.mark.parametrize(
    ("seed", "more", "wanted"),
    [
        ("/docs/", [], ["/docs/", "/docs/a"]),
        ("/docs", [], ["/docs", "/docs/a"]),
        ("/docs/intro.html", [], ["/docs/a", "/docs/intro.html"]),
        ("/", [], ["/", "/blog", "/docs-old", "/docs/a"]),
        ("/docs/", ["--set", "include=/blog"], ["/blog", "/docs/"]),
    ],
)
def test_markdown_stays_under_the_seeds_path(serve, folder, seed, more, wanted):
    site = serve({seed: page("/docs/a", "/docs-old", "/blog")})
    assert folder.run("run", site.url(seed), "--delay", "0", "--markdown", "md", *more).code == 0
    assert sorted(site.pages) == wanted
    assert sorted(path.name for path in folder.path.iterdir()) == ["md", "md.state"]


def test_markdown_follows_a_seed_to_its_new_folder_also_after_a_stop(serve, folder):
    routes = {"/stable/": moved("/v2/"), "/v2/": page("a", "/v1/"), "/v2/a": page("b", "/blog")}
    site = serve(routes)
    words = ["run", site.url("/stable/"), "--delay", "0", "--markdown", "md"]
    folder.run(*words, "--pages", "1")
    folder.run(*words)
    assert site.pages == ["/stable/", "/v2/", "/v2/a", "/v2/b"]
