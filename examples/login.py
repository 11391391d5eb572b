"""Sign in through the site's own form, and read a page behind it. The demo's password is oolong."""

import os

from crawler import Crawler, Page

account = Crawler(
    "http://127.0.0.1:8000/login",
    token="OrderBot",
    delay=0.1,
    follow_links=False,
    output="orders.jsonl",
)


@account.on("/login")
async def sign_in(page: Page) -> None:
    page.follow(page.form({"user": "ada", "password": os.environ["SHOP_PASSWORD"]}))


@account.on("/orders")
async def orders(page: Page) -> None:
    for name in page.get_all("li.order"):
        page.emit({"ordered": name})


if __name__ == "__main__":
    print(account.run())
