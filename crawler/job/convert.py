"""Plain data into the job model, with errors that name the place and the likely fix."""

import difflib
import os
import re
from collections.abc import Mapping
from functools import cache
from typing import Any, Literal, get_args, get_origin

import msgspec

from crawler.errors import JobError
from crawler.job.model import Job, Output, Section

_WORDS = {
    "float": "a number",
    "int": "a whole number",
    "str": "text in quotes",
    "bool": "true or false",
    "array": "a list in [brackets]",
    "object": "a table",
}
_STEP = re.compile(r'"([^"]+)"|([^.]+)')
# What other crawlers call our settings, where the spelling gives no hint.
_OTHER_NAMES = {
    "url": "seeds",
    "urls": "seeds",
    "start_urls": "seeds",
    "allowed_domains": "hosts",
    "user_agent": "token",
    "download_delay": "delay",
    "jobdir": "state",
}


@cache
def _types(model: type[Section]) -> dict[str, Any]:
    return {field.name: field.type for field in msgspec.structs.fields(model)}


def _is_section(kind: Any) -> bool:
    return isinstance(kind, type) and issubclass(kind, Section)


# Every setting by its bare name: "delay" is "politeness.delay". These are the Python keywords.
_HOMES = {
    name: f"{section}.{name}"
    for section in ("agent", "scope", "politeness", "limits", "network")
    for name in _types(_types(Job)[section])
} | {"output": "output.path", "warc": "output.warc", "links": "output.links"}


def nest(data: dict[str, Any], settings: Mapping[str, Any]) -> dict[str, Any]:
    """Put settings named "delay" or "politeness.delay" in their tables, over what `data` holds."""
    for name, value in settings.items():
        is_table = isinstance(value, Mapping)
        *tables, key = [name] if name == "output" and is_table else _steps(name)
        table = data
        for step in tables:
            table = table.setdefault(step, {})
            if not isinstance(table, dict):
                raise JobError(f"{step} must be a table, written as [{step}]")
        table.update(overlay(table, {key: dict(value) if is_table else value}))
    return data


def is_list(name: str) -> bool:
    """Whether the setting of this name, bare or in full, holds a list."""
    kind: Any = Job
    for step in _steps(name):
        kind = _types(kind).get(step) if _is_section(kind) else None
    return get_origin(kind) is list


def _steps(name: str) -> list[str]:
    """The tables that lead to a setting, then its key. As in TOML, quotes keep a host whole."""
    first, *rest = [quoted or bare for quoted, bare in _STEP.findall(name)] or [name]
    home = first if first == "output" and rest else _HOMES.get(first, first)
    return [*home.split("."), *rest]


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
    """Walk the model by hand, because msgspec's errors name no key of a table and offer no fix."""
    origin = get_origin(kind)
    parts = get_args(kind)
    if isinstance(value, os.PathLike):
        value = os.fspath(value)
    if origin is list and isinstance(value, (str, re.Pattern, dict)):
        value = [value]  # one item needs no brackets
    if origin is list and isinstance(value, (list, tuple, set)):
        items = enumerate(value, 1)
        return [_convert(item, parts[0], f"{place}[{number}]") for number, item in items]
    if origin is dict and isinstance(value, dict):
        return {key: _convert(item, parts[1], f'{place}."{key}"') for key, item in value.items()}
    model = next(filter(_is_section, (kind, *parts)), None)
    if model and isinstance(value, dict):
        return _section(value, model, place)
    try:
        return msgspec.convert(value, kind)
    except msgspec.ValidationError as error:
        may_be_secret = re.search("auth|headers|proxy|state", place)
        found = "" if may_be_secret else f", not {value!r}"
        raise JobError(f"{place} must be {_wanted(kind, str(error))}{found}") from None


def _wanted(kind: Any, error: str) -> str:
    """What msgspec expected, in the words of someone who writes a job file."""
    if get_origin(kind) is Literal:
        return " or ".join(f'"{choice}"' for choice in get_args(kind))

    def in_words(types: re.Match[str]) -> str:
        return " or ".join(_WORDS.get(name, name) for name in types[1].split(" | "))

    expected = error.removeprefix("Expected ").partition(", got")[0].replace(" | null", "")
    return re.sub(r"`(.*?)`", in_words, expected)


def _section(table: dict[str, Any], model: type[Section], place: str) -> Section:
    known = _types(model)
    prefix = f"{place}." if place else ""
    for key in table:
        if key not in known:
            raise JobError(f"unknown setting {prefix}{key}; {_advice(str(key), list(known))}")
    for field in msgspec.structs.fields(model):
        if field.required and field.name not in table:
            raise JobError(f"{place} needs {field.name}")
    return model(**{key: _convert(value, known[key], prefix + key) for key, value in table.items()})


def _advice(key: str, known: list[str]) -> str:
    """The likeliest setting for an unknown key, in this table or in another."""
    homes = {name: f"output.{name}" for name in _types(Output)}
    homes |= {name: name for name in _types(Job)} | _HOMES | {name: name for name in known}
    word = key.lower()
    likely = difflib.get_close_matches(_OTHER_NAMES.get(word, word), homes, n=1)
    if not likely:
        return f"the settings here are {', '.join(known)}"
    if likely[0] in known:
        return f"did you mean {likely[0]}?"
    table, _, setting = homes[likely[0]].rpartition(".")
    where = f"under [{table}]" if table else "at the top, above every [table]"
    return f"did you mean {setting}, {where}?"
