"""A page's body as text, XML and data."""

import pytest

from crawler import Page

RUSSIAN = "Чайник со свистком стоит на плите, и вода в нём уже почти закипела"
ATOM = """<?xml version="1.0"?>
<feed xmlns="http://www.w3.org/2005/Atom" xmlns:dc="urn:dc" xml:base="/blog/">
<entry><title>Tea <![CDATA[& <b>cake</b>]]></title><link href="one#top"/><pubDate>today</pubDate>
<dc:creator dc:isMain="yes">Ada&nbsp;L</dc:creator><Цена>5</Цена></entry>
<entry><title/><script>R&D</script></entry></feed>"""


def served(body, kind, **headers):
    return Page.from_bytes(body, headers={"Content-Type": kind, **headers})


@pytest.mark.parametrize("kind", ["text/html", "text/html; charset=cp-1251"])
@pytest.mark.parametrize("encoding", ["cp1251", "koi8-r", "utf-8"])
def test_an_undeclared_encoding_is_detected(kind, encoding):
    markup = f"<title>{RUSSIAN}</title>"
    page = served(markup.encode(encoding), kind)
    assert page.title == RUSSIAN
    assert page.text == markup


@pytest.mark.parametrize("kind", ["text/html", "text/plain"])
@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("Price: £12.50, was £15", "cp1252"),
        ("The café has tea at £5 or ¥500", "cp1252"),
        ("Home » Teas", "cp1252"),
        ("Zażółć gęślą jaźń, proszę pana", "cp1250"),
    ],
)
def test_a_western_sign_is_not_taken_for_an_eastern_letter(kind, text, encoding):
    page = served(text.encode(encoding), kind)
    assert page.text == text
    assert page.get("body") == text


def test_a_declared_eastern_encoding_is_believed():
    assert served(b"<meta charset=windows-1250>\xa35", "text/html").text.endswith("Ł5")


def test_a_late_meta_counts_for_the_text_too():
    markup = f"<!--{' ' * 2000}--><meta charset=iso-8859-15>5 €"
    assert served(markup.encode("iso-8859-15"), "text/html").text == markup


def test_plain_text_is_not_read_as_html(monkeypatch):
    text = f"<meta charset=koi8-r> {RUSSIAN}"
    page = served(text.encode(), "text/plain")
    monkeypatch.setattr(Page, "html", None)
    assert page.text == text
    assert page.markdown == text


@pytest.mark.parametrize(
    ("body", "kind", "value"),
    [
        (b'"\xc3\xa9 it\x92s"', "application/json", "é it\ufffds"),
        (b'"\xc3\xa9 it\x92s"', "text/html", "é it\ufffds"),
        ('"é"'.encode(), "application/json; charset=latin1", "é"),
        ('"é"'.encode("utf-16"), "application/json", "é"),
        ('"é"'.encode("utf-8-sig"), "application/json", "é"),
        (rb'"\ud83d \ud83d\ude00 \\ud83d"', "application/json", "\ufffd 😀 \\ud83d"),
    ],
)
def test_json_survives_a_flaw_in_its_text(body, kind, value):
    assert served(body, kind).json() == value


def test_what_is_not_json_raises():
    with pytest.raises(ValueError, match="Expecting value"):
        served(b"<p>", "application/json").json()


@pytest.mark.parametrize("flaw", ["", "<br>\x0b a < b <x:y z=1></nosuch>"])
@pytest.mark.parametrize(
    ("query", "values"),
    [
        ("//entry/title", ["Tea & <b>cake</b>", ""]),
        ("//entry/title/text()", ["Tea & <b>cake</b>"]),
        ("entry > pubDate", ["today"]),
        ("//dc:creator", ["Ada L"]),
        ("//dc:*/@dc:isMain", ["yes"]),
        ("//*[local-name()='creator']", ["Ada L"]),
        ("//media:content", []),
        ("//Цена", ["5"]),
        ("script", ["R&D"]),
        ("link::attr(href)", ["https://example.com/blog/one#top"]),
        ("//link/@href", ["https://example.com/blog/one#top"]),
    ],
)
def test_xml_is_read_as_xml_in_spite_of_a_flaw(query, values, flaw):
    feed = ATOM.replace("</entry>", f"{flaw}</entry>", 1)
    assert served(feed.encode(), "application/atom+xml").get_all(query) == values


@pytest.mark.parametrize("kind", ["text/xml", "text/plain", ""])
def test_xml_names_its_own_encoding(kind):
    body = '<?xml version="1.0" encoding="Shift_JIS"?><a><B>お茶</B></a>'.encode("shift_jis")
    assert served(body, kind).get("//B") == "お茶"


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (b"", "not XML"),
        (b'<!DOCTYPE a [<!ENTITY b "c">]><a>&b;</a>', "entities"),
        (b"<a>" * 1000, "nest"),
    ],
)
def test_xml_that_cannot_be_read_says_why(body, cause):
    with pytest.raises(ValueError, match=cause):
        served(body, "text/xml").get("a")


def test_an_rss_link_can_be_followed():
    page = served(b"<rss><item><link> /a </link></item></rss>", "application/rss+xml")
    page.follow(select="item link")
    assert page.followed == ["https://example.com/a"]


def test_xhtml_nests_as_xml_and_reads_as_html():
    page = served(
        b"""<?xml version="1.0"?><!DOCTYPE html PUBLIC "-//W3C//DTD XHTML 1.1//EN" "x.dtd">
        <html xmlns="http://www.w3.org/1999/xhtml"><head><title>T&eacute;</title><script src="s"/>
        </head><body><b/><p>a<div><![CDATA[1 < 2]]></div><script>x</script></p><a href="/n">n</a>
        <form action="/s"><textarea name="t"/><input name="q" value="1"/></form></body></html>""",
        "application/xhtml+xml",
    )
    assert page.title == "Té"
    assert page.get("b") == ""
    assert page.get("p") == "a 1 < 2"
    assert page.links == ["https://example.com/n"]
    assert page.form().fields == [("t", ""), ("q", "1")]


def test_tag_soup_that_is_called_xhtml_is_still_read():
    assert served(b"<p>a<p>b", "application/xhtml+xml").get_all("p") == ["a", "b"]


@pytest.mark.parametrize(
    "script",
    [
        '{"a": "x\ny, ] //"}',
        '{"a": "x\\ny, ] //"};',
        '<![CDATA[{"a": "x\\ny, ] //"}]]>',
        '//<![CDATA[\n{"a": "x\\ny, ] //",}\n//]]>',
        '/*<![CDATA[*/{"a": "x\\ny, ] //"}/*]]>*/',
        '<!--\n{"a": "x\\ny, ] //"}\n-->',
    ],
)
def test_json_ld_is_read_as_templates_write_it(script):
    page = Page.from_string(f'<script type="application/ld+json">{script}</script>')
    assert page.json_ld == [{"a": "x\ny, ] //"}]


def test_json_ld_that_cannot_be_read_is_counted():
    page = Page.from_string("<script type=application/ld+json>{a}</script>" * 2)
    assert page.json_ld == []
    assert page.counts == {"JSON-LD blocks that could not be read": 2}


def test_microdata_is_plain_data():
    page = Page.from_string(
        """<div itemscope itemtype=Product><a itemprop=url href=/tea></a>
        <p itemprop=offers itemscope><meta itemprop=price content=4>"""
    )
    offer = {"type": None, "id": None, "properties": {"price": ["4"]}}
    properties = {"url": ["https://example.com/tea"], "offers": [offer]}
    assert page.microdata == [{"type": "Product", "id": None, "properties": properties}]
