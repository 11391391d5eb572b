"""What a site says beyond Allow and Disallow: directives such as `noindex`, and about use."""

import re
from collections.abc import Iterable, Iterator, Sequence

# Content-Signal's names, each with the broader categories, nearest first, that earlier drafts of
# the IETF's aipref group put it in.
PURPOSES = {"search": ("ai-output", "all"), "ai-input": ("ai-output", "all"), "ai-train": ("all",)}
# Those drafts have changed their labels, and sites keep the ones that they once wrote.
_NAMES = {name: name for name in (*PURPOSES, "ai-output", "all")} | {
    "train-ai": "ai-train",
    "train-genai": "ai-train",
    "ai-use": "ai-input",
    "bots": "all",
}
_ANSWERS = {"y": True, "yes": True, "n": False, "no": False}
_PREFERENCE = re.compile(r"(?<![^\s,])([a-z-]+)\s*=\s*([a-z]+)(?![^\s,;])")

_WITH_VALUE = ("max-snippet", "max-image-preview", "max-video-preview", "unavailable_after")
_WORD = re.compile(r"([a-z0-9_*-]+)(\s*:\s*)?")
_VALUE = re.compile(r"[^\s,;]*")
# A date may hold commas.
_DATE = re.compile(r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,)?[^,;]*(?:,\s*\d[^,;]*)?")


def directives(
    headers: Iterable[str], metas: Iterable[tuple[str, str]], tokens: Sequence[str]
) -> frozenset[str]:
    """What X-Robots-Tag values and (name, content) meta tags tell all robots or one of `tokens`.

    Each is in lower case, such as "noindex" or "max-snippet:20".
    """
    ours = {"robots", "*", *(token.lower() for token in tokens)}
    found: set[str] = set()
    for header in headers:
        found.update(_addressed(header, ours))
    for name, content in metas:
        if name.strip().lower() in ours:
            found.update(_addressed(content, ours))
    return frozenset(found)


def _addressed(text: str, ours: set[str]) -> Iterator[str]:
    """A name and a colon address the rest of the text, up to the next such name, to that robot."""
    text = text.lower()
    position = 0
    for_us = True
    while word := _WORD.search(text, position):
        name, colon = word.groups()
        position = word.end()
        if not colon:
            if for_us:
                yield from ("noindex", "nofollow") if name == "none" else (name,)
        elif name not in _WITH_VALUE:
            for_us = name in ours
        else:
            value = (_DATE if name == "unavailable_after" else _VALUE).match(text, position)
            assert value  # both match an empty text
            position = value.end()
            if for_us:
                yield f"{name}:{value[0].strip()}"


def _preferences(text: str) -> dict[str, bool]:
    """Read `search=yes, ai-train=no` or `train-ai=n`. What is unknown says nothing; a no wins."""
    found: dict[str, bool] = {}
    for label, answer in _PREFERENCE.findall(text.lower()):
        if label in _NAMES and answer in _ANSWERS:
            found[_NAMES[label]] = found.get(_NAMES[label], True) and _ANSWERS[answer]
    return found


def in_robots(value: bytes) -> tuple[bytes, dict[str, bool]]:
    """The path pattern, if any, and the preferences of a value such as `/blog/ ai-train=no`."""
    path = value.split()[0] if value.startswith((b"/", b"*")) else b""
    return path, _preferences(value[len(path) :].decode("latin-1"))


def usage(from_robots: dict[str, bool], headers: Iterable[str]) -> dict[str, bool]:
    """Add Content-Signal and Content-Usage header values to what robots.txt says. A no wins."""
    merged = dict(from_robots)
    for header in headers:
        for purpose, allowed in _preferences(header).items():
            merged[purpose] = merged.get(purpose, True) and allowed
    return merged


def purpose_name(text: str) -> str:
    """Our name for a purpose, given in either vocabulary."""
    name = _NAMES.get(text.strip().lower(), "")
    if name not in PURPOSES:
        raise ValueError(f"{text!r} is not a known purpose; choose from {', '.join(PURPOSES)}")
    return name


def refuses(usage: dict[str, bool], purpose: str) -> bool:
    """Whether the site said no to this purpose or, saying nothing of it, to a broader category."""
    name = purpose_name(purpose)
    for category in (name, *PURPOSES[name]):
        if category in usage:
            return not usage[category]
    return False
