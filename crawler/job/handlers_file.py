"""The Python file that a job names, and the arguments that it is given."""

import runpy
import sys
import traceback
from contextvars import ContextVar
from pathlib import Path
from typing import Any

from crawler.errors import JobError

# While a handlers file runs: its job's arguments, so that its top level can use them too.
given_args: ContextVar[dict[str, Any] | None] = ContextVar("given_args", default=None)


class Args(dict[str, Any]):
    """A job's arguments. Asking for one that is missing says how to give it."""

    def __missing__(self, name: str) -> Any:
        raise KeyError(f"the job has no argument {name}; give -a {name}=VALUE, or set it in [args]")


def run_file(path: Path, args: dict[str, Any], job_folder: Path | None) -> dict[str, Any]:
    """Run the file, and give its top-level names. It can import from its folder and its job's."""
    for folder in (job_folder, path.parent):
        if folder and str(folder) not in sys.path:
            sys.path.insert(0, str(folder))
    token = given_args.set(args)
    try:
        return runpy.run_path(str(path), run_name=path.stem)
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        lines = [frame.lineno for frame in frames if frame.filename == str(path)]
        place = f"{path}, line {lines[-1]}" if lines else path
        raise JobError(f"{place}: {type(error).__name__}: {error}") from None
    finally:
        given_args.reset(token)
