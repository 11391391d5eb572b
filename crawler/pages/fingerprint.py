"""A page's own content, as one number.

Two answers have the same fingerprint if a reader would call them the same page. Menus, footers,
scripts, hidden fields, the time of making and tokens do not count. Any other word, figure or
picture does. It tells a copy from an original, and a change from a page that was only made again.

Where in doubt, a difference counts: to take a copy for a page costs little, and the reverse loses
a page. Every page of a crawl passes through here, so measure what you add.
"""

from __future__ import annotations

import re
from collections import Counter
from functools import lru_cache
from typing import TYPE_CHECKING, cast
from urllib.parse import unquote

from turbohtml import Comment, Document, Element, XPath
from xxhash import xxh3_64_digest

from crawler.model import urls
from crawler.pages.stamps import less_stamps, less_timings

if TYPE_CHECKING:
    from crawler.pages.page import Page

# In characters. Stamps are looked for only where they are put: at a text's start and at its end.
_START = 150
_END = 350
_SHORT = _START + _END
_BARE = 40  # with less text than this outside its links, a page is known by where those lead

_MEDIA = ("img", "iframe", "frame", "embed", "video", "audio", "source")
_TAGS = ("main", "nav", "footer", "aside", "script", "style", *_MEDIA)
_OUTER_BOXES = XPath("/html/body/div | /html/body/div/div")
_FURNITURE = frozenset({"footer", "sidebar", "breadcrumbs", "navigation", "nav", "menu"})
_PREVIEW = 'meta:is([property="og:title"], [property="og:image"], [name=description])'

_TOKEN_PARAMETER = re.compile(
    r"[?&;](?:[\w-]*(?:token|csrf|nonce|sess|utm_)[\w-]*|_|ts|cb|rand)=[^&]*|[?&]\d{9,}\b",
    re.IGNORECASE,
)
_MIXED_VALUE = re.compile(r"=(?=[^&]*\d)(?=[^&]*[a-zA-Z])[^&]{8,}")
_NUMBER = re.compile(r"=\d{1,6}\b")
_PICTURE_QUERY = re.compile(r"(\.(?:png|jpe?g|gif|svg|webp|avif))\?.*")
# The ends of a text are often its site's template, and so the same on page after page.
_less_stamps_again = lru_cache(maxsize=256)(less_stamps)


def fingerprint(page: Page) -> int:
    """A signed 64-bit hash of the page's own content. Other types count byte for byte."""
    if page.is_html:
        content = _content(page).encode("utf-16-le", "replace")  # twice as fast as UTF-8
    else:
        content = less_timings(page.body) if page.content_type.endswith("json") else page.body
    return int.from_bytes(xxh3_64_digest(content), signed=True)


def own_lines(page: Page) -> list[str]:
    """What an HTML page says by itself: its title, its text outside links, its pictures."""
    with _Content(page.html) as content:
        content.take_links()
        texts = list(content.root.stripped_strings)
    tidied = {text: " ".join(text.split()) for text in set(texts)}
    lines = list(map(tidied.__getitem__, texts))
    title = page.title or ""
    if lines[:1] != [title] or content.root is not page.html:
        lines.insert(0, title)
    return "\n".join([_less_stamps_at_ends("\n".join(lines)), *content.sources]).split("\n")


class _Content:
    """Takes the furniture out of a document, and puts it back after: a copy costs more."""

    def __init__(self, document: Document) -> None:
        self.root: Element | Document = document
        self.sources: list[str] = []  # of pictures, frames and the like
        self.data: list[Element] = []  # scripts that hold JSON
        self._document = document
        self._taken: list[tuple[Comment, Element]] = []

    def __enter__(self) -> _Content:
        parts = list(self._document.iter_elements(_TAGS))
        mains = [part for part in parts if part.tag == "main"]
        if len(mains) == 1 and any(mains[0].stripped_strings):
            self.root = mains[0]
            parts = list(self.root.iter_elements(_TAGS))
        else:
            for box in cast("list[Element]", _OUTER_BOXES(self._document)):
                if box.attr("class") in _FURNITURE or box.attr("id") in _FURNITURE:
                    self._take(box)
        for part in parts:
            self._sort(part)
        return self

    def __exit__(self, *_: object) -> None:
        for mark, part in reversed(self._taken):
            mark.replace_with(part)

    def take_links(self) -> None:
        for anchor in list(self.root.iter_elements(("a",))):
            self._take(anchor)

    def _sort(self, part: Element) -> None:
        tag = part.tag
        if tag in _MEDIA:
            self._note_source(part)
        elif tag in ("aside", "footer"):
            if not part.closest("article" if tag == "footer" else "article, main"):
                self._take(part)
        elif tag != "main":
            if part.attr("type") == "application/json":
                self.data.append(part)
            self._take(part)

    def _take(self, part: Element) -> None:
        mark = Comment("")
        part.replace_with(mark)
        self._taken.append((mark, part))

    def _note_source(self, element: Element) -> None:
        source = element.attr("data-src") or element.attr("src")
        is_counter = element.attr("height") in ("0", "1")
        in_furniture = element.closest("html") is None
        if not source or is_counter or in_furniture:
            return
        if "?" in source:
            source = _TOKEN_PARAMETER.sub("", _PICTURE_QUERY.sub(r"\1", source))
        self.sources.append(source)


def _content(page: Page) -> str:
    with _Content(page.html) as content:
        text = content.root.text.strip()
        if len(text) <= _SHORT:
            text = _read_closely(page, content)
        else:
            text = _less_stamps_at_ends(text, page.url)
    title = "" if content.root is page.html else less_stamps(page.title or "")
    said = [title, text, *content.sources]
    if not page.title:  # it may be the shell of an app, which says only here what it will show
        said += [meta.attr("content") or "" for meta in page.html.select(_PREVIEW)]
    return "\n".join(said)


def _less_stamps_at_ends(text: str, own_url: str = "") -> str:
    if len(text) <= _SHORT:
        return less_stamps(text)
    end = text[-_END:].replace(own_url, "")
    return "".join([_less_stamps_again(text[:_START]), text[_START:-_END], _less_stamps_again(end)])


def _read_closely(page: Page, content: _Content) -> str:
    """A space parts the runs of text, so that the cells 1 and 23 differ from 12 and 3."""
    strings = list(content.root.stripped_strings)
    anchors = list(content.root.iter_elements(("a",)))
    labels = [anchor.text.strip() for anchor in anchors]
    own_length = sum(map(len, strings)) - sum(map(len, labels))
    if content.root is page.html:
        own_length -= len(page.title or "")
    if own_addresses := {page.url, urls.target_of(page.url)}.intersection(labels):
        strings = [string for string in strings if string not in own_addresses]
    said = [less_stamps(" ".join(" ".join(strings).split()))]
    is_bare = own_length < _BARE
    if is_bare or len(set(labels)) < len(labels):
        # Links that all say "more" differ only in where they lead.
        times = Counter(labels)
        pairs = zip(anchors, labels, strict=True)
        mute = [anchor for anchor, label in pairs if is_bare or times[label] > 1]
        references = [anchor.attr("href") or "" for anchor in mute]
        said += [_less_tokens(each) for each in references if _leads_away(each, page)]
    if is_bare:
        said += [script.text for script in content.data]
        said.append(page.moves_to or "")
    return "\n".join(said)


def _turns_the_page(query: str, own_query: str) -> bool:
    """Whether it is the like of page=4 on the page with page=3."""
    return query != own_query and _NUMBER.sub("=", query) == _NUMBER.sub("=", own_query)


def _less_tokens(reference: str) -> str:
    """A value that mixes letters and digits may be a session, whatever its name."""
    return _MIXED_VALUE.sub("", _TOKEN_PARAMETER.sub("", reference))


def _leads_away(reference: str, page: Page) -> bool:
    """Whether a link is to something other than the page itself, or an action upon it."""
    if reference == "/":
        return True
    path, _, own_query = urls.target_of(page.url).partition("?")
    address, _, query = reference.partition("#")[0].partition("?")
    if address in ("", path, urls.origin_of(page.url) + path):
        return _turns_the_page(query, own_query)
    return path == "/" or f"={path}" not in unquote(query)
