"""The text of each PDF that a site links to, one record a page. Needs `pip install pypdf`."""

from io import BytesIO

from pypdf import PdfReader

from crawler import Crawler, Page

library = Crawler(
    "http://127.0.0.1:8000/downloads",
    token="DocsBot",
    delay=0.1,
    include="*.pdf",
    state="pdfs.state",
    output="pdfs.jsonl",
)


# A plain function runs on a thread, so a slow PDF holds up no other page.
@library.on("*.pdf")
def read(page: Page) -> None:
    for number, sheet in enumerate(PdfReader(BytesIO(page.body)).pages, 1):
        record = {"url": page.url, "page": number, "text": sheet.extract_text()}
        page.emit(record, key=f"{page.url}#page={number}")


if __name__ == "__main__":
    print(library.run())
