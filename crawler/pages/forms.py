"""A page's own form, filled in."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from turbohtml import Element

from crawler.model import urls

PASSWORD_FIELD = "input[type=password i]"


@dataclass(frozen=True)
class Form:
    """A filled-in form, for `page.follow` or `crawler.fetch`."""

    url: str
    method: str
    fields: list[tuple[str, Any]]
    login_page: str | None = None  # the page that shows it, if it asks for a password
    multipart: bool = False
    encoding: str = "utf-8"

    def __repr__(self) -> str:  # without the values, which may be passwords
        return f"<Form {self.method} {self.url} {[name for name, _ in self.fields]}>"


def fill(form: Element, values: Mapping[str, Any], base: str, page_url: str, encoding: str) -> Form:
    """What a browser would send when the first submit button is pressed, or the one that `values` names."""
    buttons = form.select("button:not([type]), button[type=submit i], input[type=submit i]")
    pressed = next(
        (each for each in buttons if each.attr("name") in values), buttons[0] if buttons else form
    )
    fields: list[tuple[str, Any]] = [
        (name, value) for name, value in form.form_data() if name not in values
    ]
    if buttons and (name := pressed.attr("name")) and name not in values:
        fields.append((name, pressed.attr("value") or ""))
    fields += [(name, value) for name, value in values.items() if value is not None]
    action, method, kind = (
        pressed.attr(f"form{n}") or form.attr(n) or "" for n in ("action", "method", "enctype")
    )
    if (url := urls.resolve(action, base) if action else page_url) is None:
        raise ValueError(f"the form's action {action!r} is not an http or https URL")
    if "utf-8" in (form.attr("accept-charset") or "").lower():
        encoding = "utf-8"
    login_page = page_url if form.select_one(PASSWORD_FIELD) else None
    method = "POST" if method.lower() == "post" else "GET"
    return Form(url, method, fields, login_page, kind.lower() == "multipart/form-data", encoding)
