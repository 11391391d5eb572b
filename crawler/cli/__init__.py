"""The `crawler` command. Each subcommand imports what it needs when it runs, so that all of them start quickly."""

import argparse
import gc
import os
import sys
from collections.abc import Callable, Sequence
from importlib import import_module

from crawler import __version__
from crawler.cli import robots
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
    "state": (str, "a folder, or a postgresql:// URL"),
}


def main(arguments: Sequence[str] | None = None) -> int:
    gc.set_threshold(20_000)
    words = list(sys.argv[1:] if arguments is None else arguments)
    options = _parser().parse_args(words, argparse.Namespace(words=words))
    try:
        return int(options.command(options))
    except CrawlerError as error:
        print(f"crawler: {printable(str(error))}", file=sys.stderr)
        return 2 if isinstance(error, JobError) else 1
    except BrokenPipeError:  # as under `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except OSError as error:
        print(f"crawler: {printable(str(error))}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130


def _lazy(module: str, function: str) -> Callable[[argparse.Namespace], int]:
    return lambda options: int(getattr(import_module(f"crawler.cli.{module}"), function)(options))


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="crawler", description="A polite, crash-safe web crawler."
    )
    parser.add_argument("--version", action="version", version=f"crawler {__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)

    def command(
        name: str, module: str, summary: str, of_job: bool = True
    ) -> argparse.ArgumentParser:
        added = commands.add_parser(
            name, help=summary, description=f"{summary[0].upper()}{summary[1:]}."
        )
        added.set_defaults(command=_lazy(module, name))
        if of_job:
            added.add_argument(
                "job",
                metavar="JOB",
                help="a job file, or the state folder of a job that was run on URLs",
            )
        return added

    run = command(
        "run",
        "run",
        "crawl a job file or some URLs, or go on where the last run stopped",
        of_job=False,
    )
    run.add_argument("targets", nargs="*", metavar="JOB.toml | URL")
    run.add_argument(
        "-o",
        "--output",
        metavar="FILE",
        help=".jsonl, .jsonl.gz, .csv, .sqlite, or - (pages.jsonl)",
    )
    again = run.add_mutually_exclusive_group()
    again.add_argument("--fresh", action="store_true", help="forget earlier runs and start over")
    again.add_argument(
        "--refresh", action="store_true", help="revisit a finished job, and find what has changed"
    )
    again.add_argument(
        "--replay",
        nargs="?",
        const="",
        metavar="WARC",
        help="take the pages from the job's WARC file",
    )
    run.add_argument(
        "--workers", type=int, default=1, metavar="N", help="processes that share the job (1)"
    )
    for name, (kind, summary) in SETTING_FLAGS.items():
        run.add_argument(f"--{name.replace('_', '-')}", type=kind, help=summary)
    run.add_argument(
        "--set", action="append", default=[], metavar="KEY=VALUE", help="any setting: sitemaps=true"
    )
    run.add_argument(
        "--log",
        choices=["text", "json", "quiet"],
        default="text",
        help="what goes to standard error",
    )
    run.add_argument("--helper", action="store_true", help=argparse.SUPPRESS)

    demo = command("demo", "run", "crawl a small bundled site on this machine", of_job=False)
    demo.add_argument(
        "--serve",
        nargs="?",
        const=8000,
        type=int,
        metavar="PORT",
        help="only serve the site (8000)",
    )

    status = command("status", "ask", "show how a job stands, also while it runs")
    status.add_argument("--json", action="store_true")
    status.add_argument(
        "--hosts", type=int, default=20, metavar="N", help="how many hosts to list; 0 for all (20)"
    )
    command("why", "ask", "say what became of a URL, or what would").add_argument(
        "url", metavar="URL"
    )
    report = command("report", "ask", "write one HTML page about a job")
    report.add_argument("-o", "--output", default="report.html", metavar="FILE.html")
    export = command("export", "ask", "write a job's records again, in any format")
    export.add_argument("-o", "--output", required=True, metavar="FILE")
    export.add_argument(
        "--changes",
        action="store_true",
        help="only what the last refresh found new, changed or gone",
    )
    command("retry", "ask", "queue a job's failed URLs again, for the next run")
    robots.declare(commands.add_parser("robots", help="test, lint or try out a robots.txt"))
    return parser
