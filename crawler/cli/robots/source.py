"""The robots.txt that a tool is given: a file, standard input, or a site's own."""

import sys
from contextlib import nullcontext
from pathlib import Path
from typing import NamedTuple

from crawler.errors import JobError
from crawler.model import urls
from crawler.robots import MOST_BYTES
from crawler.robots.reading import Reading

TOKEN = "PoliteCrawler"


class Source(NamedTuple):
    """A robots.txt. `reading` is how its site answered, and None for a local file."""

    name: str
    body: bytes
    reading: Reading | None = None

    @property
    def url(self) -> str | None:
        return self.name if self.reading else None

    @property
    def is_served(self) -> bool:
        """False where a site answered with no file."""
        reading = self.reading
        return reading is None or (reading.known and 200 <= (reading.status or 0) < 300)

    def as_json(self) -> dict[str, object]:
        keys = ("urls", "status", "known", "meaning")
        fetch = self.reading and {key: getattr(self.reading, key) for key in keys}
        return {"source": self.name, "fetch": fetch}


def site_of(source: str) -> str | None:
    """The URL that `source` stands for, or None if it is a file."""
    # A mistyped file name must not become a request, so only a scheme makes a URL.
    if "://" not in source:
        return None
    try:
        return urls.typed(source)
    except ValueError as error:
        raise JobError(f"the site's address {error}") from None


def is_file(url: str) -> bool:
    """Whether a URL means a robots.txt, perhaps a misplaced one, rather than a page."""
    return url.partition("?")[0].lower().endswith(("/robots.txt", "/robot.txt"))


def load(source: str, token: str = TOKEN, most: int = MOST_BYTES) -> Source:
    """Read a byte more than `most`, so that a longer file shows. The default is what counts."""
    site = site_of(source)
    if site:
        from crawler.api import read_robots  # only a site needs the HTTP stack

        url = site if is_file(site) else f"{urls.origin_of(site)}/robots.txt"
        reading = read_robots(url, token)
        return Source(url, reading.body, reading)
    try:
        with nullcontext(sys.stdin.buffer) if source == "-" else Path(source).open("rb") as file:
            body = file.read(most + 1)
    except OSError as error:
        raise JobError(
            f"cannot read {source}: {error.strerror}; for a site, start with https://"
        ) from None
    return Source("<stdin>" if source == "-" else source, body)
