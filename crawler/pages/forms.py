"""Requests with a body: a form, JSON, or a page's own form filled in."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from hashlib import sha256
from typing import Any, TypedDict
from urllib.parse import parse_qsl, urlencode

import msgspec
from turbohtml import Element

from crawler import urls
from crawler.job.check import check_headers
from crawler.request import MOST_PRIORITY, Plan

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


@dataclass(frozen=True)
class Form:
    """A filled-in form, for `page.follow` or `crawler.fetch`."""

    url: str
    method: str
    fields: list[tuple[str, Any]]
    is_login: bool = False
    multipart: bool = False

    def __repr__(self) -> str:  # without the values, which may be passwords
        return f"<Form {self.method} {self.url} {[name for name, _ in self.fields]}>"


def fill(form: Element, values: Mapping[str, Any], base: str, page_url: str) -> Form:
    """What a browser would send when the first submit button is pressed, or the one that `values` names."""
    buttons = form.select("button:not([type]), button[type=submit i], input[type=submit i]")
    fields: list[tuple[str, Any]] = [(name, value) for name, value in form.form_data() if name not in values]
    if buttons and (name := buttons[0].attr("name")) and not any(each.attr("name") in values for each in buttons):
        fields.append((name, buttons[0].attr("value") or ""))
    fields += [(name, value) for name, value in values.items() if value is not None]
    action = form.attr("action")
    if (url := urls.resolve(action, base) if action else page_url) is None:
        raise ValueError(f"the form's action {action!r} is not an http or https URL")
    method = "POST" if (form.attr("method") or "").lower() == "post" else "GET"
    multipart = (form.attr("enctype") or "").lower() == "multipart/form-data"
    return Form(url, method, fields, bool(form.select_one("input[type=password i]")), multipart)


def planned(target: str | Form, options: Queueing) -> tuple[str, Plan]:
    """The URL and the plan of a request that the user asks for."""
    if unknown := options.keys() - Queueing.__annotations__.keys():
        raise TypeError(f"unknown option {unknown.pop()!r}; the options are {', '.join(Queueing.__annotations__)}")
    url, fields, method = target, options.get("form"), options.get("method", "").upper()
    if method and not (method.isascii() and method.isalpha()):
        raise ValueError(f"{method!r} is not an HTTP method")
    login = multipart = False
    if isinstance(target, Form):
        url, fields, method, login = target.url, target.fields, target.method, target.is_login
        multipart = target.multipart
    assert isinstance(url, str)
    body, headers = b"", dict(options.get("headers", {}))
    check_headers(headers, "headers")
    if fields is not None and method == "GET":
        url = f"{url.partition('?')[0]}?{urlencode(fields, doseq=True)}"
    elif fields is not None:
        body, kind = _multipart(fields) if multipart else (urlencode(fields, doseq=True).encode(), _URLENCODED)
        headers = {"Content-Type": kind, **headers}
    elif "json" in options:
        body, headers = msgspec.json.encode(options["json"]), {"Content-Type": "application/json", **headers}
    sent = dict(fields) if fields is not None else options.get("json")
    method = method or ("POST" if fields is not None or body else "GET")
    return url, Plan(
        chosen=True,
        route=options.get("route"),
        data=msgspec.json.decode(msgspec.json.encode(options["data"])) if "data" in options else None,
        priority=max(-MOST_PRIORITY, min(int(options.get("priority", 0)), MOST_PRIORITY)),
        render=options.get("render", False),
        method=method,
        body=body,
        headers=headers,
        repeatable=options.get("repeatable", method in ("GET", "HEAD")),
        login=login or (isinstance(sent, dict) and any(_PASSWORD.search(str(name)) for name in sent)),
    )


def _multipart(fields: Fields) -> tuple[bytes, str]:
    encoded = urlencode(fields, doseq=True)
    boundary = sha256(encoded.encode()).hexdigest()  # the same for the same fields, so the request is deduplicated
    parts = [
        f'--{boundary}\r\nContent-Disposition: form-data; name="{name.translate(_IN_NAMES)}"\r\n\r\n{value}\r\n'
        for name, value in parse_qsl(encoded, keep_blank_values=True)
    ]
    return "".join([*parts, f"--{boundary}--\r\n"]).encode(), f"multipart/form-data; boundary={boundary}"
