"""Which page of a host was the first to have a content.

The store knows them all, but is too slow to ask for each page. So memory holds the latest ones,
and a filter of fixed size that says whether an older one may exist. A content is a number that no
two hosts share.
"""

import asyncio
from collections import deque
from dataclasses import dataclass, field
from itertools import islice

from crawler.model.queued import QueuedUrl
from crawler.store import thrift as stored
from crawler.work.journal import Journal

_MOST_RECENT = 20_000
_FILTER_BITS = 1 << 26  # 8 MB. At a million pages, one new page in a thousand asks the store
_STEP = 10_000  # originals in one look at the store
_HOSTS_IN_A_STEP = 200
_LOWEST_KEY = -(1 << 63)


@dataclass
class _Look:
    contents: set[int] = field(default_factory=set)
    found: dict[int, str] | None = None


class Originals:
    """Says which URL first had a content, among all runs and workers of the job."""

    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._recent: dict[int, str] = {}
        self._recalled: dict[str, int] = {}  # by URL, those of them that this run has not visited
        self._to_recall: dict[str, int] = {}  # by host, the last key that has been read
        self._next_look = _Look()
        self._looking = asyncio.Lock()
        self._older: bytearray | None = None
        self._withdrawn: deque[str] = deque(maxlen=1000)  # the store may not know of these yet

    async def recall(self, host: str) -> None:
        """Take in the originals that another run or another worker found on a host."""
        self._to_recall.setdefault(host, _LOWEST_KEY)
        async with self._looking:
            while host in self._to_recall:
                await self._recall_some()

    async def _recall_some(self) -> None:
        """One look serves many hosts, since each look is a round trip and hosts move in crowds."""
        starts = dict(islice(self._to_recall.items(), _HOSTS_IN_A_STEP))
        most = _STEP // len(starts)
        found = await self._journal.look_up(stored.originals_of, starts, most)
        withdrawn = set(self._withdrawn)
        for host, rows in found.items():
            for _, content, url in rows:
                if url not in withdrawn:
                    self._recalled[url] = content
                    self._remember(content, url)
            if len(rows) < most:
                del self._to_recall[host]
            else:
                self._to_recall[host] = rows[-1][0]

    def last_content(self, queued: QueuedUrl) -> int | None:
        """What a URL held at its last visit, if it was an original and is still in memory."""
        return self._recalled.get(queued.url)

    async def find(self, content: int) -> str | None:
        first = self._recent.get(content)
        if first is None and self._may_be_older(content):
            found = await self._look_for(content)
            first = found or self._recent.get(content)  # a twin may have come in the meantime
        return first

    async def _look_for(self, content: int) -> str | None:
        """Those who ask while a look is under way share the next one."""
        look = self._next_look
        look.contents.add(content)
        async with self._looking:
            if look is self._next_look:
                self._next_look = _Look()
            if look.found is None:
                look.found = await self._journal.look_up(stored.originals_with, look.contents)
        return look.found.get(content)

    async def claim(self, content: int, queued: QueuedUrl) -> str | None:
        """The other URL that had this content first. If there is none, this one is its original."""
        before = self._forget_last_visit(queued)
        first = await self.find(content)
        # When a list moves down by a page, the second page has what the first once had.
        may_have_moved = before is not None and first in self._recalled
        if first not in (None, queued.url) and not may_have_moved:
            self.withdraw(queued)
            return first
        self._remember(content, queued.url)
        if content != before:
            self._journal.also_commit(stored.keep_originals, (queued.id, content))
        return None

    def withdraw(self, queued: QueuedUrl, content: int | None = None) -> None:
        """A URL is no original: of the `content` that it has just claimed, or of any before."""
        self._forget_last_visit(queued)
        if content is not None and self._recent.get(content) == queued.url:
            del self._recent[content]
        if content is not None or queued.digest is not None:
            self._withdrawn.append(queued.url)
            self._journal.also_commit(stored.keep_originals, (queued.id, None))

    def _forget_last_visit(self, queued: QueuedUrl) -> int | None:
        before = self._recalled.pop(queued.url, None)
        if before is not None and self._recent.get(before) == queued.url:
            del self._recent[before]
        return before

    def _remember(self, content: int, url: str) -> None:
        self._recent[content] = url
        if len(self._recent) <= _MOST_RECENT:
            return
        if self._older is None:
            self._older = bytearray(_FILTER_BITS // 8)
        for old in list(islice(self._recent, _MOST_RECENT // 4)):
            self._recalled.pop(self._recent.pop(old), None)
            for bit in _bits(old):
                self._older[bit >> 3] |= 1 << (bit & 7)

    def _may_be_older(self, content: int) -> bool:
        older = self._older
        return older is not None and all(older[bit >> 3] >> (bit & 7) & 1 for bit in _bits(content))


def _bits(content: int) -> tuple[int, int]:
    return content % _FILTER_BITS, (content >> 32) % _FILTER_BITS
