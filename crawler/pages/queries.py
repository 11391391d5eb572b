"""Finding nodes by CSS or XPath, with the idioms that people bring from Scrapy.

turbohtml runs the queries. What it lacks is rewritten here into what it has.
"""

import re
from collections.abc import Callable
from functools import lru_cache

from turbohtml import Element, Node, XPath, parse
from turbohtml.convert import ExpressionError, css_to_xpath

Found = list[Node | str] | float | bool | str

STRING = r"""(?:"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*')"""  # of CSS
_LITERAL = r"""(?:"[^"]*"|'[^']*')"""  # of XPath
_CONTAINS = re.compile(rf"{STRING}|:contains\(\s*(?P<text>{STRING}|[^()\"']*?)\s*\)")
_UNEQUAL = re.compile(rf"{STRING}|\[\s*(?P<name>[\w-]+)\s*!=(?P<value>(?:{STRING}|[^\]\"'])*)\]")
_CHILD_ROW = re.compile(rf"{STRING}|(?P<section>\bt(?:body|head|foot)\s*)?(?P<row>>\s*tr(?![\w-]))")
_ROW_STEP = re.compile(
    rf"{_LITERAL}|(?:\bt(?:body|head|foot)(?:\[[^\]]*\])*/|//)tr|(?P<row>(?<![\w:@$.-])tr(?![\w:.-]))"
)
_HAS_CLASS = re.compile(rf"{_LITERAL}|has-class\((?P<names>(?:\s*{_LITERAL}\s*,?)+)\)")
_LOCAL_NAME = re.compile(rf"{_LITERAL}|(?P<call>local-name\(\s*\.?\s*\))")
_PREFIXED = re.compile(
    rf"{_LITERAL}|(?<![\w.$-])(?P<name>[^\W\d][\w.-]*+:(?:[^\W\d][\w.-]*+|\*))(?!\s*\()"
)
_AFTER_PREFIX = (
    "substring(name(), string-length(substring-before(name(), ':')) + 1 + contains(name(), ':'))"
)
_COMMA = re.compile(rf"{STRING}|\\.|[()\[\]]|(?P<separator>,)")
_BAR = re.compile(rf"{_LITERAL}|[()\[\]]|(?P<separator>\|)")
_NOTHING = parse("")


class Css:
    """A list of CSS selectors. Raises ValueError if it is not valid."""

    def __init__(self, text: str) -> None:
        text = _rewrite(_UNEQUAL, "name", lambda m: f":not([{m['name']}={m['value']}])", text)
        # A browser puts a <tbody> between a table and its rows, which the source does not show.
        implied = _rewrite(
            _CHILD_ROW, "row", lambda m: m[0] if m["section"] else "> tbody > tr", text
        )
        forms = _forms(implied, text, _COMMA, ", ")
        self._forms = [_css_form(form) for form in forms]
        self.below(_NOTHING)

    def below(self, node: Node, first: bool = False) -> list[Element]:
        """The matches inside `node`, in the page's order. With `first`, one is enough."""
        for form in self._forms:
            if isinstance(form, XPath):
                found = [each for each in _elements(form(node)) if each != node]
            elif first:
                found = _elements([node.select_one(form) or ""])
            else:
                found = node.select(form)
            if found:
                return found
        return []

    def matches(self, node: Node) -> bool:
        """Whether `node` itself is a match."""
        return isinstance(node, Element) and any(
            node in _elements(form(node)) if isinstance(form, XPath) else node.matches(form)
            for form in self._forms
        )


class Path:
    """An XPath 1.0 expression. Raises ValueError if it is not valid."""

    def __init__(self, text: str) -> None:
        if "namespace-uri(" in re.sub(_LITERAL, "", text):
            raise ValueError("write a name as the document does, as in //dc:creator")
        text = _rewrite(_HAS_CLASS, "names", _has_classes, text)
        text = _rewrite(_PREFIXED, "name", _by_written_name, text)
        text = _rewrite(_LOCAL_NAME, "call", lambda _: _AFTER_PREFIX, text)
        implied = _rewrite(_ROW_STEP, "row", lambda _: "tbody/tr", text)
        forms = _forms(implied, text, _BAR, " | ")
        # A smart string knows the attribute that it came from.
        self._forms = [XPath(form, smart_strings="@" in text) for form in forms]
        self(_NOTHING)

    def __call__(self, node: Node) -> Found:
        found: Found = []
        for form in self._forms:
            found = form(node)
            if found and found == found:  # NaN is the number of nothing
                break
        return found


css = lru_cache(maxsize=1024)(Css)
path = lru_cache(maxsize=1024)(Path)


def between_commas(text: str) -> list[str]:
    """The selectors in a list of them."""
    return _split(text, _COMMA)


def _split(text: str, marks: re.Pattern[str]) -> list[str]:
    """A separator in quotes or brackets does not count."""
    pieces = []
    start = 0
    depth = 0
    for mark in marks.finditer(text):
        if mark[0] in ("(", "["):
            depth += 1
        elif mark[0] in (")", "]"):
            depth -= 1
        elif mark["separator"] and depth == 0:
            pieces.append(text[start : mark.start()])
            start = mark.end()
    return [*pieces, text[start:]]


def _forms(implied: str, written: str, marks: re.Pattern[str], separator: str) -> list[str]:
    """The ways to read a query, with the <tbody> that it may imply. The first to match counts.

    A list is read both ways at once, or a match for one of its members would hide another's rows.
    """
    if implied == written:
        return [written]
    if len(_split(written, marks)) > 1:
        return [implied + separator + written]
    return [implied, written]


def _rewrite(
    pattern: re.Pattern[str], group: str, change: Callable[[re.Match[str]], str], text: str
) -> str:
    """Each pattern also matches quoted text, with `group` unset, so that it is left alone."""
    return pattern.sub(lambda match: match[0] if match[group] is None else change(match), text)


def _elements(found: Found) -> list[Element]:
    return [each for each in found if isinstance(each, Element)] if isinstance(found, list) else []


def _css_form(text: str) -> str | XPath:
    """CSS has no :contains(). It goes through the translation to XPath dressed as an attribute."""
    wanted: list[str] = []

    def stand_in(match: re.Match[str]) -> str:
        quoted = match["text"].startswith(("'", '"'))
        wanted.append(re.sub(r"\\(.)", r"\1", match["text"][1:-1] if quoted else match["text"]))
        return f"[crawler-contains-{len(wanted) - 1}]"

    text = _rewrite(_CONTAINS, "text", stand_in, text)
    if not wanted:
        return text
    try:
        translated = css_to_xpath(text)
    except ExpressionError as error:
        raise ValueError(f"{error}; with :contains(), write it as XPath") from None
    return XPath(
        re.sub(
            r"@crawler-contains-(\d+)",
            lambda match: f"contains(., {_literal(wanted[int(match[1])])})",
            translated,
        )
    )


def _literal(text: str) -> str:
    """XPath has no escapes, so a quotation mark is joined in from other quotes."""
    return 'concat("", "' + text.replace('"', '''", '"', "''') + '")'


def _has_classes(match: re.Match[str]) -> str:
    tests = [
        f"contains(concat(' ', normalize-space(@class), ' '), concat(' ', {name}, ' '))"
        for name in re.findall(_LITERAL, match["names"])
    ]
    return f"({' and '.join(tests)})"


def _by_written_name(match: re.Match[str]) -> str:
    """A prefix is the one that the document writes, so none has to be registered."""
    name = match["name"]
    if name.endswith("*"):
        return f"*[starts-with(name(), '{name[:-1]}')]"
    return f"*[name() = '{name}']"
