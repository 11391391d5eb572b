"""Which answers go into the job's WARC file."""

from typing import TYPE_CHECKING

from crawler.fetch.headers import Headers
from crawler.job.model import Job
from crawler.model.request import Request
from crawler.model.response import Response
from crawler.work.journal import Journal

if TYPE_CHECKING:
    from crawler.outputs.warc import Archivist


class Archive:
    def __init__(self, job: Job, headers: Headers, journal: Journal) -> None:
        self._journal = journal
        self._archivist: Archivist | None = None
        if job.output.warc:
            from crawler.outputs import warc

            self._archivist = warc.Archivist(job, headers.public)

    def wants(self, request: Request) -> bool:
        return self._archivist is not None and request.archive

    def capture(self, response: Response, request: Request) -> bytes | None:
        """The WARC records of an exchange, or None if it is not to be kept."""
        if self._archivist and request.archive:
            return self._archivist.capture(response, request)
        return None

    def keep(self, response: Response, request: Request) -> None:
        """For an answer that belongs to no queued URL, such as a robots.txt or a fetch."""
        if capture := self.capture(response, request):
            self._journal.add_capture(capture)
