"""The dates in sitemaps and feeds."""

from datetime import UTC, datetime

_DAY_ALONE = len("2026-01-31")
_LATEST_END_OF_DAY = 36 * 3600  # after its midnight in UTC, since a day alone has no time zone


def moment(stamp: str) -> float | None:
    """The time that a W3C or RFC 822 date names, or None for any other text."""
    try:
        found = datetime.fromisoformat(stamp) if stamp[:4].isdigit() else _as_in_mail(stamp)
        return found.replace(tzinfo=found.tzinfo or UTC).timestamp()
    except (ValueError, OverflowError):
        return None


def end_of_day(stamp: str) -> float | None:
    """For a date with no time, when that day is over everywhere."""
    start = moment(stamp) if len(stamp) == _DAY_ALONE else None
    return None if start is None else start + _LATEST_END_OF_DAY


def _as_in_mail(stamp: str) -> datetime:
    from email.utils import parsedate_to_datetime

    return parsedate_to_datetime(stamp)
