"""Imports point one way."""

import ast
from pathlib import Path

PACKAGE = Path(__file__).parent.parent / "crawler"
# Each may import only those after it.
ORDER = """
    __main__ cli insight demo
    api running
    engine worker reader render client scheduler robots.cache journal
    net.replay outputs summary store
    handlers logins pages net frontier host scope job robots
    request pace patterns urls clock threads text errors
""".split()  # noqa: SIM905


def imports(node):
    """Those that run: at the top or in a function, but not under TYPE_CHECKING."""
    if isinstance(node, ast.Import):
        yield from (alias.name for alias in node.names)
    elif isinstance(node, ast.ImportFrom):
        yield from (f"{node.module}.{alias.name}" for alias in node.names)
    elif not (isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING"):
        for child in ast.iter_child_nodes(node):
            yield from imports(child)


def place(module):
    return ORDER.index(max((name for name in ORDER if f"{module}.".startswith(f"{name}.")), key=len))


IMPORTS = [
    (".".join(path.relative_to(PACKAGE).with_suffix("").parts), name)
    for path in PACKAGE.rglob("*.py")
    for name in imports(ast.parse(path.read_text("utf-8")))
]


def test_no_import_points_backwards():
    ours = [(module, name[8:]) for module, name in IMPORTS if name.startswith("crawler.") and "__version__" not in name]
    assert [(module, name) for module, name in ours if place(name) < place(module)] == []


def test_each_outside_world_has_one_door():
    doors = {"aiohttp": {"net.fetcher"}, "psycopg": {"store.postgres"}, "playwright": {"render.browser", "render.tab"}}
    for library, modules in doors.items():
        assert {module for module, name in IMPORTS if name.partition(".")[0] == library} == modules
