"""Cookies, kept by site: no site can set or crowd out another's, and a session can be stored."""

import json
import time
from collections.abc import Iterable
from dataclasses import astuple
from functools import cache
from typing import Any
from weakref import WeakValueDictionary

from crawler.fetch.addresses import literal
from crawler.fetch.set_cookie import Cookie, parse
from crawler.model import urls

MOST_COOKIES = 180  # of a site, as in Chromium


@cache
def _suffixes() -> Any:
    from publicsuffixlist import PublicSuffixList

    return PublicSuffixList()


def site_of(host: str) -> str:
    """The widest domain for which a host may set cookies."""
    if literal(host) or "." not in host:
        return host
    return _suffixes().privatesuffix(host) or host


class Jar:
    """One site's cookies and login. It adds itself to `changed` when it needs storing."""

    def __init__(self, site: str, changed: set["Jar"]) -> None:
        self.site = site
        self.logged_in = False
        self.login_page: str | None = None
        self._changed = changed
        self._cookies: dict[tuple[object, ...], Cookie] = {}  # oldest first

    def header_for(self, url: str) -> str | None:
        """The value of Cookie, by RFC 6265, section 5.4."""
        if not self._cookies:
            return None
        path = urls.target_of(url).partition("?")[0]
        secure = url.startswith("https:")
        sent = [
            cookie
            for cookie in self._for_host(urls.host_of(url))
            if cookie.covers_path(path) and (secure or not cookie.secure)
        ]
        sent.sort(key=lambda cookie: -len(cookie.path))
        return "; ".join(cookie.pair for cookie in sent) or None

    def visible_to_scripts(self, url: str) -> list[Cookie]:
        """The cookies of a URL's host that are not HttpOnly, whatever their path."""
        return [cookie for cookie in self._for_host(urls.host_of(url)) if not cookie.http_only]

    def receive(
        self, url: str, lines: Iterable[str], by_script: bool = False, sent_at: float | None = None
    ) -> None:
        """Take Set-Cookie lines from `url`. `sent_at` is the time by the server's own clock."""
        now = time.time()
        for line in list(lines)[-MOST_COOKIES:]:
            cookie = parse(line, url, self.site, now, sent_at or now)
            if cookie and self._may_set(cookie, url, by_script):
                self._set(cookie, now)

    def note_login(self, page: str | None) -> None:
        self.logged_in = True
        self.login_page = page or self.login_page
        self._changed.add(self)

    def dump(self) -> str:
        """ASCII text for `load`. The json module's escapes also hold bytes that are not UTF-8."""
        cookies = [astuple(cookie) for cookie in self._cookies.values()]
        return json.dumps([self.logged_in, self.login_page, cookies])

    def load(self, stored: str) -> None:
        self.logged_in, self.login_page, rows = json.loads(stored)
        cookies = [
            Cookie(*row) if isinstance(row, list) else _of_format_1(row, self.site) for row in rows
        ]
        self._cookies = {cookie.identity: cookie for cookie in cookies}

    def _for_host(self, host: str) -> list[Cookie]:
        now = time.time()
        cookies = self._cookies.values()
        return [cookie for cookie in cookies if cookie.covers_host(host) and cookie.lives_at(now)]

    def _may_set(self, cookie: Cookie, url: str, by_script: bool) -> bool:
        """Scripts cannot touch an HttpOnly cookie, nor plain HTTP a Secure one."""
        old = self._cookies.get(cookie.identity)
        if by_script and (cookie.http_only or (old and old.http_only)):
            return False
        if url.startswith("https:"):
            return True
        return not any(
            other.secure and other.name == cookie.name and other.covers_path(cookie.path)
            for other in self._for_host(urls.host_of(url))
        )

    def _set(self, cookie: Cookie, now: float) -> None:
        cookies = self._cookies
        old = cookies.get(cookie.identity)
        if cookie == old or not (old or cookie.lives_at(now)):
            return
        self._changed.add(self)
        if not cookie.lives_at(now):
            del cookies[cookie.identity]
            return
        cookies[cookie.identity] = cookie
        if len(cookies) > MOST_COOKIES:
            expired = (key for key, each in cookies.items() if not each.lives_at(now))
            del cookies[next(expired, next(iter(cookies)))]


def _of_format_1(fields: dict[str, Any], site: str) -> Cookie:
    """A cookie from a state of format 1, which stored the fields of http.cookiejar."""
    domain = fields["domain"].removeprefix(".")
    if domain == f"{site}.local":  # as it wrote a host with no dot
        domain = site
    nameless = fields["value"] is None
    return Cookie(
        name="" if nameless else fields["name"],
        value=fields["name"] if nameless else fields["value"],
        domain=domain,
        host_only=not fields["domain_specified"],
        path=fields["path"],
        secure=fields["secure"],
        http_only="httponly" in map(str.lower, fields["rest"]),
        expires=fields["expires"],
    )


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
