"""The requests that a program waits for. They are not queued, and have no fate of their own."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from crawler.fetch.client import Client
from crawler.fetch.cookies import Jar
from crawler.job.model import Job
from crawler.model import urls
from crawler.model.request import Request
from crawler.pages.page import Page
from crawler.work import calls
from crawler.work.logins import check_session

if TYPE_CHECKING:
    from crawler.render.browser import Renderer


class Fetching:
    def __init__(
        self,
        job: Job,
        client: Client,
        renderer: "Callable[[], Renderer]",
        jar_of: Callable[[str], Jar | None],
    ) -> None:
        self._job = job
        self._client = client
        self._renderer = renderer
        self._jar_of = jar_of

    async def fetch(self, url: str, request: Request) -> Page:
        """The final answer, whatever its status. In a handler, an ended session raises LoggedOut."""
        call = calls.running.get()
        if call:
            call.has_fetched = True
        response, request, policy = await self._client.fetch(url, request)
        if call and request.chain and not request.login:
            check_session(url, response.url, self._jar_of(urls.host_of(url)))
        page = Page(response, request, policy, self._job.agent.tokens, markdown=self._job.markdown)
        if request.render and response.ok and page.is_html:
            async with self._renderer().showing(page, response, may_move=True):
                pass
        return page
