"""Running jobs as a user would: from Python, or with the `crawler` command in a folder."""

import json
import os
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass

from crawler import Crawler

QUICK = {"delay": 0, "retry_delay": 0.02, "timeout": 5}  # as keywords
_QUICK_TABLES = {"politeness": {"delay": 0}, "network": {"retry_delay": 0.02, "timeout": 5}}


async def run(*seeds, **settings):
    return await Crawler(*seeds, **QUICK | settings).crawl()


@dataclass
class Ending:
    code: int
    out: str
    err: str


class Process:
    def __init__(self, words, folder, **options):
        self._out, self._err = tempfile.TemporaryFile(), tempfile.TemporaryFile()  # noqa: SIM115
        command = [sys.executable, "-m", "crawler", *map(str, words)]
        self.popen = subprocess.Popen(
            command,
            cwd=folder,
            stdin=subprocess.DEVNULL,
            stdout=self._out,
            stderr=self._err,
            **options,
        )

    @property
    def running(self):
        return self.popen.poll() is None

    @property
    def said(self):
        return self._text(self._err)

    def until(self, holds, seconds=60):
        deadline = time.monotonic() + seconds
        while not holds() and self.running and time.monotonic() < deadline:
            time.sleep(0.002)
        assert holds(), f"the crawl did not get that far: {self._text(self._err)}"
        return self

    def wait(self, seconds=120):
        return Ending(self.popen.wait(seconds), self._text(self._out), self._text(self._err))

    def kill(self):
        self.popen.kill()
        self.popen.wait()

    def close(self):
        self.kill()
        self._out.close()
        self._err.close()

    def _text(self, file):
        return os.pread(file.fileno(), 1 << 26, 0).decode(errors="replace")


class Folder:
    def __init__(self, path):
        self.path = path
        self.processes = []

    def job(self, *seeds, file="job.toml", **settings):
        """Write a job file that does not wait. Tables are dicts: politeness={"delay": 1}."""
        tables = {
            name: {**table, **settings.get(name, {})} for name, table in _QUICK_TABLES.items()
        }
        lines = [
            f"{name} = {_toml(value)}"
            for name, value in {"seeds": list(seeds), **settings, **tables}.items()
        ]
        (self.path / file).write_text("\n".join(lines) + "\n", encoding="utf-8")
        return self

    def start(self, *words, **options):
        self.processes.append(Process(words or ("run", "job.toml"), self.path, **options))
        return self.processes[-1]

    def run(self, *words, **options):
        return self.start(*words, **options).wait()

    def records(self, name="pages.jsonl"):
        return [json.loads(line) for line in (self.path / name).read_bytes().splitlines()]

    def urls(self, name="pages.jsonl"):
        return sorted(record["url"] for record in self.records(name))


def _toml(value):
    if isinstance(value, dict):
        return (
            "{"
            + ", ".join(f"{json.dumps(key)} = {_toml(item)}" for key, item in value.items())
            + "}"
        )
    if isinstance(value, list):
        return f"[{', '.join(map(_toml, value))}]"
    return json.dumps(value, ensure_ascii=False)
