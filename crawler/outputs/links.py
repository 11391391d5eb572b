"""Links with what became of them, and the tables of links and of URLs as rows for any format."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from http import HTTPStatus
from typing import Any, Literal, NamedTuple

import msgspec

from crawler.errors import JobError
from crawler.job.model import Job
from crawler.model.fate import NO_SUCH_HOST, OUR_FAILURES, Fate
from crawler.model.redirects import MOST_HOPS
from crawler.outputs.source import Rows, Source, Version
from crawler.schedule.robots_cache import UNREADABLE
from crawler.store import links, on_demand, troubles
from crawler.store.database import Database
from crawler.store.links import Stored, Target
from crawler.store.queries import UrlFacts

Verdict = Literal["ok", "broken", "unchecked"]

# Kinds of trouble in which no reader would get an answer either.
_DEAD = {
    NO_SUCH_HOST,
    "name not found",
    "no connection",
    "connection lost",
    "timeout",
    "cut body",
    "bad certificate",
    "bad response",
    "bad redirect",
    "redirect loop",
}
# What other sites say to any bot, whether or not the page is there.
_TURNED_AWAY = (401, 403, 999)
_UNANSWERED = (Fate.QUEUED, Fate.HELD, Fate.SKIPPED, Fate.REFUSED)
_START = (0, -1)


class Ending(NamedTuple):
    """Where a link ends, after any redirects."""

    verdict: Verdict
    status: int | None = None
    reason: str = ""  # why it is not ok
    hops: tuple[Target, ...] = ()  # from its own URL to the last

    @property
    def redirects(self) -> int:
        return sum(hop.fate == Fate.REDIRECTED for hop in self.hops)


Judged = tuple[Stored, Ending]
_UNKNOWN = Ending("unchecked", reason="the job does not ask for it")


def judge(target: Target) -> Ending:
    """What a URL's own fate says of a link to it."""
    hops = (target,)
    status = None if target.fate in _UNANSWERED else target.status
    if status == HTTPStatus.NOT_MODIFIED:
        status = HTTPStatus.OK.value
    # A host that is down shows first in its robots.txt, whose reason then names the cause.
    is_down = target.kind == UNREADABLE and any(f"{kind}:" in target.reason for kind in _DEAD)
    if is_down or target.kind in _DEAD:
        return Ending("broken", status, target.reason, hops)
    if status is None:
        is_dead = target.fate == Fate.FAILED and target.kind not in OUR_FAILURES
        reason = target.reason or "it has not been fetched yet"
        return Ending("broken" if is_dead else "unchecked", None, reason, hops)
    if status < HTTPStatus.BAD_REQUEST:
        return Ending("ok", status, "", hops)
    turned_away = target.fate == Fate.CHECKED and status in _TURNED_AWAY
    is_open = turned_away or status == HTTPStatus.TOO_MANY_REQUESTS
    return Ending("unchecked" if is_open else "broken", status, f"it answered HTTP {status}", hops)


def judged(db: Database, all_of_them: bool = True) -> Iterator[Judged]:
    """Each link with its ending, inside one transaction. See `links.step` for `all_of_them`."""
    step = _judged_step(db, _START, all_of_them)
    while step:
        yield from step
        step = _judged_step(db, _place_of(step[-1]), all_of_them)


def _place_of(link: Judged) -> tuple[int, int]:
    return link[0].page, link[0].place


def _judged_step(db: Database, after: tuple[int, int], all_of_them: bool = True) -> list[Judged]:
    stored = links.step(db, after, all_of_them)
    targets = {link.target for link in stored if link.target}
    onward = _redirects_from(db, targets)
    endings = {target.id: _follow(target, onward) for target in targets}
    return [(link, endings[link.target.id] if link.target else _UNKNOWN) for link in stored]


def _redirects_from(db: Database, targets: set[Target]) -> dict[int, Target | None]:
    """Where each redirect leads, for all that can be reached from these URLs."""
    onward: dict[int, Target | None] = {}
    for _ in range(2 * MOST_HOPS):
        ids = [each.id for each in targets if each.fate == Fate.REDIRECTED]
        found = links.redirects(db, [url_id for url_id in ids if url_id not in onward])
        onward |= found
        targets = {target for target in found.values() if target}
    return onward


def _follow(target: Target, onward: dict[int, Target | None]) -> Ending:
    hops = [target]
    while hops[-1].fate == Fate.REDIRECTED:
        following = onward.get(hops[-1].id)
        if following is None:
            return Ending("unchecked", None, hops[-1].reason, tuple(hops))
        if following in hops:
            return Ending("broken", None, "its redirects go round in a loop", (*hops, following))
        hops.append(following)
    return judge(hops[-1])._replace(hops=tuple(hops))


class _Whole(Source, ABC):
    """Rows that are no log: any of them may change, so they are always written from the start."""

    def __init__(self, db: Database, job: Job) -> None:
        super().__init__(db)
        self._job = job

    def version(self) -> Version:
        return Version(-1, 1)

    def steps(self, after: int, until: int) -> Iterator[Rows]:
        number = 1
        for values in self._values():
            named = (dict(zip(self.columns, each, strict=True)) for each in values)
            yield list(enumerate((msgspec.json.encode(each).decode() for each in named), number))
            number += len(values)

    @abstractmethod
    def _values(self) -> Iterator[list[tuple[Any, ...]]]:
        """In steps, each row's values in the order of `columns`."""


class LinkTable(_Whole):
    """Each link of each page, with what became of its target."""

    columns = ("from", "to", "text", "kind", "status", "verdict", "reason", "written", "final")

    def version(self) -> Version:
        """Raises JobError if the job keeps no links."""
        if not self._db.read(on_demand.has_links):
            raise JobError(
                "the job kept no links; set output.links (--links), and run it with --refresh"
            )
        return super().version()

    def _values(self) -> Iterator[list[tuple[Any, ...]]]:
        after = _START
        while step := self._db.read(_judged_step, after):
            yield [self._row(*link) for link in step]
            after = _place_of(step[-1])

    def _row(self, link: Stored, ending: Ending) -> tuple[Any, ...]:
        hide = self._job.hide
        in_url = self._job.hide_in_url
        return (
            in_url(link.source),
            in_url(link.url),
            hide(link.text) if self._job.secrets or "=" in link.text else link.text,
            link.kind,
            ending.status,
            ending.verdict,
            hide(ending.reason) if ending.reason else None,
            in_url(link.written),
            in_url(ending.hops[-1].url) if len(ending.hops) > 1 else None,
        )


class UrlTable(_Whole):
    """The URLs with some fates, or all if none is named. Raises JobError for an unknown fate."""

    columns = ("url", "fate", "kind", "reason", "status", "depth", "found_on", "settled_at")

    def __init__(self, db: Database, job: Job, fates: list[str]) -> None:
        super().__init__(db, job)
        names = [name for word in fates for name in word.split(",")]
        for name in names:
            if name not in list(Fate):
                raise JobError(f"--urls: {name!r} is not a fate; they are {', '.join(Fate)}")
        self._fates = [Fate(name) for name in names] or list(Fate)

    def _values(self) -> Iterator[list[tuple[Any, ...]]]:
        after = 0
        while step := self._db.read(troubles.with_fates, self._fates, after):
            yield [_url_row(each, self._job.hide, self._job.hide_in_url) for each in step]
            after = step[-1].id


def _url_row(
    url: UrlFacts, hide: Callable[[str], str], in_url: Callable[[str], str]
) -> tuple[Any, ...]:
    return (
        in_url(url.url),
        url.fate,
        url.kind or None,
        hide(url.reason) or None,
        None if url.fate in _UNANSWERED else url.status,
        url.depth,
        url.found_on and in_url(url.found_on),
        url.settled_at and datetime.fromtimestamp(url.settled_at, UTC),
    )
