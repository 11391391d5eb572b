"""What the learning speaks of: a request's finding, a pattern's score, and a URL's place."""

from enum import StrEnum
from typing import NamedTuple

from msgspec import Struct

PROOF = 3  # pages with content that prove a pattern real. One that ends a dry run does it alone
TRIAL = 2  # dry requests after which a pattern is first put off


class Finding(StrEnum):
    """What a request brought. The text of those that are dry is for a URL's reason."""

    CONTENT = "content"  # of its own
    SOMETHING = "something"  # it pays, but does not show that its pattern is one of real pages
    UNCLEAR = "unclear"  # it counts neither for its pattern nor against it
    COPY = "a copy of another page"
    NOTHING_NEW = "a page with nothing of its own"
    LISTING = "a list of pages that were known"
    NOINDEX = "a page that says noindex"
    NOINDEX_TEXT = "a page of text that says noindex"
    OTHER_FORMAT = "a page in another format"
    REDIRECT = "a redirect"
    MISSING = "an error"


PAYING = (Finding.CONTENT, Finding.SOMETHING)


class Glimpse(Struct, frozen=True, array_like=True):
    """Hashes of a pattern's last page. What the next page shares with it is their template."""

    reader: int = 0  # whose memory of lines it was read against
    gist: int = 0  # of all that it says
    wording: int = 0  # of that, less its figures
    listed: frozenset[int] = frozenset()  # of a few real pages, of other kinds, that it links to


class Pattern(Struct, omit_defaults=True):
    """The score of one pattern."""

    fetched: int = 0
    real: int = 0  # pages with content of their own
    paid: bool = False
    dry: int = 0  # requests since it last paid
    onward: int = 0  # those of them that led to one or two more URLs of the pattern
    last: Finding = Finding.UNCLEAR  # what the last of them brought
    wear: int = 0  # how much of the patience with a chain they have used
    next_links: int = 0  # like `onward`, for all its dry runs
    trial: int = TRIAL  # the dry run after which its URLs are put off
    put_off: int = 0  # URLs since it was last reopened
    glimpse: Glimpse = Glimpse()
    rich: int = 0  # its pages that had much new text, less those that had not

    @property
    def is_real(self) -> bool:
        """Whether its pages mostly have content."""
        return 2 * self.real > self.fetched and self.dry < 10

    @property
    def is_proven(self) -> bool:
        """Whether it has real pages. Even a placeholder looks new the first time or two."""
        return self.real >= PROOF

    @property
    def is_chain(self) -> bool:
        """Whether each page leads to one more, as in a calendar or a list with "next"."""
        return self.onward >= 0.7 * self.dry


class Place(NamedTuple):
    """Where a URL stands on its host."""

    name: str  # of its pattern
    path: str  # the part of that before the query
    pattern: Pattern
    variables: list[str]
    vouched: bool  # a seed or a real page links to it, so there is an end to its like
    shared: list[str]  # the variables that its referrer has too
    variant: bool  # it adds to, or alters, the query of a referrer that was no real page
    remote: bool  # it is far from a seed, and its referrer's pattern has never paid
    of_a_copy: bool

    @property
    def derived(self) -> bool:
        """Whether it names nothing but its referrer, as a page's history or print view does."""
        return bool(self.shared) and self.shared == self.variables
