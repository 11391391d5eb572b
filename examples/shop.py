"""A paginated shop to CSV. Kill it and run it again: each product is in the file once."""

from crawler import Crawler, Page

shop = Crawler(
    "http://127.0.0.1:8000/shop?page=1",
    token="ShopBot",
    delay=0.1,
    follow_links=False,
    state="shop.state",
    output="products.csv",
)


@shop.on("/shop*")
async def listing(page: Page) -> None:
    page.follow(select="a.product", route="product")
    page.follow(select="a[rel=next]")


@shop.route("product")
async def product(page: Page) -> None:
    page.emit({"name": page.get("h1"), "price": float(page.get(".price")), "url": page.url})


if __name__ == "__main__":
    print(shop.run())
