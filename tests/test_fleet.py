"""Many workers on one job, over both stores."""

import asyncio
import json
import random
import signal
import time
import uuid

import pytest

from benchmarks.delay import delayed
from crawler import Crawler

from commands import QUICK
from web import answer, html, least_gap, moved, numbered, page, words_for

RULES = answer("User-agent: *\nDisallow: /private")
LEASE = 1.5
BLOCKING = """
import time

@job.on()
async def handle(page):
    time.sleep(3 if page.url == {url!r} else 0)
    page.emit({{"url": page.url}})
"""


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


@pytest.fixture(params=[0, 0.02], ids=["near", "far"])
def database(request, cluster):
    """The settings of a job whose database is some way off."""
    with delayed(cluster.port, request.param) as link:
        yield {"state": cluster.url_at(link.port), "name": uuid.uuid4().hex}


@pytest.fixture
def short_terms(folder):
    """A handlers file that shortens the lease, so that no test waits for the real one."""
    source = "import crawler\nfrom crawler.store import fleet\njob = crawler.Crawler()\n"
    (folder.path / "terms.py").write_text(f"{source}fleet.TERMS = fleet.Terms({LEASE}, 1.8)\n")
    return {"handlers": "terms.py"}


def workers_of(folder):
    return json.loads(folder.run("status", "job.toml", "--json").out)["workers"]


@pytest.mark.skipif(not hasattr(signal, "SIGSTOP"), reason="needs SIGSTOP")
def test_three_workers_survive_a_kill_a_freeze_and_a_database_restart(
    serve, folder, cluster, database, short_terms
):
    sites, wanted = ring(serve, hosts=100, pages=41)
    endless = serve({"*": lambda hit: html(f"{words_for(hit.path)}<a href={hit.path}x>on</a>")})
    seeds = [site.url("/0") for site in (*sites, endless)]  # so the job outlasts the ordeal
    folder.job(*seeds, politeness={"delay": 0.4}, **database, **short_terms)
    killed, frozen, steady = (folder.start() for _ in range(3))
    steady.until(lambda: asked(sites) > 600)
    killed.kill()
    late = folder.start()
    steady.until(lambda: asked(sites) > 1000 and workers_of(folder) >= 3)
    frozen.popen.send_signal(signal.SIGSTOP)
    steady.until(lambda: workers_of(folder) == 2)
    frozen.popen.send_signal(signal.SIGCONT)
    frozen.until(lambda: "taken for dead" in frozen.said)
    cluster.stop()
    cluster.start()
    endless.routes["*"] = page()
    endings = [process.wait() for process in (frozen, steady, late)]
    assert [ending.code for ending in endings] == [0, 0, 0], endings
    wanted = sorted([*wanted, *map(endless.url, set(endless.pages))])
    assert folder.urls() == wanted
    assert_polite(sites, 0.4)
    status = json.loads(folder.run("status", "job.toml", "--json").out)
    assert status["fates"]["done"] == len(wanted)


def test_a_worker_that_is_cut_off_stops_fetching(serve, folder, cluster, database, short_terms):
    site = serve({"/": page(*numbered(300))})
    settings = {"politeness": {"delay": 0.02}, "scope": {"exhaustive": True}}
    process = folder.job(site.url(), **settings, **database, **short_terms).start()
    process.until(lambda: len(site.pages) > 10)
    cluster.stop()
    cut_at = time.monotonic()
    time.sleep(LEASE + 0.5)
    last_request = site.hits[-1].at
    cluster.start()
    assert last_request < cut_at + LEASE + 0.2
    assert process.wait().code == 0
    assert folder.urls() == sorted(map(site.url, ["/", *numbered(300)]))


async def test_workers_that_all_link_to_the_same_urls_keep_exact_counts(serve, folder, database):
    sites = [serve() for _ in range(12)]
    everything = [site.url(f"/{number}") for number in range(40) for site in sites]

    def linking(hit):
        chance = random.Random(f"{hit.headers['Host']}{hit.path}")
        return page(*chance.sample(everything, 60), f"http://other{chance.randrange(9)}.test/")

    for site in sites:
        site.routes["*"] = linking
    settings = QUICK | database | {"delay": 0.05, "output": folder.path / "pages.jsonl"}
    seeds = [site.url("/0") for site in sites]
    summaries = await asyncio.gather(*(Crawler(seeds, **settings).crawl() for _ in range(4)))
    assert summaries[-1].fates == {"done": {"": 480}, "skipped": {"other host": 9}}
    assert folder.urls() == sorted(everything)
    assert asked(sites) == 480 + 12


async def test_the_page_limit_is_exact_at_a_distance(serve, database):
    sites = [serve({"/": page(*numbered(60))}) for _ in range(6)]
    settings = QUICK | database | {"delay": 0.1, "pages": 200}
    seeds = [site.url() for site in sites]
    summaries = await asyncio.gather(*(Crawler(seeds, **settings).crawl() for _ in range(3)))
    assert [summary.pages for summary in summaries] == [200] * 3
    assert sum(len(site.pages) for site in sites) == 200


def test_a_handler_that_blocks_the_loop_fails_its_page_and_not_the_fleet(
    serve, folder, state, short_terms
):
    sites = [serve({"/": page(*numbered(25))}) for _ in range(2)]
    with (folder.path / "terms.py").open("a") as file:
        file.write(BLOCKING.format(url=sites[0].url("/p20")))
    folder.job(*(site.url() for site in sites), politeness={"delay": 0.1}, **state, **short_terms)
    ending = folder.run("run", "job.toml", "--workers", 3)
    assert "kills the process (1)" in ending.err
    assert len(folder.urls()) == 51


def test_a_worker_with_another_pace_may_not_join(serve, folder, state):
    site = serve({"/": page(*numbered(500))})
    folder.job(site.url(), politeness={"delay": 0.2}, **state).start().until(lambda: site.pages)
    ending = folder.run("run", "job.toml", "--delay", "0")
    assert ending.code == 2
    assert "other seeds or settings" in ending.err
