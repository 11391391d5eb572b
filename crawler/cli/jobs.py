"""From the words of a command to a job."""

import argparse
import json
import tomllib
from contextlib import closing
from pathlib import Path
from typing import Any

from crawler.cli import SETTING_FLAGS
from crawler.errors import JobError
from crawler.job import load
from crawler.job.model import Job
from crawler.store import open_store
from crawler.store.database import Database

_NOT_DOMAINS = (".txt", ".csv", ".tsv", ".json", ".jsonl", ".yaml", ".yml", ".tml")


def job_to_run(options: argparse.Namespace) -> Job:
    settings = _settings(options)
    targets: list[str] = options.targets
    files = [each for each in targets if "://" not in each and (each.lower().endswith(".toml") or Path(each).is_file())]
    if files and len(targets) > 1:
        raise JobError("give one job file, or URLs, but not both")
    if files and not files[0].lower().endswith(_NOT_DOMAINS):
        return load.from_file(Path(files[0]), settings)
    for target in targets:
        if ("/" not in target and target.lower().endswith(_NOT_DOMAINS)) or files:
            raise JobError(f"{target} is not a URL or a job file; for a list of seeds, use --seeds-file {target}")
    if not targets and "seeds_file" not in settings:
        raise JobError("give a job file or a URL, as in: crawler run https://example.com/")
    output = Path(settings.setdefault("output", "pages.jsonl"))
    name = "pipe" if output.name == "-" else output.name.partition(".")[0] or "pages"
    return load.from_settings({"seeds": targets, "name": name, "state": output.with_name(f"{name}.state"), **settings})


def job_to_ask(word: str) -> Job:
    """A state folder stands for the job that last ran in it, as far as the state knows its settings."""
    if not Path(word).is_dir():
        return load.from_file(Path(word), {})
    job = load.from_settings({"state": word})
    with closing(open_store(job, create=False)) as db:
        return load.from_settings({**json.loads(db.read(Database.get, "settings") or "{}"), "state": word})


def _settings(options: argparse.Namespace) -> dict[str, Any]:
    settings = {name: value for name in (*SETTING_FLAGS, "output") if (value := getattr(options, name)) is not None}
    for name in ("output", "seeds_file", "warc", "state"):  # typed paths are relative to here, not to the job file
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
