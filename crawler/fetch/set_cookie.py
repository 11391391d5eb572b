"""One Set-Cookie line, read by RFC 6265, section 5.2, with the limits that Chromium adds."""

import re
from dataclasses import dataclass
from datetime import UTC, datetime

from crawler.fetch.addresses import literal
from crawler.model import urls

MOST_BYTES = 4096  # of a name and its value
_LONGEST_ATTRIBUTE = 1024
_LONGEST_LIFE = 400 * 86400
_BLANKS = " \t"
_CONTROL = re.compile(r"[\x00-\x08\x0a-\x1f\x7f]")
_SECONDS = re.compile(r"[+-]?[0-9]+")

_DATE_TOKEN = re.compile(r"[^\t -/;-@\[-`{-~]+")
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_DATE_PARTS = {
    "time": re.compile(r"([0-9]{1,2}):([0-9]{1,2}):([0-9]{1,2})(?![0-9])"),
    "day": re.compile(r"[0-9]{1,2}(?![0-9])"),
    "month": re.compile("|".join(_MONTHS)),
    "year": re.compile(r"[0-9]{2,4}(?![0-9])"),
}


@dataclass(frozen=True, slots=True)
class Cookie:
    """Bytes of its name and value that are not UTF-8 are held as surrogate escapes."""

    name: str
    value: str
    domain: str  # with no leading dot
    host_only: bool  # false if subdomains get it too
    path: str
    secure: bool
    http_only: bool
    expires: float | None  # None lasts as long as the job's state

    @property
    def identity(self) -> tuple[object, ...]:
        """A new cookie replaces the one that has the same identity."""
        return self.name, self.domain, self.host_only, self.path

    @property
    def pair(self) -> str:
        return f"{self.name}={self.value}" if self.name else self.value

    def lives_at(self, now: float) -> bool:
        return self.expires is None or now < self.expires

    def covers_host(self, host: str) -> bool:
        return host == self.domain if self.host_only else _is_within(host, self.domain)

    def covers_path(self, path: str) -> bool:
        return path == self.path or path.startswith(self.path.removesuffix("/") + "/")


def parse(line: str, url: str, site: str, now: float, sent_at: float) -> Cookie | None:
    """The cookie that `url` sets with this line, or None if a browser would refuse it.

    An attribute that cannot be read costs only itself. `site` is the widest domain allowed, and
    `sent_at` the server's own time, against which Expires is read.
    """
    pair, *rest = line.split(";")
    name, equals, value = (part.strip(_BLANKS) for part in pair.partition("="))
    if not equals:
        value = name
        name = ""
    size = len((name + value).encode("utf-8", "replace"))
    if not 0 < size <= MOST_BYTES or _CONTROL.search(line):
        return None
    attributes = _attributes(rest)
    host = urls.host_of(url)
    domain = attributes.get("domain", "").removeprefix(".").lower()
    if domain and not (_is_within(host, domain) and _is_within(domain, site)):
        return None
    path = attributes.get("path", "")
    life = _life(attributes, sent_at)
    cookie = Cookie(
        name=name,
        value=value,
        domain=domain or host,
        host_only=not domain or literal(host) is not None,
        path=path if path.startswith("/") else _default_path(url),
        secure="secure" in attributes,
        http_only="httponly" in attributes,
        expires=None if life is None else now + life,
    )
    if cookie.secure and not url.startswith("https:"):
        return None
    return cookie if _earns_its_prefix(cookie, path) else None


def _attributes(parts: list[str]) -> dict[str, str]:
    """By lower-case name. The last one of a name that can be read wins."""
    attributes = {}
    for part in parts:
        name, _, value = (each.strip(_BLANKS) for each in part.partition("="))
        name = name.lower()
        if len(value) > _LONGEST_ATTRIBUTE:
            continue
        if name == "max-age" and not _SECONDS.fullmatch(value):
            continue
        if name == "expires" and _date(value) is None:
            continue
        attributes[name] = value
    return attributes


def _life(attributes: dict[str, str], sent_at: float) -> float | None:
    """Seconds, or None if the line does not say."""
    if "max-age" in attributes:
        seconds = float(attributes["max-age"])
    else:
        end = _date(attributes.get("expires", ""))
        if end is None:
            return None
        seconds = end - sent_at
    return max(0.0, min(seconds, _LONGEST_LIFE))


def _date(text: str) -> float | None:
    """RFC 6265, section 5.1.1: each token is the first part still missing that it can be."""
    found: dict[str, re.Match[str]] = {}
    for token in _DATE_TOKEN.findall(text.lower()):
        for part, pattern in _DATE_PARTS.items():
            match = pattern.match(token)
            if match and part not in found:
                found[part] = match
                break
    if len(found) < len(_DATE_PARTS):
        return None
    year = int(found["year"][0])
    if year < 100:
        year += 1900 if year >= 70 else 2000
    month = _MONTHS.index(found["month"][0]) + 1
    hour, minute, second = map(int, found["time"].groups())
    try:
        moment = datetime(year, month, int(found["day"][0]), hour, minute, second, tzinfo=UTC)
    except ValueError:
        return None
    return moment.timestamp()


def _default_path(url: str) -> str:
    return urls.target_of(url).partition("?")[0].rpartition("/")[0] or "/"


def _is_within(host: str, domain: str) -> bool:
    return host == domain or host.endswith(f".{domain}")


def _earns_its_prefix(cookie: Cookie, given_path: str) -> bool:
    """A server trusts a cookie whose name has one of these prefixes to have been set safely."""
    start = cookie.pair.lower()
    if start.startswith("__host-"):
        return bool(cookie.name) and cookie.secure and cookie.host_only and given_path == "/"
    if start.startswith("__secure-"):
        return bool(cookie.name) and cookie.secure
    return True
