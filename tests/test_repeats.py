"""The few cases in which a known URL is asked for again, or must not be dropped."""

from contextlib import closing

import pytest

from crawler import Crawler
from crawler.job.scope import Scope
from crawler.model.fate import Fate
from crawler.model.outcome import Outcome
from crawler.store import fleet, open_store
from crawler.store.exchange import Ask, Exchange
from crawler.store.upkeep import Upkeep

from web import answer, html, moved, page


def picture(**options):
    return answer(b"png", kind="image/png", **options)


@pytest.mark.parametrize("seconds", [0, 0.5], ids=["fetched", "under way"])
@pytest.mark.parametrize("path", ["/big.png", "/moved"])
async def test_a_linked_picture_is_a_page_though_it_was_shown_first(
    serve, make, folder, state, seconds, path
):
    site = serve(
        {
            "/": html(f"<img src={path}><img src=/small.png><a href=/gallery>more</a>"),
            "/gallery": page(path),
            "/moved": moved("/big.png", after=seconds),
            "/big.png": picture(after=seconds),
            "/small.png": picture(),
        }
    )
    summary = await make(site.url(), requisites=True, per_host=4, **state).crawl()
    assert folder.urls() == [site.url(each) for each in ("/", "/big.png", "/gallery")]
    assert summary.count("requisite") == 1
    assert site.counts["/big.png"] <= 2
    assert site.counts["/small.png"] == 1


async def test_a_fetched_url_that_has_become_a_duplicate_is_still_refreshed(
    serve, make, folder, state
):
    site = serve({"/": page("/tea", "/tea?via=menu"), "*": page(title="old")})
    await make(site.url(), **state).crawl()
    site.routes["*"] = page(title="new")
    await make(site.url(), ignore_params=["via"], **state).crawl(refresh=True)
    assert sorted(record["title"] for record in folder.records()) == ["new", "new", "page"]


def test_a_worker_keeps_its_share_of_the_page_limit_while_another_commits(state, monkeypatch):
    job = Crawler([f"http://{name}.test/" for name in "abcd"], pages=4, **state).job
    scope = Scope(job)

    def join(db):
        member = fleet.Member(db, fleet.TERMS)
        member.join()
        return Exchange(db, job, scope, member)

    def ask(**more):
        return Ask(lambda host, rank: 4, crawling=True, **more)

    with closing(open_store(job)) as db, closing(open_store(job)) as other_db:
        Upkeep(db, job, scope, []).prepare(0, fresh=False, refresh=False, update=False)
        first, second = join(db), join(other_db)
        loaded = first.run(ask(room=2)).loaded
        assert second.run(ask(room=2)).pages == 2

        # The second asks just when the first has committed, and has not yet reserved anew.
        shares = []
        monkeypatch.setattr(
            first, "_load", lambda *_: shares.append(second.run(ask(in_hand=2)).pages)
        )
        done = ask()
        done.batch.outcomes = [Outcome(urls[0], Fate.DONE) for urls, _ in loaded.values()]
        assert first.run(done).pages == 0
    assert shares == [2]
