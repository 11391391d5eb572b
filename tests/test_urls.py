"""URL handling, patterns and admission."""

import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from crawler.job.load import from_settings
from crawler.job.scope import Scope
from crawler.model import urls
from crawler.model.patterns import Patterns
from crawler.model.queued import QueuedUrl

BASE = "https://example.com/a/b?c=d"
PIECES = [
    "/",
    "//",
    ".",
    "..",
    "?",
    "#",
    "@",
    ":",
    "%",
    "%2f",
    "%2e",
    " ",
    "\n",
    "\\",
    "é",
    "a",
    "B",
    "[",
    "&",
    "=",
]
references = st.lists(
    st.sampled_from([*PIECES, "http:", "https:", "x.example", "8", "::1]"]), max_size=8
).map("".join)


@given(references | st.text())
def test_a_resolved_url_is_stable_and_is_what_gets_sent(reference):
    if url := urls.resolve(reference, BASE):
        assert urls.resolve(url, "http://other.example/") == url
        assert re.fullmatch(r"[!-~]+", url)
        assert "#" not in url
        assert "@" not in urls.origin_of(url)
        assert urls.host_of(url) in urls.origin_of(url)


@given(
    st.lists(references, max_size=6),
    st.lists(st.sampled_from(["/a/b", "/a/c?x=/y", "/d/", "/"]), max_size=4),
)
def test_remembering_links_never_loses_one(found, pages):
    scope, bases = Scope(from_settings({})), [f"https://example.com{path}" for path in pages]
    admitted = {
        link.url for base in bases for link in scope.admit_found(found, base, QueuedUrl(0, 1, base))
    }
    assert admitted == {urls.resolve(each, base) for base in bases for each in found} - {None}


@pytest.mark.parametrize(
    ("text", "url"),
    [
        ("Example.COM", "https://example.com/"),
        (" http://example.com:80/a#b ", "http://example.com/a"),
        ("localhost:8000/x", "https://localhost:8000/x"),
        ("bücher.example", "https://xn--bcher-kva.example/"),
    ],
)
def test_typed_urls(text, url):
    assert urls.typed(text) == url


def test_a_host_is_the_same_across_ports_and_a_final_dot():
    spellings = ["http://a.example/", "https://a.example:8443/", "http://a.example./"]
    assert set(map(urls.host_of, spellings)) == {"a.example"}
    assert urls.host_of("http://[::1]:80/") == "[::1]"


@pytest.mark.parametrize(
    ("pattern", "target", "matches"),
    [
        ("/docs/*", "/docs/a/b?c", True),
        ("/docs/*", "/x/docs/a", False),
        ("/docs", "/docs/a", False),
        ("/*?page=*", "/a?page=2", True),
        ("/*?page=*", "/a&page=2", False),
        ("/a[1]", "/a[1]", True),
        ("/çay/*", "/%C3%A7ay/1", True),
        ("https://example.com/*.pdf", "/a.pdf", True),
        ("http://example.com/*", "/a", False),
        (re.compile(r"/\d+$"), "/item/12", True),
    ],
)
def test_patterns(pattern, target, matches):
    assert bool(Patterns([pattern]).match(f"https://example.com{target}")) == matches


@pytest.mark.parametrize(
    ("target", "kind"),
    [("/a/b" * 5, ""), ("/a/b" * 6, "repeating path"), ("/" + "x" * 5000, "URL too long")],
)
def test_traps_meet_plain_limits(target, kind):
    assert Scope(from_settings({})).admit(f"https://example.com{target}", 1, None).kind == kind
