"""The first two promises, judged from the servers' logs."""

import asyncio
import time
from email.utils import formatdate

import pytest

from crawler import Crawler

from commands import QUICK, run
from web import Answer, answer, least_gap, most_at_once, moved, numbered, page

KEEP_OUT = answer("User-agent: *\nDisallow: /private")


@pytest.mark.parametrize("outage", [answer(status=503), answer(status=429), Answer(reset=True)])
async def test_no_page_goes_while_the_rules_are_unknown_and_none_is_lost(serve, state, outage):
    site = serve({"/robots.txt": outage, "/": page("/private", "/a")})
    summary = await run(site.url(), **state)
    assert site.pages == []
    assert len(site.hits) == 4
    assert summary.count("held") == 1
    assert not summary.complete
    site.routes["/robots.txt"] = KEEP_OUT
    assert (await run(site.url(), **state)).complete
    assert site.pages == ["/", "/a"]


async def test_a_dead_port_costs_its_own_urls_alone(serve):
    site = serve()
    dead = serve({"/robots.txt": answer(status=500)}, host=site.host)
    site.routes["/"] = page(dead.url("/x"), "/a", dead.url("/y"), "/b")
    summary = await run(site.url())
    assert site.pages == ["/", "/a", "/b"]
    assert dead.pages == []
    assert summary.count("held") == 2


async def test_the_last_good_copy_serves_during_an_outage(serve):
    site = serve({"/robots.txt": [KEEP_OUT, answer(status=503)], "/": page("/a", "/private", "/b")})
    await run(site.url(), robots_ttl=0)
    assert site.pages == ["/", "/a", "/b"]
    assert len(site.on("/robots.txt")) > 1


async def test_robots_txt_is_not_read_again_on_resume(serve, state):
    site = serve({"/robots.txt": KEEP_OUT, "/": page("/private", "/a")})
    await run(site.url(), pages=1, **state)
    await run(site.url(), **state)
    assert [hit.path for hit in site.hits] == ["/robots.txt", "/", "/a"]


async def test_a_sixth_redirect_of_robots_txt_counts_as_no_rules_and_each_hop_is_paced(serve):
    site = serve(
        {"/robots.txt": moved("/1"), "/6": KEEP_OUT}
        | {f"/{n}": moved(f"/{n + 1}") for n in range(1, 6)}
    )
    await run(site.url("/private"), delay=0.05)
    assert site.pages == ["/1", "/2", "/3", "/4", "/5", "/private"]
    assert least_gap(site.hits) >= 0.05


async def test_two_sites_whose_robots_txt_lead_to_each_other_do_not_deadlock(serve):
    one, two = serve({"/rules": KEEP_OUT}), serve({"/rules": KEEP_OUT})
    one.routes["/robots.txt"], two.routes["/robots.txt"] = (
        moved(two.url("/rules")),
        moved(one.url("/rules")),
    )
    summary = await run(one.url(), two.url(), two.url("/private"), concurrency=1)
    assert summary.pages == 2
    assert summary.count("refused") == 1


async def test_the_first_token_that_a_group_names_wins(serve):
    rules = "User-agent: *\nDisallow: /a\n\nUser-agent: Googlebot\nDisallow: /b"
    site = serve({"/robots.txt": answer(rules), "/": page("/a", "/b")})
    await run(site.url(), token="Googlebot-Image", fallback="Googlebot", contact="me@example.com")
    assert site.pages == ["/", "/a"]
    assert site.hits[0].headers["User-Agent"] == "Googlebot-Image/0.2.0 (+me@example.com)"


@pytest.mark.parametrize("line", ["Crawl-delay: 0.2", "Request-rate: 5/1"])
async def test_a_sites_own_delay_wins_also_across_a_restart(serve, state, line):
    site = serve({"/robots.txt": answer(f"User-agent: *\n{line}"), "/": page("/a", "/b")})
    await run(site.url(), per_host=4, pages=2, **state)
    await run(site.url(), per_host=4, **state)
    assert site.pages == ["/", "/a", "/b"]
    assert least_gap(site.hits) >= 0.2


async def test_the_pace_holds_between_two_runs_that_keep_no_state(serve):
    site = serve()
    await run(site.url(), delay=0.3)
    await run(site.url(), delay=0.3)
    assert least_gap(site.hits) >= 0.3


async def test_a_retry_after_date_is_read_by_the_servers_clock(serve):
    then = time.time() - 5000
    pause = answer(
        status=503,
        Date=formatdate(then, usegmt=True),
        Retry_After=formatdate(then + 1, usegmt=True),
    )
    site = serve({"/": page("/a", "/b"), "/a": [pause, page()]})
    await run(site.url())
    assert site.pages == ["/", "/a", "/b", "/a"]
    assert site.on("/b")[0].at - site.on("/a")[0].ended >= 1


async def test_a_long_pause_parks_the_host_and_outlives_fresh(serve, state):
    site = serve({"/": page("/a", "/b"), "/a": answer(status=429, Retry_After="86400")})
    job = Crawler(site.url(), **QUICK, **state)
    for fresh in (False, False, True):
        summary = await job.crawl(fresh=fresh)
        assert not summary.complete
        assert "Retry-After asks for a pause of 24 h" in str(summary)
    assert [hit.path for hit in site.hits] == ["/robots.txt", "/", "/a"]


def test_a_pause_outlives_a_kill(serve, folder):
    site = serve({"/": page("/a", "/b"), "/a": [answer(status=429, Retry_After="4"), page()]})
    process = folder.job(site.url()).start().until(lambda: site.on("/a"))
    time.sleep(0.7)
    process.kill()
    assert folder.run().code == 0
    assert site.on("/b")[0].at - site.on("/a")[0].ended >= 4


async def test_an_outage_parks_the_host_and_costs_no_page(serve, state):
    site = serve({"/": page(*numbered(40)), "*": answer(status=503)})
    summary = await run(site.url(), patience=1, **state)
    assert len(site.pages) <= 15
    assert summary.failed == 0
    assert not summary.complete
    site.routes["*"] = page()
    assert (await run(site.url(), **state)).pages == 41


async def test_broken_pages_fail_alone(serve):
    site = serve({"/": page(*numbered(6), "/fine"), "/fine": page(), "*": answer(status=500)})
    summary = await run(site.url())
    assert summary.fates["failed"] == {"HTTP 500": 6}
    assert summary.pages == 2
    assert summary.complete
    assert len(site.on("/p0")) == 4


async def test_hosts_at_one_address_are_paced_together(serve):
    site = serve({"*": page(after=0.02)})
    names = [f"n{number}.test" for number in range(12)]
    summary = await run(
        [site.url(host=name) for name in names],
        resolve={"*.test": site.host},
        per_address=3,
        delay=0.1,
    )
    times = sorted(hit.at for hit in site.hits)
    assert summary.pages == 12
    assert most_at_once(site.hits) <= 3
    assert min(later - earlier for earlier, later in zip(times, times[3:], strict=False)) >= 0.1


async def test_a_site_table_gives_its_own_delay_headers_and_rules(serve, tmp_path):
    own, other = (
        serve({"/robots.txt": answer("User-agent: *\nDisallow: /"), "/": page("/private", "/a")}),
        serve(),
    )
    (rules := tmp_path / "robots.txt").write_text(KEEP_OUT.body)
    await run(
        own.url(),
        other.url(),
        sites={own.host: {"delay": 0.2, "headers": {"X-Key": "k"}, "robots": rules}},
    )
    assert [hit.path for hit in own.hits] == ["/", "/a"]
    assert least_gap(own.hits) >= 0.2
    assert [hit.headers["X-Key"] for hit in own.hits + other.hits] == ["k", "k", None, None]


async def test_a_host_that_does_not_answer_holds_up_no_other(serve):
    stuck, quick = (
        serve({"*": page(after=60)}),
        serve({f"/{n}": page(f"/{n + 1}") for n in range(50)}),
    )
    job = asyncio.create_task(run(stuck.url(), quick.url("/0"), timeout=60))
    async with asyncio.timeout(30):
        while len(quick.pages) < 51:
            await asyncio.sleep(0.01)
    assert stuck.pages == ["/"]
    job.cancel()
    await asyncio.wait([job])


async def test_a_crawl_delay_binds_the_hosts_other_ports_after_a_restart(serve, state):
    site = serve({"/robots.txt": answer("User-agent: *\nCrawl-delay: 0.1")})
    other = serve({"/": page(*numbered(4))}, host=site.host)
    site.routes["/"] = page(other.url())
    await run(site.url(), pages=2, **state)
    await run(site.url(), **state)
    assert len(other.pages) == 5
    assert least_gap(site.hits + other.hits) >= 0.1


async def test_what_a_site_asked_holds_between_runs_that_keep_no_state(serve):
    slow, busy = serve({"/robots.txt": answer("User-agent: *\nCrawl-delay: 0.3")}), serve()
    busy.routes["/"] = [answer(status=429, Retry_After="1"), page()]
    for site in (slow, slow, busy, busy):
        await run(site.url(), retries=0)
    assert least_gap(slow.hits) >= 0.3
    assert least_gap(busy.hits[1:3]) >= 1


async def test_robots_txt_is_read_again_with_new_credentials(serve, state):
    rules = answer("User-agent: *\nDisallow: /private")
    site = serve(
        {"/robots.txt": lambda hit: rules if hit.headers["Authorization"] else answer(status=401)}
    )
    site.routes["/"] = page("/private")
    await run(site.url(), pages=1, **state)
    await run(site.url(), auth={"bearer": "t0ken"}, **state)
    assert site.pages == ["/"]
