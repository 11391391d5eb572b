"""What the tools print, and their exit statuses."""

import json
import sys

from crawler.support.text import printable

FAILED = 1
UNKNOWN = 3


def say(line: str, *, error: bool = False) -> None:
    """Print text that may come from a file, whatever the terminal's encoding can hold."""
    stream = sys.stderr if error else sys.stdout
    encoding = stream.encoding or "utf-8"
    print(printable(line).encode(encoding, "backslashreplace").decode(encoding), file=stream)


def print_json(report: dict[str, object]) -> None:
    print(json.dumps(report, indent=2))
