"""JSON, JSON-LD and microdata, as plain Python values."""

import json
import re
from contextlib import suppress
from typing import Any

import msgspec
from turbohtml import Document, MicrodataItem

from crawler.pages import encodings

# An escaped backslash and a whole pair are matched too, so that they are passed over.
_SURROGATE = re.compile(r"\\\\|\\ud[89ab]..\\ud[c-f]..|(\\ud[89a-f]..)", re.IGNORECASE)
_STRING = r'"(?:[^"\\]|\\.)*+"?'
_NOT_JSON = re.compile(
    rf"({_STRING})|/\*.*?(?:\*/|\Z)|//[^\n]*?(?=<!\[CDATA\[|\n|\Z)|<!\[CDATA\[|<!--|-->|\]\]>",
    re.DOTALL,
)
_LAST_COMMA = re.compile(rf"({_STRING})|,(?=\s*[}}\]])", re.DOTALL)
_BETWEEN_VALUES = " \t\r\n;,\ufeff"
_lenient = json.JSONDecoder(strict=False, parse_constant=lambda _: None)


def read_json(body: bytes, charset: str | None) -> Any:
    """JSON is UTF-8, unless it cannot be and names another encoding. Raises ValueError."""
    with suppress(ValueError):
        return msgspec.json.decode(body)
    encoding = encodings.by_mark(body) or encodings.named(charset) or encodings.UTF_8
    return json.loads(_without_half_letters(encodings.decode(body, encoding)))


def read_json_ld(document: Document) -> tuple[list[Any], int]:
    """The values in a page's JSON-LD blocks, and the number of blocks that could not be read."""
    values = []
    unread = 0
    for script in document.select('script[type*="application/ld+json" i]'):
        try:
            values += _values_in(script.text)
        except (ValueError, RecursionError):
            unread += 1
    return values, unread


def read_microdata(document: Document, base: str) -> list[dict[str, Any]]:
    return [_plain_item(item) for item in document.microdata(base)]


def _values_in(script: str) -> list[Any]:
    """Templates leave wrappers, comments, semicolons and last commas around the JSON."""
    text = _LAST_COMMA.sub(r"\1", _NOT_JSON.sub(r"\1", script))
    text = _without_half_letters(text).lstrip(_BETWEEN_VALUES)
    values = []
    while text:
        value, end = _lenient.raw_decode(text)
        if isinstance(value, dict | list):
            values.append(value)
        text = text[end:].lstrip(_BETWEEN_VALUES)
    return values


def _without_half_letters(text: str) -> str:
    """Half of a surrogate pair, as is left when an emoji is cut, could not be stored."""
    return _SURROGATE.sub(lambda escape: r"\ufffd" if escape[1] else escape[0], text)


def _plain_item(item: MicrodataItem) -> dict[str, Any]:
    properties = {
        name: [_plain_item(each) if isinstance(each, MicrodataItem) else each for each in values]
        for name, values in item.properties.items()
    }
    return {"type": item.type, "id": item.id, "properties": properties}
