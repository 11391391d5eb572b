"""The hosts table."""

from crawler.store.database import Database


def begin_run(db: Database) -> None:
    db.execute(
        "UPDATE hosts SET parked = NULL, troubled = 0, wake = 0 WHERE parked IS NOT NULL OR wake > 0"
    )


def forget_crawl(db: Database) -> None:
    db.execute("DELETE FROM hosts WHERE rest = 0 AND paused_until = 0 AND holder IS NULL")
    db.execute(
        "UPDATE hosts SET seed = NULL, crawled = 0, queued = 0, news = NULL, least_gap = NULL, repeats = 0"
    )
