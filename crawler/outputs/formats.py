"""File formats that grow by appending: each turns a run of stored rows into bytes that can follow the earlier ones."""

import csv
import gzip
import io
import re
from typing import Any

import msgspec

from crawler.errors import StateError

MOST_COLUMNS = 1999  # SQLite's limit, less our key
_PLAIN_NUMBER = re.compile(r"-[0-9]+(\.[0-9]+)?")


class Format:
    """JSON Lines."""

    tabular = False  # whether a new field changes what was written before

    def head(self, columns: list[str]) -> bytes:
        return b""

    def encode(self, rows: list[Any], columns: list[str]) -> bytes:
        return ("\n".join(rows) + "\n").encode()


class Gzipped(Format):
    """Each run is a gzip member of its own, so the file can be cut back between any two."""

    def __init__(self, inner: Format) -> None:
        self._inner, self.tabular = inner, inner.tabular

    def head(self, columns: list[str]) -> bytes:
        return gzip.compress(self._inner.head(columns), mtime=0)

    def encode(self, rows: list[Any], columns: list[str]) -> bytes:
        return gzip.compress(self._inner.encode(rows, columns), compresslevel=6, mtime=0)


class Csv(Format):
    tabular = True

    def head(self, columns: list[str]) -> bytes:
        return (
            "\ufeff".encode() + self._lines([columns]) if columns else b""
        )  # the BOM tells Excel that it is UTF-8

    def encode(self, rows: list[Any], columns: list[str]) -> bytes:
        return self._lines(
            [
                [record.get(column) for column in columns]
                for record in map(msgspec.json.decode, rows)
            ]
        )

    def _lines(self, rows: list[list[Any]]) -> bytes:
        csv.writer(text := io.StringIO()).writerows([map(_cell, row) for row in rows])
        return text.getvalue().encode()


class Warc(Format):
    """Its rows are WARC records, each gzipped already."""

    def __init__(self, gzipped: bool) -> None:
        self._gzipped = gzipped

    def head(self, columns: list[str]) -> bytes:
        from crawler.outputs.warc import warcinfo

        return self.encode([warcinfo()], columns)

    def encode(self, rows: list[Any], columns: list[str]) -> bytes:
        return b"".join(rows if self._gzipped else map(gzip.decompress, rows))


def _cell(value: Any) -> Any:
    if isinstance(value, str):
        # A spreadsheet runs a cell that starts with one of these. A leading apostrophe makes it text.
        formula = value.startswith(("\t", "\r")) or value.lstrip().startswith(("=", "+", "-", "@"))
        return f"'{value}" if formula and not _PLAIN_NUMBER.fullmatch(value) else value
    if isinstance(value, (list, dict, bool)):
        return msgspec.json.encode(value).decode() if value or value is False else None
    return value


def with_new_columns(columns: list[str], rows: list[str]) -> list[str]:
    known = dict.fromkeys(columns)
    for row in rows:
        known |= msgspec.json.decode(row, type=dict[str, msgspec.Raw])
    if len(known) > MOST_COLUMNS:
        raise StateError(
            f"the records have more than {MOST_COLUMNS:,} different fields; write them as .jsonl"
        )
    return list(known)
