"""Logins through a form: seeing that a session has ended, and not repeating a wrong password.

A request is marked as a login where it is made (`pages.options`), and a site's cookie jar
remembers that it has had one. All that follows from those two facts is decided here.
"""

from math import inf
from urllib.parse import parse_qsl

from cachetools import TTLCache

from crawler.errors import LoggedOut
from crawler.fetch.cookies import Jar
from crawler.model import urls
from crawler.model.fate import LOGIN_FAILED, Fate
from crawler.model.outcome import Outcome
from crawler.model.patterns import Patterns
from crawler.model.queued import QueuedUrl
from crawler.model.request import Request
from crawler.pages.page import Page
from crawler.schedule.host import Host
from crawler.support import clock
from crawler.work.calls import HandlerFailed

_MOST_LOGINS = 3  # on one host, within the window
_WINDOW = 600.0
_REMEMBERED = 10_000


def is_login_page(url: str, login_page: str) -> bool:
    """Whether `url` is that page, wherever it is told to go on to, as in ?next=/orders."""
    address, _, query = url.partition("?")
    login_address, _, login_query = login_page.partition("?")
    # Parameters that hold no path may name the page, as in index.php?page=login.
    naming = {(name, value) for name, value in parse_qsl(login_query) if "/" not in value}
    return address == login_address and naming <= set(parse_qsl(query))


def check_session(url: str, target: str, jar: Jar | None) -> None:
    """Raise LoggedOut if a redirect from `url` to `target` shows that the session has ended."""
    login_page = jar.login_page if jar else None
    if login_page and is_login_page(target, login_page) and not is_login_page(url, login_page):
        raise LoggedOut(login_page)


def check_redirect(queued: QueuedUrl, target: str, jar: Jar | None) -> None:
    """As `check_session`, for a queued URL. The hops of a login itself may lead anywhere."""
    is_logging_in = queued.request.login and queued.digest is None
    if not is_logging_in:
        check_session(queued.url, target, jar)


def skip_if_unasked(queued: QueuedUrl, jar: Jar | None, include: Patterns) -> Outcome | None:
    """With a session, any link may be a logout or a deletion. So the job must name it."""
    if not (jar and jar.logged_in):
        return None
    request = queued.request
    if queued.depth == 0 or request.kind != "page" or request.chosen or include.match(queued.url):
        return None
    reason = "while logged in, only links that scope.include or a handler names are followed"
    return Outcome(queued, Fate.SKIPPED, "logged in", reason)


def asked_by(page: Page) -> list[str]:
    """The login pages whose forms a page's handler has sent."""
    return [request.login_page for _, request in page.requests if request.login_page]


class Logins:
    """The logins of the last minutes."""

    def __init__(self, retry_delay: float) -> None:
        self._retry_delay = retry_delay
        self._counts: TTLCache[str, int] = TTLCache(_REMEMBERED, _WINDOW)  # by host
        # When a login was last asked for again: by its page, and by the URL that needed it.
        self._renewed: TTLCache[str, float] = TTLCache(_REMEMBERED, _WINDOW)

    def count(self, page: Page, request: Request) -> None:
        """Count the logins that a page asks for, and raise HandlerFailed for one too many.

        If the page is itself the answer to a login, that login has failed.
        """
        for login_page in asked_by(page):
            host = urls.host_of(login_page)
            count = self._counts.get(host, 0)
            if count >= (1 if request.login else _MOST_LOGINS):
                self._counts[host] = _MOST_LOGINS
                reason = "the site asks for the login again; check the name and the password"
                raise HandlerFailed(reason, LOGIN_FAILED)
            self._counts[host] = count + 1

    def after_failure(self, host: Host, outcome: Outcome, error: Exception) -> None:
        """Park a host that refuses the login, and have a session that ended opened again."""
        if outcome.kind == LOGIN_FAILED:
            host.park("the login failed")
        elif isinstance(error, LoggedOut):
            login_takes = max(self._retry_delay, 4 * host.pace.gap)
            if self._renews(outcome.queued.url, error.login_page, login_takes):
                outcome.revisit = error.login_page

    def _renews(self, url: str, login_page: str, login_takes: float) -> bool:
        """A URL leads to a new login only once, because it may be closed to this account."""
        now = clock.now()
        under_way = now < self._renewed.get(login_page, -inf) + login_takes
        used_up = self._counts.get(urls.host_of(login_page), 0) >= _MOST_LOGINS
        if under_way or used_up or url in self._renewed:
            return False
        self._renewed[url] = now
        self._renewed[login_page] = now
        return True
