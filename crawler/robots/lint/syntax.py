"""Mistakes that show within one line."""

import re
from collections.abc import Iterator
from difflib import get_close_matches
from functools import lru_cache

from crawler.robots import lines, signals
from crawler.robots.lint.findings import Finding, finding

_KNOWN = sorted(set(lines.FIELDS.values()))
_OTHERS = (b"host", b"clean-param", b"visit-time", b"license", b"acap-")
_EXAMPLES = {
    "crawl-delay": "Crawl-delay: 2.5",
    "request-rate": "Request-rate: 1/10s",
    "content-signal": "Content-Signal: search=yes, ai-train=no",
    "content-usage": "Content-Usage: /blog/ train-ai=n",
}
# After a space or a mark, or else run together with the value, as when a line break was lost.
_DIRECTIVE = re.compile(
    rb"(?i:(?:^|(?<=[\s,;*]))(%b)\s*:|(user-agent|disallow|allow|sitemap): )"
    % "|".join(_KNOWN).encode()
)
_FULL_URL = re.compile(rb"/?https?://[^/]*(.*)|www\.[^/]+(/.*)", re.IGNORECASE)
_SECOND_PATH = re.compile(rb"\s[/*]|[,;]\s*/.")
_CRAWLER = re.compile(
    r"compatible; ?(?!MSIE)([\w-]+)|\b([\w-]{1,40}(?:bot|spider|crawler))\b", re.IGNORECASE
)


def check_line(line: lines.Line, written: bytes) -> Iterator[Finding]:
    number, field, name, value = line
    if not field:
        yield _unknown(number, name)
        return
    title = field.capitalize()
    if name.lower() != field.encode():
        yield finding("misspelt-field", number, name=name, field=title)
    elif not written.lstrip()[len(name) :].lstrip().startswith(b":"):
        yield finding("missing-colon", number, field=title, value=value)

    if second := _DIRECTIVE.search(value):
        yield finding("several-directives", number, name=second[1] or second[2])
    elif field == "user-agent":
        yield from _check_agent(number, lines.text(value))
    elif field in ("allow", "disallow"):
        yield from _check_path(number, title, value)
    elif field == "sitemap":
        if value and not value.lower().startswith((b"http://", b"https://")):
            yield finding("relative-sitemap", number, value=value)
    elif not (
        signals.in_robots(value)[1]
        if field.startswith("content-")
        else lines.seconds(field, value) is not None
    ):
        yield finding(
            "bad-value", number, field=title, value=value or "Nothing", example=_EXAMPLES[field]
        )


def _unknown(number: int, name: bytes) -> Finding:
    if name.lower() in (b"noindex", b"nofollow", b"noarchive"):
        return finding("noindex", number, name=name)
    if name.lower().startswith(_OTHERS):
        return finding("other-field", number, name=name)
    if field := _meant(lines.text(name[:30]).lower()):
        return finding("unreadable-field", number, name=name, field=field.capitalize())
    return finding("unknown-field", number, name=name or "An empty name")


@lru_cache(maxsize=256)
def _meant(name: str) -> str | None:
    for guess in (name, *name.split()[:1]):
        if close := get_close_matches(guess, _KNOWN, n=1, cutoff=0.75):
            return close[0]
    return None


def _check_agent(number: int, value: str) -> Iterator[Finding]:
    token = lines.token(value)
    if token.lower() == "mozilla" != value.lower() or re.match(r"[\w-]+/\S+ +\(", value):
        named = _CRAWLER.search(value)
        guess = (named[1] or named[2]) if named else "ExampleBot"
        yield finding("header-as-token", number, value=value, token=token, guess=guess)
    elif not token or not re.fullmatch(r"(/[\w.]*)?", value[len(token) :]):  # a version is harmless
        named_as = f"only {token}" if token else "no crawler"
        yield finding("invalid-token", number, value=value or "An empty value", token=named_as)


def _check_path(number: int, field: str, value: bytes) -> Iterator[Finding]:
    if url := _FULL_URL.match(value):
        yield finding("full-url", number, field=field, value=value, path=url[1] or url[2] or "/")
    elif value and not value.startswith((b"/", b"*")):
        path = (b"/*" if value.startswith((b"?", b"&")) else b"/") + value
        yield finding("no-leading-slash", number, field=field, value=value, path=path)
    elif _SECOND_PATH.search(value):
        yield finding("several-paths", number, field=field, value=value)
    elif b"$" in value[:-1]:
        yield finding("inner-dollar", number, value=value)
    elif value.endswith(b"*"):
        yield finding(
            "final-star", number, field=field, value=value, path=value.rstrip(b"*") or "/"
        )
    if lines.text(value).encode() != value:
        yield finding("not-utf-8", number, value=value)
