"""Admission: which URLs belong to the job, and which of them are the same."""

import re
from collections import Counter
from collections.abc import Collection, Iterable
from hashlib import blake2b

import msgspec

from crawler.job.model import Job
from crawler.job.recent_links import RecentLinks
from crawler.model import urls
from crawler.model.fate import Fate
from crawler.model.patterns import Patterns, glob
from crawler.model.queued import FIRST, Link, QueuedUrl, rank
from crawler.model.request import PLAIN, Request
from crawler.model.urls import LONGEST_HOST

LONGEST_URL = 4096
MOST_REPEATS = 5  # of one path segment

# Kinds of skipped URLs that other modules look for.
TOO_DEEP = "scope.depth"
NOFOLLOW = "nofollow"
PASSED_OVER = "passed over"

# Parameters that can only be a session or a tracker. Names such as sid, session_id and ref are not
# here, because on some sites they name the page.
_TRACKERS = """
    phpsessid jsessionid aspsessionid* oscsid zenid
    utm_* gclid gclsrc dclid gbraid wbraid gad_source srsltid _ga _gl fbclid igshid msclkid yclid
    ttclid twclid li_fat_id mc_cid mc_eid mkt_tok _hsenc _hsmi __hstc __hssc __hsfp
""".split()  # noqa: SIM905
# The sessions that Java and ASP.NET put in the path, for a client that has sent no cookie.
_SESSION_IN_PATH = re.compile(r"(?i:;jsessionid=)[^/;]*|/\(S\([a-z0-5]{24}\)\)(?=/)")

_ESCAPE = re.compile(r"%[0-9a-fA-F]{2}")
_MOST_ASIDE = 50_000  # recent requisites and checks that are remembered


class Scope:
    """Turns a URL into a `Link`: its key on its host, its rank, and whether it is to be fetched."""

    def __init__(self, job: Job) -> None:
        self.depth = job.scope.depth
        self.checks_links = job.scope.check_external
        self.include = Patterns(job.scope.include)
        self.files = Patterns(job.files.match)
        self._exclude = Patterns(job.scope.exclude)
        self._exhaustive = job.scope.exhaustive
        self.takes_requisites = job.scope.requisites
        self._hosts = {host for host in job.scope.hosts if "*" not in host}
        self._host_globs = [glob(host) for host in job.scope.hosts if "*" in host]
        self._deaf_to_nofollow = {host for host, site in job.sites.items() if not site.nofollow}

        ignored = [name.lower() for name in (*_TRACKERS, *job.scope.ignore_params)]
        self._ignored_names = {name for name in ignored if "*" not in name}
        globs = [glob(name).pattern for name in ignored if "*" in name]
        self._ignored_globs = re.compile("|".join(globs))

        # When the first changes, stored URLs need new keys. When the second does, a new verdict.
        self.key_settings = (ignored, _SESSION_IN_PATH.pattern)
        self.thrift_settings = (self._exhaustive, sorted(self._deaf_to_nofollow))

        self._followed = RecentLinks()
        self._marked = RecentLinks()  # apart, since a plain link to the same URL is news
        self._aside: set[tuple[str, str]] = set()  # recent requisites and checks, with their kinds

    def admit(self, url: str, depth: int, parent: int | None, request: Request = PLAIN) -> Link:
        """The link to store for a URL: queued, or skipped with the reason."""
        host = urls.host_of(url)
        if request.kind == "page" and self.files and self.files.match(url):
            request = msgspec.structs.replace(request, kind="file")
        link = Link(host, self.key(url, request), url, depth, parent, rank(depth, request.priority))
        link.any_host = request.kind != "page" or self.names_host(host)
        if len(host) > LONGEST_HOST:
            link.host = host[:LONGEST_HOST]  # or it might not fit the store's index
            _skip(link, "bad host name", f"its host has more than {LONGEST_HOST} characters")
        elif objection := self._objection(url, depth, request):
            _skip(link, *objection)
        if request is not PLAIN:
            link.request = msgspec.json.encode(request).decode()
            if request.chain:
                link.rank = FIRST
        return link

    def admit_found(
        self,
        references: Iterable[str],
        base: str,
        queued: QueuedUrl,
        nofollow: Collection[str] = (),
    ) -> list[Link]:
        """The links of a page, less those admitted lately.

        References that are also in `nofollow` are skipped, unless `files.match` asks for them.
        """
        if self.depth is not None:  # the shortest way needs every link
            self.forget()
        depth = queued.depth + 1
        links = []
        if nofollow:
            references = list(references)
            marked = [each for each in references if each in nofollow]
            references = [each for each in references if each not in nofollow]
            for url in self._marked.new_urls(marked, base):
                links.append(self._admit_marked(url, depth, queued.id))
        found = self._followed.new_urls(references, base)
        return [self.admit(url, depth, queued.id) for url in found] + links

    def admit_aside(self, wanted: Iterable[str], queued: QueuedUrl, request: Request) -> list[Link]:
        """A page's requisites or its links to check, less those admitted lately."""
        if len(self._aside) > _MOST_ASIDE:
            self._aside.clear()
        new = [url for url in wanted if (request.kind, url) not in self._aside]
        self._aside.update((request.kind, url) for url in new if len(url) < 1000)
        return [self.admit(url, queued.depth + 1, queued.id, request) for url in new]

    def _admit_marked(self, url: str, depth: int, parent: int) -> Link:
        link = self.admit(url, depth, parent)
        if self.heeds_nofollow(link.host) and not self.files.match(url):
            _skip(link, NOFOLLOW, "the links to it say rel=nofollow")
        return link

    def heeds_nofollow(self, host: str) -> bool:
        """False for a site whose owner runs the job, and has turned nofollow off."""
        return host not in self._deaf_to_nofollow

    def upholds(self, kind: str, link: Link) -> bool:
        """Whether a stored URL stays skipped for a cause that `admit` cannot see in the URL."""
        if link.depth == 0 or link.request:
            return False
        if kind == NOFOLLOW:
            return self.heeds_nofollow(link.host)
        return kind == PASSED_OVER and not self._exhaustive

    def survey(self, origin: str) -> Link:
        """The errand that queues an origin's sitemaps."""
        return self.admit(f"{origin}/robots.txt", 0, None, Request(kind="survey"))

    def forget(self) -> None:
        """Offer every link to the store again, as is needed after a commit was lost."""
        self._followed.clear()
        self._marked.clear()
        self._aside.clear()

    def key(self, url: str, request: Request = PLAIN) -> int:
        """What makes a request new on its host: the method, the canonical URL and the body."""
        url = self.canonical(url)
        identity = url.encode()
        if request.key is not None:
            hop = url if request.chain else ""  # its redirects must not be taken for itself
            identity = f"key {request.key} {hop}".encode(errors="surrogatepass")
        elif request.method != "GET" or request.salt or request.kind == "survey":
            manner = f"{request.method} {request.salt} {request.kind}".encode()
            # A later login takes the place of the earlier one.
            body = b"" if request.login_page else request.body
            identity = b"\n".join([identity, manner, body])
        return int.from_bytes(blake2b(identity, digest_size=8).digest(), signed=True)

    def canonical(self, url: str) -> str:
        """One spelling for all URLs that are the same request. It is compared, and never sent."""
        if "%" in url:
            url = _ESCAPE.sub(_one_spelling, url)
        if "?" not in url and ";" not in url and "(" not in url:
            return url
        url, hash_mark, route = url.partition("#")
        address, mark, query = url.partition("?")
        kept = [pair for pair in query.split("&") if not self._ignores(pair)]
        query = mark + "&".join(kept) if kept else ""
        return _SESSION_IN_PATH.sub("", address) + query + hash_mark + route

    def _ignores(self, pair: str) -> bool:
        name = pair.partition("=")[0].lower()
        return name in self._ignored_names or bool(self._ignored_globs.match(name))

    def names_host(self, host: str) -> bool:
        """Whether scope.hosts names it. A seed's host need not be named."""
        if host in self._hosts:
            return True
        return bool(self._host_globs) and any(each.match(host) for each in self._host_globs)

    def _objection(self, url: str, depth: int, request: Request) -> tuple[str, str] | None:
        """The kind and the reason, if the URL is to be skipped."""
        if len(url) > LONGEST_URL:
            return "URL too long", f"the URL has more than {LONGEST_URL:,} characters"
        if depth == 0:
            return None  # the job names it outright
        if url.count("/") > MOST_REPEATS + 2 and (repeats := _repeats_in(url)):
            return "repeating path", repeats
        if self._exclude and (pattern := self._exclude.match(url)):
            return "scope.exclude", f"it matches {pattern!r} in scope.exclude"
        if request.kind == "requisite":  # it comes with its page, wherever it is
            return (
                None
                if self.takes_requisites
                else ("scope.requisites", "only a page's look needs it")
            )
        if request.kind == "check":
            return None if self.checks_links else ("scope.check_external", "it is on another host")
        if request.kind == "page" and self.include and not self.include.match(url):
            return "scope.include", "it matches no pattern in scope.include"
        if self.depth is not None:
            deepest = self.depth + (request.kind == "file")  # a page's files come with it
            if depth > deepest:
                return TOO_DEEP, f"it is more than {self.depth} links from a seed"
        return None


def _repeats_in(url: str) -> str | None:
    """The reason, if a segment stands too often in the URL's path."""
    segments = url.partition("?")[0].split("/")[3:]
    if len(segments) - len(set(segments)) < MOST_REPEATS:
        return None
    segment, times = Counter(segments).most_common(1)[0]
    if times <= MOST_REPEATS:
        return None
    return f"the segment {segment!r} stands {times} times in the path"


def _skip(link: Link, kind: str, reason: str) -> None:
    link.fate = Fate.SKIPPED
    link.kind = kind
    link.reason = reason
    link.url = link.url[: LONGEST_URL + 1]


def _one_spelling(escape: re.Match[str]) -> str:
    """RFC 3986, section 6.2.2: these spellings name the same resource."""
    letter = chr(int(escape[0][1:], 16))
    if letter.isascii() and (letter.isalnum() or letter in "-._~"):
        return letter
    return escape[0].upper()
