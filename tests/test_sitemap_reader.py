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
    "usual": f"""\ufeff\n  <?xml version="1.0" encoding="UTF-8"?><?xml-stylesheet href="a.xsl"?><!-- made by hand -->
        <urlset xmlns="http://www.sitemaps.org/schemas/sitemap/0.9"><url><loc>
          <![CDATA[{A}]]> </loc><image:image><image:loc>https://example.com/i.png</image:loc></image:image>
          <xhtml:link href="https://example.com/de"/><video><loc>https://example.com/v</loc></video></url>
        <url><loc/></url><url><lastmod>2020-01-01</lastmod><loc>{B}</loc></url></urlset>""",
    "prefixed": URLSET.replace("<", "<sm:").replace("<sm:/", "</sm:"),
    "text": f"\ufeff{A}\r\n\r\n  {B}",
    "rss": f"""<rss><channel><link>https://example.com/</link><image><link>https://example.com/i</link></image>
        <item><link>{XA}</link><atom:link href="/self"/></item><item><link>{B}</link></item></channel></rss>""",
    "rss 1": f"<rdf:RDF><item><link>{XA}</link></item><item><link>{B}</link></item></rdf:RDF>",
    "atom": f"""<feed><link href="/"/><entry><link rel="edit" href="/edit"/><link href="{XA}"/></entry>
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


@pytest.mark.parametrize("encoding", ["utf-16", "iso-8859-1"])
def test_declared_encodings(encoding):
    body = f'<?xml version="1.0" encoding="{encoding}"?>{URLSET}'.encode(encoding)
    assert [entry.url for entry in read(io.BytesIO(body))] == [A, B]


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
    "bare ampersand": (URLSET.replace(B, "/?a&b").encode(), [A], "broken XML"),
    "cut gzip": (gzip.compress(URLSET.encode())[:-4], [A, B], "broken gzip"),
    "html": (b"<!doctype html><title>Not found</title>", [], "HTML"),
    "other xml": (b"<Error/>", [], "<Error>"),
    "words": (f"Oops\n{B}\n".encode(), [B], "1 of its lines is not a URL"),
    "entities": (
        b'<!DOCTYPE urlset [<!ENTITY a "b">]><urlset><url><loc>&a;</loc></url></urlset>',
        [],
        "entities",
    ),
    "encoding": (b'<?xml version="1.0" encoding="nonsense"?><urlset/>', [], "broken XML"),
    "deep": (b"<urlset>" + b"<a>" * 1000, [], "nest"),
    "endless tag": (b'<urlset><url a="' + b"a" * 3_000_000, [], "too large"),
    "endless names": (
        b"<urlset>" + b"".join(b"<a%d/>" % number for number in range(20_000)),
        [],
        "too large",
    ),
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
        assert tracemalloc.get_traced_memory()[1] < 2_000_000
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
