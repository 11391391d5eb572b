"""A record on its way from a page to the store."""

from msgspec import Struct


class Record(Struct, gc=False):
    body: str  # a JSON object
    key: str | None = None  # the job keeps one record for each key
    # What tells a change, where that is not the whole body. The default record holds the time of
    # its fetch, for instance, so it is compared by a hash of the page's content.
    digest: int | None = None
