"""One answer's body as text, as JSON and as a tree. Each is worked out on first use."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING, Any

import turbohtml
from multidict import CIMultiDictProxy
from propcache.api import cached_property
from turbohtml import Document

from crawler.model.response import HTML_TYPES, Response
from crawler.pages import encodings, xml

if TYPE_CHECKING:
    from parsel import Selector

_XHTML = "application/xhtml+xml"
_NOT_DATA = (_XHTML, "image/svg+xml")
_XML_START = re.compile(rb"<\?xml(?!.*<html)|<(?:rss|feed|urlset|sitemapindex)\b", re.DOTALL | re.I)
_VAGUE_TYPES = ("", "text/plain", "application/octet-stream")


class Content:
    """What an answer holds, and what kind of thing that is."""

    def __init__(self, response: Response) -> None:
        self.url: str = response.url
        self.status: int = response.status
        self.headers: CIMultiDictProxy[str] = response.headers
        self.content_type: str = response.media_type
        self.body: bytes = response.body
        self._charset = encodings.named(response.charset)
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

    @property
    def _declared_encoding(self) -> str | None:
        """By a byte-order mark or the Content-Type, which outrank what the text itself says."""
        return encodings.by_mark(self.body) or self._charset

    @cached_property
    def encoding(self) -> str:
        """The one in which a browser would read the body, such as "windows-1251"."""
        if self._declared_encoding:
            return self._declared_encoding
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


def _parse(body: bytes, encoding: str | None) -> Document:
    return turbohtml.parse(
        body,
        encoding=encoding,
        detect_encoding=True,
        positions=False,
        allow_declarative_shadow_roots=False,  # which would hide their content from queries
    )
