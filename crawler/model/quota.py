"""The RateLimit header (draft-ietf-httpapi-ratelimit-headers), read as the pace it asks for."""

import re
from math import ceil
from typing import NamedTuple

from multidict import CIMultiDictProxy

# An answer that has none of these tells of no quota.
QUOTA_HEADERS = ("RateLimit", "RateLimit-Remaining", "X-RateLimit-Remaining")

_LONGEST = 2000  # letters of a header; a longer one is ignored
# The parts of a structured field's list (RFC 9651).
_VALUE = r'"(?:[^"\\]|\\.)*"|[^\s,;"]+'
_PARAMETER = re.compile(rf";\s*([a-z*][a-z0-9_.*-]*)(?:=({_VALUE}))?")
_ITEM = re.compile(rf"\s*({_VALUE})((?:{_PARAMETER.pattern})*)\s*(?:,|$)")
_COUNT = re.compile(r"[0-9]{1,15}")
_TIME = re.compile(r"[0-9]{1,13}(\.[0-9]+)?")
# Servers give a reset in three ways, which only their size tells apart.
_LEAST_UNIX_SECONDS = 1e9
_LEAST_UNIX_MILLISECONDS = 1e12

_Items = list[tuple[str, dict[str, str]]]


class Quota(NamedTuple):
    """Keep `gap` seconds between requests, for the next `seconds`."""

    gap: float
    seconds: float


def strictest_quota(headers: CIMultiDictProxy[str], date: float | None) -> Quota | None:
    """The longest gap that an answer asks for, given when it was sent. None if it asks for none.

    What is left of a quota is spread evenly over its time. An item that is malformed is ignored.
    """
    policies = dict(_items(",".join(headers.getall("RateLimit-Policy", ()))))
    quotas = []
    for name, parameters in _limits(headers):
        policy = policies.get(name, {})
        # Later drafts rename r and t to a (available) and w (window).
        left = parameters.get("r") or parameters.get("a", "")
        reset = parameters.get("t") or parameters.get("w") or policy.get("w", "")
        seconds = _seconds_until(reset, date)
        if not _COUNT.fullmatch(left) or seconds <= 0:
            continue
        counts_requests = policy.get("qu", '"requests"') == '"requests"'
        if counts_requests or int(left) == 0:
            quotas.append(Quota(seconds / max(int(left), 1), seconds))
    return max(quotas, default=None)


def _limits(headers: CIMultiDictProxy[str]) -> _Items:
    """The items of RateLimit, or of the older headers that stand for it."""
    field = ",".join(headers.getall("RateLimit", ()))
    if field:
        return _items(field)
    left = headers.get("RateLimit-Remaining")
    if left:  # up to the sixth draft
        return [("", {"r": left, "t": headers.get("RateLimit-Reset", "")})]
    # No standard says what this one counts, so only its end is certain.
    if headers.get("X-RateLimit-Remaining") == "0":
        return [("", {"r": "0", "t": headers.get("X-RateLimit-Reset", "")})]
    return []


def _seconds_until(reset: str, date: float | None) -> int:
    """0 if that is unknown. A Unix time is by the server's clock, which may differ from ours."""
    if not _TIME.fullmatch(reset):
        return 0
    moment = float(reset)
    if moment < _LEAST_UNIX_SECONDS:
        return ceil(moment)
    if moment >= _LEAST_UNIX_MILLISECONDS:
        moment /= 1000
    return 0 if date is None else ceil(moment - date)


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
