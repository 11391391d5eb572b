"""Patterns and URLs in the one form in which they are compared (RFC 9309, 2.2.2 and 2.2.3).

The form is ASCII. A literal `*` or `$` is always escaped, and every path gets a `$` at its end.
So a pattern's final `$` needs no code of its own: it is a character like any other.
"""

import re

ROBOTS_TXT = "/robots.txt$"  # the one path that is always allowed

_UNRESERVED = r"A-Za-z0-9._~\-"
_PLAIN = _UNRESERVED + r"/?:@!&()+,;=\[\]"  # not the apostrophe, which browsers escape in a query
_URL = re.compile(rf"(?:[A-Za-z][A-Za-z0-9+.-]*://[^/?#]*)?([{_PLAIN}]*)([^#]*)")
_TO_REWRITE = re.compile(rf"%[0-9A-Fa-f]{{2}}|[^{_PLAIN}%*$]".encode())


def _rewrites() -> dict[bytes, bytes]:
    """Each way to write a byte, and the one way that is compared."""
    table = {}
    unreserved = re.compile(f"[{_UNRESERVED}]".encode())
    for code in range(256):
        byte = bytes([code])
        escape = b"%%%02X" % code
        for written in (byte, escape, escape.lower(), escape.title(), escape.title().swapcase()):
            table[written] = byte if unreserved.match(byte) else escape
    return table


_REWRITES = _rewrites()
_KEPT = bytes(code for code in range(256) if re.match(f"[{_PLAIN}*]", chr(code)))


def _escaped(raw: bytes) -> str:
    return _TO_REWRITE.sub(lambda found: _REWRITES[found[0]], raw).decode()


def pattern_of(value: bytes) -> str:
    if not value.translate(None, _KEPT):  # nearly every pattern
        return value.decode()
    pattern = _escaped(value)
    return pattern[:-1].replace("$", "%24") + pattern[-1] if "$" in pattern else pattern


def path_of(url: str) -> str:
    """The path and query of an absolute URL or of a path."""
    parts = _URL.match(url)
    assert parts  # every part is optional
    path, rest = parts.groups()
    if rest:
        escaped = _escaped(rest.encode(errors="surrogatepass"))
        path += escaped.replace("*", "%2A").replace("$", "%24")
    return f"{path}$" if path[:1] == "/" else f"/{path}$"
