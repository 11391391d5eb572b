"""The URLs in a sitemap, a sitemap index, a list in plain text or a feed, streamed in flat memory."""

import codecs
import gzip
import re
import zlib
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain
from typing import IO, NamedTuple
from xml.parsers import expat

from crawler.errors import FetchError

MOST_BYTES = 52_428_800  # after gunzip. Both limits are those of sitemaps.org
MOST_ENTRIES = 50_000
_CHUNK = 65_536
_LONGEST_URL = 16_384
_DEEPEST = 64
_MOST_NAMES = 10_000
_LONGEST_TAG = 1_000_000

# Where each format keeps its URLs. The whole path counts, so <image:loc> and a feed's own <link> are not pages.
_PLACES = {
    "urlset": ("url", "loc"),
    "sitemapindex": ("sitemap", "loc"),
    "rss": ("channel", "item", "link"),
    "RDF": ("item", "link"),
    "feed": ("entry", "link"),
}
_HTML = re.compile(rb"<(!doctype\s+)?html", re.IGNORECASE)
_URL_LINE = re.compile(rb"https?://\S[^\t<>]*", re.IGNORECASE)


class Entry(NamedTuple):
    url: str  # as written
    is_sitemap: bool


def read(file: IO[bytes]) -> Iterator[Entry]:
    """Yield each entry. A file that is broken, or past the limits, raises FetchError after what could be read."""
    first, chunks = _open(file)
    if _HTML.match(first):
        raise _bad("it is an HTML page")
    entries = _Xml().entries(chunks) if _is_markup(first) else _text_entries(chunks)
    for count, entry in enumerate(entries):
        if count == MOST_ENTRIES:
            raise _bad(f"more than {MOST_ENTRIES:,} entries")
        yield entry


def is_sitemap(file: IO[bytes]) -> bool:
    """Whether the file starts as a sitemap, a feed or a list of URLs does. It is left rewound."""
    try:
        first, _ = _open(file)
        if not _is_markup(first):
            words = first[:_LONGEST_URL].split()
            return bool(words) and all(
                map(_URL_LINE.fullmatch, words[:-1] or words)
            )  # the last may be cut
        xml = _Xml()
        with suppress(FetchError):  # the root element says enough
            next(xml.entries([first]), None)
        return bool(xml.place)
    except FetchError:
        return False
    finally:
        file.seek(0)


def _bad(cause: str) -> FetchError:
    return FetchError("bad sitemap", cause)


def _is_markup(start: bytes) -> bool:
    return start.startswith((b"<", codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))


def _open(file: IO[bytes]) -> tuple[bytes, Iterator[bytes]]:
    """The first chunk, and all chunks. XML allows nothing before its declaration, but templates leave blank lines."""
    chunks = _chunks(file)
    for chunk in chunks:
        if first := chunk.lstrip().removeprefix(codecs.BOM_UTF8).lstrip():
            return first, chain([first], chunks)
    return b"", chunks


def _chunks(file: IO[bytes]) -> Iterator[bytes]:
    file.seek(0)
    zipped = file.read(2) == b"\x1f\x8b"
    file.seek(0)
    take = (
        gzip.GzipFile(fileobj=file, mode="rb").read1 if zipped else file.read
    )  # read1 loses nothing before a break
    room = MOST_BYTES
    try:
        while chunk := take(_CHUNK):
            yield chunk[:room]
            if (room := room - len(chunk)) < 0:
                raise _bad(f"more than {MOST_BYTES:,} bytes")
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise _bad(f"broken gzip ({error})") from None


def _text_entries(chunks: Iterable[bytes]) -> Iterator[Entry]:
    rest, strays = b"", 0
    for chunk in chain(chunks, [b"\n"]):
        *lines, rest = (rest + chunk).replace(b"\r", b"\n").split(b"\n")
        for line in filter(None, map(bytes.strip, lines)):
            if len(line) <= _LONGEST_URL and _URL_LINE.fullmatch(line):
                yield Entry(line.decode(errors="replace"), False)
            elif not line.startswith(b"#"):
                strays += 1
        rest = rest[: _LONGEST_URL + 1]
    if strays:
        raise _bad(
            f"it is not XML, and {strays:,} of its lines {'is not a URL' if strays == 1 else 'are not URLs'}"
        )


class _Xml:
    """Namespaces are not resolved, as sites leave them out or misspell them: a tag shares its root's prefix."""

    def __init__(self) -> None:
        self.place: list[str] = []  # the tags from the root down to a URL
        self._root = ""
        self._open: list[str] = []
        self._text = ""
        self._found: list[Entry] = []
        self._parser = expat.ParserCreate()
        self._parser.buffer_text = True
        self._parser.StartElementHandler = self._start
        self._parser.EndElementHandler = self._end
        self._parser.StartDoctypeDeclHandler = self._doctype

    def entries(self, chunks: Iterable[bytes]) -> Iterator[Entry]:
        fed = 0
        for chunk in chain(filter(None, chunks), [b""]):
            fed += len(chunk)
            try:
                self._parser.Parse(chunk, not chunk)
            except (
                expat.ExpatError,
                ValueError,
                LookupError,
            ) as error:  # the last two: an encoding that expat lacks
                raise _bad(f"broken XML ({error})") from None
            finally:
                yield from self._found
                self._found.clear()
            # expat keeps every name that it has met, and all of an unfinished tag.
            if (
                len(self._parser.intern) > _MOST_NAMES
                or fed - self._parser.CurrentByteIndex > _LONGEST_TAG
            ):
                raise _bad("its markup is too large to be a sitemap's")

    def _doctype(
        self, name: str, system_id: str | None, public_id: str | None, has_declarations: bool
    ) -> None:
        if (
            has_declarations
        ):  # expat never loads an external DTD, so this is the only source of entities
            raise _bad("it declares XML entities or defaults of its own")

    def _start(self, tag: str, attributes: dict[str, str]) -> None:
        self._open.append(tag)
        if self._open == self.place:
            if self._root != "feed":
                self._parser.CharacterDataHandler = self._characters
            elif attributes.get("rel", "alternate") == "alternate":
                self._text = attributes.get("href", "")
        elif not self.place:
            self._choose_format(tag)
        elif len(self._open) > _DEEPEST:
            raise _bad(f"its tags nest more than {_DEEPEST} deep")

    def _choose_format(self, tag: str) -> None:
        self._root = tag.rpartition(":")[2]
        if self._root not in _PLACES:
            raise _bad(f"it starts with <{tag[:40]}>, not <urlset>")
        prefix = "" if self._root == "RDF" else tag.removesuffix(self._root)
        self.place = [tag, *(prefix + name for name in _PLACES[self._root])]

    def _characters(self, text: str) -> None:
        if len(self._text) <= _LONGEST_URL:
            self._text += text

    def _end(self, tag: str) -> None:
        if self._open == self.place:
            self._parser.CharacterDataHandler = None
            if len(self._text) <= _LONGEST_URL and (url := self._text.strip()):
                self._found.append(Entry(url, self._root == "sitemapindex"))
            self._text = ""
        self._open.pop()
