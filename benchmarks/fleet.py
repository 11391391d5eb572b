"""PostgreSQL beside SQLite, two workers beside one, and what a commit costs the database."""

import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import psycopg

from benchmarks.rig import (
    POSTGRES_DOCS,
    PYTHON_DOCS,
    Server,
    count_lines,
    scratch,
    serving,
    timed,
    write_job,
)
from crawler.job.load import from_settings
from crawler.store import open_store
from crawler.store.database import Database
from crawler.store.tallies import Tallies
from tests.cluster import Cluster, find_programs

CRAWLS = [
    ("PostgreSQL docs", POSTGRES_DOCS, 32),
    ("Python docs", PYTHON_DOCS, 32),
    ("Python docs, counting words", PYTHON_DOCS, 16, "handlers = 'words.py'"),
]
WORDS = """
import crawler
job = crawler.Crawler()

@job.on()
async def handle(page):
    page.emit({"words": len(page.markdown.split())})
"""
_COST = """SELECT active_time, pg_database_size(datname), pg_current_wal_lsn() - '0/0'
           FROM pg_stat_database WHERE datname = current_database()"""


def rate(server: Server, state: str, workers: int, *lines: str) -> tuple[float, int]:
    """Pages a second, and pages. The workers, nginx and the database share both cores."""
    with scratch() as folder:
        (folder / "words.py").write_text(WORDS)
        seeds = [f"{origin}/index.html" for origin in server.origins]
        run = write_job(folder, seeds, f"state = '{state}'", f"name = '{folder.name}'", *lines)
        timing = timed([*run, "--workers", workers], folder, cores="0,1")
        pages = count_lines(folder / "pages.jsonl")
    return pages / timing.seconds, pages


def ceiling(server: Server, *lines: str) -> float:
    """The rate of two separate jobs with half of the hosts each: all that two cores can give."""
    halves = [replace(server, origins=server.origins[half::2]) for half in (0, 1)]
    with ThreadPoolExecutor(2) as threads:
        rates = threads.map(lambda half: rate(half, "state", 1, *lines)[0], halves)
        return sum(rates)


def cost(url: str) -> list[float]:
    time.sleep(1)  # for the ended sessions' statistics
    with psycopg.connect(url) as connection:
        return [float(figure) for figure in connection.execute(_COST).fetchall()[0]]


def shared_lock(url: str) -> float:
    """Milliseconds for a transaction that only writes totals, at which workers take turns."""

    def write_totals(db: Database) -> None:
        tallies = Tallies()
        tallies.count("a.test", "done", "", 1)
        tallies.write(db)
        db.count("records", 1)
        db.count("records new", 1)

    with closing(open_store(from_settings({"state": url, "name": "totals"}))) as db:
        began = time.perf_counter()
        for _ in range(1000):
            db.write(write_totals)
        return time.perf_counter() - began


def compare(url: str, title: str, root: Path, hosts: int, *lines: str) -> None:
    with serving(f"root {root};", hosts, core="0,1") as server:
        local, _ = rate(server, "state", 1, *lines)
        before = cost(url)
        shared, pages = rate(server, url, 1, *lines)
        busy, size, log = ((new - old) / pages for old, new in zip(before, cost(url), strict=True))
        twice = [rate(server, state, 2, *lines)[0] for state in ("state", url)]
        most = ceiling(server, *lines)
    print(f"{title} on {hosts} hosts ({pages:,} pages), pages/s")
    for name, one, two in zip(("SQLite", "PostgreSQL"), (local, shared), twice, strict=True):
        print(f"  {name}: {one:,.0f} ({one / local:.0%}); two workers {two / one:.2f} times that")
    print(f"  Two separate jobs on SQLite: {most / local:.2f} times")
    print(f"  A page costs the database {busy:.3f} ms, {size:,.0f} bytes, and {log:,.0f} of WAL")


def main() -> None:
    programs = find_programs() or sys.exit("PostgreSQL is needed: apt install postgresql")
    with closing(Cluster(programs)) as cluster:
        for crawl in CRAWLS:
            compare(cluster.url, *crawl)
        print(f"A commit holds the shared lock for at most {shared_lock(cluster.url):.2f} ms")
