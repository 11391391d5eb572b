"""The settings as Python keywords, for type checkers. `model` has their defaults and bounds."""

import re
from collections.abc import Mapping, Sequence
from os import PathLike
from typing import Any, Literal, TypedDict

AnyPath = str | PathLike[str]
Table = Mapping[str, Any]
Texts = str | Sequence[str] | set[str]
UrlPatterns = str | re.Pattern[str] | Sequence[str | re.Pattern[str]]


class Settings(TypedDict, total=False):
    seeds: Texts
    seeds_file: AnyPath | None
    name: str
    state: AnyPath | None
    handlers: AnyPath | None
    args: Table
    secrets: Texts

    # agent
    token: str
    fallback: Texts
    contact: str
    purpose: str | None
    signing_key: AnyPath | None
    key_directory: str | None
    signature_form: Literal["cloudflare", "draft"]

    # scope
    hosts: Texts
    include: UrlPatterns
    exclude: UrlPatterns
    ignore_params: Texts
    sitemaps: bool
    sitemap_include: UrlPatterns
    sitemap_exclude: UrlPatterns
    follow_links: bool
    depth: int | None
    exhaustive: bool
    requisites: bool
    check_external: bool

    # politeness
    delay: float
    per_host: int
    per_address: int
    robots_ttl: float

    # limits
    pages: int | None
    pages_per_host: int | None
    seconds: float | None
    body_bytes: int
    file_bytes: int
    handler_seconds: float

    # network
    concurrency: int | None
    timeout: float
    retries: int
    retry_delay: float
    patience: float
    allow_private: bool
    headers: Mapping[str, str]
    auth: Mapping[str, str] | None
    proxy: str | None
    ca_file: AnyPath | None
    resolve: Mapping[str, str]

    # output
    output: AnyPath | Table | None
    warc: AnyPath | None
    links: AnyPath | None

    # Whole tables, as in a job file.
    agent: Table
    scope: Table
    politeness: Table
    limits: Table
    network: Table
    changes: Table
    markdown: Table
    files: Table
    render: Table
    sites: Mapping[str, Table]
    extract: Table | Sequence[Table]
