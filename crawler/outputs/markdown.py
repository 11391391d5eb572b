"""A page as a Markdown file: what the file holds, and what it may be called."""

import re
import unicodedata
from collections.abc import Callable
from hashlib import sha256
from typing import TYPE_CHECKING
from urllib.parse import unquote

import msgspec

from crawler.model import urls
from crawler.model.record import Record
from crawler.pages.stamps import less_stamps
from crawler.support.text import printable

if TYPE_CHECKING:
    from crawler.pages.page import Page

_LONGEST_STEM = 120  # bytes
_END = 350  # characters at the end of a page, where it may say when it was made
_PAGE_SUFFIX = re.compile(r"\.(x?html?|php|aspx?|jsp|md)$", re.IGNORECASE)
_URL_WITH_QUERY = re.compile(r"https?://[^\s)>?]{1,2000}\?[^\s)>]*")
_RESERVED = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)(\.|$)", re.IGNORECASE)  # on Windows


class Document(msgspec.Struct):
    """A page as the store keeps it for the Markdown folder."""

    url: str
    title: str
    markdown: str

    def as_file(self) -> bytes:
        """With the URL and the title as YAML front matter, in which a JSON string is valid."""
        url = msgspec.json.encode(self.url).decode()
        title = msgspec.json.encode(self.title).decode()
        return f"---\nurl: {url}\ntitle: {title}\n---\n\n{self.markdown}\n".encode()

    def file_names(self, home: str | None) -> list[str]:
        """The names that its file may have, best first. That of the host `home` is left out."""
        path, _, query = urls.target_of(self.url).replace("#", "?").partition("?")
        parts = _PAGE_SUFFIX.sub("", path).strip("/").split("/")
        if parts == [""]:
            parts = ["index"]
        if urls.host_of(self.url) != home:
            parts.insert(0, urls.host_of(self.url))
        words = "_".join(filter(None, map(_plain, [*parts, query]))) or "page"
        stem = words.encode()[:_LONGEST_STEM].decode(errors="ignore")
        if _RESERVED.match(stem):
            stem = f"_{stem}"
        marked = [f"{stem}-{_hash(text)[:8]}.md" for text in (self.url, self.url + self.markdown)]
        return [f"{stem}.md", *marked] if words in stem else marked


def document_of(page: "Page", hide: Callable[[str], str]) -> Record | None:
    """What the Markdown folder keeps of a page, or None if it may not be indexed.

    Its key is its content, so pages that read the same share one file. That file goes to a page
    which names another as canonical only if no better one turns up.
    """
    if "noindex" in page.directives:
        return None
    title = printable(" ".join((page.title or "").split()))
    markdown = _URL_WITH_QUERY.sub(lambda url: hide(url[0]), page.markdown.strip())
    document = Document(hide(page.url), title, markdown)
    content = document.markdown.replace(f"{page.url}#", "#")
    content = content[:-_END] + less_stamps(content[-_END:])
    return Record(
        msgspec.json.encode(document).decode(),
        key=_hash(f"{title}\n{content}"),
        stand_in=page.canonical not in (None, page.url),
    )


def _plain(text: str) -> str:
    text = unicodedata.normalize("NFC", unquote(text))
    kept = (letter if letter in "._" or _is_wordy(letter) else "-" for letter in text)
    return re.sub("-+", "-", "".join(kept)).strip("-.")


def _is_wordy(letter: str) -> bool:
    return unicodedata.category(letter)[0] in "LMN"  # letters, their marks, and numbers


def _hash(text: str) -> str:
    return sha256(text.encode()).hexdigest()[:32]
