"""How a job stands, and the words for it."""

from collections import Counter
from dataclasses import dataclass, field

from crawler.errors import Walled
from crawler.model.fate import OUR_FAILURES, Fate
from crawler.support.text import counted, duration, printable, shorten

FINISHED = "finished"
SHOWN = 5  # examples of a fate, and hosts with URLs left
_LABELS = {
    Fate.DONE: "Of those",
    Fate.FAILED: "Failed",
    Fate.GONE: "Gone",
    Fate.REFUSED: "Refused",
    Fate.WITHHELD: "Withheld",
    Fate.SKIPPED: "Skipped",
    Fate.SITEMAP: "Sitemaps",
    Fate.HELD: "Held",
    Fate.REQUISITE: "Styles",
    Fate.CHECKED: "Checked",
}
WITH_EXAMPLES = (Fate.DONE, Fate.FAILED, Fate.HELD)


@dataclass
class Progress:
    """How far a job has come, by what is committed. It counts all workers and earlier runs."""

    pages: int = 0
    queued: int = 0
    failed: int = 0
    records: int = 0
    bytes: int = 0
    counters: dict[str, int] = field(default_factory=dict)


@dataclass
class Summary:
    """How a job stands after a run. `str()` gives the text that the command prints.

    Counts are for the whole job, earlier runs included. Traffic and counters begin anew with a
    refresh.
    """

    ending: str  # "finished", or what stopped the run
    seconds: float
    fates: dict[str, dict[str, int]]  # URLs by fate, then by kind
    records: int
    settled_now: int  # URLs that got their fate while this run went on
    outputs: list[str] = field(default_factory=list)
    changes: dict[str, int] = field(default_factory=dict)  # after a refresh
    left: list[tuple[str, int, str]] = field(default_factory=list)  # a host, its URLs left, and why
    troubled: bool = False  # some are left by their host's own doing
    # A URL and its reason for each kind. A second fate with that kind is named too: "held timeout".
    examples: dict[str, tuple[str, str]] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    # The URL patterns that were passed over most: a host, a pattern, and how many URLs.
    passed_over: list[tuple[str, str, int]] = field(default_factory=list)
    counters: dict[str, int] = field(default_factory=dict)  # of `page.count`
    responses: int = 0  # to every request, robots.txt and fetches included
    bytes: int = 0  # of their bodies, as they came over the wire
    mean_response_seconds: float = 0
    slowest_response_seconds: float = 0

    def count(self, fate: str) -> int:
        return sum(self.fates.get(fate, {}).values())

    @property
    def pages(self) -> int:
        return self.count(Fate.DONE)

    @property
    def failed(self) -> int:
        return self.count(Fate.FAILED)

    @property
    def walled(self) -> bool:
        """Whether a bot wall stood in the way of a page or of a robots.txt."""
        ours = (kinds for fate, kinds in self.fates.items() if fate != Fate.CHECKED)
        return any(Walled.kind in kinds for kinds in ours)

    @property
    def complete(self) -> bool:
        """False if running again can help, at once or after the remedy that the summary names.

        That is when URLs are left on a host in trouble, a handler or a login failed, a bot wall
        was met, or no page could be fetched at all.
        """
        if self.walled or self.fates.get(Fate.FAILED, {}).keys() & OUR_FAILURES:
            return False
        if self.ending != FINISHED:
            return True
        if self.troubled or self.count(Fate.HELD):
            return False
        return self.pages + self.count(Fate.WITHHELD) + self.count(Fate.GONE) > 0

    def __str__(self) -> str:
        rows = [row for fate in _LABELS for row in self._fate_rows(fate)]
        rows += self._total_rows()
        rows += self._left_rows()
        rows += [("Output", output) for output in self.outputs]
        rows += [("Note", note) for note in self.notes]
        lines = [self._headline(), *(f"  {label:9}{text}" for label, text in rows)]
        return "\n".join(map(printable, lines))

    def _headline(self) -> str:
        totals = f"{counted(self.pages, 'page')}, {counted(self.records, 'record')}"
        if self.ending != FINISHED:
            return f"Stopped by {self.ending} after {duration(self.seconds)}: {totals}."
        if self.settled_now or self.left or self.count(Fate.HELD):
            verdict = "Finished" if self.complete else "Ended incomplete"
            return f"{verdict} in {duration(self.seconds)}: {totals}."
        advice = "--update or --refresh revisits it, and --fresh starts over."
        if self.failed and not self.complete:
            advice = f"`crawler retry` queues its failed URLs, {advice}"
        return f"This job is already finished: {totals}. {advice}"

    def _fate_rows(self, fate: Fate) -> list[tuple[str, str]]:
        """The kinds of a fate with their counts, then an example of each."""
        named = {kind: count for kind, count in self.fates.get(fate, {}).items() if kind}
        kinds = Counter(named).most_common()
        if not kinds:
            return []
        rows = [(_LABELS[fate], ", ".join(f"{kind} ({count:,})" for kind, count in kinds))]
        for kind, _ in kinds[:SHOWN]:
            example = self.examples.get(f"{fate} {kind}") or self.examples.get(kind)
            if example and fate in WITH_EXAMPLES:
                url, reason = example
                why = kind if kind.startswith("HTTP") else _gist(reason)
                rows.append(("", f"  {shorten(url, 100)}: {why}"))
        return rows

    def _total_rows(self) -> list[tuple[str, str]]:
        rows = []
        if self.passed_over:
            advice = "URLs like these brought nothing new; scope.exhaustive = true fetches them all"
            rows.append(("Passed", advice))
            for host, pattern, count in self.passed_over:
                rows.append(("", f"{count:8,}  {shorten(host + pattern, 100)}"))
        if count := self.count(Fate.REQUISITE):
            rows.append(("Also", f"{counted(count, 'requisite')} fetched"))
        if count := self.count(Fate.CHECKED):
            rows.append(("Also", f"{counted(count, 'URL')} checked on other hosts"))
        if self.changes:
            changes = (f"{count:,} {change}" for change, count in self.changes.items())
            rows.append(("Changes", ", ".join(changes)))
        if self.counters:
            counters = (f"{name} ({count:,})" for name, count in self.counters.items())
            rows.append(("Counted", ", ".join(counters)))
        if self.responses:
            mean = duration(round(self.mean_response_seconds, 4))
            slowest = duration(round(self.slowest_response_seconds, 4))
            amount = f"{_size(self.bytes)} in {counted(self.responses, 'response')}"
            rows.append(("Traffic", f"{amount}; {mean} each, and the slowest {slowest}"))
        return rows

    def _left_rows(self) -> list[tuple[str, str]]:
        rows = [
            ("Left", f"{counted(count, 'URL')} on {host}: {why}")
            for host, count, why in self.left[:SHOWN]
        ]
        if len(self.left) > SHOWN:
            rows.append(("Left", "URLs on more hosts; `crawler status` lists them"))
        if self.ending != FINISHED and self.count(Fate.QUEUED):
            rows.append(("Queued", counted(self.count(Fate.QUEUED), "URL")))
        return rows


def _gist(reason: str) -> str:
    """Of a traceback, its last line."""
    lines = reason.split("\n")
    return shorten(lines[-1] if lines[0].startswith("Traceback") else lines[0], 200)


def _size(count: int) -> str:
    for unit, length in (("GB", 10**9), ("MB", 10**6), ("kB", 10**3)):
        if count >= length:
            return f"{count / length:,.1f} {unit}"
    return counted(count, "byte")
