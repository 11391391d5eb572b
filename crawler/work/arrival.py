"""The body of a queued URL's answer, as it arrives."""

from typing import TYPE_CHECKING

from msgspec.structs import replace

from crawler.job.model import Job
from crawler.model.queued import QueuedUrl
from crawler.model.response import SMALL_ONLY, Intake, Response
from crawler.outputs.downloads import FILE_PATIENCE, Download
from crawler.pages.sitemaps import MOST_BYTES as MOST_SITEMAP_BYTES
from crawler.work import sitemaps
from crawler.work.bodies import Body
from crawler.work.following import Following
from crawler.work.handling import Handling

if TYPE_CHECKING:
    from crawler.work.linking import Linking


class Arrival:
    """`choose` decides by the headers where a body goes, and how much is taken. `clear` ends it."""

    def __init__(
        self,
        job: Job,
        handling: Handling,
        following: Following,
        linking: "Linking | None",
        queued: QueuedUrl,
        body: Body,
    ) -> None:
        self._job = job
        self._handling = handling
        self._following = following
        self._linking = linking
        self._queued = queued
        self.head: Response | None = None
        self.body = body
        self.download: Download | None = None
        self.may_be_listing = False

    def choose(self, head: Response) -> Intake:
        self.clear()
        request = self._queued.request
        limits = self._job.limits
        self.head = head
        if self._linking and self._linking.takes(self._queued, head):
            return replace(self._linking.intake(self._queued, head), sink=self.body.write)
        if head.ok and request.kind == "file":
            path = self._following.file_path(head.url, request)
            self.download = Download(path, head, request)
            return Intake(limits.file_bytes, sink=self.download.write, patience=FILE_PATIENCE)
        if head.ok and request.kind == "sitemap":
            return Intake(MOST_SITEMAP_BYTES, sink=self.body.write, patience=FILE_PATIENCE)
        is_seed = self._queued.depth == 0 and not (request.route or request.render)
        if head.ok and is_seed and sitemaps.may_be_listing(head):
            self.may_be_listing = True
            return Intake(MOST_SITEMAP_BYTES, sink=self.body.write)
        if self._handling.wants_body(head, request):
            return Intake(limits.body_bytes, sink=self.body.write)
        return replace(SMALL_ONLY, sink=self.body.write)

    def clear(self) -> None:
        self.body.clear()
        if self.download:
            self.download.close()
            self.download = None
