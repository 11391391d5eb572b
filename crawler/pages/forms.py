"""A form that is ready to send, and the bytes that a browser would send for it."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from hashlib import sha256
from typing import Any
from urllib.parse import quote_plus

from crawler.pages import encodings

URLENCODED = "application/x-www-form-urlencoded"
MULTIPART = "multipart/form-data"
PLAIN_TEXT = "text/plain"
_LINE_BREAK = re.compile(r"\r\n?|\n")

Fields = Mapping[str, Any] | Iterable[tuple[str, Any]]


@dataclass(frozen=True)
class Form:
    """A filled-in form, for `page.follow` or `crawler.fetch`."""

    url: str
    method: str
    fields: list[tuple[str, Any]]
    login_page: str | None = None  # the page that shows it, if it asks for a password
    page_url: str | None = None  # the page that shows it
    enctype: str = URLENCODED
    encoding: str = encodings.UTF_8
    files: frozenset[str] = frozenset()  # the names of its file inputs

    def __repr__(self) -> str:  # without the values, which may be passwords
        return f"<Form {self.method} {self.url} {[name for name, _ in self.fields]}>"

    def encoded(self) -> tuple[str, bytes, str | None]:
        """The URL, the body and the Content-Type. A GET has its fields in the URL."""
        pairs = [(self._bytes(name), self._bytes(value)) for name, value in entries(self.fields)]
        query = "&".join(f"{_escaped(name)}={_escaped(value)}" for name, value in pairs)
        if self.method == "GET":
            return f"{self.url.partition('?')[0]}?{query}", b"", None
        if self.enctype == MULTIPART:
            # The same fields give the same body, so that a repeated request is known as one.
            boundary = sha256(query.encode()).hexdigest()
            body = self._multipart(pairs, boundary.encode())
            return self.url, body, f"{MULTIPART}; boundary={boundary}"
        if self.enctype == PLAIN_TEXT:
            return self.url, b"".join(b"%b=%b\r\n" % pair for pair in pairs), PLAIN_TEXT
        return self.url, query.encode(), URLENCODED

    def _bytes(self, value: object) -> bytes:
        if isinstance(value, bytes):
            return value
        text = str(value)
        if self.page_url:  # a `form=` of the user's own is sent as it is given
            text = _LINE_BREAK.sub("\r\n", text)
        return encodings.encode(text, self.encoding)

    def _multipart(self, pairs: list[tuple[bytes, bytes]], boundary: bytes) -> bytes:
        files = {self._bytes(name) for name in self.files}
        lines = []
        for name, value in pairs:
            quoted = name.replace(b'"', b"%22").replace(b"\r", b"%0D").replace(b"\n", b"%0A")
            head = b'Content-Disposition: form-data; name="%b"' % quoted
            if name in files and not value:
                head += b'; filename=""\r\nContent-Type: application/octet-stream'
            lines += [b"--" + boundary, head, b"", value]
        return b"\r\n".join([*lines, b"--" + boundary + b"--", b""])


def entries(fields: Fields) -> list[tuple[str, Any]]:
    """One pair for each value. A list gives a name several values, and None leaves it out."""
    pairs = []
    for name, given in fields.items() if isinstance(fields, Mapping) else fields:
        values = given if isinstance(given, list | tuple | set | frozenset | range) else [given]
        pairs += [(name, value) for value in values if value is not None]
    return pairs


def _escaped(data: bytes) -> str:
    return quote_plus(data, safe="*").replace("~", "%7E")
