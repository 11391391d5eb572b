"""Where a page leads, and what it needs."""

import pytest

from crawler import Page

HOME = "https://example.com"


def paths(found):
    return [url.removeprefix(HOME) for url in found]


def test_the_next_page_is_a_link_and_a_style_sheet_is_not():
    markup = '<link rel="Next prefetch" href=/2><link rel=stylesheet href=/s><area href=/m#x>'
    page = Page.from_string(markup, headers={"Link": '</3>; rel="next", </4>; rel=last'})
    assert paths(page.links) == ["/2", "/m", "/3"]


def test_links_in_a_declared_shadow_root_count():
    page = Page.from_string("<p><template shadowrootmode=open><a href=/in>in</a></template>")
    assert paths(page.links) == ["/in"]


def test_a_link_is_nofollow_only_if_it_is_so_everywhere():
    page = Page.from_string(
        """<a href=a rel=nofollow></a><a href=a#x></a><a href=b#y rel="noopener NoFollow"></a>
        <a href=c rel=noopener></a><area href=d rel=nofollow>"""
    )
    assert page.nofollow == {"b", "d"}
    assert sorted(page.references) == ["a", "b", "c", "d"]


@pytest.mark.parametrize(
    ("content", "target"),
    [
        ("0; url=/new", "/new"),
        ("0;URL = '/new' x", "/new"),
        ("2.5, /new", "/new"),
        ("0 /new;a", "/new;a"),
        ("0; url=/", None),
        ("900; url=/logout", None),
        ("5", None),
        ("soon; url=/new", None),
    ],
)
def test_a_refresh_in_a_tag_or_a_header_moves_the_reader(content, target):
    tagged = Page.from_string(f'<meta http-equiv=Refresh content="{content}">')
    headed = Page.from_bytes(b"", headers={"Refresh": content, "Content-Type": "text/plain"})
    assert tagged.moves_to == (target and HOME + target)
    assert headed.moves_to == (target and HOME + target)


def test_a_refresh_header_keeps_bytes_that_are_not_utf_8():
    header = b"0; url=/th\xe9".decode(errors="surrogateescape")
    assert Page.from_bytes(b"", headers={"Refresh": header}).moves_to == HOME + "/th%E9"


def test_a_refresh_for_browsers_without_scripts_is_ignored():
    page = Page.from_string('<noscript><meta http-equiv=refresh content="0;/js"></noscript>')
    assert page.links == []


@pytest.mark.parametrize(
    ("markup", "header", "canonical"),
    [
        ("<base href=/b/><link rel=Canonical href=c#x>", "</h>; rel=canonical", HOME + "/b/c"),
        ("", '</a,b>; title="x, </y>; rel=canonical", </h>; REL="canonical"', HOME + "/h"),
        ("<p><link rel=canonical href=/c>", "", None),
    ],
)
def test_the_canonical_url(markup, header, canonical):
    assert Page.from_string(markup, headers={"Link": header}).canonical == canonical


@pytest.mark.parametrize(
    ("charset", "letters", "query"),
    [
        ("gbk", "中€", "%D6%D0%80"),
        ("shift_jis", "①ソ髙", "%87@%83\\%FB%FC"),
        ("euc-kr", "똠", "%8Cc"),
        ("iso-8859-1", "€☃", "%80%26%239731%3B"),
        ("windows-874", "ก", "%A1"),
        ("utf-8", "é", "%C3%A9"),
    ],
)
def test_every_way_to_a_link_sends_its_query_in_the_pages_encoding(charset, letters, query):
    href = f"/é?q={letters}".encode("ascii", "xmlcharrefreplace")
    markup = b'<a href="%b"></a><img src="%b">' % (href, href)
    page = Page.from_bytes(markup, headers={"Content-Type": f"text/html; charset={charset}"})
    page.follow(select="a")
    page.follow(page.css("a")[0].attr("href"))
    page.download(page.css("img")[0])
    extracted = [page.get("a::attr(href)"), page.get("//img/@src")]
    found = page.links + page.followed + page.requisites + extracted
    assert found == [f"{HOME}/%C3%A9?q={query}"] * 7


def test_an_extracted_link_keeps_its_fragment_and_a_followed_one_only_its_route():
    page = Page.from_string("<a href=/map#at=1></a>")
    page.follow(page.get("a::attr(href)"))
    page.follow("#/cart")
    page.follow("#/cart", render=True)
    assert page.get("a::attr(href)") == HOME + "/map#at=1"
    assert paths(page.followed) == ["/map", "/", "/#/cart"]


RICH = """<link rel="alternate stylesheet" href=s.css><link rel="shortcut icon" href=i.ico>
<link rel=preload as=font href=f><link rel=preconnect href=//cdn.example><script src=j.js></script>
<style>@import "t.css"; p { background: url(b.png) } /* url(no) */</style>
<p style="background: url('c.png')"><a href="page#x"> A <b>page</b></a><a href=mailto:a@b>m</a>
<a href=shop><img src="data:," data-src=lazy.png alt=Shop></a><form action=no></form>
<picture><source srcset="w,1.png 9w, x.png 2x"><img data-srcset="y.png 2x"></picture>
<video poster=p.png src=v.mp4></video><iframe src=frame></iframe><svg><use href=#own /></svg>"""


def test_the_files_in_a_page():
    found = set(Page.from_string(RICH).embedded) - {"data:,", "#own"}
    assert found == {"w,1.png", "x.png", "y.png", "p.png", "v.mp4", "lazy.png", "b.png", "c.png"}


def test_the_requisites_of_a_page():
    wanted = "/s.css /i.ico /f /j.js /w,1.png /x.png /p.png /lazy.png /y.png /t.css /b.png /c.png"
    assert paths(Page.from_string(RICH).requisites) == wanted.split()


def test_the_requisites_of_a_style_sheet():
    sheet = """@charset "latin1"; @namespace url(http://ns.example/); @import url(a.css) print;
    @font-face { src: URL( '../é.woff2?v#x' ) } a { content: "url(no)"; fill: url(#own);
    background: url(data:,), image-set("b.png" 1x, "c.avif" type("image/avif")) }"""
    headers = {"Content-Type": "text/css"}
    page = Page.from_bytes(sheet.encode("latin-1"), HOME + "/s/m.css", headers=headers)
    assert paths(page.requisites) == ["/s/a.css", "/%C3%A9.woff2?v", "/s/b.png", "/s/c.avif"]
    assert [link.kind for link in page.all_links] == ["style", "font", "image", "image"]


def test_every_link_has_its_text_and_its_kind():
    found = Page.from_string(RICH).all_links
    assert (HOME + "/page", "page#x", "A page", "link") in found
    assert (HOME + "/shop", "shop", "Shop", "link") in found
    assert (HOME + "/frame", "frame", "", "frame") in found
    assert (HOME + "/v.mp4", "v.mp4", "", "media") in found
