"""Logins through a form: noticing that a session has ended, and never trying a wrong password again and again."""

from urllib.parse import parse_qsl

from cachetools import TTLCache

from crawler.request import Plan

_MOST_LOGINS = 3  # through one page, within the window
_WINDOW = 600.0


def is_login_page(url: str, login_page: str) -> bool:
    """Whatever the page is told to go on to, as in ?next=/orders."""
    (address, _, query), (wanted, _, own_query) = url.partition("?"), login_page.partition("?")
    naming = {pair for pair in parse_qsl(own_query) if "/" not in pair[1]}  # as in index.php?page=login
    return address == wanted and naming <= set(parse_qsl(query))


class Logins:
    def __init__(self) -> None:
        self._recent: TTLCache[str, int] = TTLCache(10_000, _WINDOW)

    def allows(self, url: str, asked_from: Plan) -> bool:
        """Count a login that a page asks for. If that page is itself a login's answer, that login has failed."""
        address = url.partition("?")[0]
        if (count := self._recent.get(address, 0)) >= (1 if asked_from.login else _MOST_LOGINS):
            self._recent[address] = _MOST_LOGINS
            return False
        self._recent[address] = count + 1
        return True
