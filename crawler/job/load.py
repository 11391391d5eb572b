"""Making a job from a file or from keywords."""

import copy
import os
import re
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from crawler.errors import JobError
from crawler.job.check import check
from crawler.job.convert import convert, nest, overlay
from crawler.job.model import Job, Politeness
from crawler.model.request import is_public_header

MOST_BYTES = 16_000_000
_VARIABLE = re.compile(r"\$\{(\w+)\}")


def from_settings(settings: Mapping[str, Any], beneath: Mapping[str, Any] = {}) -> Job:
    """The job of some keywords, laid over those `beneath`. Its paths are relative to here."""
    return check(convert(nest(nest({}, beneath), settings)), Path.cwd())


def from_file(path: Path, settings: Mapping[str, Any], beneath: Mapping[str, Any] = {}) -> Job:
    """The job in a TOML file, over `beneath` and under `settings`. Its paths are the file's."""
    try:
        data = _read(path)
        secrets: list[str] = []
        data = {"name": path.stem, "state": f"{path.stem}.state", **_expand(data, secrets)}
        job = convert(nest(overlay(nest({}, beneath), data), settings))
        job.secrets += secrets
        if not (job.output.path or job.output.markdown):
            job.output.path = "pages.jsonl"
        if not job.seeds and not job.seeds_file and not job.handlers:
            raise JobError(
                'there is no seed; add seeds = ["https://example.com/"] above every [table]'
            )
        return check(job, path.absolute().parent)
    except JobError as error:
        raise JobError(f"{path}: {error}") from None


def for_replay(job: Job, own_output: bool) -> Job:
    """The same job with nothing to wait for. Its state and outputs stand beside the real ones."""
    job = copy.deepcopy(job)
    for name in ("markdown", "links") if own_output else ("path", "markdown", "links"):
        path = getattr(job.output, name)
        if path and path != "-" and (job.state or Path(path).exists()):
            setattr(job.output, name, _beside(path))
    job.politeness = Politeness(delay=0, per_host=16, per_address=1000)
    job.network.retries = 0
    job.network.retry_delay = 0
    job.output.warc = None
    for site in job.sites.values():
        site.delay = site.per_host = None
    if job.on_postgres:
        job.name += " replay"
    elif job.state:
        job.state += ".replay"
    return job


def _beside(path: str) -> str:
    return str(Path(path).with_name(f"replay-{Path(path).name}"))


def _read(path: Path) -> dict[str, Any]:
    try:
        if path.stat().st_size > MOST_BYTES:
            raise JobError(
                f"a job file may hold {MOST_BYTES:,} bytes; put long lists in a seeds_file"
            )
        text = path.read_text(encoding="utf-8-sig")
        return tomllib.loads(text)
    except OSError as error:
        raise JobError(f"cannot be read: {error.strerror}") from None
    except UnicodeError:
        raise JobError("is not UTF-8 text; save it as UTF-8") from None
    except RecursionError:
        raise JobError("is nested too deeply") from None
    except tomllib.TOMLDecodeError as error:
        raise JobError(f"is not valid TOML: {error}{_syntax_advice(text, str(error))}") from None


def _syntax_advice(text: str, error: str) -> str:
    place = re.search(r"line (\d+)", error)
    line = text.split("\n")[int(place[1]) - 1] if place else ""
    if "\\" in line:
        return "; write a Windows path with / or in 'single quotes'"
    if line.startswith("```"):
        return "; take out the ``` lines around it"
    if "\xa0" in line:
        return "; that line holds a no-break space, so type its spaces again"
    if re.search("[“”‘’]", line):
        return '; use straight quotes (")'
    if "Invalid value" in error:
        return "; text needs quotes, true and false are lower-case, and decimals take a point"
    return ""


def _expand(value: Any, secrets: list[str], in_header: bool = False) -> Any:
    """Replace each ${NAME} with that environment variable.

    One that stands in a private header or in a URL's query is added to `secrets`.
    """

    def look_up(match: re.Match[str]) -> str:
        if match[1] not in os.environ:
            raise JobError(f"the environment variable {match[1]} is not set")
        if in_header or "?" in match.string[: match.start()]:
            secrets.append(os.environ[match[1]])
        return os.environ[match[1]]

    def is_private(key: str) -> bool:
        return not is_public_header(key) if in_header else key == "headers"

    if isinstance(value, dict):
        return {key: _expand(item, secrets, is_private(key)) for key, item in value.items()}
    if isinstance(value, list):
        return [_expand(item, secrets) for item in value]
    return _VARIABLE.sub(look_up, value) if isinstance(value, str) else value
