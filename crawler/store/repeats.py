"""A URL is requested once. These are the exceptions."""

from typing import NamedTuple

from crawler.model.fate import Fate
from crawler.model.queued import Link
from crawler.model.request import Request, read_request

_ASIDE = ("requisite", "check")  # any other request for the URL serves these too


class Known(NamedTuple):
    """The stored row of a URL that a link names again."""

    id: int
    fate: str
    kind: str
    depth: int
    parent: int | None
    request: str | None


def must_go_again(known: Known, link: Link) -> bool:
    """Whether a URL that is known already must be queued anew, with the link's request."""
    waiting = known.fate in (Fate.QUEUED, Fate.SKIPPED)
    if waiting and known.request == link.request:
        return False
    old = read_request(known.request)
    new = read_request(link.request)
    if link.request is None:
        # A picture that is also linked to is a page. One that was read as a page needs no more.
        return old.kind == "requisite" and known.fate not in (Fate.DONE, Fate.FAILED)
    # Sites redirect to the same URL in order to set a cookie.
    bounce = link.url in new.chain and known.fate == Fate.REDIRECTED
    if new.kind in _ASIDE:
        outranks = new.kind == "requisite" and old.kind == "check"
        return bounce or outranks or known.fate == Fate.SKIPPED
    if old.kind in _ASIDE:
        return True
    # If so, that page has been handled again, as in a refresh.
    same_source = known.parent == link.parent
    if same_source and new.repeatable and (new.route != old.route or new.data != old.data):
        return not new.listed
    visited = known.fate in (Fate.DONE, Fate.REDIRECTED) and known.depth > 0
    if new.routed and not old.routed and (waiting or visited):
        return True
    if waiting:
        return _is_a_stronger_call(new, old)
    # A handler's name for a file differs from the one that a matched download gets.
    named_file = new.kind == "file" and new.chosen and not old.chosen and known.fate == Fate.DONE
    of_a_login = bool(new.login_page and link.parent)
    answers_a_repeated_request = bool(new.salt and same_source)
    return named_file or bounce or of_a_login or answers_a_repeated_request


def _is_a_stronger_call(new: Request, old: Request) -> bool:
    """A handler's choice outranks a sitemap's entry, and that a link found on a page."""
    if new.chosen:
        return not old.chosen
    return new.listed and not (old.listed or old.chosen or old.routed or old.chain)


def is_a_loss(known: Known, link: Link) -> bool:
    """Whether dropping the link loses something that the user's code put in it."""
    if known.request == link.request:
        return False
    old = read_request(known.request)
    new = read_request(link.request)
    other_data = new.data is not None and new.data != old.data
    return new.chosen and (other_data or bool(new.headers and new.headers != old.headers))
