import os
import shutil
import uuid
from itertools import count

import pytest
from hypothesis import settings

from crawler import Crawler

from cluster import Cluster, find_programs
from commands import QUICK, Folder
from simulation import World
from web import Site

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


def needs(found, what):
    """Skip a test that lacks a program, but never in CI."""
    if not found:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{what} is not installed")
    return found


@pytest.fixture
def serve():
    """Makes sites, each on a loopback address of its own unless `host` is given."""
    sites, numbers = [], count()

    def make(routes=None, host=None, tls=None):
        number = next(numbers)
        sites.append(
            Site(host or f"127.0.{2 + number // 250}.{1 + number % 250}", routes or {}, tls)
        )
        return sites[-1]

    yield make
    for site in sites:
        site.close()


@pytest.fixture
def simulate(monkeypatch):
    """Makes a simulated web. See simulation.py."""
    worlds = []

    def make(site, **options):
        worlds.append(World(monkeypatch, site, **options))
        return worlds[-1]

    yield make
    for world in worlds:
        world.end()


@pytest.fixture
def folder(tmp_path):
    yield (made := Folder(tmp_path))
    for process in made.processes:
        process.close()


@pytest.fixture(scope="session")
def cluster():
    yield (made := Cluster(needs(find_programs(), "PostgreSQL")))
    made.close()


@pytest.fixture(params=["sqlite", "postgres"])
def state(request, tmp_path):
    """The settings that put a job's state in each kind of store."""
    if request.param == "sqlite":
        return {"state": str(tmp_path / "job.state")}
    return {"state": request.getfixturevalue("cluster").url, "name": uuid.uuid4().hex}


@pytest.fixture(scope="session")
def chromium():
    return needs(shutil.which("chromium") or shutil.which("chromium-browser"), "Chromium")


@pytest.fixture
def make(folder):
    """Makes quick crawlers that write into the test's folder."""
    places = {"output": folder.path / "pages.jsonl", "files": {"folder": folder.path / "files"}}
    return lambda *seeds, **settings: Crawler(*seeds, **QUICK | places | settings)
