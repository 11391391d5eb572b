"""A record on its way from a page to the store, and a change on its way out."""

from dataclasses import dataclass
from typing import Any, Literal

from msgspec import Struct

# The fields of a default record that are about the visit, not about the page.
OF_THE_VISIT = ("fetched_at", "depth", "referrer", "duplicate_of")


class Record(Struct, gc=False):
    body: str  # a JSON object
    key: str | None = None  # the job keeps one record for each key
    # What tells a change, where that is not the whole body. The default record holds the time of
    # its fetch, for instance, so it is compared by a hash of the page's content.
    digest: int | None = None
    stand_in: bool = False  # it takes its key only if no other page turns out to want it


@dataclass(frozen=True, slots=True)
class Change:
    """What became of one record. For one that is gone, `record` is its last version."""

    key: str | None
    url: str  # of the page that gave the record
    record: dict[str, Any]
    change: Literal["new", "changed", "gone"]
