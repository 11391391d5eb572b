"""What the summary says of an update, which by design leaves most pages unvisited."""

from crawler.store import queries, trust, updates
from crawler.store.database import Database
from crawler.support.text import counted
from crawler.update.policy import Reason

_HOSTS_NAMED = 3


def of_update(db: Database) -> list[str]:
    """The notes for the latest run, if it is an update."""
    if not updates.is_latest(db):
        return []
    notes = queries.notes(db)
    asked = {reason: notes.get(updates.ASKED + reason, 0) for reason in Reason}
    parts = ", ".join(f"{reason} ({count:,})" for reason, count in asked.items() if count)
    said = [
        f"the update chose {counted(sum(asked.values()), 'known URL')}: {parts or 'none was due'}. "
        "It left the others as they were; --refresh asks for all"
    ]
    for host in trust.doubted(db, _HOSTS_NAMED):
        said.append(
            f"on {host}, pages have changed while their lastmod stood still, so each is also "
            "visited by its own history"
        )
    return said
