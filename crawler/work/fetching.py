"""The requests that a program waits for. They are not queued, and have no fate of their own."""

import os
from collections.abc import Callable
from typing import TYPE_CHECKING

from crawler.errors import FetchError
from crawler.fetch.client import Client
from crawler.fetch.cookies import Jar
from crawler.job.model import Job
from crawler.model import urls
from crawler.model.request import Request
from crawler.model.response import SMALL_ONLY, Intake, Response
from crawler.outputs.downloads import FILE_PATIENCE, Download
from crawler.pages.page import Page
from crawler.support import clock
from crawler.work import calls
from crawler.work.archive import Archive
from crawler.work.bodies import Bodies, Body
from crawler.work.following import Following
from crawler.work.logins import check_session
from crawler.work.room import Room

if TYPE_CHECKING:
    from crawler.render.browser import Renderer

_MOST_IN_HAND = 8_000_000  # bytes of the large pages that handlers have fetched
_LARGE = 64_000


class Fetching:
    """A handler's large answers have a room of their own, apart from that of queued pages.

    So a handler never waits for the room that it is in, and it waits for this one only once.
    """

    def __init__(
        self,
        job: Job,
        client: Client,
        archive: Archive,
        bodies: Bodies,
        following: Following,
        renderer: "Callable[[], Renderer]",
        jar_of: Callable[[str], Jar | None],
    ) -> None:
        self._job = job
        self._client = client
        self._archive = archive
        self._bodies = bodies
        self._following = following
        self._renderer = renderer
        self._jar_of = jar_of
        self._room = Room(_MOST_IN_HAND)

    async def fetch(self, url: str, request: Request) -> Page:
        """The final answer, whatever its status; for a file, one whose `file` is saved.

        In a handler, a redirect to the login page raises LoggedOut.
        """
        if call := calls.running.get():
            call.has_fetched = True
        if request.kind == "file":
            return await self._download(url, request)
        body = Body(self._bodies)

        def choose(head: Response) -> Intake:
            body.clear()
            return Intake(self._job.limits.body_bytes, sink=body.write)

        try:
            response, last, policy = await self._client.fetch(url, request, choose)
            self._check_session(url, response, last)
            await self._wait_for_room(response.size)
            response.body = body.take()
        finally:
            body.clear()
        if response.body:  # the client could not archive a body that it did not hold
            self._archive.keep(response, last)
        page = Page(response, last, policy, self._job.agent.tokens, markdown=self._job.markdown)
        if request.render and response.ok and page.is_html:
            async with self._renderer().showing(page, response, may_move=True):
                pass
        return page

    async def _download(self, url: str, request: Request) -> Page:
        path = self._following.file_path(url, request)
        tries: list[Download] = []

        def choose(head: Response) -> Intake:
            if not head.ok:
                return SMALL_ONLY
            # Two handlers may want the same file at once, so each writes its own.
            tries.append(Download(path, head, request, part=f"{os.urandom(4).hex()}.part"))
            return Intake(self._job.limits.file_bytes, sink=tries[-1].write, patience=FILE_PATIENCE)

        try:
            with clock.off_budget():  # a download has a time limit of its own
                response, last, policy = await self._client.fetch(url, request, choose)
            self._check_session(url, response, last)
            if not response.ok:
                raise FetchError(f"HTTP {response.status}", self._job.hide(url))
            page = Page(response, last, policy, self._job.agent.tokens)
            with clock.off_budget():
                await self._archive.keep_file(response, last, tries[-1].part)
            page.file = tries[-1].keep()
            return page
        finally:
            for download in tries:
                download.close()

    def _check_session(self, url: str, response: Response, last: Request) -> None:
        if calls.in_handler() and last.chain and not last.login:
            check_session(url, response.url, self._jar_of(urls.host_of(url)))

    async def _wait_for_room(self, size: int) -> None:
        call = calls.running.get()
        if call is None or call.has_room or size < _LARGE:
            return
        call.has_room = True
        await self._room.enter(size)
        if call.is_over:
            self._room.leave(size)
        else:
            call.cleanup.callback(self._room.leave, size)
