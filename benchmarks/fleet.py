"""PostgreSQL beside SQLite, two workers beside one, and what a page costs the database."""

import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace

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
# Every writer holds the job's one lock from BEGIN to COMMIT, so the time between its statements counts too.
_COST = """SELECT active_time, active_time + idle_in_transaction_time, pg_database_size(datname)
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
    """The rate of two separate jobs with half of the hosts each: all that these two cores can give."""
    halves = [replace(server, origins=server.origins[half::2]) for half in (0, 1)]
    with ThreadPoolExecutor(2) as threads:
        return sum(
            each for each, _ in threads.map(lambda half: rate(half, "state", 1, *lines), halves)
        )


def cost(url: str) -> tuple[float, ...]:
    time.sleep(1)  # for the ended sessions' statistics
    with psycopg.connect(url) as connection:
        return connection.execute(_COST).fetchall()[0]


def main() -> None:
    with closing(
        Cluster(find_programs() or sys.exit("PostgreSQL is needed: apt install postgresql"))
    ) as cluster:
        for title, root, hosts, *lines in CRAWLS:
            with serving(f"root {root};", hosts, core="0,1") as server:
                local, _ = rate(server, "state", 1, *lines)
                before = cost(cluster.url)
                shared, pages = rate(server, cluster.url, 1, *lines)
                busy, locked, size = (
                    (new - old) / pages for old, new in zip(before, cost(cluster.url), strict=True)
                )
                twice = [rate(server, state, 2, *lines)[0] for state in ("state", cluster.url)]
                most = ceiling(server, *lines)
            print(f"{title} on {hosts} hosts ({pages:,} pages), pages/s")
            for name, one, two in zip(
                ("SQLite", "PostgreSQL"), (local, shared), twice, strict=True
            ):
                print(
                    f"  {name}: {one:,.0f} ({one / local:.0%}); two workers {two:,.0f} ({two / one:.2f} times)"
                )
            print(f"  Two separate jobs on SQLite: {most:,.0f} ({most / local:.2f} times)")
            print(
                f"  A page costs the database {busy:.3f} ms, the job's lock {locked:.3f} ms, and {size:,.0f} bytes"
            )
