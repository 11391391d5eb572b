"""What a handler gets: one answer, read only as far as it is asked, and the records and requests that it gives."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

import msgspec
import turbohtml
from multidict import CIMultiDict, CIMultiDictProxy
from propcache.api import cached_property
from turbohtml import Document, Element

from crawler.model import urls
from crawler.model.record import Record
from crawler.model.request import PLAIN, Request
from crawler.model.response import HTML_TYPES, Response
from crawler.pages import links
from crawler.pages.forms import PASSWORD_FIELD, Form, fill
from crawler.pages.markdown import main_markdown
from crawler.pages.options import Queueing, planned
from crawler.pages.records import Key, encode_record, make_record
from crawler.pages.selectors import Value, selector
from crawler.robots import Policy, signals

if TYPE_CHECKING:
    from playwright.async_api import Page as BrowserPage

    from crawler.render.tab import Tab


__all__ = ["Page", "encode_record"]

_LONGEST_MOVE = 60  # seconds. A later refresh is a time-out or a slide show, not a move


class Page:
    def __init__(
        self,
        response: Response,
        request: Request = PLAIN,
        policy: Policy | None = None,
        tokens: Sequence[str] = (),
        depth: int = 0,
        referrer: str | None = None,
    ) -> None:
        self.url: str = response.url
        self.status: int = response.status
        self.headers: CIMultiDictProxy[str] = response.headers
        self.content_type: str = response.media_type
        self.body: bytes = response.body
        self.depth = depth
        self.referrer = referrer
        self.redirects: tuple[str, ...] = request.chain  # the URLs that led here, first one first
        self.data: Any = request.data
        self.file: Path | None = None  # where a download was saved
        self.requests: list[tuple[str, Request]] = []
        self.emitted: list[Record] = []
        self.counts: dict[str, int] = {}
        self.duplicate_of: str | None = None  # an earlier URL with the same content
        self._charset = response.charset
        self._policy, self._tokens = policy, tokens
        self.tab: Tab | None = None

    @classmethod
    def from_string(
        cls,
        text: str,
        url: str = "https://example.com/",
        *,
        status: int = 200,
        content_type: str = "text/html",
        data: Any = None,
    ) -> Page:
        """A page for testing a handler. Afterwards, look at `records` and `followed`."""
        headers = CIMultiDictProxy(CIMultiDict({"Content-Type": f"{content_type}; charset=utf-8"}))
        return cls(Response(urls.typed(url), status, headers, text.encode()), Request(data=data))

    def __repr__(self) -> str:
        return f"<Page {self.status} {self.url}>"

    # Reading

    @cached_property
    def is_xml(self) -> bool:
        """Whether it is a feed or other XML. XHTML counts as HTML."""
        return self.content_type.endswith(("/xml", "+xml")) and not self.is_html

    @cached_property
    def is_html(self) -> bool:
        if not self.content_type:
            return self.body[:512].lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"<")
        return self.content_type in HTML_TYPES

    @cached_property
    def html(self) -> Document:
        with suppress(LookupError):  # like a browser, ignore a charset that does not exist
            return turbohtml.parse(self.body, encoding=self._charset, positions=False)
        return turbohtml.parse(self.body, positions=False)

    @cached_property
    def text(self) -> str:
        """The body, decoded as a browser would."""
        import turbohtml.detect  # noqa: F401  (registers the browsers' codecs)

        return self.body.decode(f"whatwg-{self.html.encoding}", "replace").removeprefix("\ufeff")

    def json(self) -> Any:
        return msgspec.json.decode(
            self.text if self._charset else self.body.removeprefix(b"\xef\xbb\xbf")
        )

    @cached_property
    def _outline(self) -> links.Outline:
        return links.outline(self.html) if self.is_html else links.Outline()

    @property
    def title(self) -> str | None:
        return self._outline.title

    @cached_property
    def base_url(self) -> str:
        base = self._outline.base
        return (base and urls.resolve(base, self.url)) or self.url

    @cached_property
    def canonical(self) -> str | None:
        """The URL that the page calls its own, in <link rel=canonical> or the Link header."""
        tag = self.html.select_one("head link[rel~=canonical i][href]") if self.is_html else None
        if tag:
            return self._url_of(tag.attr("href"))
        named = links.in_link_headers(self.headers.getall("Link", ()), "canonical")
        return urls.resolve(named[0], self.url) if named else None

    @cached_property
    def _refresh(self) -> tuple[float, str] | None:
        for content in (self.headers.get("Refresh"), self._outline.refresh):
            refresh = links.read_refresh(content) if content else None
            if refresh:
                return refresh
        return None

    @property
    def moves_to(self) -> str | None:
        """Where a Refresh header or a meta refresh soon sends the reader, if elsewhere."""
        if self._refresh is None or self._refresh[0] >= _LONGEST_MOVE:
            return None
        target = self._url_of(self._refresh[1])
        return None if target == self.url else target

    @cached_property
    def _written(self) -> list[str]:
        written = links.anchors(self.html, self._outline.areas) if self.is_html else []
        written += self._outline.references
        if self._refresh:
            written.append(self._refresh[1])
        return written

    def _as_sent(self, written: list[str]) -> list[str]:
        distinct = list(dict.fromkeys(written))
        if "".join(distinct).isascii():
            return distinct
        return [links.query_in(links.sending_encoding(self.html), each) for each in distinct]

    @property
    def references(self) -> list[str]:
        """The page's distinct links, as written."""
        return self._as_sent(self._written)

    @property
    def nofollow(self) -> frozenset[str]:
        """Those of `references` that say rel=nofollow wherever they stand on the page."""
        if not self.is_html:
            return frozenset()
        marked = links.only_nofollow(self.html, self._outline.areas, self._written)
        return frozenset(marked and self._as_sent(marked))

    @property
    def embedded(self) -> list[str]:
        """The page's images, video and sound, as written."""
        return self._as_sent(links.embedded(self.html)) if self.is_html else []

    @cached_property
    def links(self) -> list[str]:
        """The page's distinct http(s) links, absolute."""
        return list(
            dict.fromkeys(
                filter(None, (urls.resolve(each, self.base_url) for each in self.references))
            )
        )

    def css(self, query: str) -> list[Element]:
        return self.html.select(query)

    def xpath(self, query: str) -> Any:
        return self.html.xpath(query)

    def get(self, query: str, within: Element | None = None) -> Any:
        """The first value of a selector such as "h1", "img::attr(src)" or "//a/@href", or None."""
        return next(
            iter(selector(query).values(within or self.html, self.base_url, first=True)), None
        )

    def get_all(self, query: str, within: Element | None = None) -> list[Value]:
        return selector(query).values(within or self.html, self.base_url)

    @cached_property
    def markdown(self) -> str:
        """The main content, without menus and footers."""
        return main_markdown(self.html, self.base_url)

    @cached_property
    def json_ld(self) -> list[Any]:
        return self.html.json_ld()

    @cached_property
    def directives(self) -> frozenset[str]:
        """What robots meta tags and X-Robots-Tag tell us, such as "noindex" or "noarchive"."""
        return signals.directives(
            self.headers.getall("X-Robots-Tag", ()), self._outline.metas, self._tokens
        )

    @cached_property
    def usage(self) -> dict[str, bool]:
        """The uses that the site allows or refuses for this page, such as {"ai-train": False}."""
        headers = [
            *self.headers.getall("Content-Signal", ()),
            *self.headers.getall("Content-Usage", ()),
        ]
        return signals.usage(self._policy.usage(self.url) if self._policy else {}, headers)

    # The browser

    @property
    def browser(self) -> BrowserPage:
        """Playwright's page, while the handler of a rendered page runs."""
        if self.tab is None:
            raise RuntimeError(
                "this page is not open in a browser; give its route or request render=True"
            )
        return self.tab.page

    async def snapshot(self) -> None:
        """Read the browser's DOM again, after waiting, scrolling or clicking."""
        self.body, self._charset = (await self.browser.content()).encode(errors="replace"), "utf-8"
        usage = self.usage
        for name, member in vars(Page).items():
            if isinstance(member, cached_property):
                vars(self).pop(name, None)
        self.usage = usage
        self.url = urls.resolve(self.browser.url, self.url) or self.url

    # Results. They are committed together, and only if the handler returns.

    def emit(self, record: object, *, key: Key | None = None) -> None:
        """Give a record: a dict, a dataclass, or a msgspec or pydantic model.

        The job keeps one record for each `key`, whichever pages give it.
        """
        self.emitted.append(make_record(record, key))

    def count(self, name: str, n: int = 1) -> None:
        """Add to a counter in the summary."""
        if not isinstance(name, str) or not name or not name.isprintable():
            raise ValueError(f"a counter's name is one line of text, not {name!r}")
        if not isinstance(n, int):
            raise TypeError(f"a counter takes whole numbers, not {n!r}")
        self.counts[name] = self.counts.get(name, 0) + n

    def follow(
        self,
        target: str | Element | Form | None = None,
        *,
        select: str | None = None,
        **options: Unpack[Queueing],
    ) -> None:
        """Queue a URL, an element's link, a form, or the link of each match of `select`. None queues nothing."""
        found = selector(select).matches(self.html) if select else []
        for each in [target, *found]:
            if isinstance(each, Form):
                self.requests.append(planned(each, options))
            elif url := self._url_of(each):
                url, request = planned(url, options)
                if request.login and self.is_html and self.css(PASSWORD_FIELD):
                    request = msgspec.structs.replace(request, login_page=self.url)
                self.requests.append((url, request))

    def download(self, target: str | Element | None) -> str | None:
        """Queue a file, from any host, for the files folder. Gives the name that it will have there."""
        if url := self._url_of(target):
            self.requests.append((url, Request(kind="file", chosen=True)))
        return url and urls.file_name(url)

    def form(self, values: Mapping[str, Any] | None = None, *, select: str | None = None) -> Form:
        """The page's form with its hidden fields and `values`. Without `select`, the one that has most of those."""
        values = values or {}
        forms = [form for each in self.css(select or "form") if (form := each.closest("form"))]
        if not forms:
            raise LookupError(
                f"{self.url} has no form" + (f" that matches {select!r}" if select else "")
            )
        best = max(
            forms,
            key=lambda form: len(
                values.keys() & {each.attr("name") for each in form.select("[name]")}
            ),
        )
        return fill(best, values, self.base_url, self.url, links.sending_encoding(self.html))

    @property
    def records(self) -> list[dict[str, Any]]:
        return [msgspec.json.decode(record.body) for record in self.emitted]

    @property
    def followed(self) -> list[str]:
        return [url for url, _ in self.requests]

    def _url_of(self, target: object) -> str | None:
        if isinstance(target, Element):
            target = target.attr("href") or target.attr("src")
        if target is not None and not isinstance(target, str):
            raise TypeError(f"a link is a URL or an element, not a {type(target).__name__}")
        return None if target is None else urls.resolve(target, self.base_url)
