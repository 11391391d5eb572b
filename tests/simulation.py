"""Whole crawls on a fake clock, with no socket and no thread. One seed always gives one run."""

import asyncio
import contextvars
import random
import selectors
from collections import defaultdict
from dataclasses import dataclass, field
from itertools import pairwise
from math import inf
from types import SimpleNamespace

from multidict import CIMultiDict, CIMultiDictProxy

from crawler import Crawler, StateError
from crawler.errors import Transient, Unreachable
from crawler.fetch.addresses import Addresses
from crawler.model import urls
from crawler.model.response import Response
from crawler.run import capacity, engine
from crawler.schedule import recent, turns
from crawler.support import clock, threads

from web import words_for

EPOCH = 1_000_000.0
RULES = "User-agent: *\nDisallow: /private"
_process = contextvars.ContextVar("process", default=None)


class NeverEnds(AssertionError):
    pass


class _Clock(selectors.SelectSelector):
    """Where a real loop would sleep, time jumps."""

    now = 0.0
    deadline = inf

    def select(self, timeout=None):
        if timeout is None or self.now > self.deadline:
            self.deadline = inf
            raise NeverEnds(f"the work had not ended after {self.now:.0f} s")
        self.now += timeout
        return []


class FakeTimeLoop(asyncio.SelectorEventLoop):
    def __init__(self, chance):
        self.clock = _Clock()
        self._chance = chance
        super().__init__(self.clock)

    def time(self):
        return self.clock.now

    def run_in_executor(self, executor, call, *arguments):
        """Only the store's thread gets here. Its work happens at one instant, after a while."""
        future = self.create_future()
        process = _process.get()

        def run():
            try:
                result = call(*arguments)
            except Exception as error:
                future.set_exception(error)
            else:
                self.call_later(self._chance.uniform(0, 0.02), future.set_result, result)

        earliest = max(self.time(), process.cut_off_until if process else 0)
        self.call_at(earliest + self._chance.uniform(0, 0.02), run)
        return future


class _InlineThread:
    def __init__(self, target, args, **_):
        self.start = lambda: target(*args)


@dataclass
class Reply:
    body: str = ""
    status: int = 200
    headers: dict = field(default_factory=dict)
    after: float = 0.01


REFUSED = "refused"  # the port takes no connection
SILENT = "silent"  # it takes the request, and never answers


def links(*targets, **options):
    return Reply("".join(f'<a href="{target}">link</a>' for target in targets), **options)


@dataclass
class Process:
    job: Crawler
    dead: bool = False
    cut_off_until: float = 0.0

    def kill(self):
        """Nothing that it does from now on reaches a site or the store."""
        self.dead = True
        if self.job.runner.engine and self.job.runner.engine.is_open:
            self.job.runner.engine.db.close()

    async def run(self):
        _process.set(self)
        try:
            return await self.job.crawl()
        except StateError:
            assert self.dead
            return None


class World:
    """`site(url)` gives a Reply, REFUSED or SILENT. `address(host)` is where a host lives."""

    def __init__(self, monkeypatch, site, seed=0, address=lambda host: host):
        self.chance = random.Random(seed)
        self.hits = []  # when each request arrived, and its URL
        self.site = site
        self.most_at_once = 0
        self._at_once = 0
        self._loop = FakeTimeLoop(self.chance)
        world = self

        class Located(Addresses):
            def known(self, host):
                return address(host)

        def open_network(job, is_named, idle_sockets):
            return Located(job, is_named), world

        monkeypatch.setattr(clock, "now", lambda: EPOCH + self.now)
        monkeypatch.setattr(engine, "open_network", open_network)
        monkeypatch.setattr(engine, "RECENT_PACES", recent.RecentPaces())
        monkeypatch.setattr(threads, "threading", SimpleNamespace(Thread=_InlineThread))
        monkeypatch.setattr(capacity, "time", SimpleNamespace(process_time=lambda: self.now % 9))
        monkeypatch.setattr(turns, "time", SimpleNamespace(thread_time=lambda: 0.0))

    @property
    def now(self):
        return self._loop.time()

    def run(self, work, within=3600):
        self._loop.clock.deadline = self.now + within
        try:
            return self._loop.run_until_complete(work)
        finally:
            self._loop.clock.deadline = inf

    def crawl(self, *seeds, within=3600, **settings):
        return self.run(Crawler(*seeds, **settings).crawl(), within)

    def end(self):
        for task in asyncio.all_tasks(self._loop):
            task.cancel()
        self._loop.run_until_complete(asyncio.sleep(10))
        self._loop.close()

    def times(self, prefix=""):
        return [at for at, url in self.hits if url.startswith(prefix)]

    def pages(self, prefix=""):
        asked = [url for _, url in self.hits if url.startswith(prefix)]
        return [url for url in asked if not url.endswith("/robots.txt")]

    def least_gap(self):
        by_host = defaultdict(list)
        for at, url in sorted(self.hits):
            by_host[urls.host_of(url)].append(at)
        gaps = (b - a for times in by_host.values() for a, b in pairwise(times))
        return min(gaps, default=inf) + 1e-6

    # The transport

    async def send(self, hop):
        self._at_once += 1
        self.most_at_once = max(self.most_at_once, self._at_once)
        try:
            return await self._send(hop)
        finally:
            self._at_once -= 1

    async def close(self):
        pass

    async def _send(self, hop):
        await asyncio.sleep(self.chance.uniform(0, 0.005))
        reply = self.site(hop.url)
        process = _process.get()
        if reply is REFUSED or (process and process.dead):
            raise Unreachable("no connection", "refused")
        hop.on_send()
        self.hits.append((self.now, hop.url))
        if reply is SILENT or reply.after > hop.timeout:
            await asyncio.sleep(hop.timeout)
            raise Transient("timeout")
        await asyncio.sleep(reply.after)
        is_rules = hop.url.endswith("/robots.txt")
        headers = {"Content-Type": "text/plain" if is_rules else "text/html", **reply.headers}
        response = Response(hop.url, reply.status, CIMultiDictProxy(CIMultiDict(headers)))
        intake = hop.on_head(response)
        body = (reply.body if is_rules else reply.body + words_for(hop.url)).encode()
        response.size = len(body)
        if intake.sink:
            intake.sink(body)
        else:
            response.body = body
        return response
