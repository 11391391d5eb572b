"""The commands that question a job's state: status, why, report, export and retry."""

import argparse
import json
import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from crawler.cli.jobs import job_to_ask
from crawler.cli.status import status_of
from crawler.errors import JobError
from crawler.job.check import checked_url
from crawler.job.model import Job
from crawler.job.scope import Scope
from crawler.store import history, open_store
from crawler.store.database import Database
from crawler.support.text import counted, printable_lines


@contextmanager
def _opened(options: argparse.Namespace) -> Iterator[tuple[Job, Database]]:
    job = job_to_ask(options.job)
    with closing(open_store(job, create=False)) as db:
        yield job, db


def _show(job: Job, text: str) -> None:
    print(printable_lines(job.hide(text)))


def status(options: argparse.Namespace) -> int:
    with _opened(options) as (job, db):
        standing = db.read(status_of, max(0, options.hosts))
    _show(job, json.dumps(standing.as_json(), indent=2) if options.json else str(standing))
    return 0


def why(options: argparse.Namespace) -> int:
    from crawler.cli.why import explain

    url = checked_url(options.url, "the URL", keep_route=True)
    with _opened(options) as (job, db):
        _show(job, "\n".join(db.read(explain, job, url)))
    return 0


def report(options: argparse.Namespace) -> int:
    from crawler.cli.report import may_replace, report_of

    path = None if options.output == "-" else Path(options.output)
    if path and not may_replace(path):
        raise JobError(f"{path} exists and is not a report; move it away, or name another file")
    with _opened(options) as (job, db):
        page = db.read(report_of, job, options.job).encode()
    if path:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(page)
        print(f"The report is in {path}", file=sys.stderr)
    else:
        sys.stdout.buffer.write(page)
    return 0


def export(options: argparse.Namespace) -> int:
    from crawler.outputs import writer
    from crawler.outputs.links import LinkTable, UrlTable
    from crawler.outputs.source import Changes, Source

    path = options.output if options.output == "-" else str(Path(options.output).absolute())
    since: int | None = options.since
    wants_changes = options.changes or since is not None
    wanted = {"changes": wants_changes, "links": options.links, "urls": options.urls is not None}
    chosen = [name for name in wanted if wanted[name]]
    if len(chosen) > 1:
        raise JobError(f"give --{chosen[0]} or --{chosen[1]}, but not both")
    if chosen and writer.kind_of(path) == "warc":
        raise JobError(f"{chosen[0]} cannot be written as WARC; use .jsonl, .csv or .sqlite")
    with _opened(options) as (job, db):
        if wants_changes:
            runs = db.read(history.latest) if since is None else db.read(history.since, since)
            writer.export(db, path, Changes(db, runs, since is not None, job.hide_in_url))
            said = _about_changes(runs, options.output)
        elif options.links:
            writer.export(db, path, LinkTable(db, job))
            said = f"The links are in {options.output}"
        elif options.urls is not None:
            writer.export(db, path, UrlTable(db, job, options.urls))
            said = f"The URLs are in {options.output}"
        else:
            writer.export(db, path, Source(db))
            what = "archive is" if writer.kind_of(path) == "warc" else "records are"
            said = f"The {what} in {options.output}"
    if path != "-":
        print(said, file=sys.stderr)
    return 0


def _about_changes(runs: list[history.Run], place: str) -> str:
    if not runs:
        return f"There is no later run, so {place} holds no changes"
    first = runs[0].number
    last = runs[-1].number
    which = f"run {last}" if first == last else f"runs {first} to {last}"
    unfinished = f"; run {last} is unfinished, and may find more" if runs[-1].ended is None else ""
    return f"The changes of {which} are in {place}{unfinished}"


def retry(options: argparse.Namespace) -> int:
    from crawler.store.runs import retry_failed

    with _opened(options) as (job, db):
        count = db.write_alone(retry_failed, Scope(job))
    advice = "; run the job to go on" if count else ""
    print(f"Queued {counted(count, 'failed URL')} again{advice}", file=sys.stderr)
    return 0
