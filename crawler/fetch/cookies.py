"""Cookies, kept per site: a site cannot set or crowd out another's, and its session can be stored with the job."""

from __future__ import annotations

from email.message import Message
from functools import cache
from typing import TYPE_CHECKING, Any
from weakref import WeakValueDictionary

import msgspec

from crawler.fetch.addresses import literal

if TYPE_CHECKING:
    from http.cookiejar import Cookie, CookieJar

MOST_COOKIES = 180  # RFC 6265, section 6.1, asks for at least 50 of 4,096 bytes
MOST_BYTES = 4096


@cache
def _suffixes() -> Any:
    from publicsuffixlist import PublicSuffixList

    return PublicSuffixList()


def site_of(host: str) -> str:
    return host if literal(host) or "." not in host else _suffixes().privatesuffix(host) or host


class _Answer(Message):
    """What http.cookiejar expects of a response."""

    def info(self) -> Message:
        return self


def _as_request(url: str) -> Any:
    from urllib.request import Request

    return Request(url)


class Jar:
    def __init__(self, site: str, changed: set[Jar]) -> None:
        self.site = site
        self.logged_in = False
        self.login_page: str | None = None
        self._changed = changed
        self._cookies: CookieJar | None = None  # made on first use: it is slow to import and to ask

    def header_for(self, url: str) -> str | None:
        if self._cookies is None:
            return None
        self._cookies.add_cookie_header(request := _as_request(url))
        header: str | None = request.get_header("Cookie")
        return header

    def receive(self, url: str, set_cookies: list[str]) -> None:
        answer: Any = _Answer()
        for line in set_cookies[:MOST_COOKIES]:
            if len(line) <= MOST_BYTES and line.isprintable():
                answer["Set-Cookie"] = line
        cookies = self._opened()
        cookies.extract_cookies(answer, _as_request(url))
        for oldest in list(cookies)[:-MOST_COOKIES]:
            cookies.clear(oldest.domain, oldest.path, oldest.name)
        self._changed.add(self)

    def note_login(self, page: str | None) -> None:
        self.logged_in, self.login_page = True, page or self.login_page
        self._changed.add(self)

    def cookies(self) -> list[Cookie]:
        return list(self._cookies or ())

    def dump(self) -> str:
        cookies = [
            {name.lstrip("_"): value for name, value in vars(cookie).items()}
            for cookie in self.cookies()
        ]
        return msgspec.json.encode([self.logged_in, self.login_page, cookies]).decode()

    def load(self, stored: str) -> None:
        from http.cookiejar import Cookie

        self.logged_in, self.login_page, cookies = msgspec.json.decode(stored)
        self._opened().clear()
        for fields in cookies:
            self._opened().set_cookie(Cookie(**fields))

    def _opened(self) -> CookieJar:
        if self._cookies is None:
            from http.cookiejar import CookieJar, DefaultCookiePolicy

            # Without this, a cookie that names no Domain would also go to subdomains.
            self._cookies = CookieJar(
                DefaultCookiePolicy(strict_ns_domain=DefaultCookiePolicy.DomainStrictNonDomain)
            )
        return self._cookies


class Jars:
    """A jar stays in memory while one of its site's hosts does, or until its changes are stored."""

    def __init__(self) -> None:
        self.changed: set[Jar] = set()
        self._jars: WeakValueDictionary[str, Jar] = WeakValueDictionary()

    def open(self, site: str, stored: str | None) -> Jar:
        jar = self._jars.setdefault(site, Jar(site, self.changed))
        if stored and jar not in self.changed:
            jar.load(stored)
        return jar
