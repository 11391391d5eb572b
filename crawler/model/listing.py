"""What a sitemap or a feed said when it was read."""

from msgspec import Struct

LISTING = -2  # the digest of a URL whose answer was a sitemap or a feed, and not taken as a page


class Listing(Struct, gc=False):
    # By each URL's host and key: its lastmod or "", and 1 if it is a page in a sitemap.
    entries: dict[tuple[str, int], tuple[str, int]] = {}
    is_whole: bool = False  # it was read to its end, so a URL that it lacks is no longer listed
