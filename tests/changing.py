"""A generated site that changes from day to day, and a job that follows it on a fake clock."""

import asyncio
import hashlib
import random
import zlib
from dataclasses import dataclass, field
from datetime import UTC, datetime

from crawler import Crawler
from crawler.support import clock

from simulation import Reply, World

DAY = 86_400
HOME = "http://site.test"
HONEST = "honest"
ALWAYS_NOW = "always now"
FROZEN = "frozen"
_LETTERS = str.maketrans("0123456789", "iklmnorstu")
_LIST_LENGTH = 25
_SITEMAP_LENGTH = 2500


@dataclass
class Item:
    since: float  # when it last changed
    version: int = 0


@dataclass
class Change:
    path: str
    kind: str  # as the product names it
    day: int
    found: int | None = None  # the day


class ChangingSite:
    """Items in sections. A section's front page shows its latest items, and links to its archive.

    Each answer has a new footer, and no validator, so only its content can tell a change.
    """

    def __init__(self, pages, sitemap=None, seed=0):
        self.sitemap = sitemap
        self.chance = random.Random(seed)
        self.day = 0
        self.changes = []
        self.overrides = {}  # replies by path
        self.items = {}
        self._made = clock.now() - DAY
        count = max(1, pages // 500)
        self._latest = [[] for _ in range(count)]
        self._archive = [[] for _ in range(count)]
        self._numbers = iter(range(10**9))
        self.items["/"] = Item(self._made)
        for section in range(count):
            self.items[f"/section/{section}"] = Item(self._made)
        while len(self.items) < pages:
            section = len(self.items) // (_LIST_LENGTH + 1) % count
            lists = self._archive[section]
            if not lists or len(lists[-1]) == _LIST_LENGTH:
                self.items[f"/archive/{section}/{len(lists)}"] = Item(self._made)
                lists.append([])
            else:
                lists[-1].append(self._new_item(self._made))

    @property
    def articles(self):
        return [path for path in self.items if path.startswith("/item/")]

    def edit(self, path):
        self.items[path].version += 1
        self.items[path].since = clock.now()
        self._log(path, "changed")

    def add(self):
        section = self.chance.randrange(len(self._latest))
        path = self._new_item(clock.now())
        self._latest[section].append(path)
        self._log(path, "new")
        self.edit(f"/section/{section}")
        return path

    def delete(self, path):
        del self.items[path]
        self._log(path, "gone")

    def _new_item(self, since):
        path = f"/item/{next(self._numbers)}"
        self.items[path] = Item(since)
        return path

    def _log(self, path, kind):
        self.changes.append(Change(path, kind, self.day))

    def __call__(self, url):
        path = url.removeprefix(HOME)
        if path in self.overrides:
            return self.overrides[path]
        if path.startswith("/sitemap") and self.sitemap:
            return self._listing(path)
        if path not in self.items:
            return Reply(status=404)
        links = "".join(f'<a href="{target}">{target}</a> ' for target in self._links(path))
        edition = f"<p>This is edition {self.items[path].version}.</p>"
        text = f"<h1>{path}</h1>{edition}{_prose(path)}{links}"
        return Reply(f"<main>{text}</main><footer>Generated at {_stamp(clock.now())}</footer>")

    def _links(self, path):
        kind, *numbers = path[1:].split("/")
        if not kind:
            return [f"/section/{section}" for section in range(len(self._latest))]
        section = int(numbers[0])
        if kind == "section":
            lists = [f"/archive/{section}/{n}" for n in range(len(self._archive[section]))]
            return self._latest[section][-_LIST_LENGTH:] + lists
        return self._archive[section][int(numbers[1])] if kind == "archive" else ["/"]

    def _listing(self, path):
        parts = 1 + len(self._latest) * 500 // _SITEMAP_LENGTH
        if path == "/sitemap.xml":
            named = (f"<sitemap><loc>{HOME}/sitemap/{n}</loc></sitemap>" for n in range(parts))
            return xml(f"<sitemapindex>{''.join(named)}</sitemapindex>")
        part = int(path.rpartition("/")[2])
        entries = (
            f"<url><loc>{HOME}{name}</loc><lastmod>{self._lastmod(item)}</lastmod></url>"
            for name, item in self.items.items()
            if zlib.crc32(name.encode()) % parts == part
        )
        return xml(f"<urlset>{''.join(entries)}</urlset>")

    def _lastmod(self, item):
        times = {HONEST: item.since, ALWAYS_NOW: clock.now(), FROZEN: self._made}
        return _stamp(times[self.sitemap])


def _prose(path):
    digits = hashlib.sha256(path.encode()).hexdigest().translate(_LETTERS)
    return f"<p>{' '.join(digits[start : start + 4] for start in range(0, 64, 4))}.</p>"


def xml(body):
    headers = {"Content-Type": "application/xml", "ETag": f'"{zlib.crc32(body.encode())}"'}
    return Reply(body, headers=headers)


def _stamp(time):
    return datetime.fromtimestamp(time, UTC).isoformat(timespec="seconds")


class ConditionalWorld(World):
    """Its sites answer 304 to a request that has their ETag."""

    def __init__(self, monkeypatch, seed=0):
        super().__init__(monkeypatch, self._answer, seed)
        self.behind = None  # the site
        self.not_modified = []
        self._etags = {}

    async def send(self, hop):
        self._etags[hop.url] = dict(hop.headers).get("If-None-Match")
        return await super().send(hop)

    def _answer(self, url):
        reply = self.behind(url)
        etag = self._etags.pop(url)
        if etag and isinstance(reply, Reply) and etag == reply.headers.get("ETag"):
            self.not_modified.append(url.removeprefix(HOME))
            return Reply(status=304)
        return reply

    def wait(self, seconds):
        self.run(asyncio.sleep(seconds), within=seconds + 1)


@dataclass
class Night:
    """What one run asked for, and what its sink was told."""

    asked: list = field(default_factory=list)
    told: list = field(default_factory=list)  # each a path, and "new", "changed" or "gone"
    summary: object = None


class Follower:
    """A job that runs on a `ChangingSite` every night."""

    def __init__(self, monkeypatch, pages, sitemap=None, seed=0, **settings):
        self.world = ConditionalWorld(monkeypatch, seed)
        self.site = self.world.behind = ChangingSite(pages, sitemap, seed)
        self.settings = {"seeds": f"{HOME}/", "delay": 0, "sitemaps": bool(sitemap), **settings}
        self.false_changes = []
        self._night = Night()

    def job(self):
        job = Crawler(**self.settings)

        @job.sink
        async def tell(changes):
            self._night.told += [(each.url.removeprefix(HOME), each.change) for each in changes]

        return job

    def run(self, work=None, **how):
        """Run the job, by default as an update."""
        self._night = night = Night()
        self.world.hits.clear()
        work = work or self.job().crawl(**(how or {"update": True}))
        night.summary = self.world.run(work, within=DAY)
        night.asked = [url.removeprefix(HOME) for _, url in self.world.hits]
        self._tick_off(night.told)
        return night

    def next_day(self, change=lambda: None, **how):
        """Let a day go by, in the middle of which the site changes, and run the job."""
        self.site.day += 1
        self.world.wait(self.site.day * DAY - DAY / 2 - self.world.now)
        change()
        self.world.wait(DAY / 2)
        return self.run(**how)

    def _tick_off(self, told):
        paths = {path for path, _ in told}
        waiting = [each for each in self.site.changes if each.found is None]
        for change in waiting:
            if change.path in paths:
                change.found = self.site.day
        if self.site.day:
            self.false_changes += paths - {change.path for change in waiting}
