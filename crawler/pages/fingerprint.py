"""A page's own content, as one number.

Two answers have the same fingerprint if a reader would call them the same page. Menus, footers,
scripts, hidden fields, the time of making and tokens do not count. Any other word, figure or
picture does. It tells a copy from an original, and a change from a page that was only made again.

Where in doubt, a difference counts: to take a copy for a page costs little, and the reverse loses
a page. Every page of a crawl passes through here, so measure what you add.
"""

from __future__ import annotations

import re
from collections import Counter
from functools import lru_cache
from typing import TYPE_CHECKING
from urllib.parse import unquote

from turbohtml import Element
from xxhash import xxh3_64_digest

from crawler.model import urls
from crawler.pages.own_content import TOKEN_PARAMETER, OwnContent
from crawler.pages.stamps import less_stamps, less_timings

if TYPE_CHECKING:
    from crawler.pages.page import Page

# In characters. Stamps are looked for only where they are put: at a text's start and at its end.
_START = 150
_END = 350
_SHORT = _START + _END
_BARE = 40  # with less text than this outside its links, a page is known by where those lead
_BRIEF = 2000  # a page with less text than this may be only the cover of a file or a form

_PREVIEW = 'meta:is([property="og:title"], [property="og:image"], [name=description])'

_MIXED_VALUE = re.compile(r"=(?=[^&]*\d)(?=[^&]*[a-zA-Z])[^&]{8,}")
_NUMBER = re.compile(r"=\d{1,6}\b")
# The ends of a text are often its site's template, and so the same on page after page.
_less_stamps_again = lru_cache(maxsize=256)(less_stamps)


def fingerprint(page: Page) -> int:
    """A signed 64-bit hash of the page's own content. Other types count byte for byte."""
    if page.is_html:
        content = _content(page).encode("utf-16-le", "replace")  # twice as fast as UTF-8
    else:
        content = less_timings(page.body) if page.content_type.endswith("json") else page.body
    return int.from_bytes(xxh3_64_digest(content), signed=True)


def own_lines(page: Page) -> list[str]:
    """What an HTML page says by itself: its title, its text outside links, its pictures."""
    with OwnContent(page.html) as content:
        if len(content.root.text.strip()) <= _BRIEF:
            content.note_enclosures()
        content.take_links()
        texts = list(content.root.stripped_strings)
    tidied = {text: " ".join(text.split()) for text in set(texts)}
    lines = list(map(tidied.__getitem__, texts))
    title = page.title or ""
    if lines[:1] != [title] or content.root is not page.html:
        lines.insert(0, title)
    text = _less_stamps_at_ends("\n".join(lines))
    return "\n".join([text, *content.facts, *content.sources]).split("\n")


def link_lines(page: Page) -> list[str]:
    """The labels of those links that are a page's own words: its heading, and links off its host.

    The labels of other links are the names of other pages.
    """
    host = urls.host_of(page.url)
    with OwnContent(page.html) as content:
        anchors = content.root.iter_elements(("a",))
        own = [each for each in anchors if _is_heading(each) or _leaves_host(each, host)]
        return [less_stamps(" ".join(each.text.split())) for each in own]


def _is_heading(anchor: Element) -> bool:
    return bool(anchor.closest("h1") or anchor.select_one("h1"))


def _leaves_host(anchor: Element, host: str) -> bool:
    _, slashes, rest = (anchor.attr("href") or "").partition("?")[0].partition("//")
    return bool(slashes) and host not in rest.partition("/")[0].lower()


def _content(page: Page) -> str:
    with OwnContent(page.html) as content:
        text = content.root.text.strip()
        if len(text) <= _BRIEF:
            content.note_enclosures()
        if len(text) <= _SHORT:
            text = _read_closely(page, content)
        else:
            text = _less_stamps_at_ends(text, page.url)
    title = "" if content.root is page.html else less_stamps(page.title or "")
    said = [title, text, *content.facts, *content.sources]
    if not page.title:  # it may be the shell of an app, which says only here what it will show
        said += [meta.attr("content") or "" for meta in page.html.select(_PREVIEW)]
    return "\n".join(said)


def _less_stamps_at_ends(text: str, own_url: str = "") -> str:
    if len(text) <= _SHORT:
        return less_stamps(text)
    end = text[-_END:].replace(own_url, "")
    return "".join([_less_stamps_again(text[:_START]), text[_START:-_END], _less_stamps_again(end)])


def _read_closely(page: Page, content: OwnContent) -> str:
    """A space parts the runs of text, so that the cells 1 and 23 differ from 12 and 3."""
    strings = list(content.root.stripped_strings)
    anchors = list(content.root.iter_elements(("a",)))
    labels = [anchor.text.strip() for anchor in anchors]
    own_length = sum(map(len, strings)) - sum(map(len, labels))
    own_length -= sum(len(each.text) for each in content.root.iter_elements(("noscript",)))
    if content.root is page.html:
        own_length -= len(page.title or "")
    if own_addresses := {page.url, urls.target_of(page.url)}.intersection(labels):
        strings = [string for string in strings if string not in own_addresses]
    said = [less_stamps(" ".join(" ".join(strings).split()))]
    is_bare = own_length < _BARE
    if is_bare or len(set(labels)) < len(labels):
        # Links that all say "more" differ only in where they lead.
        times = Counter(labels)
        pairs = zip(anchors, labels, strict=True)
        mute = [anchor for anchor, label in pairs if is_bare or times[label] > 1]
        references = [anchor.attr("href") or "" for anchor in mute]
        said += [_less_tokens(each) for each in references if _leads_away(each, page)]
    if is_bare:
        said += [script.text for script in content.data]
        said.append(page.moves_to or "")
    return "\n".join(said)


def _turns_the_page(query: str, own_query: str) -> bool:
    """Whether it is the like of page=4 on the page with page=3."""
    return query != own_query and _NUMBER.sub("=", query) == _NUMBER.sub("=", own_query)


def _less_tokens(reference: str) -> str:
    """A value that mixes letters and digits may be a session, whatever its name."""
    return _MIXED_VALUE.sub("", TOKEN_PARAMETER.sub("", reference))


def _leads_away(reference: str, page: Page) -> bool:
    """Whether a link is to something other than the page itself, or an action upon it."""
    if reference == "/":
        return True
    path, _, own_query = urls.target_of(page.url).partition("?")
    address, _, query = reference.partition("#")[0].partition("?")
    if address in ("", path, urls.origin_of(page.url) + path):
        return _turns_the_page(query, own_query)
    return path == "/" or f"={path}" not in unquote(query)
