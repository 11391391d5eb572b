"""A file's bytes as numbered fields, and their values. A bad line is skipped, never the file."""

import re
from collections.abc import Iterator

MOST_BYTES = 512_000  # RFC 9309, section 2.5

# Its number, its field ("" if unknown), its name as written and its value.
# A plain tuple, as that is far quicker to make than a class.
Line = tuple[int, str, bytes, bytes]

_SPELLINGS = {  # the misspellings are those that Google accepts
    "user-agent": (b"user-agent", b"useragent", b"user agent"),
    "allow": (b"allow",),
    "disallow": (b"disallow", b"dissallow", b"dissalow", b"disalow", b"diasllow", b"disallaw"),
    "sitemap": (b"sitemap", b"site-map"),
    "crawl-delay": (b"crawl-delay",),
    "request-rate": (b"request-rate",),
    "content-signal": (b"content-signal",),
    "content-usage": (b"content-usage",),
}
FIELDS = {spelling: field for field, spellings in _SPELLINGS.items() for spelling in spellings}
_USUAL = {
    case(field.encode()): field
    for field in _SPELLINGS
    for case in (bytes.lower, bytes.capitalize, bytes.title)
}
_FIELD = re.compile(b"|".join(FIELDS))
_HASH = ord("#")  # bytes are searched far quicker for a number
_TOKEN = re.compile(r"\*(?!\S)|[A-Za-z0-9_-]*")
_NUMBER = rb"(\d+(?:[.,]\d*)?(?:e[+-]?\d+)?|\.\d+|inf(?:inity)?)"
_PERIOD = _NUMBER + rb"\s*(ms|[smhd])?"
_DELAY = re.compile(rb"\+?" + _PERIOD)
_RATE = re.compile(_NUMBER + rb"\s*/\s*" + _PERIOD)
_UNITS = {None: 1, b"ms": 0.001, b"s": 1, b"m": 60, b"h": 3600, b"d": 86400}


def split(body: bytes) -> list[bytes]:
    """The lines that count. Only a body over MOST_BYTES shows that the limit cut its last line."""
    if len(body) > MOST_BYTES:
        line_ends = [body.rfind(end, 0, MOST_BYTES + 1) for end in (b"\n", b"\r")]
        body = body[: max(0, *line_ends)]
    if body.startswith(b"\xef"):  # a byte order mark, even a partial one
        body = re.sub(rb"\A\xef(\xbb\xbf?)?", b"", body)
    return body.splitlines()


def read(body: bytes) -> Iterator[Line]:
    """Each line that holds more than a comment."""
    for number, line in enumerate(split(body), 1):
        name, colon, value = line.partition(b":")
        if colon and name in _USUAL and _HASH not in value:  # nearly every line
            yield number, _USUAL[name], name, value.strip()
        elif line:
            line = line.partition(b"#")[0].strip()
            if line:
                yield number, *_untidy(line)


def _untidy(line: bytes) -> tuple[str, bytes, bytes]:
    """Google takes two words for a name and a value, and knows a name by how it starts."""
    words = line.split()
    if len(words) == 2 and words[0].lower() in FIELDS and not words[1].startswith(b":"):
        return FIELDS[words[0].lower()], words[0], words[1]
    name, colon, value = line.partition(b":")
    known = _FIELD.match(name.lower()) if colon else None
    return FIELDS[known[0]] if known else "", name.rstrip(), value.lstrip()


def text(value: bytes) -> str:
    return value.decode(errors="replace")


def token(agent: str) -> str:
    """The product token that `agent` starts with, if any: `Foo/1.2` and `Foo Bar` name `Foo`."""
    found = _TOKEN.match(agent)
    return found[0] if found else ""


def is_product(agent: str) -> bool:
    """Whether `agent` is one token, with at most a version: `Foo/1.2`, but not `Foo/Bar`."""
    name, _, version = agent.partition("/")
    return bool(name and token(name) == name and re.fullmatch(r"([vV]?\d[\w.]*)?", version))


def seconds(field: str, value: bytes) -> float | None:
    """The time between requests that a Crawl-delay (`2.5`) or a Request-rate (`1/10s`) asks for."""
    if field == "crawl-delay":
        delay = _DELAY.match(value.lower())
        return _number(delay[1]) * _UNITS[delay[2]] if delay else None
    rate = _RATE.match(value.lower())
    if rate and 0 < _number(rate[1]) < float("inf"):
        return _number(rate[2]) * _UNITS[rate[3]] / _number(rate[1])
    return None


def _number(digits: bytes) -> float:
    return float(digits.replace(b",", b"."))
