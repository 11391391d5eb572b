"""The store itself: long lists of seeds, disk space, names, and PostgreSQL's ways."""

import socket
import threading
import uuid
from contextlib import closing

import psycopg
import pytest

from benchmarks.delay import delayed
from crawler import Crawler, JobError
from crawler.job.load import from_settings
from crawler.store import open_store, postgres, seeding

from commands import QUICK, run
from web import numbered, page


@pytest.fixture
def small_steps(monkeypatch):
    for name, size in {"FIRST_STEP": 5, "STEP": 7, "IN_ORDER": 20, "SORTED_TOGETHER": 30}.items():
        monkeypatch.setattr(seeding, f"_{name}", size)


@pytest.mark.usefixtures("small_steps")
async def test_streamed_seeds_are_seeds_even_if_a_link_came_first(serve, folder, state):
    late = serve()
    site = serve({"/p0": page(late.url("/linked"), "/p89")})
    seeds = folder.path / "seeds.txt"
    seeds.write_text("\n".join([*map(site.url, numbered(90)), late.url()]))
    settings = {"seeds_file": seeds, "exclude": "/p89", "output": folder.path / "pages.jsonl"}
    summary = await run(**settings, **state)
    assert summary.fates == {"done": {"": 92}}
    assert site.pages[:19] == numbered(19)
    assert sorted(late.pages) == ["/", "/linked"]


def test_pages_come_before_a_long_list_is_queued_and_a_kill_loses_no_seed(serve, folder):
    site = serve()
    with (folder.path / "seeds.txt").open("w") as file:
        file.writelines(f"{site.url(path)}\n" for path in numbered(250_000))
    process = folder.job(seeds_file="seeds.txt", politeness={"delay": 0.05}).start()
    process.until(lambda: site.pages).kill()
    assert "more seeds are still to be queued" in folder.run("status", "job.toml").out
    process = folder.start()
    process.until(lambda: "more seeds" not in folder.run("status", "job.toml").out, 120).kill()
    done, queued, *_ = folder.run("status", "job.toml").out.split(site.host)[1].split()
    assert int(done.replace(",", "")) + int(queued.replace(",", "")) == 250_000


@pytest.mark.usefixtures("small_steps")
@pytest.mark.parametrize("seeds", [2, 40])
async def test_the_summary_counts_the_lines_that_hold_no_seed(serve, tmp_path, state, seeds):
    good = list(map(serve().url, numbered(seeds)))
    file = tmp_path / "seeds.txt"
    file.write_text("\n".join([good[0], "not a url", *good[1:], "ftp://a.test/"]))
    for _ in range(2):
        [note] = (await run(seeds_file=file, **state)).notes
        assert note.startswith("skipped 2 lines of the seeds file")
        assert "line 2" in note
    file.write_text("\n".join(good))
    assert (await run(seeds_file=file, **state)).notes == []


async def test_a_state_in_an_open_folder_is_still_its_owners_alone(serve, tmp_path):
    tmp_path.chmod(0o755)
    async with Crawler(state=tmp_path, **QUICK) as client:
        await client.fetch(serve().url())
        modes = [file.stat().st_mode & 0o777 for file in tmp_path.glob("state.sqlite*")]
    assert modes == [0o600] * 3


def test_after_kills_the_traffic_covers_every_page(serve, folder):
    site = serve({"/": page(*numbered(300))})
    folder.job(site.url(), politeness={"delay": 0.002})
    for pages in (80, 160, 240):
        folder.start().until(lambda pages=pages: len(site.pages) > pages).kill()
    summary = Crawler.from_file(folder.path / "job.toml").run()
    assert summary.pages < summary.responses <= len(site.hits)


def test_fresh_gives_the_disk_space_back(serve, folder):
    site = serve({"/": page(*numbered(40_000, "http://other.test/"))})
    folder.job(site.url()).run()
    file = folder.path / "job.state/state.sqlite"
    before = file.stat().st_size
    site.routes["/"] = page()
    folder.run("run", "job.toml", "--fresh")
    assert file.stat().st_size < before / 10


async def test_a_seeds_twin_is_in_scope(serve, state):
    site = serve()
    names = ["shop.test", "www.shop.test", "www.www.other.test", "cdn.shop.test"]
    site.routes["/"] = page(*(site.url("/a", name) for name in names))
    summary = await run(site.url(host="www.shop.test"), resolve={"*": site.host}, **state)
    assert summary.fates == {"done": {"": 3}, "skipped": {"other host": 2}}


@pytest.mark.parametrize(("others_resolve", "fate"), [(True, "failed"), (False, "held")])
async def test_a_name_that_does_not_exist_fails_for_good(serve, monkeypatch, others_resolve, fate):
    site = serve()

    def look_up(name, *_):
        if name == "good.test" and others_resolve:
            return [(0, 0, 0, "", (site.host, 0))]
        raise socket.gaierror(socket.EAI_NONAME, "Name or service not known")

    monkeypatch.setattr(socket, "getaddrinfo", look_up)
    job = Crawler(site.url(host="typo.test"), site.url(host="good.test"), **QUICK)
    failures = []
    job.on_error(failures.append)
    summary = await job.crawl()
    assert summary.count(fate) == (1 if others_resolve else 2)
    assert summary.complete == others_resolve
    assert [failure.kind for failure in failures] == ["no such host"] * others_resolve


async def test_a_failed_lookup_does_not_lift_the_limit_at_an_address(serve, monkeypatch):
    site = serve()
    seen = set()

    def look_up(name, *_):
        if name not in seen:
            seen.add(name)
            raise socket.gaierror(socket.EAI_AGAIN, "try again")
        return [(0, 0, 0, "", (site.host, 0))]

    monkeypatch.setattr(socket, "getaddrinfo", look_up)
    seeds = [site.url(host=f"h{number}.test") for number in range(10)]
    assert (await run(seeds, delay=0.1, per_address=2)).pages == 10
    times = sorted(hit.at for hit in site.hits)
    assert min(b - a for a, b in zip(times, times[2:], strict=False)) >= 0.095


def make_database(cluster, options):
    name = f"d{uuid.uuid4().hex}"
    with psycopg.connect(cluster.url, autocommit=True) as connection:
        connection.execute(f"CREATE DATABASE {name} {options}")
        connection.execute(
            f"ALTER DATABASE {name} SET default_transaction_isolation = 'serializable'"
        )
    return cluster.url_at(cluster.port, name)


async def test_a_database_that_cannot_hold_every_text_is_refused_at_once(serve, cluster):
    site = serve()
    url = make_database(cluster, "ENCODING LATIN1 LOCALE 'C' TEMPLATE template0")
    with pytest.raises(JobError, match="LATIN1"):
        await run(site.url(), state=url)
    assert site.hits == []


async def test_a_server_that_is_too_old_is_named(serve, cluster, monkeypatch):
    monkeypatch.setattr(postgres, "OLDEST_SERVER", 99)
    with pytest.raises(JobError, match="version 99 or newer"):
        await run(serve().url(), state=cluster.url)


@pytest.fixture
def pair(cluster):
    """Two workers' connections to one job, in a database whose default isolation is not ours."""
    job = from_settings({"state": make_database(cluster, "")})
    with closing(open_store(job)) as one, closing(open_store(job)) as other:
        yield one, other


def test_a_deadlock_is_retried_and_loses_nothing(pair):
    both_have_one = threading.Barrier(2)
    tries = []

    def bump_both(db, first, second):
        tries.append(first)
        db.bump(first)
        if len(tries) <= 2:
            both_have_one.wait(10)
        db.bump(second)

    other = threading.Thread(target=pair[1].write, args=(bump_both, "b", "a"))
    other.start()
    pair[0].write(bump_both, "a", "b")
    other.join()
    assert len(tries) >= 3  # on a slow machine, a retry may still meet the other transaction
    assert pair[0].read(lambda db: [db.get("a"), db.get("b")]) == ["2", "2"]


def test_no_reader_passes_a_row_that_is_still_to_be_committed(pair):
    slow, quick = pair
    inserted = threading.Event()
    insert = "INSERT INTO marks (path, mark) VALUES ('a', 'b') RETURNING id"

    def insert_slowly(db):
        db.begin_appending()
        db.value(insert)
        inserted.set()
        db.execute("SELECT pg_sleep(0.3)")

    writing = threading.Thread(target=slow.write, args=(insert_slowly,))
    writing.start()
    inserted.wait(10)
    quick.write(lambda db: (db.begin_appending(), db.execute(insert)))
    last = quick.last_settled("marks")
    assert quick.read(lambda db: db.value("SELECT count(*) FROM marks WHERE id <= ?", last)) == 2
    writing.join()


async def test_an_exchange_takes_a_few_round_trips(serve, cluster):
    site = serve({f"/{number}": page(f"/{number + 1}") for number in range(40)})
    with delayed(cluster.port, 0.01) as link:
        job = Crawler(site.url("/0"), **QUICK, state=cluster.url_at(link.port), name="trips")
        counts = []
        job.on()(lambda _: counts.append(link.messages))
        await job.crawl()
    assert (counts[-1] - counts[0]) / 40 <= 6  # each page of a chain needs an exchange of its own
