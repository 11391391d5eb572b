"""What a page gives now, set against what it gave before. There is no I/O here.

A record with a key is known by it. A page's only record is known by its page. Any other record is
known only by what it holds, so an edit to it shows as one record gone and one new.
"""

import zlib
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple, Self

import msgspec

from crawler.model.outcome import Outcome
from crawler.model.record import Record
from crawler.store.entries import Entries, Stored, essence

if TYPE_CHECKING:
    from crawler.store.keys import Moves

# The fields of a default record that are about the visit, not about the page.
_PASSING = ("fetched_at", "depth", "referrer")


class Visit(NamedTuple):
    """What one page gave."""

    page: int
    records: Sequence[Record]
    download: Record | None = None
    same_bytes: bool = False  # as at the visit before

    @classmethod
    def for_records(cls, outcome: Outcome) -> Self:
        same_bytes = outcome.digest == outcome.queued.digest
        return cls(outcome.queued.id, outcome.records or (), outcome.download, same_bytes)

    @classmethod
    def for_document(cls, outcome: Outcome) -> Self:
        page = outcome.queued.id
        if outcome.document is None:
            return cls(page, ())
        # A file belongs to its page, so the same document from another page is a change.
        digest = zlib.crc32(f"{page} {outcome.document.body}".encode())
        return cls(page, [msgspec.structs.replace(outcome.document, digest=digest)])


def compare(visit: Visit, before: list[Stored], entries: Entries, moves: "Moves") -> None:
    """Tell `entries` what is new, changed and gone, and `moves` what became of the page's keys."""
    plain = [record for record in visit.records if record.key is None]
    if before or len(plain) < len(visit.records):
        moves.visit(visit, [old for old in before if old.key is not None], entries)
    if before:
        plain_before = [old for old in before if old.key is None and not old.aside]
        plain = _unmatched(visit, plain_before, plain, entries)
    for record in plain:
        entries.add(visit.page, record)
    if before or visit.download:
        _compare_download(visit, next((old for old in before if old.aside), None), entries)


def _unmatched(
    visit: Visit, before: list[Stored], records: list[Record], entries: Entries
) -> list[Record]:
    """Account for each earlier record that has no key, and return the records that are new."""
    if len(before) == len(records) == 1:
        if _same_but_for_its_digest(before[0], records[0], visit.same_bytes):
            entries.keep(before[0], visit.page, records[0].digest)
        else:
            entries.replace(before[0], visit.page, records[0])
        return []
    missing: dict[int | bytes, list[Stored]] = {}
    for old in before:
        missing.setdefault(essence(old), []).append(old)
    new = []
    for record in records:
        if equals := missing.get(essence(record)):
            equals.pop()
            entries.confirm(1)
        else:
            new.append(record)
    for equals in missing.values():
        for old in equals:
            entries.remove(old)
    return new


def _same_but_for_its_digest(old: Stored, record: Record, same_bytes: bool) -> bool:
    """Format 1 kept default records with no digest, so their fields must tell, this once."""
    if old.digest is not None or record.digest is None:
        return False
    earlier = msgspec.json.decode(old.body)
    now = msgspec.json.decode(record.body)
    if any(now.get(name) != earlier[name] for name in earlier if name not in _PASSING):
        return False
    # The bytes of HTML change when nothing else does. Those of anything else are its content.
    return "fetched_at" in earlier and (same_bytes or "html" in (now.get("content_type") or ""))


def _compare_download(visit: Visit, old: Stored | None, entries: Entries) -> None:
    if old and visit.download:
        entries.replace(old, visit.page, visit.download)
    elif old:
        entries.remove(old)
    elif visit.download and not visit.same_bytes:
        entries.add(visit.page, visit.download, aside=1)
