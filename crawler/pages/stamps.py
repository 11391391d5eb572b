"""What changes each time that a page is made: its time of making, its timings and its tokens.

Each of these is also what some real page is about: a lap time, a checksum. So only a full date and
time goes by itself, unless a word such as "starts" makes it an event's. The others go only after
words such as "generated" or "token".
"""

import re
from functools import cache
from string import ascii_lowercase, ascii_uppercase
from typing import NamedTuple

import msgspec

_STAMP_CUES = (
    "generated|rendered|served|built|cached|loaded|printed|retrieved|updated|modified|edited"
    "|made|took|server time|current time|today is|changes starting from"
)
_TOKEN_CUES = "token|session|nonce|csrf|request|trace|visitor|generated|rendered|served"
_EVENT_CUES = (
    "starts?|started|begins?|began|ends?|ended|opens|opened|closes|closed|due|deadline|until"
    "|departs|departure|arrives|arrival|occurred|scheduled|posted|published|reported"
)
_NUMBERED = r"(?:request|session)[\s:#]+[\d-]{1,9}(?![\w-])"  # "Session 2026-27" is no token

_DATE = r"(?:\d{0,3}[-/.]\d\d?[-/.]\d{1,4}|\d?(?:st|nd|rd|th)?,?\s(?:[a-z]{3,9},?\s)?\d{4})"
_CLOCK = r"\d?:\d\d(?::\d\d(?:[.,]\d+)?)?"
_UNIT = r"(?:[mµ]?s|(?:milli)?sec(?:ond)?s?|(?:minute|hour|day)s?\sago)"
_WEEKDAY = r"(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,?\s+"
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?\s+"
_NAMED_DAY = rf"(?:{_WEEKDAY})?(?:{_MONTH})?"

# Most texts hold no stamp, and every page pays for finding that out. So a glance comes first, at a
# sketch of the text with one byte for each character, in which each digit is a 0. It looks for a
# clock, a year, or a digit beside a letter, and only then for a cue.
_SKETCH = bytes.maketrans(
    b"123456789" + ascii_uppercase.encode(), b"000000000" + ascii_lowercase.encode()
)
_LOOKS_LIKE_ONE = re.compile(rb"0(?::00|000|[a-z]|(?<=[a-f]0)| (?:m?s|\xb5|mi|hour|day))")
_STAMP_WORDS = _STAMP_CUES.encode().split(b"|")
_TOKEN_WORDS = _TOKEN_CUES.encode().split(b"|")


class _Patterns(NamedTuple):
    moment: re.Pattern[str]
    event: re.Pattern[str]
    stamp: re.Pattern[str]
    token: re.Pattern[str]


@cache
def _patterns() -> _Patterns:
    """Compiled on first use, to keep them out of the start-up."""
    moment = rf"{_NAMED_DAY}\d{_DATE}[T,\s]+\d\d?:\d\d:\d\d(?:[.,]\d+)?"
    event = rf"\b(?:{_EVENT_CUES})(?:\s(?:at|on|date|time))?[\s:]*$"
    day = rf"{_NAMED_DAY}\d{_DATE}(?:[T,\s]+(?:at\s)?\d{_CLOCK})?"
    clock = rf"\d{_CLOCK}(?:,?\s\d{_DATE})?"
    when = rf"{day}|{clock}|\d[\d.,]*\s?{_UNIT}|\d{{10}}[\d.]*"
    stamp = rf"({_STAMP_CUES})\b[^.\d]{{0,25}}?(?:{when})"
    token = rf"({_TOKEN_CUES})(?:[\s_-]?(?:id|at|in|by))?[\s:=#]+(?=[\w-]{{0,40}}\d)[\w.-]{{6,}}"
    sources = (moment, event, stamp, f"(?!{_NUMBERED}){token}")
    return _Patterns(*(re.compile(each, re.IGNORECASE) for each in sources))


def less_stamps(text: str) -> str:
    """The text without its stamps and tokens."""
    sketch = _sketch_of(text)
    if not _LOOKS_LIKE_ONE.search(sketch):
        return text
    if b"0:00:00" in sketch:
        text = _patterns().moment.sub(_if_of_an_event, text)
        sketch = _sketch_of(text)
    if (start := _first_of(_STAMP_WORDS, sketch)) is not None:
        text = text[:start] + _patterns().stamp.sub(_its_cue, text[start:])
        sketch = _sketch_of(text)
    if (start := _first_of(_TOKEN_WORDS, sketch)) is not None:
        text = text[:start] + _patterns().token.sub(_its_cue, text[start:])
    return text


def _sketch_of(text: str) -> bytes:
    return text.encode("latin-1", "replace").translate(_SKETCH)


def _first_of(cues: list[bytes], sketch: bytes) -> int | None:
    """Where the first cue stands. The patterns are slow, so they begin only there."""
    places = set(map(sketch.find, cues))
    places.discard(-1)
    return min(places) if places else None


def _if_of_an_event(moment: re.Match[str]) -> str:
    start = moment.start()
    return moment[0] if _patterns().event.search(moment.string, max(0, start - 40), start) else ""


def _its_cue(match: re.Match[str]) -> str:
    return match[1]


# The names under which APIs say how long an answer took to make, or when they made it.
_TIMINGS = frozenset(
    """took query_ms queryTime processingTimeMS generationtime_ms generated_at generatedAt
    server_time serverTime""".split()  # noqa: SIM905
)


def less_timings(body: bytes) -> bytes:
    """A JSON object without the timings at its top level. Deeper ones may be its data."""
    ends = body[:200] + body[-200:]
    if not any(name.encode() in ends for name in _TIMINGS):
        return body
    try:
        members = msgspec.json.decode(body, type=dict[str, msgspec.Raw])
    except (ValueError, RecursionError):
        return body
    kept = {name: value for name, value in members.items() if name not in _TIMINGS}
    return msgspec.json.encode(kept) if kept else body
