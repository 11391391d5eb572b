"""The log of records: what counts as a change, keys, runs, and the feed for sinks."""

import json
import random
import threading
from collections import Counter
from contextlib import closing

import pytest

from crawler import JobError
from crawler.model.record import Record
from crawler.store import history, queries, records
from crawler.store.feed import Feed

from stores import Store, record


@pytest.fixture
def store(state):
    with closing(Store(**state, changes={"keep_runs": 3})) as made:
        yield made


def join(store, worker):
    store.db.write(lambda db: db.execute("INSERT INTO workers (id) VALUES (?)", worker))


def drain(feed, worker=1):
    changes = []
    while batch := feed.take(worker):
        changes += batch
        feed.done(worker)
    return changes


def test_a_pages_only_record_changes(store):
    store.run({1: [record(price=5)], 2: [record(price=9)]})
    store.run({1: [record(price=6)], 2: [record(price=9)]})
    assert store.changes() == [{"price": 6, "change": "changed"}]


def test_records_with_no_key_are_known_by_what_they_hold(store):
    store.run({1: [record(n=1), record(n=1), record(n=2, m=0)]})
    store.run({1: [record(m=0, n=2), record(n=3), record(n=1)]})
    assert store.changes() == [{"n": 1, "change": "gone"}, {"n": 3, "change": "new"}]


def test_one_is_not_true(store):
    store.run({1: [record(n=1)]})
    store.run({1: [record(n=True)]})
    assert len(store.changes()) == 1


def test_a_digest_tells_in_place_of_the_body(store):
    store.run({1: [Record('{"at":1}', digest=-5)], 2: [Record('{"at":1}', digest=2**63 - 1)]})
    store.run({1: [Record('{"at":2}', digest=-5)], 2: [Record('{"at":1}', digest=2**63 - 2)]})
    assert store.changes() == [{"at": 1, "change": "changed"}]


def test_a_commit_says_which_pages_changed(store):
    store.run({1: [record(n=1)], 2: [record(n=2)], 3: [record(n=3)]})
    assert store.commit({1: [record(n=1)], 2: [record(n=0)], 3: [], 4: [], 5: [record()]}) == {
        2,
        3,
        5,
    }


def test_a_records_own_change_field_is_kept(store):
    store.run({1: [record(change="+2%")]})
    assert store.changes() == [{"record_change": "+2%", "change": "new"}]


@pytest.mark.parametrize("key", ["tea", "a\0b", "\ud800", "x" * 10_000], ids=range(4))
def test_the_first_to_give_a_key_keeps_it(store, key):
    store.run({1: [record(key, n=1), record(key, n=2)], 2: [record(key, n=3)]}, {3: [record(key)]})
    assert store.records() == [{"n": 1}]
    assert [change.key for change in drain(Feed(store.db, "sink", str))] == [key]


@pytest.mark.parametrize("order", [1, -1])
def test_a_key_that_moves_to_another_page_is_no_change(store, order):
    store.run({1: [record("a", n=1)], 2: []})
    store.run(*[{1: []}, {2: [record("a", n=1)]}][::order])
    assert store.changes() == []
    store.run({2: []})
    assert store.changes() == [{"n": 1, "change": "gone", "key": "a"}]


def test_a_page_that_is_not_visited_again_takes_over_a_key(store):
    store.run({1: [record("a", n=1)]}, {2: [record("a", n=2)]})
    store.run({1: []})
    assert store.changes() == [{"n": 2, "change": "changed", "key": "a"}]


def test_a_stand_in_yields_its_key(store):
    first = {1: [Record('{"n":1}', "a", stand_in=True), Record('{"n":2}', "b", stand_in=True)]}
    store.run(first, {2: [record("a", n=3)]})
    assert sorted(each["n"] for each in store.records()) == [2, 3]


def test_workers_that_commit_at_once_keep_one_record_for_each_key(store, state):
    def work(worker):
        with closing(Store(**state)) as own:
            for page in range(20):
                keys = random.Random(f"{worker} {page}").sample(range(100), 10)
                own.commit({worker * 100 + page + 1: [record(str(n), n=n) for n in keys]})
            own.commit({worker * 100 + 99: [record(str(n), n=n) for n in range(100)]})

    threads = [threading.Thread(target=work, args=(worker,)) for worker in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert sorted(each["n"] for each in store.records()) == list(range(100))
    assert store.db.read(queries.record_count) == 100


@pytest.mark.parametrize("seed", range(3))
def test_a_sink_that_applies_each_change_holds_the_jobs_records(store, seed):
    chance = random.Random(seed)
    site = {}
    feed = Feed(store.db, "sink", str)
    mirror = Counter()
    keyed = {}
    for _ in range(12):
        store.begin()
        for _ in range(4):
            pages = {
                page: [
                    record(f"k{n}", k=n, v=chance.randrange(2)) for n in chance.sample(range(15), 2)
                ]
                + [record(v=chance.randrange(3)) for _ in range(chance.choice([0, 2, 3]))]
                for page in chance.sample(range(1, 9), 2)
            }
            store.commit(pages)
            site |= pages
        store.end()
        for change in drain(feed) if chance.random() < 0.3 else ():
            apply(change, keyed, mirror)
    for change in drain(feed):
        apply(change, keyed, mirror)
    given = [each for page in site.values() for each in page]
    assert keyed.keys() == {each.key for each in given if each.key}
    assert set(keyed.values()) <= {each.body for each in given}
    assert +mirror == Counter(each.body for each in given if not each.key)
    assert Counter(map(json.dumps, store.records())) == mirror + Counter(keyed.values())
    assert store.db.read(queries.record_count) == len(store.records())


def apply(change, keyed, others):
    body = json.dumps(change.record)
    if change.key is None:
        others[body] += {"new": 1, "gone": -1}[change.change]
        return
    assert (change.key in keyed) == (change.change != "new")
    keyed[change.key] = body
    if change.change == "gone":
        del keyed[change.key]


def test_since_gives_every_later_run_in_order(store):
    for given in ([record(n=1)], [record(n=2)], []):
        store.run({1: given})
    assert store.changes(since=1) == [
        {"n": 2, "change": "changed", "run": 2},
        {"n": 2, "change": "gone", "run": 3},
    ]
    assert store.changes(since=3) == []
    with pytest.raises(JobError, match="no run 4"):
        store.changes(since=4)


def test_the_log_is_bounded_and_refuses_what_it_has_forgotten(store):
    for number in range(10):
        store.run({1: [record(n=number)]})
    assert [each["n"] for each in store.changes(since=7)] == [7, 8, 9]
    assert store.db.read(lambda db: db.value("SELECT count(*) FROM records")) == 4
    with pytest.raises(JobError, match="run 7 are no longer kept; the earliest --since is 7"):
        store.changes(since=6)


def test_the_last_changes_include_the_incomplete_runs_that_were_made_good(store):
    store.run({1: [record(n=1)]})
    store.run({2: [record(n=2)]}, complete=False)
    store.run({3: [record(n=3)]})
    assert [each["n"] for each in store.changes()] == [2, 3]
    store.run({4: [record(n=4)]})
    assert [each["n"] for each in store.changes()] == [4]


def test_runs_that_all_leave_the_same_behind_stand_alone(store):
    for number in (1, 2, 3):
        store.run({number: [record(n=number)]}, complete=False)
    assert [each["n"] for each in store.changes()] == [3]


def test_a_run_with_nothing_to_do_hides_no_changes(store):
    store.run({1: [record(n=1)]})
    store.begin(history.CRAWL)
    store.end()
    assert [run.number for run in store.db.read(history.runs)] == [1]
    assert len(store.changes()) == 1


def test_a_download_shows_in_the_changes_but_is_no_record(store):
    for checksum in (1, 1, 2):
        outcome = store.outcome(1)
        outcome.digest = checksum
        outcome.download = Record('{"file":"a.pdf"}', digest=checksum)
        store.begin()
        store.db.write(records.replace_records, [outcome])
        store.end()
    assert [each["change"] for each in store.changes(since=0)] == ["new", "changed"]
    assert store.records() == []
    assert drain(Feed(store.db, "sink", str)) == []


def test_a_batch_comes_again_until_it_is_done(store):
    store.run({1: [record(n=n) for n in range(600)]})
    first = Feed(store.db, "sink", str).take(1)
    feed = Feed(store.db, "sink", str)
    assert feed.take(2) == first
    assert feed.lag(1000) == 600
    feed.done(2)
    assert feed.lag(1000) == 600 - len(first)
    assert [each.record["n"] for each in first + drain(feed, 2)] == list(range(600))


def test_batches_are_bounded_in_bytes(store):
    store.run({n: [record(text="x" * 600_000)] for n in range(1, 6)})
    assert len(Feed(store.db, "sink", str).take(1)) == 2


def test_one_live_worker_feeds_a_sink(store):
    store.run({1: [record(n=1)]})
    join(store, 1)
    join(store, 2)
    first, second = (Feed(store.db, "sink", str) for _ in range(2))
    assert len(first.take(1)) == 1
    assert second.take(2) == []
    store.db.write(lambda db: db.execute("DELETE FROM workers WHERE id = 1"))
    assert len(second.take(2)) == 1
    first.done(1)  # too late to count
    assert second.lag(9) == 1


def test_the_log_waits_for_a_sink(store):
    feed = Feed(store.db, "sink", str)
    feed.take(1)
    for number in range(8):
        store.run({1: [record(n=number)]})
    assert [each.record["n"] for each in drain(feed)] == list(range(8))


def test_a_late_sink_begins_with_the_records_that_stand(store):
    store.run({1: [record(n=1)], 2: [record(n=2)]})
    store.run({1: [record(n=3)], 2: []})
    for _ in range(4):
        store.run()
    changes = drain(Feed(store.db, "sink", str))
    assert [(each.change, each.record) for each in changes] == [("new", {"n": 3})]
