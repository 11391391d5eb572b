"""`Page` and `[[extract]]`."""

import pytest

from crawler import JobError, Page, crawl

from commands import QUICK, run
from web import answer, html, page

SHOP = """<title> Tea
  shop </title><nav><a href="/home">Menu</a></nav>
<script type="application/ld+json">{"@type": "Product", "name": "Assam"}</script>
<main><h1>Assam <b>tea</b></h1><p>See <a href="more#top">more</a>.</p><img class=main src="a.png">
<ul><li class=tag data-n=1><i>black</i></li><li class=tag data-n=2><i>strong</i></li></ul></main>
<footer>Legal</footer>"""


@pytest.fixture
def shop():
    return Page.from_string(SHOP, "https://shop.example/teas/")


@pytest.mark.parametrize(
    ("query", "values"),
    [
        ("h1", ["Assam tea"]),
        ("h1::text", ["Assam tea"]),
        ("h1 b::html", ["<b>tea</b>"]),
        ("img.main::attr(src)", ["https://shop.example/teas/a.png"]),
        ("li::attr(data-n)", ["1", "2"]),
        ("main *::attr(data-n)", ["1", "2"]),
        ("//li/i/text()", ["black", "strong"]),
        ("//img/@src", ["https://shop.example/teas/a.png"]),
        ("count(//li)", [2]),
        ("h2", []),
    ],
)
def test_selectors(shop, query, values):
    assert shop.get_all(query) == values
    assert shop.get(query) == (values[0] if values else None)


def test_a_selector_can_look_within_an_element(shop):
    assert [shop.get("i", within=item) for item in shop.css("li")] == ["black", "strong"]


def test_title_links_and_json_ld(shop):
    assert shop.title == "Tea shop"
    assert shop.links == ["https://shop.example/home", "https://shop.example/teas/more"]
    assert shop.json_ld == [{"@type": "Product", "name": "Assam"}]


def test_markdown_is_the_main_content_with_absolute_links(shop):
    assert shop.markdown.startswith("# Assam **tea**")
    assert "[more](https://shop.example/teas/more#top)" in shop.markdown
    assert "Menu" not in shop.markdown
    assert shop.css("main a")[0].attr("href") == "more#top"


def test_a_handler_can_be_tested_on_a_string(shop):
    shop.emit({"name": shop.get("h1")})
    shop.follow(shop.css("nav a")[0])
    shop.follow(select="main a")
    shop.follow(shop.get("a.none::attr(href)"))
    assert shop.records == [{"name": "Assam tea"}]
    assert shop.followed == ["https://shop.example/home", "https://shop.example/teas/more"]


@pytest.mark.parametrize(
    ("body", "kind"),
    [
        ("çay".encode(), "text/plain"),
        ("çay".encode("utf-8-sig"), "text/plain; charset=latin1"),
        ("çay".encode("utf-16"), "text/html"),
        ("çay".encode("cp1254"), "text/plain; charset=iso-8859-9"),
        ("çay".encode(), "text/html; charset=no-such"),
    ],
)
async def test_text_is_decoded_as_a_browser_would(serve, body, kind):
    assert [
        each.text async for each in crawl(serve({"/": answer(body, kind=kind)}).url(), **QUICK)
    ] == ["çay"]


async def test_json_is_read_in_its_declared_charset(serve):
    site = serve(
        {"/": answer('"çay"'.encode("latin-1"), kind="application/json; charset=iso-8859-1")}
    )
    assert [each.json() async for each in crawl(site.url(), **QUICK)] == ["çay"]


async def test_extract_gives_records_without_python(serve, folder):
    site = serve({"/": page("/teas/1"), "/teas/1": html(SHOP)})
    fields = {
        "name": "h1",
        "tags": ["li.tag"],
        "image": "img::attr(src)",
        "price": ".price",
        "text": "p::markdown",
    }
    tables = [
        {"match": "/teas/1", "fields": fields},
        {"each": "li.tag", "fields": {"tag": "i", "n": "@data-n"}},
    ]
    summary = await run(site.url(), extract=tables, output=folder.path / "pages.jsonl")
    url, more = site.url("/teas/1"), f"See [more]({site.url('/teas/more#top')})."
    assert folder.records() == [
        {
            "url": url,
            "name": "Assam tea",
            "tags": ["black", "strong"],
            "image": site.url("/teas/a.png"),
        }
        | {"price": None, "text": more},
        {"url": url, "tag": "black", "n": "1"},
        {"url": url, "tag": "strong", "n": "2"},
    ]
    assert summary.notes == ["extract[1].fields.price (.price) never matched"]


async def test_a_missing_required_field_fails_its_page(serve):
    site = serve({"/": page("/a", "/b"), "/a": html("<h1>A</h1>")})
    summary = await run(
        site.url(),
        extract={"match": ["/a", "/b"], "fields": {"name": {"select": "h1", "required": True}}},
    )
    assert summary.records == 1
    assert not summary.complete
    assert "the required field name (h1) matched nothing" in str(summary)


@pytest.mark.parametrize("selector", ["h1[", "//a[", "a::atr(href)"])
async def test_a_bad_selector_is_refused_before_any_request(serve, selector):
    site = serve()
    with pytest.raises(JobError, match=r"extract\[1\].fields.name"):
        await run(site.url(), extract={"fields": {"name": selector}})
    assert not site.hits


def test_text_is_what_a_reader_sees():
    markup = """<div>12 High St<br>London<p>T<b>w</b>o</p><ul><li>a<li>b</ul>
    <script>x=1</script><img src=''></div>"""
    shown = Page.from_string(markup)
    assert [shown.get(query) for query in ("div", "script", "img::attr(src)")] == [
        "12 High St London Two a b",
        "x=1",
        "",
    ]


def test_nan_is_no_key():
    with pytest.raises(ValueError, match="the key is empty"):
        Page.from_string("").emit({}, key=float("nan"))
