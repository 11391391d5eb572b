"""The options of `follow`, `add` and `fetch`, and the request that they make."""

import re
from collections.abc import Mapping
from typing import Any, TypedDict

import msgspec

from crawler.job.check import check_headers
from crawler.model.request import MOST_PRIORITY, Request
from crawler.pages.forms import Form, entries

Fields = Mapping[str, Any] | list[tuple[str, Any]]
_PASSWORD = re.compile(r"passw|pwd|^pass$", re.IGNORECASE)
_BODIES = ("form", "json", "body")
_SWITCHES = ("repeatable", "render", "redirects", "archive")


class Sending(TypedDict, total=False):
    """How to send a request."""

    method: str  # POST when there is a body, else GET
    form: Fields
    json: Any
    body: bytes | str  # sent as it is, text as UTF-8; name its type in `headers`
    headers: dict[str, str]
    repeatable: bool  # says that a POST does no harm if sent twice, so it may be retried
    render: bool
    redirects: bool  # False makes a redirect the final answer
    archive: bool  # False keeps the answer out of the WARC file


class Queueing(Sending, total=False):
    """How to send a queued request, and what to do with its answer."""

    route: str
    data: Any  # anything that JSON can hold; it comes back as `page.data`
    priority: int  # higher goes first on its host
    key: str | int  # what makes it new on its host, in place of its method, URL and body


def planned(target: str | Form, given: Queueing) -> tuple[str, Request]:
    """The URL and the request that the user asks for. An option of None is one not given.

    Every value is checked here, in the user's own call, because the request is read back from the
    store long after that call has returned.
    """
    options = _checked(given)
    method = options.get("method", "").upper()
    form = target if isinstance(target, Form) else None
    if isinstance(target, str) and "form" in options:
        form = Form(target, method or "POST", entries(options["form"]))
    if form:
        url, body, content_type = form.encoded()
        method = form.method
    else:
        url = str(target)
        body, content_type = _body(options)
        method = method or ("POST" if "json" in options or "body" in options else "GET")
    headers = dict(options.get("headers", {}))
    if content_type and "content-type" not in map(str.lower, headers):
        headers = {"Content-Type": content_type, **headers}
    return url, Request(
        chosen=True,
        route=options.get("route"),
        data=_as_stored(options.get("data")),
        priority=max(-MOST_PRIORITY, min(int(options.get("priority", 0)), MOST_PRIORITY)),
        key=str(options["key"]) if "key" in options else None,
        method=method,
        body=body,
        headers=headers,
        repeatable=options.get("repeatable", method in ("GET", "HEAD")),
        render=options.get("render", False),
        redirects=options.get("redirects", True),
        archive=options.get("archive", True),
        source=form.page_url if form else None,
        login_page=form.login_page if form else None,
        login=_sends_password(form, options.get("json")),
    )


def _checked(given: Queueing) -> dict[str, Any]:
    known = Queueing.__annotations__
    options: dict[str, Any] = {}
    for name, value in given.items():
        if name not in known:
            raise TypeError(f"unknown option {name!r}; the options are {', '.join(known)}")
        if value is not None:
            options[name] = bool(value) if name in _SWITCHES else value
    for name in ("route", "method"):
        if not isinstance(options.get(name, ""), str):
            raise TypeError(f"{name} must be text, not a {type(options[name]).__name__}")
    if not re.fullmatch("[A-Za-z]*", options.get("method", "")):
        raise ValueError(f"{options['method']!r} is not an HTTP method")
    if options.get("key") == "":
        raise ValueError("a request's key cannot be empty")
    if sum(name in options for name in _BODIES) > 1:
        raise TypeError("a request has one body: give form, json or body")
    check_headers(options.get("headers", {}), "headers")
    return options


def _body(options: dict[str, Any]) -> tuple[bytes, str | None]:
    """The body of a request that is no form, and its type where that is known."""
    if "json" in options:
        return msgspec.json.encode(options["json"]), "application/json"
    body = options.get("body", b"")
    if isinstance(body, str):
        return body.encode(), None
    if not isinstance(body, (bytes, bytearray)):
        raise TypeError(f"body is bytes or text; for a {type(body).__name__}, use json= or form=")
    return bytes(body), None


def _as_stored(data: Any) -> Any:
    return None if data is None else msgspec.json.decode(msgspec.json.encode(data))


def _sends_password(form: Form | None, json: Any) -> bool:
    if form and form.login_page:
        return True
    if form:
        return any(_PASSWORD.search(str(name)) for name, _ in form.fields)
    return isinstance(json, dict) and any(_PASSWORD.search(str(name)) for name in json)
