"""A page as Markdown: what is kept, and how it is written."""

import gc
import random
import re
import tracemalloc
from collections import Counter
from pathlib import Path

import pytest
from turbohtml import parse, parse_xml

from crawler import Page
from crawler.job.model import Markdown
from crawler.pages.markdown import blocks, check_drop, main_markdown, markdown

BASE = "https://tea.example/docs/page"
MENU = "<nav><a href=/>Home</a> <a href=/shop>Shop</a></nav>"
FOOTER = "<footer><p>Imprint: this site is run by a firm that has many words to say.</p></footer>"


def prose(word, sentences=6):
    return "".join(
        f"<p>{f'The {word} leaf is picked on day {n} of spring. ' * 4}</p>"
        for n in range(sentences)
    )


def links(word, count=30):
    return "<ul>" + "".join(f"<li><a href=/{n}>{word} {n}</a>" for n in range(count)) + "</ul>"


def main(html, **settings):
    return main_markdown(parse(html), BASE, Markdown(**settings))


def written(html, **settings):
    return markdown(parse(html), BASE, Markdown(**settings))


# What is kept


@pytest.mark.parametrize(
    "body",
    [
        "<p>kept</p>",
        "kept",
        f"<section><div>{prose('assam')}</div></section><section>{prose('kept', 1)}</section>",
        f"<h1>kept</h1><div><div>{prose('assam', 20)}</div></div>",
        f"<article><header><h1>kept</h1></header>{prose('assam', 20)}</article>",
        f"<div>{prose('assam', 20)}<pre>kept</pre>{prose('sencha')}</div>",
        f"<div>{prose('assam', 20)}<h2>More</h2><dl><dt>kept<dd>A term.</dl></div>",
        f"<div>{prose('assam', 20)}<table><tr><th>a<th>b<tr><td>1<td>kept</table></div>",
        f"<main>{prose('assam', 20)}<aside class=note><p>kept</p></aside>{prose('sencha')}</main>",
        f"{prose('assam')}<section id=comments><h2>Comments</h2>{prose('kept', 2)}</section>",
        f"<main>{prose('assam')}<div role=tabpanel hidden><pre>kept</pre></div></main>",
        f"<main>{prose('assam')}<blockquote><p>Drink.</p><footer>kept</footer></blockquote></main>",
        f"<h1>Index</h1>{links('kept')}",
        f"<h1>Index</h1>{prose('assam', 2)}<div class=toc>{links('kept')}</div>",
        f"<main><h1>Index</h1><nav>{links('kept')}</nav></main>",
        f"<h1>Index</h1><nav>{links('kept')}</nav>",
        f"<div class='has-sidebar menu-open'>{prose('kept')}</div>",
        f"<form>{prose('kept')}</form>",
        f"<noscript>{prose('kept')}</noscript>",
        f"<div hidden>{prose('kept')}</div>",
        "<h1>茶</h1><p>春に摘んだ葉を蒸して乾かします。kept。</p><p>湯は少し冷まします。</p>",
    ],
    ids=lambda body: re.sub(r"<p>The.*?</p>|<li>.*?(?=</ul>)", "", body)[:60],
)
def test_content_is_kept_and_the_frame_is_not(body):
    text = main(MENU + body + FOOTER)
    assert "kept" in text
    assert "Shop" not in text
    assert "Imprint" not in text


@pytest.mark.parametrize(
    "clutter",
    [
        f"<aside><h3>Popular</h3>{links('clutter')}</aside>",
        f"<div class=sidebar>{links('clutter')}</div>",
        f"<div>{links('clutter')}</div>",
        "<div class=cookie-banner><p>This clutter uses cookies.</p><button>OK</button></div>",
        "<header><a href=/><img src=clutter.png></a><h1><a href=/>clutter</a></h1></header>",
    ],
    ids=["aside", "sidebar", "bare menu", "cookies", "logo"],
)
def test_clutter_beside_an_article_is_dropped(clutter):
    text = main(f"{clutter}<div><h1>Assam</h1>{prose('assam', 20)}</div>")
    assert text.startswith("# Assam\n\nThe assam leaf")
    assert "clutter" not in text


def test_clutter_inside_an_article_is_dropped():
    share = (
        "<div class=share-buttons><a href=//a.example>Share</a> <a href=//b.example>Tweet</a></div>"
    )
    hidden = "<p style='display: none'>Thank you!</p>"
    text = main(
        f"<article>{prose('assam')}{share}{hidden}<img src=leaf.png>{prose('sencha')}</article>"
    )
    assert "Share" not in text
    assert "Thank" not in text
    assert "![](https://tea.example/docs/leaf.png)" in text


def test_a_menu_takes_its_heading_along():
    menu = f"<div id=mw-navigation><h2>Navigation menu</h2>{MENU}</div>"
    assert main(f"<main><h1>Assam</h1><p>A tea.</p></main>{menu}") == "# Assam\n\nA tea."


def test_a_table_that_lays_the_page_out_is_no_table():
    text = main(f"<table><tr><td class=menu>{links('clutter')}<td>{prose('assam', 20)}</table>")
    assert text.startswith("The assam leaf")
    assert "|" not in text


@pytest.mark.parametrize(
    ("html", "expected"),
    [
        ("", ""),
        ("<nav><a href=a>A</a></nav>", "[A](https://tea.example/docs/a)"),
        ("<img src=a.png alt=A>", "![A](https://tea.example/docs/a.png)"),
        ("<nav><a href=a>A</a><main>never closed</main>", "never closed"),
    ],
)
def test_pages_with_next_to_nothing(html, expected):
    assert main(html).endswith(expected)


def test_xml_gives_its_text():
    assert "Tea" in main_markdown(parse_xml("<feed><entry>Tea</entry></feed>"), BASE)


@pytest.mark.parametrize(
    ("folder", "frame"),
    [
        ("postgresql-doc-15", ".navheader, .navfooter"),
        ("python3.11", ".related, .sphinxsidebar, .footer, .mobile-nav"),
    ],
)
def test_real_manuals_keep_their_bodies(folder, frame):
    paths = sorted(Path("/usr/share/doc", folder, "html").rglob("*.html"))
    if not paths:
        pytest.skip(f"Debian's {folder} is not installed")
    for path in random.Random(1).sample(paths, 25):
        page = parse(path.read_bytes())
        got = Counter(re.findall(r"[^\W_]+", main_markdown(page, BASE, Markdown(links=False))))
        wanted = Counter(re.findall(r"[^\W_]+", page.remove(frame).select_one("body").to_text()))
        assert (got & wanted).total() > 0.8 * wanted.total(), path.name


# The form


@pytest.mark.parametrize(
    ("html", "expected"),
    [
        ("<h2>Tea<a class=headerlink href=#tea title=Permalink>¶</a></h2>", "## Tea"),
        ("<h2><a href=#tea>#</a> Tea</h2>", "## Tea"),
        ("<h2><a href=#tea>Tea</a><a href=#tea>\u200b</a></h2>", "## Tea"),
        ("<h2>Tea<span class=mw-editsection>[<a href=?e>bearbeiten</a>]</span></h2>", "## Tea"),
        ("<h2>Tea [<a href=?e>edit</a>]</h2>", "## Tea"),
        ("<h2>Tea <a href=?e>[edit]</a></h2>", "## Tea"),
        ("Then <a href=/e>edit</a> it", "Then [edit](https://tea.example/e) it"),
        ("<a href=a#b title=Tip>A</a>", "[A](https://tea.example/docs/a#b)"),
        ("<img src=/a alt=A title=Tip>", "![A](https://tea.example/a)"),
        ("<p>a</p><a id=b></a><p> <a name=c></a> </p><p>d", "a\n\nd"),
        ("<pre>a\n\n\n\n&lt;br&gt;</pre>", "```\na\n\n\n\n<br>\n```"),
        ("pg_stat_io _a_ <code>a\\_b</code>", "pg_stat_io \\_a\\_ `a\\_b`"),
        ("<button>Buy</button><button>Save</button>", "Buy Save"),
        ("<a href=/a><h2>A</h2>b</a>", "[A b](https://tea.example/a)"),
        ("Tea<span role=tooltip>Tip</span>", "Tea"),
        ("<p>&nbsp;</p><p>&nbsp;a&nbsp;b&emsp;c&shy;d\x1b</p>", "a b cd"),
        ("<a href='http://[x'>A</a> <a href='javascript:x()'>B</a><a href=/c></a>", "A B"),
        ("<a href=https://me:secret@a.example/>A</a>", "[A](https://a.example/)"),
        ("<a href=mailto:a@b.example>A</a>", "[A](mailto:a@b.example)"),
        ("<img src='data:image/gif;base64,AAAA'><img src=/p width=1>", ""),
        ("<img src='data:,' data-src=/a alt=A>", "![A](https://tea.example/a)"),
        ("<b>Note:</b>tea ` <code>&lt;em&gt;</code> &lt;em&gt;", "Note:tea \\` `<em>` \\<em>"),
        ("10<sup>6</sup> on the 4<sup>th</sup>, 2<sup>n+1</sup>", "10^6 on the 4th, 2^(n+1)"),
        ("2<sup>3</sup>4 and 2<sup><i>n</i></sup>", "2^(3)4 and 2^*n*"),
        ("Tea<sup><a href=/n>1</a></sup><sup>[2]</sup>", "Tea[1](https://tea.example/n)\\[2\\]"),
        ("10<sup><a name=x>6</a></sup> 2<sup><a href='javascript:x()'>8</a></sup>", "10^6 2^8"),
        ("10<sup>\n6\n</sup> m, 10<sup>6 </sup>m", "10 ^6 m, 10^6 m"),
        ("2<sup><i>n</i>+1 </sup>m", "2^(*n*+1) m"),
        ("x<sub>i</sub> 101<sub>2</sub> log<sub>2</sub>8", "x_i 101_2 log\\_(2)8"),
        ("H<sub>2</sub>O, CO<sub>2</sub> <sub>small print</sub>", "H2O, CO2 small print"),
        ("<pre>a<sub>i</sub> &lt; 2<sup>31</sup></pre>", "```\na_i < 2^31\n```"),
        ("<ruby>緑<rp>(</rp><rt>りょく</rt><rp>)</rp>茶<rt>ちゃ</rt></ruby>", "緑(りょく)茶(ちゃ)"),
        ("<math alttext='a_1 * b'><mi>a</mi></math>", "$a_1 * b$"),
        ("<math><mfrac><mn>1</mn><mn>2</mn></mfrac></math>", "1/2"),
        ("<math><msup><mn>2</mn><mrow><mi>n</mi><mo>+</mo><mn>1</mn></math>", "2^(n+1)"),
        ("<math><mn>3</mn><msqrt><mn>2</mn></msqrt></math>", "3√(2)"),
        ("<ol reversed><li value=7>a<li><li>b</ol>", "- (7) a\n- (5) b"),
        ("<ol reversed><li>a<li>b</ol>", "- (2) a\n- (1) b"),
        ("<ol><li value=4>a<li>b</ol>", "4. a\n5. b"),
        ("<ol start=x><li>a<li>b<li></ol>", "1. a\n2. b"),
        ("was<del>$10</del>8", "was ~~$10~~8"),
        ("<code>a<del>(b)</del></code> <s>c <del>d</del></s>", "`a(b)` ~~c d~~"),
        ("<s>10€</s>8€", "~~10€~~ 8€"),
        ("<del>10</del><del>9</del>, <s>gone</s>.", "~~10~~ ~~9~~, ~~gone~~."),
        ("<img src='data:,' data-lazy-src=/a alt=A>", "![A](https://tea.example/a)"),
        ("<p>a<script>b</script><select><option>c</select><svg><text>d</text></svg>", "a"),
    ],
)
def test_the_form_is_clean(html, expected):
    assert written(html) == expected


@pytest.mark.parametrize(
    ("html", "language"),
    [
        (
            "<div class='highlight-python3 notranslate'><div class=highlight><pre>{}</pre>",
            "python3",
        ),
        ("<div class='highlight-none notranslate'><div class=highlight><pre>{}</pre>", ""),
        ("<div class='highlight highlight-source-shell'><pre>{}</pre>", "shell"),
        ("<div class='mw-highlight mw-highlight-lang-c'><pre>{}</pre>", "c"),
        ("<pre><code class='hljs language-c++'>{}</code><button>Copy</button></pre>", "c++"),
        ("<pre class='brush: js'>{}</pre>", "js"),
        ("<pre data-language=Rust><span class=linenos>1</span>{}</pre>", "rust"),
        ("<pre class=programlisting>{}</pre>", ""),
        (
            "<div class=highlight-sql><table><tr><td class=linenos><pre>1\n2</pre>"
            "<td><div class=highlight><pre>{}</pre></div></table></div>",
            "sql",
        ),
    ],
)
def test_code_keeps_its_language_and_its_spaces(html, language):
    assert written(html.format("a_b\n&nbsp; *c*")) == f"```{language}\na_b\n  *c*\n```"


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        ("<tr><td><p>1</p><p>x</p><td>2|3", ["| 1 x | 2\\|3 |"]),
        ("<tr><td>1", ["| 1 |  |"]),
        ("<tr><td colspan=2>1", ["| 1 |  |"]),
        ("<tr><td rowspan=2>1<td>2<tr><td>3", ["| 1 | 2 |", "| 1 | 3 |"]),
        ("<tr><td>1<td rowspan=9>2<tr><td>3", ["| 1 | 2 |", "| 3 | 2 |"]),
        ("<tr><td rowspan=0>1<td>2<tr><td>3", ["| 1 | 2 |", "| 1 | 3 |"]),
        ("<tr><td rowspan=2>1<td rowspan=2>2<tr><tr><td>3<td>4", ["| 1 | 2 |", "| 3 | 4 |"]),
        ("<tr><td rowspan=2>1<td>2<tbody><tr><td>3<td>4", ["| 1 | 2 |", "| 3 | 4 |"]),
        ("<tr><td>1<td>2<thead><tr><th>3<th>4", ["| 1 | 2 |", "| 3 | 4 |"]),
        ("<tfoot><tr><td>3<td>4<tbody><tr><td>1<td>2", ["| 1 | 2 |", "| 3 | 4 |"]),
        ("<tr><td colspan=0 rowspan=x>1<td>2", ["| 1 | 2 |"]),
    ],
)
def test_tables_are_markdown_tables(rows, expected):
    text = written(f"<table><caption>Teas</caption><thead><tr><th>a<th>b<tbody>{rows}</table>")
    assert text.splitlines() == ["Teas", "", "| a | b |", "| --- | --- |", *expected]


def test_a_span_reaches_a_row_that_ends_short_of_it():
    text = written("<table><tr><td>1<td>2<td rowspan=2>3<tr><td>4</table>")
    assert text.splitlines()[-1] == "| 4 |  | 3 |"


def test_a_shadow_root_that_the_markup_declares_is_content():
    markup = "<div><template shadowrootmode=open>{}</template></div>"
    page = Page.from_string(
        markup.format("<p>Assam</p>" + markup.format("tea") + markup.format(""))
    )
    assert page.markdown == "Assam\n\ntea"


def test_code_in_a_table_keeps_its_lines():
    assert written("<table><tr><th>a<td><pre>1\n2</pre></table>") == "a\n\n```\n1\n2\n```"


# Settings


def test_links_can_be_left_out():
    assert (
        main("<p>See <a href=a>this</a><a href=b>that</a><img src=c alt=C>.", links=False)
        == "See this that."
    )


def test_a_job_names_what_to_drop():
    page = parse("<main><div><p>a</p><p class=x>b</p><p id=y>c</p></div></main>")
    settings = Markdown(drop=["main .x", "#y"])
    assert main_markdown(page, BASE, settings) == "a"
    assert markdown(page.select_one("div"), BASE, settings) == "a"
    assert main_markdown(page, BASE, Markdown(drop=["main"])) == ""
    assert main_markdown(page, BASE, Markdown(drop=["html"])) == ""


def test_a_bad_selector_is_named():
    with pytest.raises(ValueError, match=r'markdown.drop: .*"a\["'):
        check_drop(["p", "a["])


@pytest.mark.parametrize("selector", ["li", "td", "tr", "table", "a", "pre", "h1", "body"])
def test_any_part_of_a_page_can_be_written(selector):
    page = parse("<h1>t</h1><ul><li>t</ul><table><tr><td>t<td><a href=a>t</a></table><pre>t</pre>")
    text = markdown(page.select_one(selector), BASE, Markdown(links=False))
    assert "t" in text
    assert "<" not in text


def test_the_pages_own_tree_is_not_changed():
    page = Page.from_string(
        f"{MENU}<h1>A<a href=#a>¶</a></h1><table><tr><td>{prose('assam')}</table>"
    )
    before = page.html.html
    assert page.markdown
    assert page.get("table::markdown")
    assert page.html.html == before


# Bounds


@pytest.mark.parametrize(
    "opening",
    ["<div>", "<ul><li>", "<blockquote>", "<table><tr><td>", "<b><i>", "<sup>", "<div hidden>"],
)
def test_deep_nesting_keeps_the_text(opening):
    text = main(opening * 3000 + "deep " * 50)
    assert "deep" in text
    assert "<" not in text
    assert len(text) < 2000


def test_spans_cannot_blow_a_table_up():
    text = written("<table>" + "<tr><th colspan=999999 rowspan=999999>a<td>b" * 500)
    assert text.count("a") == 500
    assert len(text) < 10_000


def test_a_page_too_large_to_judge_loses_only_its_landmarks(monkeypatch):
    monkeypatch.setattr(blocks, "_MOST_ELEMENTS", 10)
    text = main(f"{MENU}<aside>Advert</aside>{prose('assam', 20)}")
    assert text.count("assam") == 80
    assert "Advert" not in text
    assert main(f"<p>Offer</p><main>{prose('assam', 20)}</main>") == text


def test_the_copy_is_freed_at_once():
    page = parse(prose("assam", 2000))
    main_markdown(page, BASE)
    gc.disable()
    tracemalloc.start()
    try:
        main_markdown(page, BASE)
        held, _ = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
        gc.enable()
    assert held < 400_000


def test_no_soup_of_tags_fails_or_leaks_markup():
    chance = random.Random(1)
    tags = re.findall(r"\w+", "div p a b em code pre ul li table tr td th h1 nav main sup img br")
    extras = ["", "", " href=#a", " colspan=2", " rowspan=2", " hidden", " src=a"]
    for _ in range(500):
        pieces = [
            chance.choice(
                [f"<{tag}{chance.choice(extras)}>", f"</{tag}>", "tea ", "[", "edit", "]"]
            )
            for tag in chance.choices(tags, k=40)
        ]
        html = "".join(pieces)
        assert not re.search("<(?!https)", main(html)), html
