"""What a page says, once all that only repeats its URL is taken away.

A calendar has a page for any day, and a search has one for any word. Each differs from all the
others, but only by saying which day or word it is.
"""

import re
from collections.abc import Iterable, Sequence
from functools import lru_cache
from urllib.parse import unquote_plus
from zlib import crc32

from crawler.model import urls
from crawler.thrift.scores import Place

_LONG_LINE = 200  # characters. A date in running text is no echo
_WORD = re.compile(r"\d+|[^\W\d_]+")
_DAY_NAME = (
    r"(?:jan|febr)uary|march|april|may|june|july|august|(?:septem|octo|novem|decem)ber"
    r"|jan|feb|mar|apr|jun|jul|aug|sept?|oct|nov|dec|(?:mon|tues|wednes|thurs|fri|satur|sun)day"
)
_DAY = r"\d\d?(?:st|nd|rd|th|\.)?"
_DATE = (
    rf"\b(?:{_DAY} )?(?:{_DAY_NAME})\b(?:,? {_DAY}\b)?(?:,? \d{{4}})?"
    r"|\b\d{4}-\d\d(?:-\d\d)?\b|\b\d\d?[./]\d\d?[./]\d{4}\b"
)
_DATE_IN_URL = r"(?<!\d)(?:19|20)\d\d(?:\d\d){0,2}(?!\d)|\d{9}|date|day|week|month|year|cal"


def has_own_date(lines: Iterable[str], url: str) -> bool:
    """Whether the lines give a date that the URL does not seem to have asked for."""
    if re.search(_DATE_IN_URL, urls.target_of(url).lower()):
        return False
    return any(re.search(_DATE, line.lower()) for line in lines if len(line) < _LONG_LINE)


def words_of(line: str) -> Sequence[str]:
    """In lower case, less any date."""
    return _words_of_short(line) if len(line) < _LONG_LINE else _WORD.findall(line.lower())


@lru_cache(maxsize=4096)  # most lines of a page are those of its template
def _words_of_short(line: str) -> tuple[str, ...]:
    return tuple(_WORD.findall(re.sub(_DATE, " ", line.lower())))


def less_echoes(lines: Iterable[str], url: str, place: Place) -> dict[str, str]:
    """For each line, its words less dates and what is in the URL.

    The words of a page's own path stay, because a name may be all that sets a product apart.
    """
    target = unquote_plus(urls.target_of(url)).lower()
    path, _, query = target.partition("?")
    echoes = set(_WORD.findall(unquote_plus(" ".join([query, *place.shared])).lower()))
    for digits in re.findall(r"\d{1,18}", target):
        number = int(digits)  # a page may count from 1 where its URL counts from 0
        echoes.update((digits, str(number), str(number + 1), str(number - 1)))

    def cut(line: str) -> str:
        if len(path) > 1:
            line = line.lower().replace(path, " ")
        return " ".join([word for word in words_of(line) if word not in echoes])

    return {line: cut(line) for line in lines}


def checksum(lines: Iterable[str]) -> int:
    """The same in every process, unlike `hash`."""
    return crc32("\n".join(filter(None, lines)).encode(errors="replace"))


def wording(lines: Iterable[str]) -> set[str]:
    """The distinct lines, without their figures."""
    words = ([word for word in line.split() if not word.isdigit()] for line in lines)
    return {" ".join(each) for each in words if each}
