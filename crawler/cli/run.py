"""`crawler run` and `crawler demo`. The process is ours here: its signals, limits and terminal."""

import argparse
import asyncio
import gc
import os
import signal
import subprocess
import sys
import tempfile
import threading
from contextlib import suppress
from functools import partial

from crawler.api import Crawler, with_handlers
from crawler.cli.jobs import job_file, job_to_run, notes_of_another_crawl
from crawler.cli.progress import Display
from crawler.errors import JobError
from crawler.job import load
from crawler.job.model import Job
from crawler.run.capacity import MOST_FILES
from crawler.run.course import Start
from crawler.run.process import run_to_end, stopping_on_signals
from crawler.run.summary import Summary

# Seconds after a signal. Leaving at once is always safe; it only repeats a little work.
_LAST_MOMENT = 2.8
_INCOMPLETE = 3
_BROKEN_LINKS = 4
_SIGNALLED = 128  # plus the signal's number


def run(options: argparse.Namespace) -> int:
    path = job_file(options.targets)
    crawler = with_handlers(partial(job_to_run, options), path)
    if not 1 <= options.workers <= 256:
        raise JobError("--workers must be from 1 to 256")
    replay = None if options.replay is None else _archive_to_replay(options.replay, crawler.job)
    workers = 1 if replay else options.workers
    helpers = _Helpers(0 if options.helper else workers - 1, options.words)
    start = Start(
        fresh=options.fresh and not options.helper,
        refresh=options.refresh,
        replay=replay,
        update=options.update,
        own_output=bool(options.output),
        helper=options.helper,
        on_ready=helpers.start,
    )
    may_be_mixed = not (path or options.state or options.fresh or options.helper or replay)
    notes = notes_of_another_crawl(crawler.job) if may_be_mixed else []
    try:
        status = _crawl(crawler, start, "quiet" if options.helper else options.log, helpers, notes)
    finally:
        helpers.finish()
    if options.fail_on_broken and not options.helper and status < _SIGNALLED:
        from crawler.cli.broken import tell_of_broken_links

        job = load.for_replay(crawler.job, start.own_output) if replay else crawler.job
        if tell_of_broken_links(job, options.log):
            return _BROKEN_LINKS
    return status


def _archive_to_replay(named: str, job: Job) -> str:
    if path := named or job.output.warc:
        return path
    raise JobError("--replay needs a WARC file; name one, or set output.warc and run the job first")


def demo(options: argparse.Namespace) -> int:
    from crawler.cli.demo import serving

    with serving(options.serve or 0) as url, tempfile.TemporaryDirectory() as folder:
        if options.serve is not None:
            print(f"The demo site is at {url} (Ctrl-C ends it)", file=sys.stderr, flush=True)
            threading.Event().wait()
        print(
            f"Crawling the demo site at {url}, whose robots.txt forbids /private/", file=sys.stderr
        )
        crawler = Crawler(url, token="DemoBot", contact=url, delay=0.1, output="-", state=folder)
        return _crawl(crawler, Start(), "text", _Helpers(0, []), notes=[])


def _crawl(crawler: Crawler, start: Start, log: str, helpers: "_Helpers", notes: list[str]) -> int:
    """Run a crawl with its progress shown, and give the exit status. `notes` join its summary."""
    _raise_file_limit()
    job = crawler.job

    def stop(number: signal.Signals) -> None:
        crawler.runner.interrupt(number.name)
        helpers.stop()
        _leave_in(_LAST_MOMENT if len(caught) == 1 else 0, _SIGNALLED + number)

    with Display(job, log) as display, stopping_on_signals(stop) as caught:
        if start.helper:
            threading.Thread(target=_stop_with_parent, args=(crawler,), daemon=True).start()
        gc.freeze()  # the imported modules need no more collecting
        # Freeing one large block raises the size from which glibc returns memory to the system.
        # Without that, each page's memory would be given back, and asked for again.
        bytes(16 << 20)
        summary = run_to_end(_watched(crawler, start, display))
        summary.notes += notes
        if not job.agent.contact and not start.replay and summary.settled_now:
            summary.notes.append("set agent.contact (--contact), so that site owners can reach you")
        display.conclude(summary)
    if caught:
        return _SIGNALLED + caught[0]
    return 0 if summary.complete else _INCOMPLETE


async def _watched(crawler: Crawler, start: Start, display: Display) -> Summary:
    watching = asyncio.create_task(display.watch(lambda: crawler.runner.engine))
    try:
        return await crawler.runner.run(start)
    finally:
        watching.cancel()


def _leave_in(seconds: float, status: int) -> None:
    timer = threading.Timer(seconds, os._exit, [status])
    timer.daemon = True
    timer.start()


def _raise_file_limit() -> None:
    if sys.platform != "win32":
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        with suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, MOST_FILES)), hard))


def _stop_with_parent(crawler: Crawler) -> None:
    os.read(sys.stdin.fileno(), 1)  # the pipe closes when the parent says so, or dies
    crawler.runner.interrupt("its parent")
    _leave_in(_LAST_MOMENT, 1)


class _Helpers:
    """The other processes of --workers. Each is the same command, and joins through the state."""

    def __init__(self, count: int, words: list[str]) -> None:
        self._count = count
        self._words = words
        self._processes: list[subprocess.Popen[bytes]] = []

    def start(self) -> None:
        command = [sys.executable, "-m", "crawler", *self._words, "--helper"]
        self._processes = [
            subprocess.Popen(command, stdin=subprocess.PIPE) for _ in range(self._count)
        ]

    def stop(self) -> None:
        for process in self._processes:
            if process.stdin:
                process.stdin.close()

    def finish(self) -> None:
        self.stop()
        for process in self._processes:
            try:
                process.wait(2 * _LAST_MOMENT)
            except subprocess.TimeoutExpired:
                process.kill()
