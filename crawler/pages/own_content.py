"""Which parts of an HTML page are its own, and which are its site's furniture."""

from __future__ import annotations

import re
from typing import cast

from turbohtml import Comment, Document, Element, XPath

from crawler.pages.stamps import less_stamps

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

TOKEN_PARAMETER = re.compile(
    r"[?&;](?:[\w-]*(?:token|csrf|nonce|sess|utm_)[\w-]*|_|ts|cb|rand)=[^&]*|[?&]\d{9,}\b",
    re.IGNORECASE,
)
_PICTURE_QUERY = re.compile(r"(\.(?:png|jpe?g|gif|svg|webp|avif))(\?.*)")
_NAMING_PARAMETER = re.compile(r"[?&](?:(?:\w+_)?id|file|name|src|path|image|img|page)=[^&]*")


class OwnContent:
    """Takes the furniture out of a document, and puts it back after: a copy costs more."""

    def __init__(self, document: Document) -> None:
        self.root: Element | Document = document
        self.sources: list[str] = []  # of pictures, frames and the like
        self.facts: list[str] = []  # what is said of the page's subject outside `root`
        self.data: list[Element] = []  # scripts that hold JSON
        self._document = document
        self._taken: list[tuple[Comment, Element]] = []

    def __enter__(self) -> OwnContent:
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
            source = TOKEN_PARAMETER.sub("", _PICTURE_QUERY.sub(_less_version, source))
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
