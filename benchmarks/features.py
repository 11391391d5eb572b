"""Each feature at a usual size and at ten times that, on a generated shop."""

import random
import sys
from collections.abc import Iterator
from pathlib import Path

from benchmarks.rig import CRAWLER, Timing, scratch, serving, timed, write_job

SIZES = (2000, 20_000)
WORDS = "tea leaf brew çay pot green black smoke rain hill cup warm".split()  # noqa: SIM905
FIELDS = "name = 'h1', price = '.price', image = 'img::attr(src)', tags = ['li'], text = 'p'"
JOBS = {
    "run, to .jsonl": "output.path = 'a.jsonl'",
    "run, to .jsonl.gz": "output.path = 'a.jsonl.gz'",
    "run, to .csv": "output.path = 'a.csv'",
    "run, to .sqlite": "output.path = 'a.sqlite'",
    "[[extract]], five fields": f"extract = [{{fields = {{{FIELDS}}}}}]",
    "a Markdown folder": "output.markdown = 'pages'",
    "a table of links": "output.links = 'links.csv'",
    "a sitemap": "scope = {sitemaps = true, follow_links = false}",
    "scope.depth": "scope.depth = 20",
}
PROGRAMS = {
    "Crawler.run()": """
Crawler(SEED, delay=0, per_host=8, state="py.state", output="py.jsonl").run()""",
    "a plain handler": """job = Crawler(SEED, delay=0, per_host=8)
job.on()(lambda page: page.emit({}))
job.run()""",
    "keyed records and a sink": """job = Crawler(SEED, delay=0, per_host=8, state="sink.state")
@job.on()
async def handle(page):
    page.emit({"name": page.get("h1")}, key=page.url)
job.sink(lambda changes: None)
job.run()""",
    "page.follow, for each link": """job = Crawler(SEED, delay=0, per_host=8, follow_links=False)
@job.on()
async def handle(page):
    page.follow(select="a")
job.run()""",
    "crawl()": """async def main():
    async for page in crawl(SEED, delay=0, per_host=8):
        page.title
asyncio.run(main())""",
    "fetch(), one by one": """async def main():
    async with Crawler(delay=0) as client:
        for number in range(SIZE):
            await client.fetch(SEED.replace("/0.", f"/{number}."))
asyncio.run(main())""",
    "fetch(), all at once": """async def main():
    async with Crawler(delay=0, per_host=8) as client:
        urls = [SEED.replace("/0.", f"/{number}.") for number in range(SIZE)]
        await asyncio.gather(*map(client.fetch, urls))
asyncio.run(main())""",
}


def build_shop(root: Path, origin: str, size: int) -> None:
    chance = random.Random(size)
    for number in range(size):
        related = [
            *range(8 * number + 1, min(8 * number + 9, size)),
            *chance.sample(range(size), 20),
        ]
        links = "".join(f'<a href="/{other}.html">Tea {other}</a>' for other in related)
        text = "".join(f"<p>{' '.join(chance.choices(WORDS, k=60))}</p>" for _ in range(20))
        facts = f"<h1>Tea {number}</h1><b class=price>{number % 90}.50</b>"
        facts += f"<img src={number}.png><ul><li>a<li>b</ul>"
        (root / f"{number}.html").write_text(
            f"<title>Tea</title><nav>{links}</nav><main>{facts}{text}</main>", "utf-8"
        )
    entries = "".join(f"<url><loc>{origin}/{number}.html</loc></url>" for number in range(size))
    (root / "sitemap.xml").write_text(f"<urlset>{entries}</urlset>")


def timings(size: int) -> Iterator[tuple[str, Timing]]:
    with scratch() as root, serving(f"root {root};") as server:
        build_shop(root, server.origins[0], size)
        seed = f"{server.origins[0]}/0.html"
        for name, line in JOBS.items():
            with scratch() as folder:
                yield name, timed(write_job(folder, [seed], line), folder)
        with scratch() as folder:
            run = write_job(folder, [seed], "output.warc = 'a.warc.gz'")
            yield "run, with a WARC file", timed(run, folder)
            yield "--replay", timed([*run, "--replay"], folder)
            yield "--refresh", timed([*run, "--refresh"], folder)
            yield "--update", timed([*run, "--update"], folder)
            yield "export, to .csv", timed([CRAWLER, "export", "job.toml", "-o", "b.csv"], folder)
            yield "report", timed([CRAWLER, "report", "job.toml"], folder)
            for name, source in PROGRAMS.items():
                head = "import asyncio\nfrom crawler import Crawler, crawl\n"
                head += f"SEED, SIZE = {seed!r}, {size}\n"
                yield name, timed([sys.executable, "-c", head + source], folder)


def main() -> None:
    small, large = (dict(timings(size)) for size in SIZES)
    print(f"{'pages':28}" + "".join(f"{size:>18,}" for size in SIZES))
    for name in small:
        print(
            f"{name:28}"
            + "".join(
                f"{t.seconds:9.1f} s {t.megabytes:3.0f} MB" for t in (small[name], large[name])
            )
        )
    with scratch() as folder:
        (folder / "robots.txt").write_text("User-agent: *\nDisallow: /a")
        for words in (["--help"], ["robots", "test", "robots.txt", "/b"]):
            seconds = min(timed([CRAWLER, *words], folder).seconds for _ in range(5))
            print(f"crawler {' '.join(words)}: {seconds:.2f} s")
