"""What the benchmarks share: nginx on one core, and a timed process on the other."""

import os
import resource
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import trustme

CRAWLER = str(Path(sys.executable).with_name("crawler"))
PEER = [Path(sys.prefix, "peers/bin/python"), Path(__file__).with_name("peers.py")]
POSTGRES_DOCS = Path("/usr/share/doc/postgresql-doc-15/html")
PYTHON_DOCS = Path("/usr/share/doc/python3.11/html")
ROBOTS = r"User-agent: *\nDisallow: /admin/\nDisallow: /*?print\n"
_NGINX = """
daemon off; master_process off; pid {work}/nginx.pid; error_log {work}/nginx.errors;
events {{ worker_connections 12000; }}
http {{
    types {{ text/html html; text/xml xml; }}
    default_type text/html; sendfile on; keepalive_requests 1000000;
    log_format short '$host $msec'; access_log {work}/requests short;
    server {{ {listen} {rules} location = /robots.txt {{ return 200 "{robots}"; }} }}
}}"""


@dataclass
class Timing:
    began: float
    seconds: float
    megabytes: float
    said: str


@dataclass
class Server:
    origins: list[str]
    log: Path
    ca_file: Path

    def requests(self) -> list[tuple[str, float]]:
        """Those since the last call: each one's host and time."""
        lines = self.log.read_text().splitlines()
        self.log.write_text("")
        return [(host, float(moment)) for host, moment in map(str.split, lines)]


def least_gap(requests: list[tuple[str, float]]) -> float:
    return min(b[1] - a[1] for a, b in pairwise(sorted(requests)) if a[0] == b[0])


def allow_many_files() -> None:
    hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))


def write_site(folder: Path, pages: int) -> None:
    """Pages of 6 KB, from 0.html on, that all link to each other."""
    menu = "".join(f"<a href={number}.html>{number}</a>" for number in range(pages))
    for number in range(pages):
        text = f"<p>Line {number} of <i>text</i>." * 220
        (folder / f"{number}.html").write_text(f"<title>{number}</title>{menu}{text}")


@contextmanager
def scratch() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="crawler-bench-") as name:
        yield Path(name)


@contextmanager
def serving(rules: str, hosts: int = 1, tls: bool = False, core: str = "1") -> Iterator[Server]:
    """nginx with `rules`, on as many loopback addresses as there are hosts."""
    if not shutil.which("nginx"):
        sys.exit(
            "nginx is needed: apt install nginx-light postgresql postgresql-doc-15 python3.11-doc"
        )
    allow_many_files()
    addresses = [f"127.9.{number // 200}.{1 + number % 200}" for number in range(hosts)]
    with socket.create_server((addresses[0], 0)) as probe:
        port = probe.getsockname()[1]
    with scratch() as work:
        if tls:
            (authority := trustme.CA()).cert_pem.write_to_path(work / "ca.pem")
            authority.issue_cert(*addresses).private_key_and_cert_chain_pem.write_to_path(
                work / "site.pem"
            )
            rules += (
                f"ssl_certificate {work}/site.pem; ssl_certificate_key {work}/site.pem; gzip on;"
            )
        listen = "".join(f"listen {address}:{port}{' ssl' * tls};\n" for address in addresses)
        (work / "nginx.conf").write_text(
            _NGINX.format(work=work, listen=listen, rules=rules, robots=ROBOTS)
        )
        with subprocess.Popen(["taskset", "-c", core, "nginx", "-c", work / "nginx.conf"]) as nginx:
            try:
                while not (work / "nginx.pid").exists():
                    if nginx.poll() is not None:
                        sys.exit("nginx did not start")
                    time.sleep(0.02)
                origins = [f"http{'s' * tls}://{address}:{port}" for address in addresses]
                yield Server(origins, work / "requests", work / "ca.pem")
            finally:
                nginx.terminate()


def timed(words: Sequence[object], folder: Path, cores: str = "0", **environment: str) -> Timing:
    """A whole process, start-up included. Memory is polled, as a child inherits our peak."""
    began, peak = time.time(), 0
    with tempfile.TemporaryFile("w+") as said:
        command = ["taskset", "-c", cores, *map(str, words)]
        process = subprocess.Popen(
            command, cwd=folder, stdout=said, stderr=said, env=os.environ | environment
        )
        while process.poll() is None:
            peak = max(peak, peak_kilobytes(process.pid))
            time.sleep(0.005)
        seconds = time.time() - began
        said.seek(0)
        if process.returncode:
            sys.exit(f"{command} failed:\n{said.read()[-2000:]}")
        return Timing(began, seconds, peak / 1024, said.read())


def peak_kilobytes(pid: int) -> int:
    after = Path(f"/proc/{pid}/status").read_text().partition("VmHWM:")[2]
    return int(after.split()[0]) if after else 0


def write_job(
    folder: Path, seeds: list[str], *lines: str, politeness: str = "delay = 0, per_host = 8"
) -> list[str]:
    """Gives the command that runs it."""
    (folder / "job.toml").write_text(
        "\n".join([f"seeds = {seeds}", f"politeness = {{{politeness}}}", *lines])
    )
    return [CRAWLER, "run", "job.toml"]


def count_lines(path: Path) -> int:
    with path.open("rb") as file:
        return sum(1 for _ in file)
