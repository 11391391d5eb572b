"""What scripts see in document.cookie. Requests get their cookies from the crawl's jar alone."""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

from playwright.async_api import BrowserContext, Error

from crawler.fetch.cookies import Jar
from crawler.model import urls

JarOf = Callable[[str], Jar | None]  # by the host's name


class _Place(NamedTuple):
    name: str
    domain: str  # with a leading dot, if subdomains share the cookie
    path: str

    def line(self, value: str) -> str:
        """As a Set-Cookie header."""
        domain = f"; Domain={self.domain}" if self.domain.startswith(".") else ""
        return f"{self.name}={value}; Path={self.path}{domain}"


class Cookies:
    """Keeps one tab's cookies in step with the jar."""

    def __init__(self, context: BrowserContext, jar_of: JarOf, url: str) -> None:
        self._context = context
        self._jar_of = jar_of
        self._url = url
        self._agreed: dict[_Place, str] = {}  # what both sides last held
        self._lock = asyncio.Lock()

    async def lend(self, url: str) -> None:
        """Give the tab the cookies that scripts may read, such as a CSRF token."""
        jar = self._jar_of(urls.host_of(url))
        if jar is None:
            return
        async with self._lock:
            for cookie in jar.visible_to_scripts(url):
                domain = cookie.domain if cookie.host_only else f".{cookie.domain}"
                place = _Place(cookie.name, domain, cookie.path)
                if self._agreed.get(place) == cookie.value:
                    continue
                with suppress(Error, UnicodeError):  # one that the browser does not accept
                    await self._add(place, cookie.value, cookie.secure)

    async def take(self) -> None:
        """Tell the jar what the page's scripts have set, changed or deleted."""
        host = urls.host_of(self._url)
        jar = self._jar_of(host)
        if jar is None:
            return
        async with self._lock:
            lines = []
            gone = set(self._agreed)
            for cookie in await self._context.cookies():
                place = _Place(cookie["name"], cookie["domain"], cookie["path"])
                gone.discard(place)
                if self._agreed.get(place) != cookie["value"] and _is_for(host, place):
                    self._agreed[place] = cookie["value"]
                    line = place.line(cookie["value"])
                    if cookie["secure"]:
                        line += "; Secure"
                    if cookie["expires"] > 0:
                        line += f"; Max-Age={cookie['expires'] - time.time():.0f}"
                    lines.append(line)
            for place in gone:
                del self._agreed[place]
                if _is_for(host, place):
                    lines.append(f"{place.line('')}; Max-Age=0")
            if lines:
                jar.receive(self._url, lines, by_script=True)

    async def _add(self, place: _Place, value: str, secure: bool) -> None:
        name, domain, path = place
        await self._context.add_cookies(
            [{"name": name, "value": value, "domain": domain, "path": path, "secure": secure}]
        )
        # The browser drops some with no word, and those must not look as if a script deleted them.
        held = await self._context.cookies()
        if any((each["name"], each["domain"], each["path"]) == place for each in held):
            self._agreed[place] = value


def _is_for(host: str, place: _Place) -> bool:
    if place.domain.startswith("."):
        return f".{host}".endswith(place.domain)
    return host == place.domain
