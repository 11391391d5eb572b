"""Where a job's seeds have led, for a scope that follows them."""

from crawler.store.database import Database

_FIRST_URLS = 100_000  # seeds and their redirects come first, so the rest need not be read


def final_urls(db: Database) -> list[str]:
    """The seeds that gave a page, and the pages that other seeds moved to."""
    sql = """SELECT url FROM urls
             WHERE id <= (SELECT min(id) FROM urls) + ? AND depth = 0 AND digest > 0"""
    return [url for (url,) in db.execute(sql, _FIRST_URLS)]
