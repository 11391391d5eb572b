"""One syntax for picking things out of a page: CSS or XPath, and what to take from each match."""

import re
from copy import deepcopy
from functools import lru_cache
from math import isfinite
from typing import NamedTuple, Protocol

from turbohtml import Comment, Document, Element, Node, Text, XPathString

from crawler.pages.queries import STRING, Css, Path, between_commas

Value = str | float | bool
_PART = re.compile(r"""::(?:(text|html|markdown)|attr\(\s*["']?([^\s)"']+)["']?\s*\))\s*$""")
_XPATH_START = re.compile(r"/|\.\.?/|\.\.?$|\.\[|[(@]|[a-z-]+\(")
# What CSS cannot hold: a slash or an at sign, a position, or an axis.
_XPATH_SIGN = re.compile(
    r"[/@]|\[\s*(?:\d|[a-z-]+\()|^(?:ancestor|child|descendant|following|parent|preceding|self)[a-z-]*::"
)
_QUOTED = re.compile(rf"{STRING}|\\.")
_AND_ALL_INSIDE = re.compile(r"(?:^|(?<=[^\s>+~])\s+)\*?$")  # the end of "h3 *" or "h3 "
_UNSHOWN = "head, script, style, template:not([shadowrootmode])"
# A browser sets these apart from the text around them.
_APART = frozenset(
    """address article aside blockquote br button caption center dd details dialog dir div dl dt
    fieldset figcaption figure footer form h1 h2 h3 h4 h5 h6 header hgroup hr legend li main menu
    nav ol option p pre search section summary table td textarea th tr ul""".split()  # noqa: SIM905
)
_NOT_PLAIN = _APART | {"head", "script", "style", "template"}
_URL_ATTRIBUTES = ("href", "src", "action", "poster")
# Any element may have these. A row with no class must not take that of its first cell.
_OWN_ATTRIBUTES = ("class", "id", "style")


class Source(Protocol):
    """What a selector needs of the page."""

    @property
    def is_xml(self) -> bool: ...

    def absolute(self, reference: str, element: Element | None = None) -> str | None: ...

    def markdown_of(self, node: Node, main_only: bool) -> str: ...


class _Part(NamedTuple):
    """What to take from a match."""

    form: str = "text"  # or "html", "markdown", or "main" for the main content as Markdown
    attribute: str | None = None


class _Arm(NamedTuple):
    """One of the selectors between commas."""

    css: str  # "" stands for the node that is searched
    part: _Part


class Selector:
    """Raises ValueError for a selector that is not valid."""

    def __init__(self, text: str) -> None:
        self._path: Path | None = None
        self._arms: list[tuple[Css, _Part]] = []
        self._css: Css | None = None
        query, part = _split_part(text.strip())
        self._part = part or _Part()
        self.takes_attribute = bool(self._part.attribute)
        self._names_text = part == _Part("text")
        self._is_own = not query and self._part.attribute in _OWN_ATTRIBUTES
        if _XPATH_START.match(query) or _XPATH_SIGN.search(_QUOTED.sub("", query)):
            self._path = Path(query.strip())
            return
        arms = _arms(text)
        if any(arm.css for arm in arms):
            self._css = _compiled(", ".join(arm.css or ":scope" for arm in arms))
        if len({arm.part for arm in arms}) > 1:
            self._arms = [(_compiled(arm.css or ":scope"), arm.part) for arm in arms]
        self.takes_attribute = any(arm.part.attribute for arm in arms)

    def matches(self, node: Node, first: bool = False) -> list[Node | Value]:
        """What the query finds in `node`.

        CSS looks inside the node. As in Scrapy, the node itself counts too for `::attr`, and for
        `::text` if nothing inside it matches.
        """
        if self._path:
            found = self._path(node)
            return [*found[: 1 if first else None]] if isinstance(found, list) else [found]
        if self._css is None or (self._is_own and isinstance(node, Element)):
            return [node]
        inside = self._css.below(node, first)
        may_be_itself = self.takes_attribute or (self._names_text and not inside)
        if may_be_itself and self._css.matches(node):
            return [node, *inside]
        return [*inside]

    def values(self, node: Node, source: Source, first: bool = False) -> list[Value]:
        """The value of each match that has one. With `first`, at most one."""
        matches = self.matches(node, first)
        found = (_value(match, part, source) for match, part in self._parts(node, matches))
        values = [value for value in found if value is not None]
        if first and matches and not values:  # a later match may have the attribute
            values = self.values(node, source)
        return values[:1] if first else values

    def _parts(self, node: Node, matches: list[Node | Value]) -> list[tuple[Node | Value, _Part]]:
        if not self._arms:
            whole = self._css is None and self._path is None and self._part.form == "markdown"
            return [(match, _Part("main") if whole else self._part) for match in matches]
        owned = [(_matches_with_itself(css, node), part) for css, part in self._arms]
        pairs = [(match, part) for match in matches for own, part in owned if match in own]
        return list(dict.fromkeys(pairs))


selector = lru_cache(maxsize=1024)(Selector)


def searched(values: list[Value], pattern: str | re.Pattern[str]) -> list[Value]:
    """Each match of a regular expression in the values, or its groups if it has any."""
    found: list[Value] = []
    for value in values:
        for match in re.finditer(pattern, str(value)):
            if "extract" in match.re.groupindex:  # as in Scrapy
                groups: tuple[str | None, ...] = (match["extract"],)
            else:
                groups = match.groups() or (match[0],)
            found += [group for group in groups if group is not None]
    return found


def text_of(node: Node) -> str:
    """As a reader sees it, on one line."""
    if isinstance(node, Comment):
        return " ".join(node.data.split())
    if any(each.tag in _NOT_PLAIN for each in node.iter_elements()):
        node = deepcopy(node).remove(_UNSHOWN)
        for element in list(node.iter_elements(_APART)):
            element.insert_before(Text(" "))
            element.insert_after(Text(" "))
    return " ".join(node.text.split())


def _text_of_xml(node: Node) -> str:
    """Elements are fields, which stand apart, unless they are among text as in H<sub>2</sub>O."""
    pieces = []
    waiting: list[Node | str] = [node]
    while waiting:
        each = waiting.pop()
        if isinstance(each, Element | Document):
            is_prose = any(isinstance(child, Text) and child.data.strip() for child in each)
            for child in reversed(each.children):
                is_block = isinstance(child, Element) and child.tag in _APART
                waiting += [child] if is_prose and not is_block else [" ", child, " "]
        elif isinstance(each, Text):
            pieces.append(each.data)
        elif isinstance(each, str):
            pieces.append(each)
    return " ".join("".join(pieces).split())


def _compiled(text: str) -> Css:
    try:
        return Css(text)
    except ValueError as error:
        if re.fullmatch(r"[\w-]+:[\w-]+", text):
            raise ValueError(f"{error}. For an XML name with a prefix, write .//{text}") from None
        if "::" in text:
            raise ValueError(
                f"{error}. A selector may end in ::text, ::attr(NAME), ::html or ::markdown"
            ) from None
        raise


def _matches_with_itself(css: Css, node: Node) -> set[Node]:
    return {node, *css.below(node)} if css.matches(node) else {*css.below(node)}


def _split_part(text: str) -> tuple[str, _Part | None]:
    part = _PART.search(text)
    if part is None:
        return text, None
    return text[: part.start()], _Part(part[1] or "text", part[2])


def _arms(text: str) -> list[_Arm]:
    """A selector that names no part takes that of the last one."""
    pieces = [_split_part(piece.strip()) for piece in between_commas(text)]
    arms = []
    for query, own_part in pieces:
        part = own_part or pieces[-1][1] or _Part()
        if not query and not own_part and len(pieces) > 1:
            raise ValueError(f"{text!r} has a comma too many")
        if query.startswith(">"):
            query = f":scope {query}"
        inside = _AND_ALL_INSIDE.search(query) if own_part else None
        if inside and part.attribute:  # of the element, and of all that it holds
            outer = query[: inside.start()]
            query = f"{outer}, {outer} *" if outer else "*"
        elif inside and part.form == "text":  # an element's text holds all the text inside it
            query = query[: inside.start()]
        arms.append(_Arm(query.strip(), part))
    return arms


def _value(match: Node | Value, part: _Part, source: Source) -> Value | None:
    if isinstance(match, Node):
        return _value_of_node(match, part, source)
    if isinstance(match, XPathString) and match.attrname:
        return _attribute(match.attrname, str(match), match.getparent(), source)
    if isinstance(match, str):
        return match.strip()
    if isinstance(match, bool):
        return match
    if not isfinite(match):
        return None
    return int(match) if match == int(match) else match


def _value_of_node(node: Node, part: _Part, source: Source) -> str | None:
    if part.attribute:
        if not isinstance(node, Element):
            return None
        value = node.attr(part.attribute)
        return None if value is None else _attribute(part.attribute, value, node, source)
    if part.form == "text":
        in_xml = source.is_xml and not isinstance(node, Comment)
        return _text_of_xml(node) if in_xml else text_of(node)
    if part.form == "html":
        return node.html
    return source.markdown_of(node, part.form == "main")


def _attribute(name: str, value: str, element: Element | None, source: Source) -> str:
    url = source.absolute(value, element) if value and name in _URL_ATTRIBUTES else None
    return url or value.strip()
