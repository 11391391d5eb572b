"""The bounds on bytes in memory, and on threads."""

import asyncio
import random
import threading

import pytest

from crawler import Crawler, CrawlerError
from crawler.work import calls, fetching, worker
from crawler.work.bodies import Bodies, Body
from crawler.work.room import Room

from commands import QUICK
from web import html, numbered, page


def test_bodies_come_back_whole_from_memory_and_from_disk():
    chance = random.Random(1)
    bodies = Bodies(budget=100_000)
    written = {Body(bodies): bytearray() for _ in range(8)}
    for _ in range(600):
        body = chance.choice(list(written))
        if chance.random() < 0.9:
            piece = chance.randbytes(chance.randrange(20_000))
            body.write(piece)
            written[body] += piece
        else:
            with body.as_file() as file:
                assert file.read() == written[body]
            assert body.take() == written[body]
            written[body].clear()


async def test_a_room_admits_by_weight_and_in_order():
    room = Room(10)
    await room.enter(6)
    heavy, gone, light = (asyncio.create_task(room.enter(weight)) for weight in (50, 9, 1))
    await asyncio.sleep(0)
    gone.cancel()
    room.leave(6)
    await heavy
    assert not light.done()
    room.leave(50)
    await light


async def test_a_room_that_nobody_leaves_lets_the_next_one_in():
    room = Room(10, stall=0.01)
    await room.enter(10)
    await asyncio.wait_for(room.enter(10), 30)


async def test_large_pages_are_handled_a_few_at_a_time_and_may_fetch(serve, monkeypatch):
    monkeypatch.setattr(worker, "MOST_IN_HAND", 350_000)
    monkeypatch.setattr(fetching, "_MOST_IN_HAND", 150_000)
    site = serve({"/": page(*numbered(12)), "*": html("x" * 100_000)})
    job = Crawler(site.url(), **QUICK, per_host=12, exhaustive=True)
    inside = {"pages": 0, "fetched": 0}
    most = dict(inside)

    def step(name, change):
        inside[name] += change
        most[name] = max(most[name], inside[name])

    @job.on("/p*")
    async def handle(each):
        step("pages", +1)
        for _ in range(2):
            fetched = await job.fetch(each.url + "?api")
        step("fetched", +1)
        await asyncio.sleep(0.02)
        each.count("bytes", len(each.body) + len(fetched.body))
        step("fetched", -1)
        step("pages", -1)

    assert (await job.crawl()).counters == {"bytes": 12 * 200_000}
    assert most == {"pages": 3, "fetched": 1}


async def test_plain_handlers_that_hang_stop_the_run(serve, monkeypatch, folder):
    monkeypatch.setattr(calls, "MOST_HUNG", 3)
    site = serve({"/": page(*numbered(200))})
    settings = QUICK | {"delay": 0.02, "output": folder.path / "pages.jsonl"}
    job = Crawler(site.url(), handler_seconds=0.05, **settings)
    release = threading.Event()
    job.on("/")(lambda each: each.emit({"url": each.url}))
    job.on("/p*")(lambda _: release.wait())
    try:
        with pytest.raises(CrawlerError, match="plain handlers still hang"):
            await job.crawl()
    finally:
        release.set()
    assert len(site.pages) < 50
    assert folder.urls() == [site.url()]
