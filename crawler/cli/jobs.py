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
from crawler.job import load
from crawler.job.check import checked_path
from crawler.job.convert import is_list
from crawler.job.model import Job
from crawler.job.scope import Scope
from crawler.model import urls
from crawler.store import open_store, queries
from crawler.store.database import Database
from crawler.store.sqlite import FILE_NAME
from crawler.support.text import counted

_FOR_SEEDS = "for a list of seeds, use --seeds-file {}"
_FOR_JOBS = "a job file is TOML, named like job.toml"
# Suffixes of files that are given to `run` by mistake, and what to do instead.
_MISTAKES = {
    ".txt": _FOR_SEEDS,
    ".csv": _FOR_SEEDS,
    ".tsv": _FOR_SEEDS,
    ".xlsx": "save a list of seeds as CSV, and use --seeds-file",
    ".json": _FOR_JOBS,
    ".jsonl": _FOR_JOBS,
    ".yaml": _FOR_JOBS,
    ".yml": _FOR_JOBS,
    ".tml": _FOR_JOBS,
    ".state": "to go on with that job, repeat the command that began it",
    ".py": 'run it with python, or name it in a job file: handlers = "{}"',
}
_BESIDE_A_JOB = (".csv", ".jsonl", ".gz", ".sqlite", ".db", ".warc", ".py")
_PATH_FLAGS = ("output", "output.markdown", "seeds_file", "warc", "links", "state")


def job_file(targets: list[str]) -> Path | None:
    """The job file among a command's targets, or None if they are URLs."""
    files = [target for target in targets if _is_file_name(target)]
    if files and len(targets) > 1:
        raise JobError("give one job file, or URLs, but not both")
    for target in targets:
        _refuse_if_mistaken(target)
    return Path(files[0]) if files else None


def job_to_run(options: argparse.Namespace, beneath: Mapping[str, Any]) -> Job:
    """The job that `crawler run` names, with its flags laid over it."""
    settings = settings_of(options)
    if path := job_file(options.targets):
        return load.from_file(path, settings, beneath)
    if not (options.targets or "seeds_file" in settings):
        raise JobError("give a job file or a URL, as in: crawler run https://example.com/")
    return load.from_settings({"seeds": options.targets} | _places(settings) | settings, beneath)


def notes_of_another_crawl(job: Job) -> list[str]:
    """For the summary, if the state holds records and knows none of the job's seeds as seeds.

    Crawls of URLs in one folder share the default output, and so become one job.
    """
    if job.on_postgres or not (job.seeds and job.state and Path(job.state, FILE_NAME).exists()):
        return []
    scope = Scope(job)
    with closing(open_store(job)) as db:  # a kill may have left it without its tables
        for seed in job.seeds:
            known = db.read(queries.url_by_key, urls.host_of(seed), scope.key(seed))
            if known and known.depth == 0:
                return []
        count = db.read(queries.record_count)
    if not count:
        return []
    return [
        f"the output also holds {counted(count, 'record')} of an earlier crawl with other seeds; "
        "give each crawl its own -o, or start over with --fresh"
    ]


def job_to_ask(word: str) -> Job:
    """Questions run no handlers, so the state supplies the settings that code or flags gave."""
    if "://" in word:  # it is not shown, as it may hold a password
        raise JobError(
            "JOB is a job file or a state folder, not a URL; "
            "for PostgreSQL, write a job file with the job's seeds, state and name"
        )
    path = Path(word)
    if path.is_dir():
        load_job = partial(load.from_settings, {"state": word})
    else:
        _refuse_if_named_after_a_job(path)
        load_job = partial(load.from_file, path, {})
    with closing(open_store(load_job({}), create=False)) as db:
        stored = json.loads(db.read(Database.get, "settings") or "{}")
    stored.get("agent", {}).pop("signing_key", None)  # no question needs it, and it may have moved
    return load_job(stored)


def settings_of(options: argparse.Namespace) -> dict[str, Any]:
    """The settings that a command's flags give. Their paths are relative to here, not to a job."""
    settings = {}
    for name in (*SETTING_FLAGS, "output", "output.markdown"):
        value = getattr(options, name, None)
        if name in _PATH_FLAGS and value == "":
            raise JobError(f"{name}: the path is empty")
        if name in _PATH_FLAGS and value and value != "-" and "://" not in value:
            value = checked_path(value, Path.cwd(), name)
        if value is not None:
            settings[name] = value
    for name, text in _pairs(options.set, "--set", "sitemaps=true"):
        value = _value(text)
        if name in settings and is_list(name):
            value = [*_listed(settings[name]), *_listed(value)]
        settings[name] = value
    if args := dict(_pairs(options.arg, "-a", "since=2026-01-01")):
        settings["args"] = args
    return settings


def _pairs(words: list[str], flag: str, example: str) -> Iterator[tuple[str, str]]:
    for word in words:
        name, equals, text = word.partition("=")
        if not (equals and name.strip()):
            raise JobError(f"{flag} {word}: write it as KEY=VALUE, such as {example}")
        yield name.strip(), text


def _value(text: str) -> Any:
    try:
        return tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError:
        return text  # text needs no quotes here


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _refuse_if_mistaken(target: str) -> None:
    """A file's name could pass for a domain, which would then join the job in this folder."""
    path = Path(target)
    suffix = path.suffix.lower()
    if "://" in target or suffix not in _MISTAKES:
        return
    could_be_url = "/" in target or suffix == ".py"  # Paraguay's
    if path.exists() or not could_be_url:
        raise JobError(f"{target} is not a URL or a job file; {_MISTAKES[suffix].format(target)}")


def _refuse_if_named_after_a_job(path: Path) -> None:
    """Its output or its handlers, say, or its name alone."""
    if path.is_file() and not path.name.lower().endswith(_BESIDE_A_JOB):
        return
    for suffix in (".toml", ".state"):
        job = path.parent / f"{_stem(path)}{suffix}"
        if job.exists():
            raise JobError(f"{path} is not a job file or a state folder; did you mean {job}?")


def _stem(path: Path) -> str:
    return Path(re.sub(r"(?i)\.gz$", "", path.name)).stem


def _is_file_name(target: str) -> bool:
    return "://" not in target and (target.lower().endswith(".toml") or Path(target).is_file())


def _places(settings: dict[str, Any]) -> dict[str, Any]:
    """The output, the name and the state of a job that has no file to be named after."""
    folder = settings.get("output.markdown")
    if folder and "output" not in settings:
        folder = Path(str(folder))  # one that is not text is refused later, by name
        return {"name": folder.name, "state": f"{folder.resolve()}.state"}
    named = settings.get("output")
    output = Path(named if isinstance(named, str) else "pages.jsonl")
    name = "pipe" if output.name == "-" else _stem(output) or "pages"
    return {"output.path": output, "name": name, "state": output.parent / f"{name}.state"}
