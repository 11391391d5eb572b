"""What a handler emits, made into a record that can be stored."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import msgspec
from turbohtml import Element

from crawler.model.record import Record

Key = str | int | float | tuple["Key | None", ...]


def _to_plain(value: Any) -> Any:
    if hasattr(value, "model_dump"):  # pydantic
        return value.model_dump(mode="json")
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, str):  # a subclass, as lxml gives
        return "".join(value)
    if isinstance(value, Path):
        return str(value)
    hint = "; take its .text" if isinstance(value, Element) else ""
    raise TypeError(f"a record cannot hold a {type(value).__name__}{hint}")


encode_record = msgspec.json.Encoder(enc_hook=_to_plain).encode


def make_record(value: object, key: Key | None = None) -> Record:
    """Raises TypeError or ValueError for a value or a key that cannot be one."""
    body = encode_record(value)
    if not body.startswith(b"{"):
        raise TypeError(
            f"a record must be a dict, a dataclass or a model, not a {type(value).__name__}"
        )
    return Record(body.decode(), None if key is None else _key_text(key))


def _key_text(key: Key) -> str:
    """Text stands for itself, and a number or a tuple is written as JSON."""
    if isinstance(key, bool) or not isinstance(key, str | int | float | tuple):
        raise TypeError(f"a key is text, a number or a tuple, not a {type(key).__name__}")
    if key in ("", ()) or key != key:  # NaN is how a table of numbers says "none"
        raise ValueError("the key is empty, so it would merge records that are not the same")
    return str(key) if isinstance(key, str) else encode_record(key).decode()
