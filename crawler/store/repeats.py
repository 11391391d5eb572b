"""A URL is requested once. These are the exceptions, for a link that comes with a plan."""

from typing import NamedTuple

from crawler.model.fate import Fate
from crawler.model.queued import Link
from crawler.model.request import read_request


class Known(NamedTuple):
    id: int
    fate: str
    kind: str
    depth: int
    parent: int | None
    request: str | None


def why_again(known: Known, link: Link) -> str | None:
    """Why a URL that is known already must take the link's plan, if it must."""
    waiting = known.fate in (Fate.QUEUED, Fate.SKIPPED)
    if waiting and known.request == link.request:
        return None
    old, new = read_request(known.request), read_request(link.request)
    same_source = (
        known.parent == link.parent
    )  # so that page has been handled again, as in a refresh
    visited = known.fate in (Fate.DONE, Fate.REDIRECTED) and known.depth > 0
    if same_source and new.repeatable and (new.route, new.data) != (old.route, old.data):
        return "new data"
    if new.routed and not old.routed and (waiting or visited):
        return "a route"
    if waiting:
        return "a handler's choice" if new.chosen and not old.chosen else None
    if link.url in new.chain and known.fate == Fate.REDIRECTED:
        return "a bounce, as sites make to set a cookie"
    if new.login_page and link.parent:
        return "a login, or the page that it leads to"
    if new.salt and same_source:
        return "the answer to a request that was sent again"
    return None
