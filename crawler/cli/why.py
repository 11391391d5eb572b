"""What became of one URL, or what would."""

import base64
from datetime import datetime
from pathlib import Path

from crawler.job.model import Job
from crawler.job.scope import Scope
from crawler.model import urls
from crawler.model.fate import Fate
from crawler.robots import RobotsTxt
from crawler.store import history, queries
from crawler.store.database import Database
from crawler.store.queries import UrlFacts
from crawler.store.queue import Queue

_LONGEST_CHAIN = 30


def explain(db: Database, job: Job, url: str) -> list[str]:
    scope = Scope(job)
    host = urls.host_of(url)
    facts = queries.url_by_key(db, host, scope.key(url)) or queries.url_with_a_body(db, host, url)
    if facts is None:
        fate = _row("Fate", "never seen: no seed, link or sitemap led to it")
        return [url, *fate, *_forecast(db, job, scope, url)]
    lines = [url, *_row("Fate", _fate(db, facts))]
    if facts.url != url:
        lines += _row("Stored as", facts.url)
    if facts.reason:
        lines += _row("Reason", facts.reason)
    if facts.fate in (Fate.QUEUED, Fate.REFUSED):
        lines += _row("robots.txt", _robots(db, job, url))
    attempts = [f"{_moment(at)}  {reason}" for at, reason in queries.attempts(db, facts.id)]
    if facts.settled_at and (facts.status or facts.fate == Fate.FAILED):
        answer = f"HTTP {facts.status}" if facts.status else facts.kind
        attempts.append(f"{_moment(facts.settled_at)}  {answer}")
    lines += _row("Attempts", "\n".join(attempts) or "none")
    return lines + _row("Found by", _chain(db, facts))


def _row(label: str, text: str) -> list[str]:
    first, *rest = text.split("\n")
    return [f"  {label:12}{first}", *(f"  {'':12}{line}" for line in rest)]


def _moment(seconds: float) -> str:
    return datetime.fromtimestamp(seconds).astimezone().strftime("%Y-%m-%d %H:%M:%S %Z")


def _fate(db: Database, facts: UrlFacts) -> str:
    if facts.fate == Fate.QUEUED:
        host = queries.hosts(db, 1, urls.host_of(facts.url))[0]
        if host.parked:
            return f"queued, on a host that is parked: {host.parked}"
        if db.get("ended") == "1" and not facts.settled_at:
            return "queued, beyond limits.pages"
        return f"queued, with {host.queued - 1:,} more on its host"
    detail = facts.kind or history.last_change(db, facts.id)
    return f"{facts.fate} ({detail})" if detail else facts.fate


def _chain(db: Database, facts: UrlFacts) -> str:
    chain = [facts]
    while chain[-1].parent and len(chain) <= _LONGEST_CHAIN:
        parent = queries.url_by_id(db, chain[-1].parent)
        if parent is None:
            break
        chain.append(parent)
    if len(chain) == 1:
        return "it is a seed"
    start = "…" if chain[-1].parent else "seed"
    return f"{start} " + "\n→ ".join(step.url for step in reversed(chain))


def _forecast(db: Database, job: Job, scope: Scope, url: str) -> list[str]:
    (link,) = Queue(db, scope).confine([scope.admit(url, 1, None)])
    if link.fate != Fate.QUEUED:
        return _row("If linked", f"it would be skipped: {link.reason}")
    verdict = _robots(db, job, url)
    is_refused = verdict.startswith("disallowed")
    outlook = "it would be refused" if is_refused else "it is in scope, and would be queued"
    return _row("If linked", outlook) + _row("robots.txt", verdict)


def _robots(db: Database, job: Job, url: str) -> str:
    site = job.sites.get(urls.host_of(url))
    stored = queries.robots_body(db, urls.origin_of(url))
    if site and site.robots:
        body = Path(site.robots).read_bytes()
    elif stored is not None:
        body = base64.b64decode(stored)
    else:
        return "not read yet; it is read before any page"
    return str(RobotsTxt.parse(body).policy_for(*job.agent.tokens).explain(url))
