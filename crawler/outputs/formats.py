"""File formats that grow by appending: each turns stored rows into a block that can follow others.

Where a format has room for bytes that mean nothing, a block can lose rows and keep its size, so
that the rest of the file need not move.
"""

import csv
import gzip
import io
import re
from typing import Any

import msgspec

from crawler.errors import StateError

MOST_COLUMNS = 1999  # SQLite's limit, less our key
_PLAIN_NUMBER = re.compile(r"-[0-9]+(\.[0-9]+)?")
_GZIP_HEADER = 10  # bytes, of which the fourth holds the flags
_GZIP_HAS_COMMENT = b"\x10"
_EMPTY_DEFLATE_BLOCK = b"\0\0\0\xff\xff"
_fields = msgspec.json.Decoder(dict[str, msgspec.Raw])


class Format:
    """JSON Lines."""

    tabular = False  # whether a new field changes what was written before
    pads = True  # whether it has room for bytes that mean nothing
    block_bytes = 16_000  # of the rows in one block, but for its last
    longest_gap = 500_000  # bytes of padding in a row. Some readers limit the length of a line

    def head(self, columns: list[str]) -> bytes:
        return b""

    def encode(self, bodies: list[Any], columns: list[str]) -> bytes:
        return ("\n".join(bodies) + "\n").encode()

    def pad(self, block: bytes, size: int) -> bytes | None:
        """A block, which may be empty, made up to a size. None if that cannot be done."""
        if not block:
            return b" " * size  # they lead the next line, since an empty one is no JSON
        return block[:-1].ljust(size - 1) + b"\n"


class Gzipped(Format):
    """Each block is a gzip member of its own, so the file can be cut back between any two."""

    block_bytes = 128_000
    longest_gap = 2**62

    def __init__(self, inner: Format) -> None:
        self._inner = inner
        self.tabular = inner.tabular

    def head(self, columns: list[str]) -> bytes:
        return gzip.compress(self._inner.head(columns), mtime=0)

    def encode(self, bodies: list[Any], columns: list[str]) -> bytes:
        return gzip.compress(self._inner.encode(bodies, columns), compresslevel=6, mtime=0)

    def pad(self, block: bytes, size: int) -> bytes | None:
        """With empty deflate blocks, and a comment for the odd bytes: neither is unpacked."""
        block = block or gzip.compress(b"", mtime=0)
        if len(block) > size:
            return None
        count, odd = divmod(size - len(block), len(_EMPTY_DEFLATE_BLOCK))
        header = block[:_GZIP_HEADER]
        if odd:
            header = header[:3] + _GZIP_HAS_COMMENT + header[4:] + b"\0".rjust(odd)
        return header + _EMPTY_DEFLATE_BLOCK * count + block[_GZIP_HEADER:]


class Csv(Format):
    """One header, whose columns are all the fields that any record has."""

    tabular = True
    pads = False  # a space would be part of a cell, and an empty line a row
    block_bytes = 1_000_000

    def head(self, columns: list[str]) -> bytes:
        # The BOM tells Excel that it is UTF-8.
        return "\ufeff".encode() + _lines([columns]) if columns else b""

    def encode(self, bodies: list[Any], columns: list[str]) -> bytes:
        records = map(msgspec.json.decode, bodies)
        return _lines([[record.get(column) for column in columns] for record in records])


def _lines(rows: list[list[Any]]) -> bytes:
    text = io.StringIO()
    csv.writer(text).writerows([map(_cell, row) for row in rows])
    return text.getvalue().encode()


def _cell(value: Any) -> Any:
    if isinstance(value, str):
        # A spreadsheet runs a cell that starts with one of these. An apostrophe makes it text.
        formula = value.startswith(("\t", "\r")) or value.lstrip().startswith(("=", "+", "-", "@"))
        return f"'{value}" if formula and not _PLAIN_NUMBER.fullmatch(value) else value
    if isinstance(value, (list, dict, bool)):
        return msgspec.json.encode(value).decode() if value or value is False else None
    return value


def with_new_columns(columns: list[str], bodies: list[str]) -> list[str]:
    """The columns, and after them the fields of some records that they lack."""
    known = dict.fromkeys(columns)
    for body in bodies:
        known |= _fields.decode(body)
    if len(known) > MOST_COLUMNS:
        raise StateError(
            f"the records have more than {MOST_COLUMNS:,} different fields; write them as .jsonl"
        )
    return list(known)
