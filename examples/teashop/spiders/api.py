"""Prices from the shop's API, which wants a token."""

import os

from shared import slug, spider

from crawler import Outgoing, Page

api = spider("api")


@api.before_request("/api/*")
async def sign(request: Outgoing) -> None:
    request.headers["Authorization"] = f"Bearer {os.environ.get('TEA_TOKEN', 'demo')}"


@api.on("/api/teas*")
async def teas(page: Page) -> None:
    answer = page.json()
    for tea in answer["teas"]:
        page.emit(tea, key=slug(tea["name"]))
    page.follow(answer["next"])  # None on the last page
