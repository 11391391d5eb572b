"""How a job stands at the end of a run."""

from collections import Counter
from dataclasses import dataclass, field

from crawler.model.fate import OUR_FAILURES, Fate
from crawler.store import queries
from crawler.store.database import Database
from crawler.support.text import counted, duration, printable, shorten

FINISHED = "finished"
_SHOWN = 5


@dataclass
class Summary:
    """Counts are for the whole job, earlier runs included. `str()` gives the text that the command prints."""

    ending: str  # "finished", or what stopped the run
    seconds: float
    fates: dict[str, dict[str, int]]  # URLs by fate, then by kind
    records: int
    settled_now: int  # URLs that got their fate while this run went on
    outputs: list[str] = field(default_factory=list)
    changes: dict[str, int] = field(default_factory=dict)  # after a refresh
    left: list[tuple[str, int, str]] = field(
        default_factory=list
    )  # hosts with URLs left: name, how many, why
    troubled: bool = False  # some of them by the host's own doing
    examples: dict[str, tuple[str, str]] = field(
        default_factory=dict
    )  # a URL and its reason, for each kind of failure
    notes: list[str] = field(default_factory=list)

    def count(self, fate: str) -> int:
        return sum(self.fates.get(fate, {}).values())

    @property
    def pages(self) -> int:
        return self.count(Fate.DONE)

    @property
    def failed(self) -> int:
        return self.count(Fate.FAILED)

    @property
    def complete(self) -> bool:
        """False if a handler or a login failed, URLs are left on a host in trouble, or no page could be fetched."""
        if self.fates.get(Fate.FAILED, {}).keys() & OUR_FAILURES:
            return False
        if self.ending != FINISHED:
            return True
        return (
            not (self.troubled or self.count(Fate.HELD))
            and self.pages + self.count(Fate.WITHHELD) > 0
        )

    def __str__(self) -> str:
        lines = [self._headline()]
        rows = [
            (Fate.DONE, "Of those"),
            (Fate.FAILED, "Failed"),
            (Fate.REFUSED, "Refused"),
            (Fate.WITHHELD, "Withheld"),
        ]
        rows += [(Fate.SKIPPED, "Skipped"), (Fate.SITEMAP, "Sitemaps"), (Fate.HELD, "Held")]
        for fate, label in rows:
            kinds = Counter(
                {kind: n for kind, n in self.fates.get(fate, {}).items() if kind}
            ).most_common()
            if kinds:
                lines.append(f"  {label:9}" + ", ".join(f"{kind} ({n:,})" for kind, n in kinds))
            for kind, _ in kinds[:_SHOWN]:
                if example := fate in (Fate.FAILED, Fate.HELD) and self.examples.get(kind):
                    reason = "" if kind.startswith("HTTP") else f": {_gist(example[1])}"
                    lines.append(f"  {'':9}  {shorten(example[0], 100)}{reason or f': {kind}'}")
        if self.changes:
            lines.append(
                "  Changes  " + ", ".join(f"{n:,} {change}" for change, n in self.changes.items())
            )
        lines += [
            f"  Left     {counted(n, 'URL')} on {host}: {why}"
            for host, n, why in self.left[:_SHOWN]
        ]
        if len(self.left) > _SHOWN:
            lines.append("  Left     URLs on more hosts; `crawler status` lists them")
        if self.ending != FINISHED and (queued := self.count(Fate.QUEUED)):
            lines.append(f"  Queued   {counted(queued, 'URL')}")
        lines += [f"  Output   {output}" for output in self.outputs]
        lines += [f"  Note     {note}" for note in self.notes]
        return "\n".join(map(printable, lines))

    def _headline(self) -> str:
        totals = f"{counted(self.pages, 'page')}, {counted(self.records, 'record')}"
        if self.ending != FINISHED:
            return f"Stopped by {self.ending} after {duration(self.seconds)}: {totals}."
        if not self.settled_now and not self.left and not self.count(Fate.HELD):
            retry = "`crawler retry` queues its failed URLs, " * (
                not self.complete and self.failed > 0
            )
            return f"This job is already finished: {totals}. {retry}--refresh revisits it, and --fresh starts over."
        return f"{'Finished' if self.complete else 'Ended incomplete'} in {duration(self.seconds)}: {totals}."


def _gist(reason: str) -> str:
    """Of a traceback, its last line."""
    lines = reason.split("\n")
    return shorten(lines[-1] if lines[0].startswith("Traceback") else lines[0], 200)


def summarise(
    db: Database, ending: str, seconds: float, settled_before: int, selectors: dict[str, str]
) -> Summary:
    fates = queries.fates(db)
    summary = Summary(
        ending, seconds, fates, queries.record_count(db), queries.settled(db) - settled_before
    )
    notes = queries.notes(db)
    if db.get("generation"):
        summary.changes = dict.fromkeys(
            ("new", "changed", "unchanged", "gone"), 0
        ) | queries.changes(db)
    parked = queries.parked(db, _SHOWN + 1)
    summary.left, summary.troubled = [row[:3] for row in parked], any(row[3] for row in parked)
    for fate in (Fate.FAILED, Fate.HELD):
        summary.examples |= {kind: queries.example(db, fate, kind) for kind in fates.get(fate, {})}
    summary.notes += [
        f"the seed on {seed} redirects to {host}, which joined the scope"
        for host, seed in queries.moved(db)
    ]
    summary.notes += [
        f"{host} gave the same body {n:,} times; if it is a trap, set scope.ignore_params or limits.pages_per_host"
        for host, n in queries.repeating(db)
    ]
    if summary.pages:
        for table in dict.fromkeys(place.partition(".")[0] for place in selectors):
            if table not in notes:
                summary.notes.append(
                    f"{table} took no page; check its match, and any required field"
                )
        unmatched = [
            place for place in selectors if place not in notes and place.partition(".")[0] in notes
        ]
        summary.notes += [f"{place} ({selectors[place]}) never matched" for place in unmatched]
    return summary
