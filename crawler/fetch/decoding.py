"""Content encodings, undone in bounded steps. aiohttp's own decoding passes a cut stream and ignores stacked ones."""

import sys
import zlib
from collections.abc import Iterable, Iterator
from typing import Any

import brotli

from crawler.errors import FetchError, Transient

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

ACCEPTED = "gzip, deflate, br, zstd"
_STEP = 1 << 20
_MOST_LAYERS = 3


class _Layer:
    """Gzip and zstd bodies may be several streams, end to end."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.whole = True
        self._stream: Any = None

    def feed(self, chunks: Iterable[bytes]) -> Iterator[bytes]:
        for data in chunks:
            while data:
                if self._stream is None:
                    self._stream = self._open(data)
                elif self.whole:
                    if data[:1] not in (b"\x1f", b"\x28"):
                        break  # not another stream: browsers ignore such a tail
                    self._stream = self._open(data)
                yield from self._drain(data)
                data = getattr(self._stream, "unused_data", b"") if self.whole else b""

    def _open(self, start: bytes) -> Any:
        if self.name == "br":
            return brotli.Decompressor()
        if self.name == "zstd":
            return zstd.ZstdDecompressor()
        # "deflate" should have a zlib header, but many servers leave it out.
        return zlib.decompressobj(
            31 if self.name == "gzip" else 15 if start[0] & 0x0F == 8 else -15
        )

    def _drain(self, data: bytes) -> Iterator[bytes]:
        stream = self._stream
        while True:
            if self.name == "br":
                piece, self.whole = (
                    stream.process(data, output_buffer_limit=_STEP),
                    stream.is_finished(),
                )
            else:
                piece, self.whole = stream.decompress(data, _STEP), stream.eof
            yield piece
            data = getattr(stream, "unconsumed_tail", b"")
            if self.whole or not (piece or data):
                return


class Decoder:
    def __init__(self, header_values: Iterable[str]) -> None:
        names = [
            name.strip().removeprefix("x-") for name in ",".join(header_values).lower().split(",")
        ]
        # Like a browser, pass over names that are no encoding, such as "none" or "utf-8".
        self._layers = [
            _Layer(name) for name in reversed(names) if name in ("gzip", "deflate", "br", "zstd")
        ]
        if len(self._layers) > _MOST_LAYERS:
            raise FetchError("bad encoding", f"the body is encoded more than {_MOST_LAYERS} times")

    def feed(self, data: bytes) -> Iterator[bytes]:
        chunks: Iterable[bytes] = (data,)
        for layer in self._layers:
            chunks = layer.feed(chunks)
        try:
            yield from chunks
        except (zlib.error, brotli.error, zstd.ZstdError) as error:
            raise FetchError("bad encoding", str(error)) from None

    def finish(self) -> None:
        for layer in self._layers:
            if not layer.whole:
                raise Transient("cut body", f"the {layer.name} stream ends early")
