"""URLs in one form.

A URL is resolved once, as a browser would, and that string is stored, judged and sent. It has no
fragment, with one exception: a route such as "#/cart", which names a view of a single-page app.
"""

import re
from hashlib import sha256
from urllib.parse import unquote

from ada_url import join_url, normalize_url

LONGEST_HOST = 253  # by RFC 1035
# "localhost:8000" has a port, not a scheme.
_SCHEME = re.compile(r"[a-zA-Z][a-zA-Z0-9+.-]*:(?!\d+(?:[/?#]|$))")
_STARTS_AS_HOST = re.compile(r"[^/?#\s]*[.:]|localhost\b")
_HOST = re.compile(r"[a-z0-9_-]+(\.[a-z0-9_-]+)*\.?|\[[0-9a-f:]+\]")
_UNSEEN = "\u200b\u200e\u200f\u2060\ufeff"  # marks that come along when text is copied
_WEB = ("http://", "https://")


def absolute(reference: str, base: str) -> str | None:
    """The absolute URL with its fragment, less credentials. None unless it is valid http(s)."""
    try:
        url = join_url(base, reference)
    except ValueError:
        return None
    if not url.startswith(_WEB):
        return None
    if "@" in url:
        scheme, _, authority, rest = url.split("/", 3)
        url = f"{scheme}//{authority.rpartition('@')[2]}/{rest}"
    return url


def resolve(reference: str, base: str) -> str | None:
    """The same as `absolute`, less the fragment: the URL to request."""
    url = absolute(reference, base)
    return url and url.partition("#")[0]


def typed(text: str, keep_route: bool = False) -> str:
    """The URL that a person means, where a bare domain stands for https.

    Raises ValueError with the cause.
    """
    text = text.strip().strip(_UNSEEN)
    if not _SCHEME.match(text):
        misspelt = text.startswith(("/", ".")) or re.match(r"[^/?#]*://", text)
        if misspelt or not _STARTS_AS_HOST.match(text):
            raise ValueError("is not a URL or a domain; write it as https://example.com/")
        text = f"https://{text}"
    try:
        url = normalize_url(text)
    except ValueError:
        raise ValueError("is not a valid URL") from None
    if not url.startswith(_WEB):
        raise ValueError("is not an http or https URL")
    if "@" in origin_of(url):
        raise ValueError("holds a user name; give credentials as network.auth")
    if not _HOST.fullmatch(host_of(url)):
        raise ValueError("has no valid host name")
    return without_route(url) + (route_of(url) if keep_route else "")


def route_of(url: str) -> str:
    """The fragment if it is a route, as "#/cart" and "#!cart" are, or else ""."""
    fragment = url.partition("#")[2]
    return f"#{fragment}" if fragment.startswith(("/", "!")) else ""


def without_route(url: str) -> str:
    return url.partition("#")[0]


def with_route_of(source: str, target: str) -> str:
    """Where a browser ends up when `source` redirects to `target`: its route comes along."""
    return target if "#" in target else target + route_of(source)


def origin_of(url: str) -> str:
    """Scheme, host and port: what a robots.txt belongs to."""
    return url[: url.index("/", 8)]


def host_of(url: str) -> str:
    """The name alone: what the pace belongs to."""
    authority = url.split("/", 3)[2]
    name = authority if authority[-1] == "]" else authority.rsplit(":", 1)[0]
    return name.rstrip(".")


def authority_of(url: str) -> str:
    """The name and port, as a request gives and signs them: without the name's final dot."""
    return url.split("/", 3)[2].rstrip(".").replace(".:", ":")


def port_of(url: str) -> int:
    port = origin_of(url).rpartition(":")[2]
    if port.isdigit():
        return int(port)
    return 443 if url.startswith("https:") else 80


def target_of(url: str) -> str:
    """The path and query: what goes on the request line."""
    return url[url.index("/", 8) :].partition("#")[0]


def twins(url: str) -> set[str]:
    """The origins that may share a URL's secrets: its own, with https, with or without www."""
    scheme, _, authority = origin_of(url).partition("://")
    bare = authority.removeprefix("www.")
    return {f"{each}://{www}{bare}" for each in (scheme, "https") for www in ("", "www.")}


def file_name(url: str) -> str:
    """host/stem-hash.suffix

    The hash keeps URLs apart, and makes no name a reserved one or a user's own.
    """
    last = unquote(target_of(url).partition("?")[0].rpartition("/")[2])
    named = re.fullmatch(r"(.+)(\.[A-Za-z0-9]{1,8})", last)
    stem, suffix = named.groups() if named else (last, "")
    stem = re.sub(r"[^\w-]+", "-", stem).strip("-")[:40] or "file"
    host = re.sub(r"[^\w.-]", "_", host_of(url))[:200].strip(".") or "host"
    return f"{host}/{stem}-{sha256(url.encode()).hexdigest()[:12]}{suffix.lower()}"
