"""Where an answer leads: its links, its redirects by refresh, and the files that it needs."""

from __future__ import annotations

from collections.abc import Collection
from typing import TYPE_CHECKING

from propcache.api import cached_property
from turbohtml import Element

from crawler.model import urls
from crawler.model.response import escaped
from crawler.pages import encodings, links
from crawler.pages.content import Content

if TYPE_CHECKING:
    from crawler.pages.resources import Link, Written

_LONGEST_MOVE = 60  # seconds. A later refresh is a time-out or a slide show, not a move


class Leads(Content):
    """The URLs that an answer names, resolved as a browser resolves them."""

    @cached_property
    def _outline(self) -> links.Outline:
        return links.outline(self.html) if self.is_html else links.Outline()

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
            encoding = (
                self._declared_encoding or encodings.by_css_rule(self.body) or encodings.UTF_8
            )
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
