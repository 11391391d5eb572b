"""Plain data into the job model, with errors that name the place and the likely fix."""

import difflib
import os
import re
from collections.abc import Mapping
from typing import Any, get_args, get_origin

import msgspec

from crawler.errors import JobError
from crawler.job.model import Job, Section

_WORDS = {
    "float": "a number",
    "int": "a whole number",
    "str": "text in quotes",
    "bool": "true or false",
    "array": "a list in [brackets]",
    "object": "a table",
}


def _types(model: type[Section]) -> dict[str, Any]:
    return {field.name: field.type for field in msgspec.structs.fields(model)}


def _is_section(kind: Any) -> bool:
    return isinstance(kind, type) and issubclass(kind, Section)


# Every setting by its bare name: "delay" is "politeness.delay". These are the Python keywords.
_HOMES = {
    name: f"{section}.{name}"
    for section in ("agent", "scope", "politeness", "limits", "network")
    for name in _types(_types(Job)[section])
} | {"output": "output.path", "warc": "output.warc"}


def nest(data: dict[str, Any], settings: Mapping[str, Any]) -> dict[str, Any]:
    """Put settings that are named "delay" or "politeness.delay" in their tables, over what `data` holds."""
    for name, value in settings.items():
        whole_table = name == "output" and isinstance(value, Mapping)
        *tables, key = (name if whole_table else _HOMES.get(name, name)).split(".")
        table = data
        for step in tables:
            table = table.setdefault(step, {})
            if not isinstance(table, dict):
                raise JobError(f"{step} must be a table, written as [{step}]")
        table.update(overlay(table, {key: dict(value) if isinstance(value, Mapping) else value}))
    return data


def overlay(lower: dict[str, Any], upper: dict[str, Any]) -> dict[str, Any]:
    """Tables merge. Any other value of `upper` wins."""
    merged = lower | upper
    for key in lower.keys() & upper.keys():
        if isinstance(lower[key], dict) and isinstance(upper[key], dict):
            merged[key] = overlay(lower[key], upper[key])
    return merged


def convert(data: dict[str, Any]) -> Job:
    job: Job = _convert(data, Job, "")
    return job


def _convert(value: Any, kind: Any, place: str) -> Any:
    """Walks the model itself, because msgspec's errors leave out the keys of tables and offer no fix."""
    origin, parts = get_origin(kind), get_args(kind)
    if isinstance(value, os.PathLike):
        value = os.fspath(value)
    if origin is list and isinstance(value, (str, re.Pattern, tuple, set, dict)):
        value = list(value) if isinstance(value, (tuple, set)) else [value]
    if origin is list and isinstance(value, list):
        return [
            _convert(item, parts[0], f"{place}[{number}]") for number, item in enumerate(value, 1)
        ]
    if origin is dict and isinstance(value, dict):
        return {key: _convert(item, parts[1], f'{place}."{key}"') for key, item in value.items()}
    model = next(filter(_is_section, (kind, *parts)), None)
    if model and isinstance(value, dict):
        return _section(value, model, place)
    try:
        return msgspec.convert(value, kind)
    except msgspec.ValidationError as error:
        wanted = str(error).removeprefix("Expected ").partition(", got")[0].replace(" | null", "")
        wanted = re.sub(
            r"`(.*?)`", lambda m: " or ".join(_WORDS.get(w, w) for w in m[1].split(" | ")), wanted
        )
        found = "" if re.search("auth|headers|proxy|state", place) else f", not {value!r}"
        raise JobError(f"{place} must be {wanted}{found}") from None


def _section(table: dict[str, Any], model: type[Section], place: str) -> Section:
    known, prefix = _types(model), f"{place}." if place else ""
    for key in table:
        if key not in known:
            raise JobError(f"unknown setting {prefix}{key}; {_advice(str(key), list(known))}")
    for field in msgspec.structs.fields(model):
        if field.required and field.name not in table:
            raise JobError(f"{place} needs {field.name}")
    return model(**{key: _convert(value, known[key], prefix + key) for key, value in table.items()})


def _advice(key: str, known: list[str]) -> str:
    homes = {name: name for name in _types(Job)} | _HOMES | {name: name for name in known}
    for name in difflib.get_close_matches(key.lower(), homes, n=1):
        table, _, setting = homes[name].rpartition(".")
        if name in known:
            return f"did you mean {name}?"
        return f"did you mean {setting}, " + (
            f"under [{table}]?" if table else "at the top, above every [table]?"
        )
    return f"the settings here are {', '.join(known)}"
