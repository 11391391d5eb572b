"""PostgreSQL beside SQLite, two workers beside one, and what a page costs the database."""

import sys
import time
from contextlib import closing

import psycopg

from benchmarks.rig import POSTGRES_DOCS, PYTHON_DOCS, Server, count_lines, scratch, serving, timed, write_job
from tests.cluster import Cluster, find_programs

# Every writer holds the job's one lock from BEGIN to COMMIT, so the time between its statements counts too.
_COST = """SELECT active_time, active_time + idle_in_transaction_time, pg_database_size(datname)
           FROM pg_stat_database WHERE datname = current_database()"""


def rate(server: Server, state: str, workers: int) -> tuple[float, int]:
    """Pages a second, and pages. The workers, nginx and the database share both cores."""
    with scratch() as folder:
        seeds = [f"{origin}/index.html" for origin in server.origins]
        run = write_job(folder, seeds, f"state = '{state}'", f"name = '{folder.name}'")
        timing = timed([*run, "--workers", workers], folder, cores="0,1")
        pages = count_lines(folder / "pages.jsonl")
    return pages / timing.seconds, pages


def cost(url: str) -> tuple[float, ...]:
    time.sleep(1)  # for the ended sessions' statistics
    with psycopg.connect(url) as connection:
        return connection.execute(_COST).fetchall()[0]


def main() -> None:
    with closing(Cluster(find_programs() or sys.exit("PostgreSQL is needed: apt install postgresql"))) as cluster:
        for title, root, hosts in (("PostgreSQL docs", POSTGRES_DOCS, 32), ("Python docs", PYTHON_DOCS, 32)):
            with serving(f"root {root};", hosts, core="0,1") as server:
                local, _ = rate(server, "state", 1)
                before = cost(cluster.url)
                shared, pages = rate(server, cluster.url, 1)
                busy, locked, size = ((new - old) / pages for old, new in zip(before, cost(cluster.url), strict=True))
                twice = [rate(server, state, 2)[0] for state in ("state", cluster.url)]
            print(f"{title} on {hosts} hosts ({pages:,} pages), pages/s")
            print(f"  SQLite: {local:,.0f}; two workers {twice[0]:,.0f} ({twice[0] / local:.2f} times)")
            print(
                f"  PostgreSQL: {shared:,.0f} ({shared / local:.0%}); two workers {twice[1]:,.0f} ({twice[1] / shared:.2f} times)"
            )
            print(f"  A page costs the database {busy:.3f} ms, the job's lock {locked:.3f} ms, and {size:,.0f} bytes")
