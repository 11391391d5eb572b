"""Which answers go into the job's WARC file, and their way into the store."""

import asyncio
import io
from pathlib import Path
from tempfile import SpooledTemporaryFile
from typing import IO, TYPE_CHECKING

from crawler.errors import FetchError, StateError
from crawler.fetch.headers import Headers
from crawler.job.model import Job
from crawler.model.request import Request
from crawler.model.response import Response
from crawler.support.threads import in_thread
from crawler.work.journal import Journal

if TYPE_CHECKING:
    from crawler.outputs.warc import Archivist, Capture

_PIECE = 2_000_000  # bytes. A larger record of a download goes to the store in pieces
# The errors that end a body early, with WARC's word for each.
_CUTS = {"too large": "length", "timeout": "time", "cut body": "disconnect"}


class Archive:
    """Turns exchanges into captures. In a job with no WARC file it does nothing."""

    def __init__(self, job: Job, headers: Headers, journal: Journal) -> None:
        self._journal = journal
        self._few_at_a_time = asyncio.Semaphore(2)  # downloads, which bounds memory
        self._archivist: Archivist | None = None
        if job.output.warc:
            from crawler.outputs import warc

            self._archivist = warc.Archivist(job, headers.public)

    def wants(self, request: Request) -> bool:
        return self._archivist is not None and request.archive

    def capture(
        self, response: Response, request: Request, error: FetchError | None = None
    ) -> bytes | None:
        """What the store takes for an exchange, or None if it is not to be kept.

        After an `error`, the response holds as much of the body as had come.
        """
        cut = _why_cut(response, error)
        is_at_hand = cut or len(response.body) == response.size
        if not (self._archivist and request.archive and is_at_hand) or (error and not cut):
            return None
        record = io.BytesIO()
        capture = self._archivist.capture(response, request, io.BytesIO(response.body), cut, record)
        capture.response_record = record.getvalue()
        return capture.packed()

    async def capture_file(
        self, response: Response, request: Request, path: Path, error: FetchError | None = None
    ) -> bytes | None:
        """The same for a download, which is at `path` and may be of any size."""
        cut = _why_cut(response, error)
        if not (self._archivist and request.archive) or (error and not cut):
            return None
        try:
            async with self._few_at_a_time:
                with path.open("rb") as body, SpooledTemporaryFile(_PIECE) as record:
                    work = self._archivist.capture
                    capture = await in_thread(work, response, request, body, cut, record)
                    await self._attach(record, capture)
        except OSError as failure:
            raise StateError(
                f"a download cannot be archived: {failure.strerror}; "
                "set TMPDIR to a folder with room"
            ) from None
        return capture.packed()

    def keep(self, response: Response, request: Request) -> None:
        """For an answer that belongs to no queued URL, such as a robots.txt or a fetch."""
        if self._archivist and (capture := self.capture(response, request)):
            self._journal.add_capture(capture)

    async def keep_file(self, response: Response, request: Request, path: Path) -> None:
        if capture := await self.capture_file(response, request, path):
            self._journal.add_capture(capture)

    async def _attach(self, record: IO[bytes], capture: "Capture") -> None:
        from crawler.store import captures

        is_small = record.tell() <= _PIECE
        record.seek(0)
        if is_small:
            capture.response_record = record.read()
            return
        while body := record.read(_PIECE):
            piece = captures.Piece(capture.name, capture.pieces, body)
            self._journal.also_commit(captures.add_pieces, piece)
            capture.pieces += 1
            await self._journal.committed()


def _why_cut(response: Response, error: FetchError | None) -> str:
    if error:
        return _CUTS.get(error.kind, "")
    if response.cut:
        return "length"
    return "unspecified" if response.unread and len(response.body) != response.size else ""
