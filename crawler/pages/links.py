"""Where a page leads, as a browser reads it. This runs for every page, so it is kept lean."""

import re
from typing import NamedTuple

from msgspec import Struct
from multidict import CIMultiDictProxy
from turbohtml import Document, Element, Namespace

_OUTLINED = ("a", "title", "meta", "link", "base", "area", "frame", "iframe")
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
    # These two are ordered sets of links, less their fragments.
    references: dict[str, None] = {}
    nofollow: dict[str, None] = {}  # those that say rel=nofollow


def outline(document: Document) -> Outline:
    """One walk does it all, because walking the tree costs more than what is done on the way."""
    found = Outline()
    references = found.references
    for element in document.iter_elements(_OUTLINED):
        tag = element.tag
        if tag == "a" or tag == "area":
            href = element.attr("href")
            if href is None:
                continue
            reference = href.partition("#")[0]
            if reference in references:
                continue
            rel = element.attr("rel")
            if rel and "nofollow" in rel.lower().split():
                found.nofollow[reference] = None
            else:
                references[reference] = None
        elif tag == "link":
            if element.attr("rel") not in _IDLE_RELS:
                _note_link(found, element)
        elif tag == "meta":
            _note_meta(found, element)
        else:
            _note_other(found, element)
    return found


def _note_meta(found: Outline, meta: Element) -> None:
    name = meta.attr("name")
    if name:
        found.metas.append((name, meta.attr("content") or ""))
    elif found.refresh is None and _is_refresh(meta):
        found.refresh = meta.attr("content")


def _note_other(found: Outline, element: Element) -> None:
    tag = element.tag
    if tag == "title":
        if found.title is None and element.namespace is Namespace.HTML:
            found.title = " ".join(element.text.split())
    elif tag == "base":
        if found.base is None:
            found.base = element.attr("href")
    elif element.attr("src"):  # a frame
        found.references[element.attr("src") or ""] = None


def _note_link(found: Outline, link: Element) -> None:
    href = link.attr("href")
    rels = (link.attr("rel") or "").lower().split()
    if href and "next" in rels:
        found.references[href] = None
    # One in the body may have been put there by a visitor.
    if href and "canonical" in rels and found.canonical is None and link.closest("head"):
        found.canonical = href


def has_rel(element: Element, word: str) -> bool:
    return word in (element.attr("rel") or "").lower().split()


def _is_refresh(meta: Element) -> bool:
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
