"""Scheduler, frontier, leases and journal together, under every mishap at once.

SIMULATION_SEEDS makes this longer.
"""

import asyncio
import os
import random
from collections import defaultdict

import pytest

from crawler import Crawler, FetchError
from crawler.model import urls

from simulation import REFUSED, RULES, SILENT, Process, Reply, links

SEEDS = range(int(os.environ.get("SIMULATION_SEEDS", "25")))
PAGES = 7  # on each host


class Web:
    """Hosts whose pages are each linked from one page alone, on the host before."""

    def __init__(self, chance):
        self.chance = chance
        self.names = [f"h{number}.test" for number in range(chance.randint(2, 14))]
        self.addresses = chance.randint(1, 3)
        self.flakiness = chance.choice([0, 0.1])
        self.mishaps = defaultdict(int)

    def address(self, host):
        return f"address {sum(host.encode()) % self.addresses}"

    def __call__(self, url):
        host = urls.host_of(url)
        path = urls.target_of(url)
        if host == "refusing.test":
            return REFUSED
        if host == "silent.test":
            return SILENT
        onward = self.names[(self.names.index(host) + 1) % len(self.names)]
        if self.mishaps[url] < 1 and self.chance.random() < self.flakiness:
            self.mishaps[url] += 1
            pause = Reply(status=429, headers={"Retry-After": "3"})
            return self.chance.choice([REFUSED, SILENT, Reply(status=503), pause])
        after = self.chance.choice([0.001, 0.05, 0.8])
        if path == "/robots.txt" and host == self.names[0]:
            return Reply(status=302, headers={"Location": f"http://{onward}/rules/robots.txt"})
        if path.endswith("/robots.txt"):
            return Reply(RULES, after=after)
        if path == "/api":
            return Reply(after=after)
        number = int(path[1:])
        children = [child for child in (2 * number + 1, 2 * number + 2) if child < PAGES]
        return links(*(f"http://{onward}/{child}" for child in children), "/private", after=after)


def make_job(web, settings, fetching):
    seeds = [f"http://{name}/0" for name in (*web.names, "refusing.test", "silent.test")]
    job = Crawler(seeds, **settings)

    @job.on()
    async def handle(page):
        if fetching:
            for path in ("/api", "/private"):
                try:
                    await job.fetch(f"http://{web.chance.choice(web.names)}{path}")
                except FetchError:
                    page.count("not fetched")
        await asyncio.sleep(web.chance.choice([0, 0, 2]))
        page.emit({"url": page.url})

    return job


async def run_fleet(world, start_process):
    """Workers join, stop, die and lose the store. A last one finishes whatever is left."""
    chance = world.chance
    processes = [start_process()]
    running = [asyncio.create_task(processes[0].run())]
    for _ in range(chance.choice([0, 3, 8])):
        await asyncio.sleep(chance.uniform(0.2, 3))
        event = chance.choice(["join", "join", "stop", "kill", "cut off"])
        chosen = chance.choice(processes)
        if event == "join":
            processes.append(start_process())
            running.append(asyncio.create_task(processes[-1].run()))
        elif event == "stop":
            chosen.job.stop()
        elif event == "kill":
            chosen.kill()
        else:
            chosen.cut_off_until = world.now + chance.choice([1, 5.5, 9])
    await asyncio.gather(*running)
    return await start_process().run()


@pytest.mark.parametrize("seed", SEEDS)
def test_any_crawl_keeps_its_promises_and_ends(simulate, tmp_path, seed):
    chance = random.Random(seed)
    web = Web(chance)
    world = simulate(web, seed=seed, address=web.address)
    everything = len(web.names) * PAGES
    settings = {
        "state": tmp_path / "state",
        "delay": chance.choice([0, 0.1, 1]),
        "per_host": chance.choice([1, 1, 3]),
        "per_address": chance.choice([1, 2, 8]),
        "concurrency": chance.choice([1, 4, 64]),
        "pages": chance.choice([None, None, everything // 2]),
        "timeout": 3,
        "retry_delay": 0.5,
        "handler_seconds": 600,
    }
    fetching = chance.random() < 0.6

    summary = world.run(run_fleet(world, lambda: Process(make_job(web, settings, fetching))))

    assert [url for url in world.pages() if "private" in url] == []
    assert world.pages("http://silent.test") == []
    assert world.least_gap() >= settings["delay"]
    assert summary.pages == (settings["pages"] or everything)
    assert summary.records == summary.pages


def test_handlers_that_fetch_get_a_seat_among_hosts_that_only_have_pages(simulate):
    world = simulate(lambda url: links("/a", "/b"), address=lambda host: "one")
    job = Crawler([f"http://h{number}.test/" for number in range(300)], delay=0.02)

    @job.on()
    async def handle(page):
        page.emit({"status": (await job.fetch(f"{page.url}?api")).status})

    assert world.run(job.crawl(), within=60).records == 900


@pytest.mark.parametrize("per_address", [1, 3])
def test_hosts_at_one_address_are_together_no_faster_than_its_seats(simulate, per_address):
    world = simulate(lambda url: links("/a", "/b"), address=lambda host: "one")
    world.crawl([f"http://h{number}.test/" for number in range(10)], per_address=per_address)
    times = world.times()
    assert len(times) == 40
    assert min(b - a for a, b in zip(times, times[per_address:], strict=False)) >= 1
    assert times[-1] < 1.1 * 40 / per_address
