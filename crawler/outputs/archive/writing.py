"""Putting records into a WARC file, gzipped or plain: from captures, or from another such file."""

import io
import os
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from http import HTTPStatus
from pathlib import Path
from typing import IO

from crawler.errors import StateError
from crawler.outputs import warc
from crawler.outputs.warc import Capture
from crawler.store.captures import Payload

_GZIP = b"\x1f\x8b"
_GZIP_BITS = 31  # for zlib: the largest window, in a gzip wrapper
_STEP = 1 << 20


@dataclass
class Written:
    """What one step has added to a file."""

    payloads: dict[int, Payload] = field(default_factory=dict)
    in_pieces: list[str] = field(default_factory=list)  # the names of such captures


class WarcFile:
    """Writes at the position of `file`, in the form that its name asks for."""

    def __init__(self, file: IO[bytes], name: str) -> None:
        self.file = file
        self._gzipped = name.lower().endswith(".gz")

    def begin(self) -> None:
        self._put([warc.warcinfo()])

    def add(
        self,
        bodies: Iterable[bytes],
        look_up: Callable[[list[int]], dict[int, Payload]],
        piece: Callable[[str, int], bytes],
    ) -> Written:
        """Write stored captures. `look_up` gives the payloads that the file has for some keys."""
        # A state of format 1 holds finished records.
        captures = [body if body.startswith(_GZIP) else warc.unpack(body) for body in bodies]
        known = look_up([each.key for each in captures if isinstance(each, Capture)])
        written = Written()
        for capture in captures:
            if not isinstance(capture, Capture):
                self._put([capture])
                written.payloads.update(warc.payloads_in(io.BytesIO(capture)))
                continue
            key = capture.key
            if new := self._add(capture, written.payloads.get(key) or known.get(key), piece):
                written.payloads[key] = new
            if capture.pieces:
                written.in_pieces.append(capture.name)
        return written

    def _add(
        self, capture: Capture, earlier: Payload | None, piece: Callable[[str, int], bytes]
    ) -> Payload | None:
        """Gives the payload, if it is new to the file."""
        payload = capture.payload
        not_modified = capture.status == HTTPStatus.NOT_MODIFIED
        if earlier and (not_modified or (payload and payload.digest == earlier.digest)):
            self._put([warc.revisit_record(capture, earlier), capture.request_record])
            return None
        if not_modified:
            return None  # no record holds its body, so no player could show it
        self._put(piece(capture.name, number) for number in range(capture.pieces))
        self._put([capture.response_record, capture.request_record])
        return payload

    def copy(self, path: Path, size: int) -> None:
        """Write the records in the first `size` bytes of another of our files."""
        with path.open("rb") as source:
            is_gzipped = source.read(len(_GZIP)) == _GZIP
            source.seek(0)
            try:
                if is_gzipped:
                    self._put(_steps(source, size))
                elif self._gzipped:
                    self._compress(source, size)
                else:
                    self.file.writelines(_steps(source, size))
            except (zlib.error, EOFError):
                raise StateError(f"the WARC file {path} is damaged") from None

    def sync(self) -> None:
        """The state is about to forget what was written, so it must outlast a power cut."""
        self.file.flush()
        os.fsync(self.file.fileno())

    def _put(self, members: Iterable[bytes]) -> None:
        """Write whole gzip members, which may come in any number of steps."""
        self.file.writelines(members if self._gzipped else _unzipped(members))

    def _compress(self, source: IO[bytes], size: int) -> None:
        """Each record becomes a gzip member of its own, so that a player can seek to it."""
        while source.tell() < size:
            with warc.gzip_member(self.file) as member:
                length = 0
                for line in iter(source.readline, b"\r\n"):
                    if not line:
                        raise EOFError
                    member.write(line)
                    if line.startswith(b"Content-Length:"):
                        length = int(line.partition(b":")[2])
                member.write(b"\r\n")
                member.writelines(_steps(source, length + len(b"\r\n\r\n")))


@contextmanager
def beside(path: Path) -> Iterator[tuple[WarcFile, Path]]:
    """A new file and its own path, from which the caller moves it to `path` when it is whole."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.part")
    try:
        with draft.open("w+b") as file:
            yield WarcFile(file, path.name), draft
    finally:
        draft.unlink(missing_ok=True)


def _steps(file: IO[bytes], size: int) -> Iterator[bytes]:
    while size:
        step = file.read(min(size, _STEP))
        if not step:
            raise EOFError
        size -= len(step)
        yield step


def _unzipped(steps: Iterable[bytes]) -> Iterator[bytes]:
    member = zlib.decompressobj(_GZIP_BITS)
    for step in steps:
        rest = step
        while rest:
            yield member.decompress(rest, _STEP)
            rest = member.unused_data if member.eof else member.unconsumed_tail
            if member.eof:
                member = zlib.decompressobj(_GZIP_BITS)
