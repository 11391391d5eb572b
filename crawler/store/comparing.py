"""What a page gives now, set against what it gave before. There is no I/O here.

A record with a key is known by it: see `keys`. A page's only record is known by its page. Any other
record is known only by what it holds, so an edit to it shows as one record gone and one new.
"""

import zlib
from collections.abc import Sequence
from typing import NamedTuple, Self

import msgspec

from crawler.model.outcome import Outcome
from crawler.model.record import OF_THE_VISIT, Record
from crawler.store.entries import Entries, Stored, essence


class Visit(NamedTuple):
    """What one page gave."""

    page: int
    is_first: bool
    records: Sequence[Record]
    download: Record | None = None
    same_bytes: bool = False  # as at the visit before

    @classmethod
    def for_records(cls, outcome: Outcome) -> Self:
        queued = outcome.queued
        is_first = queued.settled_at is None
        same_bytes = outcome.digest == queued.digest
        return cls(queued.id, is_first, outcome.records or (), outcome.download, same_bytes)

    @classmethod
    def for_document(cls, outcome: Outcome) -> Self:
        page = outcome.queued.id
        is_first = outcome.queued.settled_at is None
        if outcome.document is None:
            return cls(page, is_first, ())
        # A file belongs to its page, so the same document from another page is a change.
        digest = zlib.crc32(f"{page} {outcome.document.body}".encode())
        return cls(page, is_first, [msgspec.structs.replace(outcome.document, digest=digest)])


def compare(visit: Visit, before: list[Stored], entries: Entries) -> None:
    """Tell `entries` what is new, changed and gone among a page's records that have no key."""
    records = [record for record in visit.records if record.key is None]
    for record in _unmatched(visit, [old for old in before if not old.aside], records, entries):
        entries.add(visit.page, record)
    _compare_download(visit, next((old for old in before if old.aside), None), entries)


def _unmatched(
    visit: Visit, before: list[Stored], records: list[Record], entries: Entries
) -> list[Record]:
    """Account for each earlier record, and return the records that are new."""
    if not before:
        return records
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
    """Format 1 kept default records with no digest, so fields and bytes must tell, this once."""
    if old.digest is not None or record.digest is None:
        return False
    earlier = msgspec.json.decode(old.body)
    now = msgspec.json.decode(record.body)
    if any(now.get(name) != earlier[name] for name in earlier if name not in OF_THE_VISIT):
        return False
    # Other bytes may be only a new stamp. A false change costs less than a lost one.
    return "fetched_at" in earlier and same_bytes


def _compare_download(visit: Visit, old: Stored | None, entries: Entries) -> None:
    if old and visit.download:
        entries.replace(old, visit.page, visit.download)
    elif old:
        entries.remove(old)
    elif visit.download and not visit.same_bytes:
        entries.add(visit.page, visit.download, aside=1)
