"""A fleet that is far from its database: 4,200 pages on 200 hosts, with a delay of 0.5 s."""

import sys
from contextlib import closing

from benchmarks.delay import delayed
from benchmarks.rig import count_lines, least_gap, scratch, serving, timed, write_job, write_site
from tests.cluster import Cluster, find_programs

HOSTS = 200
PAGES = 21  # on each host
DELAY = 0.5
ROUND_TRIPS = (0, 0.02, 0.05)
WORKERS = (1, 2, 4, 8)


def crawl(cluster: Cluster, round_trip: float, workers: int) -> str:
    """From the first request to the last."""
    with (
        scratch() as folder,
        serving(f"root {folder};", HOSTS, core="0,1") as server,
        delayed(cluster.port, round_trip) as link,
    ):
        write_site(folder, PAGES)
        seeds = [f"{origin}/0.html" for origin in server.origins]
        lines = [f"state = '{cluster.url_at(link.port)}'", f"name = '{folder.name}'"]
        run = write_job(folder, seeds, *lines, politeness=f"delay = {DELAY}")
        timed([*run, "--workers", workers], folder, cores="0,1")
        requests = server.requests()
        pages = count_lines(folder / "pages.jsonl")
    if pages != HOSTS * PAGES or least_gap(requests) < DELAY - 0.002:
        sys.exit(f"{pages} pages, with a least gap of {least_gap(requests):.3f} s")
    return f"{requests[-1][1] - requests[0][1]:.1f} s"


def main() -> None:
    programs = find_programs() or sys.exit("PostgreSQL is needed: apt install postgresql")
    with closing(Cluster(programs)) as cluster:
        print(f"The delay alone needs {PAGES * DELAY} s. With {WORKERS} workers:")
        for round_trip in ROUND_TRIPS:
            times = [crawl(cluster, round_trip, workers) for workers in WORKERS]
            print(f"  {round_trip * 1000:3.0f} ms a round trip: {', '.join(times)}", flush=True)
