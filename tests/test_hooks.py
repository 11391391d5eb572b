"""Record hooks, sinks, counters, arguments and the options of a request."""

import asyncio
import json
import subprocess
import sys
import typing

import msgspec
import pytest

from crawler import Crawler, CrawlerError, FetchError, JobError
from crawler.job.keywords import Settings
from crawler.job.model import Job
from crawler.run import sinks

from web import answer, data, html, moved, numbered, page


async def emit_url(each):
    each.emit({"url": each.url}, key=each.url)


async def test_record_hooks_clean_and_drop_in_turn_also_the_fields_records(serve, make, folder):
    site = serve({"/": html("<li>4.50<li>sold out<li>8")})
    job = make(site.url(), extract={"each": "li", "fields": {"price": "::text"}})
    job.on_record(lambda record: record if record["price"][0].isdigit() else None)

    @job.on_record
    async def to_number(record):
        return {"price": float(record["price"])}

    summary = await job.crawl()
    assert folder.records() == [{"price": 4.5}, {"price": 8.0}]
    assert "a record hook dropped 1 record" in str(summary)


async def test_a_record_hook_that_raises_fails_its_page_whole(serve, make, folder):
    job = make(serve({"/": html("<li>1<li>x")}).url())
    job.on()(lambda each: [each.emit({"n": n}) for n in each.get_all("li")])
    job.on_record(lambda record: {"n": int(record["n"])})
    summary = await job.crawl()
    assert summary.fates["failed"] == {"handler failed": 1}
    assert folder.records() == []


async def test_counters_count_only_pages_that_are_committed(serve, make):
    job = make(serve({"/": page(*numbered(3))}).url())

    @job.on("/p*")
    async def handle(each):
        each.count("teas", 2)
        assert not each.url.endswith("p1")

    summary = await job.crawl()
    assert summary.counters == {"teas": 4}
    assert "Counted  teas (4)" in str(summary)


async def test_a_handler_that_returns_a_record_is_told(serve, make):
    job = make(serve().url())
    job.on()(lambda each: {"title": each.title})
    assert "a handler returned a record" in str(await job.crawl())


async def test_the_summary_gives_bytes_and_response_times(serve, make):
    summary = await make(serve({"/": html("x" * 2000, after=0.05)}).url()).crawl()
    assert summary.responses == 2
    assert summary.bytes == 2000
    assert summary.slowest_response_seconds >= 0.04
    assert "Traffic  2.0 kB in 2 responses" in str(summary)


async def test_a_program_reads_a_running_crawls_progress(serve, make):
    job = make(serve({"/": page("/last")}).url())
    seen = []
    job.on("/")(emit_url)
    job.on("/last")(lambda _: seen.append(job.progress()))
    await job.crawl()
    assert seen[0].records == 1
    assert seen[0].queued == 1
    assert job.progress() is None


async def test_a_sink_that_fails_loses_nothing(serve, make, state):
    site = serve({"/": page(*numbered(20))})
    received = []

    def job(broken):
        made = make(site.url(), retries=1, **state)
        made.on()(emit_url)

        @made.sink
        def store(changes):
            if broken:
                raise ConnectionError("the database is away")
            received.extend(change.key for change in changes)

        return made

    with pytest.raises(CrawlerError, match="the sink store failed: ConnectionError"):
        await job(broken=True).crawl()
    await job(broken=False).crawl()
    await job(broken=False).crawl()
    assert sorted(received) == sorted(map(site.url, ["/", *numbered(20)]))


async def test_a_sink_gets_the_last_records_of_a_run_that_is_stopped(serve, make, folder):
    job = make(serve({"/": page(*numbered(50))}).url(), delay=0.01)
    received = []
    job.sink(received.extend)

    @job.on()
    async def handle(each):
        await emit_url(each)
        if each.url.endswith("p5"):
            job.stop()

    await job.crawl()
    assert [change.record for change in received] == folder.records()


async def test_a_slow_sink_holds_the_crawl_back(serve, make, monkeypatch):
    monkeypatch.setattr(sinks, "MOST_LAG", 5)
    site = serve({"/": page(*numbered(150))})
    job = make(site.url(), delay=0.01, exhaustive=True)
    job.on()(emit_url)
    asked = []

    @job.sink
    async def slow(_):
        while len(asked) < 2 or asked[-1] != asked[-2]:  # until the requests stop
            asked.append(len(site.pages))
            await asyncio.sleep(0.3)

    assert (await job.crawl()).pages == 151
    assert asked[-1] < 151


def test_two_sinks_need_two_names():
    job = Crawler()
    job.sink(lambda _: None)
    with pytest.raises(JobError, match="two sinks"):
        job.sink(lambda _: None)


async def test_a_request_hook_is_bare_or_has_patterns(serve, make):
    site = serve({"/": page("/api/1")})
    job = make(site.url())
    job.before_request(lambda request: request.headers.add("X-All", "1"))
    job.before_request("/api/*")(lambda request: request.headers.add("X-Api", "1"))
    await job.crawl()
    assert [hit.path for hit in site.hits if "X-Api" in hit.headers] == ["/api/1"]
    assert all("X-All" in hit.headers for hit in site.hits)


async def test_a_raw_body_is_sent_as_it_is(serve, make):
    site = serve()
    job = make()
    job.add(site.url("/soap"), body="<ç/>", headers={"Content-Type": "text/xml"})
    await job.crawl()
    [hit] = site.on("/soap")
    assert hit.method == "POST"
    assert hit.body == "<ç/>".encode()
    assert hit.headers["Content-Type"] == "text/xml"


async def test_a_requests_key_says_what_is_new(serve, make):
    site = serve()
    job = make()
    for path, key in [("/same", "en"), ("/same", "tr"), ("/a?t=1", 7), ("/a?t=2", 7)]:
        job.add(site.url(path), key=key)
    await job.crawl()
    assert sorted(site.pages) == ["/a?t=1", "/same", "/same"]


async def test_a_redirect_that_is_not_followed_goes_to_the_handler(serve, make, folder):
    site = serve({"/out": moved("/target")})
    job = make()
    job.add(site.url("/out"), redirects=False, route="out")
    job.route("out")(lambda each: each.emit({"to": each.headers["Location"]}))
    assert (await job.crawl()).complete
    assert folder.records() == [{"to": "/target"}]
    assert site.pages == ["/out"]


async def test_an_option_of_none_is_one_not_given(serve, make):
    job = make(serve().url())
    job.on("/")(lambda each: each.follow("/a", render=None, priority=None, headers=None, key=None))
    assert (await job.crawl()).pages == 2


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"body": {"a": 1}}, "use json= or form="),
        ({"body": b"", "json": 1}, "one body"),
        ({"route": print}, "route must be text"),
        ({"key": ""}, "cannot be empty"),
        ({"method": "GET /"}, "not an HTTP method"),
    ],
)
def test_a_bad_option_is_refused_where_it_is_given(options, said):
    with pytest.raises((TypeError, ValueError), match=said):
        Crawler().add("https://shop.example/", **options)


async def test_a_failure_carries_its_requests_data(serve, make):
    job = make(serve({"/lost.jpg": answer(status=404)}).url())
    failures = []
    job.on("/")(lambda each: each.download("/lost.jpg", data={"sku": 7}))
    job.on_error(failures.append)
    await job.crawl()
    assert [failure.data for failure in failures] == [{"sku": 7}]


async def test_a_record_learns_whether_its_download_came(serve, make, folder):
    site = serve({"/a.jpg": answer(b"JPEG", kind="image/jpeg"), "/b.jpg": answer(status=404)})
    job = make(site.url())

    @job.on("/")
    async def handle(each):
        for path in ("/a.jpg", "/b.jpg"):
            try:
                each.emit({"file": await job.download(site.url(path))})
            except FetchError as error:
                each.emit({"error": error.kind})

    await job.crawl()
    saved, lost = folder.records()
    assert (folder.path / "files" / saved["file"]).read_bytes() == b"JPEG"
    assert lost == {"error": "HTTP 404"}
    assert len(list(folder.path.glob("files/*/*"))) == 1


async def test_a_start_hooks_seeds_are_for_its_own_run(serve, make, state):
    site = serve({"/today": [data("/monday"), data("/tuesday")]})
    job = make(**state)

    @job.on_start
    async def begin():
        job.add(site.url((await job.fetch(site.url("/today"))).json()))

    await job.crawl()
    await job.crawl(fresh=True)
    assert site.pages == ["/today", "/monday", "/today", "/tuesday"]


async def test_a_seeds_files_columns_pass_through_a_redirect(serve, make, folder):
    site = serve({"/old": moved("/new")})
    (folder.path / "seeds.csv").write_text(f"sku,url\n7,{site.url('/old')}\n")
    job = make(seeds_file=folder.path / "seeds.csv")
    job.on()(lambda each: each.emit({"url": each.url, **each.data}))
    await job.crawl()
    assert folder.records() == [{"url": site.url("/new"), "sku": "7"}]


SPIDER = """
from crawler import Crawler
from shared import SHOP
job = Crawler(args={"since": "never", "size": 1, "kind": "tea"})
AT_IMPORT = job.args["since"]
job.on()(lambda page: page.emit({**job.args, "at_import": AT_IMPORT, "shop": SHOP}))
"""


def test_arguments_and_the_jobs_folder_reach_its_handlers(serve, folder):
    (folder.path / "spiders").mkdir()
    (folder.path / "spiders/a.py").write_text(SPIDER)
    (folder.path / "shared.py").write_text("SHOP = 'ours'")
    folder.job(serve().url(), handlers="spiders/a.py", args={"since": "always", "size": 2})
    command = [sys.executable, "-m", "crawler", "run", "../job.toml", "-a", "since=a=b", "-o", "-"]
    ending = subprocess.run(command, cwd=folder.path / "spiders", capture_output=True, check=True)
    wanted = {"since": "a=b", "size": 2, "kind": "tea", "at_import": "a=b", "shop": "ours"}
    assert json.loads(ending.stdout) == wanted


def test_a_missing_argument_says_how_to_give_it():
    with pytest.raises(KeyError, match="-a since=VALUE"):
        Crawler().args["since"]


def test_the_typed_keywords_are_the_jobs_settings():
    names = {"warc", "links"}
    for field in msgspec.structs.fields(Job):
        names.add(field.name)
        if field.name in ("agent", "scope", "politeness", "limits", "network"):
            names.update(field.type.__struct_fields__)
    assert set(typing.get_type_hints(Settings)) == names


KILLED = """
import json, os
from crawler import Crawler
job = Crawler()

@job.on("/p*")
async def product(page):
    number = int(page.url.rpartition("/p")[2])
    page.emit({"sku": str(number // 2)}, key=number // 2)
    page.count("products")

@job.on_record
async def clean(record):
    return {"sku": int(record["sku"])}

@job.sink
def store(changes):
    lines = "".join(json.dumps(change.record) + "\\n" for change in changes)
    os.write(os.open("sunk.jsonl", os.O_WRONLY | os.O_APPEND | os.O_CREAT), lines.encode())
"""


def test_keys_counters_and_a_sink_come_through_kills_exact(serve, folder, state):
    site = serve({"/": page(*numbered(200))})
    (folder.path / "job.py").write_text(KILLED)
    folder.job(site.url(), handlers="job.py", politeness={"delay": 0.005}, **state)
    for requests in (40, 90, 150):
        folder.start().until(lambda requests=requests: len(site.pages) >= requests).kill()
    ending = folder.run()
    assert "Counted  products (200)" in ending.err
    assert sorted(record["sku"] for record in folder.records()) == list(range(100))
    first_times = dict.fromkeys(record["sku"] for record in folder.records("sunk.jsonl"))
    assert list(first_times) == [record["sku"] for record in folder.records()]
