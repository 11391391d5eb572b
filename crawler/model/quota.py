"""The RateLimit header (draft-ietf-httpapi-ratelimit-headers), read as the pace it asks for."""

import re
from typing import NamedTuple

_LONGEST = 2000  # letters of a header; a longer one is ignored
# The parts of a structured field's list (RFC 9651).
_VALUE = r'"(?:[^"\\]|\\.)*"|[^\s,;"]+'
_PARAMETER = re.compile(rf";\s*([a-z*][a-z0-9_.*-]*)(?:=({_VALUE}))?")
_ITEM = re.compile(rf"\s*({_VALUE})((?:{_PARAMETER.pattern})*)\s*(?:,|$)")
_COUNT = re.compile(r"[0-9]{1,15}")
_SECONDS = re.compile(r"[0-9]{1,9}")  # a longer number is a Unix time, which the draft forbids

_Items = list[tuple[str, dict[str, str]]]


class Quota(NamedTuple):
    """Keep `gap` seconds between requests, for the next `seconds`."""

    gap: float
    seconds: float


def strictest_quota(limits: str, policies: str) -> Quota | None:
    """The longest gap that RateLimit asks for, given RateLimit-Policy. None if it asks for none.

    What is left of a quota is spread evenly over its time. An item that is malformed is ignored.
    """
    by_name = dict(_items(policies))
    quotas = []
    for name, parameters in _items(limits):
        policy = by_name.get(name, {})
        # Later drafts rename r and t to a (available) and w (window).
        left = parameters.get("r") or parameters.get("a", "")
        seconds = parameters.get("t") or parameters.get("w") or policy.get("w", "")
        if not (_COUNT.fullmatch(left) and _SECONDS.fullmatch(seconds) and int(seconds)):
            continue
        counts_requests = policy.get("qu", '"requests"') == '"requests"'
        if counts_requests or int(left) == 0:
            quotas.append(Quota(int(seconds) / max(int(left), 1), int(seconds)))
    return max(quotas, default=None)


def _items(field: str) -> _Items:
    """Each item's name and parameters, or none at all if the field is not a list."""
    items: _Items = []
    position = 0
    while position < len(field) <= _LONGEST:
        item = _ITEM.match(field, position)
        if item is None:
            return []
        items.append((item[1], dict(_PARAMETER.findall(item[2]))))
        position = item.end()
    # Up to its seventh draft the field was "limit=100, remaining=50, reset=30", as many still send.
    members = dict(name.partition("=")[::2] for name, _ in items)
    if "remaining" in members and "reset" in members:
        return [("", {"r": members["remaining"], "t": members["reset"]})]
    return items
