"""Mistakes that show within one line."""

import re
from collections.abc import Iterator
from difflib import get_close_matches
from functools import lru_cache

from crawler.robots import lines, signals
from crawler.robots.lint.findings import Finding, finding
from crawler.robots.lint.values import check_path, first_unseen, visible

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
_BARE_PATH = re.compile(rb"\*?/[^/*\s]|/?\*[.?]\w")  # but not the // or /* of a comment
_CRAWLER = re.compile(
    r"compatible; ?(?!MSIE)([\w-]+)|\b([\w-]{1,40}(?:bot|spider|crawler))\b", re.IGNORECASE
)


def check_line(line: lines.Line, written: bytes) -> Iterator[Finding]:
    number, field, name, value = line
    if not field:
        yield _unknown(number, name, written)
        return
    title = field.capitalize()
    if name.lower() != field.encode():
        yield finding("misspelt-field", number, name=name, field=title)
    elif not written.lstrip()[len(name) :].lstrip().startswith(b":"):
        yield finding("missing-colon", number, field=title, value=value)

    second = _DIRECTIVE.search(value)
    if second:
        yield finding("several-directives", number, name=second[1] or second[2])
    elif field == "user-agent":
        yield from _check_agent(number, lines.text(value))
    elif field in ("allow", "disallow"):
        yield from _check_rule(number, title, value, written)
    elif field == "sitemap":
        yield from _check_sitemap(number, lines.text(value))
    elif not _is_understood(field, value):
        shown = value or "Nothing"
        yield finding("bad-value", number, field=title, value=shown, example=_EXAMPLES[field])


def _check_rule(number: int, field: str, value: bytes, written: bytes) -> Iterator[Finding]:
    before, mark, comment = written.partition(b"#")
    if mark and value and before.endswith(value) and not comment[:1].isspace():
        # Told alone, since a fix for the rest of the line would close far more than was meant.
        whole = value + mark + comment
        yield finding("fragment", number, field=field, value=value, written=whole)
    else:
        yield from check_path(number, field, value)


def _check_sitemap(number: int, value: str) -> Iterator[Finding]:
    shown = visible(value)
    if shown != value:
        details = {"field": "Sitemap", "value": value, "path": shown}
        yield finding("invisible", number, character=first_unseen(value), **details)
    elif value and not value.lower().startswith(("http://", "https://")):
        yield finding("relative-sitemap", number, value=value)


def _is_understood(field: str, value: bytes) -> bool:
    if field.startswith("content-"):
        return bool(signals.in_robots(value)[1])
    return lines.seconds(field, value) is not None


def _unknown(number: int, name: bytes, written: bytes) -> Finding:
    if _BARE_PATH.match(name):
        path = written.partition(b"#")[0].strip()
        return finding("no-field", number, value=path, path=path)
    if name.lower() in (b"noindex", b"nofollow", b"noarchive"):
        return finding("noindex", number, name=name)
    if name.lower().startswith(_OTHERS):
        return finding("other-field", number, name=name)
    field = _meant(lines.text(name[:30]).lower())
    if field:
        return finding("unreadable-field", number, name=name, field=field.capitalize())
    return finding("unknown-field", number, name=name or "An empty name")


@lru_cache(maxsize=256)
def _meant(name: str) -> str | None:
    for guess in (name, *name.split()[:1]):
        close = get_close_matches(guess, _KNOWN, n=1, cutoff=0.75)
        if close:
            return close[0]
    return None


def _check_agent(number: int, value: str) -> Iterator[Finding]:
    token = lines.token(value)
    is_browser = token.lower() == "mozilla" and token != value
    if is_browser or re.match(r"[\w-]+/\S+ +\(", value):
        named = _CRAWLER.search(value)
        guess = (named[1] or named[2]) if named else "ExampleBot"
        yield finding("header-as-token", number, value=value, token=token, guess=guess)
    elif not lines.is_product(value):
        named_as = f"only {token}" if token else "no crawler"
        yield finding("invalid-token", number, value=value or "An empty value", token=named_as)
