"""The idioms that people bring from Scrapy, with parsel as the judge where the meaning is one."""

import subprocess
import sys

import pytest

from crawler import Page

MARKUP = """<h3>Assam <b>black <i>tea</i></b> 250 g</h3>
<div class="card new" id=c data-n=1><a href=/a title="a, b">It's "A"</a><span data-n=2>£4.50</span>
<img src=/i.png></div><!-- note -->
<table id=t><tr><th>Price</th><td>4</td></tr><tr><th>Stock</th><td>9</td></tr></table>
<table><thead><tr><td>head</td></tr></thead></table>
<dl><dt>Origin</dt><dd>India</dd></dl><fb:like>7</fb:like>"""


@pytest.fixture
def page():
    return Page.from_string(MARKUP)


def words(values):
    return " ".join(values).replace("https://example.com", "").split()


@pytest.mark.parametrize(
    "query",
    [
        "h3 *::text",
        "h3 ::text",
        "h3 > b *::text",
        "th::text, td::text",
        "a::attr(href), img::attr(src)",
        "a::text, a::attr(title)",
        "div ::attr(data-n)",
        "div *::attr(data-n)",
        "::attr(href)",
        "a[title='a, b']::text",
        "a::attr('href')",
        "th:contains('Stock') + td::text",
        "th:contains(Price) ~ td::text",
        "tr:contains('Stock') td::text",
        "th:not(:contains('Stock'))::text",
        'a:contains("It\'s \\"A\\"")::attr(href)',
        "div > [data-n!='1']::text",
        "table > tr > td::text",
        "#t > tr:nth-child(2) > td::text",
        "thead > tr > td::text",
    ],
)
def test_css_gives_the_words_that_parsel_gives(page, query):
    expected = words(page.parsel.css(query).getall())
    assert expected
    assert sorted(words(page.get_all(query))) == sorted(expected)


@pytest.mark.parametrize(
    "query",
    [
        "//table/tr/td/text()",
        "//*[@id='t']/tr[2]/td/text()",
        "//table[tr/th='Price']/@id",
        "//table/tr/th/text() | //dd/text()",
        "//table//tr/td/text()",
        "//table/*/tr/td[.='head']/text()",
        "//tr[1]/following-sibling::tr/td/text()",
        "//div[has-class('new', 'card')]/a/@href",
        "//a/@title | //a/@href",
        "(//a/@href)[1]",
        "//dt[re:test(., '^Or')]/following-sibling::dd[1]/text()",
        "normalize-space(//h3)",
        "descendant::dd/text()",
    ],
)
def test_xpath_gives_the_words_that_parsel_gives(page, query):
    expected = words(page.parsel.xpath(query).getall())
    assert expected
    assert sorted(words(page.get_all(query))) == sorted(expected)


@pytest.mark.parametrize(
    ("outer", "query", "values"),
    [
        ("h3", "*::text", ["Assam black tea 250 g"]),
        ("a", "a::attr(href)", ["https://example.com/a"]),
        ("span", "span::text", ["£4.50"]),
        ("div", "::attr(href)", ["https://example.com/a"]),
        ("div", "::attr(data-n)", ["1", "2"]),
        ("div", "div.card > span", ["£4.50"]),
        ("div", "> span", ["£4.50"]),
        ("div", "a/@href", ["https://example.com/a"]),
        ("div", "a[@href]", ['It\'s "A"']),
        ("div", "div:contains('4.50')::attr(id)", ["c"]),
        ("#t", "tr[2]/td", ["9"]),
        ("#t", "./tr/th", ["Price", "Stock"]),
        ("#t tbody", "./tr/th", ["Price", "Stock"]),
        ("dt", "following-sibling::dd", ["India"]),
    ],
)
def test_within_an_element(page, outer, query, values):
    element = page.css(outer)[0]
    assert page.get_all(query, element) == values
    assert page.get(query, element) == values[0]


def test_values_come_in_the_pages_order(page):
    assert page.get_all("#t td::text, #t th::text") == ["Price", "4", "Stock", "9"]
    assert page.get("span::text, a::attr(title)") == "a, b"


def test_only_an_attribute_that_is_a_url_becomes_absolute(page):
    assert page.get_all("//a/@title | //a/@href") == ["https://example.com/a", "a, b"]


def test_rows_are_found_and_counted_without_their_tbody(page):
    assert page.get("count(//table/tr)") == 2
    assert len(page.xpath("//table/tr")) == 2
    assert len(page.css("#t > tr")) == 2


def test_a_comment_and_a_prefixed_tag_have_text(page):
    assert page.get("//comment()") == "note"
    assert page.get("//fb:like") == "7"


@pytest.mark.parametrize(
    ("markup", "text"),
    [
        ("<a><h2>Assam</h2>tea</a>", "Assam tea"),
        ("<table><caption>Teas</caption><td>a<p>b</p>c<td>d</table>", "Teas a b c d"),
        ("<ol><li>a<li>b</ol>", "a b"),
        ("<select><option>S<option>M</select>", "S M"),
        ("<pre>a<br>b</pre>", "a b"),
        ("T<b>e</b><style>p {}</style>a<template>x</template><!-- y -->", "Tea"),
        ("<p><template shadowrootmode=open>in</template>", "in"),
    ],
)
def test_text_has_what_a_reader_sees_and_words_stay_apart(markup, text):
    page = Page.from_string(f"<title>unseen</title><main>{markup}</main>")
    assert page.get("main") == text
    assert page.get("::text") == text


def test_a_default_stands_in_for_no_match(page):
    assert page.get("h1", default="") == ""
    assert page.get("img", default="x") == ""
    assert page.get("td", re="x", default=0) == 0


@pytest.mark.parametrize("pattern", [r"\d+", r"(\d)\.(\d+)", r"(£)(?P<extract>\d)", "9"])
def test_a_regular_expression_works_as_in_parsel(page, pattern):
    chosen = page.parsel.css("span::text, td::text")
    assert page.get_all("span, td", re=pattern) == chosen.re(pattern)
    assert page.get("span, td", re=pattern) == chosen.re_first(pattern)


@pytest.mark.parametrize(
    ("query", "advice"),
    [
        ("a::href", r"::attr\(NAME\)"),
        ("a::text b", "may end in"),
        ("dc:creator", r"write \.//dc:creator"),
        ("//*[namespace-uri()='x']", "as the document does"),
        ("a,", "comma"),
    ],
)
def test_an_error_says_what_to_write(page, query, advice):
    with pytest.raises(ValueError, match=advice):
        page.get(query)


def test_parsel_reads_xml_and_json_as_such():
    feed = Page.from_string("<a><pubDate><![CDATA[<1>]]></pubDate></a>", content_type="text/xml")
    assert feed.parsel.xpath("//pubDate/text()").get() == "<1>"
    for kind in ("application/json", "text/html", "text/plain"):
        assert Page.from_string('{"a": [7]}', content_type=kind).parsel.jmespath("a[0]").get() == 7


def test_a_test_sees_what_each_request_would_carry(page):
    page.follow(select="div ::attr(href)", route="tea", data={"n": 1}, json=[2])
    [request] = page.requests
    assert request.url == "https://example.com/a"
    assert request.route == "tea"
    assert request.data == {"n": 1}
    assert request.method == "POST"
    assert request.body == b"[2]"


def test_keys_and_counters(page):
    for key in ("a", 7, ("a", 7), None):
        page.emit({}, key=key)
        page.count("seen", 2)
    assert [record.key for record in page.emitted] == ["a", "7", '["a",7]', None]
    assert page.counts == {"seen": 8}


@pytest.mark.parametrize("key", ["", (), True, ["a"]])
def test_what_cannot_be_a_key_is_refused(page, key):
    with pytest.raises((TypeError, ValueError), match="key"):
        page.emit({}, key=key)


TYPED = """
from crawler import Page

def handle(page: Page) -> None:
    " ".join(page.get_all("p"))
    float(page.get(".price", default="0"))
    page.emit({"a": page.get("a", re="x", default=None)}, key=("a", 1))
    page.follow(page.form({"q": "tea"}, click=False), route="found")
    page.parsel.css("h1::text").get(default="").strip()
    float(page.get(".price"))  # wrong
    page.get_all("p")[0] + 1  # wrong
    page.follow("/a", rout="x")  # wrong
    page.emit({}, key=["a"])  # wrong
"""


def test_mypy_tells_right_use_from_wrong(pytestconfig, tmp_path):
    (tmp_path / "user.py").write_text(TYPED)
    command = [sys.executable, "-m", "mypy", "--follow-imports=silent", tmp_path / "user.py"]
    said = subprocess.run(command, cwd=pytestconfig.rootpath, capture_output=True, text=True).stdout
    refused = {int(line.split(":")[1]) for line in said.splitlines() if ": error:" in line}
    wrong = {n for n, line in enumerate(TYPED.splitlines(), 1) if line.endswith("# wrong")}
    assert refused == wrong


@pytest.mark.parametrize(
    ("query", "values"),
    [
        ("li", [["Assam"], []]),
        ("li::html", [['<li id="a">Assam</li>'], []]),
        ("::attr(id)", [[], ["a"]]),
        ("::attr(class)", [["kind"], []]),
    ],
)
def test_an_element_and_those_inside_it_do_not_stand_in_for_each_other(query, values):
    page = Page.from_string("<ul><li class=kind>Black<ul><li id=a>Assam</ul></ul>")
    assert [page.get_all(query, each) for each in page.css("li")] == values


@pytest.mark.parametrize(
    ("query", "values"),
    [
        ("h1, #rows > tr", ["Tea", "1"]),
        ("#rows > tr, #plain > tr", ["1", "2"]),
        ("h1:contains('Tea'), #rows > tr", ["Tea", "1"]),
        ("//h1 | //*[@id='rows']/tr", ["Tea", "1"]),
        ("(//*[@id='plain']/tr | //h1)[last()]", ["2"]),
    ],
)
def test_one_selector_of_a_list_does_not_hide_the_rows_of_another(query, values):
    markup = "<h1>Tea</h1><table><tbody id=rows><tr><td>1</table><table id=plain><tr><td>2</table>"
    assert Page.from_string(markup).get_all(query) == values


@pytest.mark.parametrize(
    ("inside", "text"),
    [
        ("H<sub>2</sub>O, <i>hot</i>.", "H2O, hot."),
        ("<name>Assam</name><!-- no --><price>4</price>", "Assam 4"),
        ("Assam<br/>tea<p>leaf</p>", "Assam tea leaf"),
    ],
)
def test_xml_fields_stand_apart_and_markup_in_prose_does_not(inside, text):
    assert Page.from_string(f"<t>{inside}</t>", content_type="text/xml").get("t") == text
