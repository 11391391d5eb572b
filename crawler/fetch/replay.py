"""Answers from a WARC file in place of the network, so that trying a handler costs no request."""

import re
import sqlite3
import zlib
from pathlib import Path
from typing import Any

from multidict import CIMultiDict, CIMultiDictProxy
from warcio.archiveiterator import ArchiveIterator
from warcio.exceptions import ArchiveLoadFailed

from crawler.errors import FetchError, JobError, Refused
from crawler.fetch.addresses import Addresses
from crawler.fetch.body import Body
from crawler.fetch.transport import Hop
from crawler.fetch.warc_fields import REQUEST_FIELD, TRUNCATED_FIELD, request_name
from crawler.job.model import Job
from crawler.model import urls
from crawler.model.quota import QUOTA_HEADERS
from crawler.model.response import Response

# They ask for a pace that a replay need not keep, or tell of encodings that warcio has undone.
_LEFT_OUT = ("Retry-After", *QUOTA_HEADERS, "Content-Encoding", "Transfer-Encoding")
_STEP = 1 << 20
_STATUS_LINE = re.compile(rb"HTTP/\S+ +([0-9]{3})")
_TABLES = """
CREATE TABLE places (url, request, head, body, PRIMARY KEY (url, request));
CREATE TABLE bodies (digest, url, offset, PRIMARY KEY (digest, url));
"""
_ADD_PLACE = "INSERT OR REPLACE INTO places VALUES (?, ?, ?, ?)"
_ADD_BODY = "INSERT OR REPLACE INTO bodies VALUES (?, ?, ?)"
# One with no head of its own takes the original's. In another tool's file, that may be of any URL.
_ADD_REVISIT = """INSERT OR REPLACE INTO places SELECT ?, ?, COALESCE(?, offset), offset
                  FROM bodies WHERE digest = ? ORDER BY url <> ? LIMIT 1"""


class Offline(Addresses):
    """Looks no name up, and guards none, because nothing is sent."""

    def known(self, host: str) -> str:
        return host

    def check(self, host: str) -> None:
        pass


class Replay:
    """A Transport. Raises JobError if the file cannot be read."""

    def __init__(self, job: Job, path: str) -> None:
        self._job = job
        # The empty name puts the index on disk, because an archive may be of any size.
        self._index = sqlite3.connect("", check_same_thread=False)
        self._index.executescript(_TABLES)
        try:
            self._file = Path(path).open("rb")  # noqa: SIM115
            self._fill_index()
        except (OSError, EOFError, ArchiveLoadFailed, zlib.error) as error:
            cause = getattr(error, "strerror", "it is not a WARC file")
            raise JobError(f"{path} cannot be replayed: {cause}") from None

    async def send(self, hop: Hop) -> Response:
        place = self._place_of(hop)
        if place is None and urls.target_of(hop.url) == "/robots.txt":
            return Response(hop.url, 404, CIMultiDictProxy(CIMultiDict()))
        if place is None:
            raise Refused("not in the archive", "a replay sends no request")
        head_offset, body_offset = place
        head = self._record_at(head_offset).http_headers
        headers = CIMultiDict(head.headers)
        for name in _LEFT_OUT:
            headers.popall(name, None)
        response = Response(hop.url, int(head.get_statuscode()), CIMultiDictProxy(headers))
        body = Body(response, hop.on_head(response))
        record = self._record_at(body_offset)
        content = record.content_stream()
        for piece in iter(lambda: content.read(_STEP), b""):
            body.add(piece)
            if body.full:
                break
        if not (body.full or body.spare) and _is_cut(record):
            raise FetchError("cut body", "the archive holds only the start of the body")
        body.finish()
        return response

    async def close(self) -> None:
        self._file.close()
        self._index.close()

    def _record_at(self, offset: int) -> Any:
        self._file.seek(offset)
        return next(ArchiveIterator(self._file))

    def _fill_index(self) -> None:
        """A later capture replaces an earlier one. A revisit takes the body that it names."""
        records = ArchiveIterator(self._file, no_record_parse=True)
        for record in records:
            fields = record.rec_headers
            if record.rec_type not in ("response", "revisit") or not fields["Content-Length"]:
                continue
            digest = fields.get_header("WARC-Payload-Digest")
            url = urls.without_route(fields["WARC-Target-URI"])
            request = fields.get_header(REQUEST_FIELD, "GET")
            status = _STATUS_LINE.match(record.raw_stream.readline(100))
            has_head = status and status[1] != b"304"
            offset = records.get_record_offset()
            if record.rec_type == "revisit":
                row = (url, request, offset if has_head else None, digest, url)
                self._index.execute(_ADD_REVISIT, row)
            elif has_head:
                self._index.execute(_ADD_PLACE, (url, request, offset, offset))
                self._index.execute(_ADD_BODY, (digest, url, offset))

    def _place_of(self, hop: Hop) -> tuple[int, int] | None:
        """Where the records with an answer's head and with its body are."""
        url = self._job.hide_in_url(urls.without_route(hop.url))
        request = request_name(self._job, hop.url, hop.request)
        sql = "SELECT head, body FROM places WHERE url = ? AND request = ?"
        place: tuple[int, int] | None = self._index.execute(sql, (url, request)).fetchone()
        return place


def _is_cut(record: Any) -> bool:
    """Whether a record says so, or the file ends inside it, as a killed run may leave it."""
    record.raw_stream.read()
    return bool(record.rec_headers[TRUNCATED_FIELD] or record.raw_stream.limit)
