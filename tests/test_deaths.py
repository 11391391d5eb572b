"""A page that kills the process is found and failed. An operator's kills fail nothing."""

import time

import pytest

from web import numbered, page

HANDLERS = """
import asyncio, os, pathlib, time, crawler
job = crawler.Crawler()

@job.on()
{kind} handle(page):
    if page.url.endswith("/p5"):
        {on_p5}
    {on_each}
    page.emit({{"url": page.url}})
"""


def write_job(folder, site, kind, on_p5, on_each="pass", **settings):
    source = HANDLERS.format(kind=kind, on_p5=on_p5, on_each=on_each)
    (folder.path / "h.py").write_text(source)
    folder.job(site.url(), handlers="h.py", politeness={"per_host": 8}, **settings)


@pytest.mark.parametrize(
    ("kind", "on_p5", "on_each"),
    [
        ("async def", "os.kill(os.getpid(), 9)", "await asyncio.sleep(0.05)"),
        ("async def", "await asyncio.sleep(0.2); os._exit(7)", "pass"),
        ("def", "os.kill(os.getpid(), 9)", "time.sleep(0.05)"),
    ],
)
def test_a_page_that_kills_the_process_fails_alone(serve, folder, kind, on_p5, on_each):
    site = serve({"/": page(*numbered(20))})
    write_job(folder, site, kind, on_p5, on_each)
    endings = [folder.run() for _ in range(4)]
    assert [ending.code == 0 for ending in endings] == [False, False, False, True]
    assert f"{site.url('/p5')}: time after time, the process died" in endings[-1].err
    assert len(folder.urls()) == 20


def test_such_a_page_is_left_alone_until_its_handler_is_mended(serve, folder):
    site = serve({"/": page(*numbered(6))})
    write_job(folder, site, "async def", "os.kill(os.getpid(), 9)")
    for _ in range(4):
        folder.run()
    assert folder.run("run", "job.toml", "--update").code == 0
    assert folder.run("run", "job.toml", "--refresh").code == 0
    write_job(folder, site, "async def", "pass")
    folder.run("run", "job.toml", "--update")
    assert site.url("/p5") in folder.urls()


@pytest.mark.parametrize(
    ("kind", "wait"), [("async def", "await asyncio.sleep"), ("def", "time.sleep")]
)
def test_an_operators_kills_fail_no_slow_page(serve, folder, kind, wait):
    site = serve({"/": page(*numbered(8))})
    write_job(folder, site, kind, f"{wait}(0 if pathlib.Path('go').exists() else 30)")
    for kills in range(1, 6):
        process = folder.start().until(lambda kills=kills: site.counts["/p5"] == kills)
        time.sleep(0.4)
        process.kill()
    (folder.path / "go").touch()
    assert folder.run().code == 0
    assert len(folder.urls()) == 9
