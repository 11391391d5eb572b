"""Every link of a page with its text and kind, and the files that a page or a style sheet needs.

A plain crawl uses none of this: it takes the quicker way of links.py.
"""

import re
from collections.abc import Iterator
from typing import Literal, NamedTuple

from turbohtml import Document, Element, Text

from crawler.pages import links
from crawler.pages.selectors import text_of

Kind = Literal[
    "link",
    "next",
    "canonical",
    "alternate",
    "refresh",
    "frame",
    "style",
    "script",
    "image",
    "icon",
    "font",
    "media",
    "other",
]

_LONGEST_TEXT = 500
_BY_TAG: dict[tuple[str, str], Kind] = {
    ("a", "href"): "link",
    ("area", "href"): "link",
    ("frame", "src"): "frame",
    ("iframe", "src"): "frame",
    ("script", "src"): "script",
    ("script", "href"): "script",
    ("img", "src"): "image",
    ("input", "src"): "image",
    ("image", "href"): "image",
    ("use", "href"): "image",
    ("source", "src"): "media",
    ("video", "src"): "media",
    ("audio", "src"): "media",
    ("track", "src"): "media",
    ("embed", "src"): "media",
    ("object", "data"): "media",
}
_IMAGE_ATTRIBUTES = ("srcset", "imagesrcset", "poster", "background")
_BY_REL: dict[str, Kind] = {
    "stylesheet": "style",
    "icon": "icon",
    "apple-touch-icon": "icon",
    "apple-touch-icon-precomposed": "icon",
    "mask-icon": "icon",
    "modulepreload": "script",
    "manifest": "other",
    "next": "next",
    "canonical": "canonical",
    "alternate": "alternate",
}
_PRELOADED: dict[str, Kind] = {
    "style": "style",
    "script": "script",
    "image": "image",
    "font": "font",
}
# Where scripts that load images late keep their addresses, and the attribute that each stands for.
LAZY = {
    "data-src": "src",
    "data-lazy-src": "src",
    "data-original": "src",
    "data-srcset": "srcset",
    "data-lazy-srcset": "srcset",
    "data-poster": "poster",
}
_LAZY_TAGS = ("img", "source", "video", "audio", "iframe")
_CSS_STRING = r"""(?:"(?:[^"\\\n]|\\.)*+"|'(?:[^'\\\n]|\\.)*+')"""
_IMAGE_SET = re.compile(r"image-set\(((?:[^()]|\([^()]*+\))*+)\)", re.IGNORECASE)
_SET_MEMBER = re.compile(rf"(^|,)\s*({_CSS_STRING})")
_NAMESPACE = re.compile(r"@namespace[^;{}@]*;", re.IGNORECASE)
_IMPORT = re.compile(rf"@import\s*(?:{_CSS_STRING}|url\([^()]*+\))", re.IGNORECASE)
_FONT = re.compile(r"\.(?:woff2?|[ot]tf|eot)(?:[?#]|$)", re.IGNORECASE)


class Link(NamedTuple):
    """One link, image, script or the like, where it stands."""

    url: str  # absolute, less its fragment
    written: str
    text: str
    kind: Kind


class Written(NamedTuple):
    """The same, before it is resolved."""

    reference: str
    kind: Kind
    element: Element | None = None

    @property
    def is_embedded(self) -> bool:
        return self.kind in ("image", "media")

    @property
    def is_requisite(self) -> bool:
        return self.kind in ("style", "script", "image", "icon", "font", "other")

    def leading_to(self, url: str) -> Link:
        text = _label(self.element) if self.element else ""
        return Link(url, self.reference, text[:_LONGEST_TEXT], self.kind)


def in_document(document: Document) -> Iterator[Written]:
    """Each URL in the markup, as written. A refresh is left to the caller."""
    for link in document.links():
        element = link.element
        if link.attribute == "style" or element.tag == "style":
            continue
        kind = _kind(element, (link.attribute or "").removeprefix("xlink:"))
        if kind:
            yield Written(link.url, kind, element)
    for element in document.select(", ".join(f"[{name}]" for name in LAZY)):
        yield from _lazy(element)
    for element in document.select("style, [style*='(']"):
        sheet = element.text if element.tag == "style" else element.attr("style")
        yield from in_style_sheet(sheet or "")


def in_style_sheet(sheet: str) -> Iterator[Written]:
    """Each @import and url(), as written. Comments and strings hold none."""
    sheet = _IMAGE_SET.sub(_with_urls, _NAMESPACE.sub("", sheet))
    imported = set(_css_urls(";".join(_IMPORT.findall(sheet))))
    for reference in _css_urls(sheet):
        if reference in imported:
            yield Written(reference, "style")
        elif not reference.startswith("#"):  # which names an element of the page
            yield Written(reference, "font" if _FONT.search(reference) else "image")


def _label(element: Element) -> str:
    """A link's text, or else what a screen reader would say for it."""
    text = text_of(element) if element.tag == "a" else ""
    if text:
        return text
    image = element.select_one("img[alt]") or element
    label = element.attr("aria-label") or image.attr("alt") or element.attr("title") or ""
    return " ".join(label.split())


def _css_urls(sheet: str) -> list[str]:
    return [link.url for link in Element("style", None, [Text(sheet)]).links()]


def _with_urls(image_set: re.Match[str]) -> str:
    """An image-set() may name its images by bare strings."""
    members = _SET_MEMBER.sub(r"\1 url(\2)", image_set[1])
    return f"image-set({members})"


def _kind(element: Element, attribute: str) -> Kind | None:
    if attribute in _IMAGE_ATTRIBUTES:
        return "image"
    if element.tag != "link":
        return _BY_TAG.get((element.tag, attribute))
    if links.has_rel(element, "preload"):
        return _PRELOADED.get((element.attr("as") or "").lower(), "other")
    return next((kind for rel, kind in _BY_REL.items() if links.has_rel(element, rel)), None)


def _lazy(element: Element) -> Iterator[Written]:
    for lazy, attribute in LAZY.items():
        value = element.attr(lazy)
        if not value:
            continue
        if element.tag in _LAZY_TAGS:
            tag = element.tag
        elif element.tag != "script" and lazy == "data-src" and re.search(r"[./]", value):
            tag = "img"  # galleries put it on any element
        else:
            continue
        loaded = Element(tag, {attribute: value})
        kind = _kind(loaded, attribute)
        if kind:
            yield from (Written(link.url, kind, element) for link in loaded.links())
