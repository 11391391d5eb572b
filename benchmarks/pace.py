"""Where waiting sets the rate: many hosts with a delay, and a chain of single links."""

from benchmarks.rig import count_lines, least_gap, scratch, serving, timed, write_job, write_site

PAGES = 10  # on each host
CHAIN = 10_000


def many_hosts(hosts: int) -> None:
    with scratch() as folder, serving(f"root {folder};", hosts) as server:
        write_site(folder, PAGES)
        seeds = [f"{origin}/0.html" for origin in server.origins]
        timing = timed(write_job(folder, seeds, politeness="delay = 1"), folder)
        share = count_lines(folder / "pages.jsonl") / timing.seconds / hosts
        gap = least_gap(server.requests())
    print(
        f"{hosts:,} hosts, 1 s delay: {share:.2f} of the allowed rate, "
        f"least gap {gap:.3f} s, {timing.megabytes:.0f} MB"
    )


def chain() -> None:
    with scratch() as folder, serving(f"root {folder};") as server:
        for number in range(CHAIN):
            onward = min(number + 1, CHAIN - 1)
            text = f"<p>Step {number}.</p><a href={onward}.html>next</a>"
            (folder / f"{number}.html").write_text(text)
        run = write_job(folder, [f"{server.origins[0]}/0.html"], politeness="delay = 0")
        seconds = timed(run, folder).seconds
        pages = count_lines(folder / "pages.jsonl")
    print(f"A chain of {CHAIN:,}: {pages:,} pages, {pages / seconds:,.0f} pages/s")


def main() -> None:
    many_hosts(1500)
    many_hosts(3000)
    chain()
