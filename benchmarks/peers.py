"""One job, done by a peer with robots.txt and saved state on: peers.py NAME JOB.json"""

import asyncio
import json
import os
import sys
from pathlib import Path
from typing import Any
from urllib.parse import urldefrag, urljoin, urlsplit

JOB = json.loads(Path(sys.argv[2]).read_text())
SEEDS: list[str] = JOB["seeds"]
ORIGINS = {seed.split("/")[2] for seed in SEEDS}
AT_ONCE = 8  # for each host
OUTPUT = Path("pages.jsonl").open("w")  # noqa: SIM115
os.environ["TLDEXTRACT_PUBLIC_SUFFIX_LIST_URLS"] = ""  # or it would download the list


def digest(url: str, document: Any) -> set[str]:
    """Write a page's record, and give its links. All three peers have parsel's interface."""
    fields = {name: document.css(query).get() for name, query in JOB["fields"].items()}
    print(json.dumps({"url": url, **fields}), file=OUTPUT, flush=True)
    written = {href.split("#", 1)[0] for href in document.xpath("//a/@href").getall()}
    links = {urldefrag(urljoin(url, href)).url for href in written}
    return {link for link in links if urlsplit(link).netloc in ORIGINS}


def scrapling() -> None:
    from scrapling.fetchers import FetcherSession
    from scrapling.spiders import Request, Spider

    class Docs(Spider):
        name, start_urls, robots_txt_obey, logging_level = "docs", SEEDS, True, 40
        concurrent_requests, concurrent_requests_per_domain = 256, AT_ONCE

        def configure_sessions(self, manager: Any) -> None:
            manager.add(
                "http", FetcherSession(stealthy_headers=False, verify=JOB["ca_file"] or True)
            )

        async def parse(self, response: Any) -> Any:
            for link in digest(response.url, response) if response.status == 200 else ():
                yield Request(link, sid="http")

    Docs(crawldir="state").start(use_uvloop=True)


def scrapy() -> None:
    from scrapy import Request, Spider
    from scrapy.crawler import CrawlerProcess
    from scrapy.http import TextResponse

    class Docs(Spider):
        name, start_urls = "docs", SEEDS

        def parse(self, response: Any) -> Any:
            return map(
                Request,
                digest(response.url, response) if isinstance(response, TextResponse) else (),
            )

    settings = {
        "ROBOTSTXT_OBEY": True,
        "JOBDIR": "state",
        "LOG_LEVEL": "ERROR",
        "TELNETCONSOLE_ENABLED": False,
    }
    settings |= {
        "CONCURRENT_REQUESTS": 256,
        "CONCURRENT_REQUESTS_PER_DOMAIN": AT_ONCE,
        "DOWNLOAD_DELAY": 0,
    }
    if "delay" in JOB:  # a broad crawl, with the settings that Scrapy's manual advises for one
        settings |= {
            "DOWNLOAD_DELAY": JOB["delay"],
            "RANDOMIZE_DOWNLOAD_DELAY": False,
            "CONCURRENT_REQUESTS": 1024,
            "CONCURRENT_REQUESTS_PER_DOMAIN": 1,
            "SCHEDULER_PRIORITY_QUEUE": "scrapy.pqueues.DownloaderAwarePriorityQueue",
            "DOWNLOAD_TIMEOUT": 30,
        }
    process = CrawlerProcess(settings | {"ASYNCIO_EVENT_LOOP": "uvloop.Loop"})
    process.crawl(Docs)
    process.start()


def crawlee() -> None:
    from crawlee import ConcurrencySettings
    from crawlee.crawlers import ParselCrawler

    async def crawl() -> None:
        most = AT_ONCE * len(SEEDS)
        tasks = ConcurrencySettings(
            min_concurrency=most, desired_concurrency=most, max_concurrency=most
        )
        crawler = ParselCrawler(
            respect_robots_txt_file=True, concurrency_settings=tasks, configure_logging=False
        )

        @crawler.router.default_handler
        async def parse(context: Any) -> None:
            await context.add_requests(list(digest(context.request.url, context.selector)))

        await crawler.run(SEEDS)

    asyncio.run(crawl())


{"Scrapling": scrapling, "Scrapy": scrapy, "Crawlee": crawlee}[sys.argv[1]]()
