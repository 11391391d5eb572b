"""Memory, rate and answers with millions of queued URLs, under a limit of 1,024 open files."""

from benchmarks.rig import CRAWLER, count_lines, scratch, serving, timed, write_job

SECONDS = 30
FEW_FILES = ["prlimit", "--nofile=1024"]
# Each page links to two new ones, so the queue is written as well as read.
PAGE = 'location / { return 200 "<title>$uri</title><a href=${uri}a>a</a><a href=${uri}b>b</a>"; }'


def measure(urls: int, hosts: int) -> None:
    with scratch() as folder, serving(PAGE) as server:
        address, port = server.origins[0].removeprefix("http://").split(":")
        with (folder / "seeds.txt").open("w") as file:
            file.writelines(f"http://h{n % hosts}.test:{port}/articles/{n}\n" for n in range(urls))
        lines = ["seeds_file = 'seeds.txt'", f"network.resolve = {{'*.test' = '{address}'}}"]
        run = FEW_FILES + write_job(
            folder, [], *lines, politeness=f"delay = 0, per_host = 8, per_address = {hosts}"
        )
        seeding = timed([*run, "--pages", "1"], folder)
        server.requests()
        crawling = timed([*run, "--set", f"seconds={SECONDS}"], folder)
        requests = server.requests()
        status = timed([CRAWLER, "status", "job.toml"], folder)
        why = timed(
            [CRAWLER, "why", "job.toml", f"http://h0.test:{port}/articles/{urls - hosts}"], folder
        )
        size = (folder / "job.state/state.sqlite").stat().st_size
        print(
            f"{urls:,} URLs on {hosts:,} hosts: queued in {seeding.seconds:.0f} s, {size / urls:.0f} bytes each; "
            f"{max(seeding.megabytes, crawling.megabytes):.0f} MB; resumes in {requests[0][1] - crawling.began:.1f} s; "
            f"{count_lines(folder / 'pages.jsonl') / crawling.seconds:,.0f} pages/s; "
            f"status {status.seconds:.2f} s, why {why.seconds:.2f} s",
            flush=True,
        )


def main() -> None:
    for urls, hosts in ((10**6, 1), (10**7, 1), (10**6, 10**4), (10**7, 10**5)):
        measure(urls, hosts)
