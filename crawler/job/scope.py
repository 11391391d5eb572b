"""Admission: which URLs belong to the job, and which of them are the same."""

import re
from collections import Counter
from collections.abc import Iterable
from hashlib import blake2b

import msgspec

from crawler.job.model import Job
from crawler.model import urls
from crawler.model.fate import Fate
from crawler.model.patterns import Patterns, glob
from crawler.model.queued import FIRST, Link, QueuedUrl, rank
from crawler.model.request import PLAIN, Request

LONGEST_URL = 4096
MOST_REPEATS = 5  # of one path segment
TOO_DEEP = "scope.depth"
_REMEMBERED = 50_000

_ESCAPE = re.compile(r"%[0-9a-fA-F]{2}")
# A reference that means the same on every page of a folder, unlike "?page=2" or "http:?page=2".
_SAME_ACROSS_FOLDER = re.compile(r"https?://|[\w./~%-][^:]*$")


class Scope:
    def __init__(self, job: Job) -> None:
        self.depth = job.scope.depth
        self.include = Patterns(job.scope.include)
        self.files = Patterns(job.files.match)
        self._exclude = Patterns(job.scope.exclude)
        self._hosts = {host for host in job.scope.hosts if "*" not in host}
        self._host_globs = [glob(host) for host in job.scope.hosts if "*" in host]
        self._ignored = [glob(name.lower()) for name in job.scope.ignore_params]
        # Most links repeat (menus, footers). Remembering recent ones spares the store; it is never the authority.
        self._seen_urls: set[str] = set()
        self._seen_references: dict[str, set[str]] = {}
        self._remembered = 0

    def admit(self, url: str, depth: int, parent: int | None, request: Request = PLAIN) -> Link:
        host = urls.host_of(url)
        if request.kind == "page" and self.files and self.files.match(url):
            request = msgspec.structs.replace(request, kind="file")
        link = Link(host, self.key(url, request), url, depth, parent, rank(depth, request.priority))
        link.any_host = (
            request.kind != "page"
            or host in self._hosts
            or any(g.match(host) for g in self._host_globs)
        )
        if objection := self._objection(url, depth, request):
            link.fate, (link.kind, link.reason), link.url = (
                Fate.SKIPPED,
                objection,
                url[: LONGEST_URL + 1],
            )
        if request is not PLAIN:
            link.request = msgspec.json.encode(request).decode()
            link.rank = FIRST if request.chain else link.rank
        return link

    def admit_found(self, references: Iterable[str], base: str, queued: QueuedUrl) -> list[Link]:
        """The links of a page, less those admitted lately."""
        if (
            self._remembered > _REMEMBERED or self.depth is not None
        ):  # the shortest way needs every link
            self.forget()
        folder = base.partition("?")[0].rpartition("/")[0]
        if (known := self._seen_references.get(folder)) is None:
            known = self._seen_references[folder] = set()
            self._remembered += 3
        links = []
        for reference in [reference for reference in references if reference not in known]:
            self._remembered += 1 + len(reference) // 100
            if _SAME_ACROSS_FOLDER.match(reference):
                known.add(reference)
            if (url := urls.resolve(reference, base)) and url not in self._seen_urls:
                self._seen_urls.add(url)
                links.append(self.admit(url, queued.depth + 1, queued.id))
        return links

    def survey(self, origin: str) -> Link:
        return self.admit(f"{origin}/robots.txt", 0, None, Request(kind="survey"))

    def forget(self) -> None:
        self._seen_urls.clear()
        self._seen_references.clear()
        self._remembered = 0

    def key(self, url: str, request: Request = PLAIN) -> int:
        """What makes a request new on its host: the method, the URL less ignored parameters, and the body."""
        if "%" in url:
            url = _ESCAPE.sub(_one_spelling, url)
        if self._ignored and "?" in url:
            address, _, query = url.partition("?")
            kept = [
                pair
                for pair in query.split("&")
                if not self._ignores(pair.partition("=")[0].lower())
            ]
            url = f"{address}?{'&'.join(kept)}" if kept else address
        identity = url.encode()
        if request.method != "GET" or request.salt or request.kind == "survey":
            body = (
                b"" if request.login_page else request.body
            )  # a later login takes the place of the earlier one
            identity = b"\n".join(
                [identity, f"{request.method} {request.salt} {request.kind}".encode(), body]
            )
        return int.from_bytes(blake2b(identity, digest_size=8).digest(), signed=True)

    def _ignores(self, name: str) -> bool:
        return any(pattern.match(name) for pattern in self._ignored)

    def _objection(self, url: str, depth: int, request: Request) -> tuple[str, str] | None:
        if len(url) > LONGEST_URL:
            return "URL too long", f"the URL has more than {LONGEST_URL:,} characters"
        if depth == 0:
            return None  # the job names it outright
        if url.count("/") > MOST_REPEATS + 2:
            segment, times = Counter(url.partition("?")[0].split("/")[3:]).most_common(1)[0]
            if times > MOST_REPEATS:
                return "repeating path", f"the segment {segment!r} stands {times} times in the path"
        if self._exclude and (pattern := self._exclude.match(url)):
            return "scope.exclude", f"it matches {pattern!r} in scope.exclude"
        if request.kind == "page" and self.include and not self.include.match(url):
            return "scope.include", "it matches no pattern in scope.include"
        if self.depth is not None and depth > self.depth + (
            request.kind == "file"
        ):  # a page's files come with it
            return TOO_DEEP, f"it is more than {self.depth} links from a seed"
        return None


def _one_spelling(escape: re.Match[str]) -> str:
    """RFC 3986, section 6.2.2: these spellings name the same resource."""
    letter = chr(int(escape[0][1:], 16))
    return (
        letter if letter.isascii() and (letter.isalnum() or letter in "-._~") else escape[0].upper()
    )
