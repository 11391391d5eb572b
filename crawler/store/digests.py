"""Short hashes of settings and files, to tell whether a job has changed."""

import hashlib
from pathlib import Path

import msgspec

_END = 4_000_000  # bytes


def digest(*values: object) -> str:
    return hashlib.sha256(msgspec.json.encode(values, enc_hook=repr)).hexdigest()[:24]


def file_digest(path: str | None) -> str | None:
    if not path:
        return None
    with Path(path).open("rb") as file:
        return hashlib.file_digest(file, "sha1").hexdigest()


def ends_digest(path: str | None) -> str | None:
    """Of a file's length, start and end. It takes no longer for a large file."""
    if not path:
        return None
    size = Path(path).stat().st_size
    with Path(path).open("rb") as file:
        ends = hashlib.sha1(file.read(_END))
        file.seek(max(_END, size - _END))
        ends.update(file.read())
    return f"{size} {ends.hexdigest()}"
