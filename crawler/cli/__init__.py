"""The `crawler` command: its words, and all that it shows to a person.

This file declares the subcommands. Each imports what it needs when it runs, so all start quickly.

run, jobs, progress, demo             `run` and `demo`: from words to a job, and its display
ask, status, why                      the commands that question a state
report, findings, broken              the report and --fail-on-broken
shell, keys, robots, playground       the tools that need no crawl
"""

import argparse
import gc
import io
import os
import sys
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import partial
from importlib import import_module
from typing import TextIO

from crawler import __version__
from crawler.cli import keys, robots
from crawler.errors import CrawlerError, JobError
from crawler.support.text import printable

# Flags that stand for a setting of the job. --set reaches all the others.
SETTING_FLAGS: dict[str, tuple[type, str]] = {
    "token": (str, "the product token, which picks the robots.txt group"),
    "contact": (str, "a URL or an address for site owners"),
    "delay": (float, "seconds between requests to a host (1)"),
    "per_host": (int, "requests to a host at once (1)"),
    "depth": (int, "the most links from a seed"),
    "pages": (int, "the most pages for the whole job"),
    "seeds_file": (str, "a list or CSV of seeds"),
    "warc": (str, "also keep the pages in this WARC file"),
    "links": (str, "also write a table of every link: .csv, .jsonl or .sqlite"),
    "state": (str, "a folder, or a postgresql:// URL"),
    "requisites": (bool, "also fetch the styles, scripts, images and fonts that pages need"),
    "check_external": (bool, "ask once for each link to another host"),
}
_FORMATS = ".jsonl, .jsonl.gz, .csv, .sqlite, or -"


def main(arguments: Sequence[str] | None = None) -> int:
    gc.set_threshold(100_000)
    _plug_closed_streams()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a locale may lack a page's letters
    words = list(sys.argv[1:] if arguments is None else arguments)
    options = _parser().parse_args(words, argparse.Namespace(words=words))
    try:
        return int(options.command(options))
    except BrokenPipeError:  # as under `| head`
        _silence(sys.stdout)
        return 1
    except (CrawlerError, OSError) as error:
        _flush(sys.stdout)
        with suppress(OSError):
            print(f"crawler: {printable(str(error))}", file=sys.stderr)
        return 2 if isinstance(error, JobError) else 1
    except KeyboardInterrupt:
        return 130
    finally:
        _flush(sys.stderr)


def _plug_closed_streams() -> None:
    """After `2>&-`, the next file or socket would take that number, and uvloop aborts on it."""
    for number, name in enumerate(("stdin", "stdout", "stderr")):
        if getattr(sys, name) is None:
            # Data must not vanish, so writing to standard output still fails.
            plug = os.open(os.devnull, os.O_WRONLY if name == "stderr" else os.O_RDONLY)
            os.set_inheritable(plug, True)
            setattr(sys, name, os.fdopen(plug, "w" if number else "r"))


def _flush(stream: TextIO) -> None:
    """Python flushes the standard streams as it exits, and changes the status if that fails."""
    try:
        stream.flush()
    except OSError:
        _silence(stream)


def _silence(stream: TextIO) -> None:
    os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("crawler", description="A polite, crash-safe web crawler.")
    parser.add_argument("--version", action="version", version=f"crawler {__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)

    def command(name: str, module: str, summary: str) -> argparse.ArgumentParser:
        """Declare a command, which is the function of that name in that module."""

        def run(options: argparse.Namespace) -> int:
            return int(getattr(import_module(f"crawler.cli.{module}"), name)(options))

        description = f"{summary[0].upper()}{summary[1:]}."
        added = commands.add_parser(name, help=summary, description=description)
        added.set_defaults(command=run)
        return added

    def question(name: str, summary: str) -> argparse.ArgumentParser:
        added = command(name, "ask", summary)
        meaning = "a job file, or the state folder of a job that was run on URLs"
        added.add_argument("job", metavar="JOB", help=meaning)
        return added

    _declare_run(command("run", "run", "crawl a job file or some URLs, or go on with them"))
    _declare_shell(command("shell", "shell", "try selectors on a page, in Python"))
    _declare_demo(command("demo", "run", "crawl a small bundled site on this machine"))
    _declare_status(question("status", "show how a job stands, also while it runs"))
    why = question("why", "say what became of a URL, or what would")
    why.add_argument("url", metavar="URL")
    report = question("report", "write one HTML page about a job")
    meaning = "a file, or - (report.html)"
    report.add_argument("-o", "--output", default="report.html", metavar="FILE", help=meaning)
    _declare_export(question("export", "write a job's records again, in any format"))
    question("retry", "queue a job's failed URLs again, for the next run")
    robots.declare(commands.add_parser("robots", help="test, lint or try out a robots.txt"))
    keys.declare(commands.add_parser("keys", help="make and publish a key that signs requests"))
    return parser


def _declare_run(run: argparse.ArgumentParser) -> None:
    add = run.add_argument
    add("targets", nargs="*", metavar="JOB.toml | URL")
    add("-o", "--output", metavar="FILE", help=f"{_FORMATS} (pages.jsonl)")
    add(
        "--markdown",
        dest="output.markdown",
        metavar="FOLDER",
        help="write each page under the seed's path as a Markdown file",
    )
    again = run.add_mutually_exclusive_group().add_argument
    again("--fresh", action="store_true", help="forget earlier runs and start over")
    again("--refresh", action="store_true", help="revisit a finished job, and find what changed")
    again("--update", action="store_true", help="revisit only what is likely to have changed")
    again("--replay", nargs="?", const="", metavar="WARC", help="take the pages from a WARC file")
    add("--workers", type=int, default=1, metavar="N", help="processes that share the job (1)")
    _declare_settings(run, SETTING_FLAGS)
    add("--fail-on-broken", action="store_true", help="exit with status 4 if a link is broken")
    styles = ["text", "json", "quiet"]
    add("--log", choices=styles, default="text", help="what goes to standard error")
    add("--helper", action="store_true", help=argparse.SUPPRESS)


def _declare_shell(shell: argparse.ArgumentParser) -> None:
    add = shell.add_argument
    add("target", metavar="URL | FILE", help="a page to fetch, or a saved one")
    add("--get", metavar="SELECTOR", help="only print each value of this selector")
    add("--job", metavar="JOB.toml", help="fetch with this job's settings, hooks and cookies")
    add("--render", action="store_true", help="open the page in the browser first")
    _declare_settings(shell, ["token", "contact", "delay"])


def _declare_settings(command: argparse.ArgumentParser, names: Iterable[str]) -> None:
    for name in names:
        kind, summary = SETTING_FLAGS[name]
        flag = f"--{name.replace('_', '-')}"
        if kind is bool:
            command.add_argument(flag, action="store_true", default=None, help=summary)
        else:
            command.add_argument(flag, type=kind, help=summary)
    repeated = partial(command.add_argument, action="append", default=[])
    repeated("--set", metavar="KEY=VALUE", help="any setting: sitemaps=true")
    repeated("-a", "--arg", metavar="NAME=VALUE", help="an argument for the job's handlers")


def _declare_demo(demo: argparse.ArgumentParser) -> None:
    meaning = "only serve the site (8000)"
    demo.add_argument("--serve", nargs="?", const=8000, type=int, metavar="PORT", help=meaning)


def _declare_status(status: argparse.ArgumentParser) -> None:
    add = status.add_argument
    add("--json", action="store_true", help="print one JSON object")
    add("--hosts", type=int, default=20, metavar="N", help="how many to list; 0 for all (20)")


def _declare_export(export: argparse.ArgumentParser) -> None:
    add = export.add_argument
    add("-o", "--output", required=True, metavar="FILE", help=_FORMATS)
    meaning = "only the records that the last run found new, changed or gone"
    add("--changes", action="store_true", help=meaning)
    add(
        "--since", type=int, metavar="RUN", help="with --changes: those of every run after this one"
    )
    add("--links", action="store_true", help="the table of links, in place of the records")
    meaning = "the URLs with their fates; all, or those with these fates"
    add("--urls", nargs="*", metavar="FATE", help=meaning)
