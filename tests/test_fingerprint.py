"""What makes two pages the same, and what sets them apart."""

import pytest

from crawler import Page
from crawler.pages.fingerprint import own_lines

SHORT = "<h1>Assam</h1><p>A malty black tea from the valley of the Brahmaputra.</p>"
LONG = SHORT * 30


def fingerprint(markup, url="https://example.com/assam"):
    return Page.from_string(markup, url).fingerprint


@pytest.mark.parametrize("text", [SHORT, LONG], ids=["short", "long"])
@pytest.mark.parametrize(
    ("form", "one", "other"),
    [
        ("<footer>Visits: {}</footer>", 1, 2),
        ('<div class="footer">© {}</div>', 2026, 2027),
        ("<nav>You came from {}</nav>", "tea", "cups"),
        ("<aside>Try {}</aside>", "tea", "cups"),
        ("<script>token = '{}'</script>", "ab", "cd"),
        ('<input type="hidden" name="csrf" value="{}">', "ab", "cd"),
        ("<!-- {} -->", "ab", "cd"),
        ("<p>{}</p>", "2026-01-04T09:15:00Z", "2027-11-14T19:15:01Z"),
        ("<p>{} GMT</p>", "Sun, 04 Jan 2026 09:15:00", "Wed, 14 Apr 2027 19:15:01"),
        ("<p>Generated at {}</p>", "9:15", "19:16:02"),
        ("<p>Last updated on {}.</p>", "May 4, 2026", "January 14, 2027"),
        ("<p>Last modified: {} by Ann</p>", "2026/01/04 09:15", "2027/11/14 19:16"),
        ("<p>Last edited {}</p>", "16:11, 4 January 2027", "09:02, 15 May 2027"),
        ("<p>The queries took {}</p>", "9.1ms", "12.25ms"),
        ("<p>Made in {} s</p>", 0.0123, 1.5),
        ("<p>Request id: {}</p>", "9f3c20ab", "c0ffee17"),
        ('<a href="{}">Print</a>', "/assam?print=1", "/print/assam"),
        ('<img src="/logo.png?v={}">', 1, 2),
        ('<img src="/count?n={}" width="1" height="1">', 1, 2),
        ('<footer><img src="/{}.png"></footer>', "tea", "cups"),
        ('<img src="/a.jpg?id=1&Expires={0}&Signature=x{0}">', 1, 2),
        ('<aside><ul><li><a href="/b">Cups</a><b class="price">{}</b></ul></aside>', 4, 5),
        ('<aside><table id="calendar"><tr><td>{}</table></aside>', "May", "June"),
        ('<aside><dl><dd><a href="/b">{}</a></dl></aside>', "tea", "cups"),
        ("<footer><table><tr><td>Generated in {} s</table></footer>", 0.1, 0.2),
        ('<div class="menu"><a href="/b">All about {}</a> | </div>', "tea", "cups"),
        ('<div class="sidebar"><h1>Popular</h1>{}</div>', "tea", "cups"),
        ('<input readonly value="https://example.com/{}">', "tea", "cups"),
        ('<input name="q" value="{}">', "tea", "cups"),
        ("<p>Session: {}</p>", "12345678-9f3c", "87654321-c0ff"),
    ],
)
def test_is_the_same_whatever(text, form, one, other):
    assert fingerprint(text + form.format(one)) == fingerprint(text + form.format(other))


@pytest.mark.parametrize("text", [SHORT, LONG], ids=["short", "long"])
@pytest.mark.parametrize(
    ("form", "one", "other"),
    [
        ("<p>Rain {}</p>", 3.7, 3.8),
        ("<p>Sunrise {}</p>", "06:42", "06:43"),
        ("<p>Finished in {}</p>", "2:01:39", "2:01:09"),
        ("<p>Record {} s</p>", 9.58, 9.69),
        ("<p>Closes on {}</p>", "2026-01-04", "2026-01-05"),
        ("<p>ISBN {}</p>", 9780140449136, 9780140449137),
        ("<p>Checksum {}</p>", "9f3c20ab9f3c20ab", "c0ffee17c0ffee17"),
        ("<p>Made in {}</p>", 1990, 1991),
        ("<p>Updated on 2026-01-04. Price {}</p>", 4, 5),
        ('<meta property="og:title" content="{}">', "Tea", "Cups"),
        ("<title>{}</title>", "Tea", "Cups"),
        ("<article><footer>{} left</footer></article>", 4, 5),
        ('<img src="/{}.jpg">', "tea", "cups"),
        ('<img src="/photo?id={}">', 1, 2),
        ('<iframe src="/{}"></iframe>', "tea", "cups"),
        ('<img src="/photo.jpg?v=3&id={}">', 1, 2),
        ('<img srcset="/{}.jpg 2x">', "tea", "cups"),
        ('<img src="/blank.gif" data-lazy-src="/{}.jpg">', "tea", "cups"),
        ('<object data="/{}.pdf"></object>', "tea", "cups"),
        ('<a href="/{}.pdf">Download</a>', "tea", "cups"),
        ('<input readonly value="{}">', "tea", "cups"),
        ('<aside><b class="price">{}</b></aside>', 4, 5),
        ("<main>Tea</main><aside><dl><dt>Salary<dd>{}</dl></aside>", 4, 5),
        ("<main>Tea</main><h1>{}</h1>", "Assam", "Sencha"),
        ('<div><h1>Tea</h1><b class="price">{}</b></div><main>Tea</main>', 4, 5),
        ("<footer><table><tr><td>Total<td>{}</table></footer>", 4, 5),
        ('<div role="main"><aside>Footnote {}</aside></div>', 4, 5),
        ("<blockquote>Drink.<footer>{}</footer></blockquote>", "Ann", "Bob"),
        ('<div class="menu">Soup of {}</div>', "leeks", "peas"),
        ("<p>Starts at: {}</p>", "2026-01-04 09:15:00", "2026-01-04 10:15:00"),
        ("<p>Request #{}</p>", 100234, 100235),
        ("<p>Session {}</p>", "2025-26", "2026-27"),
    ],
)
def test_differs_by(text, form, one, other):
    assert fingerprint(text + form.format(one)) != fingerprint(text + form.format(other))


def test_a_box_with_the_only_heading_is_content_whatever_its_name():
    form = '<div class="sidebar"><h1>Note</h1><p>{}</p></div>'
    assert fingerprint(form.format("tea")) != fingerprint(form.format("cups"))


def test_cells_are_kept_apart():
    assert fingerprint("<table><td>1<td>23</table>") != fingerprint("<table><td>12<td>3</table>")


@pytest.mark.parametrize("text", ["", SHORT])
def test_links_that_say_nothing_count_by_where_they_lead(text):
    form = text + '<a href="/{}">more</a><a href="/b">more</a>'
    assert fingerprint(form.format("tea")) != fingerprint(form.format("cups"))


def test_a_bare_page_is_the_same_whatever_its_self_links():
    form = '<h1>Assam</h1><a href="{0}">{0}</a><a href="/login?next={0}">Log in</a>'
    one, other = (
        fingerprint(form.format(path), f"https://example.com{path}") for path in ("/a", "/b")
    )
    assert one == other


@pytest.mark.parametrize("kind", ["json", "ld+json"])
def test_an_app_shell_counts_by_its_data(kind):
    form = "<body><noscript>You need to turn on JavaScript to run this application.</noscript>"
    form += '<div id="app"></div><script type="application/' + kind + '">{{"id": {}}}</script>'
    assert fingerprint(form.format(1)) != fingerprint(form.format(2))


def test_only_the_main_element_counts_if_there_is_one():
    form = "<div>Trace: {}</div><main>" + SHORT + "</main>"
    assert fingerprint(form.format("tea")) == fingerprint(form.format("cups"))


def test_an_empty_main_element_hides_nothing():
    assert fingerprint("<main> </main><p>Tea") != fingerprint("<main> </main><p>Cups")


def test_the_document_is_left_as_it_was():
    page = Page.from_string(
        '<div id="footer"><nav><script>x</script><img src="a"></nav></div><p>Tea<footer>1</footer>'
    )
    before = page.html.html
    own_lines(page)
    assert page.html.html == before


def test_own_lines_leave_out_links_and_furniture():
    page = Page.from_string('<nav>Menu</nav><p>Black <a href="/">tea</a></p><img src="/a.png">')
    assert [line for line in own_lines(page) if line] == ["Black", "/a.png"]


@pytest.mark.parametrize(
    ("one", "other", "is_same"),
    [
        ('{"rows": [1], "query_ms": 0.75}', '{"rows": [1], "query_ms": 1.5}', True),
        ('{"took": 3, "hits": [1]}', '{"took": 4, "hits": [2]}', False),
        ('{"laps": [{"took": 61}]}', '{"laps": [{"took": 62}]}', False),
        ('[{"took": 61}]', '[{"took": 62}]', False),
        ('{"took": 61}', '{"took": 62}', False),
    ],
)
def test_json_counts_less_the_timings_at_its_top(one, other, is_same):
    pages = [Page.from_string(text, content_type="application/json") for text in (one, other)]
    assert (pages[0].fingerprint == pages[1].fingerprint) is is_same
