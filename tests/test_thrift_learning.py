"""The learning by itself, on generated sites: no real page is lost, and every site ends."""

import pytest
import thrift_sites
from thrift_sites import SITES, name
from thrift_world import World

from crawler.model.queued import QueuedUrl
from crawler.pages.fingerprint import own_lines
from crawler.thrift import findings
from crawler.thrift.learning import Learned
from crawler.thrift.scores import Finding
from crawler.thrift.shapes import Vocabulary

from web import html

LONG_AGO = "Mon, 05 Jan 2015 10:00:00 GMT"


@pytest.mark.parametrize("site", SITES)
def test_a_site_ends_with_every_real_page(site):
    answer, real, most = SITES[site]
    world = World(answer, lag=3).crawl()
    assert real - set(world.requests) == set()
    assert len(world.requests) <= most


@pytest.mark.parametrize(
    "site", ["calendar_with_dates", "behind_600_pages_that_list_known_items", "one_figure"]
)
def test_restarts_change_little(site):
    answer, real, most = SITES[site]
    world = World(answer, restart_every=310).crawl()
    assert real - set(world.requests) == set()
    assert len(world.requests) <= most


def test_sessions_of_an_unknown_name_hide_no_page():
    world = World(thrift_sites.unknown_sessions).crawl()
    assert len({path.partition("?")[0] for path in world.requests}) == 201
    assert len(world.requests) < 500


def test_what_pays_goes_first():
    answer, real, _ = SITES["wiki_with_actions_in_the_path"]
    world = World(answer, settings={"scope": {"exhaustive": True}}).crawl()
    assert len(world.requests) == 1001
    assert real <= set(world.requests[:210])


def readings_until(last):
    """Pages that differ in a figure, and after the last one, placeholders without end."""

    def answer(path):
        number = int(path[1:] or 0)
        said = f"<p>{name(number)}</p>" if number <= last else "<p>Nothing here.</p>"
        return thrift_sites.view(f"Page {number}", said, [f"/{3 * number + n}" for n in (1, 2, 3)])

    return answer


def test_a_broad_crawl_seldom_reads_a_pattern_that_always_pays(monkeypatch):
    monkeypatch.setattr(findings, "BROAD", 1)
    read = []
    monkeypatch.setattr(findings, "own_lines", lambda page: read.append(page) or own_lines(page))
    world = World(readings_until(10**9), most=500).crawl()
    assert len(world.requests) == 500
    assert len(read) < 20


@pytest.mark.parametrize(("broad", "most"), [(findings.BROAD, 400), (1, 800)])
def test_a_pattern_that_stops_paying_is_found_out(monkeypatch, broad, most):
    monkeypatch.setattr(findings, "BROAD", broad)
    world = World(readings_until(70)).crawl()
    assert {f"/{number}" for number in range(1, 71)} <= set(world.requests)
    assert len(world.requests) < most


@pytest.mark.parametrize("etag", ['"5f3a1c2b-{size:x}"', 'W/"{size:x}-5acd1e2f3a4b5-gzip"'])
def test_a_long_chain_of_files_is_followed_to_its_end(etag):
    def answer(path):
        number = int(path[1:] or 0)
        markup = f"<p>Step {number}.</p><a href=/{min(number + 1, 599)}>next</a>"
        validators = {"ETag": etag.format(size=len(markup)), "Last-Modified": LONG_AGO}
        return html(markup, **validators)

    assert len(World(answer).crawl().requests) == 600


def test_a_reason_names_the_pattern_and_the_evidence():
    world = World(thrift_sites.calendar_with_dates).crawl()
    reason = next(row.reason for row in world.passed_over if "/month/" in row.queued.url)
    assert reason.startswith("/month/{n}: 150 in a row of this pattern brought nothing new")


def shapes_after(targets):
    vocabulary = Vocabulary()
    for target in targets:
        vocabulary.shape(target, counting=True)
    return {vocabulary.shape(target).name for target in targets}


@pytest.mark.parametrize(
    ("forms", "patterns"),
    [
        (["/tea/{word}.html"], {"/tea/*.html"}),
        (["/{word}/edit", "/{word}/history"], {"/*/edit", "/*/history"}),
        (["/day/2020-01-{n}", "/event/{n}"], {"/day/{n}", "/event/{n}"}),
        (["/w/Talk:{word}", "/w/{word}"], {"/w/Talk:*", "/w/*"}),
        (["/?id={word}&do=edit", "/?do=show&id={word}"], {"/?do=edit&id=*", "/?do=show&id=*"}),
    ],
)
def test_words_that_recur_become_part_of_a_pattern(forms, patterns):
    targets = [form.format(word=name(n), n=n) for n in range(60) for form in forms]
    assert shapes_after(targets) == patterns


def test_what_is_learned_is_bounded():
    learned = Learned()
    for n in range(6000):
        url = f"http://site.example/{name(n // 15)}/{name(n)}?{name(n // 3)}=x"
        queued = QueuedUrl(1, n, url, 1, "http://site.example/")
        learned.note(queued, learned.place(queued, counting=True), Finding.COPY, [])
    assert len(learned.dump()) < 100_000
    assert Learned.load(learned.dump()) == learned
