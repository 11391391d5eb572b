"""Reading each host's next URLs from the queue."""

from collections.abc import Sequence

import msgspec

from crawler.model.queued import QueuedUrl
from crawler.model.request import read_request
from crawler.model.retry import LONGEST_BACKOFF
from crawler.store.database import Database, Rows
from crawler.support import clock

_FIELDS = """rank, id, url, depth, (SELECT p.url FROM urls p WHERE p.id = u.parent), attempts,
             not_before, sent, etag, modified, digest, plan, settled_at, pattern, suspicion"""
_QUEUE_OF = "SELECT * FROM urls WHERE host = r.name AND fate = 'queued' ORDER BY rank, id"
_LOOK_PAST = 5000  # URLs of an origin that is down, in search of another's
_decode = msgspec.json.Decoder(list[QueuedUrl]).decode


def best_of(db: Database, names: Sequence[str], most: int) -> Rows:
    """Each host's name, and its best URLs for `unpack`."""
    return _ask(db, names, f"{_QUEUE_OF} LIMIT ?", most)


def best_elsewhere(db: Database, name: str, origins: Sequence[str], most: int) -> Rows:
    """The same for one host, passing over the URLs of some origins."""
    elsewhere = " AND ".join(f"substr(url, 1, {len(origin) + 1}) <> ?" for origin in origins)
    queue = f"""SELECT * FROM ({_QUEUE_OF} LIMIT {_LOOK_PAST}) q
                WHERE {elsewhere} ORDER BY rank, id LIMIT ?"""
    return _ask(db, [name], queue, *(f"{origin}/" for origin in origins), most)


def _ask(db: Database, names: Sequence[str], queue: str, *params: object) -> Rows:
    sql = f"SELECT name, (SELECT {db.json_rows.format(_FIELDS)} FROM ({queue}) u) FROM r"
    return db.bulk("name TEXT", [(name,) for name in names], sql, *params)


def unpack(packed: str | None) -> list[QueuedUrl]:
    """In no order."""
    loaded = _decode(packed or "[]")
    latest = clock.now() + LONGEST_BACKOFF + 1
    for queued in loaded:
        if queued.not_before > latest:  # the clock has been set back since
            queued.not_before = 0
        if queued.stored_request:
            queued.request = read_request(queued.stored_request)
    return loaded
