"""Answers from a WARC file in place of the network, so that trying a handler costs no request."""

import sqlite3
import zlib
from pathlib import Path

from multidict import CIMultiDict, CIMultiDictProxy
from warcio.archiveiterator import ArchiveIterator
from warcio.exceptions import ArchiveLoadFailed

from crawler.errors import JobError, Refused
from crawler.fetch.addresses import Addresses
from crawler.fetch.body import Body
from crawler.fetch.transport import Hop
from crawler.job.model import Job
from crawler.model import urls
from crawler.model.response import Response
from crawler.outputs.warc import REQUEST_FIELD, request_name

# They ask for a pace that a replay need not keep, or tell of encodings that warcio has undone.
_LEFT_OUT = ("Retry-After", "RateLimit", "Content-Encoding", "Transfer-Encoding")
_STEP = 1 << 20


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
        self._index.execute(
            "CREATE TABLE places (url, request, offset, PRIMARY KEY (url, request))"
        )
        try:
            self._file = Path(path).open("rb")  # noqa: SIM115
            self._fill_index()
        except (OSError, ArchiveLoadFailed, zlib.error) as error:
            cause = getattr(error, "strerror", "it is not a WARC file")
            raise JobError(f"{path} cannot be replayed: {cause}") from None

    async def send(self, hop: Hop) -> Response:
        offset = self._offset_of(hop)
        if offset is None and urls.target_of(hop.url) == "/robots.txt":
            return Response(hop.url, 404, CIMultiDictProxy(CIMultiDict()))
        if offset is None:
            raise Refused("not in the archive", "a replay sends no request")
        self._file.seek(offset)
        record = next(ArchiveIterator(self._file))
        headers = CIMultiDict(record.http_headers.headers)
        for name in _LEFT_OUT:
            headers.popall(name, None)
        status = int(record.http_headers.get_statuscode())
        response = Response(hop.url, status, CIMultiDictProxy(headers))
        body = Body(response, hop.on_head(response))
        content = record.content_stream()
        for piece in iter(lambda: content.read(_STEP), b""):
            body.add(piece)
            if body.full:
                break
        body.finish()
        return response

    async def close(self) -> None:
        self._file.close()
        self._index.close()

    def _fill_index(self) -> None:
        """A later capture replaces an earlier one."""
        records = ArchiveIterator(self._file, no_record_parse=True)
        for record in records:
            if record.rec_type == "response":
                url = record.rec_headers["WARC-Target-URI"]
                request = record.rec_headers.get_header(REQUEST_FIELD, "GET")
                row = (urls.without_route(url), request, records.get_record_offset())
                self._index.execute("INSERT OR REPLACE INTO places VALUES (?, ?, ?)", row)

    def _offset_of(self, hop: Hop) -> int | None:
        url = self._job.hide_in_url(urls.without_route(hop.url))
        request = request_name(self._job, hop.url, hop.request)
        sql = "SELECT offset FROM places WHERE url = ? AND request = ?"
        place = self._index.execute(sql, (url, request)).fetchone()
        return None if place is None else int(place[0])
