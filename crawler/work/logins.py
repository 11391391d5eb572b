"""Logins through a form: noticing that a session has ended, and never trying a wrong password again and again."""

from math import inf
from urllib.parse import parse_qsl

from cachetools import TTLCache

from crawler.errors import LoggedOut
from crawler.fetch.cookies import Jar
from crawler.model import urls
from crawler.model.request import Request

_MOST_LOGINS = 3  # on one host, within the window
_WINDOW = 600.0


def is_login_page(url: str, login_page: str) -> bool:
    """Whatever the page is told to go on to, as in ?next=/orders."""
    (address, _, query), (wanted, _, own_query) = url.partition("?"), login_page.partition("?")
    naming = {
        pair for pair in parse_qsl(own_query) if "/" not in pair[1]
    }  # as in index.php?page=login
    return address == wanted and naming <= set(parse_qsl(query))


def check_session(url: str, target: str, jar: Jar | None) -> None:
    """Raises LoggedOut if a redirect from `url` to `target` shows that the session has ended."""
    if (
        jar
        and (page := jar.login_page)
        and is_login_page(target, page)
        and not is_login_page(url, page)
    ):
        raise LoggedOut(page)


class Logins:
    def __init__(self) -> None:
        self._recent: TTLCache[str, int] = TTLCache(10_000, _WINDOW)  # logins, by host
        self._renewed: TTLCache[str, float] = TTLCache(
            10_000, _WINDOW
        )  # when, by login page and by the URL that asked

    def allows(self, login_page: str, asked_from: Request) -> bool:
        """Count a login that a page asks for. If that page is itself a login's answer, that login has failed."""
        host = urls.host_of(login_page)
        allowed = (count := self._recent.get(host, 0)) < (1 if asked_from.login else _MOST_LOGINS)
        self._recent[host] = count + 1 if allowed else _MOST_LOGINS
        return allowed

    def renews(self, url: str, login_page: str, now: float, login_takes: float) -> bool:
        """Whether `url` leads to a new login. It does so once, because it may be closed to this account."""
        under_way = now < self._renewed.get(login_page, -inf) + login_takes
        if (
            under_way
            or url in self._renewed
            or self._recent.get(urls.host_of(login_page), 0) >= _MOST_LOGINS
        ):
            return False
        self._renewed[url] = self._renewed[login_page] = now
        return True
