"""A page's records: from the job's fields, by default, and through the user's record hooks."""

import inspect
import zlib
from collections.abc import Callable
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import Any

import msgspec

from crawler.errors import JobError
from crawler.job.model import Job
from crawler.model.fate import DROPPED_RECORDS, MISSING_FIELD, NOT_EXTRACTED
from crawler.model.outcome import Outcome
from crawler.model.record import OF_THE_VISIT, Record
from crawler.pages.extract import Extractor, MissingField
from crawler.pages.page import Page
from crawler.pages.records import encode_record, make_record
from crawler.support.text import printable
from crawler.work.calls import Calls, HandlerFailed

RecordHook = Callable[[dict[str, Any]], Any]


def extractors_of(job: Job) -> list[Extractor]:
    """The job's [[extract]] tables, compiled. Raises JobError for a bad selector in the job."""
    if job.markdown.drop:
        from crawler.pages.markdown import check_drop

        try:
            check_drop(job.markdown.drop)
        except ValueError as error:
            raise JobError(str(error)) from None
    return [Extractor(table, number) for number, table in enumerate(job.extract, 1)]


class Recording:
    """Makes a page's records. A fault of a field or a hook raises HandlerFailed."""

    def __init__(
        self, job: Job, extractors: list[Extractor], hooks: list[RecordHook], calls: Calls
    ) -> None:
        self._job = job
        self._extractors = extractors
        self._hooks = hooks
        self._calls = calls

    def patterns_for(self, url: str) -> list[str]:
        """For each [[extract]] table that takes this URL, the pattern that matches."""
        found = (extractor.patterns.match(url) for extractor in self._extractors)
        return [pattern for pattern in found if pattern]

    def extract(self, page: Page, outcome: Outcome) -> None:
        """Emit the records of each table that matches, and count the selectors that did."""
        for extractor in self._extractors:
            pattern = extractor.patterns.match(page.url)
            if not pattern:
                continue
            if page.is_html or (page.is_xml and pattern != "*"):
                outcome.counts |= dict.fromkeys(self._run(extractor, page), 1)
            elif not (page.is_xml and self._try(extractor, page, outcome)):
                outcome.kind = NOT_EXTRACTED
                what = page.content_type or "an answer of no type"
                outcome.reason = f"{extractor.place} could read no field from {what}"

    def _run(self, extractor: Extractor, page: Page) -> set[str]:
        try:
            return extractor.run(page, self._job.hide_in_url(page.url))
        except MissingField as error:
            raise HandlerFailed(str(error), MISSING_FIELD) from None
        except ValueError as error:
            raise HandlerFailed(f"{extractor.place}: {printable(str(error))}") from None

    def _try(self, extractor: Extractor, page: Page, outcome: Outcome) -> bool:
        """A table with no `match` is seldom meant for XML, so its records count if a field fits."""
        before = len(page.emitted)
        try:
            matched = self._run(extractor, page)
        except HandlerFailed:
            matched = set()
        if any(".fields." in place for place in matched):
            outcome.counts |= dict.fromkeys(matched, 1)
            return True
        del page.emitted[before:]
        return False

    def default_record(self, page: Page, content: int) -> Record:
        """The record of a job with no handler and no fields. `content` is a hash of the page's.

        It has changed if what the page says has, not if only the time or the way to it differs.
        """
        hide = self._job.hide_in_url
        directives = sorted(map(printable, page.directives))
        canonical = page.canonical
        record = {
            "url": hide(page.url),
            "status": page.status,
            "content_type": page.content_type or None,
            "title": page.title,
            "depth": page.depth,
            "referrer": page.referrer and hide(page.referrer),
            "fetched_at": datetime.now(UTC),
            "directives": directives,
            "usage": page.usage,
            "canonical": canonical and hide(canonical),
            "duplicate_of": page.duplicate_of and hide(page.duplicate_of),
        }
        if page.file:
            record["file"] = self._name_of(page.file)
        said = (page.status, page.content_type, page.title, directives, page.usage, canonical)
        digest = content ^ zlib.crc32(encode_record(said))
        return Record(encode_record(record).decode(), digest=digest)

    def download_record(self, url: str, file: Path, checksum: int) -> Record:
        """What the changes say of a download that has no record of its own."""
        record = {"url": self._job.hide_in_url(url), "file": self._name_of(file)}
        return Record(encode_record(record).decode(), digest=checksum)

    def document(self, page: Page) -> Record | None:
        """The page for the Markdown folder."""
        from crawler.outputs.markdown import document_of

        return document_of(page, self._job.hide_in_url)

    def _name_of(self, file: Path) -> str:
        return file.relative_to(self._job.files.folder).as_posix()

    async def apply_hooks(self, page: Page, outcome: Outcome) -> None:
        """Pass the outcome's records through each record hook in turn, and count those dropped."""
        records = outcome.records or []
        emitted = len(records)
        for hook in self._hooks:
            if records:
                work = partial(self._apply, hook, records)
                records = await self._calls.guard(page, "the record hook", work)
        outcome.records = records
        if len(records) < emitted:
            outcome.counts[DROPPED_RECORDS] = emitted - len(records)

    async def _apply(self, hook: RecordHook, records: list[Record]) -> list[Record]:
        values = [msgspec.json.decode(record.body) for record in records]
        if inspect.iscoroutinefunction(hook):
            results = [await hook(value) for value in values]
        else:  # one thread for the whole page
            results = await self._calls.call(lambda: [hook(value) for value in values])
        kept = []
        for record, result in zip(records, results, strict=True):
            value = await result if inspect.isawaitable(result) else result
            if value is not None:
                kept.append(_changed(record, make_record(value).body))
        return kept


def _changed(record: Record, body: str) -> Record:
    """A record with the body that a hook gave it. Its digest, if it has one, must tell that too."""
    if record.digest is None:
        return Record(body, record.key)
    fields = msgspec.json.decode(body)
    lasting = {name: value for name, value in fields.items() if name not in OF_THE_VISIT}
    return Record(body, record.key, zlib.crc32(encode_record(lasting), record.digest & 0xFFFFFFFF))
