"""The pure parts of the schedule: the pace, a host's health, its lease, and the retry decision."""

from math import inf

import pytest
from hypothesis import given
from hypothesis import strategies as st
from multidict import CIMultiDict, CIMultiDictProxy

from crawler.errors import FetchError, Retry, Stale, Transient, Unreachable, Walled
from crawler.model.response import Response
from crawler.model.retry import Again, Retries
from crawler.run.capacity import capacity
from crawler.schedule.health import Health, Patience, read_health
from crawler.schedule.lease import Event, Standing
from crawler.schedule.pace import Pace

RETRIES = Retries(2.0, 3)
PATIENCE = Patience(RETRIES, 600)


def status(number):
    return Response("http://a.test/", number, CIMultiDictProxy(CIMultiDict()))


def test_the_gap_is_counted_from_the_answer():
    assert Pace(1.0, last_sent=10, last_answer=13).next_allowed() == 14
    assert Pace(1.0, last_sent=10, active=1).next_allowed() == inf


def test_overlapping_requests_are_counted_from_sending_unless_the_site_asks_for_a_delay():
    assert Pace(1.0, per_host=2, last_sent=10, last_answer=13, active=1).next_allowed() == 11
    assert Pace(1.0, per_host=2, last_sent=10, active=1, unsent=1).next_allowed() == inf
    pace = Pace(1.0, per_host=2, last_sent=10, last_answer=13)
    pace.heed("http://a.test", 5)
    assert pace.next_allowed() == 18


def test_a_pause_outlasts_the_delay():
    assert Pace(1.0, last_answer=13, paused_until=60).next_allowed() == 60


def test_the_longest_delay_of_a_hosts_origins_binds_it():
    pace = Pace(1.0)
    for origin, delay, bound in [("a", 5, 5), ("b", 2, 5), ("b", 9, 9), ("a", 0, 9), ("b", 3, 3)]:
        pace.heed(origin, delay)
        assert pace.gap == bound


def verdicts(answers, retried=False):
    health = Health()
    backoff = 0.0
    for now, answer in enumerate(answers):
        verdict = health.judge(answer, now, retried, backoff, PATIENCE, now)
        backoff = verdict.backoff if verdict else backoff
        yield backoff, bool(verdict and verdict.park)


def test_back_off_doubles_to_a_cap_and_eases_by_halves():
    waits = [wait for wait, _ in verdicts([status(503)] * 5 + [status(200)] * 6)]
    assert waits == [2, 4, 8, 16, 16, 8, 4, 2, 1, 0.5, 0]


@pytest.mark.parametrize(
    ("answer", "tries"),
    [(status(503), 10), (Transient("timeout"), 10), (status(403), 25), (Walled("402"), 5)],
)
def test_hosts_that_keep_failing_or_denying_are_parked(answer, tries):
    parked = [parked for _, parked in verdicts([answer] * tries)]
    assert parked == [False] * (tries - 1) + [True]


def test_retries_of_broken_pages_do_not_park_a_healthy_host():
    assert not any(parked for _, parked in verdicts([status(500)] * 50, retried=True))


def test_health_moves_between_workers_whole():
    health = Health(answered=True, served=["http://a.test"], strikes=2)
    assert read_health(health.dump()) == health


@pytest.mark.parametrize(
    ("answer", "failures", "repeatable", "decision"),
    [
        (status(503), 0, True, Again(2, True)),
        (status(503), 2, True, Again(8, True)),
        (status(503), 3, True, None),
        (status(503), 0, False, None),
        (status(404), 0, True, None),
        (FetchError("too large"), 0, True, None),
        (Transient("timeout"), 0, False, None),
        (Unreachable("no connection"), 0, False, Again(2, True)),
        (Retry(), 0, False, Again(2, True)),
        (Stale("connection lost"), 3, True, Again(0, False)),
        (Stale("connection lost"), 0, False, None),
    ],
)
def test_what_is_tried_again_and_when(answer, failures, repeatable, decision):
    assert RETRIES.decide(answer, failures, repeatable) == decision


@given(st.lists(st.sampled_from(Event), max_size=30))
def test_a_host_is_contacted_only_between_a_grant_and_its_end(events):
    standing = Standing()
    granted = False
    for event in events:
        standing.move(event)
        granted = event is Event.GRANTED or (
            granted and event not in (Event.RELEASED, Event.DEPOSED)
        )
        assert standing.leased == granted
        assert granted or not standing.may_begin


@pytest.mark.parametrize(
    ("wanted", "files", "memory", "requests"),
    [
        (None, 20_000, 8e9, 6645),
        (None, 1024, 8e9, 320),
        (None, 20_000, 256e6, 640),
        (5000, 1024, 8e9, 320),
        (4, 20_000, 8e9, 4),
        (None, 48, 8e9, 1),
    ],
)
def test_concurrency_fits_the_open_files_and_the_memory(wanted, files, memory, requests):
    assert capacity(wanted, files, int(memory)).requests == requests
