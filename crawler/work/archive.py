"""Which answers go into the job's WARC file."""

from typing import TYPE_CHECKING

from crawler.fetch.headers import Headers
from crawler.job.model import Job
from crawler.model.request import Request
from crawler.model.response import Response
from crawler.run.journal import Journal

if TYPE_CHECKING:
    from crawler.outputs.warc import Archivist


class Archive:
    def __init__(self, job: Job, headers: Headers, journal: Journal) -> None:
        self._journal = journal
        self.archivist: Archivist | None = None
        if job.output.warc:
            from crawler.outputs import warc

            self.archivist = warc.Archivist(job, headers.public)

    def keep(self, response: Response, request: Request) -> None:
        """For an answer that belongs to no queued URL, such as a robots.txt or a fetch."""
        if self.archivist and (capture := self.archivist.capture(response, request)):
            self._journal.add_capture(capture)
