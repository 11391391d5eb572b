"""The URLs in a sitemap, a sitemap index, a plain list or a feed, streamed in flat memory."""

import codecs
import gzip
import re
import zlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import chain
from typing import IO, NamedTuple
from urllib.parse import urljoin

from turbohtml import Token, TokenType

from crawler.errors import FetchError
from crawler.pages import encodings, xml
from crawler.support.text import counted

MOST_BYTES = 52_428_800  # after gunzip. Both limits are those of sitemaps.org
MOST_ENTRIES = 50_000
_CHUNK = 65_536
_LONGEST_URL = 16_384

# The tags that hold an entry, by the root's tag.
_ENTRY_TAGS = {
    "urlset": ("url", "sitemap"),
    "sitemapindex": ("url", "sitemap"),
    "rss": ("item",),
    "rdf": ("item",),
    "feed": ("entry",),
}
_DATES = ("lastmod", "updated", "atom:updated", "pubdate", "dc:date", "published")  # best first
_FIELDS = frozenset(("loc", "link", "guid", *_DATES))
_IN_WARNINGS = ("br", "b", "font", "p", "pre")  # which PHP prints ahead of the root
# An enum's members are slow to look up, and these are asked for at every token.
_TEXT = TokenType.TEXT
_START_TAG = TokenType.START_TAG
_HTML = re.compile(r"<(!doctype\s+)?html", re.IGNORECASE)
_MARKUP = re.compile(r"\A<|<\?xml|<urlset|<sitemapindex")
_URL_LINE = re.compile(r"https?://\S[^\t<>]*", re.IGNORECASE)


class Entry(NamedTuple):
    """One URL that a sitemap or a feed lists."""

    url: str  # as written
    is_sitemap: bool
    lastmod: str | None = None  # as written; in a feed, the entry's date


def read(file: IO[bytes], charset: str | None = None) -> Iterator[Entry]:
    """Yield each entry. A flaw costs at most the entry that it is in.

    If anything was lost, or the file is past the limits, FetchError follows what could be read.
    """
    first, chunks = _open(file, charset)
    if _HTML.match(first):
        raise _bad("it is an HTML page")
    entries = _Listing().entries(chunks) if _MARKUP.search(first) else _text_entries(chunks)
    for count, entry in enumerate(entries):
        if count == MOST_ENTRIES:
            raise _bad(f"more than {MOST_ENTRIES:,} entries")
        yield entry


def is_sitemap(file: IO[bytes]) -> bool:
    """Whether the file starts as a sitemap, a feed or a list of URLs does. It is left rewound."""
    try:
        first, _ = _open(file, None)
        if _MARKUP.search(first):
            return _root(xml.tokens([first.replace("<!ENTITY", "<!")])) is not None
        words = first[:_LONGEST_URL].split()
        whole = words[:-1] or words  # the last may be cut
        return bool(whole) and all(map(_URL_LINE.fullmatch, whole))
    except FetchError:
        return False
    finally:
        file.seek(0)


def _bad(cause: str) -> FetchError:
    return FetchError("bad sitemap", cause)


def _open(file: IO[bytes], charset: str | None) -> tuple[str, Iterator[str]]:
    """The first piece of text that is not blank, and all of them."""
    raw = _chunks(file)
    start = next((chunk for chunk in raw if chunk.strip()), b"").lstrip()
    # The file's own word counts before the header's, which is often a server's default.
    encoding = (
        encodings.by_mark(start)
        or encodings.by_xml_declaration(start)
        or encodings.named(charset)
        or encodings.UTF_8
    )
    chunks = encodings.decode_stream(chain([start.removeprefix(codecs.BOM_UTF8)], raw), encoding)
    first = next(chunks, "").lstrip("\ufeff \t\r\n")
    return first, chain([first], chunks)


def _chunks(file: IO[bytes]) -> Iterator[bytes]:
    file.seek(0)
    zipped = file.read(2) == b"\x1f\x8b"
    file.seek(0)
    # Unlike read, read1 loses nothing that stands before a break.
    take = gzip.GzipFile(fileobj=file, mode="rb").read1 if zipped else file.read
    room = MOST_BYTES
    try:
        for chunk in iter(lambda: take(_CHUNK), b""):
            yield chunk[:room]
            room -= len(chunk)
            if room < 0:
                raise _bad(f"more than {MOST_BYTES:,} bytes")
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise _bad(f"broken gzip ({error})") from None


def _is_whole(url: str) -> bool:
    """Not if it holds bytes that could not be read, or markup that a missing quote took in."""
    return 0 < len(url) <= _LONGEST_URL and "\ufffd" not in url and "</" not in url


def _text_entries(chunks: Iterable[str]) -> Iterator[Entry]:
    rest = ""
    strays = 0
    for chunk in chain(chunks, ["\n"]):
        *lines, rest = (rest + chunk).replace("\r", "\n").split("\n")
        for line in filter(None, map(str.strip, lines)):
            if _is_whole(line) and _URL_LINE.fullmatch(line):
                yield Entry(line, False)
            elif not line.startswith("#"):
                strays += 1
        rest = rest[: _LONGEST_URL + 1]
    if strays:
        are_not = "is not a URL" if strays == 1 else "are not URLs"
        raise _bad(f"it is not XML, and {strays:,} of its lines {are_not}")


def _root(tokens: Iterator[Token]) -> Token | None:
    """Read up to the root's tag. Raises FetchError if it is that of some other format."""
    for token in tokens:
        name = xml.name_of(token)
        if token.type is not _START_TAG or name in _IN_WARNINGS:
            continue
        if name.rpartition(":")[2] not in _ENTRY_TAGS:
            raise _bad(f"it starts with <{name[:40]}>, not <urlset>")
        return token
    return None


def _under(base: str, tag: Token) -> str:
    """The base URL inside a tag, which may have an xml:base."""
    own = tag.attr("xml:base")
    return _joined(base, own) if own else base


def _joined(base: str, reference: str) -> str:
    try:
        return urljoin(base, reference) if base else reference
    except ValueError:
        return ""


@dataclass(slots=True)
class _Item:
    """An entry that is being read. Only its own children count, so <image:loc> is no page."""

    tag: str
    base: str
    opened: list[str] = field(default_factory=list)  # the tags that are open inside it
    texts: dict[str, str] = field(default_factory=dict)  # by tag; "" is its own text
    links: list[str] = field(default_factory=list)  # Atom's
    writing: str | None = ""  # the tag whose text comes next, if it is wanted

    def start(self, name: str, tag: Token) -> None:
        wanted = not self.opened and name in _FIELDS and not self.texts.get(name)
        if self.opened and self.writing:  # markup in a URL: it is not known where that ends
            self.texts.pop(self.writing, None)
        if name == "guid" and (tag.attr("ispermalink") or "").lower() == "false":
            wanted = False
        if name == "link" and not self.opened and tag.attr("rel", "alternate") == "alternate":
            href = (tag.attr("href") or "").strip()
            if href and len(self.links) < 100:
                self.links.append(_joined(_under(self.base, tag), href))
        self.writing = None
        if not tag.self_closing and len(self.opened) < xml.DEEPEST:
            self.opened.append(name)
            self.writing = name if wanted else None

    def end(self, name: str) -> None:
        self.writing = None
        if name in self.opened:
            del self.opened[self.opened.index(name) :]

    def text(self, name: str, data: str) -> None:
        self.texts[name] = (self.texts.get(name, "") + data).lstrip()[: _LONGEST_URL + 1]

    def entries(self) -> list[Entry]:
        date = self._first(_DATES)
        return [Entry(url, self.tag == "sitemap", date) for url in self._urls() if _is_whole(url)]

    def _urls(self) -> list[str]:
        named = self._first(("loc", "link"))
        if named:
            return [_joined(self.base, named)]
        implied = self._first(("guid", "")) or ""
        return self.links or ([implied] if _URL_LINE.fullmatch(implied) else [])

    def _first(self, names: tuple[str, ...]) -> str | None:
        """The text of the first of these tags that has any."""
        for name in names:
            if self.texts.get(name):
                return self.texts[name].rstrip()
        return None


class _Listing:
    """A sitemap or a feed in XML.

    An entry starts at its tag wherever that stands, so a flaw before it does not reach it.
    Namespaces are not resolved, as sites misspell them: a tag has its root's prefix, or none.
    """

    def __init__(self) -> None:
        self._lost = 0
        self._closed = False

    def entries(self, chunks: Iterable[str]) -> Iterator[Entry]:
        try:
            for item in self._items(xml.tokens(chunks)):
                entries = item.entries()
                yield from entries
                # A feed's item need not have a page.
                if not entries and (item.tag not in ("item", "entry") or "link" in item.texts):
                    self._lost += 1
        except ValueError as error:
            raise _bad(str(error)) from None
        if not self._closed:
            raise _bad("broken XML (it is cut short)")
        if self._lost:
            raise _bad(f"no URL could be read in {counted(self._lost, 'item')}")

    def _items(self, tokens: Iterator[Token]) -> Iterator[_Item]:
        root = _root(tokens)
        if root is None:
            return
        prefix, colon, kind = xml.name_of(root).rpartition(":")
        entry_tags = _ENTRY_TAGS[kind]
        base = _under("", root)
        self._closed = root.self_closing
        prefix += colon
        item = None
        for token in tokens:
            if token.type is _TEXT:
                if item and item.writing is not None:
                    item.text(item.writing, token.data or "")
                continue
            name = xml.name_of(token).removeprefix(prefix)
            starts = token.type is _START_TAG
            if name in entry_tags or name == kind:
                if item:
                    yield item
                item = _Item(name, _under(base, token)) if starts and name != kind else None
                self._closed = name == kind and not starts
            elif item and starts:
                item.start(name, token)
            elif item:
                item.end(name)
            elif starts and name == "channel":
                base = _under(base, token)
            elif starts and name == "loc":  # its <url> is missing
                item = _Item("sitemap" if kind == "sitemapindex" else "url", base)
                item.start(name, token)
