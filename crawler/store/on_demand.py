"""The tables of `captures` and `links`, apart from their code, which few jobs need to load."""

from crawler.store.database import Database

TABLES = """
-- Parts of the captures that are too large for one row.
CREATE TABLE pieces (
    capture TEXT, number BIGINT, body BYTEA NOT NULL, PRIMARY KEY (capture, number)
);

-- For each request and status, the latest record in the WARC file that holds the whole body.
CREATE TABLE payloads (
    key BIGINT PRIMARY KEY, digest TEXT NOT NULL, date TEXT NOT NULL, record TEXT NOT NULL
);

CREATE TABLE page_links (
    page BIGINT,
    place BIGINT,                       -- its number on the page
    host TEXT NOT NULL,                 -- with key, its target's row in urls, if there is one
    key BIGINT NOT NULL,
    url TEXT NOT NULL,
    written TEXT,                       -- as the page spells it, unless that is the URL itself
    text TEXT NOT NULL,
    kind TEXT NOT NULL,
    PRIMARY KEY (page, place)
);
"""
CRAWLED = ("pieces", "payloads", "page_links")  # what starting over forgets
_LINKS_KEPT = "links kept"


def begin_run(db: Database, keeps_links: bool) -> None:
    """No other worker may be crawling."""
    # A killed run may have left the pieces of a capture that it never committed.
    db.execute("DELETE FROM pieces WHERE NOT EXISTS (SELECT 1 FROM captures)")
    if keeps_links:
        db.set(_LINKS_KEPT, 1)
    elif has_links(db):  # which would go stale
        db.execute("DELETE FROM meta WHERE name = ?", _LINKS_KEPT)
        db.execute("DELETE FROM page_links")


def has_links(db: Database) -> bool:
    """Whether the job keeps the table of links."""
    return db.get(_LINKS_KEPT) is not None
