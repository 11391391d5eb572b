"""What `--update` finds and what it costs, on a generated site over simulated days.

The real crawler runs, with its store, on the fake clock and network of tests/simulation.py. So the
figures are counts, and do not depend on the machine. A change counts as found when a sink is told.
"""

import argparse
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import pytest

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))

from changing import ALWAYS_NOW, FROZEN, HONEST, ChangingSite, Follower

Day = Callable[[], None]


def evenly(site: ChangingSite) -> Day:
    """1% of the pages change each day, and any is as likely to as any other."""
    size = len(site.items)

    def day() -> None:
        edits = size // 100 - size // 5000
        for path in site.chance.sample(site.articles, edits):
            site.edit(path)
        _come_and_go(site, size)

    return day


def a_few_mostly(site: ChangingSite) -> Day:
    """2% of the pages change on half of the days or more. Any other does once in 2,000 days."""
    busy = site.chance.sample(site.articles, len(site.items) // 50)
    rates = dict.fromkeys(site.articles, 1 / 2000)
    rates |= {path: site.chance.uniform(0.5, 1) for path in busy}
    return _at_rates(site, rates)


def long_tail(site: ChangingSite) -> Day:
    """The nth busiest page changes on 20 days in n, so there is no line between busy and quiet."""
    ranked = site.chance.sample(site.articles, len(site.articles))
    daily = len(site.items) / 500
    return _at_rates(site, {path: daily / n for n, path in enumerate(ranked, 1)})


def _at_rates(site: ChangingSite, rates: dict[str, float]) -> Day:
    size = len(site.items)

    def day() -> None:
        for path, rate in rates.items():
            if site.chance.random() < rate and path in site.items:
                site.edit(path)
        _come_and_go(site, size)

    return day


def _come_and_go(site: ChangingSite, size: int) -> None:
    for path in site.chance.sample(site.articles, size // 5000):
        site.delete(path)
    for _ in range(size // 1000):
        site.add()


@dataclass(frozen=True)
class Case:
    sitemap: str | None
    changes: Callable[[ChangingSite], Day]
    most_requests: float = 1  # as shares: of a daily refresh's, and of the changes
    least_within_a_day: float = 0


CASES = {
    "honest": Case(HONEST, evenly, 0.05, 1),
    "always-now": Case(ALWAYS_NOW, a_few_mostly, 0.2, 0.9),
    "frozen": Case(FROZEN, a_few_mostly, 0.2, 0.9),
    "none": Case(None, a_few_mostly, 0.2, 0.9),
}
BEYOND = {"long-tail": Case(None, long_tail)}  # it has no target, and runs only when named


def measure(name: str, case: Case, pages: int, days: int, seed: int) -> bool:
    """Print one case's figures, and say whether they meet its targets."""
    with pytest.MonkeyPatch.context() as patches, tempfile.TemporaryDirectory() as folder:
        follower = Follower(patches, pages, case.sitemap, seed, state=f"{folder}/state", per_host=8)
        site = follower.site
        # A refresh asks for what the first crawl did, and for the pages that have come since.
        crawl = len(follower.run().asked)
        day = case.changes(site)
        nights = []
        refreshes = 0
        for _ in range(days):
            nights.append(len(follower.next_day(day).asked))
            refreshes += crawl + sum(change.kind == "new" for change in site.changes)
        follower.world.end()
    new = [change for change in site.changes if change.kind == "new"]
    new_found = sum(change.found is not None for change in new)
    on_time = sum(change.found == change.day for change in site.changes) / len(site.changes)
    found = sum(change.found is not None for change in site.changes) / len(site.changes)
    share = sum(nights) / refreshes
    met = (
        share <= case.most_requests
        and on_time >= case.least_within_a_day
        and new_found == len(new)
        and not follower.false_changes
    )
    print(
        f"{name:11}{share:9.2%}{max(nights):9,}{len(site.changes):9,}{on_time:10.1%}{found:9.1%}"
        f"{f'{new_found}/{len(new)}':>11}{len(follower.false_changes):7}"
        f"{'' if met else '  MISSED'}",
        flush=True,
    )
    return met


def main(words: list[str] | None = None) -> None:
    known = CASES | BEYOND
    parser = argparse.ArgumentParser(prog="python -m benchmarks.update", description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=", ".join(known))
    parser.add_argument("--pages", type=int, default=10_000)
    parser.add_argument("--days", type=int, default=30)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args(words or [])
    if unknown := set(options.cases) - set(known):
        parser.error(f"there is no case {unknown.pop()}; the cases are {', '.join(known)}")
    if options.pages < 1000 or options.days < 1:
        parser.error("it needs 1,000 pages or more, and a day")
    print("case        requests  busiest  changes  in a day    found  new pages  false")
    results = [
        measure(name, known[name], options.pages, options.days, options.seed)
        for name in options.cases or CASES
    ]
    if not all(results):
        sys.exit(1)


if __name__ == "__main__":
    main(sys.argv[1:])
