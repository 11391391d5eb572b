"""What types cannot say about a job. Checking also puts its URLs and paths in their one form."""

import base64
import ipaddress
import os
import re
from itertools import chain
from pathlib import Path
from urllib.parse import quote, unquote, urlsplit

from crawler.errors import JobError
from crawler.job.model import Auth, Job, Network, Site
from crawler.job.seeds import read_seeds
from crawler.model import urls
from crawler.model.patterns import Patterns
from crawler.model.request import CONNECTION_HEADERS, HEADER_NAME, is_public_header
from crawler.robots.signals import purpose_name

_TOKEN = re.compile(r"[A-Za-z0-9_-]+")
_PROXY_SCHEMES = ("http", "https", "socks4", "socks5", "socks5h")
_RESOURCES = (
    "image",
    "font",
    "media",
    "stylesheet",
    "script",
    "xhr",
    "fetch",
    "eventsource",
    "manifest",
    "other",
)
_SHORTEST_SECRET = 4  # hiding anything shorter would garble ordinary text
# The label of a PEM file, and how the base64 of every Ed25519 key in one begins.
_SIGNS_OF_A_KEY = ("PRIVATE KEY", "MC4CAQAwBQYDK2Vw")


def check(job: Job, folder: Path) -> Job:
    """Raise JobError for a job that cannot work. Its relative paths are put under `folder`."""
    _check_agent(job)
    _check_scope(job)
    _check_paths(job, folder)
    _check_headers_of(job)
    _check_network(job.network)
    job.secrets = _in_all_spellings([*job.secrets, *passwords_of(job)])
    return job


def passwords_of(job: Job) -> set[str]:
    """Those for sites, the proxy and the database. None of them is sent to a site as it is."""
    logins = [job.network.auth, *(site.auth for site in job.sites.values())]
    in_urls = [urlsplit(job.network.proxy or "").password or ""]
    if job.state and job.on_postgres:
        in_urls += re.findall(r"//[^/:]*:(.*)@", job.state)
        in_urls += re.findall(r"password=([^&]*)", job.state)
    return {*(auth.password for auth in logins if auth), *in_urls, *map(unquote, in_urls)}


def checked_url(text: str, place: str, keep_route: bool = False) -> str:
    """A typed URL in its one form. With `keep_route`, an app's #/route stays on it."""
    if not isinstance(text, str):
        raise JobError(f"{place} must be text, not {type(text).__name__}")
    try:
        return urls.typed(text, keep_route)
    except ValueError as error:
        raise JobError(f"{place}: {re.sub(r'[^/]*@', '…@', text)!r} {error}") from None


def checked_path(text: str, folder: Path, place: str) -> str:
    """A typed path, put under `folder` if it is relative."""
    if re.search(r"[\x00-\x1f]", text):  # as TOML and Python read "data\new.csv"
        raise JobError(f"{place}: {text!r} holds a control character; write a path with /")
    # Path.expanduser would raise for a name such as ~draft.csv.
    return str(folder / os.path.expanduser(text))  # noqa: PTH111


def check_headers(headers: dict[str, str], place: str) -> None:
    for name, value in headers.items():
        if not HEADER_NAME.fullmatch(name) or name.lower() in CONNECTION_HEADERS:
            raise JobError(f"{place}: {name!r} is not a header that can be set")
        if not isinstance(value, str):
            raise JobError(f"{place}: the value of {name} must be text")
        if not value.isprintable():
            raise JobError(
                f"{place}: the value of {name} holds a line break or a control character"
            )


def _host(text: str, place: str) -> str:
    if "*" in text:
        if "/" in text:
            raise JobError(f'{place}: {text!r} must be a host alone, such as "*.example.com"')
        return text.lower()
    return urls.host_of(checked_url(text if "://" in text else f"http://{text}", place))


def _check_agent(job: Job) -> None:
    agent = job.agent
    for token in agent.tokens:
        if not _TOKEN.fullmatch(token):
            raise JobError(
                f"agent.token: {token!r} must be one word of letters, digits, - and _, "
                'such as "DocsBot"'
            )
    check_headers({"contact": agent.contact}, "agent")
    try:
        agent.purpose = agent.purpose and purpose_name(agent.purpose)
    except ValueError as error:
        raise JobError(f"agent.purpose: {error}") from None


def _check_scope(job: Job) -> None:
    job.seeds = [checked_url(seed, "seeds", keep_route=True) for seed in job.seeds]
    job.scope.hosts = [_host(host, "scope.hosts") for host in job.scope.hosts]
    job.sites = {_host(host, "sites"): site for host, site in job.sites.items()}
    if any("*" in host for host in job.sites):
        raise JobError("sites: each table names one host, without *")
    Patterns(job.scope.include, "scope.include")
    Patterns(job.scope.exclude, "scope.exclude")
    Patterns(job.scope.sitemap_include, "scope.sitemap_include")
    Patterns(job.scope.sitemap_exclude, "scope.sitemap_exclude")
    Patterns(job.files.match, "files.match")
    Patterns(job.render.match, "render.match")
    for kind in job.render.skip:
        if kind not in _RESOURCES:
            raise JobError(f"render.skip: {kind!r} is not one of {', '.join(_RESOURCES)}")


def check_key_path(path: str) -> None:
    """Refuse a key that is given in place of its path, before any message can show it."""
    if any(sign in path for sign in _SIGNS_OF_A_KEY):
        raise JobError("agent.signing_key is the path of a key's file, not the key itself")


def _check_paths(job: Job, folder: Path) -> None:
    def existing(path: str | None, place: str) -> str | None:
        path = path and checked_path(path, folder, place)
        if path and not Path(path).exists():
            raise JobError(f"{place}: there is no file {path}")
        if path and not Path(path).is_file():
            raise JobError(f"{place}: {path} must be a plain file, not a folder or a pipe")
        return path

    job.seeds_file = existing(job.seeds_file, "seeds_file")
    job.handlers = existing(job.handlers, "handlers")
    check_key_path(job.agent.signing_key or "")
    job.agent.signing_key = existing(job.agent.signing_key, "agent.signing_key")
    job.network.ca_file = existing(job.network.ca_file, "network.ca_file")
    for host, site in job.sites.items():
        site.robots = existing(site.robots, f'sites."{host}".robots')
        site.ca_file = existing(site.ca_file, f'sites."{host}".ca_file')
    for name in ("path", "warc", "markdown", "links"):
        path = getattr(job.output, name)
        if path and path != "-":
            setattr(job.output, name, checked_path(path, folder, f"output.{name}"))
    job.files.folder = checked_path(job.files.folder, folder, "files.folder")
    if job.state and not job.on_postgres:
        if "://" in job.state:
            raise JobError("state must be a folder or a postgresql:// URL")
        job.state = checked_path(job.state, folder, "state")


def _check_headers_of(job: Job) -> None:
    """Turn each `auth` into its header, and note the values that are secrets."""
    tables: dict[str, Network | Site] = {"network": job.network}
    tables |= {f'sites."{host}"': site for host, site in job.sites.items()}
    for place, table in tables.items():
        if table.auth:
            table.headers["Authorization"] = _authorization(table.auth, place)
        check_headers(table.headers, f"{place}.headers")
        for name, value in table.headers.items():
            if _is_secret(name):
                job.secrets += value.split()[-1:]  # without a scheme, such as "Bearer"
    private = [name for name in job.network.headers if not is_public_header(name)]
    if private and _has_several_sites(job):
        raise JobError(
            f"network: the {private[0]} header may be a secret, and the seeds are on several "
            'sites; put it under [sites."the.host"]'
        )


def _check_network(network: Network) -> None:
    network.resolve = {
        _host(host, "network.resolve"): address for host, address in network.resolve.items()
    }
    for host, address in network.resolve.items():
        try:
            ipaddress.ip_address(address)
        except ValueError:
            raise JobError(f'network.resolve."{host}": {address!r} is not an IP address') from None
    if network.proxy and not _is_proxy(network.proxy):
        schemes = ", ".join(_PROXY_SCHEMES)
        raise JobError(f"network.proxy must be like http://host:port; the schemes are {schemes}")


def _is_proxy(url: str) -> bool:
    try:
        proxy = urlsplit(url)
        return proxy.scheme in _PROXY_SCHEMES and bool(proxy.hostname) and proxy.port != 0
    except ValueError:
        return False


def _in_all_spellings(secrets: list[str]) -> list[str]:
    """As given and as in a URL. The longest come first, since one may hold another."""
    spellings = {*secrets, *(quote(secret, safe="/+=&:,") for secret in secrets)}
    long_enough = [secret for secret in spellings if len(secret) >= _SHORTEST_SECRET]
    return sorted(long_enough, key=len, reverse=True)


def _is_secret(header: str) -> bool:
    return bool(re.search("auth|cookie|key|token|secret|pass|session", header, re.IGNORECASE))


def _authorization(auth: Auth, place: str) -> str:
    if (auth.user is None) == (auth.bearer is None):
        raise JobError(f"{place}.auth needs either user and password, or bearer")
    if auth.bearer is not None:
        return f"Bearer {auth.bearer}"
    return f"Basic {base64.b64encode(f'{auth.user}:{auth.password}'.encode()).decode()}"


def _has_several_sites(job: Job) -> bool:
    from_file = read_seeds(Path(job.seeds_file), lambda _: None) if job.seeds_file else ()
    sites = (urls.host_of(seed).removeprefix("www.") for seed in chain(job.seeds, from_file))
    first = next(sites, None)
    return any(site != first for site in sites)
