"""Queueing a job's seeds. A long list is streamed, while the crawl is already under way.

Until the list is done, `meta` says which worker is reading it and how far it has come. The job
cannot finish before then, and if that worker dies another goes on from there.
"""

import logging
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path

import msgspec

from crawler.job.model import Job
from crawler.job.scope import Scope
from crawler.job.seeds import read_seed_requests
from crawler.model import urls
from crawler.model.queued import Link
from crawler.model.request import PLAIN, Request
from crawler.store.database import Database
from crawler.store.digests import digest, ends_digest, file_digest
from crawler.store.queue import changing
from crawler.support.text import printable

UNFINISHED = "seeding"
_BAD_LINES = "bad seed lines"
Seed = tuple[str, Request]

_FIRST_STEP = 2000  # before the crawl begins
_STEP = 10_000  # in one transaction, so that memory stays flat and other work goes on
_IN_ORDER = 100_000
_SORTED_TOGETHER = 300_000
_MOST_COMPLAINTS = 100
_decode_links = msgspec.json.Decoder(list[Link]).decode
log = logging.getLogger("crawler")


class _Progress(msgspec.Struct):
    worker: int
    done: int = 0
    file_time: int = 0  # `done` holds only for the file as it was then


class BadLines(msgspec.Struct):
    """The lines of a seeds file that hold no seed."""

    count: int = 0
    first: str = ""  # what is wrong with it


def bad_lines(db: Database) -> BadLines:
    return msgspec.json.decode(db.get(_BAD_LINES) or "{}", type=BadLines)


class Seeding:
    """Queues one job's seeds. Its methods block, and are called outside transactions."""

    def __init__(self, db: Database, job: Job, scope: Scope) -> None:
        self._db = db
        self._job = job
        self._scope = scope
        self._complaints = 0  # that this worker has had to log
        self._bad_lines = BadLines()  # of the whole file, as far as it has been read
        self._stopped = False
        #: Quick to work out for a list of any length, but blind to an edit in a long one's middle.
        self.sketch = digest(job.seeds, ends_digest(job.seeds_file), job.scope.sitemaps)

    def exact_digest(self) -> str:
        return digest(self._job.seeds, file_digest(self._job.seeds_file), self._job.scope.sitemaps)

    def check_file(self) -> None:
        """Raises JobError for a file that cannot be read as seeds."""
        if self._job.seeds_file:
            next(read_seed_requests(Path(self._job.seeds_file), lambda _: None), None)

    def begin(self, worker: int) -> None:
        """For a state with no URLs: queue the first seeds, and leave any more to `go_on`."""
        seeds = self._read(complain_after=0)
        first = list(islice(seeds, _FIRST_STEP))
        progress = _Progress(worker, len(first), self._file_time())
        self._db.write(self._add_step, self._links_for(first), progress)
        if len(first) < _FIRST_STEP:
            self._finish()

    def go_on(self, worker: int) -> bool:
        """Queue the rest, unless a living worker is at it. Says whether nothing is left to do."""
        progress = self._db.write(self._take_over, worker)
        if progress is None:
            return True
        if progress.worker != worker:
            return False
        skipped = progress.done if progress.file_time == self._file_time() else 0
        progress = _Progress(worker, skipped, self._file_time())
        self._add_all(islice(self._read(skipped), skipped, None), progress)
        if not self._stopped:
            self._finish()
        return True

    def stop(self) -> None:
        """Any thread may call it."""
        self._stopped = True

    def replace(self) -> None:
        """For a state whose list has changed. It is read whole, since the scope may narrow."""
        db = self._db
        db.write(type(db).execute, "UPDATE hosts SET seed = NULL WHERE seed = name")
        self._add_all(self._read(complain_after=0), None)
        sql = """UPDATE hosts SET seed = NULL WHERE seed <> name AND NOT EXISTS (
                     SELECT 1 FROM hosts s WHERE s.name = hosts.seed AND s.seed = s.name)"""
        db.write(type(db).execute, sql)
        self._finish()

    def add(self, seeds: list[Seed]) -> None:
        """Seeds that the program adds on each run, beside the job's."""
        self._db.write(self._add_step, self._links_for(seeds), None)
        self._db.write(self._admit_strays)

    def _take_over(self, db: Database, worker: int) -> _Progress | None:
        stored = db.value(f"SELECT value FROM meta WHERE name = ?{db.for_update}", UNFINISHED)
        if stored is None:
            return None
        progress = msgspec.json.decode(stored, type=_Progress)
        if not db.execute("SELECT 1 FROM workers WHERE id = ?", progress.worker):
            progress.worker = worker
            db.set(UNFINISHED, msgspec.json.encode(progress).decode())
        return progress

    def _add_all(self, seeds: Iterator[Seed], progress: _Progress | None) -> None:
        """The first seeds are queued in their order, and the later ones in sorted blocks.

        Once the index of seen URLs outgrows its cache, seeds in any other order would each write
        a page of it.
        """
        done = progress.done if progress else 0
        while not self._stopped:
            size = _STEP if done < _IN_ORDER else _SORTED_TOGETHER
            block: list[bytes] = []  # as JSON, which takes a third of the memory
            count = 0
            while count < size and not self._stopped:
                some = list(islice(seeds, _STEP))
                if not some:
                    break
                count += len(some)
                block += map(msgspec.json.encode, self._links_for(some))
            if not block:
                return
            if done >= _IN_ORDER:
                block.sort()
            done += count
            for start in range(0, len(block), _STEP):
                if self._stopped:
                    return
                if progress and start + _STEP >= len(block):
                    progress.done = done
                links = _decode_links(b"[%b]" % b",".join(block[start : start + _STEP]))
                self._db.write(self._add_step, links, progress)

    def _links_for(self, seeds: Iterable[Seed]) -> list[Link]:
        links = [self._scope.admit(url, 0, None, request) for url, request in seeds]
        if self._job.scope.sitemaps:
            origins = dict.fromkeys(urls.origin_of(link.url) for link in links)
            links += map(self._scope.survey, origins)
        return links

    def _add_step(self, db: Database, links: list[Link], progress: _Progress | None) -> None:
        names = [(name,) for name in dict.fromkeys(link.host for link in links)]
        with changing(db, self._scope) as queue:
            if queue.add(links, foreign=[]) < len(links):
                queue.promote(links)
        sql = """INSERT INTO hosts (name, seed) SELECT name, name FROM r WHERE true
                 ON CONFLICT (name) DO UPDATE SET seed = excluded.seed
                 WHERE hosts.seed IS NULL OR hosts.seed <> excluded.seed"""
        db.bulk("name TEXT", names, sql)
        if progress:
            db.set(UNFINISHED, msgspec.json.encode(progress).decode())
            self._store_bad_lines(db)

    def _store_bad_lines(self, db: Database) -> None:
        db.set(_BAD_LINES, msgspec.json.encode(self._bad_lines).decode())

    def _finish(self) -> None:
        exact = self.exact_digest()

        def conclude(db: Database) -> None:
            self._admit_strays(db)
            db.set("seeds", exact)
            self._store_bad_lines(db)
            db.execute("DELETE FROM meta WHERE name = ?", UNFINISHED)

        self._db.write(conclude)
        unnamed = self._complaints - _MOST_COMPLAINTS
        if unnamed > 0:
            log.warning("%d more lines of the seeds file were skipped", unnamed)

    def _admit_strays(self, db: Database) -> None:
        with changing(db, self._scope) as queue:
            queue.admit_strays()

    def _read(self, complain_after: int) -> Iterator[Seed]:
        """All the seeds. Bad lines are named once that many seeds have gone by."""
        count = len(self._job.seeds)
        bad = self._bad_lines = BadLines()

        def complain(complaint: str) -> None:
            bad.count += 1
            bad.first = bad.first or self._job.hide(printable(complaint))
            if count >= complain_after:
                self._complaints += 1
                if self._complaints <= _MOST_COMPLAINTS:
                    log.warning("%s; skipped", complaint)

        for url in self._job.seeds:
            yield url, PLAIN
        if self._job.seeds_file:
            for seed in read_seed_requests(Path(self._job.seeds_file), complain):
                count += 1
                yield seed

    def _file_time(self) -> int:
        return Path(self._job.seeds_file).stat().st_mtime_ns if self._job.seeds_file else 0
