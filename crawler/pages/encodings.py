"""Bytes to text and back, with the browsers' encodings. An encoding goes by its WHATWG name."""

import codecs
import re
from collections.abc import Iterable, Iterator
from functools import cache, lru_cache
from itertools import product
from urllib.parse import quote

import turbohtml

UTF_8 = "UTF-8"
WESTERN = "windows-1252"
_LIKE_WESTERN = frozenset(
    ["windows-1250", "ISO-8859-2", "windows-1257", "ISO-8859-13", "ISO-8859-4"]
)
_MARKS = {codecs.BOM_UTF8: UTF_8, codecs.BOM_UTF16_LE: "UTF-16LE", codecs.BOM_UTF16_BE: "UTF-16BE"}
_XML_DECLARATION = re.compile(rb"""\s*<\?xml[^>]*?\sencoding\s*=\s*["']([\w.:-]+)""")
_CSS_RULE = re.compile(rb'@charset "([\w.:-]+)";')
_NOT_ASCII = re.compile(r"[^\0-\x7f]+")

# Python's nearest codec, where the name does not lead to it.
_PYTHON_CODECS = {
    "Shift_JIS": "cp932",
    "EUC-KR": "cp949",
    "GBK": "gb18030",
    "Big5": "big5hkscs",
    "ISO-8859-8-I": "iso-8859-8",
    "windows-874": "cp874",
    "x-mac-cyrillic": "mac-cyrillic",
    "x-user-defined": "latin-1",
    "replacement": "ascii",
}
# The first bytes of the pairs that browsers write. They read a few more.
_LEAD_BYTES = {
    "Shift_JIS": [*range(0x81, 0xA0), *range(0xE0, 0xED), *range(0xFA, 0xFD)],
    "EUC-JP": [0x8E, *range(0xA1, 0xFF)],
    "EUC-KR": [*range(0x81, 0xFF)],
    "GBK": [*range(0x81, 0xFF)],
    "Big5": [*range(0xA1, 0xFF)],
}
# Where the Encoding Standard does not write a letter as the first bytes that are read as it.
_EXCEPTIONS = {
    "Shift_JIS": {"¥": "5c", "‾": "7e", "−": "817c"},
    "EUC-JP": {"¥": "5c", "‾": "7e", "−": "a1dd"},
    "Big5": {"═": "f9f9", "╞": "f9e9", "╡": "f9eb", "╪": "f9ea", "十": "a451", "卅": "a4ca"},
}


@lru_cache(maxsize=256)
def named(label: str | None) -> str | None:
    """The encoding that a label such as "latin1" stands for. Browsers ignore an unknown one."""
    if not label:
        return None
    try:
        return turbohtml.parse(b"", encoding=label).encoding
    except (LookupError, ValueError):
        return None


def by_mark(start: bytes) -> str | None:
    """The encoding that a byte-order mark gives. It outranks every label."""
    return next((name for mark, name in _MARKS.items() if start.startswith(mark)), None)


def by_xml_declaration(start: bytes) -> str | None:
    return _declared(_XML_DECLARATION.match(start))


def by_css_rule(start: bytes) -> str | None:
    return _declared(_CSS_RULE.match(start))


def _declared(declaration: re.Match[bytes] | None) -> str | None:
    encoding = named(declaration[1].decode()) if declaration else None
    return encoding and for_sending(encoding)  # what could be read as ASCII is not UTF-16


def detected(body: bytes) -> tuple[str, bool]:
    """The encoding by a <meta> near the start or else by the content, and whether that is sure."""
    from turbohtml.detect import detect

    match = detect(body)
    guess = named(match.encoding) or UTF_8
    if is_misguessed(body, guess):
        return WESTERN, False
    return guess, match.confidence == 1


def is_misguessed(body: bytes, guess: str | None) -> bool:
    """Whether the detector has taken Western signs for Eastern letters, and "£5" for "Ł5".

    It has, if no letter in which the two encodings differ ever goes on into a word.
    """
    if guess not in _LIKE_WESTERN:
        return False
    in_words = b"".join(set(re.findall(rb"[\x80-\xff](?=[a-z])", body)))
    return decode(in_words, guess) == decode(in_words, WESTERN)


def decode(body: bytes, encoding: str) -> str:
    """A byte that makes no sense becomes U+FFFD."""
    import turbohtml.detect  # noqa: F401  (registers the browsers' codecs)

    return body.decode(f"whatwg-{encoding}", "replace").removeprefix("\ufeff")


def decode_stream(chunks: Iterable[bytes], encoding: str) -> Iterator[str]:
    return codecs.iterdecode(chunks, _PYTHON_CODECS.get(encoding, encoding), "replace")


def for_sending(encoding: str | None) -> str:
    """The encoding in which a page in `encoding` sends its queries and forms."""
    if encoding in (None, "UTF-16LE", "UTF-16BE", "replacement"):
        return UTF_8
    return str(encoding)


def encode(text: str, encoding: str) -> bytes:
    """As a browser writes it: a letter that the encoding lacks becomes a reference, "&#9731;"."""
    if text.isascii():
        return text.encode()
    if encoding in (UTF_8, "gb18030", "ISO-2022-JP"):
        return text.encode(encoding, "xmlcharrefreplace")
    table = _writing_table(encoding)
    return b"".join(table.get(letter) or b"&#%d;" % ord(letter) for letter in text)


def with_query_in(encoding: str, reference: str) -> str:
    """Browsers send a link's path as UTF-8, but its query in the page's own encoding."""
    if encoding == UTF_8 or reference.isascii():
        return reference
    address, hash_mark, fragment = reference.partition("#")
    path, question_mark, query = address.partition("?")
    query = _NOT_ASCII.sub(lambda letters: _in_query(letters[0], encoding), query)
    return path + question_mark + query + hash_mark + fragment


def _in_query(letters: str, encoding: str) -> str:
    """The second byte of a pair may be ASCII, and stays. A reference is escaped whole."""
    parts = re.split(rb"(&#\d+;)", encode(letters, encoding))
    return "".join(
        quote(part, safe="" if number % 2 else "!$%&()*+,/:;=?@[\\]^`{|}")
        for number, part in enumerate(parts)
    )


@cache
def _writing_table(encoding: str) -> dict[str, bytes]:
    """The browsers' decoder, turned around. Python's codecs differ from it in many letters."""
    singles = [bytes([byte]) for byte in range(256)]
    pairs = [bytes(pair) for pair in product(_LEAD_BYTES.get(encoding, ()), range(0x40, 0xFF))]
    table: dict[str, bytes] = {}
    for written in singles + pairs:
        letter = decode(written, encoding)
        if len(letter) == 1 and letter != "\ufffd":
            table.setdefault(letter, written)
    for letter, digits in _EXCEPTIONS.get(encoding, {}).items():
        table[letter] = bytes.fromhex(digits)
    return table
