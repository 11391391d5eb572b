"""Seeds from a file as people bring it: a plain list, or a spreadsheet's CSV or TSV."""

import csv
import re
from collections.abc import Callable, Iterator
from itertools import chain, islice, zip_longest
from pathlib import Path

from crawler.errors import JobError
from crawler.job.seed_layout import DOMAIN, Layout, layout_of, rows
from crawler.model import urls
from crawler.model.request import PLAIN, Request
from crawler.support.text import shorten

_SAMPLE = 1000  # lines from which the layout is judged
_END = "\uffff"  # a line added after the last: if a cell swallows it, a quote was left open
_UNDECODED = "\ufffd"
_NOT_UTF8 = "is not UTF-8; save the file as UTF-8"
_DECLARED_DELIMITER = re.compile(r'"?sep=(.)"?\s*', re.IGNORECASE)
_CREDENTIALS = re.compile(r"^(\w+://)?.*:.*@", re.DOTALL)
_NUMBER = re.compile(r"[\d.]+")

Complain = Callable[[str], None]


def read_seeds(path: Path, complain: Complain) -> Iterator[str]:
    """Stream the file's URLs alone."""
    return (url for url, _ in read_seed_requests(path, complain))


def read_seed_requests(path: Path, complain: Complain) -> Iterator[tuple[str, Request]]:
    """Stream the file's URLs, each with its row's other cells as its request's data.

    Each bad line goes to `complain`, and the rest go on. A file that is of no use raises JobError.
    """
    try:
        with path.open(encoding="utf-8-sig", errors="replace") as file:
            yield from _seeds_in(file, path.name, complain)
    except OSError as error:
        raise JobError(f"cannot read the seeds file {path}: {error.strerror}") from None
    except csv.Error as error:
        raise JobError(
            f"{path.name} is not valid CSV ({error}); look for a quote that is never closed"
        ) from None


def _seeds_in(file: Iterator[str], name: str, complain: Complain) -> Iterator[tuple[str, Request]]:
    sample = list(islice(file, _SAMPLE))
    layout = _judge(name, sample)
    column = layout.column
    names = _column_names(layout)
    found = False
    for number, row in rows(chain(sample, file, ["\n", _END]), layout.delimiter):
        if row[-1].endswith(_END) and row != [_END]:
            raise JobError(f"{name} line {number} opens a quote that is never closed")
        text = row[column].strip() if number >= layout.first_line and column < len(row) else ""
        if not text or text == _END:
            continue
        try:
            url = _seed(text)
        except ValueError as error:
            shown = shorten(_CREDENTIALS.sub(r"\1…@", text[:2000]), 100)
            complain(f"{name} line {number}: {shown!r} {error}")
            continue
        found = True
        if not layout.delimiter:
            yield url, PLAIN
            continue
        data = _data(row, names, column)
        if _UNDECODED in "".join(row):
            for key in [key for key, value in data.items() if _UNDECODED in value]:
                del data[key]
                complain(f"{name} line {number}: the cell under {key!r} {_NOT_UTF8}")
        yield url, Request(data=data) if data else PLAIN
    if not found:
        raise JobError(
            f"{name} holds no seed; give one URL on each line, or a CSV with a column of URLs"
        )


def _judge(name: str, sample: list[str]) -> Layout:
    """The file's layout. A first line such as `sep=;` is blanked, once it has been heeded."""
    if any("\0" in line for line in sample):
        raise JobError(
            f"{name} is not UTF-8 text; save it as CSV UTF-8, not as a workbook or as UTF-16"
        )
    declared = _DECLARED_DELIMITER.fullmatch(sample[0]) if sample else None
    if declared:
        sample[0] = "\n"
    return layout_of(name, sample, declared[1] if declared else None)


def _column_names(layout: Layout) -> list[str]:
    """The headings. One that repeats an earlier one counts as none."""
    names: list[str] = []
    for heading in layout.headings:
        name = " ".join(heading.split())
        names.append("" if name in names else name)
    return names


def _data(row: list[str], names: list[str], url_column: int) -> dict[str, str]:
    """The cells beside the URL, by heading. One with no heading is `column_N`, unless empty."""
    data = {}
    for place, (name, cell) in enumerate(zip_longest(names, row, fillvalue="")):
        if place != url_column and (name or cell.strip()):
            data[name or f"column_{place + 1}"] = cell.strip()
    return data


def _seed(text: str) -> str:
    if _UNDECODED in text:
        raise ValueError(_NOT_UTF8)
    if "\t" in text or "\n" in text or " http" in text:
        raise ValueError("holds more than a URL; give each its own line")
    # A browser would take 12.50 for the address 12.0.0.50.
    if text[0].isdigit() and _NUMBER.fullmatch(text) and not DOMAIN.match(text):
        raise ValueError("is a number, not a URL")
    return urls.typed(text, keep_route=True)
