"""Nightly updates of a changing site, on a fake clock."""

import asyncio
from collections import Counter
from functools import partial

import pytest

from crawler import Crawler

from changing import ALWAYS_NOW, DAY, FROZEN, HOME, HONEST, Follower, xml
from simulation import Process, Reply, links


@pytest.fixture
def follow(monkeypatch, tmp_path):
    """Makes a job that has crawled its site once."""
    followers = []

    def make(pages, sitemap=None, **settings):
        settings = {"state": tmp_path / "state", "per_host": 8, "retries": 0, **settings}
        followers.append(Follower(monkeypatch, pages, sitemap, **settings))
        followers[-1].first = followers[-1].run()
        return followers[-1]

    yield make
    for follower in followers:
        follower.world.end()


def edit(site, *numbers):
    return lambda: [site.edit(f"/item/{number}") for number in numbers]


def items(night):
    return [path for path in night.asked if path.startswith("/item/")]


def changed(*numbers):
    return sorted((f"/item/{number}", "changed") for number in numbers)


def test_a_job_that_has_not_run_just_crawls(follow):
    job = follow(40, HONEST)
    assert job.first.summary.pages == 40
    assert job.first.summary.changes == {}


def test_an_honest_sitemap_gives_each_change_for_few_requests(follow, state):
    job = follow(200, HONEST, **state)
    site = job.site

    def change():
        site.edit("/item/7")
        site.delete("/item/8")
        site.add()

    night = job.next_day(change)
    assert sorted(night.told) == [
        ("/item/190", "new"),
        ("/item/7", "changed"),
        ("/item/8", "gone"),
        ("/section/0", "changed"),
    ]
    assert len(night.asked) <= 40
    assert "lastmod moved (1), no longer listed (1)" in str(night.summary)

    night = job.next_day()
    assert night.told == []
    assert len(night.asked) <= 10
    assert "/sitemap/0" in job.world.not_modified
    assert night.summary.pages == 200
    assert night.summary.failed == 0


def test_a_lastmod_that_never_moves_is_found_out_in_the_same_run(follow, state):
    job = follow(100, FROZEN, **state)
    night = job.next_day(edit(job.site, *range(0, 90, 2)))
    assert sorted(night.told) == changed(*range(0, 90, 2))
    assert max(Counter(items(night)).values()) == 1
    assert "on site.test, pages have changed while their lastmod stood still" in str(night.summary)


def test_a_site_that_mends_its_lastmod_earns_trust_again(follow):
    job = follow(60, FROZEN)
    job.next_day(edit(job.site, *range(30)))
    job.site.sitemap = HONEST
    nights = [job.next_day(edit(job.site, 1)) for _ in range(40)]
    assert "stood still" in str(nights[0].summary)
    assert "stood still" not in str(nights[-1].summary)


@pytest.mark.parametrize("sitemap", [ALWAYS_NOW, None])
def test_without_true_dates_busy_pages_are_followed_and_quiet_ones_spared(follow, sitemap):
    job = follow(150, sitemap)

    def change():
        edit(job.site, 3, 50)()
        job.site.add()

    nights = [job.next_day(change) for _ in range(8)]
    assert [each for each in job.site.changes if each.found != each.day] == []
    assert job.false_changes == []
    assert max(len(night.asked) for night in nights[-3:]) <= 60


def test_a_list_that_led_to_new_pages_is_watched_through_quiet_weeks(follow):
    job = follow(60)
    job.next_day(job.site.add)
    for _ in range(14):
        job.next_day()
    assert "new" in dict(job.next_day(job.site.add).told).values()


def test_no_page_goes_unvisited_past_the_greatest_age(follow):
    job = follow(100, HONEST, changes={"max_age": 5 * DAY})
    asked = {path for _ in range(5) for path in job.next_day(edit(job.site, 1)).asked}
    assert set(job.site.items) <= asked


def test_a_change_that_met_a_failure_is_not_lost(follow):
    job = follow(100, HONEST)
    job.site.overrides["/item/5"] = Reply(status=500)
    assert job.next_day(edit(job.site, 5)).told == []
    del job.site.overrides["/item/5"]
    assert job.next_day().told == changed(5)


def test_pages_that_stay_broken_or_gone_are_asked_for_ever_less(follow):
    job = follow(30)
    job.site.overrides["/item/5"] = Reply(status=403)
    job.site.delete("/item/6")
    asked = Counter(path for _ in range(14) for path in job.next_day().asked)
    assert asked["/item/5"] == 6
    assert asked["/item/6"] <= 4


def test_a_page_that_is_listed_again_comes_back_whatever_its_date(follow):
    job = follow(100, HONEST)
    kept = job.site.items["/item/6"]
    job.next_day(partial(job.site.delete, "/item/6"))
    job.site.items["/item/6"] = kept
    assert job.next_day().told == [("/item/6", "new")]


@pytest.mark.parametrize("reply", [Reply(status=500), xml("<urlset><url><loc>")])
def test_a_sitemap_that_fails_for_a_night_drops_no_page_and_loses_no_change(follow, reply):
    job = follow(100, HONEST)
    job.site.overrides["/sitemap/0"] = reply
    assert len(job.next_day(edit(job.site, 5)).asked) <= 30
    job.site.overrides.clear()
    job.next_day()
    assert job.site.changes[0].found is not None


def test_pages_whose_sitemap_has_gone_go_by_their_own_history(follow):
    job = follow(60, HONEST)
    job.site.sitemap = None
    asked = items(job.next_day()) + items(job.next_day())
    assert set(asked) == set(job.site.articles)


def test_a_listed_url_that_redirects_speaks_for_its_target(follow):
    job = follow(100, HONEST)
    overrides = job.site.overrides
    overrides["/item/5"] = Reply(status=301, headers={"Location": "/five"})
    overrides["/five"] = Reply("<p>Five</p>")
    job.next_day(edit(job.site, 5))
    job.next_day()
    overrides["/five"] = Reply("<p>Five and a half</p>")
    assert job.next_day(edit(job.site, 5)).told == [("/five", "changed")]


def feed(**dates):
    entries = (
        f'<entry><link href="{HOME}/item/{name[1:]}"/><updated>{date}</updated></entry>'
        for name, date in dates.items()
    )
    return xml(f"<feed>{''.join(entries)}</feed>")


def test_a_feed_tells_of_edits_and_its_old_entries_are_not_missed(follow):
    job = follow(40)
    job.site.overrides["/feed"] = feed(n1="1970-01-02T00:00Z", n2="1970-01-02T00:00Z")
    job.settings["seeds"] = [f"{HOME}/", f"{HOME}/feed"]
    for _ in range(4):
        job.next_day()
    assert "/feed" in job.world.not_modified
    job.site.overrides["/feed"] = feed(n1="1970-01-17T00:00Z")
    night = job.next_day(edit(job.site, 1))
    assert night.told == changed(1)
    assert items(night) == ["/item/1"]


def test_the_scope_has_its_say_on_what_a_sitemap_calls_for(follow):
    job = follow(60, HONEST)
    job.settings["exclude"] = "/item/5"
    night = job.next_day(edit(job.site, 5, 6))
    assert "/item/5" not in night.asked
    assert night.told == changed(6)


def test_a_job_at_its_page_limit_stays_current(follow):
    job = follow(100, HONEST, limits={"pages": 50})
    kept = [path for path, _ in job.first.told if path.startswith("/item/")]
    for path in kept[:3]:
        assert job.next_day(partial(job.site.edit, path)).told == [(path, "changed")]


def test_other_fields_reach_every_page_and_count_against_no_lastmod(follow):
    job = follow(100, HONEST, extract={"fields": {"text": "main p"}})
    job.settings["extract"] = {"fields": {"text": "main p", "name": "h1"}}
    assert job.next_day().summary.changes["changed"] == 100
    assert len(job.next_day().asked) <= 25


def test_a_request_that_must_not_be_repeated_is_not(simulate, tmp_path):
    world = simulate(lambda url: links())
    job = Crawler(f"{HOME}/", state=tmp_path / "state", changes={"max_age": 0})

    @job.on("/")
    async def order(page):
        page.follow("/order", form={"tea": "1"})

    for _ in range(2):
        world.run(job.crawl(update=True))
    assert world.pages() == [f"{HOME}/", f"{HOME}/order", f"{HOME}/"]


class Updater(Process):
    def __init__(self, job):
        job.crawl = partial(job.crawl, update=True)
        super().__init__(job)


async def killed_after(follower, requests):
    process = Updater(follower.job())
    running = asyncio.create_task(process.run())
    while len(follower.world.hits) < requests and not running.done():
        await asyncio.sleep(0.05)
    process.kill()
    await running


@pytest.mark.parametrize("requests", [1, 3, 4, 12, 25, 60])
def test_an_update_goes_on_after_a_kill(follow, requests):
    job = follow(80, FROZEN, delay=0.1, per_host=1)
    job.world.wait(DAY)
    edit(job.site, *range(40))()
    first = job.run(killed_after(job, requests))
    second = job.run()
    assert sorted({*first.told, *second.told}) == changed(*range(40))
    assert second.summary.changes["changed"] == 40
    assert len(items(first) + items(second)) <= len(job.site.articles) + 3


def test_an_update_that_was_killed_last_night_also_finds_tonights_changes(follow):
    job = follow(100, HONEST, delay=0.1, per_host=1)
    job.world.wait(60)
    edit(job.site, *range(20))()
    job.run(killed_after(job, 12))
    assert job.next_day(edit(job.site, 50)).summary.changes["changed"] == 21


def test_a_refresh_after_a_killed_update_asks_for_all(follow):
    job = follow(60, HONEST, delay=0.1, per_host=1)
    job.run(killed_after(job, 6))
    assert set(job.site.items) <= set(job.run(refresh=True).asked)


def test_a_fleet_shares_an_update(follow, state):
    job = follow(80, FROZEN, delay=0.1, per_host=1, **state)
    job.world.wait(DAY)
    edit(job.site, *range(40))()

    async def fleet():
        await asyncio.gather(*(Updater(job.job()).run() for _ in range(3)))

    night = job.run(fleet())
    assert sorted(night.told) == changed(*range(40))
    assert sorted(items(night)) == sorted(job.site.articles)


def test_starting_over_forgets_what_was_learned(follow):
    job = follow(60, FROZEN)
    job.next_day(edit(job.site, *range(30)))
    job.run(fresh=True)
    assert "stood still" not in str(job.next_day().summary)
