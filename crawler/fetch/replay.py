"""Answers from a WARC file in place of the network, so that working on a handler costs the site nothing."""

import sqlite3
import zlib
from collections.abc import Callable
from pathlib import Path

from multidict import CIMultiDict, CIMultiDictProxy
from warcio.archiveiterator import ArchiveIterator
from warcio.exceptions import ArchiveLoadFailed

from crawler.errors import JobError, Refused
from crawler.fetch.addresses import Addresses
from crawler.job.model import Job
from crawler.model import urls
from crawler.model.request import Request
from crawler.model.response import Choose, Response
from crawler.outputs.warc import REQUEST_FIELD, request_name


class Offline(Addresses):
    def known(self, host: str) -> str:
        return host

    def check(self, host: str) -> None:
        pass


class Replay:
    def __init__(self, job: Job, path: str) -> None:
        self._job = job
        self._index = sqlite3.connect(
            "", check_same_thread=False
        )  # on disk, because an archive may be of any size
        self._index.execute(
            "CREATE TABLE places (url, request, offset, PRIMARY KEY (url, request))"
        )
        try:
            self._file = Path(path).open("rb")  # noqa: SIM115
            records = ArchiveIterator(self._file, no_record_parse=True)
            for record in records:
                if record.rec_type == "response":  # a later capture replaces an earlier one
                    key = (
                        record.rec_headers["WARC-Target-URI"],
                        record.rec_headers.get_header(REQUEST_FIELD, "GET"),
                    )
                    row = (*key, records.get_record_offset())
                    self._index.execute("INSERT OR REPLACE INTO places VALUES (?, ?, ?)", row)
        except (OSError, ArchiveLoadFailed, zlib.error) as error:
            raise JobError(
                f"{path} cannot be replayed: {getattr(error, 'strerror', 'it is not a WARC file')}"
            ) from None

    async def fetch(
        self,
        url: str,
        request: Request,
        headers: CIMultiDict[str],
        choose: Choose,
        on_send: Callable[[], None],
        gap: float,
    ) -> Response:
        key = self._job.hide_in_url(url), request_name(self._job, url, request)
        place = self._index.execute(
            "SELECT offset FROM places WHERE url = ? AND request = ?", key
        ).fetchone()
        if place is None and urls.target_of(url) == "/robots.txt":
            return Response(url, 404, CIMultiDictProxy(CIMultiDict()))
        if place is None:
            raise Refused("not in the archive", "a replay sends no request")
        self._file.seek(place[0])
        record = next(ArchiveIterator(self._file))
        stored = CIMultiDict(record.http_headers.headers)
        stored.popall("Retry-After", None)
        response = Response(
            url, int(record.http_headers.get_statuscode()), CIMultiDictProxy(stored)
        )
        intake = choose(response)
        body = record.content_stream().read(intake.limit + 1)
        response.size = len(body)
        if intake.sink:
            intake.sink(body)
        else:
            response.body = body
        return response

    async def close(self) -> None:
        self._file.close()
        self._index.close()
