"""What an answer's headers and markup say: its type, a quota, a bot wall."""

import pytest
from multidict import CIMultiDict, CIMultiDictProxy

from crawler import Crawler
from crawler.errors import Walled
from crawler.fetch.walls import Lookout
from crawler.model.response import Intake, Response

from commands import QUICK, run
from mocks import SHOP, asked, no_rules, sent, show

pytest_plugins = ["mocks"]

ANUBIS = '<title>Wait</title><script id="anubis_challenge" type="application/json">{}</script>'


def head(*fields, status=200):
    return Response(f"{SHOP}/", status, CIMultiDictProxy(CIMultiDict(fields)))


@pytest.mark.parametrize(
    ("values", "media_type", "charset"),
    [
        (["text/plain", "Text/HTML"], "text/html", None),
        (["text/plain;charset=gbk, text/html"], "text/html", None),
        (["text/html;charset=gbk", "text/html"], "text/html", "gbk"),
        (["text/html;charset=gbk", "text/html;charset=utf-8"], "text/html", "utf-8"),
        (["text/html", "*/*", "nonsense", ""], "text/html", None),
        (['text/html;a="b,c/d";charset=gbk'], "text/html", "gbk"),
        ([], "", None),
    ],
)
def test_the_last_content_type_wins(values, media_type, charset):
    response = head(*(("Content-Type", value) for value in values))
    assert response.media_type == media_type
    assert response.charset == charset


@pytest.mark.parametrize(
    ("limit", "policy", "quota"),
    [
        ('"default";r=50;t=30', "", (0.6, 30)),
        ('"default"; t=30; r=0; pk=:YQ==:', "", (30, 30)),
        ('"burst";r=10;t=1, "day";r=100;t=500', "", (5, 500)),
        ('"a,b;r=1";r=10;t=20', "", (2, 20)),
        ('"a";r=10', '"a";q=100;w=60', (6, 60)),
        ('"a";r=10;t=20', '"a";q=100;qu="content-bytes"', None),
        ('"a";r=0;t=20', '"a";q=100;qu="content-bytes"', (20, 20)),
        ('"a";r=-1;t=9, "b";r=2;t=4', "", (2, 4)),
        ("limit=100, remaining=50, reset=5", "", (0.1, 5)),
        ('"default";a=50;w=30', '"default";q=100;w=60', (0.6, 30)),
        ('"5-in-3sec"; r=4; t=3', '"5-in-3sec"; q=5; w=3; pk=:MTJjYTE3YjQ5YWYy:', (0.75, 3)),
        ("limit=100, remaining=50, reset=1799088792", "", None),
        ('"a";r=10', "", None),
        ('"a";r=1.5;t=2', "", None),
        ('"a";r=1;t=0', "", None),
        ('"a;r=1;t=2', "", None),
        ('"a";r=1;t=' + "9" * 30, "", None),
    ],
)
def test_a_rate_limit_is_spread_over_its_time(limit, policy, quota):
    assert head(("RateLimit", limit), ("RateLimit-Policy", policy)).rate_limit == quota


@pytest.mark.parametrize(
    ("prefix", "left", "reset", "quota"),
    [
        ("", "4", "3", (0.75, 3)),
        ("", "4", "1609844400", (15, 60)),
        ("", "4", "1609844000", None),  # already past
        ("", "4", "soon", None),
        ("X-", "4", "3", None),
        ("X-", "0", "3", (3, 3)),
        ("X-", "0", "1609844400", (60, 60)),
        ("x-", "0", "1609844400.25", (61, 61)),
        ("X-", "0", "1609844400000", (60, 60)),
        ("X-", "0", "", None),
    ],
)
def test_a_rate_limit_may_come_in_separate_headers(prefix, left, reset, quota):
    answer = head(
        ("Date", "Tue, 05 Jan 2021 10:59:00 GMT"),
        (f"{prefix}RateLimit-Remaining", left),
        (f"{prefix}RateLimit-Reset", reset),
    )
    assert answer.rate_limit == quota


def test_an_empty_rate_limit_does_not_hide_the_separate_headers():
    answer = head(("RateLimit", ""), ("RateLimit-Remaining", "4"), ("RateLimit-Reset", "3"))
    assert answer.rate_limit == (0.75, 3)


async def test_a_quota_that_is_too_long_to_wait_for_is_named_as_the_cause(web):
    site = "https://rationed.test"  # of its own, since the process remembers the pause
    web.get(f"{site}/robots.txt", status=404)
    show(web, f"{site}/", body='<a href="/a">a</a>', headers={"RateLimit": '"day";r=0;t=86400'})
    assert "RateLimit asks for a pause of 24 h" in str(await run(site))


@pytest.mark.parametrize("other", [("Retry-After", "5"), ("Age", "40")])
def test_a_rate_limit_yields_to_retry_after_and_is_not_taken_from_a_cache(other):
    assert head(("RateLimit", '"a";r=0;t=60'), other, status=429).rate_limit is None


WALLS = {
    "Cloudflare": {"status": 403, "headers": {"cf-mitigated": "challenge"}},
    "AWS WAF": {"status": 202, "headers": {"x-amzn-waf-action": "challenge"}},
    "Vercel": {"status": 429, "headers": {"x-vercel-mitigated": "challenge"}},
    "Anubis": {"body": ANUBIS},
    "USD 0.01": {"status": 402, "headers": {"crawler-price": "USD 0.01"}},
}


@pytest.mark.parametrize("wall", WALLS)
async def test_a_wall_is_named_and_not_tried_again(web, wall):
    no_rules(web)
    show(web, f"{SHOP}/", **WALLS[wall])
    async with Crawler(**QUICK) as client:
        with pytest.raises(Walled, match=wall):
            await client.fetch(SHOP)
    assert len(sent(web, f"{SHOP}/")) == 1


@pytest.mark.parametrize("wall", WALLS)
async def test_a_wall_in_place_of_robots_txt_lets_no_page_through(web, wall):
    show(web, f"{SHOP}/robots.txt", **WALLS[wall])
    await run(SHOP)
    assert asked(web) == []


@pytest.mark.parametrize(
    "body",
    [
        "<title>Just a moment...</title>Checking your browser. Making sure you're not a bot!",
        '<pre>&lt;script id="anubis_challenge"&gt;</pre>',
        f"<!-- {ANUBIS} -->",
        '<h2 id="anubis_challenge">anubis_challenge</h2>',
    ],
)
async def test_a_page_about_walls_is_a_page(web, body):
    no_rules(web)
    show(web, f"{SHOP}/", body=body, headers={"Server": "cloudflare", "cf-ray": "1"})
    assert (await run(SHOP)).pages == 1


def test_a_wall_is_seen_in_a_body_that_goes_to_a_sink_byte_by_byte():
    response = head(("Content-Type", "text/html"))
    written = bytearray()
    lookout = Lookout()
    intake = lookout.watching(response, Intake(1000, sink=written.extend))
    for byte in ANUBIS.encode():
        intake.sink(bytes([byte]))
    with pytest.raises(Walled):
        lookout.check(response)
    assert written == ANUBIS.encode()
