"""Prices from the shop's pages."""

from shared import slug, spider

from crawler import Page

shop = spider("pages")


@shop.on("/shop*")
async def listing(page: Page) -> None:
    page.follow(select="a.product", route="product")
    page.follow(select="a[rel=next]")


@shop.route("product")
async def product(page: Page) -> None:
    name = page.get("h1", default="")
    price = page.get(".price")
    if price is None:
        page.count("sold out")
    else:
        page.emit({"name": name, "price": price}, key=slug(name))
