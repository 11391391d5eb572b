"""From the words of a command to a job."""

import argparse
import json
import re
import tomllib
from collections.abc import Mapping
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any

from crawler.cli import SETTING_FLAGS
from crawler.errors import JobError
from crawler.job import load
from crawler.job.model import Job
from crawler.store import open_store
from crawler.store.database import Database

_NOT_DOMAINS = (".txt", ".csv", ".tsv", ".json", ".jsonl", ".yaml", ".yml", ".tml")


def job_to_run(options: argparse.Namespace, beneath: Mapping[str, Any]) -> Job:
    settings = _settings(options)
    targets: list[str] = options.targets
    files = [
        each
        for each in targets
        if "://" not in each and (each.lower().endswith(".toml") or Path(each).is_file())
    ]
    if files and len(targets) > 1:
        raise JobError("give one job file, or URLs, but not both")
    if files and not files[0].lower().endswith(_NOT_DOMAINS):
        return load.from_file(Path(files[0]), settings, beneath)
    for target in targets:
        if ("/" not in target and target.lower().endswith(_NOT_DOMAINS)) or files:
            raise JobError(
                f"{target} is not a URL or a job file; for a list of seeds, use --seeds-file {target}"
            )
    if not targets and "seeds_file" not in settings:
        raise JobError("give a job file or a URL, as in: crawler run https://example.com/")
    output = Path(settings.setdefault("output", "pages.jsonl"))
    name = (
        "pipe"
        if output.name == "-"
        else Path(re.sub(r"(?i)\.gz$", "", output.name)).stem or "pages"
    )
    usual = {"seeds": targets, "name": name, "state": output.with_name(f"{name}.state")}
    return load.from_settings(usual | settings, beneath)


def job_to_ask(word: str) -> Job:
    """Questions run no handlers. So the state supplies the settings that their file gave, or that flags did."""
    load_job = partial(load.from_settings, {"state": word})
    if not Path(word).is_dir():
        load_job = partial(load.from_file, Path(word), {})
    job = load_job({})
    if job.seeds and not job.handlers:
        return job
    with closing(open_store(job, create=False)) as db:
        return load_job(json.loads(db.read(Database.get, "settings") or "{}"))


def _settings(options: argparse.Namespace) -> dict[str, Any]:
    settings = {
        name: value
        for name in (*SETTING_FLAGS, "output")
        if (value := getattr(options, name)) is not None
    }
    for name in (
        "output",
        "seeds_file",
        "warc",
        "state",
    ):  # typed paths are relative to here, not to the job file
        if name in settings and settings[name] != "-" and "://" not in settings[name]:
            settings[name] = str(Path(settings[name]).expanduser().absolute())
    for pair in options.set:
        name, equals, text = pair.partition("=")
        if not equals:
            raise JobError(f"--set {pair}: write it as KEY=VALUE, such as sitemaps=true")
        try:
            settings[name.strip()] = tomllib.loads(f"value = {text}")["value"]
        except tomllib.TOMLDecodeError:
            settings[name.strip()] = text  # text needs no quotes here
    return settings
