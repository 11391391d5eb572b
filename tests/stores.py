"""A job's store that tests feed with records directly, as a crawl's commits would."""

import json

from crawler import Crawler
from crawler.model.fate import Fate
from crawler.model.outcome import Outcome
from crawler.model.queued import QueuedUrl
from crawler.model.record import Record
from crawler.outputs.source import Changes, Source
from crawler.outputs.writer import Outputs
from crawler.store import history, open_store, records


def record(key=None, **fields):
    return Record(json.dumps(fields), key)


class Store:
    def __init__(self, **settings):
        self.job = Crawler("http://site.test/", **settings).job
        self.db = open_store(self.job)
        self._visited = set()

    def close(self):
        self.db.close()

    def begin(self, kind=history.REFRESH):
        self.db.write(history.begin, kind)
        self.db.write(history.trim, self.job.changes.keep_runs)

    def outcome(self, page, given=(), document=None):
        queued = QueuedUrl(0, page, f"http://site.test/{page}")
        queued.settled_at = 1.0 if page in self._visited else None
        self._visited.add(page)
        return Outcome(queued, Fate.DONE, records=list(given), document=document)

    def commit(self, pages):
        """`pages` has the records that each page gives, by its id."""
        outcomes = [self.outcome(page, given) for page, given in pages.items()]
        return self.db.write(records.replace_records, outcomes)

    def end(self, complete=True):
        records.settle_keys(self.db)
        self.db.write(history.end, complete)

    def run(self, *commits, complete=True):
        self.begin()
        for pages in commits:
            self.commit(pages)
        self.end(complete)

    def records(self):
        return _read(Source(self.db))

    def changes(self, since=None):
        runs = self.db.read(history.latest) if since is None else self.db.read(history.since, since)
        rows = _read(Changes(self.db, runs, since is not None, str))
        return [{name: value for name, value in row.items() if name != "url"} for row in rows]

    def outputs(self):
        outputs = Outputs(self.db, self.job, writing=True)
        try:
            outputs.open()
        except BaseException:
            outputs.close()
            raise
        return outputs

    def write_outputs(self):
        outputs = self.outputs()
        try:
            outputs.advance(final=True)
        finally:
            outputs.close()


def _read(source):
    steps = source.steps(0, source.version().until)
    return [json.loads(row[1]) for rows in steps for row in rows]
