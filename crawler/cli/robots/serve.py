"""`crawler robots serve`: open a file in the page that `cli.playground` serves."""

import argparse
from contextlib import suppress

from crawler.cli.playground import EXAMPLE, Playground
from crawler.cli.robots.output import say
from crawler.cli.robots.source import Source, load
from crawler.errors import JobError
from crawler.robots import MOST_BYTES

_MOST_EDITED = 10_000_000  # bytes; a browser's text box crawls beyond this


def run(options: argparse.Namespace) -> int:
    source = load(options.source, most=_MOST_EDITED) if options.source else Source("", EXAMPLE)
    if len(source.body) > _MOST_EDITED:
        raise JobError(f"{source.name} is over 10 MB, too long to edit; use crawler robots lint")
    notice = _notice(source)
    if source.reading:
        say(notice or source.reading.meaning)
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


def _notice(source: Source) -> str:
    """What the page must say if its text is not the whole of what the site serves."""
    if source.reading and not source.is_served:
        return f"{source.reading.meaning}. The page judges only what you type."
    if source.reading and len(source.body) > MOST_BYTES:
        return (
            f"Only the first 500 KiB of {source.name} were fetched, as no more counts. "
            "To mend the whole file, save it and give its path to crawler robots serve."
        )
    return ""
