"""What is due, and what lastmod is worth, with no store."""

from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from crawler.update import lastmod, policy
from crawler.update.policy import DAY, Entry, Evidence, History, Page, Reason, Trust, Update

NEW_YEAR = 1_767_225_600  # of 2026


@pytest.mark.parametrize(
    ("stamp", "moment"),
    [
        ("2026-01-01", NEW_YEAR),
        ("2026-01-01T00:00:00Z", NEW_YEAR),
        ("2026-01-01T03:00+02:00", NEW_YEAR + 3600),
        ("2026-01-01 00:00:01.5", NEW_YEAR + 1.5),
        ("Thu, 01 Jan 2026 00:00:00 GMT", NEW_YEAR),
        ("31 Dec 2025 19:00 -0500", NEW_YEAR),
        ("0000-00-00", None),
        ("yesterday", None),
        ("", None),
    ],
)
def test_dates(stamp, moment):
    assert lastmod.moment(stamp) == moment


@given(st.text("0123456789-+:TZ ,JanGMT", max_size=30))
def test_no_text_is_an_error(stamp):
    assert isinstance(lastmod.moment(stamp), float | None)


def days_visited(page_id, changes_on=(), days=100, max_age=90, is_listed=False):
    """The days on which nightly updates ask for a page that was crawled on day 0."""
    page = Page(page_id, DAY, History(DAY))
    visits = [0]
    for day in range(1, days + 1):
        now = (day + 1) * DAY
        if policy.at_start(page, Update(now, DAY, max_age * DAY), False, is_listed):
            changed = any(visits[-1] < each <= day for each in changes_on)
            page = Page(page_id, now, page.history.after_answer(now, changed, True))
            visits.append(day)
    return visits[1:]


def test_a_quiet_page_waits_ever_longer():
    assert days_visited(4) == [1, 3, 9, 27, 81]


def test_a_busy_page_is_asked_for_each_night():
    assert days_visited(4, range(1, 31, 2), days=30) == list(range(1, 31))


def test_a_page_that_has_calmed_down_is_left_alone_again():
    assert len([day for day in days_visited(4, range(10), days=300) if day > 100]) <= 3


@given(st.integers(1, 10**9), st.integers(1, 60), st.booleans())
def test_no_page_passes_the_greatest_age(page_id, max_age, is_listed):
    visits = [0, *days_visited(page_id, days=200, max_age=max_age, is_listed=is_listed), 200]
    assert max(late - early for early, late in pairwise(visits)) <= max_age


def test_pages_of_one_crawl_come_of_age_on_different_nights():
    firsts = [days_visited(page_id, is_listed=True)[0] for page_id in range(500)]
    assert max(map(firsts.count, firsts)) <= 25


def entry(stamp, visited, moved_at=None):
    return Entry(Page(1, visited, History(visited)), stamp, moved_at, True)


@pytest.mark.parametrize(
    ("seen", "moved"),
    [
        (entry("2026-01-01T12:00Z", NEW_YEAR), True),
        (entry("2026-01-01T12:00Z", NEW_YEAR + DAY), False),
        (entry("2030-01-01T12:00Z", NEW_YEAR), False),
        (entry("1999-01-01T12:00Z", NEW_YEAR, moved_at=NEW_YEAR + 1), True),
        (entry("revision 7", NEW_YEAR, moved_at=NEW_YEAR + 1), True),
        (entry("2026-01-01", NEW_YEAR + 3600), True),  # it may have changed again that day
        (entry("2026-01-01", NEW_YEAR + 2 * DAY), False),
    ],
)
def test_what_counts_as_a_move(seen, moved):
    assert seen.has_moved(NEW_YEAR + 5 * DAY) == moved


def test_a_lastmod_that_never_moves_is_never_proven():
    assert not Evidence(checks=1000).is_proven


def test_one_miss_in_very_many_checks_is_borne():
    assert Trust.given(Evidence(checks=1000, misses=1)).when_still


def test_trust_does_not_rise_within_an_update():
    assert not Trust(when_still=False).corrected(Evidence(checks=1000)).when_still


def test_a_few_moves_are_heeded_even_where_most_are_in_vain():
    stamps = ["2026-01-03T00:00Z"] * 10 + ["2025-01-01T00:00Z"] * 90
    entries = [entry(stamp, NEW_YEAR) for stamp in stamps]
    evidence = Evidence(moves=50, confirmed=1)
    chosen = policy.from_listing(entries, Trust.given(evidence), evidence, 100, NEW_YEAR + 5 * DAY)
    assert [each.reason for each in chosen].count(Reason.MOVED) == 10
