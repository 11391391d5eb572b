"""Content encodings, undone in bounded steps.

aiohttp's own decoding is not used: it passes a cut stream, and ignores stacked ones.
"""

import sys
from collections.abc import Iterable, Iterator
from typing import Any, cast

import brotli
from zlib_ng import zlib_ng as zlib

from crawler.errors import FetchError, Transient

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

_ZlibError = cast(type[Exception], zlib.error)  # its stubs declare an instance
_CODINGS = ("gzip", "deflate", "br", "zstd")
ACCEPTED = ", ".join(_CODINGS)
_STEP = 1 << 20
_MOST_LAYERS = 3
_SKIPPABLE_FRAMES = [bytes([first]) + b"\x2a\x4d\x18" for first in range(0x50, 0x60)]
# A gzip or zstd body may be several streams, end to end. These are the bytes that begin one.
_STARTS = {"gzip": [b"\x1f\x8b"], "zstd": [b"\x28\xb5\x2f\xfd", *_SKIPPABLE_FRAMES]}


class _Layer:
    """One content encoding."""

    def __init__(self, name: str) -> None:
        self.name = name
        self._stream: Any = None
        self._between_streams = True
        self._in_tail = False

    def feed(self, chunks: Iterable[bytes]) -> Iterator[bytes]:
        for data in chunks:
            while data and not self._in_tail:
                if self._between_streams:
                    if self._stream is not None and not self._begins_a_stream(data):
                        self._in_tail = True  # which browsers ignore
                        break
                    self._stream = self._open(data)
                yield from self._drain(data)
                data = getattr(self._stream, "unused_data", b"") if self._between_streams else b""

    def is_whole(self) -> bool:
        """Whether all the content has come. The checksum after it may be missing."""
        if self._between_streams:
            return True
        if self.name not in ("gzip", "deflate"):
            return False
        # zlib does not say where it stands, so a copy is given four bytes. They can be taken for
        # a checksum, or the length after it, only if the last block has already ended. There are
        # two tries, because one may happen to be right.
        for probe in (b"\x00" * 4, b"\xff" * 4):
            try:
                self._stream.copy().decompress(probe)
            except _ZlibError as error:
                if str(error).endswith(("incorrect data check", "incorrect length check")):
                    return True
        return False

    def _begins_a_stream(self, data: bytes) -> bool:
        return any(start.startswith(data[: len(start)]) for start in _STARTS.get(self.name, ()))

    def _open(self, start: bytes) -> Any:
        if self.name == "br":
            return brotli.Decompressor()
        if self.name == "zstd":
            return zstd.ZstdDecompressor()
        if self.name == "gzip":
            return zlib.decompressobj(16 + zlib.MAX_WBITS)
        # "deflate" should have a zlib header, but many servers leave it out.
        has_header = start[0] & 0x0F == zlib.DEFLATED
        return zlib.decompressobj(zlib.MAX_WBITS if has_header else -zlib.MAX_WBITS)

    def _drain(self, data: bytes) -> Iterator[bytes]:
        stream = self._stream
        while True:
            if self.name == "br":
                piece = stream.process(data, output_buffer_limit=_STEP)
                self._between_streams = stream.is_finished()
            else:
                piece = stream.decompress(data, _STEP)
                self._between_streams = stream.eof
            yield piece
            data = getattr(stream, "unconsumed_tail", b"")
            if self._between_streams or not (piece or data):
                return


class Decoder:
    """Undoes the encodings that an answer's headers list. It is false if there are none."""

    def __init__(self, header_values: Iterable[str]) -> None:
        listed = ",".join(header_values).lower().split(",")
        names = [name.strip().removeprefix("x-") for name in reversed(listed)]
        # Like a browser, pass over names that are no encoding, such as "none" or "utf-8".
        self._layers = [_Layer(name) for name in names if name in _CODINGS]

    def __bool__(self) -> bool:
        return bool(self._layers)

    def feed(self, data: bytes) -> Iterator[bytes]:
        """The content that `data` completes, in pieces of about a megabyte at most."""
        if len(self._layers) > _MOST_LAYERS:
            raise FetchError("bad encoding", f"the body is encoded more than {_MOST_LAYERS} times")
        chunks: Iterable[bytes] = (data,)
        for layer in self._layers:
            chunks = layer.feed(chunks)
        try:
            yield from chunks
        except (_ZlibError, brotli.error, zstd.ZstdError) as error:
            raise FetchError("bad encoding", str(error)) from None

    def is_whole(self) -> bool:
        return all(layer.is_whole() for layer in self._layers)

    def finish(self) -> None:
        """Raises Transient if a stream lacks its end."""
        for layer in self._layers:
            if not layer.is_whole():
                raise Transient("cut body", f"the {layer.name} stream ends early")
