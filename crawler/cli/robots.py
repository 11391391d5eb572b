"""`crawler robots test`, `lint` and `serve`."""

from __future__ import annotations

import argparse
import sys
from contextlib import nullcontext, suppress
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from crawler.errors import JobError
from crawler.support.text import counted, duration, printable

if TYPE_CHECKING:
    from crawler.robots.lint import Finding
    from crawler.robots.reading import Reading
    from crawler.robots.verdicts import Verdict

_FAILED = 1
_UNKNOWN = 3
_MOST_EDITED = 10_000_000  # bytes; a browser's text box crawls beyond this
_TOKEN = "PoliteCrawler"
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
    test.set_defaults(command=_test)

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
    lint.set_defaults(command=_lint)
    for tool in (test, lint):
        tool.add_argument("--json", action="store_true", help="print one JSON object")

    serve = tools.add_parser("serve", help="edit and test a file in your browser")
    serve.add_argument(
        "source", metavar="FILE|URL", nargs="?", help=f"what to start from: {_SOURCE}"
    )
    serve.add_argument("--port", type=int, default=0, help="on 127.0.0.1 (default: any free one)")
    serve.set_defaults(command=_serve)


class _Source(NamedTuple):
    name: str
    body: bytes
    reading: Reading | None = None

    @property
    def url(self) -> str | None:
        return self.name if self.reading else None

    @property
    def is_served(self) -> bool:
        """False where a site answered with no file."""
        reading = self.reading
        return reading is None or (reading.known and 200 <= (reading.status or 0) < 300)

    def as_json(self) -> dict[str, object]:
        keys = ("urls", "status", "known", "meaning")
        fetch = self.reading and {key: getattr(self.reading, key) for key in keys}
        return {"source": self.name, "fetch": fetch}


def _site(source: str) -> str | None:
    """The URL that `source` stands for, or None if it is a file."""
    from crawler.model import urls

    # A mistyped file name must not become a request, so only a scheme makes a URL.
    if "://" not in source:
        return None
    try:
        return urls.typed(source)
    except ValueError as error:
        raise JobError(f"the site's address {error}") from None


def _is_file(url: str) -> bool:
    """Whether a URL means a robots.txt, perhaps a misplaced one, rather than a page."""
    return url.partition("?")[0].lower().endswith(("/robots.txt", "/robot.txt"))


def _load(source: str, token: str = _TOKEN, most: int | None = None) -> _Source:
    """Read a byte more than `most`, so that a longer file shows. The default is what counts."""
    from crawler.model import urls
    from crawler.robots import MOST_BYTES

    site = _site(source)
    if site:
        from crawler.api import read_robots

        url = site if _is_file(site) else f"{urls.origin_of(site)}/robots.txt"
        reading = read_robots(url, token)
        return _Source(url, reading.body, reading)
    try:
        with nullcontext(sys.stdin.buffer) if source == "-" else Path(source).open("rb") as file:
            body = file.read((most or MOST_BYTES) + 1)
    except OSError as error:
        raise JobError(
            f"cannot read {source}: {error.strerror}; for a site, start with https://"
        ) from None
    return _Source("<stdin>" if source == "-" else source, body)


def _test(options: argparse.Namespace) -> int:
    from crawler.robots import RobotsTxt
    from crawler.robots.lint import check_file
    from crawler.robots.verdicts import agents_in, doubt_about, judge, tokens_of

    agents = [agent for typed in options.agent or ["*"] for agent in agents_in(typed) or [typed]]
    tokens = [token for agent in agents for token in tokens_of(agent) if token != "*"]
    targets = _targets(options)
    source = _load(options.source, tokens[0] if tokens else _TOKEN)
    known = source.reading is None or source.reading.known
    robots = RobotsTxt.parse(source.body)
    verdicts = [judge(robots, agent, target) for agent in agents for target in targets if known]

    for doubt in filter(None, map(doubt_about, agents)):
        _say(f"crawler: {doubt}", error=True)
    for finding in check_file(source.body, source.url):
        _say(f"crawler: {finding.problem} {finding.effect}", error=True)
    if options.json:
        judged = [verdict.as_json() for verdict in verdicts]
        _print_json(source.as_json() | {"verdicts": judged, "sitemaps": robots.sitemaps})
    else:
        if source.reading:
            _say(source.reading.meaning)
        _print_verdicts(verdicts)

    if not known:
        return _UNKNOWN
    expected = options.expect == "allowed"
    return 0 if all(verdict.explanation.allowed == expected for verdict in verdicts) else _FAILED


def _targets(options: argparse.Namespace) -> list[str]:
    """The URLs to test. Where the file is a site's, they must be on that site."""
    from crawler.model import urls
    from crawler.robots.verdicts import absolute, urls_in

    targets = [url for typed in options.urls for url in urls_in(typed) or [typed]]
    site = _site(options.source)
    if not site:
        return targets or ["/"]
    origin = urls.origin_of(site)
    for target in targets:
        if urls.origin_of(absolute(target, origin)) != origin:
            raise JobError(
                f"{target} is not on {origin}; each scheme, host and port has its own robots.txt"
            )
    return targets or ["/" if _is_file(site) else site]


def _print_verdicts(verdicts: list[Verdict]) -> None:
    if not verdicts:
        return
    rows = [("VERDICT", "AGENT", "URL", "WHY"), *map(_row, verdicts)]
    widths = [min(60, max(map(len, column))) for column in zip(*rows, strict=True)]
    for row in rows:
        _say("  ".join(map(str.ljust, row, widths)).rstrip())
    delays = {verdict.agent: verdict.delay for verdict in verdicts if verdict.delay}
    for agent, delay in delays.items():
        _say(f"{agent} is asked to wait {duration(delay)} between requests")


def _row(verdict: Verdict) -> tuple[str, str, str, str]:
    why = verdict.explanation.reason
    if not verdict.explanation.allowed:
        return "disallowed", verdict.agent, verdict.url, why
    uses = [f"{purpose}={'yes' if yes else 'no'}" for purpose, yes in verdict.usage.items()]
    if uses:
        why += f"; {', '.join(uses)}"
    return "allowed", verdict.agent, verdict.url, why


def _lint(options: argparse.Namespace) -> int:
    from dataclasses import asdict

    from crawler.robots.lint import LEVELS, lint

    source = _load(options.source)
    findings = lint(source.body, source.url)
    if options.json:
        _print_json(source.as_json() | {"findings": list(map(asdict, findings))})
    else:
        if source.reading:
            _say(source.reading.meaning)
        for finding in findings:
            _print_finding(source.name, finding)
        if source.is_served:
            _say(_tally(findings))

    if not source.is_served:
        return _UNKNOWN
    failing = LEVELS[: LEVELS.index(options.fail_on) + 1]
    return _FAILED if any(finding.level in failing for finding in findings) else 0


def _print_finding(name: str, finding: Finding) -> None:
    _say(f"{name}:{finding.line}: {finding.level}: {finding.problem} [{finding.code}]")
    _say(f"    Effect: {finding.effect}")
    _say(f"    Fix: {finding.fix}")
    for rule in finding.missing:
        _say(f"        {rule}")
    if finding.also:
        listed = ", ".join(map(str, finding.also[:10])) + (", ..." if finding.also[10:] else "")
        _say(f"    Likewise on {counted(len(finding.also), 'more line')}: {listed}")


def _tally(findings: list[Finding]) -> str:
    from crawler.robots.lint import LEVELS

    counts = dict.fromkeys(LEVELS, 0)
    for finding in findings:
        counts[finding.level] += 1 + len(finding.also)
    told = [counted(count, level) for level, count in counts.items() if count]
    return ", ".join(told) or "No findings"


def _serve(options: argparse.Namespace) -> int:
    from crawler.cli.playground import EXAMPLE, Playground

    source = _load(options.source, most=_MOST_EDITED) if options.source else _Source("", EXAMPLE)
    if len(source.body) > _MOST_EDITED:
        raise JobError(f"{source.name} is over 10 MB, too long to edit; use crawler robots lint")
    notice = _notice(source)
    if source.reading:
        _say(notice or source.reading.meaning)
    try:
        server = Playground(options.port, source.body, source.url, notice)
    except (OSError, OverflowError) as error:
        raise JobError(
            f"cannot listen on port {options.port} ({error}); choose another with --port"
        ) from None
    with server, suppress(KeyboardInterrupt):
        print(f"Open {server.url} in a browser. No file is changed; Ctrl-C stops.", flush=True)
        server.serve_forever()
    return 0


def _notice(source: _Source) -> str:
    """What the page must say if its text is not the whole of what the site serves."""
    from crawler.robots import MOST_BYTES

    if source.reading and not source.is_served:
        return f"{source.reading.meaning}. The page judges only what you type."
    if source.reading and len(source.body) > MOST_BYTES:
        return (
            f"Only the first 500 KiB of {source.name} were fetched, as no more counts. "
            "To mend the whole file, save it and give its path to crawler robots serve."
        )
    return ""


def _say(line: str, *, error: bool = False) -> None:
    """Print text that may come from a file, whatever the terminal's encoding can hold."""
    stream = sys.stderr if error else sys.stdout
    encoding = stream.encoding or "utf-8"
    print(printable(line).encode(encoding, "backslashreplace").decode(encoding), file=stream)


def _print_json(report: dict[str, object]) -> None:
    import json

    print(json.dumps(report, indent=2))
