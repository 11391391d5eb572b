"""XML as sites write it. Well-formed XML means what it says, and a flaw stays where it is.

The recovery is that of turbohtml's HTML tokenizer, which is first given nothing that HTML and XML
read differently.
"""

import re
from collections.abc import Callable, Iterable, Iterator
from html import escape
from html.entities import html5

import turbohtml
from turbohtml import Document, Element, ElementMaker, Text, Token, Tokenizer, TokenType

DEEPEST = 256
_LONGEST_TOKEN = 5_000_000
_SECTION = re.compile(r"<!\[CDATA\[(?P<data>.*?)(?:\]\]>|\Z)|<!--.*?(?:-->|\Z)", re.DOTALL)
_FOREIGN_AMPERSAND = re.compile(r"&(?!(?:amp|lt|gt|quot|apos|#[0-9]+|#x[0-9a-fA-F]+);)(\w+;)?")
_STRAY_BRACKET = re.compile(r"<(?![^\W\d]|[/?!])")
_NAME = re.compile(r"[^\s<>/=\"']+")
_NOT_IN_A_NAME = re.compile(r"[^\w:.-]")
_make_xml = ElementMaker(xml=True)


def parse(text: str) -> Document:
    """A tree whose names are as written, with no default namespace, and with CDATA as text.

    Raises ValueError if there is nothing to read, or if the text is past the limits.
    """
    try:
        document = turbohtml.parse_xml("".join(_plain([text.lstrip()])))
    except turbohtml.HTMLParseError:
        return _built(text, turbohtml.parse_xml("<root/>"), _make_xml)
    for element in document.select("[xmlns]"):
        del element.attrs["xmlns"]
    return document


def parse_xhtml(text: str) -> Document:
    """A tree of HTML elements that nest as XML says. Tag soup under that name is read as HTML."""
    try:
        turbohtml.parse_xml("".join(_plain([text.lstrip()])))
    except (turbohtml.HTMLParseError, ValueError):
        return turbohtml.parse(text, positions=False)
    return _built(text, turbohtml.parse(""), Element)


def tokens(chunks: Iterable[str], with_source: bool = False) -> Iterator[Token]:
    """The tags and text of a stream. Read a tag's name with `name_of`.

    Memory stays flat unless each token is to come `with_source`.
    """
    tokenizer = Tokenizer(capture_source=with_source)
    unanswered = 0
    for piece in _plain(_ending_at_tags(chunks)):
        # A letter before each name hides <title> and <script>, which HTML reads in its own way,
        # and lets a name start in any alphabet.
        piece = _STRAY_BRACKET.sub("&lt;", piece).replace("<", "<q").replace("<q/", "</q")
        unanswered += len(piece)
        for token in tokenizer.feed(piece.replace("<q?", "<?").replace("<q!", "<!")):
            unanswered = 0
            yield token
        if unanswered > _LONGEST_TOKEN:
            raise ValueError("one of its tags or texts is too large")
    yield from tokenizer.close()


def name_of(tag: Token) -> str:
    """In lower case."""
    return (tag.tag or "")[1:]


def _ending_at_tags(chunks: Iterable[str]) -> Iterator[str]:
    """The same text, cut only after a ">", so that no marker or entity is cut in two."""
    rest = ""
    for chunk in chunks:
        head, bracket, tail = chunk.rpartition(">")
        if bracket or len(rest) > _LONGEST_TOKEN:
            yield rest + head + bracket
            rest = ""
        rest += tail
    yield rest


def _plain(pieces: Iterable[str]) -> Iterator[str]:
    """The same XML with no comments or CDATA, and with no entities but XML's own five."""
    unclosed = ""
    for piece in pieces:
        text = unclosed + piece
        unclosed = ""
        for section in _SECTION.finditer(text):
            if not section[0].endswith("-->" if section["data"] is None else "]]>"):
                unclosed = "<!--" if section["data"] is None else "<![CDATA["
        text = _SECTION.sub(lambda section: escape(section["data"] or "", quote=False), text)
        if "<!ENTITY" in text:
            raise ValueError("it declares XML entities of its own")
        yield _FOREIGN_AMPERSAND.sub(_meant, text)


def _meant(ampersand: re.Match[str]) -> str:
    """An HTML entity stands for its letter, and any other ampersand for itself."""
    name = ampersand[1] or ""
    return escape(html5.get(name, f"&{name}"))


def _built(text: str, document: Document, make: Callable[..., Element]) -> Document:
    """`document`, with the text's tree as its root. An end tag closes all that it encloses."""
    top = make("document")
    opened = [("", top)]
    for token in tokens([text], with_source=True):
        parent = opened[-1][1]
        if token.type is TokenType.TEXT:
            parent.append(Text(token.data or ""))
        elif token.type is TokenType.START_TAG:
            element = _element(token, make)
            parent.append(element)
            if not token.self_closing:
                opened.append((name_of(token), element))
            if len(opened) > DEEPEST:
                raise ValueError(f"its tags nest more than {DEEPEST} deep")
        elif token.type is TokenType.END_TAG:
            names = [name for name, _ in opened]
            if name_of(token) in names[1:]:
                del opened[len(names) - 1 - names[::-1].index(name_of(token)) :]
    roots = [child for child in top.children if isinstance(child, Element)]
    if not roots or document.root is None:
        raise ValueError("it is not XML")
    # Beside the real root there may be a server's warning.
    document.root.replace_with(max(roots, key=lambda root: len(root.select("*"))))
    return document


def _element(tag: Token, make: Callable[..., Element]) -> Element:
    """The tokenizer gives names in lower case, so their spelling is taken from the source."""
    name, *words = _NAME.findall((tag.source or "")[2:])
    spellings = {word.lower(): word for word in reversed(words)}
    attributes = {
        spellings.get(key, key): value
        for key, value in tag.attrs or ()
        if key != "xmlns" and not _NOT_IN_A_NAME.search(key)
    }
    return make(_NOT_IN_A_NAME.sub("_", name), attributes)
