"""Memory, rate and answers with millions of queued URLs, under a limit of 1,024 open files."""

import sqlite3
import subprocess
import time
from contextlib import closing
from pathlib import Path

from benchmarks.rig import CRAWLER, count_lines, peak_kilobytes, scratch, serving, timed, write_job

SECONDS = 30
SIZES = ((10**6, 1), (10**7, 1), (10**6, 10**4), (10**7, 10**5))
FEW_FILES = ["prlimit", "--nofile=1024"]
# Each page links to two new ones, so the queue is written as well as read.
PAGE = """location / {
    return 200 "<title>$uri</title><p>$request_id<a href=${uri}a>a</a><a href=${uri}b>b</a>";
}"""


def queue_seeds(run: list[str], folder: Path, first_request: Path) -> tuple[float, float, float]:
    """Seconds to the first page, seconds until all seeds are queued, and megabytes.

    The crawl goes on meanwhile, at the default delay, on eight hosts at a time.
    """
    began = time.time()
    first_page = 0.0
    slowly = ["--delay", "1", "--set", "per_address=8", "--log", "quiet"]
    with subprocess.Popen(["taskset", "-c", "0", *run, *slowly], cwd=folder) as process:
        while not first_page or not _is_queued(folder):
            time.sleep(0.25 if first_page else 0.01)
            hosts = first_request.read_text().split()[::2]
            if not first_page and len(hosts) > len(set(hosts)):  # a host's second request
                first_page = time.time() - began
        figures = (first_page, time.time() - began, peak_kilobytes(process.pid) / 1024)
        process.terminate()
    return figures


def _is_queued(folder: Path) -> bool:
    with closing(sqlite3.connect(folder / "job.state/state.sqlite")) as state:
        return bool(state.execute("SELECT 1 FROM meta WHERE name = 'seeds'").fetchall())


def measure(urls: int, hosts: int) -> None:
    with scratch() as folder, serving(PAGE) as server:
        address, port = server.origins[0].removeprefix("http://").split(":")
        with (folder / "seeds.txt").open("w") as file:
            file.writelines(f"http://h{n % hosts}.test:{port}/articles/{n}\n" for n in range(urls))
        lines = ["seeds_file = 'seeds.txt'", f"network.resolve = {{'*.test' = '{address}'}}"]
        politeness = f"delay = 0, per_host = 8, per_address = {hosts}"
        run = FEW_FILES + write_job(folder, [], *lines, politeness=politeness)
        first_page, seeding, seeding_megabytes = queue_seeds(run, folder, server.log)
        size = (folder / "job.state/state.sqlite").stat().st_size
        before = count_lines(folder / "pages.jsonl")
        server.requests()
        crawling = timed([*run, "--set", f"seconds={SECONDS}"], folder)
        resumed = server.requests()[0][1] - crawling.began
        rate = (count_lines(folder / "pages.jsonl") - before) / crawling.seconds
        status = timed([CRAWLER, "status", "job.toml"], folder)
        last = f"http://h0.test:{port}/articles/{urls - hosts}"
        why = timed([CRAWLER, "why", "job.toml", last], folder)
    print(
        f"{urls:,} URLs on {hosts:,} hosts: first page in {first_page:.1f} s, queued in "
        f"{seeding:.0f} s and {seeding_megabytes:.0f} MB, {size / urls:.0f} bytes each; resumes in "
        f"{resumed:.1f} s, {rate:,.0f} pages/s in {crawling.megabytes:.0f} MB; "
        f"status {status.seconds:.2f} s, why {why.seconds:.2f} s",
        flush=True,
    )


def main() -> None:
    for urls, hosts in SIZES:
        measure(urls, hosts)
