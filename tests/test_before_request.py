"""`@before_request`."""

import asyncio
import gzip
import itertools
import re

import pytest
from aioresponses import CallbackResult

from crawler import Crawler, FetchError

from commands import QUICK
from mocks import SHOP, asked, no_rules, sent, show

pytest_plugins = ["mocks"]


def setting(name, value):
    def hook(request):
        request.headers[name] = value

    return hook


async def test_a_hook_runs_for_each_try_and_hop_and_stays_on_the_seeds_site(web):
    no_rules(web)
    web.get(f"{SHOP}/", status=503)
    web.get(f"{SHOP}/", status=302, headers={"Location": "https://other.test/"})
    show(web, "https://other.test/")
    job = Crawler(SHOP, **QUICK)
    numbers = itertools.count()
    job.before_request(lambda request: request.headers.update(N=str(next(numbers))))
    await job.crawl()
    assert sent(web, f"{SHOP}/robots.txt")[0]["headers"]["N"] == "0"
    assert [call["headers"]["N"] for call in sent(web, f"{SHOP}/")] == ["1", "2"]
    assert "N" not in sent(web, "https://other.test/")[0]["headers"]


@pytest.mark.parametrize(
    ("pattern", "reached"),
    [
        ("/api/*", [f"{SHOP}/api/1"]),
        (re.compile("/api/"), [f"{SHOP}/api/1"]),
        ("https://other.test/*", ["https://other.test/api/1"]),
        (re.compile(r"other\.test/"), ["https://other.test/api/1"]),
    ],
)
async def test_only_a_pattern_that_names_another_site_reaches_it(web, pattern, reached):
    no_rules(web)
    show(web, re.compile(".*"), f"{SHOP}/api/1", "https://other.test/api/1")
    job = Crawler(SHOP, hosts=["other.test"], **QUICK)
    job.before_request(pattern)(setting("X-Key", "k"))
    await job.crawl()
    assert len(asked(web)) == 3
    assert [url for url in asked(web) if "X-Key" in sent(web, url)[0]["headers"]] == reached


@pytest.mark.parametrize(
    "hook", [setting("User-Agent", "Mozilla/5.0"), lambda request: request.headers.clear()]
)
async def test_a_hook_cannot_drop_the_token(web, hook):
    no_rules(web)
    show(web, f"{SHOP}/")
    job = Crawler(SHOP, **QUICK)
    job.before_request(hook)
    await job.crawl()
    assert sent(web, f"{SHOP}/")[0]["headers"]["User-Agent"].startswith("PoliteCrawler")


@pytest.mark.parametrize(
    ("hook", "cause"),
    [
        (lambda request: setattr(request, "url", "https://other.test/"), "'url'"),
        (setting("Host", "other.test"), "Host belongs to the connection"),
        (setting("X-Key", "top-secret\r\nX: y"), "X-Key holds a line break"),
        (setting("X-Key", None), "must be a str"),
        (lambda request: 1 / 0, "ZeroDivisionError"),
    ],
)
async def test_a_bad_hook_fails_its_request_unsent(web, hook, cause):
    no_rules(web)
    job = Crawler(**QUICK)
    job.before_request("/a")(hook)
    async with job:
        with pytest.raises(FetchError, match=cause) as failure:
            await job.fetch(f"{SHOP}/a")
    assert "top-secret" not in str(failure.value)
    assert asked(web) == []


async def test_a_hook_that_fails_for_robots_txt_costs_no_more_than_its_pages(web):
    no_rules(web)
    job = Crawler(SHOP, **QUICK)
    job.before_request(lambda request: 1 / 0)
    assert "ZeroDivisionError" in str(await job.crawl())
    assert asked(web) == []


@pytest.mark.timeout(30)
@pytest.mark.parametrize("issuer", [SHOP, "https://login.test"])
@pytest.mark.parametrize("limits", [{"concurrency": 1}, {"per_host": 1}, {"per_host": 4}])
async def test_a_hook_may_renew_its_token_through_the_crawler(web, issuer, limits):
    issued = []
    lock = asyncio.Lock()
    uses_left = 0

    def issue(url, **_):
        issued.append(f"token-{len(issued)}")
        return CallbackResult(body=issued[-1], content_type="text/plain")

    no_rules(web)
    web.post(f"{issuer}/token", callback=issue, repeat=True)
    show(web, re.compile(".*"), *(f"/p{number}" for number in range(20)))
    job = Crawler(SHOP, **QUICK, **limits)
    token = None

    @job.before_request
    async def sign(request):
        nonlocal token, uses_left
        async with lock:
            if not uses_left:
                token = (await job.fetch(f"{issuer}/token", form={"id": 1})).text
                uses_left = 5
            uses_left -= 1
        request.headers["Authorization"] = token

    assert (await job.crawl()).pages == 21
    pages = [call for url in asked(web) for call in sent(web, url)]
    assert all(call["headers"]["Authorization"] in issued for call in pages)
    assert len(issued) > 3


async def test_what_a_hook_sets_stays_out_of_the_state_and_the_archive(web, tmp_path):
    no_rules(web)
    show(web, f"{SHOP}/", body="<p>You sent <b>tea-token-77</b>")
    job = Crawler(SHOP, **QUICK, state=tmp_path / "state", warc=tmp_path / "a.warc.gz")
    job.before_request(setting("Authorization", "Bearer tea-token-77"))
    job.before_request(setting("Content-Type", "text/html"))
    job.on()(lambda page: None)
    await job.crawl()
    archived = gzip.decompress((tmp_path / "a.warc.gz").read_bytes())
    assert b"You sent" in archived
    assert b"Content-Type: text/html" in archived
    assert b"tea-token-77" not in archived
    assert not any(b"tea-token-77" in file.read_bytes() for file in (tmp_path / "state").iterdir())
