"""A paginated JSON API to SQLite."""

from crawler import Crawler, Page

api = Crawler(
    "http://127.0.0.1:8000/api/teas?page=1", token="ApiBot", delay=0.1, output="teas.sqlite"
)


@api.on("/api/teas*")
async def teas(page: Page) -> None:
    answer = page.json()
    for tea in answer["teas"]:
        page.emit(tea)
    page.follow(answer["next"])  # None on the last page


if __name__ == "__main__":
    print(api.run())
