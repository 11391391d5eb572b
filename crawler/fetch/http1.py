"""Reads one HTTP/1 answer from bytes, with no I/O.

aiohttp's parser refuses answers that Chromium and curl both read. This one takes them, but it
leaves their connection unfit for reuse: where such an answer ends is a guess, and a wrong guess
would pass one page off as the next.
"""

import re
from collections.abc import Callable
from enum import IntEnum, auto
from typing import ClassVar, Protocol

from multidict import CIMultiDict, CIMultiDictProxy

from crawler.errors import FetchError, Transient
from crawler.model.request import HEADER_NAME
from crawler.support.text import printable

LONGEST_HEAD = 256 * 1024  # as in Chromium
_LONGEST_CHUNK_LINE = 16 * 1024
_MOST_INTERIM_ANSWERS = 100
_MOST_JUNK = 4  # bytes before the status line, such as a byte order mark

_HEAD_END = re.compile(rb"\n\r?\n")
_STATUS_LINE = re.compile(r"(?i:HTTP)/([0-9](?:\.[0-9])?)[ \t]+([1-9][0-9][0-9])(?![0-9])")
# A well-formed line, with no blank at its end.
_FIELD = re.compile(rf"\n({HEADER_NAME.pattern}):[ \t]*+([^\r\n]*+)(?<![ \t])\r(?=\n)")
_LENGTH = re.compile(r"[0-9]{1,18}")
_ROUGH_LENGTH = re.compile(r"\+?[0-9]")  # such as "512 bytes", which Chromium ignores
_CHUNK_SIZE = re.compile(rb"[ \t]*([0-9a-fA-F]{1,32})[ \t]*(?:;.*)?")


class _State(IntEnum):
    HEAD = auto()
    COUNTED = auto()
    UNCOUNTED = auto()
    CHUNK_SIZE = auto()
    CHUNK = auto()
    CHUNK_END = auto()
    TRAILERS = auto()


class Listener(Protocol):
    """What a `Reader` reports to. An exception from any method ends the reading."""

    def on_head(self, status: int, headers: CIMultiDictProxy[str], length: int | None) -> None:
        """The final answer has begun. `length` is that of its body, if it gives one."""

    def on_body(self, data: bytes) -> None:
        """A piece of the body, out of its chunks but still in its content encoding."""

    def goes_on(self) -> bool:
        """Whether the body shows that it is longer than its Content-Length said."""


class Reader:
    """Each state has a method that takes what it can of `data` from `at` on, and says how far."""

    def __init__(self, listener: Listener, method: str) -> None:
        self.finished = False
        self.reusable = True
        self.chunked = False
        self.ends_at_close = False
        self._listener = listener
        self._method = method
        self._state = _State.HEAD
        self._held = b""  # the start of a head or a line
        self._interim_answers = 0
        self._left = 0  # bytes of the body, or of its current chunk

    def feed(self, data: bytes) -> None:
        """Raises Transient if the bytes are not HTTP."""
        at = 0
        while at < len(data) and not self.finished:
            at = self._STEPS[self._state](self, data, at)
        if at < len(data):
            self.reusable = False

    def _head(self, data: bytes, at: int) -> int:
        searched = max(0, len(self._held) - 2)
        begun = self._held + data[at:] if self._held else data[at:].lstrip(b"\r\n")
        start = 0 if begun.startswith(b"HTTP/") else _start_of_status_line(begun)
        end = _HEAD_END.search(begun, searched, LONGEST_HEAD)
        if end is None:
            if len(begun) >= LONGEST_HEAD:
                raise _bad(f"its headers have more than {LONGEST_HEAD:,} bytes")
            self._held = begun
            return len(data)
        self._held = b""
        if start:
            self.reusable = False
        self._take_head(begun[start : end.start() + 1].decode("utf-8", "surrogateescape"))
        unread = len(begun) - end.end()
        return len(data) - unread

    def _take_head(self, head: str) -> None:
        line = _STATUS_LINE.match(head)
        if line is None or "\0" in head:
            raise _bad(f"its head is not HTTP: {printable(head[:60])}")
        status = int(line[2])
        if status < 200 and status != 101:
            self._interim_answers += 1  # such as Early Hints
            if self._interim_answers > _MOST_INTERIM_ANSWERS:
                raise _bad(f"over {_MOST_INTERIM_ANSWERS} interim answers came, and no final one")
            return
        fields = _FIELD.findall(head)
        if len(fields) != head.count("\n") - 1:
            fields = self._odd_fields(head)
        headers = CIMultiDictProxy(CIMultiDict(fields))
        connection = ",".join(headers.getall("Connection", ())).lower()
        if "close" in connection or (line[1] != "1.1" and "keep-alive" not in connection):
            self.reusable = False
        if status == 101:
            self.reusable = False
        bodiless = self._method == "HEAD" or status in (101, 204, 304)
        length = 0 if bodiless else self._choose_framing(headers)
        self.finished = length == 0
        self._listener.on_head(status, headers, length)
        # Only now, because an answer whose body nobody needs still stands.
        if length is None and not (self.chunked or self.ends_at_close):
            raise _bad("its Content-Length is not one number")

    def _odd_fields(self, head: str) -> list[tuple[str, str]]:
        """The fields of a head with folded, padded or broken lines. Broken ones are left out."""
        fields: list[tuple[str, str]] = []
        may_fold = False
        for line in re.split(r"[\r\n]+", head)[1:-1]:
            if may_fold and line[0] in " \t":
                name, value = fields.pop()
                fields.append((name, " ".join([value, line.strip(" \t")]).strip(" ")))
                continue
            name, colon, value = line.partition(":")
            if not (colon and HEADER_NAME.fullmatch(name)):
                self.reusable = False
            name = name.rstrip(" \t")
            may_fold = bool(colon and HEADER_NAME.fullmatch(name))
            if may_fold:
                fields.append((name, value.strip(" \t")))
        return fields

    def _choose_framing(self, headers: CIMultiDictProxy[str]) -> int | None:
        """Choose how the body ends, if the headers allow it. Returns its length, if known."""
        lengths = headers.getall("Content-Length", ())
        codings = headers.getall("Transfer-Encoding", ())
        if codings and "chunked" in ",".join(codings).lower():
            self.chunked = True
            self._state = _State.CHUNK_SIZE
            if lengths:
                self.reusable = False
            return None
        if not lengths:
            self._read_until_close()
            return None
        if len(lengths) > 1 or not _LENGTH.fullmatch(lengths[0]):
            self.reusable = False
            lengths = list({each.strip() for each in ",".join(lengths).split(",")})
            if len(lengths) > 1 or not _ROUGH_LENGTH.match(lengths[0]):
                return None
            if not _LENGTH.fullmatch(lengths[0]):
                self._read_until_close()
                return None
        self._left = int(lengths[0])
        self._state = _State.COUNTED
        return self._left

    def _read_until_close(self) -> None:
        self.ends_at_close = True
        self.reusable = False
        self._state = _State.UNCOUNTED

    def _uncounted(self, data: bytes, at: int) -> int:
        self._listener.on_body(data[at:])
        return len(data)

    def _counted(self, data: bytes, at: int) -> int:
        at = self._pass_on(data, at)
        if self._left == 0:
            if self._listener.goes_on():
                self._read_until_close()
            else:
                self.finished = True
        return at

    def _chunk_size(self, data: bytes, at: int) -> int:
        line, at = self._line(data, at)
        if line is not None:
            size = _CHUNK_SIZE.fullmatch(line)
            if size is None:
                raise _broken_chunks()
            self._left = int(size[1], 16)
            self._state = _State.CHUNK if self._left else _State.TRAILERS
            # The body is whole at its last chunk, whether or not the closing line comes.
            self.ends_at_close = self._left == 0
        return at

    def _chunk(self, data: bytes, at: int) -> int:
        at = self._pass_on(data, at)
        if self._left == 0:
            self._state = _State.CHUNK_END
        return at

    def _chunk_end(self, data: bytes, at: int) -> int:
        line, at = self._line(data, at)
        if line:
            raise _broken_chunks()
        if line is not None:
            self._state = _State.CHUNK_SIZE
        return at

    def _trailers(self, data: bytes, at: int) -> int:
        line, at = self._line(data, at)
        self.finished = line == b""
        return at

    def _pass_on(self, data: bytes, at: int) -> int:
        piece = data[at : at + self._left]
        self._left -= len(piece)
        self._listener.on_body(piece)
        return at + len(piece)

    def _line(self, data: bytes, at: int) -> tuple[bytes | None, int]:
        """The next line without its ending, or None if it has not all come; and where it ends."""
        end = data.find(b"\n", at) + 1 or len(data)
        line = self._held + data[at:end]
        if len(line) > _LONGEST_CHUNK_LINE:
            raise _broken_chunks()
        if not line.endswith(b"\n"):
            self._held = line
            return None, end
        self._held = b""
        if not line.endswith(b"\r\n"):
            self.reusable = False
        return line.rstrip(b"\r\n"), end

    _STEPS: ClassVar[dict[_State, Callable[["Reader", bytes, int], int]]] = {
        _State.HEAD: _head,
        _State.COUNTED: _counted,
        _State.UNCOUNTED: _uncounted,
        _State.CHUNK_SIZE: _chunk_size,
        _State.CHUNK: _chunk,
        _State.CHUNK_END: _chunk_end,
        _State.TRAILERS: _trailers,
    }


def _start_of_status_line(data: bytes) -> int:
    window = _MOST_JUNK + len(b"HTTP/")
    start = data[:window].upper().find(b"HTTP/")
    if start < 0 and len(data) >= window:
        raise _bad(f"it is not HTTP: {printable(data[:60].decode('latin-1'))}")
    return max(start, 0)


def _bad(detail: str) -> FetchError:
    return Transient("bad response", detail)


def _broken_chunks() -> FetchError:
    return _bad("its chunks are broken")
