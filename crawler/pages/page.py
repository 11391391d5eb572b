"""What a handler gets: one answer to read, and the records and requests that it gives."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, Unpack

import msgspec
import turbohtml
from multidict import CIMultiDict, CIMultiDictProxy
from propcache.api import cached_property
from turbohtml import Element, XPathString

from crawler.job.model import Markdown
from crawler.model import urls
from crawler.model.record import Record
from crawler.model.request import PLAIN, Request
from crawler.model.response import Response
from crawler.pages import queries
from crawler.pages.fingerprint import fingerprint
from crawler.pages.forms import Form
from crawler.pages.options import Queueing, planned
from crawler.pages.reading import Reading
from crawler.pages.records import Key, encode_record, make_record
from crawler.pages.selectors import selector
from crawler.robots import Policy, page_usage, signals

if TYPE_CHECKING:
    from playwright.async_api import Page as BrowserPage

_PASSWORD_FIELD = "input[type=password i]"


class Tab(Protocol):
    """What a page needs of the browser tab that shows it."""

    @property
    def page(self) -> BrowserPage: ...

    async def read(self) -> tuple[str, str, str]:
        """The URL that it shows, its DOM as HTML, and the document's encoding."""

    def budget(self, seconds: float) -> AbstractAsyncContextManager[asyncio.Timeout]:
        """A time limit that stands still while one of the tab's requests waits for its turn."""


class Followed(NamedTuple):
    """A request that a handler has queued."""

    url: str
    request: Request

    @property
    def route(self) -> str | None:
        return self.request.route

    @property
    def data(self) -> Any:
        return self.request.data

    @property
    def method(self) -> str:
        return self.request.method

    @property
    def headers(self) -> dict[str, str]:
        return self.request.headers

    @property
    def body(self) -> bytes:
        return self.request.body


class Page(Reading):
    """An answer, and how it was reached.

    What a handler emits, counts and follows is committed together, and only if the handler returns.
    """

    def __init__(
        self,
        response: Response,
        request: Request = PLAIN,
        policy: Policy | None = None,
        tokens: Sequence[str] = (),
        depth: int = 0,
        referrer: str | None = None,
        *,
        file_name: Callable[[str], str] = urls.file_name,
        markdown: Markdown | None = None,
    ) -> None:
        super().__init__(response, markdown)
        self.depth = depth
        self.referrer = referrer
        self.redirects: tuple[str, ...] = request.chain  # the URLs that led here, first one first
        self.data: Any = request.data
        self.file: Path | None = None  # where a download was saved
        self.duplicate_of: str | None = None  # an earlier URL with the same content
        self.requests: list[Followed] = []
        self.emitted: list[Record] = []
        self.tab: Tab | None = None
        self._policy = policy
        self._tokens = tokens
        self._file_name = file_name

    @classmethod
    def from_bytes(
        cls,
        body: bytes,
        url: str = "https://example.com/",
        *,
        status: int = 200,
        headers: Mapping[str, str] | Sequence[tuple[str, str]] = (),
        data: Any = None,
    ) -> Page:
        """A page for testing a handler. Afterwards, look at `records` and `requests`."""
        if not isinstance(body, bytes):
            raise TypeError(f"from_bytes takes bytes, not a {type(body).__name__}; see from_string")
        address = urls.typed(url, keep_route=True)
        response = Response(address, status, CIMultiDictProxy(CIMultiDict(headers)), body)
        return cls(response, Request(data=data))

    @classmethod
    def from_string(
        cls,
        text: str,
        url: str = "https://example.com/",
        *,
        status: int = 200,
        content_type: str = "text/html",
        headers: Mapping[str, str] | Sequence[tuple[str, str]] = (),
        data: Any = None,
    ) -> Page:
        """The same as `from_bytes`, for text."""
        given = CIMultiDict(headers)
        media_type = given.get("Content-Type", content_type).partition(";")[0]
        given["Content-Type"] = f"{media_type}; charset=utf-8"
        return cls.from_bytes(text.encode(), url, status=status, headers=given, data=data)

    def __repr__(self) -> str:
        return f"<Page {self.status} {self.url}>"

    @cached_property
    def fingerprint(self) -> int:
        """A hash of the page's own content, whatever its timestamps, tokens and self-links."""
        return fingerprint(self)

    def skim(self) -> None:
        """Read what every crawl needs of the tree, and let go of it. It is built anew if asked for.

        The next page's tree then takes the same memory, which the CPU still has in its cache.
        """
        _ = self._outline, self._sending_encoding, self.fingerprint
        del self.html

    # What the site says of its use

    @cached_property
    def directives(self) -> frozenset[str]:
        """What robots meta tags and X-Robots-Tag tell us, such as "noindex" or "noarchive"."""
        in_headers = self.headers.getall("X-Robots-Tag", ())
        return signals.directives(in_headers, self._outline.metas, self._tokens)

    @cached_property
    def usage(self) -> dict[str, bool]:
        """The uses that the site allows or refuses for this page, such as {"ai-train": False}."""
        return page_usage(self._policy, self.url, self.headers, self._outline.metas)

    # The browser

    @contextmanager
    def shown_in(self, tab: Tab) -> Iterator[None]:
        """Inside the block, `browser` and `snapshot` use this tab."""
        self.tab = tab
        try:
            yield
        finally:
            self.tab = None

    @property
    def browser(self) -> BrowserPage:
        """Playwright's page, while the handler of a rendered page runs."""
        return self._open_tab().page

    async def snapshot(self) -> None:
        """Read the browser's DOM again, after waiting, scrolling or clicking."""
        shown, markup, encoding = await self._open_tab().read()
        url = urls.resolve(shown, self.url) or urls.without_route(self.url)
        if urls.route_of(self.url):
            url += urls.route_of(shown)
        usage = self.usage  # as it was served, and for the URL that robots.txt was asked about
        self._take_built(url, markup, encoding)
        self.usage = usage

    def _open_tab(self) -> Tab:
        if self.tab is None:
            raise RuntimeError(
                "this page is not open in a browser; give its route or request render=True"
            )
        return self.tab

    # Results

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
        """Queue a URL, an element's link, a form, or the link of each match of `select`.

        None queues nothing, and neither does a link that is not http or https.
        """
        if isinstance(target, Form):
            self.requests.append(Followed(*planned(target, options)))
            target = None
        for link in [self._url_of(target), *self._selected_urls(select)]:
            if link is None:
                continue
            url = urls.without_route(link)
            if self.tab or options.get("render"):
                url += urls.route_of(link)
            url, request = planned(url, options)
            if request.login or options.get("form") is not None:
                request = msgspec.structs.replace(request, source=self.url)
            if request.login and self.is_html and self.css(_PASSWORD_FIELD):
                request = msgspec.structs.replace(request, login_page=self.url)
            self.requests.append(Followed(url, request))

    def download(self, target: str | Element | None, *, data: Any = None) -> str | None:
        """Queue a file, from any host, for the files folder. Gives the name that it will have.

        If the download fails, the error hook gets `data`.
        """
        link = self._url_of(target)
        if link is None:
            return None
        url = urls.without_route(link)
        plain = msgspec.json.decode(encode_record(data))
        request = Request(kind="file", chosen=True, data=plain, source=self.url)
        self.requests.append(Followed(url, request))
        return self._file_name(url)

    def form(
        self,
        values: Mapping[str, Any] | None = None,
        *,
        select: str | None = None,
        click: str | bool = True,
    ) -> Form:
        """The page's form as a browser would send it, with `values` entered.

        Without `select`, it is the form that has most of those names. `click` is a CSS selector
        for the button to press, or False for none. Raises LookupError if there is no such form.
        """
        from crawler.pages import filling

        values = values or {}
        if self._has_xml_syntax:
            document = self.html
        else:  # once more, to learn where each tag stands in the source
            document = turbohtml.parse(self.text, allow_declarative_shadow_roots=False)
        owned = filling.controls_by_form(document, self.text)
        selected = queries.css(select).below(document) if select else None
        form = filling.choose_form(owned, set(values), selected)
        if form is None:
            which = f" that matches {select!r}" if select else ""
            raise LookupError(f"{self.url} has no form{which}")
        return filling.fill(
            form, owned[form], values, click, self.url, self._sending_encoding, self._target
        )

    @property
    def records(self) -> list[dict[str, Any]]:
        """What has been emitted."""
        return [msgspec.json.decode(record.body) for record in self.emitted]

    @property
    def followed(self) -> list[str]:
        """The URLs of `requests`."""
        return [url for url, _ in self.requests]

    def _selected_urls(self, query: str | None) -> list[str | None]:
        if not query:
            return []
        chosen = selector(query)
        if chosen.takes_attribute:
            return [self._url_of(value) for value in chosen.values(self.html, self)]
        return [self._url_of(match) for match in chosen.matches(self.html)]

    def _url_of(self, target: object) -> str | None:
        if isinstance(target, Element):
            # RSS has a link's URL as its text.
            text = target.text.strip() if self.is_xml else None
            reference = target.attr("href") or target.attr("src") or text
            return self.absolute(reference, target) if reference else None
        if isinstance(target, XPathString):
            return self.absolute(target, target.getparent())
        if isinstance(target, str):
            return self.absolute(target)
        if target is None:
            return None
        hint = "; call .get() on it" if type(target).__module__.startswith("parsel") else ""
        raise TypeError(f"a link is a URL or an element, not a {type(target).__name__}{hint}")
