"""A broad crawl on default settings, of a web that is as rough as the real one.

A tenth of the hosts take no connection, and a tenth never answer. The others take 0.1 to 3 s for
each answer, have pages without end, and each have a robots.txt of their own with 300 rules.
"""

import asyncio
import json
import os
import random
import socket
from collections import defaultdict
from contextlib import closing, suppress
from itertools import pairwise
from pathlib import Path

from benchmarks.rig import CRAWLER, PEER, allow_many_files, peak_kilobytes, scratch

SECONDS = 60
DELAY = 1.0
_FILLER = "<p>A line of <i>text</i> that every page has.</p>" * 270


class Web:
    def __init__(self, hosts: int) -> None:
        chance = random.Random(hosts)
        self.addresses = [f"127.8.{number // 200}.{1 + number % 200}" for number in range(hosts)]
        refusing, silent = self.addresses[::10], self.addresses[1::10]
        self.listening = sorted(set(self.addresses) - set(refusing))
        self.latency = {
            address: min(3.0, 0.1 + chance.expovariate(1 / 0.5))
            for address in sorted(set(self.listening) - set(silent))
        }
        self.requests: dict[str, list[float]] = defaultdict(list)

    def most_pages(self) -> float:
        """What the delay allows, counted from each answer, less each host's robots.txt."""
        return sum(SECONDS / (DELAY + latency) - 1 for latency in self.latency.values())

    async def serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        address = writer.get_extra_info("sockname")[0]
        with closing(writer), suppress(EOFError, OSError, asyncio.CancelledError):
            while True:
                path = (await reader.readuntil(b"\r\n\r\n")).split()[1].decode()
                if address in self.latency:
                    self.requests[address].append(asyncio.get_running_loop().time())
                    await asyncio.sleep(self.latency[address])
                    writer.write(_answer(address, path))


def _answer(address: str, path: str) -> bytes:
    if path == "/robots.txt":
        kind = "text/plain"
        rules = (f"Disallow: /a{rule}/{'*.cgi$' * (rule % 3 == 0)}" for rule in range(299))
        body = "\n".join(["User-agent: *", f"Disallow: /{address}", *rules])
    else:
        kind = "text/html"
        number = int(path[1:] or 0)
        onward = "".join(f"<a href=/{5 * number + step}>more</a>" for step in range(1, 6))
        body = f"<title>{number}</title><p>Reading {random.random()}</p>{onward}{_FILLER}"
    head = f"HTTP/1.1 200 OK\r\nContent-Type: {kind}\r\nContent-Length: {len(body)}"
    return f"{head}\r\n\r\n{body}".encode()


def _command(name: str, seeds: list[str], folder: Path) -> list[object]:
    if name == "crawler":
        (folder / "job.toml").write_text(f"seeds = {seeds}")
        return [CRAWLER, "run", "job.toml"]
    job = {"seeds": seeds, "fields": {"title": "title::text"}, "ca_file": None, "delay": DELAY}
    (folder / "job.json").write_text(json.dumps(job))
    return [*PEER, name, "job.json"]


async def lap(name: str, hosts: int) -> None:
    web = Web(hosts)
    with socket.create_server((web.listening[0], 0)) as probe:
        port = probe.getsockname()[1]
    server = await asyncio.start_server(web.serve, web.listening, port)
    with scratch() as folder, closing(server):
        seeds = [f"http://{address}:{port}/" for address in web.addresses]
        words = map(str, ["taskset", "-c", "0", *_command(name, seeds, folder)])
        quiet = asyncio.subprocess.DEVNULL
        process = await asyncio.create_subprocess_exec(
            *words, cwd=folder, stdout=quiet, stderr=quiet
        )
        await asyncio.sleep(SECONDS)
        megabytes = peak_kilobytes(process.pid) / 1024
        process.kill()
        pages = sum(len(times) - 1 for times in web.requests.values())
        await process.wait()
    gap = min(b - a for times in web.requests.values() for a, b in pairwise(times))
    print(
        f"{name}, {hosts:,} hosts: {pages:,} pages, {pages / web.most_pages():.2f} of the limit; "
        f"{megabytes:.0f} MB; least gap {gap:.3f} s",
        flush=True,
    )


def main() -> None:
    allow_many_files()
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {1})
    for name, hosts in (("crawler", 3000), ("Scrapy", 3000), ("crawler", 10_000)):
        asyncio.run(lap(name, hosts))
    os.sched_setaffinity(0, cores)
