"""Forms and queries are sent as Chromium sends them. The last tests ask Chromium itself."""

import re
import shutil

import pytest

from crawler import Page

URL = "http://shop.test/form?old=1"
GO = "<form method=post action=/go"
EVERY_KIND = """<input name=a value="x y~*é"><input name=off disabled><input value=nameless>
<input type=checkbox name=c checked><input type=checkbox name=no><input type=file name=f>
<input type=radio name=r value=1 checked><input type=radio name=r value=2 checked>
<select name=s><option disabled>0<option> o  ne </select><input type=color name=k>
<select name=m multiple><option selected>1<option>2<option selected value=x>3</select>
<textarea name='t"'>\n\none\ntwo</textarea><input type=hidden name=h value="a\nb">
<fieldset disabled><legend><input name=in></legend><input name=out></fieldset>
<input type=hidden name=_charset_><input name=d dirname=d.dir><input type=range name=n>
<template><input name=tp></template><noscript><input name=ns></noscript>
<input type=reset name=rs><button type=button name=bt></button><output name=op>1</output>"""
# Each form is submitted by the button with the class "go".
FORMS = {
    "every kind": f"{GO}>{EVERY_KIND}<button class=go name=b></button><input name=z></form>",
    "multipart": f"{GO} enctype=multipart/form-data>{EVERY_KIND}<button class=go>",
    "plain text": f"{GO} enctype=text/plain>{EVERY_KIND}<button class=go>",
    "get": f"<form action='/go?x=1#y'>{EVERY_KIND}<button class=go>",
    "no action": "<base href=/b/><form method=post><button class=go>",
    "between rows": f"""<table>{GO}><input type=hidden name=t value=1><tr><td><input name=q>
        <input class=go type=submit name=go value=Go></td></tr></form><tr><td><input name=no>""",
    "closed early": f"<div>{GO}><input name=a></div><button class=go></form><input name=b>",
    "nested": f"{GO}><input name=a><form action=/no><input name=b><button class=go></form><input>",
    "by id": f"""<input name=a form=f>{GO} id=f><input name=b form=g></form>
        <button class=go form=f name=c value=1>""",
    "image": f"{GO}><input class=go type=image name=i value=v><input type=submit name=s>",
    "nameless image": f"{GO}><input class=go type=image>",
    "valueless": f"{GO}><input class=go type=submit name=s>",
    "disabled first": f"{GO}><button disabled name=a></button><button class=go type=x name=b>",
    "button's own": "<form action=/no><button name=a class=go formaction=/go formmethod=post>",
    "accept-charset": f"{GO} accept-charset='x,koi8-r utf-8'><button class=go name=я☃>",
    "bad accept-charset": f"{GO} accept-charset=x><input name=a value=é><button class=go>",
    "action's query": "<form method=post action=/go?é accept-charset=utf-8><button class=go>",
}  # fmt: skip


def legacy(markup, charset="windows-1252"):
    body = markup.encode("ascii", "xmlcharrefreplace")
    return Page.from_bytes(body, URL, headers={"Content-Type": f"text/html; charset={charset}"})


def sent(markup, values=None, **options):
    return legacy(markup).form(values, **options).encoded()[1].decode()


def test_a_form_between_table_rows_has_its_fields():
    assert sent(FORMS["between rows"], {"q": "tea"}) == "t=1&q=tea&go=Go"


def test_values_take_their_controls_places():
    markup = f"{GO}><input name=a><input name=b><input name=c><input type=checkbox name=d value=1>"
    values = {"new": 1, "d": True, "b": None, "a": ["x\ny", "é"]}
    assert sent(markup, values) == "a=x%0D%0Ay&a=%E9&c=&d=1&new=1"


@pytest.mark.parametrize(
    ("values", "click", "body"),
    [
        ({}, True, "do=save"),
        ({"do": "drop"}, True, "do=drop"),
        ({"other": True}, True, "other=1"),
        ({"do": None}, True, ""),
        ({"map.x": 3}, True, "map.x=3&map.y=0"),
        ({}, "[value=drop]", "do=drop"),
        ({}, False, ""),
        ({"__EVENTTARGET": "grid"}, True, "__EVENTTARGET=grid"),
    ],
)
def test_choosing_the_button(values, click, body):
    markup = f"""{GO}><input type=submit name=do value=save><input type=submit name=do value=drop>
    <button name=other value=1></button><input type=image name=map>"""
    assert sent(markup, values, click=click) == body


def test_a_form_is_chosen_by_its_names_or_by_a_selector():
    page = legacy(f"<form action=/search><input name=s></form>{FORMS['between rows']}")
    assert page.form().url == "http://shop.test/search"
    assert page.form({"q": 1}).url == "http://shop.test/go"
    assert page.form(select="[name=q]").url == "http://shop.test/go"
    with pytest.raises(LookupError, match="no form that matches"):
        page.form(select="#none")
    with pytest.raises(LookupError, match="no enabled submit button"):
        page.form(click="#none")


def less_boundary(body):
    boundary = re.match(rb"--\S+", body)
    return body.replace(boundary[0], b"--") if boundary else body


@pytest.fixture
async def browser(chromium):
    from playwright.async_api import async_playwright

    async with async_playwright() as playwright:
        path = shutil.which("chromium") or shutil.which("google-chrome")
        flags = ["--host-resolver-rules=MAP * ~NOTFOUND"]
        launched = await playwright.chromium.launch(executable_path=path, args=flags)
        yield await launched.new_page()


async def show(browser, page):
    await browser.unroute_all()
    await browser.route("**", lambda r: r.fulfill(body=page.body, headers=dict(page.headers)))
    await browser.goto(page.url)


async def test_chromium_sends_the_same_forms(browser):
    ours, theirs = {}, {}
    for name, markup in FORMS.items():
        page = legacy(markup)
        url, body, kind = page.form().encoded()
        ours[name] = (url, less_boundary(body), (kind or "").partition(";")[0])
        await show(browser, page)
        async with browser.expect_navigation() as navigation:
            await browser.evaluate("document.querySelector('.go').click()")
        request = (await navigation.value).request
        kind = request.headers.get("content-type", "").partition(";")[0]
        body = less_boundary(request.post_data_buffer or b"")
        theirs[name] = (request.url.partition("#")[0], body, kind)
    assert ours == theirs


async def test_chromium_sends_the_same_queries(browser):
    letters = "é€я中文お茶ｱ①ソ髙〜～¥−똠한ก☃═十ў"
    markup = "".join(f"<a href='/?q={letter}&amp;r'></a>" for letter in letters)
    for charset in "gbk gb18030 sjis euc-jp euc-kr big5 koi8-u latin1 tis-620".split():  # noqa: SIM905
        page = legacy(markup, charset)
        await show(browser, page)
        theirs = await browser.evaluate("[...document.links].map(link => link.href)")
        assert page.get_all("a::attr(href)") == theirs
