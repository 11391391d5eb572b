"""URLs in one form. A URL is resolved once, as a browser would, and that string is stored, judged and sent."""

import re
from hashlib import sha256
from urllib.parse import unquote

from ada_url import join_url, normalize_url

_SCHEME = re.compile(
    r"[a-zA-Z][a-zA-Z0-9+.-]*:(?!\d+(?:[/?#]|$))"
)  # "localhost:8000" has a port, not a scheme
_HOST = re.compile(r"[a-z0-9_-]+(\.[a-z0-9_-]+)*\.?|\[[0-9a-f:]+\]")


def resolve(reference: str, base: str) -> str | None:
    """The absolute URL, less its fragment and credentials; None unless it is a valid http(s) URL."""
    try:
        url = join_url(base, reference).partition("#")[0]
    except ValueError:
        return None
    if not url.startswith(("http://", "https://")):
        return None
    if "@" in url:
        scheme, _, authority, rest = url.split("/", 3)
        url = f"{scheme}//{authority.rpartition('@')[2]}/{rest}"
    return url


def typed(text: str) -> str:
    """The URL that a person means by `text`, where a bare domain stands for https. Raises ValueError with the cause."""
    text = text.strip().strip(
        "\u200b\u200e\u200f\u2060\ufeff"
    )  # unseen marks come along when text is copied
    if not _SCHEME.match(text):
        if (
            text.startswith(("/", "."))
            or re.match(r"[^/?#]*://", text)
            or not re.match(r"[^/?#\s]*[.:]|localhost\b", text)
        ):
            raise ValueError("is not a URL or a domain; write it as https://example.com/")
        text = f"https://{text}"
    try:
        url = normalize_url(text).partition("#")[0]
    except ValueError:
        raise ValueError("is not a valid URL") from None
    if not url.startswith(("http://", "https://")):
        raise ValueError("is not an http or https URL")
    if "@" in origin_of(url):
        raise ValueError("holds a user name; give credentials as network.auth")
    if not _HOST.fullmatch(host_of(url)):
        raise ValueError("has no valid host name")
    return url


def origin_of(url: str) -> str:
    """Scheme, host and port: what a robots.txt belongs to."""
    return url[: url.index("/", 8)]


def host_of(url: str) -> str:
    """The name alone: what the pace belongs to."""
    authority = url.split("/", 3)[2]
    return (authority if authority[-1] == "]" else authority.rsplit(":", 1)[0]).rstrip(".")


def target_of(url: str) -> str:
    """The path and query: what goes on the request line."""
    return url[url.index("/", 8) :]


def twins(url: str) -> set[str]:
    """The origins that may share a URL's secrets: its own, and the same with https or with or without www."""
    scheme, _, authority = origin_of(url).partition("://")
    bare = authority.removeprefix("www.")
    return {f"{each}://{www}{bare}" for each in (scheme, "https") for www in ("", "www.")}


def file_name(url: str) -> str:
    """host/stem-hash.suffix. The hash keeps URLs apart, and makes no name a reserved one or a user's own."""
    last = unquote(target_of(url).partition("?")[0].rpartition("/")[2])
    stem, suffix = (
        named.groups() if (named := re.fullmatch(r"(.+)(\.[A-Za-z0-9]{1,8})", last)) else (last, "")
    )
    stem = re.sub(r"[^\w-]+", "-", stem).strip("-")[:40] or "file"
    host = re.sub(r"[^\w.-]", "_", host_of(url))[:200].strip(".") or "host"
    return f"{host}/{stem}-{sha256(url.encode()).hexdigest()[:12]}{suffix.lower()}"
