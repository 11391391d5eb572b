import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from crawler.robots import RobotsTxt
from crawler.robots.lint import lint
from crawler.robots.lint.findings import CATALOGUE

ALL = "User-agent: *\n"
# A file, and its one finding: the code, the line, and words from what it says.
CASES = [
    (
        ALL + "Disallow: /a\nUser-agent: Foo\nDisallow: /b",
        "inherits-nothing",
        3,
        "line 2 (Disallow: /a)",
    ),
    (ALL + "Disallow: /a\nUser-agent: Foo\nAllow: /", "inherits-nothing", 3, "Foo may fetch"),
    ("User-agent: a\n\nUser-agent: b\nDisallow: /", "shared-group", 3, "a blank line"),
    (
        "User-agent: a\nCrawl-delay: 1\nUser-agent: b\nDisallow: /",
        "shared-group",
        3,
        "a Crawl-delay line",
    ),
    (
        "User-agent: a\nSitemap: https://a.example/s\nUser-agent: b",
        "shared-group",
        3,
        "a Sitemap line",
    ),
    ("User-agent: a\nDisallow: /a\nUser-agent: A\nDisallow: /b", "merged-groups", 3, "at line 1"),
    ("Disallow: /a\n" + ALL, "outside-group", 1, "no crawler"),
    ("User-agent: Mozilla/5.0 (compatible; Foo/2.1)", "header-as-token", 1, "such as Foo"),
    ("User-agent: Foo, Bar", "invalid-token", 1, "only Foo"),
    ("User-agent: *bot", "invalid-token", 1, "no crawler"),
    (ALL + "Disallow: admin/", "no-leading-slash", 2, "Disallow: /admin/"),
    (ALL + "Disallow: ?sid=", "no-leading-slash", 2, "Disallow: /*?sid="),
    (ALL + "Disallow: https://example.com/a", "full-url", 2, "Disallow: /a"),
    (ALL + "Disallow: https://cdn.example/*", "whole-site", 2, "Remove the line"),
    (ALL + "Disallow: www.shop.tea", "whole-site", 2, "Remove the line"),
    (ALL + "Disallow: //cdn.example/", "whole-site", 2, "Remove the line"),
    (ALL + "Disallow: /http://", "whole-site", 2, "Remove the line"),
    (ALL + "Allow: https://shop.example/", "full-url", 2, "Write Allow: /"),
    (ALL + "Disallow:\n/admin/ # staff", "no-field", 3, "as in Disallow: /admin/"),
    (ALL + "// staff", "unknown-field", 2, "start it with #"),
    (ALL + r"Disallow: /*\.pdf$", "regex", 2, r"so \. matches only"),
    (ALL + "Disallow: /page/[0-9]+", "regex", 2, "so [0-9] matches only"),
    (ALL + "Disallow: /*.(pdf|doc)$", "regex", 2, "so (pdf|doc) matches only"),
    (ALL + "Disallow: /a?b=1&amp;c=2", "html-escape", 2, "Disallow: /a?b=1&c=2"),
    (ALL + 'Disallow: "/a" "/b"', "several-paths", 2, "line of its own"),
    (ALL + "Disallow: .pdf, .doc", "several-paths", 2, "line of its own"),
    (ALL + "Disallow: *.pdf,*.doc", "several-paths", 2, "line of its own"),
    (ALL + "Disallow: /a\x1a", "invisible", 2, "U+001A control code"),
    ("User-agent: Googlebot/Bingbot", "invalid-token", 1, "only Googlebot"),
    (ALL + "Disallow: //shop.example/a", "no-scheme", 2, "Disallow: /a"),
    (ALL + "Disallow: //host/a", "double-slash", 2, "/host/a or, if host is the site's name"),
    (ALL + "Disallow: /a\xa0", "invisible", 2, "U+00A0 no-break space"),
    ("Sitemap: https://a.example/s\u200b", "invisible", 1, "U+200B"),
    (ALL + "Disallow: /#top", "fragment", 2, "read as Disallow: /"),
    (ALL + "Disallow: a/, b/", "several-paths", 2, "line of its own"),
    (ALL + "Disallow: /a/ /b/", "several-paths", 2, "line of its own"),
    (ALL + "Disallow: /a,/b", "several-paths", 2, "line of its own"),
    ("User-agent: * Disallow: /", "several-directives", 1, "Disallow is on the same line"),
    (ALL + "Disallow: /aDisallow: /b", "several-directives", 2, "Disallow is on the same line"),
    (ALL + "Allow: /a/\nDisallow: /a/*$", "never-decides", 2, "Line 3 is longer"),
    (ALL + "Disallow: /robots.txt", "never-decides", 2, "always allowed"),
    (ALL + "Disallow: /~a\nDisallow: /%7Ea", "redundant", 3, "Line 2"),
    (ALL + "Disallow: /a\nAllow: /a", "tie", 2, "line 3 (Allow: /a)"),
    (ALL + "Disallow: /a*", "final-star", 2, "Write Disallow: /a"),
    (ALL + "Disallow: /a$/b", "inner-dollar", 2, "dollar sign"),
    (ALL + "Disalow: /a", "misspelt-field", 2, "Write Disallow"),
    (ALL + "Disallow /a", "missing-colon", 2, "Disallow: /a"),
    (ALL + "Dsiallow: /a", "unreadable-field", 2, "not read as Disallow"),
    (ALL + "Colour\x1b: red", "unknown-field", 2, r"Colour\x1b"),
    (ALL + "Host: example.com", "other-field", 2, "ignores"),
    (ALL + "Noindex: /a", "noindex", 2, "X-Robots-Tag"),
    (ALL + "Crawl-delay: soon", "bad-value", 2, "2.5"),
    (ALL + "Content-Signal: training=never", "bad-value", 2, "ai-train=no"),
    ("Sitemap: /map.xml", "relative-sitemap", 1, "full URL"),
    ("\n<!DOCTYPE html>\n<p>Not found\n<p>Sorry", "html", 2, "HTML"),
    ((ALL + "Disallow: /").encode("utf-16"), "utf-16", 1, "UTF-8"),
    ((ALL + "Disallow: /").encode("utf-16-le"), "utf-16", 1, "UTF-8"),
    ((ALL + "Disallow: /thé").encode("latin-1"), "not-utf-8", 2, "UTF-8"),
    (ALL + ("#" * 999 + "\n") * 600, "too-large", 513, "ignored"),
]


def found(body, url=None):
    findings = lint(body.encode() if isinstance(body, str) else body, url)
    return [each for each in findings if each.code != "needs-rfc-9309"]


@pytest.mark.parametrize(("body", "code", "line", "words"), CASES, ids=[case[1] for case in CASES])
def test_each_mistake(body, code, line, words):
    [finding] = found(body)
    assert finding.code == code
    assert finding.line == line
    assert words in f"{finding.problem} {finding.effect} {finding.fix}"


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ("shop.example/admin/", "/admin/"),
        ("shop.tea/admin/", "/admin/"),
        ("www.shop.tea?x=1", "/?x=1"),
        ("https://shop.example*.pdf", "/*.pdf"),
        ("https://shop.*/a", "/a"),
        ("https:/shop.example/a", "/a"),
        ("http//shop.example/a", "/a"),
        (": /admin", "/admin"),
        (".torrent", "/*.torrent$"),
        (".html", "/*.html$"),
        (".aws", "/.aws"),
        ("/admin/\u3164", "/admin/"),
        ("می\u200cخواهم", "/می%E2%80%8Cخواهم"),
        ("localhost:8000/admin", "/admin"),
        ("shop.example?x=1", "/?x=1"),
        ("https://shop.example?x=1", "/?x=1"),
        ("https://shop.example$", "/$"),
        ("HTTP://*.shop.example:81/a*", "/a"),
        ("//shop.example/admin/", "/admin/"),
        ("//shop.example?x=1", "/?x=1"),
        ("index.php/admin", "/index.php/admin"),
        ("index.php?x=1", "/index.php?x=1"),
        ("backup.zip", "/backup.zip"),
        ("sid=", "/*sid="),
        ("///shop.example/a", "/a"),
        ("v1.2/", "/v1.2/"),
        (".pdf", "/*.pdf$"),
        (".pdf$", "/*.pdf$"),
        (".tar.gz", "/*.tar.gz$"),
        (".php?id=", "/*.php?id="),
        (r".*\.pdf$", "*.pdf$"),
        (".git/", "/.git/"),
        (".env", "/.env"),
        ("./admin/", "/admin/"),
        ('"/admin/"', "/admin/"),
        ("\\admin\\", "/admin/"),
        ("/admin/\u200b", "/admin/"),
        ("/admin/ \u3000", "/admin/"),
        ("\xa0/admin/", "/admin/"),
        ("shop.example/admin/\ufeff", "/admin/"),
        ("\xa0", ""),
        ("a" * 200, "/" + "a" * 200),
    ],
)
def test_a_fix_gives_the_path_that_was_meant(written, meant):
    [finding] = found(f"{ALL}Disallow: {written}")
    assert finding.fix == f"Write Disallow: {meant}".strip()
    assert found(f"{ALL}Disallow: {meant}") == []


def test_a_no_break_space_is_found_in_latin_1_too():
    assert found(ALL.encode() + b"Disallow: /a\xa0")[0].fix == "Write Disallow: /a"


def test_a_groups_missing_rules_come_all_at_once():
    general = "Disallow: /a\nDisallow: /b/\nAllow: /b/open\nAllow: /free\nDisallow: /*.pdf$\n"
    body = f"{ALL}{general}User-agent: Foo\nDisallow: /a\n"
    [finding] = found(body)
    assert finding.missing == ("Disallow: /b/", "Allow: /b/open", "Disallow: /*.pdf$")
    assert "line 6 (Disallow: /*.pdf$)" in finding.problem
    assert found(body + "\n".join(finding.missing)) == []


def test_missing_rules_mean_the_same_when_they_are_copied():
    body = ALL.encode() + b"Disallow: /th\xe9\nDisallow: /a\xe2\x80\x8cb\nUser-agent: Foo\n"
    missing = found(body)[-1].missing
    assert missing == ("Disallow: /th%E9", "Disallow: /a%E2%80%8Cb")
    assert [each.code for each in found(body + "\n".join(missing).encode())] == ["not-utf-8"]


def test_every_code_has_a_test():
    assert set(CATALOGUE) - {case[1] for case in CASES} == {"not-at-root", "needs-rfc-9309"}


def test_a_file_away_from_the_root():
    assert found("", "https://example.com/robots.txt") == []
    assert (
        found("", "https://example.com/a/robots.txt")[0].fix
        == "Serve it as https://example.com/robots.txt."
    )


def test_newer_syntax_earns_one_note():
    [note] = lint(b"User-agent: *\nDisallow: /a\nAllow: /a/b\nDisallow: /*.gif$")
    assert note.level == "note"
    assert note.line == 3
    assert note.problem == "The file uses Allow and * and $, first on this line."


@pytest.mark.parametrize(
    "body",
    [
        "",
        "\ufeffuser-agent: a/1.0\r\n# and\r\nUSER-AGENT : b\r\nDisallow:\r\nCrawl-delay: 0",
        ALL + "Disallow: /\nUser-agent: Friend\nDisallow:",
        ALL + "Disallow: /a\nUser-agent: Foe\nDisallow: /",
        ALL + "Disallow: /a\nUser-agent: Friend\nAllow: /a",
        ALL + "Disallow: /a\nDisallow: /a/b\nAllow: /a/b/c",
        ALL + "Disallow: /my file\nDisallow: /wiki/Sitemap:All\nDisallow: /shop.example/",
        ALL + "Disallow: /*.*.js\nDisallow: /*?f[0]=a|b\nDisallow: /(S(*))\nDisallow: /a,1.html",
        ALL + "Disallow: //\nDisallow: /*//\nDisallow: /a # why\nDisallow: /b# why",
        ALL + "Disallow: /می\u200cخواهم\nDisallow: /*?to=https://a.example/",
    ],
)
def test_sound_files_are_left_alone(body):
    assert found(body) == []


def test_a_repeated_mistake_is_folded():
    findings = found(ALL + "".join(f"Disallow: page{number}\n" for number in range(100)))
    assert [(each.line, each.also) for each in findings] == [
        (2, ()),
        (3, ()),
        (4, tuple(range(5, 102))),
    ]


@settings(derandomize=True, deadline=None, database=None)
@given(
    st.lists(
        st.builds(
            "{}: /{}".format, st.sampled_from(["Allow", "Disallow"]), st.text("ab*$", max_size=3)
        )
    ),
    st.lists(st.text("ab$", max_size=4), min_size=8),
)
def test_a_rule_said_never_to_decide_never_does(rules, tails):
    body = ALL + "\n".join(rules)
    dead = [each for each in found(body) if each.code in ("tie", "redundant", "never-decides")]
    policy = RobotsTxt.parse(body).policy_for("Bot")
    deciding = {rule.line for tail in tails if (rule := policy.explain(f"/{tail}").rule)}
    assert not deciding & {line for each in dead for line in (each.line, *each.also)}


PIECES = [*"/*$.:=,; \t\\?#a\x00\xa0\u200c\u200b\u3164\udce9", "http://", "a.com", "&amp;", ".pdf"]


@settings(derandomize=True, deadline=None, database=None, max_examples=300)
@given(st.sampled_from(["Disallow: ", "Sitemap: ", ""]), st.lists(st.sampled_from(PIECES)))
def test_any_line_gets_findings_that_can_be_shown(field, pieces):
    body = (ALL + field + "".join(pieces)).encode(errors="surrogateescape")
    assert all((each.problem + each.effect + each.fix).isprintable() for each in lint(body))
