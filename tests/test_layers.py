"""Imports point one way, and each module keeps to its own names."""

import ast
from pathlib import Path

PACKAGE = Path(__file__).parent.parent / "crawler"
# Each may import only those after it.
ORDER = """
    __main__ cli testing api
    run work render outputs store fetch schedule
    update thrift pages job robots model support errors
""".split()  # noqa: SIM905
# The only modules that may import each library.
DOORS = {
    "aiohttp": ("fetch.session", "fetch.mocking", "testing"),
    "psycopg": ("store.postgres",),
    "playwright": ("render.",),
}

TREES = {
    ".".join(path.relative_to(PACKAGE).with_suffix("").parts): ast.parse(path.read_text("utf-8"))
    for path in PACKAGE.rglob("*.py")
}


def imports(node):
    """Those that run: at the top or in a function, but not under TYPE_CHECKING."""
    if isinstance(node, ast.Import):
        yield from (alias.name for alias in node.names)
    elif isinstance(node, ast.ImportFrom):
        yield from (f"{node.module}.{alias.name}" for alias in node.names)
    elif not (isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING"):
        for child in ast.iter_child_nodes(node):
            yield from imports(child)


IMPORTS = [(module, name) for module, tree in TREES.items() for name in imports(tree)]


def place(module):
    return ORDER.index(module.removeprefix("crawler.").partition(".")[0])


def test_no_import_points_backwards():
    ours = [pair for pair in IMPORTS if pair[1].startswith("crawler.") and "__" not in pair[1]]
    assert [(module, name) for module, name in ours if place(name) < place(module)] == []


def test_each_outside_world_has_one_door():
    for library, doors in DOORS.items():
        users = {module for module, name in IMPORTS if name.partition(".")[0] == library}
        assert users
        assert [module for module in users if not module.startswith(doors)] == []


def test_no_module_reads_anothers_private_names():
    trespasses = []
    for module, tree in TREES.items():
        nodes = [node for node in ast.walk(tree) if isinstance(node, ast.Attribute)]
        classes = [node.name for node in tree.body if isinstance(node, ast.ClassDef)]
        for node in nodes:
            private = node.attr.startswith("_") and not node.attr.startswith("__")
            named_tuple = node.attr in ("_fields", "_replace", "_asdict")
            allowed = ast.unparse(node.value) in ("self", "cls", "os", *classes) or named_tuple
            if private and not allowed:
                trespasses.append(f"{module}: {ast.unparse(node)}")
    assert trespasses == []
