"""From the words of a command to a job."""

import argparse
import json
import re
import tomllib
from collections.abc import Iterator, Mapping
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any

from crawler.cli import SETTING_FLAGS
from crawler.errors import JobError
from crawler.job import folders, load
from crawler.job.model import Job
from crawler.store import open_store
from crawler.store.database import Database

_NOT_DOMAINS = (".txt", ".csv", ".tsv", ".json", ".jsonl", ".yaml", ".yml", ".tml")
_PATH_FLAGS = ("output", "output.markdown", "seeds_file", "warc", "links", "state")


def job_file(targets: list[str]) -> Path | None:
    """The job file among a command's targets, or None if they are URLs."""
    files = [target for target in targets if _is_file_name(target)]
    if files and len(targets) > 1:
        raise JobError("give one job file, or URLs, but not both")
    for target in targets:
        if target.lower().endswith(_NOT_DOMAINS) and (files or "/" not in target):
            raise JobError(
                f"{target} is not a URL or a job file; "
                f"for a list of seeds, use --seeds-file {target}"
            )
    return Path(files[0]) if files else None


def job_to_run(options: argparse.Namespace, beneath: Mapping[str, Any]) -> Job:
    """The job that `crawler run` names, with its flags laid over it."""
    settings = settings_of(options)
    if path := job_file(options.targets):
        job = load.from_file(path, settings, beneath)
    elif options.targets or "seeds_file" in settings:
        job = load.from_settings({"seeds": options.targets} | _places(settings) | settings, beneath)
    else:
        raise JobError("give a job file or a URL, as in: crawler run https://example.com/")
    has_own_scope = job.scope.include or job.scope.hosts or job.handlers or job.seeds_file
    if job.output.markdown and not has_own_scope:
        job.scope.include = folders.patterns_under(job.seeds)
    return job


def job_to_ask(word: str) -> Job:
    """Questions run no handlers, so the state supplies the settings that code or flags gave."""
    load_job = partial(load.from_settings, {"state": word})
    if not Path(word).is_dir():
        load_job = partial(load.from_file, Path(word), {})
    job = load_job({})
    if job.seeds and not job.handlers:
        return job
    with closing(open_store(job, create=False)) as db:
        return load_job(json.loads(db.read(Database.get, "settings") or "{}"))


def settings_of(options: argparse.Namespace) -> dict[str, Any]:
    """The settings that a command's flags give. Their paths are relative to here, not to a job."""
    settings = {}
    for name in (*SETTING_FLAGS, "output", "output.markdown"):
        value = getattr(options, name, None)
        if name in _PATH_FLAGS and value == "":
            raise JobError(f"{name}: the path is empty")
        if name in _PATH_FLAGS and value and value != "-" and "://" not in value:
            value = str(Path(value).expanduser().absolute())
        if value is not None:
            settings[name] = value
    for name, text in _pairs(options.set, "--set", "sitemaps=true"):
        try:
            settings[name] = tomllib.loads(f"value = {text}")["value"]
        except tomllib.TOMLDecodeError:
            settings[name] = text  # text needs no quotes here
    if args := dict(_pairs(options.arg, "-a", "since=2026-01-01")):
        settings["args"] = args
    return settings


def _pairs(words: list[str], flag: str, example: str) -> Iterator[tuple[str, str]]:
    for word in words:
        name, equals, text = word.partition("=")
        if not (equals and name.strip()):
            raise JobError(f"{flag} {word}: write it as KEY=VALUE, such as {example}")
        yield name.strip(), text


def _is_file_name(target: str) -> bool:
    return "://" not in target and (target.lower().endswith(".toml") or Path(target).is_file())


def _places(settings: dict[str, Any]) -> dict[str, Any]:
    """The output, the name and the state of a job that has no file to be named after."""
    folder = settings.get("output.markdown")
    if folder and "output" not in settings:
        return {"name": Path(folder).name, "state": f"{Path(folder).resolve()}.state"}
    output = Path(settings.get("output", "pages.jsonl")).absolute()
    name = Path(re.sub(r"(?i)\.gz$", "", output.name)).stem or "pages"
    if output.name == "-":
        name = "pipe"
    return {"output": output, "name": name, "state": output.parent / f"{name}.state"}
