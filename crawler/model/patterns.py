"""URL patterns: globs over the path and query, or the whole URL if they start with a scheme."""

import fnmatch
import re
from collections.abc import Iterable
from urllib.parse import quote

from crawler.errors import JobError
from crawler.model import urls

Pattern = str | re.Pattern[str]
_STARTS = ("/", "*", "http://", "https://", "http*")


def glob(pattern: str) -> re.Pattern[str]:
    """Only * is special, since ? and [ are common in URLs. The expression never backtracks."""
    return re.compile(r"\A" + fnmatch.translate(re.sub(r"[?\[]", r"[\g<0>]", pattern)))


class Patterns:
    """Some patterns, false if there are none. Raises JobError, naming `place`, for a bad one."""

    def __init__(self, patterns: Iterable[Pattern], place: str = "pattern") -> None:
        self._compiled = [(pattern, *_compile(pattern, place)) for pattern in patterns]

    def __bool__(self) -> bool:
        return bool(self._compiled)

    def extend(self, patterns: Iterable[Pattern]) -> None:
        self._compiled += [(pattern, *_compile(pattern, "pattern")) for pattern in patterns]

    def match(self, url: str) -> str | None:
        """The first pattern that matches, as it was written."""
        for pattern, regex, whole in self._compiled:
            if regex.search(url if whole else urls.target_of(url)):
                return pattern if isinstance(pattern, str) else pattern.pattern or "*"
        return None


def _compile(pattern: Pattern, place: str) -> tuple[re.Pattern[str], bool]:
    """The expression, and whether it is for the whole URL."""
    if isinstance(pattern, re.Pattern):
        return pattern, True
    if not (isinstance(pattern, str) and pattern.startswith(_STARTS)):
        raise JobError(
            f"{place}: {pattern!r} can match no URL; "
            'start it with /, * or a scheme, as in "/docs/*"'
        )
    escaped = re.sub(r"[^!-~]+", lambda letters: quote(letters[0]), pattern)
    return glob(escaped), pattern.startswith("http")
