"""A broad crawl that nobody watches: dead hosts, outages and crowds, on a fake clock."""

from itertools import pairwise

import pytest

from crawler.run import refill

from simulation import REFUSED, SILENT, Reply, links
from web import numbered

GOOD = "http://good.test"


def site_of(pages):
    return lambda url: links(*numbered(pages)) if url.endswith(".test/") else Reply()


def hosts(name, count):
    return [f"http://{name}{number}.test/" for number in range(count)]


@pytest.mark.parametrize("place", [0, 600])
def test_silent_hosts_hold_up_no_healthy_one(simulate, place):
    world = simulate(lambda url: site_of(60)(url) if url.startswith(GOOD) else SILENT)
    seeds = hosts("silent", 600)
    seeds.insert(place, f"{GOOD}/")
    world.crawl(seeds, concurrency=256, delay=0.1, seconds=30)
    assert len(world.pages(GOOD)) == 61
    assert world.most_at_once <= 193


def test_a_slow_host_that_had_to_make_way_gets_its_whole_timeout_later(simulate):
    world = simulate(lambda url: Reply(after=20))
    assert world.crawl(hosts("slow", 20), concurrency=4).pages == 20


def test_a_crowded_address_gives_pages_from_the_start_and_keeps_no_host_out(simulate, monkeypatch):
    monkeypatch.setattr(refill, "MOST_HOSTS", 1500)
    world = simulate(site_of(3), address=lambda host: "one" if "crowd" in host else host)
    world.crawl([*hosts("crowd", 4000), f"{GOOD}/"], seconds=20)
    assert len(world.pages(GOOD)) == 4
    assert len(world.pages("http://crowd")) >= 40
    assert len(world.times("http://crowd")) >= 0.9 * 8 * 19


def test_pages_share_a_crowded_address_as_soon_as_their_delay_is_over(simulate):
    world = simulate(lambda url: Reply(after=0), address=lambda host: "one")
    world.chance.uniform = min  # no jitter, so all the seats cool at the same moment
    world.crawl(hosts("crowd", 100), seconds=1.9)
    assert len(world.pages("http://crowd")) >= 3


def test_hosts_that_were_turned_away_from_an_address_all_come_back(simulate, monkeypatch):
    monkeypatch.setattr(refill, "MOST_HOSTS", 1200)
    world = simulate(site_of(0), address=lambda host: "one")
    assert world.crawl(hosts("crowd", 1300), per_address=64).pages == 1300
    assert world.now < 1.25 * 2 * 1300 / 64


@pytest.mark.parametrize("dead_urls", [4, 100])
@pytest.mark.parametrize("rules_are_known", [False, True])
def test_a_dead_port_costs_its_origin_and_not_its_host(simulate, dead_urls, rules_are_known):
    def site(url):
        is_dead = ":81/" in url and not (rules_are_known and url.endswith("robots.txt"))
        return REFUSED if is_dead else Reply()

    world = simulate(site)
    seeds = [*numbered(dead_urls, f"{GOOD}:81/"), *numbered(200, f"{GOOD}/")]
    summary = world.crawl(seeds)
    assert summary.pages == 200
    assert summary.count("held") == dead_urls
    assert not summary.complete
    assert world.now < 225


@pytest.mark.parametrize("outage", [REFUSED, SILENT, Reply(status=502)])
def test_a_host_that_has_given_pages_is_waited_for(simulate, outage):
    world = simulate(lambda url: outage if 10 < world.now < 400 else site_of(40)(url))
    summary = world.crawl(f"{GOOD}/")
    assert summary.complete
    assert summary.pages == 41
    assert len([at for at in world.times() if 10 < at < 400]) <= 15


@pytest.mark.parametrize("outage", [REFUSED, SILENT, Reply(status=503)])
@pytest.mark.parametrize("patience", [200, 1000])
def test_patience_has_an_end_and_costs_no_url(simulate, outage, patience):
    world = simulate(lambda url: outage if world.now > 10 else site_of(40)(url))
    summary = world.crawl(f"{GOOD}/", patience=patience)
    assert patience < world.now < patience + 120
    assert not summary.complete
    assert summary.pages + summary.count("queued") == 41


@pytest.mark.parametrize("status", [403, 429, 500])
def test_a_refusal_is_not_waited_out(simulate, status):
    world = simulate(lambda url: Reply(status=status) if world.now > 10 else site_of(90)(url))
    assert not world.crawl(f"{GOOD}/").complete
    assert world.now < 150


def test_a_host_that_never_answered_does_not_keep_the_run_alive(simulate):
    world = simulate(lambda url: site_of(3)(url) if url.startswith(GOOD) else REFUSED)
    summary = world.crawl([f"{GOOD}/", *hosts("dead", 20)])
    assert summary.count("held") == 20
    assert world.now < 20


def test_a_host_that_never_answered_is_tried_again_while_other_work_goes_on(simulate):
    def site(url):
        if url.startswith(GOOD):
            return site_of(300)(url)
        return REFUSED if world.now < 100 else site_of(2)(url)

    world = simulate(site)
    summary = world.crawl([f"{GOOD}/", "http://late.test/"])
    assert summary.complete
    assert summary.pages == 304


def test_a_network_that_goes_away_costs_no_host(simulate):
    world = simulate(lambda url: REFUSED if 3 < world.now < 300 else Reply(after=1))
    summary = world.crawl(hosts("h", 300), concurrency=20, delay=0)
    assert summary.complete
    assert summary.pages == 300


def test_a_network_that_stays_away_ends_the_run(simulate):
    world = simulate(lambda url: REFUSED if world.now > 3 else Reply(after=1))
    summary = world.crawl(hosts("h", 300), concurrency=20, delay=0, patience=100)
    assert not summary.complete
    assert summary.failed == 0
    assert 100 < world.now < 200


@pytest.mark.parametrize(("patience", "waited"), [(600, False), (2000, True)])
def test_patience_is_also_how_long_a_pause_is_sat_out(simulate, patience, waited):
    pause = Reply(status=429, headers={"Retry-After": "900"})
    world = simulate(lambda url: pause if "/p" in url and world.now < 900 else site_of(2)(url))
    assert world.crawl(f"{GOOD}/", patience=patience).complete == waited


def test_a_rate_limit_slows_the_host_before_it_must_refuse(simulate):
    def site(url):
        window, passed = divmod(world.now, 30)
        left = 9 - len([at for at in world.times() if at >= window * 30])
        reply = site_of(40)(url) if left >= 0 else Reply(status=429)
        reply.headers["RateLimit"] = f'"default";r={max(left, 0)};t={31 - int(passed)}'
        return reply

    world = simulate(site)
    world.crawl(f"{GOOD}/", delay=0)
    assert len(world.pages()) == 41
    assert world.now < 150


def test_a_host_that_grows_slow_gets_longer_gaps_and_recovers(simulate):
    def site(url):
        reply = site_of(100)(url)
        reply.after = 2 if 20 < world.now < 80 else 0.1
        return reply

    world = simulate(site)
    world.crawl(f"{GOOD}/")
    gaps = [(at, later - at) for at, later in pairwise(world.times())]
    assert max(gap for at, gap in gaps if at < 19) < 1.2
    assert min(gap for at, gap in gaps if 35 < at < 75) > 2 + 4
    assert max(gap for at, gap in gaps if at > 100) < 1.2


def test_a_host_that_is_always_slow_is_not_slowed_further(simulate):
    world = simulate(lambda url: links(*numbered(20), after=3))
    world.crawl(f"{GOOD}/")
    assert world.now < 22 * 4.1
