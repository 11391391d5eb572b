"""Reading a job's summary and its progress from the store."""

from crawler.errors import Walled
from crawler.job.model import Job
from crawler.job.scope import PASSED_OVER
from crawler.model.fate import (
    COUNTER,
    DROPPED_DUPLICATES,
    DROPPED_RECORDS,
    RETURNED_RECORDS,
    UNREAD_TERMS,
    Fate,
)
from crawler.outputs.writer import paths_of
from crawler.run import update_notes
from crawler.run.summary import SHOWN, WITH_EXAMPLES, Progress, Summary
from crawler.store import queries, seeding, thrift, traffic
from crawler.store.database import Database
from crawler.support.text import counted
from crawler.work.recording import extractors_of

_WALL_ADVICE = (
    "a bot wall turned the crawler away, and it never solves one. Ask the site's owner to let it "
    "in; signed requests show who you are (`crawler keys`, docs/network.md#signed-requests). Then "
    "run `crawler retry` and the job again"
)


def progress(db: Database) -> Progress:
    totals = queries.totals(db)
    notes = queries.notes(db)
    return Progress(
        pages=totals[Fate.DONE],
        queued=totals[Fate.QUEUED],
        failed=totals[Fate.FAILED],
        records=queries.record_count(db),
        bytes=traffic.of(notes).bytes,
        counters=_counters(notes),
    )


def summarise(db: Database, job: Job, ending: str, seconds: float, settled_before: int) -> Summary:
    notes = queries.notes(db)
    parked = queries.parked(db, SHOWN + 1)
    total = traffic.of(notes)
    summary = Summary(
        ending,
        seconds,
        fates=queries.fates(db),
        records=queries.record_count(db),
        settled_now=queries.settled(db) - settled_before,
        outputs=["standard output" if path == "-" else path for path in paths_of(job)],
        left=[(host, count, why) for host, count, why, _ in parked],
        troubled=any(troubled for *_, troubled in parked),
        changes=queries.changes(db),
        counters=_counters(notes),
        responses=total.answers,
        bytes=total.bytes,
        mean_response_seconds=total.seconds / max(total.answers, 1),
        slowest_response_seconds=total.slowest,
    )
    if PASSED_OVER in summary.fates.get(Fate.SKIPPED, {}):
        summary.passed_over = list(thrift.passed_over(db))
    summary.examples = _examples(db, job, summary.fates)
    for host, seed in queries.moved(db):
        summary.notes.append(f"the seed on {seed} redirects to {host}, which joined the scope")
    if summary.walled or any(Walled.kind in why for _, _, why in summary.left):
        summary.notes.append(_WALL_ADVICE)
    summary.notes += update_notes.of_update(db)
    bad = seeding.bad_lines(db)
    if bad.count:
        lines = counted(bad.count, "line")
        summary.notes.append(f"skipped {lines} of the seeds file, beginning with {bad.first}")
    summary.notes += _of_losses(notes)
    if count := notes.get(UNREAD_TERMS):
        summary.notes.append(
            f"the tdmrep.json of {counted(count, 'site')} is forbidden, walled or broken, so only "
            "headers and tags could reserve pages there"
        )
    if summary.pages:
        summary.notes += _of_selectors(job, notes)
    return summary


def _counters(notes: dict[str, int]) -> dict[str, int]:
    names = sorted(name for name in notes if name.startswith(COUNTER))
    return {name.removeprefix(COUNTER): notes[name] for name in names}


def _examples(
    db: Database, job: Job, fates: dict[str, dict[str, int]]
) -> dict[str, tuple[str, str]]:
    examples = {}
    for fate in WITH_EXAMPLES:
        for kind in filter(None, fates.get(fate, {})):
            url, reason = queries.example(db, fate, kind)
            name = f"{fate} {kind}" if kind in examples else kind
            examples[name] = (job.hide(url), job.hide(reason))
    return examples


def _of_losses(notes: dict[str, int]) -> list[str]:
    """What the user's code gave, and the job did not keep."""
    said = []
    if count := notes.get(RETURNED_RECORDS):
        said.append(
            f"on {counted(count, 'page')} a handler returned a record, which is not kept; "
            "call page.emit(record) instead"
        )
    if count := notes.get(DROPPED_RECORDS):
        said.append(f"a record hook dropped {counted(count, 'record')}")
    if count := notes.get(DROPPED_DUPLICATES):
        said.append(
            f"{counted(count, 'request')} with other data or headers than an earlier one to the "
            "same URL went unsent, dropped as a duplicate; give each a key= to send them all"
        )
    return said


def _of_selectors(job: Job, matched: dict[str, int]) -> list[str]:
    """The [[extract]] tables and the selectors that never matched."""
    said = []
    for extractor in extractors_of(job):
        if extractor.place not in matched:
            said.append(f"{extractor.place} took no page; check its match, and any required field")
            continue
        for place, text in extractor.selectors.items():
            if place not in matched:
                said.append(f"{place} ({text}) never matched")
    return said
