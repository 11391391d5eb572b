"""Seeds from a file as people bring it: a plain list, or a spreadsheet's CSV or TSV with a URL column."""

import csv
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, islice
from pathlib import Path

from crawler.errors import JobError
from crawler.model import urls
from crawler.model.request import PLAIN, Request
from crawler.support.text import shorten

_SAMPLE = 1000  # lines from which the layout is judged
_DELIMITERS = "\t;,|"
_END = "\uffff"  # a line added after the last: if a cell swallows it, a quote was left open
_FULL_URL = re.compile(r"https?://", re.IGNORECASE)
# A last label with letters only tells a domain from a price, a date or a version.
_DOMAIN = re.compile(
    r"(?:(?:[\w-]+\.)+(?:[^\W\d_]{2,}|xn--[\w-]+)\.?|localhost|\d{1,3}(?:\.\d{1,3}){3})(?::\d+)?(?:[/?#]|$)"
)
_HEADINGS = (  # the more telling first
    re.compile(r"(seed|start)s?([ _-]?urls?)?"),
    re.compile(r"ur[li]s?"),
    re.compile(r"(web ?)?(site|page|address)(s|es)?([ _-]?url)?|home ?page|(link|domain|host)s?"),
)
_CREDENTIALS = re.compile(r"^(\w+://)?.*:.*@", re.DOTALL)

_Row = tuple[int, list[str]]


def read_seed_requests(
    path: Path, complain: Callable[[str], None]
) -> Iterator[tuple[str, Request]]:
    return ((url, PLAIN) for url in read_seeds(path, complain))


def read_seeds(path: Path, complain: Callable[[str], None]) -> Iterator[str]:
    """Stream the file's URLs, normalised. Each bad line goes to `complain`, and the rest go on."""
    found = False
    try:
        with path.open(encoding="utf-8-sig", errors="replace") as file:
            for number, text in _cells(path.name, file):
                try:
                    url = _seed(text)
                except ValueError as error:
                    shown = shorten(_CREDENTIALS.sub(r"\1…@", text[:2000]), 100)
                    complain(f"{path.name} line {number}: {shown!r} {error}")
                else:
                    found = True
                    yield url
    except OSError as error:
        raise JobError(f"cannot read the seeds file {path}: {error.strerror}") from None
    except csv.Error as error:
        raise JobError(
            f"{path.name} is not valid CSV ({error}); look for a quote that is never closed"
        ) from None
    if not found:
        raise JobError(
            f"{path.name} holds no seed; give one URL on each line, or a CSV with a column of URLs"
        )


def _seed(text: str) -> str:
    if "\ufffd" in text:
        raise ValueError("is not UTF-8; save the file as UTF-8")
    if "\t" in text or "\n" in text or " http" in text:
        raise ValueError("holds more than a URL; give each its own line")
    if text[0].isdigit() and re.fullmatch(r"[\d.]+", text) and not _DOMAIN.match(text):
        raise ValueError(
            "is a number, not a URL"
        )  # a browser would take 12.50 for the address 12.0.0.50
    return urls.typed(text)


def _cells(name: str, file: Iterator[str]) -> Iterator[tuple[int, str]]:
    """The text that should be a URL, with its line number, for each line that has any."""
    sample = list(islice(file, _SAMPLE))
    if any("\0" in line for line in sample):
        raise JobError(
            f"{name} is not UTF-8 text; save it as CSV UTF-8, not as a workbook or as UTF-16"
        )
    if sample and (declared := re.fullmatch(r'"?sep=(.)"?\s*', sample[0], re.IGNORECASE)):
        delimiter, sample[0] = declared[1], "\n"
    else:
        delimiter = _delimiter(sample, named_csv=name.lower().endswith(".csv"))
    column, start = _column(name, list(_rows(sample, delimiter)))
    for number, row in _rows(chain(sample, file, ["\n", _END]), delimiter):
        if row[-1].endswith(_END):
            if row != [_END]:
                raise JobError(f"{name} line {number} opens a quote that is never closed")
        elif number >= start and column < len(row) and (text := row[column].strip()):
            yield number, text


def _rows(lines: Iterable[str], delimiter: str) -> Iterator[_Row]:
    """Rows, less comments. With no delimiter, each line is one cell."""
    if not delimiter:
        for number, line in enumerate(lines, 1):
            if (text := line.strip()) and text[0] != "#":
                if "#" in text:
                    text = re.split(r"\s#", text, maxsplit=1)[0]
                yield (
                    number,
                    [text[1:-1].replace('""', '"') if text[0] == text[-1] == '"' else text],
                )
        return
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    number = 1
    for row in reader:
        if any(row) and not (row[0].startswith("#") and _is_comment(row)):
            yield number, row
        number = reader.line_num + 1


def _is_comment(row: list[str]) -> bool:
    """Not if the first cell is a heading (#), a name (#1 Plumbing), a colour or a spreadsheet's error (#N/A)."""
    return len(row) == 1 or not re.fullmatch(
        r"#(\d.*|[0-9a-fA-F]{6}|N/A|[A-Z/0]+[!?])?", row[0].strip()
    )


def _is_url(cell: str) -> bool:
    cell = cell.strip()
    return bool(_FULL_URL.match(cell) or _DOMAIN.match(cell))


def _delimiter(sample: list[str], *, named_csv: bool) -> str:
    """What parts the columns, or "" for a plain list. URLs hold commas too, so a delimiter must prove itself."""
    whole = [row[0] for _, row in _rows(sample, "")]
    best, most = "", (0, 0)
    for delimiter in _DELIMITERS:
        rows = [row for _, row in _rows(sample, delimiter)]
        seeded = [row for row in rows if any(map(_is_url, row))]
        split = [row for row in seeded if len(row) > 1]
        if not split:
            continue
        above = rows[: rows.index(seeded[0])]
        headed = any(
            len(row) == len(seeded[0]) > 1 and (len(row) > 2 or _names(row)) for row in above
        )
        telling = sum(delimiter in line and _cannot_be_one_url(line, delimiter) for line in whole)
        # A spreadsheet would have quoted a URL that holds its delimiter. `;id=1` is a URL's own, though.
        saved = (
            named_csv
            and not above
            and all(len(row) == len(split[0]) and "=" not in row[1] for row in seeded)
        )
        if headed or saved or (2 * len(split) > len(seeded) and 2 * telling >= len(split)):
            # Cutting at the wrong mark leaves the right one inside the URL cells.
            clean = sum(
                _is_url(cell) and not set(cell) & set(_DELIMITERS) for row in split for cell in row
            )
            best, most = max(
                (best, most), (delimiter, (headed, clean + len(split))), key=lambda each: each[1]
            )
    return best


def _names(row: list[str]) -> bool:
    """Whether a row reads as a header, rather than as a title that holds a comma."""
    return not all(row) or any(
        heading.fullmatch(cell.strip().lower()) for cell in row for heading in _HEADINGS
    )


def _cannot_be_one_url(line: str, delimiter: str) -> bool:
    first, _, rest = line.partition(delimiter)
    in_path = _is_url(first) and "/" in _FULL_URL.sub("", first, count=1)
    return (
        not in_path
        or delimiter == "\t"
        or not rest
        or first[-1] == "/"
        or bool(re.search(r'[\s"]', line))
    )


def _column(name: str, rows: list[_Row]) -> tuple[int, int]:
    """The URL column, and the line on which its data starts."""
    counts = Counter(place for _, row in rows for place, cell in enumerate(row) if _is_url(cell))
    if not counts:
        return 0, 0
    columns = [
        place for place, count in counts.items() if 4 * count >= max(counts.values())
    ]  # not a stray link
    first = next(
        at
        for at, (_, row) in enumerate(rows)
        if any(_is_url(row[c]) for c in columns if c < len(row))
    )
    above = rows[:first]
    for heading in _HEADINGS:
        for number, row in reversed(above):
            named = [
                c for c in counts if c < len(row) and heading.fullmatch(row[c].strip().lower())
            ]
            if len(named) == 1:
                return named[0], number + 1
    if len(columns) > 1:  # names such as Amazon.com or report.pdf look like domains
        full = {
            c
            for _, row in rows
            for c in columns
            if c < len(row) and _FULL_URL.match(row[c].strip())
        }
        columns = sorted(full or columns)
    if len(columns) > 1:
        listed = " and ".join(str(place + 1) for place in columns)
        raise JobError(
            f"{name} has URLs in columns {listed}; put the heading 'seed' above the one to crawl"
        )
    # In a plain list, a line above the first URL may be a mistyped URL, so it earns a complaint.
    return columns[0], rows[first][0] if len(rows[first][1]) > 1 else 0
