"""What a page brought: content of its own, or nothing that earlier pages had not."""

import os
from functools import partial
from typing import NamedTuple

from crawler.model import urls
from crawler.pages.fingerprint import link_lines, own_lines
from crawler.pages.page import Page
from crawler.pages.stamps import less_stamps
from crawler.thrift.learning import Learned
from crawler.thrift.reading import checksum, has_own_date, less_echoes, wording, words_of
from crawler.thrift.scores import Finding, Glimpse, Place

_MISSING = (400, 404, 405, 410)  # other errors tell of the server's state, and not of the URL
_DATA_TYPES = ("json", "xml", "calendar", "csv")
_MOST_BLANK = 1000  # pages that pay by their links alone
_MANY_LINKS = 5
# In characters: much new text; and so much, in lines as long as a sentence, that no doubt is left.
_MUCH_TEXT = 200
_PLENTY = 600
_SENTENCE = 80
_MOST_LINES = 3000
_HUGE = 1_000_000  # bytes, beyond which a page is not read
_SMALL_FILE = 20_000  # bytes
# After this many pages of a pattern had much new text, one in _SPOT_CHECK is enough to read.
_TRUSTED = 3
_SPOT_CHECK = 128
BROAD = 200  # hosts with pages that are not files
_DEEPEST_FILE = 12  # links from a seed; deeper than that, a script may be posing as files
_GENERATION = 60_000
_MOST_LINKS = 300  # of a page, that are looked at
_MOST_LISTED = 10


class _Reading(NamedTuple):
    """How an HTML page stands to the earlier ones."""

    is_new: bool  # as a whole
    has_new_line: bool
    is_rich: bool  # in new text
    has_new_wording: bool  # some line is new in more than its figures
    is_reworded: bool  # it differs from the last of its pattern in more than figures
    newly_listed: int  # real pages that it links to, and the last of its pattern did not
    has_own_date: bool = False  # in a new line, and not from its URL

    @property
    def is_listing(self) -> bool:
        return self.newly_listed > 1


_AN_ARTICLE = _Reading(
    is_new=True,
    has_new_line=True,
    is_rich=True,
    has_new_wording=True,
    is_reworded=True,
    newly_listed=0,
)


class Seen:
    """Hashes of what pages have lately shown, for all hosts. To forget one only costs requests."""

    def __init__(self) -> None:
        self._new: set[int] = set()
        self._old: set[int] = set()

    def add(self, host: str, thing: object) -> bool:
        """Remember a thing. True if it is new."""
        key = hash((host, thing))
        if key in self._new:
            return False
        if len(self._new) >= _GENERATION:
            self._old = self._new
            self._new = set()
        self._new.add(key)
        return key not in self._old


def is_file(page: Page) -> bool:
    """Whether the answer looks like a file on a disk. There is an end to those."""
    headers = page.headers
    modified = headers.get("Last-Modified")
    if not modified or "?" in page.url:
        return False
    if page.depth > _DEEPEST_FILE and not _is_tagged_as_a_file(page):
        return False
    return modified != headers.get("Date") and "private" not in headers.get("Cache-Control", "")


def _is_tagged_as_a_file(page: Page) -> bool:
    """nginx and Apache make a file's ETag of its time and its size, in hexadecimal."""
    parts = page.headers.get("ETag", "").removeprefix("W/").strip('"').split("-")
    return f"{len(page.body):x}" in parts


def of_redirect(url: str, place: Place) -> Finding:
    """A redirect pays only later, if its target does."""
    return Finding.UNCLEAR if _is_plain_link(url, place) else Finding.REDIRECT


def _is_plain_link(url: str, place: Place) -> bool:
    """Whether someone wrote it. That one such link has moved or broken says nothing of the next."""
    return place.vouched and not place.derived and "?" not in url


class Examiner:
    """Compares each page with what its host has shown lately."""

    def __init__(self) -> None:
        self._seen = Seen()
        self._name = int.from_bytes(os.urandom(3))
        self._first_hosts: set[str] = set()

    @property
    def _is_broad(self) -> bool:
        return len(self._first_hosts) >= BROAD

    def unmet(self, host: str, things: list[str]) -> list[str]:
        """Those of a page's records or links that no page has lately given."""
        return [thing for thing in things if self._seen.add(host, ("given", thing))]

    def examine(self, page: Page, learned: Learned, place: Place, new_links: int) -> Finding:
        """What a final answer brought, given how many links it is the first to have."""
        host = urls.host_of(page.url)
        if not 200 <= page.status < 300:
            is_evidence = page.status in _MISSING and not _is_plain_link(page.url, place)
            return Finding.MISSING if is_evidence else Finding.UNCLEAR
        if is_file(page):
            if not page.duplicate_of:
                return Finding.CONTENT
            # A mirrored folder has an end. One file that answers for every path has none.
            is_repeat = not self._seen.add(host, ("copy", page.duplicate_of, page.depth // 2))
            return Finding.COPY if is_repeat and not place.vouched else Finding.UNCLEAR
        if not self._is_broad:
            self._first_hosts.add(host)
        noindex = "noindex" in page.directives
        if not noindex:
            learned.note_indexed()
        noindex = noindex and learned.indexed
        if not page.is_html and _is_other_format(page, place):
            return Finding.OTHER_FORMAT
        may_be_blank = not noindex and (page.duplicate_of or not learned.has_real_pages)
        is_small = page.is_html and len(page.body) < _SMALL_FILE
        lines = own_lines(page) if may_be_blank and is_small else []
        is_blank = lines and not any(lines[1:])  # it says nothing but its title and its links
        if is_blank and (finding := _of_blank_page(page, learned, place)):
            return finding
        if page.duplicate_of:
            return Finding.NOINDEX if noindex else Finding.COPY
        if not page.is_html:
            return Finding.NOINDEX if noindex else self._examine_other(host, page, place)
        must_read = learned.wary or noindex or not _needs_no_reading(place, self._is_broad)
        learned.note_need_to_read(must_read)
        if not must_read:
            return Finding.CONTENT
        is_after_restart = place.pattern.glimpse.reader not in (0, self._name)
        reading = _AN_ARTICLE
        if len(page.body) <= _HUGE:
            reading = self._read(page, lines or own_lines(page), learned, place, noindex)
        if is_after_restart and not reading.is_reworded:
            return Finding.UNCLEAR  # all its lines look new, and none may be
        if not noindex:
            finding = _of_indexed_page(page.url, reading, place, new_links)
            if finding is Finding.NOTHING_NEW and self._says_more_in_links(host, page, place):
                return Finding.CONTENT
            return finding
        if reading.is_listing:
            return Finding.LISTING
        return Finding.NOINDEX_TEXT if reading.has_new_wording else Finding.NOINDEX

    def _says_more_in_links(self, host: str, page: Page, place: Place) -> bool:
        """All that a bookmark or a page of a directory has to say may be in its links."""
        cut = less_echoes(link_lines(page), page.url, place)
        new = [each for each in wording(cut.values()) if self._seen.add(host, ("label", each))]
        # The first page to be asked shows the links of the site's template, which are no news.
        is_first = self._seen.add(host, ("labels of", place.name))
        return bool(new) and not is_first

    def _examine_other(self, host: str, page: Page, place: Place) -> Finding:
        is_text = page.content_type.endswith(_DATA_TYPES) or page.content_type.startswith("text/")
        if place.vouched or not is_text or not 0 < len(page.body) < _SMALL_FILE:
            return Finding.CONTENT
        written = less_stamps(page.body.decode("latin-1")).split("\n")
        cut = less_echoes(written, page.url, place)
        is_new = self._seen.add(host, checksum(cut[line] for line in written))
        return Finding.CONTENT if is_new else Finding.NOTHING_NEW

    def _read(
        self, page: Page, written: list[str], learned: Learned, place: Place, noindex: bool
    ) -> _Reading:
        # What a noindex page shows must not make a real page with the same text look old.
        host = urls.host_of(page.url)
        is_new = partial(self._seen.add, f"{host} noindex" if noindex else host)

        distinct = dict.fromkeys(written)
        if len(distinct) > _MOST_LINES:
            return _AN_ARTICLE  # too long to compare, so it has the benefit of the doubt
        unmet = [line for line in distinct if is_new(("as written", line))]
        prose = [line for line in unmet if len(line) > _SENTENCE]
        if sum(map(len, prose)) > _PLENTY and not noindex:
            learned.note_glimpse(place, Glimpse(self._name), is_rich=True)
            return _AN_ARTICLE

        # The 5 in "Open 9 to 5" looks like an echo at /day/5. So the page is read in two ways:
        # with every line cut, and with those that other pages had left whole.
        all_cut = less_echoes(distinct, page.url, place)
        met = distinct.keys() - unmet
        some_cut = all_cut | {line: " ".join(words_of(line)) for line in met}
        new_lines = [all_cut[line] for line in unmet if all_cut[line] and is_new(all_cut[line])]
        gist = checksum(map(all_cut.__getitem__, written))
        gists = {gist}
        if some_cut != all_cut:
            gists.add(checksum(map(some_cut.__getitem__, written)))
        new_gists = set(filter(is_new, gists))
        new_wording = [each for each in wording(new_lines) if is_new(("wording", each))]
        is_rich = sum(map(len, new_lines)) >= _MUCH_TEXT

        own = [url for url in page.links[:_MOST_LINKS] if urls.host_of(url) == host]
        real = [checksum([url]) for url in own if learned.is_real_and_unlike(url, place)]
        listed = frozenset(sorted(real)[:_MOST_LISTED])
        last = place.pattern.glimpse
        this = Glimpse(self._name, gist, checksum(sorted(wording(some_cut.values()))), listed)
        learned.note_glimpse(place, this, is_rich)
        return _Reading(
            is_new=new_gists == gists and this.gist != last.gist,
            has_new_line=bool(new_lines),
            is_rich=is_rich,
            has_new_wording=bool(new_wording),
            is_reworded=this.wording != last.wording,
            newly_listed=len(listed - last.listed),
            has_own_date=has_own_date(unmet, page.url),
        )


def _needs_no_reading(place: Place, is_broad: bool) -> bool:
    """Reading costs more than fetching. So where all has paid, there are only spot checks."""
    pattern = place.pattern
    if pattern.fetched % _SPOT_CHECK == 0:
        return False
    if pattern.rich >= _TRUSTED:
        return True
    # With less text to go by, a late check can waste requests. Only a broad crawl, which is short
    # of CPU, takes that risk. It checks each time that the pattern's pages have doubled.
    has_always_paid = pattern.is_proven and pattern.real >= pattern.fetched
    has_doubled = pattern.fetched.bit_count() == 1
    return is_broad and has_always_paid and "?" not in place.name and not has_doubled


def _of_blank_page(page: Page, learned: Learned, place: Place) -> Finding | None:
    """On a site that has shown no text at all, its lack proves nothing. None if it may."""
    if page.duplicate_of and not page.references:
        is_excused = not learned.has_real_pages or (place.vouched and not place.derived)
        return Finding.UNCLEAR if is_excused else None
    if page.duplicate_of or learned.has_real_pages or learned.paid >= _MOST_BLANK:
        return None
    return Finding.SOMETHING


def _of_indexed_page(url: str, reading: _Reading, place: Place, new_links: int) -> Finding:
    """A real page may differ from others in one figure, or only in how old figures are combined.

    So does a filtered list. But that also shows another choice of old things, or leads to many
    more URLs. The more a page looks like one, the more it must have to say.
    """
    is_filtered = "&" in url
    if reading.is_listing or (is_filtered and reading.is_reworded):
        says_enough = reading.has_new_wording
    elif new_links >= _MANY_LINKS or place.derived or reading.newly_listed:
        says_enough = reading.has_new_line
    else:
        says_enough = True
    if says_enough and reading.is_new:
        is_view = reading.is_listing or (place.variant and is_filtered)
        return Finding.SOMETHING if is_view and not reading.is_rich else Finding.CONTENT

    # "Item 5" at /item/5 may be all that a real page says.
    is_named = "?" not in url or all(each.isdigit() for each in place.variables)
    if place.vouched and is_named and not place.derived:
        return Finding.UNCLEAR
    if reading.is_listing:
        return Finding.LISTING
    # So may the date of one class in a weekly course. A calendar's days lead on to more days.
    if reading.has_own_date and is_named and not (new_links or place.derived):
        return Finding.UNCLEAR
    return Finding.NOTHING_NEW


def _is_other_format(page: Page, place: Place) -> bool:
    """Whether it is the like of /tea/5.json from /tea/5, or /list.csv?size=3 from /list?size=3."""
    if page.content_type.endswith(_DATA_TYPES) and place.derived:
        return True
    if not page.content_type.endswith((*_DATA_TYPES, "plain")):
        return False
    referrer = page.referrer or page.url
    if "?" not in page.url or _stem(page.url) != _stem(referrer):
        return False
    is_renamed = page.url.partition("?")[0] != referrer.partition("?")[0]
    return is_renamed and ("?" in referrer or not place.vouched)


def _stem(url: str) -> str:
    folder, _, name = url.partition("?")[0].rpartition("/")
    return f"{folder}/{name.partition('.')[0]}"
