"""One syntax for picking things out of a page: CSS or XPath, and what to take from each match."""

import re
from functools import lru_cache
from math import isfinite

from turbohtml import Element, Node, PlainText, XPath, parse

from crawler.model import urls
from crawler.pages.markdown import main_markdown, markdown

Value = str | float | bool
_PART = re.compile(r"::(?:(text|html|markdown)|attr\(\s*([^\s)]+)\s*\))\s*$")
_XPATH = re.compile(r"/|\.\.?/|\.\.?$|[(@]|[a-z-]+\(")
_AS_SHOWN = PlainText(bullet="")  # lines and cells stay apart, and scripts are left out
_URL_ATTRIBUTES = ("href", "src", "action", "poster")


class Selector:
    """Raises ValueError for a selector that is not valid."""

    def __init__(self, text: str) -> None:
        part = _PART.search(text)
        self._query = (text[: part.start()] if part else text).strip()
        self._part, self._attribute = (part[1], part[2]) if part else ("text", "")
        self._xpath = XPath(self._query) if _XPATH.match(self._query) else None
        named = self._attribute or (
            self._query.rpartition("@")[2] if self._xpath and "@" in self._query else ""
        )
        self._is_url = named in _URL_ATTRIBUTES
        self.matches(parse(""))

    def matches(self, node: Node, first: bool = False) -> list[Node | Value]:
        if self._xpath:
            found = self._xpath(node)
            return [*found[: 1 if first else None]] if isinstance(found, list) else [found]
        if not self._query:
            return [node]
        if first:
            return [element] if (element := node.select_one(self._query)) else []
        return [*node.select(self._query)]

    def values(self, node: Node, base: str, first: bool = False) -> list[Value]:
        matches = self.matches(node, first)
        values = [value for match in matches if (value := self._value(match, base)) is not None]
        if (
            first and matches and not values
        ):  # the first match lacks the attribute, but a later one may have it
            return self.values(node, base)[:1]
        return values

    def _value(self, match: Node | Value, base: str) -> Value | None:
        if isinstance(match, Node):
            if self._part == "html":
                return match.html
            if self._part == "markdown":
                return markdown(match, base) if self._query else main_markdown(match, base)
            if not self._attribute:
                return " ".join(match.to_text(_AS_SHOWN).split())
            attribute = match.attr(self._attribute) if isinstance(match, Element) else None
            return None if attribute is None else self._value(attribute, base)
        if isinstance(match, str):
            return (self._is_url and match and urls.resolve(match, base)) or match.strip()
        if isinstance(match, float):
            return int(match) if match.is_integer() else match if isfinite(match) else None
        return bool(match)


selector = lru_cache(maxsize=1024)(Selector)
