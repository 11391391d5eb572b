"""The well-known mistakes in a robots.txt, each with its line, its effect and its fix.

`findings` has all the wording. `syntax` and `values` look at one line, and `groups` at many.
"""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace

from crawler.model import urls
from crawler.robots import lines
from crawler.robots.lint.findings import LEVELS, Finding, finding
from crawler.robots.lint.groups import check_groups
from crawler.robots.lint.syntax import check_line

__all__ = ["LEVELS", "Finding", "check_file", "lint"]

_MOST_ALIKE = 3
_MOST_GROUPS = 10
_MARKUP = re.compile(rb"<[!?a-zA-Z]|(\{\\rtf)")


def lint(body: bytes, url: str | None = None) -> list[Finding]:
    """The findings, by line. `url` is where the file was asked for, if it came from a site."""
    findings = list(check_file(body, url))
    fields = list(lines.read(body))
    written = lines.split(body)
    if any(each.code in ("utf-16", "html") for each in findings):
        # That one finding covers all that is unreadable.
        fields = [line for line in fields if line[1]]
    for line in fields:
        findings += check_line(line, written[line[0] - 1])
    return _folded([*findings, *check_groups(body, fields, written), *_check_age(fields)])


def check_file(body: bytes, url: str | None) -> Iterator[Finding]:
    """What is wrong with the file as a whole."""
    if url and urls.target_of(url).partition("?")[0] != "/robots.txt":
        yield finding("not-at-root", 1, url=url, root=f"{urls.origin_of(url)}/robots.txt")
    if body.startswith((b"\xff\xfe", b"\xfe\xff")) or body.count(b"\0", 0, 100) > 3:
        yield finding("utf-16", 1)
    else:
        number, _, name, _ = next(lines.read(body), (1, "", b"", b""))
        markup = _MARKUP.match(name)
        if markup:
            yield finding("html", number, kind="rich text (RTF)" if markup[1] else "HTML")
    if len(body) > lines.MOST_BYTES:
        yield finding("too-large", len(lines.split(body)) + 1)


def _check_age(fields: list[lines.Line]) -> Iterator[Finding]:
    first: dict[str, int] = {}
    for number, field, _, value in fields:
        if field in ("allow", "disallow"):
            for feature, used in (
                ("Allow", field == "allow"),
                ("*", b"*" in value),
                ("$", value.endswith(b"$")),
            ):
                if used:
                    first.setdefault(feature, number)
    if first:
        yield finding("needs-rfc-9309", min(first.values()), features=" and ".join(first))


def _times_told(first: Finding) -> int:
    if first.missing:
        return _MOST_GROUPS  # each lacks rules of its own
    return 1 if first.level == "note" else _MOST_ALIKE


def _folded(findings: Iterable[Finding]) -> list[Finding]:
    """A mistake made on many lines is told in full for the first few, and a note only once."""
    by_code: dict[str, dict[int, Finding]] = {}
    for each in findings:
        by_code.setdefault(each.code, {}).setdefault(each.line, each)
    told: list[Finding] = []
    for by_line in by_code.values():
        numbers = sorted(by_line)
        most = _times_told(by_line[numbers[0]])
        *first, last = (by_line[number] for number in numbers[:most])
        told += [*first, replace(last, also=tuple(numbers[most:]))]
    return sorted(told, key=lambda each: (each.line, LEVELS.index(each.level)))
