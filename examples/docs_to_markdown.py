"""Each page of a manual as a Markdown file."""

import asyncio
from pathlib import Path
from urllib.parse import quote

from crawler import crawl


async def main() -> None:
    folder = Path("markdown")
    folder.mkdir(exist_ok=True)
    async for page in crawl(
        "http://127.0.0.1:8000/docs/brewing", token="DocsBot", delay=0.1, include="/docs/*"
    ):
        if page.status == 200:
            path = folder / f"{quote(page.url.partition('/docs/')[2], safe='')}.md"
            path.write_text(page.markdown, encoding="utf-8")
            print(path)


asyncio.run(main())
