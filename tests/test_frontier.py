"""The pace and the frontier, on a fake clock."""

import random
from collections import defaultdict
from itertools import pairwise
from math import inf

from hypothesis import given
from hypothesis import strategies as st

from crawler.errors import Transient, Unreachable
from crawler.job.load import from_settings
from crawler.model.queued import QueuedUrl
from crawler.model.retry import Retries
from crawler.schedule.frontier import Frontier
from crawler.schedule.host import Turn
from crawler.schedule.pace import Pace

BACKOFF = Retries(2.0, 3)


def test_the_gap_is_counted_from_the_answer():
    assert Pace(1.0, last_sent=10, last_answer=13).next_allowed() == 14
    assert Pace(1.0, last_sent=10, active=1).next_allowed() == inf


def test_overlapping_requests_are_counted_from_sending_unless_the_site_asks_for_a_delay():
    assert Pace(1.0, per_host=2, last_sent=10, last_answer=13, active=1).next_allowed() == 11
    assert Pace(1.0, per_host=2, last_sent=10, active=1, unsent=1).next_allowed() == inf
    assert Pace(1.0, per_host=2, asked=5, last_sent=10, last_answer=13).next_allowed() == 18


def test_a_pause_outlasts_the_delay():
    assert Pace(1.0, last_answer=13, paused_until=60).next_allowed() == 60


def fail(host, answer, now, retried=False):
    host.note_answer(Turn(host, now, policy=object()), answer, retried, BACKOFF, now)
    return host.pace.backoff


def owned_host():
    host = Frontier(from_settings({})).host("a.example")
    host.owned = True
    return host


def test_back_off_doubles_to_a_cap_and_eases_by_halves():
    host = owned_host()
    assert [fail(host, 503, now) for now in range(5)] == [2, 4, 8, 16, 16]
    assert [fail(host, 200, now) for now in range(5, 11)] == [8, 4, 2, 1, 0.5, 0]


def test_hosts_that_keep_failing_or_denying_are_parked():
    for answer, tries in [
        (503, 10),
        (Transient("timeout"), 10),
        (Unreachable("no connection"), 4),
        (403, 25),
    ]:
        host = owned_host()
        for now in range(tries):
            assert not host.parked
            fail(host, answer, now)
        assert host.parked


def test_retries_of_broken_pages_do_not_park_a_healthy_host():
    host = owned_host()
    for now in range(50):
        fail(host, 500, now, retried=True)
    assert not host.parked


@given(
    seed=st.integers(),
    hosts=st.integers(1, 12),
    delay=st.sampled_from([0, 0.5, 2]),
    per_host=st.integers(1, 3),
    per_address=st.integers(1, 4),
)
def test_any_crawl_keeps_the_pace_and_finishes(seed, hosts, delay, per_host, per_address):
    chance, now = random.Random(seed), 0.0
    frontier = Frontier(
        from_settings({"delay": delay, "per_host": per_host, "per_address": per_address})
    )
    for number in range(hosts):
        host = frontier.host(f"h{number}")
        host.held, host.queue = True, [QueuedUrl(0, n, "") for n in range(5)]
        frontier.locate(host, f"address{number % 2}")
        frontier.review(host, now)
    under_way, starts, address_starts = {}, defaultdict(list), defaultdict(list)
    while now < inf:
        for turn in [turn for turn, ends in under_way.items() if ends <= now]:
            del under_way[turn]
            frontier.end(turn, now)
        while host := frontier.next_due(now, pages=True):
            host.queue.pop()
            frontier.begin(turn := Turn(host, now, None))
            frontier.sent(turn, now)
            frontier.review(host, now)
            under_way[turn] = now + chance.choice([0.01, 0.3, 4])
            starts[host].append(now)
            address_starts[host.address].append(now)
            assert sum(each.host is host for each in under_way) <= per_host
            assert (
                len({each.host for each in under_way if each.host.address is host.address})
                <= per_address
            )
        now = min([frontier.next_time(pages=True), *under_way.values()])
    assert [len(times) for times in starts.values()] == [5] * hosts
    assert all(b - a >= delay - 1e-9 for times in starts.values() for a, b in pairwise(times))
    for times in address_starts.values():
        assert all(b - a >= delay - 1e-9 for a, b in zip(times, times[per_address:], strict=False))
