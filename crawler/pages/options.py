"""The options of `follow`, `add` and `fetch`, and the request that they make."""

import re
from collections.abc import Mapping
from hashlib import sha256
from typing import Any, TypedDict
from urllib.parse import parse_qsl, urlencode

import msgspec

from crawler.job.check import check_headers
from crawler.model.request import MOST_PRIORITY, Request
from crawler.pages.forms import Form

Fields = Mapping[str, Any] | list[tuple[str, Any]]
_PASSWORD = re.compile(r"passw|pwd|^pass$", re.IGNORECASE)
_IN_NAMES = str.maketrans({'"': "%22", "\r": "%0D", "\n": "%0A"})
_URLENCODED = "application/x-www-form-urlencoded"


class Sending(TypedDict, total=False):
    """How to send a request."""

    method: str  # POST when there is a body, else GET
    form: Fields
    json: Any
    headers: dict[str, str]
    repeatable: bool  # says that a POST does no harm if sent twice, so it may be retried
    render: bool


class Queueing(Sending, total=False):
    """How to send a queued request, and what to do with its answer."""

    route: str
    data: Any  # anything that JSON can hold; it comes back as `page.data`
    priority: int  # higher goes first on its host


def planned(target: str | Form, options: Queueing) -> tuple[str, Request]:
    """The URL and the plan of a request that the user asks for."""
    if unknown := options.keys() - Queueing.__annotations__.keys():
        raise TypeError(
            f"unknown option {unknown.pop()!r}; the options are {', '.join(Queueing.__annotations__)}"
        )
    fields, method = options.get("form"), options.get("method", "").upper()
    if method and not (method.isascii() and method.isalpha()):
        raise ValueError(f"{method!r} is not an HTTP method")
    if isinstance(target, Form):
        fields, method = target.fields, target.method
    form = target if isinstance(target, Form) else Form(target, method, [])
    url = form.url
    body, headers = b"", dict(options.get("headers", {}))
    check_headers(headers, "headers")
    encoded = urlencode(
        fields or {}, doseq=True, encoding=form.encoding, errors="xmlcharrefreplace"
    )
    if fields is not None and method == "GET":
        url = f"{url.partition('?')[0]}?{encoded}"
    elif fields is not None:
        body, kind = _multipart(encoded) if form.multipart else (encoded.encode(), _URLENCODED)
        headers = {"Content-Type": kind, **headers}
    elif "json" in options:
        body, headers = (
            msgspec.json.encode(options["json"]),
            {"Content-Type": "application/json", **headers},
        )
    sent = dict(fields) if fields is not None else options.get("json")
    method = method or ("POST" if fields is not None or body else "GET")
    return url, Request(
        chosen=True,
        route=options.get("route"),
        data=msgspec.json.decode(msgspec.json.encode(options["data"]))
        if "data" in options
        else None,
        priority=max(-MOST_PRIORITY, min(int(options.get("priority", 0)), MOST_PRIORITY)),
        render=options.get("render", False),
        method=method,
        body=body,
        headers=headers,
        repeatable=options.get("repeatable", method in ("GET", "HEAD")),
        login_page=form.login_page,
        login=bool(form.login_page)
        or (isinstance(sent, dict) and any(_PASSWORD.search(str(name)) for name in sent)),
    )


def _multipart(encoded: str) -> tuple[bytes, str]:
    boundary = sha256(
        encoded.encode()
    ).hexdigest()  # the same for the same fields, so the request is deduplicated
    parts = [
        f'--{boundary}\r\nContent-Disposition: form-data; name="{name.translate(_IN_NAMES)}"\r\n\r\n{value}\r\n'
        for name, value in parse_qsl(
            encoded, keep_blank_values=True, encoding="latin-1"
        )  # which keeps each byte
    ]
    return "".join([*parts, f"--{boundary}--\r\n"]).encode(
        "latin-1"
    ), f"multipart/form-data; boundary={boundary}"
