"""The `crawler` command. Each subcommand imports what it needs when it runs, so that all of them start quickly."""

import argparse
import sys
from collections.abc import Sequence

from crawler import __version__
from crawler.cli import robots
from crawler.errors import CrawlerError, JobError
from crawler.text import printable


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="crawler", description="A polite, crash-safe web crawler.")
    parser.add_argument("--version", action="version", version=f"crawler {__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    robots.declare(commands.add_parser("robots", help="test, lint or try out a robots.txt"))
    options = parser.parse_args(arguments)
    try:
        return int(options.command(options))
    except CrawlerError as error:
        print(f"crawler: {printable(str(error))}", file=sys.stderr)
        return 2 if isinstance(error, JobError) else 1
