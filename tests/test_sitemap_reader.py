import gzip
import io
import tracemalloc
from contextlib import suppress
from xml.sax.saxutils import escape

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from crawler.errors import FetchError
from crawler.pages.sitemaps import MOST_BYTES, Entry, is_sitemap, read

A, B = "https://example.com/a?x=1&y=é", "https://example.com/b"
XA = escape(A)
URLSET = f"<urlset><url><loc>{XA}</loc></url><url><loc>{B}</loc></url></urlset>"
FORMS = {
    "no namespace": URLSET,
    "usual": f"""\ufeff\n  <?xml version="1.0" encoding="UTF-8"?>
        <?xml-stylesheet href="a.xsl"?><!-- made by hand -->
        <urlset xmlns="http://www.sitemaps.org/schemas/sitemap/0.9"><url><loc>
          <![CDATA[{A}]]> </loc>
          <image:image><image:loc>https://example.com/i.png</image:loc></image:image>
          <xhtml:link href="https://example.com/de"/>
          <video><loc>https://example.com/v</loc></video></url>
        <url><priority>1</priority><loc>{B}</loc></url></urlset>""",
    "prefixed": URLSET.replace("<", "<sm:").replace("<sm:/", "</sm:"),
    "text": f"\ufeff{A}\r\n\r\n  {B}",
    "rss": f"""<rss><channel><link>https://example.com/</link>
        <image><link>https://example.com/i</link></image>
        <item><link>{XA}</link><atom:link href="/self"/></item>
        <item><link>{B}</link></item></channel></rss>""",
    "rss 1": f"<rdf:RDF><item><link>{XA}</link></item><item><link>{B}</link></item></rdf:RDF>",
    "atom": f"""<feed><link href="/"/>
        <entry><link rel="edit" href="/edit"/><link href="{XA}"/></entry>
        <entry><link rel="alternate" href="{B}"/></entry></feed>""",
}


def until_broken(body: bytes) -> tuple[list[str], str]:
    found = []
    with pytest.raises(FetchError) as raised:
        for entry in read(io.BytesIO(body)):
            found.append(entry.url)
    assert raised.value.kind == "bad sitemap"
    return found, str(raised.value)


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
@pytest.mark.parametrize("form", FORMS)
def test_forms(form, pack):
    file = io.BytesIO(pack(FORMS[form].encode()))
    assert is_sitemap(file)
    assert file.tell() == 0
    assert list(read(file)) == [Entry(A, False), Entry(B, False)]
    assert not file.closed


@pytest.mark.parametrize("encoding", ["utf-16", "iso-8859-1", "gb18030"])
def test_declared_encodings(encoding):
    body = f'<?xml version="1.0" encoding="{encoding}"?>{URLSET}'.encode(encoding)
    assert [entry.url for entry in read(io.BytesIO(body))] == [A, B]


def listed(body, charset=None):
    return list(read(io.BytesIO(body if isinstance(body, bytes) else body.encode()), charset))


def between(middle):
    return f"<urlset><url><loc>/1</loc></url>{middle}<url><loc>/3</loc></url></urlset>"


@pytest.mark.parametrize(
    ("middle", "url"),
    [
        ("<url><loc>/?a&copy=1&b&amp;c</loc></url>", "/?a&copy=1&b&c"),
        ("<url><loc>/th&eacute;&#233;&nosuch;</loc></url>", "/théé&nosuch;"),
        ("<urlset><url><loc>/2</loc></url></urlset>", "/2"),
        ("</urlset><?xml version='1.0'?><urlset><url><loc>/2</loc></url>", "/2"),
        ("<url><loc>/2</url>", "/2"),
        ("<url><loc>/2</loc>", "/2"),
        ("<loc>/2</loc>", "/2"),
        (f"<url>{B}</url>", B),
        ("<URL><LOC>/2</LOC></URL>", "/2"),
        ("<url><title/><script>a < b \x0b</script><loc>/2</loc></url>", "/2"),
        ("<!-- <url><loc>/no</loc></url> --><url><loc>/2</loc></url>", "/2"),
        (f"<url><a><![CDATA[{'<url><loc>/no</loc>' * 9999}]]></a><loc>/2</loc></url>", "/2"),
    ],
    ids=lambda value: value[:30],
)
def test_a_flaw_does_not_reach_other_entries(middle, url):
    assert [entry.url for entry in listed(between(middle))] == ["/1", url, "/3"]


@pytest.mark.parametrize("warning", ["<br /><b>Warning</b>: x on line 3<br />", "Notice: x\n"])
def test_a_servers_warning_may_come_first(warning):
    assert is_sitemap(io.BytesIO((warning + URLSET).encode()))
    assert len(listed(warning + URLSET)) == 2


def test_shift_jis_by_the_declaration_or_the_header():
    body = "<urlset><url><loc>/お茶①</loc></url></urlset>".encode("cp932")
    declared = b'<?xml version="1.0" encoding="Shift_JIS"?>' + body
    assert listed(declared, "latin1")[0].url == "/お茶①"
    assert listed(body, "sjis")[0].url == "/お茶①"


def test_a_guid_stands_in_for_a_link_if_it_is_a_permalink():
    feed = f"""<rss><channel><item><guid>{B}</guid></item><item><guid>17</guid></item>
    <item><guid isPermaLink="false">{B}2</guid></item>
    <item><guid>{B}3</guid><link>/4</link></item></channel></rss>"""
    assert [entry.url for entry in listed(feed)] == [B, "/4"]


def test_atom_links_stand_under_their_xml_base():
    feed = """<feed xml:base="https://a.example/blog/"><entry><link href="1"/></entry>
    <entry xml:base="2026/"><link href="2"/><source><link href="/no"/></source></entry>
    <entry><link xml:base="/x/" href="3"/></entry></feed>"""
    paths = [entry.url.removeprefix("https://a.example") for entry in listed(feed)]
    assert paths == ["/blog/1", "/blog/2026/2", "/x/3"]


@pytest.mark.parametrize(
    "body",
    [
        "<urlset><url><lastmod> then </lastmod><loc>/a</loc></url></urlset>",
        "<rss><channel><item><link>/a</link><pubDate>then</pubDate></item></channel></rss>",
        "<feed><entry><published/><updated>then</updated><link href='a'/></entry></feed>",
    ],
)
def test_an_entry_gives_its_date_as_written(body):
    assert listed(body)[0].lastmod == "then"


def test_an_index_lists_sitemaps():
    body = b"<sitemapindex><sitemap><loc>/more.xml</loc></sitemap></sitemapindex>"
    assert list(read(io.BytesIO(body))) == [Entry("/more.xml", True)]


@pytest.mark.parametrize(
    "body",
    [
        b"",
        b"<!doctype html><p>",
        b"<html>",
        b"<svg/>",
        b"Hello",
        b"https://example.com/ is down",
        b"\x1f\x8b?",
    ],
)
def test_other_answers_are_not_sitemaps(body):
    assert not is_sitemap(io.BytesIO(body))


BROKEN = {
    "cut": (URLSET.encode()[:-20], [A], "broken XML"),
    "no loc": (URLSET.replace("<url>", "<url/><url>", 1).encode(), [A, B], "in 1 item"),
    "stray byte": (URLSET.encode().replace("é".encode(), b"\xe9"), [B], "in 1 item"),
    "markup in a URL": (URLSET.replace("x=1", "x=<b>1").encode(), [B], "in 1 item"),
    "open CDATA": (b"<urlset><url><loc><![CDATA[/a</loc>]]></url></urlset>", [], "in 1 item"),
    "cut gzip": (gzip.compress(URLSET.encode())[:-4], [A, B], "broken gzip"),
    "html": (b"<!doctype html><title>Not found</title>", [], "HTML"),
    "other xml": (b"<Error/>", [], "<error>"),
    "words": (f"Oops\n{B}\n".encode(), [B], "1 of its lines is not a URL"),
    "entities": (
        b'<!DOCTYPE urlset [<!ENTITY a "b">]><urlset><url><loc>&a;</loc></url></urlset>',
        [],
        "entities",
    ),
    "endless tag": (b'<urlset><url a="' + b"a" * 12_000_000, [], "too large"),
}


@pytest.mark.parametrize("case", BROKEN)
def test_a_broken_file_gives_what_it_can_and_then_the_cause(case):
    body, expected, cause = BROKEN[case]
    found, message = until_broken(body)
    assert found == expected
    assert cause in message


def test_a_file_at_both_limits_fits_in_flat_memory():
    entry = b"<url><loc>https://example.com/%s</loc></url>" % (b"a" * 1000)
    body = (b"<urlset>" + entry * 50_000).ljust(MOST_BYTES - 9) + b"</urlset>"
    file = io.BytesIO(gzip.compress(body, 1))
    tracemalloc.start()
    try:
        assert sum(1 for _ in read(file)) == 50_000
        assert tracemalloc.get_traced_memory()[1] < 3_000_000
    finally:
        tracemalloc.stop()


def test_past_the_limits():
    found, message = until_broken(f"{B}\n".encode() * 50_001)
    assert len(found) == 50_000
    assert message == "bad sitemap: more than 50,000 entries"
    bomb = gzip.compress(f"{B}\n".encode().ljust(MOST_BYTES + 1, b"a"), 1)
    assert until_broken(bomb) == ([B], "bad sitemap: more than 52,428,800 bytes")


@settings(derandomize=True, deadline=None, database=None)
@given(st.sampled_from(sorted(FORMS)), st.integers(0, 400), st.binary(max_size=4))
def test_damage_raises_nothing_but_a_fetch_error(form, place, junk):
    body = FORMS[form].encode()
    file = io.BytesIO(body[:place] + junk + body[place + 1 :])
    is_sitemap(file)
    with suppress(FetchError):
        assert all(entry.url for entry in read(file))
