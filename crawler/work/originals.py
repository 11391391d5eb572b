"""Which page of a host was the first to have a content.

The store knows them all, but is too slow to ask for each page. So memory holds the latest ones,
and a filter of fixed size that says whether an older one may exist.
"""

from itertools import islice
from typing import TYPE_CHECKING
from zlib import crc32

from crawler.model.queued import QueuedUrl
from crawler.store import thrift as stored

if TYPE_CHECKING:
    from crawler.run.journal import Journal

_MOST_RECENT = 20_000
_FILTER_BITS = 1 << 26  # 8 MB. At a million pages, one new page in a thousand asks the store
_STEP = 5000


class Originals:
    def __init__(self, journal: "Journal") -> None:
        self._journal = journal
        self._recent: dict[int, str] = {}
        self._older: bytearray | None = None

    async def recall(self, host: str) -> None:
        """Take in the originals that another run or another worker found on a host."""
        after = -(1 << 63)
        while True:
            rows = await self._journal.look_up(stored.originals_of, host, after, _STEP)
            for _, content, url in rows:
                self._remember(content, url)
            if len(rows) < _STEP:
                return
            after = rows[-1][0]

    async def first_with(self, host: str, queued: QueuedUrl, fingerprint: int) -> str | None:
        """The URL that had this content first, which may be this one on an earlier visit.

        None if the content is new. This URL is then its original.
        """
        content = fingerprint ^ crc32(host.encode())
        first = self._recent.get(content)
        if first is None and self._may_be_older(content):
            found = await self._journal.look_up(stored.original_with, content)
            first = found or self._recent.get(content)  # a twin may have come in the meantime
        self._remember(content, first or queued.url)
        if first is None or (first == queued.url and queued.digest is None):
            self._journal.also_commit(stored.keep_originals, (queued.id, content))
        elif first != queued.url:
            self.withdraw(queued)
        return first

    def withdraw(self, queued: QueuedUrl) -> None:
        """A page that an earlier visit found is now gone, or is a copy."""
        if queued.digest is not None:
            self._journal.also_commit(stored.keep_originals, (queued.id, None))

    def _remember(self, content: int, url: str) -> None:
        self._recent[content] = url
        if len(self._recent) <= _MOST_RECENT:
            return
        if self._older is None:
            self._older = bytearray(_FILTER_BITS // 8)
        for old in list(islice(self._recent, _MOST_RECENT // 4)):
            del self._recent[old]
            for bit in _bits(old):
                self._older[bit >> 3] |= 1 << (bit & 7)

    def _may_be_older(self, content: int) -> bool:
        older = self._older
        return older is not None and all(older[bit >> 3] >> (bit & 7) & 1 for bit in _bits(content))


def _bits(content: int) -> tuple[int, int]:
    return content % _FILTER_BITS, (content >> 32) % _FILTER_BITS
