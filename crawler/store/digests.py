"""Short hashes of settings and files, to tell whether a job has changed."""

import hashlib
from pathlib import Path

import msgspec


def digest(*values: object) -> str:
    return hashlib.sha256(msgspec.json.encode(values, enc_hook=repr)).hexdigest()[:24]


def file_digest(path: str | None) -> str | None:
    if not path:
        return None
    with Path(path).open("rb") as file:
        return hashlib.file_digest(file, "sha1").hexdigest()
