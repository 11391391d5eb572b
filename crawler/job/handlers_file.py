"""The Python file that a job names, and the arguments that it is given."""

import sys
import traceback
from contextvars import ContextVar
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

from crawler.errors import JobError


class Args(dict[str, Any]):
    """A job's arguments. Asking for one that is missing says how to give it."""

    def __missing__(self, name: str) -> Any:
        raise KeyError(f"the job has no argument {name}; give -a {name}=VALUE, or set it in [args]")


class _Loading(NamedTuple):
    args: dict[str, Any]
    names: dict[str, Any]  # those that the file has made so far


_loading: ContextVar[_Loading | None] = ContextVar("loading", default=None)


def given_args() -> dict[str, Any]:
    """While a handlers file runs: its job's arguments, so that its top level can use them too."""
    loading = _loading.get()
    return loading.args if loading else {}


def refuse_early_run(crawler: object) -> None:
    """A file that runs its own crawler as it is loaded would crawl without the job's settings."""
    loading = _loading.get()
    if loading and any(value is crawler for value in loading.names.values()):
        raise JobError('the job runs this Crawler; put the call under `if __name__ == "__main__":`')


def run_file(path: Path, args: dict[str, Any], job_folder: Path | None) -> dict[str, Any]:
    """Run the file, and give its top-level names. It can import from its folder and its job's."""
    for folder in (job_folder, path.parent):
        if folder and str(folder) not in sys.path:
            sys.path.insert(0, str(folder))
    names = vars(_new_module(path))
    token = _loading.set(_Loading(args, names))
    try:
        exec(compile(path.read_bytes(), path, "exec"), names)
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        lines = [frame.lineno for frame in frames if frame.filename == str(path)]
        place = f"{path}, line {lines[-1]}" if lines else path
        kind = "" if isinstance(error, JobError) else f"{type(error).__name__}: "
        raise JobError(f"{place}: {kind}{error}") from None
    finally:
        _loading.reset(token)
    return names


def _new_module(path: Path) -> ModuleType:
    """It stays in sys.modules, where pickle and the readers of annotations look for it."""
    name = path.stem
    while name in sys.modules:
        name += "_"
    module = sys.modules[name] = ModuleType(name)
    module.__file__ = str(path)
    return module
