"""`crawler robots`, for a site's owner. This file declares the tools, and imports none of them.

`test`, `lint` and `serve` are a file each. They get their robots.txt from `source`, and print
through `output`.
"""

import argparse
from functools import partial
from importlib import import_module

_SOURCE = "a file, - for standard input, or a site's URL"


def declare(parser: argparse.ArgumentParser) -> None:
    tools = parser.add_subparsers(title="tools", metavar="TOOL", required=True)

    test = tools.add_parser(
        "test",
        help="say whether URLs may be fetched, and which line decides",
        epilog="Exit status: 0 every verdict is as expected, 1 one is not, 2 bad usage, "
        "3 the rules are unknown.",
    )
    test.add_argument("source", metavar="FILE|URL", help=_SOURCE)
    test.add_argument(
        "urls",
        metavar="URL",
        nargs="*",
        help="a URL or a path to test (default: the first URL, or /)",
    )
    test.add_argument(
        "--agent",
        metavar="TOKEN",
        action="append",
        help="a crawler's product token; repeat it for several; A,B with no space is one crawler "
        "that falls back from A to B (default: *)",
    )
    test.add_argument(
        "--expect",
        choices=("allowed", "disallowed"),
        default="allowed",
        help="default: %(default)s",
    )
    test.set_defaults(command=partial(_run, "test"))

    lint = tools.add_parser(
        "lint",
        help="find mistakes, each with its effect and its fix",
        epilog="Exit status: 0 passed, 1 a finding at the --fail-on level or above, 2 bad usage, "
        "3 no file served.",
    )
    lint.add_argument("source", metavar="FILE|URL", help=_SOURCE)
    lint.add_argument(
        "--fail-on",
        choices=("error", "warning", "note"),
        default="warning",
        help="default: %(default)s",
    )
    lint.set_defaults(command=partial(_run, "lint"))
    for tool in (test, lint):
        tool.add_argument("--json", action="store_true", help="print one JSON object")

    serve = tools.add_parser("serve", help="edit and test a file in your browser")
    serve.add_argument(
        "source", metavar="FILE|URL", nargs="?", help=f"what to start from: {_SOURCE}"
    )
    serve.add_argument("--port", type=int, default=0, help="on 127.0.0.1 (default: any free one)")
    serve.set_defaults(command=partial(_run, "serve"))


def _run(tool: str, options: argparse.Namespace) -> int:
    return int(import_module(f"{__name__}.{tool}").run(options))
