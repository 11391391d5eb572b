"""The examples, the job files and every block in the docs, run against the demo site."""

import csv
import os
import re
import shlex
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import msgspec
import psycopg
import pytest

from crawler.cli.demo import TEAS, serving
from crawler.job.model import Job, Section
from crawler.model.fate import Fate

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
PLACE = "http://127.0.0.1:8000"
ENVIRONMENT = os.environ | {
    "SHOP_PASSWORD": "oolong",
    "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
}


@pytest.fixture(scope="module")
def demo():
    with serving() as url:
        yield url.rstrip("/")


@pytest.fixture
def project(tmp_path, demo):
    for path in (*ROOT.glob("examples/**/*"), *ROOT.glob("config/*")):
        if path.suffix in (".py", ".toml"):
            copy = tmp_path / path.relative_to(ROOT)
            copy.parent.mkdir(parents=True, exist_ok=True)
            copy.write_text(path.read_text("utf-8").replace(PLACE, demo), "utf-8")
    return tmp_path


def shell(command, folder, codes=(0,), **more):
    options = {
        "stdout": subprocess.PIPE,
        "stderr": subprocess.STDOUT,
        "text": True,
        "env": ENVIRONMENT | more,
    }
    ending = subprocess.run(command, shell=True, cwd=folder, check=False, **options)
    assert ending.returncode in codes, f"{command}\n{ending.stdout}"
    return ending.stdout


def timeless(text):
    return re.sub(r" in [\d.]+ s", "", text)


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if re.search("```\\w", page.read_text("utf-8"))],
    ids=lambda page: page.name,
)
def test_a_pages_blocks_run_and_print_what_it_shows(page, demo, tmp_path, request):
    """A block that starts with a file's name is saved under it. `py` blocks do not run."""
    text, more = page.read_text("utf-8").replace(PLACE, demo), {}
    if page.name == "rendering.md":
        request.getfixturevalue("chromium")
    if page.name == "fleet.md":
        more["CRAWL_DB"] = request.getfixturevalue("cluster").url
    for kind, block in re.findall(r"^```(\w*)\n(.*?)^```", text, re.MULTILINE | re.DOTALL):
        if named := re.match(r"# ([\w.]+)\n", block):
            (tmp_path / named[1]).write_text(block, "utf-8")
        elif kind == "python":
            (tmp_path / "block.py").write_text(block, "utf-8")
            shell("python block.py", tmp_path)
        elif kind == "console":
            for command, *shown in (step.splitlines() for step in re.split(r"(?m)^\$ ", block)[1:]):
                printed = timeless(
                    shell(command, tmp_path, (0, 1) if "robots" in command else (0,), **more)
                )
                for piece in (piece for line in shown for piece in timeless(line).split("…")):
                    assert piece in printed
        else:
            assert kind in ("", "sh", "py")
            assert not re.search(r"(?m)^crawler ", block)


@pytest.mark.parametrize("command", ["python ../examples/shop.py", "crawler run shop.toml"])
def test_the_shop(project, command):
    shell(command, project / "config")
    with (project / "config/products.csv").open(encoding="utf-8-sig", newline="") as file:
        assert {row["name"]: float(row["price"]) for row in csv.DictReader(file)} == TEAS


@pytest.mark.parametrize("command", ["python ../examples/login.py", "crawler run login.toml"])
def test_the_login(project, command):
    shell(command, project / "config")
    assert (
        project / "config/orders.jsonl"
    ).read_text() == '{"ordered":"Assam"}\n{"ordered":"Sencha"}\n'


@pytest.mark.parametrize("command", ["python ../examples/json_api.py", "crawler run api.toml"])
def test_the_api(project, command):
    shell(command, project / "config")
    with closing(sqlite3.connect(project / "config/teas.sqlite")) as file:
        assert dict(file.execute("SELECT name, price FROM records")) == TEAS


def test_docs_as_markdown_records(project):
    shell("crawler run config/docs.toml", project)
    assert "**three grams**" in (project / "config/docs.jsonl").read_text("utf-8")


def test_the_projects_own_tests_pass(project):
    assert "2 passed" in shell("python -m pytest", project / "examples/teashop")


def test_the_project_keeps_a_postgresql_table_in_step(project, cluster):
    commands = ["api.toml", "pages.toml -a most=7", "pages.toml -a most=5 --refresh"]
    for words in commands:
        shell(f"crawler run {words}", project / "examples/teashop", TEA_DB=cluster.url)
    with psycopg.connect(cluster.url) as db:
        sql = "SELECT name, price::float FROM teas WHERE source = %s"
        assert dict(db.execute(sql, ["api"]).fetchall()) == TEAS
        cheap = {name: price for name, price in TEAS.items() if price <= 5}
        assert dict(db.execute(sql, ["pages"]).fetchall()) == cheap


TYPED = """
from crawler import Crawler, Outgoing, crawl
job = Crawler("https://shop.example/", delay=1, include=["/a*"], files={"match": "*.pdf"})
@job.before_request("/api/*")
def sign(request: Outgoing) -> None: ...
Crawler(dealy=1)  # type: ignore[call-arg]
crawl(delay="slow")  # type: ignore[arg-type]
"""


def test_a_type_checker_knows_the_settings(tmp_path):
    """Under --strict, an `ignore` that is not needed is an error."""
    path = tmp_path / "typed.py"
    path.write_text(TYPED)
    assert "Success" in shell(f"python -m mypy --strict {shlex.quote(str(path))}", ROOT)


def test_the_client(project):
    printed = shell("python examples/client.py", project)
    assert "/products/2 is Darjeeling\n/private/accounts is disallowed: line 2" in printed


def test_the_reference_names_every_setting():
    reference = (ROOT / "docs/reference.md").read_text("utf-8")
    for field in msgspec.structs.fields(Job):
        is_table = isinstance(field.type, type) and issubclass(field.type, Section)
        for name in (
            [f"{field.name}.{key}" for key in field.type.__struct_fields__]
            if is_table
            else [field.name]
        ):
            assert f"`{name}`" in reference


def test_the_reference_names_every_flag_of_run(tmp_path):
    reference = (ROOT / "docs/reference.md").read_text("utf-8")
    usage = shell("crawler run --help", tmp_path).partition("\n\n")[0]
    flags = set(re.findall(r"--[a-z-]+", usage))
    assert "--fresh" in flags
    assert flags - set(re.findall(r"--[a-z-]+", reference)) == set()


def test_the_table_of_fates_is_whole():
    operating = (ROOT / "docs/operating.md").read_text("utf-8")
    assert [fate for fate in Fate if f"\n| {fate} |" not in operating] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\(([^)#:]*)(?:#([\w-]+))?\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists()
        if anchor:
            assert f"# {anchor.replace('-', ' ')}\n" in target.read_text("utf-8").lower()


def test_the_wheel_runs_outside_the_checkout(tmp_path):
    shell(f"python -m hatchling build -t wheel -d {tmp_path}", ROOT)
    shutil.unpack_archive(next(tmp_path.glob("*.whl")), tmp_path, "zip")
    shipped = {path.relative_to(tmp_path) for path in tmp_path.glob("crawler/**/*")}
    assert shipped == {
        path.relative_to(ROOT)
        for path in ROOT.glob("crawler/**/*")
        if "__pycache__" not in path.parts
    }
    assert "14 pages" in shell("python -m crawler demo", tmp_path)
