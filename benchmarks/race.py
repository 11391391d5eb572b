"""Pages a second on one core, beside the peers. It also draws docs/race.svg."""

import json
import sys
from pathlib import Path
from statistics import median

from benchmarks.rig import (
    PEER,
    POSTGRES_DOCS,
    PYTHON_DOCS,
    Server,
    scratch,
    serving,
    timed,
    write_job,
)

HERE = Path(__file__).parent
LAPS = 3  # for the two fastest; the others run once
TITLE = {"title": "title::text"}
FIVE = TITLE | {
    "heading": "h1::text",
    "text": "p::text",
    "code": "code::text",
    "link": "a::attr(href)",
}
# With no sign that they are files, the crawler has to learn whether the pages are real.
DYNAMIC = "etag off; add_header Last-Modified '';"
HANDLER = f"""
import crawler
job = crawler.Crawler()

@job.on()
async def handle(page):
    page.emit({{"url": page.url, **{{name: page.get(query) for name, query in {FIVE}.items()}}}})
"""


def lap(name: str, server: Server, fields: dict[str, str]) -> tuple[int, float]:
    """Pages, and pages a second."""
    seeds = [f"{origin}/index.html" for origin in server.origins]
    ca_file = str(server.ca_file) if server.ca_file.exists() else None
    with scratch() as folder:
        if name == "crawler":
            (folder / "five.py").write_text(HANDLER)
            lines = ["handlers = 'five.py'"] * (fields is FIVE) + [
                f"network.ca_file = '{ca_file}'"
            ] * bool(ca_file)
            timing = timed(write_job(folder, seeds, *lines), folder)
        else:
            (folder / "job.json").write_text(
                json.dumps({"seeds": seeds, "fields": fields, "ca_file": ca_file})
            )
            timing = timed([*PEER, name, "job.json"], folder)
        records = map(json.loads, (folder / "pages.jsonl").read_bytes().splitlines())
        pages = len(
            {
                record["url"]
                for record in records
                if record["title"] and record.get("status", 200) == 200
            }
        )
    return pages, pages / timing.seconds


def race(
    title: str, rules: str, hosts: int, names: list[str], fields: dict[str, str], tls: bool
) -> dict[str, float]:
    with serving(rules, hosts, tls) as server:
        laps = [(name, *lap(name, server, fields)) for name in names[:2] * LAPS + names[2:]]
    if len(counts := {pages for _, pages, _ in laps}) > 1:
        sys.exit(f"{title}: the crawlers did not find the same pages: {laps}")
    rates = {name: median(rate for runner, _, rate in laps if runner == name) for name in names}
    lead = rates["crawler"] / max(rates[name] for name in names[1:])
    figures = ", ".join(f"{name} {rate:,.0f}" for name, rate in rates.items())
    print(
        f"{title} ({counts.pop():,} pages): {figures} pages/s; {lead:.1f} times the fastest peer",
        flush=True,
    )
    return rates


def chart(races: dict[str, dict[str, float]]) -> str:
    shapes, y = [], 8
    for title, rates in races.items():
        shapes.append(
            f'<text x="12" y="{y + 18}" font-weight="bold">'
            f"{title}, pages a second on one core</text>"
        )
        y += 28
        for name, rate in rates.items():
            width, colour = (
                480 * rate / max(rates.values()),
                "#1f7a5c" if name == "crawler" else "#9aa5b1",
            )
            shapes.append(
                f'<text x="92" y="{y + 13}" text-anchor="end">{name}</text>'
                f'<rect x="100" y="{y}" width="{width:.0f}" height="17" fill="{colour}"/>'
                f'<text x="{width + 106:.0f}" y="{y + 13}">{rate:,.0f}</text>'
            )
            y += 22
        y += 8
    head = f'<svg xmlns="http://www.w3.org/2000/svg" width="640" height="{y}"'
    head += ' font-family="sans-serif" font-size="13">'
    return "\n".join([head, '<rect width="100%" height="100%" fill="white"/>', *shapes, "</svg>\n"])


def main() -> None:
    plain = {}
    names = ["crawler", "Scrapling", "Scrapy", "Crawlee"]
    for title, root, hosts in (
        ("PostgreSQL docs", POSTGRES_DOCS, 8),
        ("Python docs", PYTHON_DOCS, 3),
    ):
        rules = f"root {root};"
        plain[title] = race(title, rules, hosts, names, TITLE, tls=False)
        race(f"{title}, TLS and gzip", rules, hosts, names[:2], TITLE, tls=True)
        race(f"{title}, five fields", rules, hosts, names[:2], FIVE, tls=False)
        race(f"{title}, as dynamic pages", rules + DYNAMIC, hosts, names[:2], TITLE, tls=False)
    (HERE.parent / "docs/race.svg").write_text(chart(plain))
