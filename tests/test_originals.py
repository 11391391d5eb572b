"""What memory has forgotten of the originals is asked of the store, for many at once."""

import asyncio
from contextlib import closing
from types import SimpleNamespace

import pytest

from crawler import Crawler
from crawler.store import open_store
from crawler.work import originals

from commands import QUICK
from web import html, numbered, page, words_for


@pytest.fixture
async def crawled(serve, state):
    """Originals on a finished job's store, each look that they take, and the URLs by content."""
    routes = {"/": page(*numbered(5)), "*": lambda hit: html(words_for(hit.path))}
    sites = [serve(routes) for _ in range(4)]
    job = Crawler([site.url() for site in sites], **QUICK, **state)
    await job.crawl()
    looks = []
    with closing(open_store(job.job)) as db:

        async def look_up(ask, *arguments):
            looks.append(ask)
            await asyncio.sleep(0)
            return db.read(ask, *arguments)

        sql = "SELECT content, urls.url FROM originals JOIN urls ON urls.id = originals.url"
        known = dict(db.read(type(db).execute, sql))
        assert len(known) == 24
        memory = originals.Originals(SimpleNamespace(look_up=look_up))
        yield memory, [site.host for site in sites], looks, known


@pytest.mark.parametrize(("step", "most_looks"), [(1000, 2), (4, 12)])
async def test_hosts_are_recalled_together(crawled, monkeypatch, step, most_looks):
    memory, hosts, looks, known = crawled
    monkeypatch.setattr(originals, "_STEP", step)
    await asyncio.gather(*map(memory.recall, hosts))
    assert len(looks) <= most_looks
    assert {content: await memory.find(content) for content in known} == known


async def test_forgotten_contents_are_looked_for_together(crawled, monkeypatch):
    memory, hosts, looks, known = crawled
    monkeypatch.setattr(originals, "_MOST_RECENT", 4)
    await asyncio.gather(*map(memory.recall, hosts))
    looks.clear()
    found = await asyncio.gather(*map(memory.find, [*known, *known, 5]))
    assert found == [*known.values(), *known.values(), None]
    assert len(looks) == 2
