"""Many workers on one job, over both stores."""

import asyncio
import json
import signal
import time

import pytest

from crawler import Crawler

from commands import QUICK
from web import answer, least_gap, moved, numbered, page

RULES = answer("User-agent: *\nDisallow: /private")


def ring(serve, hosts, pages):
    """Each page is linked only from a page of the host before."""
    sites = [serve({"/robots.txt": RULES}) for _ in range(hosts)]
    for site, onward in zip(sites, sites[1:] + sites[:1], strict=True):
        for number in range(pages):
            children = [
                onward.url(f"/{child}")
                for child in (2 * number + 1, 2 * number + 2)
                if child < pages
            ]
            site.routes[f"/{number}"] = page(*children, "/private")
    return sites, sorted(site.url(f"/{number}") for site in sites for number in range(pages))


def asked(sites):
    return sum(len(site.hits) for site in sites)


def assert_polite(sites, delay):
    assert not [site.host for site in sites if "/private" in site.pages]
    assert min(least_gap(site.hits) for site in sites) >= delay


def test_workers_share_the_hosts_and_read_robots_txt_once(serve, folder, state):
    sites, wanted = ring(serve, hosts=12, pages=30)
    (folder.path / "pids.py").write_text(
        "import os, crawler\njob = crawler.Crawler()\n"
        "@job.on('*')\nasync def note(page): page.emit({'url': page.url, 'pid': os.getpid()})"
    )
    folder.job(
        *(site.url("/0") for site in sites), politeness={"delay": 0.2}, handlers="pids.py", **state
    )
    ending = folder.run("run", "job.toml", "--workers", 3)
    assert ending.code == 0, ending.err
    assert folder.urls() == wanted, ending.err
    assert len({record["pid"] for record in folder.records()}) == 3
    assert asked(sites) == len(wanted) + len(sites)
    assert_polite(sites, 0.2)


async def test_the_page_limit_is_exact_for_the_fleet(serve, state):
    sites = [serve({"/": page(*numbered(100)), "*": page(after=0.02)}) for _ in range(6)]
    jobs = [Crawler([site.url() for site in sites], pages=333, **QUICK, **state) for _ in range(3)]
    summaries = await asyncio.gather(*(job.crawl() for job in jobs))
    assert [summary.pages for summary in summaries] == [333] * 3
    assert sum(len(site.pages) for site in sites) == 333


async def test_requests_to_another_workers_host_take_their_turn(serve, state):
    sites = [serve({"/": page(*numbered(12)), "/rules": RULES}) for _ in range(4)]
    sites[3].routes["/robots.txt"] = moved(sites[0].url("/rules"))

    def worker():
        job = Crawler([site.url() for site in sites], **QUICK | {"delay": 0.05}, **state)

        @job.on("/p*")
        async def ask_everyone(each):
            each.emit(
                {"statuses": [(await job.fetch(site.url("/api"))).status for site in sites[:2]]}
            )

        return job.crawl()

    summaries = await asyncio.gather(worker(), worker())
    assert [(summary.records, summary.complete) for summary in summaries] == [(48, True)] * 2
    assert [len(site.on("/api")) for site in sites] == [48, 48, 0, 0]
    assert_polite(sites, 0.05)


async def test_jobs_in_one_database_stay_apart(serve, cluster):
    one, two = serve({"/": page("/a")}), serve()
    jobs = [
        Crawler(site.url(), state=cluster.url, name=site.url(), **QUICK).crawl()
        for site in (one, two)
    ]
    assert [summary.pages for summary in await asyncio.gather(*jobs)] == [2, 1]


def test_a_worker_with_other_settings_cannot_join(serve, folder):
    site = serve({"/": page(*numbered(200))})
    folder.job(site.url(), politeness={"delay": 0.2}).start().until(lambda: site.pages)
    for words in (["--fresh"], ["--depth", 1]):
        ending = folder.run("run", "job.toml", *words)
        assert ending.code == 2
        assert "stop them first" in ending.err


@pytest.mark.skipif(not hasattr(signal, "SIGSTOP"), reason="needs SIGSTOP")
def test_three_workers_survive_a_kill_a_freeze_and_a_database_restart(serve, folder, cluster):
    sites, wanted = ring(serve, hosts=200, pages=31)
    folder.job(
        *(site.url("/0") for site in sites),
        politeness={"delay": 0.5},
        state=cluster.url,
        name="ordeal",
    )
    killed, frozen, steady = (folder.start() for _ in range(3))
    steady.until(lambda: asked(sites) > 1200)
    killed.kill()
    late = folder.start()
    steady.until(lambda: asked(sites) > 2000)
    frozen.popen.send_signal(signal.SIGSTOP)
    time.sleep(10)
    frozen.popen.send_signal(signal.SIGCONT)
    time.sleep(1)
    cluster.stop()
    time.sleep(2)
    assert asked(sites) < len(wanted), "the job ended before the database was restarted"
    cluster.start()
    endings = [process.wait() for process in (frozen, steady, late)]
    assert [ending.code for ending in endings] == [0, 0, 0], endings
    assert "taken for dead" in endings[0].err
    assert folder.urls() == wanted
    assert_polite(sites, 0.5)
    assert json.loads(folder.run("status", "job.toml", "--json").out)["fates"]["done"] == len(
        wanted
    )


def test_a_worker_that_is_cut_off_stops_fetching(serve, folder, cluster):
    site = serve({"/": page(*numbered(400))})
    process = folder.job(
        site.url(), politeness={"delay": 0.02}, state=cluster.url, name="cut off"
    ).start()
    process.until(lambda: len(site.pages) > 10)
    cluster.stop()
    cut_at = time.monotonic()
    time.sleep(7)
    last_request = site.hits[-1].at
    cluster.start()
    assert last_request < cut_at + 5.2
    assert process.wait().code == 0
    assert folder.urls() == sorted(map(site.url, ["/", *numbered(400)]))


def test_a_worker_with_another_pace_may_not_join(serve, folder, state):
    site = serve({"/": page(*numbered(500))})
    folder.job(site.url(), politeness={"delay": 0.2}, **state).start().until(lambda: site.pages)
    ending = folder.run("run", "job.toml", "--delay", "0")
    assert ending.code == 2
    assert "other seeds or settings" in ending.err
