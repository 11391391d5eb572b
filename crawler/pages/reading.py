"""What can be read out of one answer. Each thing is worked out when it is first asked for.

What a plain crawl never asks for is also imported only then, to keep its start quick.
"""

from __future__ import annotations

import re
from collections.abc import Collection
from typing import TYPE_CHECKING, Any, TypeVar, cast, overload

import turbohtml
from multidict import CIMultiDictProxy
from propcache.api import cached_property
from turbohtml import Document, Element, Node

from crawler.job.model import Markdown
from crawler.model import urls
from crawler.model.response import HTML_TYPES, Response, escaped
from crawler.pages import encodings, links, queries, xml
from crawler.pages.selectors import Value, searched, selector

if TYPE_CHECKING:
    from parsel import Selector

    from crawler.pages.resources import Link, Written

Default = TypeVar("Default")
Regex = str | re.Pattern[str]

_XHTML = "application/xhtml+xml"
_NOT_DATA = (_XHTML, "image/svg+xml")
_LONGEST_MOVE = 60  # seconds. A later refresh is a time-out or a slide show, not a move
_XML_START = re.compile(rb"<\?xml(?!.*<html)|<(?:rss|feed|urlset|sitemapindex)\b", re.DOTALL | re.I)
_VAGUE_TYPES = ("", "text/plain", "application/octet-stream")


class Reading:
    """An answer as text, as a tree, as data and as links."""

    def __init__(self, response: Response, markdown: Markdown | None = None) -> None:
        self.url: str = response.url
        self.status: int = response.status
        self.headers: CIMultiDictProxy[str] = response.headers
        self.content_type: str = response.media_type
        self.body: bytes = response.body
        self.counts: dict[str, int] = {}  # for the summary
        self._charset = encodings.named(response.charset)
        self._markdown_settings = markdown
        self._built_encoding: str | None = None  # the page's own, once a browser has built it

    def _take_built(self, url: str, markup: str, encoding: str) -> None:
        """From now on, read the DOM that a browser has built."""
        self.url = url
        self.body = markup.encode(errors="replace")
        self._charset = encodings.UTF_8
        self._built_encoding = encodings.named(encoding) or encodings.UTF_8
        for kind in type(self).__mro__:
            for name, member in vars(kind).items():
                if isinstance(member, cached_property):
                    vars(self).pop(name, None)

    # The whole body

    @cached_property
    def is_html(self) -> bool:
        """XHTML counts too."""
        if self.content_type in HTML_TYPES:
            return True
        return not self.content_type and self._start.startswith(b"<") and not self.is_xml

    @cached_property
    def is_xml(self) -> bool:
        """Whether it is a feed or other XML."""
        if self.content_type in _VAGUE_TYPES:
            return bool(_XML_START.match(self._start))
        return self.content_type.endswith(("/xml", "+xml")) and self.content_type not in _NOT_DATA

    @property
    def _start(self) -> bytes:
        return self.body[:512].lstrip(b"\xef\xbb\xbf \t\r\n")

    @property
    def _has_xml_syntax(self) -> bool:
        return (self.content_type == _XHTML or self.is_xml) and not self._built_encoding

    @cached_property
    def encoding(self) -> str:
        """The one in which a browser would read the body, such as "windows-1251"."""
        declared = encodings.by_mark(self.body) or self._charset
        if declared:
            return declared
        if self._has_xml_syntax:
            return encodings.by_xml_declaration(self.body) or encodings.UTF_8
        if self.content_type.endswith("json"):
            return encodings.UTF_8
        if not self.is_html:  # so a <meta> in it is only text
            return encodings.detected(self.body.replace(b"<", b">"))[0]
        found, sure = encodings.detected(self.body)
        # Only the parser finds a <meta> that stands far down.
        return found if sure else self.html.encoding or found

    @cached_property
    def text(self) -> str:
        return encodings.decode(self.body, self.encoding)

    def json(self) -> Any:
        from crawler.pages.data import read_json

        return read_json(self.body, self._charset)

    @cached_property
    def html(self) -> Document:
        """The tree, which for XML is an XML tree. Raises ValueError for XML that has none."""
        if self.content_type != "text/html" and self._has_xml_syntax:
            return xml.parse(self.text) if self.is_xml else xml.parse_xhtml(self.text)
        document = _parse(self.body, self._charset)
        guessed = document.encoding_confidence == "tentative"
        if guessed and encodings.is_misguessed(self.body, document.encoding):
            return _parse(self.body, encodings.WESTERN)
        return document

    @cached_property
    def parsel(self) -> Selector:
        """The selector that Scrapy's `response.css`, `.xpath` and `.jmespath` use."""
        try:
            from parsel import Selector
        except ImportError:
            raise ImportError("page.parsel needs: pip install 'polite-crawler[parsel]'") from None
        if self.content_type.endswith("json"):
            return Selector(root=self.json(), type="json")
        kind = "xml" if self.is_xml else "html" if self.is_html else None
        if kind == "html" and self._start.startswith((b"{", b"[")):
            kind = None  # parsel then takes JSON for what it is
        return Selector(self.text, type=kind, base_url=self.url)

    # Parts of it

    def css(self, query: str) -> list[Element]:
        """The elements that match."""
        if query.rstrip().endswith("::text") or "::attr(" in query:
            raise ValueError(f"css() gives elements; for {query!r} use get, get_all or parsel.css")
        return queries.css(query).below(self.html)

    def xpath(self, query: str) -> Any:
        """A list of elements and strings, or the expression's number, string or truth."""
        found = queries.path(query)(self.html)
        if isinstance(found, list):
            return [str(each) if isinstance(each, str) else each for each in found]
        return found

    @overload
    def get(
        self, query: str, within: Element | None = None, *, re: Regex | None = None
    ) -> str | None: ...

    @overload
    def get(
        self,
        query: str,
        within: Element | None = None,
        *,
        default: Default,
        re: Regex | None = None,
    ) -> str | Default: ...

    def get(
        self,
        query: str,
        within: Element | None = None,
        *,
        default: object = None,
        re: Regex | None = None,
    ) -> object:
        """The first value of a selector such as "h1", "img::attr(src)" or "//a/@href".

        With `re`, the first match of that expression in the values, or its group.
        """
        values = self._values(query, within, re, first=re is None)
        return values[0] if values else default

    def get_all(
        self, query: str, within: Element | None = None, *, re: Regex | None = None
    ) -> list[str]:
        """Every value of a selector, or every match of `re` in them."""
        return cast(list[str], self._values(query, within, re, first=False))

    def _values(
        self, query: str, within: Element | None, pattern: Regex | None, first: bool
    ) -> list[Value]:
        if within is not None and not isinstance(within, Node):
            raise TypeError(f"within takes an element of page.css, not a {type(within).__name__}")
        values = selector(query).values(within or self.html, self, first)
        return values if pattern is None else searched(values, pattern)

    @cached_property
    def _outline(self) -> links.Outline:
        return links.outline(self.html) if self.is_html else links.Outline()

    @property
    def title(self) -> str | None:
        return self._outline.title

    @cached_property
    def markdown(self) -> str:
        """The main content, without menus and footers. What is not HTML stays as it is."""
        return self.markdown_of(self.html, main_only=True) if self.is_html else self.text

    def markdown_of(self, node: Node, main_only: bool = False) -> str:
        from crawler.pages.markdown import main_markdown, markdown

        convert = main_markdown if main_only else markdown
        return convert(node, self.base_url, self._markdown_settings)

    @cached_property
    def json_ld(self) -> list[Any]:
        """The value of each JSON-LD block. One that cannot be read is counted in the summary."""
        from crawler.pages.data import read_json_ld

        values, unread = read_json_ld(self.html)
        if unread:
            self.counts["JSON-LD blocks that could not be read"] = unread
        return values

    @cached_property
    def microdata(self) -> list[dict[str, Any]]:
        """Each top-level item, as its `type`, `id` and `properties`."""
        from crawler.pages.data import read_microdata

        return read_microdata(self.html, self.url)

    # Where it leads

    @cached_property
    def base_url(self) -> str:
        base = self._outline.base
        return (base and urls.resolve(base, self.url)) or self.url.partition("#")[0]

    @cached_property
    def _sending_encoding(self) -> str:
        if self._built_encoding:
            return encodings.for_sending(self._built_encoding)
        if not self.is_html:
            return encodings.UTF_8
        return encodings.for_sending(self.html.encoding or self.encoding)

    def absolute(self, reference: str, element: Element | None = None) -> str | None:
        """The http(s) URL that a link on this page leads to, with its fragment, or None.

        In XML, the `element` that holds the link brings its xml:base.
        """
        base = self.base_url
        if element and self.is_xml:
            for each in reversed([element, *element.ancestors]):
                own = each.attr("xml:base") if isinstance(each, Element) else None
                base = (own and urls.resolve(own, base)) or base
        if not reference.isascii():
            reference = encodings.with_query_in(self._sending_encoding, reference)
        return urls.absolute(reference, base)

    def _target(self, reference: str) -> str | None:
        url = self.absolute(reference)
        return url and url.partition("#")[0]

    @cached_property
    def canonical(self) -> str | None:
        """The URL that the page calls its own, in <link rel=canonical> or the Link header."""
        if self._outline.canonical is not None:
            return self._target(self._outline.canonical)
        named = links.in_link_headers(self.headers, "canonical")
        return urls.resolve(named[0], self.url) if named else None

    @cached_property
    def _refresh(self) -> links.Refresh | None:
        if self._outline.refresh is None and "Refresh" not in self.headers:
            return None
        in_header = links.read_refresh(escaped(self.headers.get("Refresh", "")))
        if in_header:  # which comes before any <base>
            return in_header._replace(target=urls.resolve(in_header.target, self.url) or "")
        return links.read_refresh(self._outline.refresh)

    @property
    def moves_to(self) -> str | None:
        """Where a Refresh header or a meta refresh soon sends the reader, if elsewhere."""
        if self._refresh is None or self._refresh.delay >= _LONGEST_MOVE:
            return None
        target = self._target(self._refresh.target)
        return None if target == urls.without_route(self.url) else target

    def _next_in_headers(self) -> list[str]:
        named = links.in_link_headers(self.headers, "next")
        return [urls.resolve(each, self.url) or "" for each in named]

    def _as_sent(self, written: Collection[str]) -> list[str]:
        if "".join(written).isascii():
            return list(written)
        return [encodings.with_query_in(self._sending_encoding, each) for each in written]

    @property
    def references(self) -> list[str]:
        """The distinct links that a crawl follows, not yet resolved against `base_url`."""
        written = self._outline.references | self._outline.nofollow
        if self.is_html and "Link" in self.headers:
            written |= dict.fromkeys(self._next_in_headers())
        if self._refresh:
            written[self._refresh.target] = None
        return self._as_sent(written)

    @property
    def nofollow(self) -> frozenset[str]:
        """Those of `references` that say rel=nofollow wherever they stand on the page."""
        if not self._outline.nofollow:
            return frozenset()
        only = set(self._outline.nofollow).difference(self._outline.references)
        return frozenset(self._as_sent(only))

    @cached_property
    def links(self) -> list[str]:
        """The page's distinct http(s) links, absolute."""
        found = (urls.resolve(each, self.base_url) for each in self.references)
        return list(dict.fromkeys(filter(None, found)))

    @cached_property
    def _resources(self) -> list[Written]:
        from crawler.pages import resources

        found: list[Written] = []
        if self.is_html:
            found += resources.in_document(self.html)
            found += [resources.Written(url, "next") for url in self._next_in_headers()]
        elif self.content_type == "text/css":
            declared = encodings.by_mark(self.body) or self._charset
            encoding = declared or encodings.by_css_rule(self.body) or encodings.UTF_8
            found += resources.in_style_sheet(encodings.decode(self.body, encoding))
        if self._refresh:
            found.append(resources.Written(self._refresh.target, "refresh"))
        return [each for each in found if each.reference.strip()]

    @property
    def embedded(self) -> list[str]:
        """The page's images, video and sound, not yet resolved against `base_url`."""
        found = [each.reference for each in self._resources if each.is_embedded]
        return self._as_sent(dict.fromkeys(found))

    @property
    def requisites(self) -> list[str]:
        """The distinct styles, scripts, images and fonts that a page or a style sheet needs."""
        needed = [each.reference for each in self._resources if each.is_requisite]
        found = (self._target(each) for each in needed if not each.startswith("#"))
        return list(dict.fromkeys(filter(None, found)))

    @property
    def all_links(self) -> list[Link]:
        """Every http(s) URL that a page or a style sheet names, as often as it does."""
        found = [(each, self._target(each.reference)) for each in self._resources]
        return [each.leading_to(url) for each, url in found if url]


def _parse(body: bytes, encoding: str | None) -> Document:
    return turbohtml.parse(
        body,
        encoding=encoding,
        detect_encoding=True,
        positions=False,
        allow_declarative_shadow_roots=False,  # which would hide their content from queries
    )
