"""Where waiting sets the rate: many hosts with a delay, and a chain whose pages each reveal one link."""

from benchmarks.rig import count_lines, least_gap, scratch, serving, timed, write_job

PAGES = 10  # on each host
CHAIN = 10_000


def many_hosts(hosts: int) -> None:
    with scratch() as folder, serving(f"root {folder};", hosts) as server:
        menu = "".join(f"<a href={number}.html>{number}</a>" for number in range(PAGES))
        for number in range(PAGES):
            (folder / f"{number}.html").write_text(
                f"<title>{number}</title>{menu}" + "<p>A line of <i>text</i>." * 250
            )
        timing = timed(
            write_job(
                folder, [f"{origin}/0.html" for origin in server.origins], politeness="delay = 1"
            ),
            folder,
        )
        share, gap = (
            count_lines(folder / "pages.jsonl") / timing.seconds / hosts,
            least_gap(server.requests()),
        )
    print(
        f"{hosts:,} hosts, 1 s delay: {share:.2f} of the allowed rate, least gap {gap:.3f} s, {timing.megabytes:.0f} MB"
    )


def chain() -> None:
    with scratch() as folder, serving(f"root {folder};") as server:
        for number in range(CHAIN):
            (folder / f"{number}.html").write_text(
                f"<a href={min(number + 1, CHAIN - 1)}.html>next</a>"
            )
        timing = timed(
            write_job(folder, [f"{server.origins[0]}/0.html"], politeness="delay = 0"), folder
        )
        print(
            f"A chain of {CHAIN:,}: {count_lines(folder / 'pages.jsonl') / timing.seconds:,.0f} pages/s"
        )


def main() -> None:
    many_hosts(1500)
    many_hosts(3000)
    chain()
