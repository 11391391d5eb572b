"""A document's links and robots tags, as a browser reads them."""

import codecs
import re
from contextlib import suppress
from typing import NamedTuple, cast
from urllib.parse import quote

from turbohtml import Document, Namespace, XPath

from crawler.model import urls

_ANCHORS = XPath("//a/@href")
_EMBEDDED = XPath("//img/@src | //source/@src | //video/@src | //audio/@src | //embed/@src")
_LINKING = {"area": "href", "frame": "src", "iframe": "src"}
_TAGS = ("title", "meta", "base", *_LINKING)


class Outline(NamedTuple):
    title: str | None
    base: str
    metas: list[tuple[str, str]]
    references: list[str]  # other than anchors


def outline(document: Document, url: str) -> Outline:
    """One pass over the few elements that matter to every page."""
    title = base = None
    refreshes = False
    metas, references = [], []
    for element in document.iter_elements(_TAGS):
        tag = element.tag
        if tag == "meta":
            if name := element.attr("name"):
                metas.append((name, element.attr("content") or ""))
            elif (element.attr("http-equiv") or "").lower() == "refresh":
                refreshes = True
        elif tag == "title":
            if title is None and element.namespace is Namespace.HTML:
                title = " ".join(element.text.split())
        elif tag == "base":
            base = element.attr("href") if base is None else base
        elif reference := element.attr(_LINKING[tag]):
            references.append(reference)
    base = (base and urls.resolve(base, url)) or url
    if refreshes and (refresh := document.meta_refresh(base)):
        references.append(refresh[1])
    return Outline(title, base, metas, references)


def references(document: Document, more: list[str]) -> list[str]:
    """The distinct links as written, in order, less their fragments."""
    found = dict.fromkeys(
        [href.partition("#")[0] for href in cast(list[str], _ANCHORS(document)) + more]
    )
    if (encoding := sending_encoding(document)) == "utf-8" or "".join(found).isascii():
        return list(found)
    return [_query_in(encoding, reference) for reference in found]


def sending_encoding(document: Document) -> str:
    """The one in which a browser sends the page's queries and forms."""
    with suppress(LookupError):
        if not (name := codecs.lookup(document.encoding or "utf-8").name).startswith("utf"):
            return name
    return "utf-8"


def embedded(document: Document) -> list[str]:
    return cast(list[str], _EMBEDDED(document))


def _query_in(encoding: str, reference: str) -> str:
    """Browsers send a link's path as UTF-8, but its query in the page's own encoding."""
    path, mark, query = reference.partition("?")
    query = re.sub(
        r"[^\0-~]+", lambda m: quote(m[0], encoding=encoding, errors="xmlcharrefreplace"), query
    )
    return path + mark + query
