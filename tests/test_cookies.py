"""Cookies, as Chromium keeps them."""

import json
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from crawler.fetch.cookies import MOST_COOKIES, Jar, site_of
from crawler.model import urls

URL = "https://www.shop.co.uk/tea/green"
PAST = "Thu, 01 Jan 1970 00:00:00 GMT"


def jar_with(*lines, url=URL):
    jar = Jar(site_of(urls.host_of(url)), set())
    jar.receive(url, lines)
    return jar


SENT_BACK = [
    (["a=1"], "a=1"),
    ([" a = 1 2 ; x"], "a=1 2"),
    (['a="1,2"'], 'a="1,2"'),
    (['a={"b": "c=d"}'], 'a={"b": "c=d"}'),
    (["a[b]=1", "path=2", "$c=3"], "a[b]=1; path=2; $c=3"),
    (["alone"], "alone"),
    (["a="], "a="),
    (["="], None),
    (["a=\x01"], None),
    (["a=" + "x" * 4096], None),
    (["a=1; Version=1; Port=80; Discard; SameSite=what"], "a=1"),
    (["a=1; Expires=Mon, 01 Okt 2001 00:00:00 GMT"], "a=1"),
    (["a=1; Expires=30 Feb 2001 00:00:00"], "a=1"),
    (["a=1; Expires=0"], "a=1"),
    (["a=1; Max-Age=soon; Domain="], "a=1"),
    (["a=1; Max-Age=" + "9" * 400], "a=1"),
    (["a=1; Path=tea"], "a=1"),
    (["a=1; Path=/te"], None),
    (["a=1; Path=/x; Path=/"], "a=1"),
    (["a=1; Path=/", "b=2; Path=/tea/green", "c=3"], "b=2; c=3; a=1"),
    (["a=1", "a=2"], "a=2"),
    (["a=1", f"a=; Expires={PAST}"], None),
    (["a=1", "a=x; expires=Thursday, 01-Jan-70 00:00:01 UTC"], None),
    (["a=1", "a=x; Expires=Mon, 01 Jan 0001 00:00:00 GMT"], None),
    (["a=1", "a=x; Max-Age=0"], None),
    (["a=1", "a=x; Max-Age=-1"], None),
    (["a=x; Max-Age=0", "a=1"], "a=1"),
    ([f"a=1; Max-Age=60; Expires={PAST}"], "a=1"),
    (["a=1; Domain=.SHOP.co.uk"], "a=1"),
    (["a=1; Domain=co.uk"], None),
    (["a=1; Domain=hop.co.uk"], None),
    (["a=1; Domain=cdn.shop.co.uk"], None),
    (["__Secure-a=1", "__Host-b=2; Secure", "__Host-c=3; Secure; Path=/"], "__Host-c=3"),
]


@pytest.mark.parametrize(("lines", "header"), SENT_BACK)
def test_what_goes_back(lines, header):
    assert jar_with(*lines).header_for(URL) == header


@pytest.mark.parametrize(
    ("url", "header"),
    [
        ("https://www.shop.co.uk:8443/", "own=1; wide=2; safe=3"),
        ("http://www.shop.co.uk/", "own=1; wide=2"),
        ("https://a.www.shop.co.uk/", "wide=2"),
        ("https://shop.co.uk/", "wide=2"),
        ("https://myshop.co.uk/", None),
    ],
)
def test_who_gets_which(url, header):
    jar = jar_with("own=1; Path=/", "wide=2; Path=/; Domain=shop.co.uk", "safe=3; Path=/; Secure")
    assert jar.header_for(url) == header


def test_neither_plain_http_nor_a_script_replaces_a_guarded_cookie():
    jar = jar_with("safe=1; Secure", "hidden=2; HttpOnly")
    jar.receive(URL.replace("https", "http"), ["safe=x", "new=x; Secure"])
    jar.receive(URL, ["hidden=x", "mine=3"], by_script=True)
    assert jar.header_for(URL) == "safe=1; hidden=2; mine=3"
    assert [cookie.name for cookie in jar.visible_to_scripts(URL)] == ["safe", "mine"]


def test_expires_is_read_by_the_servers_clock(monkeypatch):
    jar = jar_with()
    jar.receive(URL, ["a=1; Expires=Sun, 09 Sep 2001 02:46:40 GMT"], sent_at=1_000_000_000)
    assert jar.header_for(URL) == "a=1"
    later = time.time() + 3601
    monkeypatch.setattr(time, "time", lambda: later)
    assert jar.header_for(URL) is None


def test_the_oldest_cookie_makes_room():
    jar = jar_with(*(f"c{number}=1" for number in range(MOST_COOKIES)))
    jar.receive(URL, ["last=1"])
    assert jar.header_for(URL).startswith("c1=1; ")
    assert jar.header_for(URL).endswith("; last=1")


@given(st.lists(st.binary(max_size=30).map(lambda raw: raw.decode("utf-8", "surrogateescape"))))
def test_any_bytes_survive_the_state_and_never_break_a_line(lines):
    jar = jar_with(*lines)
    loaded = Jar(jar.site, set())
    loaded.load(jar.dump().encode("ascii").decode())
    assert loaded.header_for(URL) == jar.header_for(URL)
    assert not set("\r\n\0") & set(jar.header_for(URL) or "")


@pytest.mark.parametrize(
    ("domain", "specified", "url"),
    [
        ("localhost.local", False, "http://localhost/"),
        ("printer.local", False, "http://printer.local/"),
        (".shop.co.uk", True, URL),
    ],
)
def test_a_jar_of_format_1_loads(domain, specified, url):
    fields = {"name": "id", "value": '"7"', "domain": domain, "domain_specified": specified}
    fields |= {"path": "/", "secure": False, "expires": None, "rest": {"HttpOnly": None}}
    jar = jar_with(url=url)
    jar.load(json.dumps([True, url, [fields]]))
    assert jar.header_for(url) == 'id="7"'
    assert jar.visible_to_scripts(url) == []
    assert jar.logged_in
