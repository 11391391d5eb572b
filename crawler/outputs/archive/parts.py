"""Where the archive is. It is one file, unless another machine has had to carry it on."""

import logging
import os
import socket
from itertools import count
from pathlib import Path

import msgspec

from crawler.outputs.marks import Mark
from crawler.store.database import Database

_NAME = "archive"
log = logging.getLogger("crawler")


class Part(msgspec.Struct):
    """A file of the archive. Only the last part grows."""

    host: str
    path: str
    mark: Mark

    @classmethod
    def here(cls, path: Path, mark: Mark) -> "Part":
        return cls(socket.gethostname(), str(path), mark)

    def is_at(self, path: Path) -> bool:
        return self.host == socket.gethostname() and self.path == str(path)

    def __str__(self) -> str:
        return self.path if self.host == socket.gethostname() else f"{self.path} on {self.host}"


class Overtaken(Exception):
    """Another machine has changed the parts since they were read."""


def read(db: Database) -> list[Part]:
    return msgspec.json.decode(db.get(_NAME) or "[]", type=list[Part])


def replace(db: Database, old: list[Part], new: list[Part]) -> None:
    """Raises Overtaken unless the parts are still `old`."""
    db.lock(_NAME)
    # They are `new` already if a commit got through, and only its answer was lost.
    if read(db) not in (old, new):
        raise Overtaken
    db.set(_NAME, msgspec.json.encode(new).decode())


def fits(mark: Mark, path: Path) -> bool:
    """Whether there is a file that holds what a mark describes."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return mark.fits(file, path.stat().st_size)


def cut_back(path: Path, mark: Mark) -> None:
    """Remove what a killed run wrote past its mark."""
    if path.stat().st_size > mark.size:
        os.truncate(path, mark.size)


def move_aside(path: Path) -> Path:
    """Nothing can fetch a WARC file's pages again, so it is never overwritten."""
    split = path.name.lower().rindex(".warc")
    stem = path.name[:split]
    suffix = path.name[split:]
    places = (path.with_name(f"{stem}.{number}{suffix}") for number in count(1))
    kept = path.rename(next(place for place in places if not place.exists()))
    log.warning("the earlier WARC file is kept as %s", kept)
    return kept
