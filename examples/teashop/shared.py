"""What the spiders have in common."""

import os
from typing import Any

from crawler import Change, Crawler


def slug(name: str) -> str:
    """A tea's key, which stays the same when its page moves."""
    return "-".join(name.casefold().split())


def spider(source: str) -> Crawler:
    """A crawler with the project's pipeline and its sink."""
    job = Crawler(token="TeaBot", contact="tea@example.com", follow_links=False)

    @job.on_record
    async def clean(record: dict[str, Any]) -> dict[str, Any] | None:
        price = float(record["price"])
        if price > float(job.args["most"]):
            return None
        return {**record, "price": price}

    if address := os.environ.get("TEA_DB"):
        import database

        @job.sink
        def postgres(changes: list[Change]) -> None:
            database.apply(address, source, changes)

    return job
