"""Which headers go where. Any custom header but Accept-* may be a secret, so it stays with its site."""

from pathlib import Path

from multidict import CIMultiDict

from crawler import __version__
from crawler.fetch.decoding import ACCEPTED
from crawler.job.model import Job
from crawler.job.seeds import read_seeds
from crawler.model import urls
from crawler.model.request import is_public_header


class Headers:
    def __init__(self, job: Job) -> None:
        agent, custom = job.agent, job.network.headers
        self._token = agent.token
        self._sites = job.sites
        self._private = {
            name: value for name, value in custom.items() if not is_public_header(name)
        }
        self._homes: set[str] = set()
        self._secure_hosts = {urls.host_of(seed) for seed in job.seeds if seed.startswith("https:")}
        self._secure_hosts -= {urls.host_of(seed) for seed in job.seeds if seed.startswith("http:")}
        self.public = CIMultiDict(
            {
                "User-Agent": f"{agent.token}/{__version__}"
                + (f" (+{agent.contact})" if agent.contact else ""),
                "Accept": "text/html,application/xhtml+xml,*/*;q=0.8",
                "Accept-Encoding": ACCEPTED,
            }
        )
        self._add(
            self.public, {name: value for name, value in custom.items() if is_public_header(name)}
        )
        if self._private:
            for seed in (
                *job.seeds,
                *(read_seeds(Path(job.seeds_file), lambda _: None) if job.seeds_file else ()),
            ):
                self._homes |= urls.twins(seed)

    def adopt(self, url: str) -> None:
        """With no seed, the first URL that the program itself fetches stands in for one."""
        if not self._homes:
            self._homes = urls.twins(url)

    def for_request(
        self, url: str, host: str, own: dict[str, str], cookies: str | None
    ) -> CIMultiDict[str]:
        headers = self.public.copy()
        if self._private and urls.origin_of(url) in self._homes:
            self._add(headers, self._private)
        if (site := self._sites.get(host)) and (
            url.startswith("https:") or host not in self._secure_hosts
        ):
            self._add(headers, site.headers)
        if own:
            self._add(headers, own)
        if cookies:
            headers["Cookie"] = (
                f"{headers['Cookie']}; {cookies}" if "Cookie" in headers else cookies
            )
        return headers

    def _add(self, headers: CIMultiDict[str], more: dict[str, str]) -> None:
        headers.update(more)
        if self._token not in headers["User-Agent"]:
            headers["User-Agent"] = f"{self._token} {headers['User-Agent']}"
