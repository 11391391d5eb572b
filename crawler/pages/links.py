"""Where a page leads, as a browser reads it. This runs for every page, so it is kept lean."""

import re
from collections import Counter
from typing import NamedTuple, cast

from msgspec import Struct
from multidict import CIMultiDictProxy
from turbohtml import Document, Element, Namespace, XPath

_HREFS = XPath("//a/@href")
_RELS = XPath("//a/@rel")
_EMBEDDED = XPath("//img/@src | //source/@src | //video/@src | //audio/@src | //embed/@src")
_OUTLINED = ("title", "meta", "link", "base", "area", "frame", "iframe")
_IDLE_RELS = frozenset([None, "stylesheet", "prev", "icon", "preload", "alternate", "search"])
_LINK_HEADER = re.compile(r'<([^<>]*)>((?:[^,"<]|"[^"]*")*)')
_PARAMETER = re.compile(r';\s*([\w*-]+)\s*=\s*(?:"([^"]*)"|([^\s;]*))')
_REFRESH = re.compile(
    r"\s*(?P<delay>[0-9.]+)(?=[\s;,])\s*[;,]?\s*(?:url\s*=\s*)?"
    r"""(?:"(?P<double>[^"]*)|'(?P<single>[^']*)|(?P<bare>.*))""",
    re.IGNORECASE | re.DOTALL,
)


class Refresh(NamedTuple):
    delay: float  # seconds
    target: str


class Outline(Struct, gc=False):
    """What the few elements that matter to every page say. URLs are as written."""

    title: str | None = None
    base: str | None = None
    canonical: str | None = None
    refresh: str | None = None  # the content of <meta http-equiv=refresh>
    metas: list[tuple[str, str]] = []
    references: list[str] = []  # frames and <link rel=next>
    areas: list[Element] = []


def outline(document: Document) -> Outline:
    found = Outline()
    for element in document.iter_elements(_OUTLINED):
        tag = element.tag
        if tag == "link":
            if element.attr("rel") not in _IDLE_RELS:
                _note_link(found, element)
        elif tag == "meta":
            name = element.attr("name")
            if name:
                found.metas.append((name, element.attr("content") or ""))
            elif found.refresh is None and is_refresh(element):
                found.refresh = element.attr("content")
        elif tag == "title":
            if found.title is None and element.namespace is Namespace.HTML:
                found.title = " ".join(element.text.split())
        elif tag == "base":
            if found.base is None:
                found.base = element.attr("href")
        elif tag == "area":
            found.areas.append(element)
        elif element.attr("src"):
            found.references.append(element.attr("src") or "")
    return found


def _note_link(found: Outline, link: Element) -> None:
    href = link.attr("href")
    rels = (link.attr("rel") or "").lower().split()
    if href and "next" in rels:
        found.references.append(href)
    # One in the body may have been put there by a visitor.
    if href and "canonical" in rels and found.canonical is None and link.closest("head"):
        found.canonical = href


def has_rel(element: Element, word: str) -> bool:
    return word in (element.attr("rel") or "").lower().split()


def is_refresh(meta: Element) -> bool:
    """Whether a browser that runs scripts would act on this tag."""
    if (meta.attr("http-equiv") or "").lower() != "refresh":
        return False
    return meta.closest("noscript, template") is None


def read_refresh(content: str | None) -> Refresh | None:
    """The delay and the target in a value such as "5; url=/new". None if it names no target."""
    match = _REFRESH.match(content) if content else None
    if match is None:
        return None
    target = (match["double"] or match["single"] or match["bare"] or "").strip()
    delay = float(match["delay"].partition(".")[0] or 0)
    return Refresh(delay, target) if target else None


def in_link_headers(headers: CIMultiDictProxy[str], rel: str) -> list[str]:
    """The targets with this relation in Link headers (RFC 8288), as written."""
    if "Link" not in headers:
        return []
    targets = []
    for target, rest in _LINK_HEADER.findall(", ".join(headers.getall("Link"))):
        parameters = {name.lower(): a or b for name, a, b in _PARAMETER.findall(rest)}
        if rel in parameters.get("rel", "").lower().split() and "anchor" not in parameters:
            targets.append(target)
    return targets


def anchors(document: Document, areas: list[Element]) -> list[str]:
    """The href of each <a> and <area>, less its fragment."""
    hrefs = cast(list[str], _HREFS(document))
    for area in areas:
        href = area.attr("href")
        if href is not None:
            hrefs.append(href)
    return [href.partition("#")[0] for href in hrefs]


def only_nofollow(document: Document, areas: list[Element], written: list[str]) -> list[str]:
    """Those of the `written` references that say rel=nofollow wherever they stand."""
    if not areas and "nofollow" not in "".join(cast(list[str], _RELS(document))).lower():
        return []
    marked = Counter(
        (element.attr("href") or "").partition("#")[0]
        for element in document.select("a[rel~=nofollow i][href], area[rel~=nofollow i][href]")
    )
    everywhere = Counter(filter(marked.__contains__, written))
    return [reference for reference, times in marked.items() if everywhere[reference] == times]


def embedded(document: Document) -> list[str]:
    return cast(list[str], _EMBEDDED(document))
