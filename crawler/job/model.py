"""The settings of a job. One model serves the job file, the flags and the Python keywords."""

import re
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct, field

Seconds = Annotated[float, Meta(ge=0, le=1e9)]
Span = Annotated[float, Meta(gt=0, le=1e9)]
Count = Annotated[int, Meta(ge=0, le=2**53)]
Positive = Annotated[int, Meta(ge=1, le=2**53)]
Patterns = list[Any]  # globs; from Python also re.Pattern
HIDDEN = "[secret]"
_PASSWORD_IN_QUERY = re.compile(
    r"""([?&][\w%.-]{0,40}(?:password|passwd|pwd)(?:%5D)?=)[^&\s"']+""", re.IGNORECASE
)


class Section(Struct, forbid_unknown_fields=True, kw_only=True):
    """A table of settings. docs/reference.md says what each setting means."""


class Agent(Section):
    token: str = "PoliteCrawler"
    fallback: list[str] = []
    contact: str = ""
    purpose: str | None = None
    signing_key: str | None = None
    key_directory: str | None = None
    signature_form: Literal["cloudflare", "draft"] = "cloudflare"

    @property
    def tokens(self) -> tuple[str, ...]:
        return (self.token, *self.fallback)


class Scope(Section):
    hosts: list[str] = []
    include: Patterns = []
    exclude: Patterns = []
    ignore_params: list[str] = []
    sitemaps: bool = False
    sitemap_include: Patterns = []
    sitemap_exclude: Patterns = []
    follow_links: bool = True
    depth: Count | None = None
    exhaustive: bool = False
    requisites: bool = False
    check_external: bool = False


class Politeness(Section):
    delay: Seconds = 1.0
    per_host: Positive = 1
    per_address: Positive = 8
    # RFC 9309, section 2.4: a day at most.
    robots_ttl: Annotated[float, Meta(ge=0, le=86400)] = 86400


class Limits(Section):
    pages: Count | None = None
    pages_per_host: Count | None = None
    seconds: Span | None = None
    body_bytes: Positive = 16_000_000
    file_bytes: Positive = 2_000_000_000
    handler_seconds: Span = 60


class Auth(Section):
    user: str | None = None
    password: str = ""
    bearer: str | None = None


class Network(Section):
    concurrency: Positive | None = None  # None: as many as open files and memory allow
    timeout: Span = 30
    retries: Annotated[int, Meta(ge=0, le=100)] = 3
    retry_delay: Seconds = 2.0
    patience: Seconds = 600
    allow_private: bool = False
    headers: dict[str, str] = {}
    auth: Auth | None = None
    proxy: str | None = None
    ca_file: str | None = None
    resolve: dict[str, str] = {}


class Output(Section):
    path: str | None = None
    warc: str | None = None
    markdown: str | None = None
    links: str | None = None
    copies: bool = True
    write: bool = True


class Changes(Section):
    keep_runs: Positive = 30
    max_age: Seconds = 90 * 86400


class Markdown(Section):
    links: bool = True
    drop: list[str] = []


class Files(Section):
    match: Patterns = []
    folder: str = "files"


class Render(Section):
    match: Patterns = []
    wait_for: str | None = None
    browser: str | None = None
    tabs: Positive = 4
    skip: list[str] = field(default_factory=lambda: ["image", "font", "media"])


class Site(Section):
    delay: Seconds | None = None
    per_host: Positive | None = None
    headers: dict[str, str] = {}
    auth: Auth | None = None
    robots: str | None = None
    ca_file: str | None = None
    nofollow: bool = True


class Field(Section):
    select: str
    all: bool = False
    required: bool = False


class Extract(Section):
    fields: dict[str, str | list[str] | Field]
    match: Any = "*"
    each: str | None = None


class Job(Section):
    """All the settings of a job. `load` makes one, and has it checked."""

    seeds: list[str] = []
    seeds_file: str | None = None
    name: str = "job"
    state: str | None = None
    handlers: str | None = None
    args: dict[str, Any] = {}
    agent: Agent = field(default_factory=Agent)
    scope: Scope = field(default_factory=Scope)
    politeness: Politeness = field(default_factory=Politeness)
    limits: Limits = field(default_factory=Limits)
    network: Network = field(default_factory=Network)
    output: Output = field(default_factory=Output)
    changes: Changes = field(default_factory=Changes)
    markdown: Markdown = field(default_factory=Markdown)
    files: Files = field(default_factory=Files)
    render: Render = field(default_factory=Render)
    sites: dict[str, Site] = {}
    extract: list[Extract] = []
    secrets: list[str] = []  # kept out of logs, reports and WARC files

    @property
    def on_postgres(self) -> bool:
        return (self.state or "").startswith(("postgresql://", "postgres://"))

    def hide(self, text: str) -> str:
        """The text without the job's secrets, or any password in a URL's query."""
        for secret in self.secrets:
            text = text.replace(secret, HIDDEN)
        return _PASSWORD_IN_QUERY.sub(rf"\1{HIDDEN}", text)

    def hide_in_url(self, url: str) -> str:
        """Only in the query: a password such as "admin" must not garble the path in a record."""
        address, mark, query = url.partition("?")
        return address + self.hide(mark + query) if mark else url
