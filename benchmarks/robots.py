"""Time the robots.txt parser against Protego (pip install protego).

    python -m benchmarks.robots [VERDICTS.jsonl[.gz]]

Without an argument the files are generated from a seed. A verdicts file has one JSON object on
each line:
{"robots_b64": "...", "probes": [[token, url, allowed], ...]}.
"""

import argparse
import base64
import gzip
import json
import random
import string
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

from protego import Protego

from crawler.robots import MOST_BYTES, RobotsTxt

Case = tuple[bytes, list[tuple[str, str]]]  # a file, and the tokens and URLs to ask about
TOKEN = "ExampleBot"
SITE = "https://example.com"
rng = random.Random(9309)


def word() -> str:
    return "".join(rng.choices(string.ascii_lowercase, k=rng.randint(3, 10)))


def generated(rules: int, probes: int, wild: float = 0.2) -> Case:
    """A file like real sites', cut to the size limit. Half of its probes come from its rules."""
    plain = ["/{}/", "/{}/{}", "/{}/{}.html", "/{}.php?{}="]
    wildcards = ["/*{}=", "/{}/*/{}", "/*/{}/*.{}$"]
    patterns = [
        rng.choice(wildcards if rng.random() < wild else plain).format(word(), word())
        for _ in range(rules)
    ]
    lines = [f"{'Allow' if rng.random() < 0.1 else 'Disallow'}: {pattern}" for pattern in patterns]
    text = "\n".join(["# robots.txt", "User-agent: *", *lines, ""])[:MOST_BYTES].rpartition("\n")[0]
    kept = patterns[: text.count("\n") - 1]
    paths = [rng.choice(kept).replace("*", word()).rstrip("$") for _ in range(probes // 2)]
    paths += [f"/{word()}/{word()}/{word()}.html" for _ in range(probes // 2)]
    return text.encode(), [(TOKEN, SITE + path) for path in paths]


def recorded(path: Path) -> list[Case]:
    with (gzip.open if path.suffix == ".gz" else open)(path, "rb") as file:
        rows = [json.loads(line) for line in file]
    return [
        (base64.b64decode(row["robots_b64"]), [(token, url) for token, url, _ in row["probes"]])
        for row in rows
    ]


def hostile(pattern: Callable[[int], str], path: str) -> Case:
    text = "User-agent: *\n" + "".join(f"Disallow: {pattern(number)}\n" for number in range(40_000))
    return text[:MOST_BYTES].rpartition("\n")[0].encode(), [(TOKEN, SITE + path)] * 2


def ours(body: bytes) -> Callable[[str, str], bool]:
    robots = RobotsTxt.parse(body)
    return lambda token, url: robots.policy_for(token).allows(url)


def theirs(body: bytes) -> Callable[[str, str], bool]:
    robots = Protego.parse(body.decode(errors="replace"))
    return lambda token, url: robots.can_fetch(url, token)


def measure(
    parse: Callable[[bytes], Callable[[str, str], bool]], cases: list[Case]
) -> tuple[float, float]:
    """Seconds for a file and for a URL. Both parsers put work off until the first verdict."""
    parsing = matching = 0.0
    for body, probes in cases:
        began = time.perf_counter()
        allows = parse(body)
        allows(probes[0][0] if probes else TOKEN, SITE + "/")
        parsing += time.perf_counter() - began
        for token in dict(probes):
            allows(token, SITE + "/")
        began = time.perf_counter()
        for token, url in probes:
            allows(token, url)
        matching += time.perf_counter() - began
    return parsing / len(cases), matching / sum(len(probes) for _, probes in cases)


def compare(name: str, cases: list[Case]) -> None:
    rounds = [(*measure(ours, cases), *measure(theirs, cases)) for _ in range(3)]
    best = [min(column) * 1e6 for column in zip(*rounds, strict=True)]
    for step, us, them in (("parse", best[0], best[2]), ("match", best[1], best[3])):
        print(f"{f'{name}, {step}':<42}{us:>12,.1f}{them:>14,.1f}{them / us:>9,.1f}x", flush=True)


def shuffled(pieces: list[str], count: int, _: int) -> str:
    return "/*" + "*".join(rng.choices(pieces, k=count)) + "*!"


def main(verdicts: Path | None = None) -> None:
    print(f"{'microseconds, best of 3':<42}{'crawler':>12}{'Protego':>14}")
    if verdicts:
        compare(verdicts.name, recorded(verdicts))
    else:
        compare(
            "1,000 usual files",
            [generated(int(rng.lognormvariate(2.5, 1.3)) + 1, 16) for _ in range(1000)],
        )
    compare("500 KiB, plain rules", [generated(30_000, 200, wild=0)])
    compare("500 KiB, a fifth with wildcards", [generated(30_000, 200)])
    compare("hostile, /*a1*b", [hostile("/*a{}*b".format, "/" + "a" * 2000)])
    compare("hostile, many stars", [hostile(("/" + "*a" * 30 + "*b{}").format, "/" + "a" * 2000)])
    # The path holds every piece of every rule, but in the wrong order, so no index can help.
    letters = list(string.ascii_lowercase)
    compare(
        "hostile, built for its path",
        [hostile(partial(shuffled, letters, 4), "/!" + "".join(letters) * 77)],
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("verdicts", type=Path, nargs="?")
    main(parser.parse_args().verdicts)
