"""Which URLs are the same, and what becomes of a link that says nofollow."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from crawler.job.load import from_settings
from crawler.job.recent_links import RecentLinks
from crawler.job.scope import Scope
from crawler.model import urls
from crawler.model.request import Request

from commands import run
from web import html, page

SITE = "https://example.com"
MARKED = '<a rel="nofollow noopener" href="/edit">edit</a>'


@pytest.fixture
def scope():
    return Scope(from_settings({"scope": {"ignore_params": ["sort*"]}}))


@pytest.mark.parametrize(
    ("given", "canonical"),
    [
        ("/a?utm_source=x&utm_medium=y", "/a"),
        ("/a?id=1&PHPSESSID=f00&gclid=2", "/a?id=1"),
        ("/a;jsessionid=F00.node1?id=1", "/a?id=1"),
        ("/a;JSESSIONID=F00;size=2/b", "/a;size=2/b"),
        ("/(S(lit3py55t21z5v55vlm25s55))/a.aspx", "/a.aspx"),
        ("/a?sorted=1&id=1", "/a?id=1"),
        ("/?utm_source=x#/cart?utm_source=y", "/#/cart?utm_source=y"),
        ("/%7eann/%c3%a9", "/~ann/%C3%A9"),
    ],
)
def test_sessions_and_trackers_make_no_url_new(scope, given, canonical):
    assert scope.canonical(SITE + given) == SITE + canonical


@pytest.mark.parametrize("target", ["/a?sid=7", "/a?session_id=7", "/a?next=;jsessionid=7", "/a?"])
def test_what_may_name_a_page_stays(scope, target):
    assert scope.canonical(SITE + target) == SITE + target


def test_a_requests_own_key_stands_for_its_url(scope):
    assert scope.key(f"{SITE}/a", Request(key="tea")) == scope.key(f"{SITE}/b", Request(key="tea"))


async def test_a_host_name_that_dns_could_not_hold_is_skipped(serve, state):
    name = ".".join(f"{n * 7919**9:x}" for n in range(1, 100))
    summary = await run(serve({"/": page(f"http://{name}/")}).url(), **state)
    assert summary.fates["skipped"] == {"bad host name": 1}


async def test_a_nofollow_link_gets_a_fate_and_no_request(serve, state):
    site = serve({"/": html(MARKED)})
    await run(site.url(), **state)
    summary = await run(site.url(), **state, scope={"exclude": ["/other"]})
    assert site.pages == ["/"]
    assert summary.fates["skipped"] == {"nofollow": 1}


@pytest.mark.parametrize("between", [["/a"], ["/a", "/b", "/c"]])
async def test_a_plain_link_overrules_an_earlier_nofollow(serve, state, between):
    steps = zip(between, [*between[1:], "/edit"], strict=True)
    site = serve({"/": html(MARKED + '<a href="/a">a</a>')} | {a: page(b) for a, b in steps})
    summary = await run(site.url(), **state)
    assert site.pages == ["/", *between, "/edit"]
    assert summary.count("skipped") == 0


async def test_a_later_seed_overrules_nofollow(serve, state):
    site = serve({"/": html(MARKED)})
    await run(site.url(), **state)
    await run(site.url(), site.url("/edit"), **state)
    assert site.pages == ["/", "/edit"]


async def test_an_owner_turns_nofollow_off_in_the_same_job(serve, state):
    site = serve({"/": html(MARKED)})
    await run(site.url(), **state)
    await run(site.url(), **state, sites={site.host: {"nofollow": False}})
    assert site.pages == ["/", "/edit"]


PIECES = ["/", "../", "./", "a", "b", "b/", ".", "?q", "//", "%2e", "\\", " ", "http:", "b.test/"]
BASES = ["http://a.test/", "http://a.test/b/a?q=/", "http://a.test/b/b/", "https://b.test/a/b"]
references = st.lists(st.sampled_from(PIECES), max_size=5).map("".join)


@settings(max_examples=300)
@given(st.lists(st.tuples(st.sampled_from(BASES), st.lists(references, max_size=12)), max_size=8))
def test_remembering_links_never_hides_a_new_url(pages):
    recent = RecentLinks()
    met = set()
    for base, written in pages:
        resolved = dict.fromkeys(urls.resolve(each, base) for each in written)
        assert recent.new_urls(written, base) == [url for url in resolved if url and url not in met]
        met.update(resolved)
