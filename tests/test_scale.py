"""Large inputs: memory stays flat, and other hosts keep their turns."""

import gzip
import subprocess
import sys
import time

from commands import run
from web import answer, numbered, page

# A parent's peak counts in its child's, so the one that measures must be small itself.
MEASURE = """
import resource, subprocess, sys
subprocess.run([sys.executable, "-m", "crawler", "run", "job.toml"], check=True)
peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
print(peak / (2**20 if sys.platform == "darwin" else 2**10))
"""


def test_25_full_sitemaps_fit_in_200_mb(serve, folder):
    site = serve()

    def listing(hit):
        entries = (
            f"<url><loc>{site.url(f'{hit.path}/{number}')}</loc></url>" for number in range(50_000)
        )
        return answer(gzip.compress(f"<urlset>{''.join(entries)}</urlset>".encode(), 1))

    maps = numbered(25, "/map")
    site.routes |= dict.fromkeys(maps, listing)
    rules = "".join(f"Sitemap: {site.url(path)}\n" for path in maps)
    site.routes["/robots.txt"] = answer(rules)
    scope = {"sitemaps": True, "exclude": ["/map*/*"]}
    folder.job(site.url(), scope=scope, politeness={"per_host": 8}, network={"timeout": 60})
    assert float(subprocess.check_output([sys.executable, "-c", MEASURE], cwd=folder.path)) < 200
    assert "scope.exclude (1,250,000)" in folder.run("status", "job.toml").out


async def test_a_huge_file_of_wildcard_rules_does_not_stall_other_hosts(serve):
    rules = "User-agent: *\n" + "".join(
        f"Disallow: /{'*a' * 30}*b{number}\n" for number in range(6500)
    )
    heavy = serve({"/robots.txt": answer(rules), "/": page(*numbered(200, "/" + "a" * 2000))})
    light = serve({"/": page(*numbered(30))})
    before = time.thread_time()
    assert (await run(heavy.url(), light.url())).pages == 232
    assert time.thread_time() - before < 15  # the event loop's own work, which every host waits for
