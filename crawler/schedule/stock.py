"""The few URLs of one host that are in memory. The store holds the rest."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from math import inf

from crawler.model.queued import QueuedUrl


@dataclass(slots=True, eq=False)
class Stock:
    waiting: list[QueuedUrl] = field(default_factory=list)  # the next one is last
    taken: dict[int, int] = field(default_factory=dict)  # id: depth, from dispatch until commit
    visited: set[int] = field(default_factory=set)  # of those, the ones that were requested
    more: bool = False  # the store may hold URLs that are not here
    allowance: float = inf  # pages left under limits.pages_per_host

    @property
    def busy(self) -> bool:
        return bool(self.waiting or self.taken or self.more)

    def allow(self, pages: float) -> None:
        self.allowance = pages

    def expect_more(self) -> None:
        self.more = True

    def fill(self, loaded: Iterable[QueuedUrl], more: bool) -> None:
        """The store still shows the URLs under way as queued, so those are left out."""
        self.waiting = [queued for queued in loaded if queued.id not in self.taken]
        self.more = more

    def take(self, queued: QueuedUrl) -> None:
        if self.waiting[-1] is queued:
            self.waiting.pop()
        else:
            self.waiting.remove(queued)
        self.taken[queued.id] = queued.depth

    def note_visit(self, queued: QueuedUrl) -> None:
        self.visited.add(queued.id)

    def put_off(self, queued: QueuedUrl, until: float) -> None:
        queued.not_before = until

    def committed(self, queued: QueuedUrl, counts_as_page: bool) -> None:
        self.taken.pop(queued.id, None)
        self.visited.discard(queued.id)
        self.allowance -= counts_as_page

    def clear(self) -> None:
        self.waiting = []
        self.more = False

    def abandon(self) -> None:
        self.clear()
        self.taken.clear()
        self.visited.clear()
