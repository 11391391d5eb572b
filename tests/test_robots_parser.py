"""The parser and its policies. RFC 9309 first, then what Google adds, then what we add."""

import gc
import itertools
import math
import re
import subprocess
import sys
import tracemalloc

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from crawler.robots import MOST_BYTES, Policy, RobotsTxt, Rule

quick = settings(derandomize=True, max_examples=150, deadline=None, database=None)


def policy(*lines: str) -> Policy:
    return RobotsTxt.parse("\n".join(["User-agent: *", *lines])).policy_for("Bot")


@pytest.mark.parametrize(
    ("pattern", "matched", "missed"),
    [
        ("/shop", ["/shop", "/shopping", "/shop/a?b"], ["/Shop", "/sho", "/a/shop"]),
        ("/shop/", ["/shop/", "/shop/a"], ["/shop"]),
        (
            "/*.pdf$",
            ["/a.pdf", "/a.pdf/b.pdf", "/a.pdf#page=2"],
            ["/a.pdf?x", "/a.pdfs", "/a.pdf$"],
        ),
        ("/$", ["/", "https://example.com", "https://example.com#top"], ["/a", "/?"]),
        ("/?", ["/?", "https://example.com?a"], ["/"]),
        ("*.gif", ["/a.gif"], ["/gif"]),
        ("/a*a*a", ["/aaa", "/a-a-a-"], ["/aa"]),
        ("/a**b*$", ["/ab", "/a-b-"], ["/a"]),
        ("/a$b", ["/a$b", "/a%24b"], ["/a", "/ab"]),
        ("/a%2ab", ["/a*b", "/a%2Ab"], ["/a-b"]),
        ("/%7eme", ["/~me", "/%7Eme"], ["/me"]),
        ("/thé vert", ["/th%C3%A9%20vert", "/th%c3%A9 vert", "/thé vert"], ["/th%E9%20vert"]),
        ("/a%2fb", ["/a%2Fb"], ["/a/b"]),
        ("/*?q='{", ["/?q=%27{", "/?q='%7B"], ["/?q="]),
        ("shop", [], ["/shop"]),
        ("", [], ["/"]),
        (
            "/",
            ["/robots.txt.bak", "/a/robots.txt"],
            ["/robots.txt", "https://example.com/robots.txt"],
        ),
    ],
)
def test_matching(pattern, matched, missed):
    rules = policy(f"Disallow: {pattern}")
    assert [url for url in matched + missed if not rules.allows(url)] == matched


@pytest.mark.parametrize(
    ("allow", "disallow", "allowed"),
    [
        ("/a", "/ab", False),
        ("/ab", "/a", True),
        ("/ab", "/ab", True),
        ("/*c", "/ab", True),
        ("/ab", "/a**", False),
    ],
)
def test_the_longest_pattern_wins_and_allow_wins_a_tie(allow, disallow, allowed):
    for lines in itertools.permutations([f"Allow: {allow}", f"Disallow: {disallow}"]):
        assert policy(*lines).allows("/abc") is allowed


GROUPS = """Disallow: /orphan
User-agent: *
Disallow: /all
User-agent: One/1.0

Sitemap: https://example.com/Map.xml # the map
User-agent: R2D2 the droid
Disallow: /shared
User-agent: ???
Disallow: /nobody
User-agent: ONE
Disallow: /merged
User-agent: Free
Disallow:
"""


@pytest.mark.parametrize(
    ("tokens", "closed"),
    [
        (["one"], ["/shared", "/merged"]),
        (["R2D2"], ["/shared"]),
        (["R"], ["/all"]),
        (["OneMore"], ["/all"]),
        (["Free"], []),
        ([""], ["/all"]),
        (["One-Image", "Free", "One"], []),
        (["R2D2", "One"], ["/shared"]),
    ],
)
def test_groups(tokens, closed):
    rules = RobotsTxt.parse(GROUPS).policy_for(*tokens)
    assert [
        path
        for path in ("/orphan", "/all", "/shared", "/nobody", "/merged")
        if not rules.allows(path)
    ] == closed


def test_sitemaps_are_as_written_and_policies_are_cached():
    robots = RobotsTxt.parse(GROUPS)
    assert robots.sitemaps == ["https://example.com/Map.xml"]
    policy = robots.policy_for("a", "One")
    assert robots.policy_for("a", "One") is policy
    assert robots.policy_for("a") is not policy


@pytest.mark.parametrize(
    "body",
    [
        b"User-agent: *\rDisallow: /a:b\r",
        b"\xef\xbb\xbfUser-agent: *\r\nDisallow: /a:b",
        b"\xef\xbbUser-agent: *\nDisallow: /a:b",
        b" USER AGENT\t: * # all\n\tdissalow :/a:b#c",
        b"useragent *\nDisallow /a:b",
        b"User-agents: *\n\xff\x00 junk\nDisallowed: /a:b",
    ],
)
def test_untidy_files_that_google_accepts(body):
    assert [RobotsTxt.parse(body).policy_for("Bot").allows(path) for path in ("/a:b", "/a")] == [
        False,
        True,
    ]


def test_bytes_that_are_not_utf_8_match_their_escapes():
    assert (
        not RobotsTxt.parse(b"User-agent: *\nDisallow: /th\xe9").policy_for("Bot").allows("/th%E9")
    )


@pytest.mark.parametrize(("over", "counts"), [(0, True), (1, False)])
def test_a_line_that_the_size_limit_cuts_is_dropped(over, counts):
    body = (
        b"User-agent: *\n#".ljust(MOST_BYTES + over - 14, b"#")
        + b"\nDisallow: /ab"
        + b"\nDisallow: /c\n"
    )
    rules = RobotsTxt.parse(body).policy_for("Bot")
    assert [rules.allows(path) for path in ("/ab", "/a", "/c")] == [not counts, True, True]


@pytest.mark.parametrize(
    ("lines", "delay"),
    [
        ([], 0),
        (["Crawl-delay: .5"], 0.5),
        (["Crawl-delay: 1,5"], 1.5),
        (["Crawl-delay: 10 seconds", "Crawl-delay: 3"], 10),
        (["Crawl-delay: 500ms"], 0.5),
        (["Crawl-delay: 2", "Request-rate: 10/1m 0600-0845"], 6),
        (["Crawl-delay: 9", "Request-rate: 1/5"], 9),
        (["Crawl-delay: nan", "Crawl-delay: -4", "Request-rate: 0/5", "Request-rate: inf/inf"], 0),
        (["Crawl-delay: 1e9"], 1e9),
        (["Crawl-delay: " + "9" * 5000], math.inf),
    ],
)
def test_delay(lines, delay):
    assert policy(*lines).delay == delay


def test_a_delay_binds_the_agents_above_it():
    robots = RobotsTxt.parse(
        "Crawl-delay: 99\nUser-agent: a\nCrawl-delay: 9\nUser-agent: b\nCrawl-delay: 2\nAllow: /"
    )
    assert [robots.policy_for(token).delay for token in "abc"] == [9, 2, 0]


def test_usage_follows_the_longest_path_for_each_purpose():
    rules = policy(
        "Content-Signal: search=yes, ai-train=no",
        "Content-Usage: /open/ train-ai=y",
        "Content-Usage: /*.jpg$ search=y",
        "Content-Signal: /*.jpg$ search=no",
    )
    assert rules.usage("/") == {"search": True, "ai-train": False}
    assert rules.usage("/open/a.jpg") == {"search": False, "ai-train": True}
    assert policy().usage("/") == {}
    assert RobotsTxt.parse("Content-Signal: ai-train=no").policy_for("Bot").usage("/") == {
        "ai-train": False
    }


def test_explanations():
    rules = policy("Disallow: /", "Allow: /a", "Disallow: /a/*.é", "Disallow: /")
    why = rules.explain("/a/b.é")
    assert not why.allowed
    assert why.group == "*"
    assert why.group_lines == (1,)
    assert why.rule == Rule(4, False, "/a/*.é")
    assert [rule.line for rule in why.beaten] == [3, 2, 5]
    assert str(why) == (
        "disallowed: line 4 (Disallow: /a/*.é) in the group for * "
        "beats line 3 (Allow: /a) and 2 other rules"
    )
    assert str(rules.refusal("/b")) == "Disallow: /"
    assert rules.refusal("/a") is None
    assert str(rules.explain("/robots.txt")) == "allowed: robots.txt itself is always allowed"
    assert str(policy().explain("/")) == "allowed: no rule for * matches"
    assert str(RobotsTxt.parse("").policy_for("Bot").explain("/")) == "allowed: no group applies"
    assert str(policy("Disallow: /\x1b[2J").refusal("/%1B[2J")) == r"Disallow: /\x1b[2J"


def test_a_full_file_of_wildcards_gets_exact_verdicts():
    rules = policy(*(f"Disallow: /*a{number}*b" for number in range(24_000)))
    assert rules.allows("/" + "a" * 2000)
    assert rules.allows("/b" + "a" * 2000 + "777")
    assert rules.refusal("/" + "a" * 2000 + "777-b") == Rule(779, False, "/*a777*b")


def test_a_path_built_to_beat_the_index_is_refused_and_says_so():
    rules = policy(
        *(f"Disallow: /*{'*'.join(letters)}*!" for letters in itertools.permutations("abcdefg"))
    )
    path = "/!" + "abcdefg" * 280
    assert not rules.allows(path)
    assert "is taken to match" in str(rules.explain(path))
    assert rules.allows(path.replace("!", ""))


@pytest.mark.parametrize("rule", ["/shop/item-{}/", "/*/item-{}/*.pdf$"])
def test_size_is_near_the_memory_held_and_other_groups_are_let_go(rule):
    rules = [f"Disallow: {rule.format(number)}\n" for number in range(12_000)]
    body = "".join(["User-agent: Bot\n", *rules[:2000], "User-agent: *\n", *rules])
    gc.collect()
    tracemalloc.start()
    try:
        kept = RobotsTxt.parse(body).policy_for("Bot")
        gc.collect()
        held, _ = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert held / 2 < kept.size < held * 2


def test_300_rules_weigh_under_20_kb():
    rules = [f"Disallow: /shut{n}/{'' if n % 3 else '*.php$'}" for n in range(300)]
    gc.collect()
    tracemalloc.start()
    try:
        kept = policy(*rules)
        gc.collect()
        held, _ = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert held < 20_000
    assert kept.size == pytest.approx(held, rel=0.1)


def test_nothing_heavy_is_imported():
    heavy = {"aiohttp", "asyncio", "msgspec", "rich"}
    code = f"import sys, crawler.robots; print({heavy} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


patterns = st.builds(
    "{}{}{}".format, st.sampled_from("/*"), st.text("ab/*", max_size=8), st.sampled_from(["", "$"])
)


@quick
@given(
    st.lists(st.tuples(st.booleans(), patterns), max_size=12),
    st.text("ab/", max_size=10),
    st.booleans(),
)
def test_verdicts_agree_with_regular_expressions(rules, tail, indexed):
    path = f"/{tail}"
    matching = [
        (len(text), allow) for allow, text in rules if re.match(text.replace("*", ".*"), path)
    ]
    filler = ["Disallow: /*" + "z" * 16_000] * indexed
    ours = policy(
        *(f"{'Allow' if allow else 'Disallow'}: {text}" for allow, text in rules), *filler
    )
    why = ours.explain(path)
    assert ours.allows(path) == why.allowed == max(matching, default=(0, True))[1]
    assert ours.refusal(path) == (None if why.allowed else why.rule)
    assert len(why.beaten) + bool(why.rule) == len(matching)


@quick
@given(st.binary(), st.text(st.characters()))
def test_any_rule_and_any_url_get_a_printable_explanation(value, url):
    rules = RobotsTxt.parse(b"User-agent: *\nDisallow: *" + value).policy_for("Bot")
    assert str(rules.explain(url)).isprintable()
    assert rules.explain(url).allowed == rules.allows(url)
