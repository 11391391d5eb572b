"""Picking things out of one answer: by selector, as Markdown, and as structured data.

What a plain crawl never asks for is imported only when it is, to keep the start quick.
"""

from __future__ import annotations

import re
from typing import Any, TypeVar, overload

from propcache.api import cached_property
from turbohtml import Element, Node

from crawler.job.model import Markdown
from crawler.model.response import Response
from crawler.pages import queries
from crawler.pages.leads import Leads
from crawler.pages.selectors import searched, selector

Default = TypeVar("Default")
Regex = str | re.Pattern[str]
# Text, unless the selector is an XPath such as count(//li). No type checker can tell which, and
# with Any in place of the number, a caller need not rule one out before it uses the text.
Picked = str | Any


class Reading(Leads):
    """All that can be read out of an answer. It is the half of a `Page` that changes nothing."""

    def __init__(self, response: Response, markdown: Markdown | None = None) -> None:
        super().__init__(response)
        self.counts: dict[str, int] = {}  # for the summary
        self._markdown_settings = markdown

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
    ) -> Picked | None: ...

    @overload
    def get(
        self,
        query: str,
        within: Element | None = None,
        *,
        default: Default,
        re: Regex | None = None,
    ) -> Picked | Default: ...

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
    ) -> list[Picked]:
        """Every value of a selector, or every match of `re` in them."""
        return self._values(query, within, re, first=False)

    def _values(
        self, query: str, within: Element | None, pattern: Regex | None, first: bool
    ) -> list[Picked]:
        if within is not None and not isinstance(within, Node):
            raise TypeError(f"within takes an element of page.css, not a {type(within).__name__}")
        values = selector(query).values(within or self.html, self, first)
        return values if pattern is None else searched(values, pattern)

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
