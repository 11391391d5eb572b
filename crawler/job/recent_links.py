"""Most links repeat, as menus and footers do. Remembering recent ones spares the store.

It also spares resolving them, which costs more than all else that is done with a link.
"""

import re
from collections import defaultdict
from collections.abc import Iterable

from crawler.model import urls

# These mean the same on every page of a site. A path means the same on every page of a folder.
# Neither holds for "?page=2" or "http:?page=2".
_SAME_ACROSS_SITE = ("/", "http://", "https://", "mailto:", "tel:", "javascript:")
_PATH = re.compile(r"[\w.~%-][^:]*$")
_MOST_REMEMBERED = 50_000


class RecentLinks:
    """It is never the authority: a link that it has forgotten is offered to the store again."""

    def __init__(self) -> None:
        self._urls: set[str] = set()
        self._by_origin: defaultdict[str, set[str]] = defaultdict(set)
        self._by_folder: defaultdict[str, set[str]] = defaultdict(set)
        self._size = 0

    def new_urls(self, references: Iterable[str], base: str) -> list[str]:
        """The URLs of those references that it has not met, which it now remembers."""
        if self._size > _MOST_REMEMBERED:
            self.clear()
        folder = base.partition("?")[0].rpartition("/")[0]
        in_folder = self._by_folder[folder]
        on_site = self._by_origin[urls.origin_of(base)]
        if not in_folder:
            self._size += 3
        unmet = [each for each in references if each not in in_folder and each not in on_site]
        new = []
        for reference in unmet:
            self._size += 1 + len(reference) // 100
            if reference.startswith(_SAME_ACROSS_SITE):
                on_site.add(reference)
            elif _PATH.match(reference):
                in_folder.add(reference)
                if _put_together(folder, reference) in self._urls:
                    continue
            url = urls.resolve(reference, base) if reference else base
            if url and url not in self._urls:
                self._urls.add(url)
                new.append(url)
        return new

    def clear(self) -> None:
        self._urls.clear()
        self._by_origin.clear()
        self._by_folder.clear()
        self._size = 0


def _put_together(folder: str, path: str) -> str:
    """A guess at where a path leads. It is right whenever it is a URL in its normal form."""
    while path.startswith("../") and folder.count("/") > 2:
        path = path[3:]
        folder = folder.rpartition("/")[0]
    return f"{folder}/{path}"
