"""The user's own source files behind some functions, so that a change to any of them is seen."""

import ast
import inspect
import sys
from collections.abc import Iterable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

_PACKAGE = Path(__file__).parent.parent
_STANDARD_LIBRARY = Path(inspect.__file__).parent


def files_behind(functions: Iterable[object]) -> list[str]:
    """The functions' own files, and those of the user's modules that they import, however deep."""
    found: set[str] = set()
    waiting = [_names_around(function) for function in functions]
    own = {names.get("__file__") for names in waiting}
    while waiting:
        names = waiting.pop()
        file = names.get("__file__")
        if not isinstance(file, str) or file in found:
            continue
        if _is_users(file):
            found.add(file)
            waiting += _imported_by(names)
        elif file in own:
            found.add(file)
    return sorted(file for file in found if Path(file).is_file())


def _names_around(function: Any) -> Mapping[str, Any]:
    while isinstance(function, partial):
        function = function.func
    names: Mapping[str, Any] = getattr(inspect.unwrap(function), "__globals__", {})
    return names or _names_of(type(function).__module__)


def _imported_by(names: Mapping[str, Any]) -> list[Mapping[str, Any]]:
    """Read from the source, because `from rates import VAT` leaves no trace of its module."""
    try:
        tree = ast.parse(Path(names["__file__"]).read_bytes())
    except (OSError, SyntaxError, ValueError):
        return []
    modules = []
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            modules += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            package = (names.get("__package__") or "").rsplit(".", max(node.level - 1, 0))[0]
            parts = [package if node.level else None, node.module]
            module = ".".join(filter(None, parts))
            modules += [module, *(f"{module}.{alias.name}" for alias in node.names)]
    return [_names_of(module) for module in modules]


def _names_of(module: str) -> Mapping[str, Any]:
    names: Mapping[str, Any] = getattr(sys.modules.get(module), "__dict__", {})
    return names


def _is_users(file: str) -> bool:
    path = Path(file)
    if {"site-packages", "dist-packages"} & set(path.parts):
        return False
    return not (path.is_relative_to(_PACKAGE) or path.is_relative_to(_STANDARD_LIBRARY))
