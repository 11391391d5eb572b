"""TDM reservations: the file, the header and the meta tag."""

import json

import pytest
from multidict import CIMultiDict

from crawler.errors import Walled
from crawler.robots import RobotsTxt, page_usage, tdm
from crawler.robots.reading import Reading
from crawler.robots.signals import refuses

from commands import run
from web import answer, page


def file_of(*rules):
    return json.dumps([{"location": at, "tdm-reservation": value} for at, value in rules]).encode()


def refused(body=b"", path="/a", headers=(), tags=(), robots=""):
    policy = RobotsTxt.parse(robots).policy_for("Bot").with_tdm(body)
    fields = CIMultiDict(("TDM-Reservation", value) for value in headers)
    metas = [("viewport", "1"), *(("TDM-Reservation", value) for value in tags)]
    return refuses(page_usage(policy, f"https://example.com{path}", fields, metas), "ai-train")


@pytest.mark.parametrize(
    ("rules", "path", "expected"),
    [
        ([("/", 1)], "/a", True),
        ([("/b", 1)], "/a", False),
        ([("/A", 1)], "/a", False),
        ([("/", 1), ("/open/", 0)], "/open/a", True),
        ([("/open/", 0), ("/", 1)], "/open/a", False),
        ([("/open/", 0), ("/", 1)], "/a", True),
        ([("/a", 1), ("/a", 0)], "/a", True),
        ([("/*.pdf$", 0), ("/", 1)], "/a.pdf", False),
        ([("/*.pdf$", 0), ("/", 1)], "/a.pdf?x", True),
        ([("/", 0), ("/*.pdf$", 1)], "/a.pdf", False),
        ([("/thé/%24", 1)], "/th%C3%A9/$", True),
        ([("/", "1")], "/a", True),
        ([("/", 2)], "/a", False),
        ([(None, 0), (7, 0), ("/", 1)], "/a", True),
    ],
)
def test_the_files_first_match_decides(rules, path, expected):
    assert refused(file_of(*rules), path) is expected


@pytest.mark.parametrize(
    "body", [b"", b"<html>", b"\xff\xfe\xff", b"7", b"[[], null, {}]", b"[" * 100_000]
)
def test_what_is_no_such_file_reserves_nothing(body):
    assert not refused(body)


@pytest.mark.parametrize("body", [b"\xef\xbb\xbf" + file_of(("/", 1)), file_of(("/", 1))[1:-1]])
def test_a_byte_order_mark_or_missing_brackets_do_not_hide_a_reservation(body):
    assert refused(body)


@pytest.mark.parametrize(
    ("in_file", "headers", "tags", "expected"),
    [
        (0, ["1"], [], True),
        (1, ["0"], [], False),
        (1, ["0"], [" 1 "], True),
        (1, ["1"], ["0"], False),
        (1, ["yes"], [""], True),
        (0, ["1"], ["maybe"], True),
        (0, ["0", "1"], [], True),
        (0, ["1, 1"], [], True),
    ],
)
def test_the_tag_overrides_the_header_and_that_the_file(in_file, headers, tags, expected):
    assert refused(file_of(("/", in_file)), headers=headers, tags=tags) is expected


def test_a_no_wins_between_a_reservation_and_other_signals():
    assert refused(headers=["1"], robots="Content-Signal: ai-train=yes")
    assert refused(headers=["0"], robots="Content-Usage: bots=n")


def test_a_reservation_refuses_only_training_and_needs_no_policy():
    usage = page_usage(None, "https://example.com/", CIMultiDict({"tdm-reservation": "1"}), [])
    assert usage == {"ai-train": False}


def test_a_shared_policy_does_not_learn_one_sites_file():
    shared = RobotsTxt.parse("User-agent: *\nDisallow: /shut").policy_for("Bot")
    own = shared.with_tdm(file_of(("/", 1)))
    assert not own.allows("/shut")
    assert own.size > shared.size
    assert page_usage(shared, "/a", CIMultiDict(), []) == {}


@pytest.mark.parametrize("status", [None, 200, 403])
def test_a_robots_txt_that_a_wall_answered_is_unreadable(status):
    reading = Reading(("https://example.com/robots.txt",), status, error=str(Walled("Anubis")))
    assert not reading.known
    assert "could not be read (bot wall: Anubis)" in reading.meaning


@pytest.mark.parametrize(("purpose", "asked", "withheld"), [("ai-train", 1, 1), ("search", 0, 0)])
async def test_only_a_job_that_trains_asks_for_the_file(serve, purpose, asked, withheld):
    rules = json.dumps([{"location": "/shut", "tdm-reservation": 1}])
    site = serve({"/": page("/open", "/shut"), "/.well-known/tdmrep.json": answer(rules)})
    summary = await run(site.url(), purpose=purpose)
    assert [hit.path for hit in site.hits].count("/.well-known/tdmrep.json") == asked
    assert sum(summary.fates.get("withheld", {}).values()) == withheld


async def test_pages_wait_for_a_file_that_is_out_of_reach(serve, state):
    site = serve({"/": page("/open", "/shut"), tdm.PATH: answer(status=503)})
    summary = await run(site.url(), purpose="ai-train", **state)
    assert not summary.complete
    assert summary.fates == {"queued": {"": 1}}
    assert "tdmrep.json could not be read (HTTP 503)" in str(summary)

    site.routes[tdm.PATH] = answer(file_of(("/shut", 1)))
    summary = await run(site.url(), purpose="ai-train", **state)
    assert summary.fates == {"done": {"": 2}, "withheld": {"purpose refused": 1}}


@pytest.mark.parametrize(
    "routes",
    [
        {"/robots.txt": answer("User-agent: *\nDisallow: /*.json")},
        {tdm.PATH: answer(status=403, cf_mitigated="challenge")},
        {tdm.PATH: answer(status=500)},
    ],
)
async def test_a_file_that_is_closed_to_the_crawler_is_named(serve, routes):
    summary = await run(serve(routes).url(), purpose="ai-train")
    assert summary.pages == 1
    assert "the tdmrep.json of 1 site is forbidden, walled or broken" in summary.notes[0]
