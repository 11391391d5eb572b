"""Which headers go where. Any custom one but Accept-* may be a secret, and stays with its site."""

from collections.abc import Mapping
from functools import cached_property
from pathlib import Path

from multidict import CIMultiDict

from crawler import __version__
from crawler.fetch.decoding import ACCEPTED
from crawler.job.model import Job
from crawler.job.seeds import read_seeds
from crawler.model import urls
from crawler.model.request import Request, is_public_header

_LONGEST_REFERER = 4096


class Headers:
    """Makes each request's headers. `public` holds those that every site may see."""

    def __init__(self, job: Job) -> None:
        self._job = job
        custom = job.network.headers
        self._private = {name: custom[name] for name in custom if not is_public_header(name)}
        self._first_own_url: str | None = None
        secure = {urls.host_of(seed) for seed in job.seeds if seed.startswith("https:")}
        plain = {urls.host_of(seed) for seed in job.seeds if seed.startswith("http:")}
        self._secure_hosts = secure - plain
        contact = f" (+{job.agent.contact})" if job.agent.contact else ""
        self.public: CIMultiDict[str] = CIMultiDict()
        self.public["User-Agent"] = f"{job.agent.token}/{__version__}{contact}"
        self.public["Accept"] = "text/html,application/xhtml+xml,*/*;q=0.8"
        self.public["Accept-Encoding"] = ACCEPTED
        self._add(self.public, {name: custom[name] for name in custom if is_public_header(name)})

    def adopt(self, url: str) -> None:
        """With no seed, the first URL that the program itself fetches stands in for one."""
        self._first_own_url = self._first_own_url or url

    def is_home(self, url: str) -> bool:
        """Whether a URL is on one of the seeds' own sites, where secrets may go."""
        homes = self._seed_origins
        if not homes and self._first_own_url:
            homes = urls.twins(self._first_own_url)
        return urls.origin_of(url) in homes

    def for_request(
        self, url: str, host: str, request: Request, cookies: str | None
    ) -> CIMultiDict[str]:
        headers = self.public.copy()
        if request.source:
            headers.update(self._provenance(url, request, request.source))
        if self._private and self.is_home(url):
            self._add(headers, self._private)
        site = self._job.sites.get(host)
        if site and (url.startswith("https:") or host not in self._secure_hosts):
            self._add(headers, site.headers)
        if request.headers:
            self._add(headers, request.headers)
        if cookies:
            given = headers.get("Cookie")
            headers["Cookie"] = f"{given}; {cookies}" if given else cookies
        return headers

    def keep_token(self, headers: CIMultiDict[str]) -> None:
        """Whatever else User-Agent says, it names the token whose robots.txt rules we obey."""
        token = self._job.agent.token
        agent = headers.get("User-Agent", self.public["User-Agent"])
        headers["User-Agent"] = agent if token in agent else f"{token} {agent}"

    def _add(self, headers: CIMultiDict[str], more: Mapping[str, str]) -> None:
        headers.update(more)
        self.keep_token(headers)

    @cached_property
    def _seed_origins(self) -> set[str]:
        origins: set[str] = set()
        for seed in self._job.seeds:
            origins |= urls.twins(seed)
        if self._job.seeds_file:
            for seed in read_seeds(Path(self._job.seeds_file), lambda _: None):
                origins |= urls.twins(seed)
        return origins

    def _provenance(self, url: str, request: Request, source: str) -> dict[str, str]:
        """Referer and Origin, by the browsers' default policy: strict-origin-when-cross-origin.

        What one hop of a redirect has withheld stays withheld from the later ones.
        """
        home = urls.origin_of(source)
        visited = {urls.origin_of(hop) for hop in (*request.chain, url)}
        downgraded = home.startswith("https:") and any(hop.startswith("http:") for hop in visited)
        headers = {}
        if not downgraded:
            headers["Referer"] = self._without_secrets(source) if visited == {home} else f"{home}/"
        if request.method not in ("GET", "HEAD"):
            headers["Origin"] = "null" if downgraded or len(visited) > 1 else home
        return headers

    def _without_secrets(self, url: str) -> str:
        """As much of a URL as holds no secret: all of it, its path, or only its origin."""
        origin = urls.origin_of(url)
        target = urls.target_of(url)
        for part in (target, target.partition("?")[0]):
            if self._job.hide(part) == part and len(origin + part) <= _LONGEST_REFERER:
                return origin + part
        return f"{origin}/"
