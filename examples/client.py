"""The polite client, inside an application that has its own event loop."""

import asyncio

from crawler import Crawler, Disallowed


async def describe(client: Crawler, path: str) -> str:
    try:
        page = await client.fetch(f"http://127.0.0.1:8000{path}")
    except Disallowed as refusal:
        return f"{path} is {refusal.explanation}"
    return f"{path} is {page.title}"


async def main() -> None:
    async with Crawler(token="AppBot", delay=0.1) as client:
        paths = ["/products/1", "/products/2", "/private/accounts"]
        # The requests still leave one at a time.
        for line in await asyncio.gather(*(describe(client, path) for path in paths)):
            print(line)


asyncio.run(main())
