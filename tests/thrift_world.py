"""A crawl of one generated site with no sockets and no store: the real scope, pages and thrift."""

import asyncio
import heapq
from dataclasses import dataclass, field

from multidict import CIMultiDict, CIMultiDictProxy

from crawler.job.load import from_settings
from crawler.job.scope import NOFOLLOW, PASSED_OVER, Scope
from crawler.model import urls
from crawler.model.fate import Fate
from crawler.model.outcome import Outcome
from crawler.model.queued import QueuedUrl, rank
from crawler.model.request import Request, read_request
from crawler.model.response import Response
from crawler.pages.page import Page
from crawler.work.handlers import Handlers
from crawler.work.thrift import Thrift

ORIGIN = "http://site.example"


class Host:
    name = "site.example"
    learned = None
    stored_learning = None

    def learn_with(self, learned):
        self.learned = learned


@dataclass
class Row:
    queued: QueuedUrl
    fate: Fate
    kind: str
    reason: str = ""


@dataclass
class World:
    """`site` takes a path and gives a web.Answer. A commit comes after every `lag` requests."""

    site: object
    lag: int = 1
    settings: dict = field(default_factory=dict)
    most: int = 5000
    restart_every: int = 0

    def __post_init__(self):
        self.job = from_settings({"seeds": [f"{ORIGIN}/"], **self.settings})
        self.requests = []
        self.rows = {}
        self.host = Host()
        self._heap = []
        self._originals = []
        self._outcomes = []
        self._reopened = []
        self._start()

    def _start(self):
        self.scope = Scope(self.job)
        self.thrift = Thrift(self.job, Handlers(), [], self.scope, self)

    def crawl(self):
        asyncio.run(self._crawl())
        return self

    @property
    def passed_over(self):
        return [row for row in self.rows.values() if row.kind == PASSED_OVER]

    # The journal

    def note_learning(self, host, learned):
        pass

    def also_commit(self, function, row):
        self._originals.append(row)

    async def look_up(self, function, *arguments):
        known = [row.queued.url for row in self.rows.values()]
        rows = [(0, content, known[number]) for number, content in self._originals]
        return {self.host.name: rows}

    def reopen(self, host, pattern):
        self._reopened.append(pattern)

    # The engine

    async def _crawl(self):
        self._add(self.scope.admit(f"{ORIGIN}/", 0, None), None)
        while self._heap and len(self.requests) < self.most:
            until = len(self.requests) + self.lag
            while self._heap and len(self.requests) < until:
                place, _, key = heapq.heappop(self._heap)
                row = self.rows[key]
                if row.fate == Fate.QUEUED and row.queued.rank == place:
                    row.fate = Fate.DONE
                    unsent = self.thrift.settle_unsent(self.host, row.queued)
                    self._outcomes.append((key, unsent or await self._visit(row.queued)))
                    if unsent and self.lag == 1:
                        break
            self._commit()
            if (
                self.restart_every
                and len(self.requests) == until
                and not until % self.restart_every
            ):
                self.host.stored_learning = self.host.learned.dump()
                self.host.learned = None
                self._start()

    async def _visit(self, queued):
        self.requests.append(urls.target_of(queued.url))
        answer = self.site(self.requests[-1])
        outcome = Outcome(queued, Fate.DONE, status=answer.status)
        if "Location" in answer.headers:
            target = urls.resolve(answer.headers["Location"], queued.url)
            hop = Request(chain=(queued.url,))
            outcome.links = [self.scope.admit(target, queued.depth, queued.id, hop)]
            self.thrift.learn(self.host, outcome, None)
            return outcome
        body = answer.body.encode() if isinstance(answer.body, str) else answer.body
        headers = CIMultiDictProxy(CIMultiDict(answer.headers))
        response = Response(queued.url, answer.status, headers, body)
        page = Page(response, depth=queued.depth, referrer=queued.referrer)
        await self.thrift.recognise(self.host, queued, page)
        if response.ok and "nofollow" not in page.directives:
            outcome.links = self.scope.admit_found(
                page.references, page.base_url, queued, page.nofollow
            )
        self.thrift.learn(self.host, outcome, page)
        return outcome

    def _commit(self):
        for key, outcome in self._outcomes:
            row = self.rows[key]
            row.kind = outcome.kind
            row.reason = outcome.reason
            row.fate = outcome.fate
            row.queued.pattern = outcome.pattern
            if outcome.fate == Fate.QUEUED:
                self._queue(key, outcome.rank)
            for link in outcome.links:
                self._add(link, outcome.queued.url)
        for key, row in self.rows.items() if self._reopened else ():
            if row.queued.pattern in self._reopened:
                self._queue(key, rank(row.queued.depth))
        self._outcomes.clear()
        self._reopened.clear()

    def _add(self, link, referrer):
        known = self.rows.get(link.key)
        if link.host != self.host.name or (known and known.kind != NOFOLLOW):
            return
        number = known.queued.id if known else len(self.rows)
        queued = QueuedUrl(link.rank, number, link.url, link.depth, referrer)
        queued.request = read_request(link.request)
        self.rows[link.key] = Row(queued, link.fate, link.kind)
        if link.fate == Fate.QUEUED:
            self._queue(link.key, link.rank)

    def _queue(self, key, place):
        row = self.rows[key]
        row.fate = Fate.QUEUED
        row.kind = ""
        row.queued.rank = place
        heapq.heappush(self._heap, (place, row.queued.id, key))
