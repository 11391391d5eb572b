"""How a seeds file is laid out, judged from its first lines: delimiter, headings and URL column."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from crawler.errors import JobError

_DELIMITERS = "\t;,|"
_FULL_URL = re.compile(r"https?://", re.IGNORECASE)
# A last label with letters only tells a domain from a price, a date or a version.
_NAME = r"(?:[\w-]+\.)+(?:[^\W\d_]{2,}|xn--[\w-]+)\.?"
DOMAIN = re.compile(rf"(?:{_NAME}|localhost|\d{{1,3}}(?:\.\d{{1,3}}){{3}})(?::\d+)?(?:[/?#]|$)")
_HEADINGS = (  # the more telling first
    re.compile(r"(seed|start)s?([ _-]?urls?)?"),
    re.compile(r"ur[li]s?"),
    re.compile(r"(web ?)?(site|page|address)(s|es)?([ _-]?url)?|home ?page|(link|domain|host)s?"),
)
# A heading (#), a name (#1 Plumbing), a colour, or a spreadsheet's error (#N/A).
_NO_COMMENT = re.compile(r"#(\d.*|[0-9a-fA-F]{6}|N/A|[A-Z/0]+[!?])?")
_COMMENT = re.compile(r"\s#")

Row = tuple[int, list[str]]  # its first line's number, and its cells


class Layout(NamedTuple):
    delimiter: str  # "" for a plain list
    column: int  # of the URLs
    first_line: int  # of the data
    headings: list[str]


def layout_of(name: str, sample: list[str], delimiter: str | None) -> Layout:
    """Raises JobError if two columns could be the one. `delimiter` is the one declared, if any."""
    if delimiter is None:
        delimiter = _delimiter(sample, named_csv=name.lower().endswith(".csv"))
    table = list(rows(sample, delimiter))
    counts = Counter(place for _, row in table for place, cell in enumerate(row) if _is_url(cell))
    if not counts:
        return Layout(delimiter, 0, 0, [])
    most = max(counts.values())
    columns = [place for place, count in counts.items() if 4 * count >= most]  # not a stray link
    first = next(at for at, (_, row) in enumerate(table) if any(map(_is_url, _cells(row, columns))))
    above = table[:first]
    for heading in _HEADINGS:
        for number, row in reversed(above):
            named = [place for place in counts if _is_headed(row, place, heading)]
            if len(named) == 1:
                return Layout(delimiter, named[0], number + 1, row)
    column = _only_column(name, table, columns)
    number, row = table[first]
    if len(row) == 1:
        # In a plain list, a line above the first URL may be a mistyped one, and earns a complaint.
        return Layout(delimiter, column, 0, [])
    headings = next((row for _, row in above if _is_whole(row, column)), [])
    return Layout(delimiter, column, number, headings)


def rows(lines: Iterable[str], delimiter: str) -> Iterator[Row]:
    """The rows, less comments and empty ones. With no delimiter, each line is one cell."""
    return _table_rows(lines, delimiter) if delimiter else _plain_rows(lines)


def _plain_rows(lines: Iterable[str]) -> Iterator[Row]:
    for number, line in enumerate(lines, 1):
        text = line.strip()
        if not text or text[0] == "#":
            continue
        if "#" in text:
            text = _COMMENT.split(text, maxsplit=1)[0]
        if text[0] == text[-1] == '"':
            text = text[1:-1].replace('""', '"')
        yield number, [text]


def _table_rows(lines: Iterable[str], delimiter: str) -> Iterator[Row]:
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    number = 1
    for row in reader:
        if any(row) and not (row[0].startswith("#") and _is_comment(row)):
            yield number, row
        number = reader.line_num + 1


def _is_comment(row: list[str]) -> bool:
    return len(row) == 1 or not _NO_COMMENT.fullmatch(row[0].strip())


def _is_url(cell: str) -> bool:
    cell = cell.strip()
    return bool(_FULL_URL.match(cell) or DOMAIN.match(cell))


def _cells(row: list[str], columns: list[int]) -> list[str]:
    return [row[place] for place in columns if place < len(row)]


def _is_headed(row: list[str], place: int, heading: re.Pattern[str]) -> bool:
    return place < len(row) and bool(heading.fullmatch(row[place].strip().lower()))


def _is_whole(row: list[str], column: int) -> bool:
    """Whether a row heads the URL column and another, as a title above the table does not."""
    return column < len(row) and bool(row[column].strip()) and sum(map(bool, row)) > 1


def _only_column(name: str, table: list[Row], columns: list[int]) -> int:
    if len(columns) > 1:  # names such as Amazon.com or report.pdf look like domains
        with_scheme = [
            place
            for place in columns
            if any(_FULL_URL.match(row[place].strip()) for _, row in table if place < len(row))
        ]
        columns = sorted(with_scheme or columns)
    if len(columns) > 1:
        listed = " and ".join(str(place + 1) for place in columns)
        raise JobError(
            f"{name} has URLs in columns {listed}; put the heading 'seed' above the one to crawl"
        )
    return columns[0]


def _delimiter(sample: list[str], *, named_csv: bool) -> str:
    """What parts the columns, or "" for a plain list."""
    evidence = {mark: _evidence(sample, mark, named_csv) for mark in _DELIMITERS}
    best = max(evidence, key=evidence.__getitem__)
    return best if any(evidence[best]) else ""


def _evidence(sample: list[str], delimiter: str, named_csv: bool) -> tuple[bool, int]:
    """Whether a header is cut by this mark, and how well the rows are. (False, 0) rules it out.

    URLs hold commas and semicolons too, so a delimiter must prove itself.
    """
    table = [row for _, row in rows(sample, delimiter)]
    seeded = [row for row in table if any(map(_is_url, row))]
    split = [row for row in seeded if len(row) > 1]
    if not split:
        return False, 0
    above = table[: table.index(seeded[0])]
    headed = any(len(row) == len(seeded[0]) > 1 and _is_header(row) for row in above)
    # A spreadsheet would have quoted a URL that holds its delimiter. But `;id=1` is a URL's own.
    is_even = all(len(row) == len(split[0]) and "=" not in row[1] for row in seeded)
    saved = named_csv and not above and is_even
    telling = sum(_cannot_be_one_url(row[0], delimiter) for _, row in rows(sample, ""))
    mostly_split = 2 * len(split) > len(seeded) and 2 * telling >= len(split)
    if not (headed or saved or mostly_split):
        return False, 0
    # Cutting at the wrong mark leaves the right one inside the URL cells.
    clean = sum(_is_url(cell) and not set(cell) & set(_DELIMITERS) for row in split for cell in row)
    return headed, clean + len(split)


def _is_header(row: list[str]) -> bool:
    """Whether a row reads as a header, rather than as a title that holds a comma."""
    if len(row) > 2 or not all(row):
        return True
    return any(_is_headed(row, place, heading) for place in (0, 1) for heading in _HEADINGS)


def _cannot_be_one_url(line: str, delimiter: str) -> bool:
    first, mark, rest = line.partition(delimiter)
    if not mark:
        return False
    is_in_path = _is_url(first) and "/" in _FULL_URL.sub("", first, count=1)
    if not is_in_path or delimiter == "\t":
        return True
    return not rest or first.endswith("/") or bool(re.search(r'[\s"]', line))
