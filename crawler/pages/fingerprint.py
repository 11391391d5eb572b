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
_BRIEF = 2000  # a page with less text than this may be only the cover of a file or a form

_MEDIA = ("img", "iframe", "frame", "embed", "object", "video", "audio", "source")
_TAGS = ("main", "h1", "nav", "footer", "aside", "script", "style", *_MEDIA)
_OUTER_BOXES = XPath("/html/body/div | /html/body/div/div")
_FURNITURE = frozenset({"footer", "sidebar", "breadcrumbs", "navigation", "nav", "menu"})
# Within these, an aside or a footer is part of the content.
_OWNERS = {"aside": "article, main, [role=main]", "footer": "article, blockquote, figure"}
_FACTS = "dl, table, [class*=price], [itemprop=price]"
_OF_OTHER_PAGES = "a, li, nav, [class*=calendar], [id*=calendar]"
_MOST_FACTS = 6  # a box with more is a list of other things
_FILES = (".pdf", ".PDF", ".doc", ".docx", ".xls", ".xlsx", ".pptx", ".epub", ".zip", ".mp3")
_PREVIEW = 'meta:is([property="og:title"], [property="og:image"], [name=description])'

_TOKEN_PARAMETER = re.compile(
    r"[?&;](?:[\w-]*(?:token|csrf|nonce|sess|utm_)[\w-]*|_|ts|cb|rand)=[^&]*|[?&]\d{9,}\b",
    re.IGNORECASE,
)
_MIXED_VALUE = re.compile(r"=(?=[^&]*\d)(?=[^&]*[a-zA-Z])[^&]{8,}")
_NUMBER = re.compile(r"=\d{1,6}\b")
_PICTURE_QUERY = re.compile(r"(\.(?:png|jpe?g|gif|svg|webp|avif))(\?.*)")
_NAMING_PARAMETER = re.compile(r"[?&](?:(?:\w+_)?id|file|name|src|path|image|img|page)=[^&]*")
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
        if len(content.root.text.strip()) <= _BRIEF:
            content.note_enclosures()
        content.take_links()
        texts = list(content.root.stripped_strings)
    tidied = {text: " ".join(text.split()) for text in set(texts)}
    lines = list(map(tidied.__getitem__, texts))
    title = page.title or ""
    if lines[:1] != [title] or content.root is not page.html:
        lines.insert(0, title)
    text = _less_stamps_at_ends("\n".join(lines))
    return "\n".join([text, *content.facts, *content.sources]).split("\n")


def link_lines(page: Page) -> list[str]:
    """The labels of those links that are a page's own words: its heading, and links off its host.

    The labels of other links are the names of other pages.
    """
    host = urls.host_of(page.url)
    with _Content(page.html) as content:
        anchors = content.root.iter_elements(("a",))
        own = [each for each in anchors if _is_heading(each) or _leaves_host(each, host)]
        return [less_stamps(" ".join(each.text.split())) for each in own]


def _is_heading(anchor: Element) -> bool:
    return bool(anchor.closest("h1") or anchor.select_one("h1"))


def _leaves_host(anchor: Element, host: str) -> bool:
    _, slashes, rest = (anchor.attr("href") or "").partition("?")[0].partition("//")
    return bool(slashes) and host not in rest.partition("/")[0].lower()


class _Content:
    """Takes the furniture out of a document, and puts it back after: a copy costs more."""

    def __init__(self, document: Document) -> None:
        self.root: Element | Document = document
        self.sources: list[str] = []  # of pictures, frames and the like
        self.facts: list[str] = []  # what is said of the page's subject outside `root`
        self.data: list[Element] = []  # scripts that hold JSON
        self._document = document
        self._taken: list[tuple[Comment, Element]] = []

    def __enter__(self) -> _Content:
        parts = list(self._document.iter_elements(_TAGS))
        mains = [part for part in parts if part.tag == "main"]
        if len(mains) == 1 and any(mains[0].stripped_strings):
            self.root = mains[0]
            self._look_beside_main(parts)
            parts = list(self.root.iter_elements(_TAGS))
        else:
            for box in cast("list[Element]", _OUTER_BOXES(self._document)):
                if box.attr("class") in _FURNITURE or box.attr("id") in _FURNITURE:
                    self._sort_box(box)
        for part in parts:
            self._sort(part)
        return self

    def __exit__(self, *_: object) -> None:
        for mark, part in reversed(self._taken):
            mark.replace_with(part)

    def take_links(self) -> None:
        for anchor in list(self.root.iter_elements(("a",))):
            self._take(anchor)

    def note_enclosures(self) -> None:
        """Count the files that the page offers, and the values that it shows in fixed fields."""
        for part in self.root.iter_elements(("a", "input")):
            reference = part.attr("href")
            if reference:
                if reference.endswith(_FILES) and "?" not in reference:
                    self.sources.append(reference)
            elif part.tag == "input" and _is_fixed_field(part):
                self.facts.append(part.attr("value") or "")

    def _look_beside_main(self, parts: list[Element]) -> None:
        """A page's heading, or the box with its price, may stand outside its main element."""
        for part in parts:
            if part.tag not in ("h1", "aside", "footer") or part.closest("main"):
                continue
            if part.tag != "h1":
                self._note_facts(part)
            elif not part.closest("aside, footer, nav"):
                self.facts.append(less_stamps(part.text.strip()))
                if isinstance(part.parent, Element) and not part.parent.select_one("main"):
                    self._note_facts(part.parent)

    def _sort_box(self, box: Element) -> None:
        """A box's name can mislead: a layout may be called "sidebar", and a cafe has a "menu"."""
        is_menu = "menu" in (box.attr("class"), box.attr("id"))
        if self._holds_the_heading(box) or (is_menu and _is_mostly_text(box)):
            return
        self._note_facts(box)
        self._take(box)

    def _holds_the_heading(self, box: Element) -> bool:
        """Whether all the page's h1 are in the box. One that is a link is the site's name."""
        inside = list(box.iter_elements(("h1",)))
        if all(each.select_one("a") or each.closest("a") for each in inside):
            return False
        return len(inside) == len(list(self._document.iter_elements(("h1",))))

    def _note_facts(self, box: Element) -> None:
        """Keep the prices and tables of a box that is otherwise left out."""
        facts = box.select(_FACTS)
        if len(facts) > _MOST_FACTS:
            return
        for fact in facts:
            is_foreign = fact.closest(_OF_OTHER_PAGES) or fact.select_one("script")
            if not is_foreign and _is_mostly_text(fact):
                self.facts.append(less_stamps(" ".join(fact.stripped_strings)))

    def _sort(self, part: Element) -> None:
        tag = part.tag
        if tag in _MEDIA:
            self._note_source(part)
        elif tag in _OWNERS:
            if not part.closest(_OWNERS[tag]):
                self._note_facts(part)
                self._take(part)
        elif tag not in ("main", "h1"):
            if part.attr("type") in ("application/json", "application/ld+json"):
                self.data.append(part)
            self._take(part)

    def _take(self, part: Element) -> None:
        mark = Comment("")
        part.replace_with(mark)
        self._taken.append((mark, part))

    def _note_source(self, element: Element) -> None:
        source = _source_of(element)
        is_counter = element.attr("height") in ("0", "1")
        in_furniture = element.closest("html") is None
        if not source or is_counter or in_furniture:
            return
        if "?" in source:
            source = _TOKEN_PARAMETER.sub("", _PICTURE_QUERY.sub(_less_version, source))
        self.sources.append(source)


def _source_of(element: Element) -> str | None:
    """Where a script loads a picture late, `src` is only a stand-in."""
    attr = element.attr
    late = attr("data-src") or attr("data-lazy-src") or attr("data-original")
    return late or attr("src") or attr("srcset") or attr("data")


def _less_version(picture: re.Match[str]) -> str:
    """A picture's query is a version, a size or a signature, but for what names the picture."""
    return picture[1] + "".join(_NAMING_PARAMETER.findall(picture[2]))


def _is_mostly_text(box: Element) -> bool:
    """Whether it has more text outside its links than in them."""
    linked = sum(len(anchor.text.strip()) for anchor in box.iter_elements(("a",)))
    return sum(map(len, box.stripped_strings)) > 2 * linked


def _is_fixed_field(field: Element) -> bool:
    """One with a slash is taken for the page's address, there to be copied."""
    is_fixed = field.matches(":is([readonly], [disabled]):not([type=hidden])")
    return is_fixed and "/" not in (field.attr("value") or "")


def _content(page: Page) -> str:
    with _Content(page.html) as content:
        text = content.root.text.strip()
        if len(text) <= _BRIEF:
            content.note_enclosures()
        if len(text) <= _SHORT:
            text = _read_closely(page, content)
        else:
            text = _less_stamps_at_ends(text, page.url)
    title = "" if content.root is page.html else less_stamps(page.title or "")
    said = [title, text, *content.facts, *content.sources]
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
    own_length -= sum(len(each.text) for each in content.root.iter_elements(("noscript",)))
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
