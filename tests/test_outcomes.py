"""What becomes of a URL when the web, or the program around the crawl, does something awkward."""

import asyncio
import os
import subprocess
import sys
from contextlib import aclosing

import pytest
from warcio.archiveiterator import ArchiveIterator

from crawler import crawl
from crawler.job import load
from crawler.outputs.redaction import Redactor

from commands import QUICK
from web import Answer, answer, data, html, moved, numbered, page

WALL = html("<a href=/trap>x</a>", status=403, cf_mitigated="challenge")
FEED = "<rss><channel><item><title>Tea</title><link>/tea</link></item></channel></rss>"


def listing(site, tag, *paths):
    entry = "sitemap" if tag == "sitemapindex" else "url"
    entries = "".join(f"<{entry}><loc>{site.url(path)}</loc></{entry}>" for path in paths)
    return answer(f"<{tag}>{entries}</{tag}>", kind="application/xml")


async def test_a_wall_is_no_page_and_old_records_stay(serve, make, folder, state):
    site = serve({"/": page("/tea"), "/tea": [page(title="Assam"), WALL]})
    job = make(site.url(), **state)
    job.on("/tea", statuses=[403])(lambda each: each.emit({"title": each.title}))
    await job.crawl()
    summary = await job.crawl(refresh=True)
    assert folder.records() == [{"title": "Assam"}]
    assert "/trap" not in site.pages
    assert summary.fates["failed"] == {"bot wall": 1}
    assert not summary.complete
    assert "Ask the site's owner" in str(summary)


async def test_a_wall_before_a_handlers_fetch_is_named_as_a_wall(serve, make):
    site = serve({"/api": WALL})
    job = make(site.url())
    job.on()(lambda _: job.fetch(site.url("/api")))
    assert (await job.crawl()).fates["failed"] == {"bot wall": 1}


async def test_a_seed_that_moves_by_meta_refresh_widens_the_scope(serve, make):
    new = serve({"/": page("/a")})
    move = f'<meta http-equiv=refresh content="0; url={new.url()}">'
    old = serve({"/": html(f"<meta name=robots content=none>{move}")})
    await make(old.url(), allow_private=True, depth=1).crawl()
    assert new.pages == ["/", "/a"]


async def test_a_seed_that_is_a_feed_is_read_and_handled(serve, make, folder):
    site = serve({"/": answer(FEED, kind="application/rss+xml")})
    await make(site.url(), extract={"each": "item", "fields": {"name": "title"}}).crawl()
    assert folder.records() == [{"url": site.url(), "name": "Tea"}]
    assert site.pages == ["/", "/tea"]


@pytest.mark.parametrize(("pattern", "handled"), [("*", "/a"), ("*.xml", "/sitemap.xml")])
async def test_a_sitemap_goes_only_to_a_handler_that_names_it(
    serve, make, folder, pattern, handled
):
    site = serve()
    site.routes["/sitemap.xml"] = listing(site, "urlset", "/a")
    job = make(site.url("/sitemap.xml"))
    job.on(pattern)(lambda each: each.emit({"url": each.url}))
    await job.crawl()
    assert folder.urls() == [site.url(handled)]


@pytest.mark.parametrize("choice", [{"sitemap_include": "*tea*"}, {"sitemap_exclude": "*blog*"}])
async def test_patterns_choose_which_sitemaps_are_read(serve, make, choice):
    site = serve({"/teas.xml": moved("/2.xml")})
    site.routes["/sitemap.xml"] = listing(site, "sitemapindex", "/teas.xml", "/blog.xml")
    site.routes["/2.xml"] = listing(site, "urlset", "/assam")
    await make(site.url(), sitemaps=True, **choice).crawl()
    assert "/assam" in site.pages
    assert "/blog.xml" not in site.pages


@pytest.mark.parametrize(
    ("reply", "kind"),
    [
        (data({"a": 1}), "not read by [[extract]]"),
        (answer(FEED, kind="text/xml"), "not read by [[extract]]"),
        (html("<meta name=robots content=nofollow><a href=/x>x</a>"), "marked nofollow"),
        (answer(b"0" * 1_100_000, kind="video/mp4"), "not downloaded"),
    ],
    ids=["json", "feed", "nofollow", "large"],
)
async def test_the_summary_names_a_page_that_was_not_used_in_full(serve, make, reply, kind):
    site = serve({"/": page("/it"), "/it": reply})
    said = str(await make(site.url(), extract={"fields": {"name": "h1"}}).crawl())
    assert f"Of those {kind} (1)" in said
    assert site.url("/it") in said


async def test_a_refusal_that_comes_with_a_304_takes_the_record(serve, make, folder, state):
    rules = [answer(""), answer("User-agent: *\nContent-Signal: ai-train=no")]
    site = serve({"/robots.txt": rules, "/": [page(ETag='"1"'), answer(status=304)]})
    job = make(site.url(), purpose="ai-train", **state)
    assert (await job.crawl()).records == 1
    await job.crawl(refresh=True)
    assert folder.records() == []


@pytest.mark.parametrize("retries", [1, 3])
async def test_a_url_that_resets_is_not_tried_past_the_retries(serve, make, retries):
    site = serve({"/": page("/reset"), "/reset": Answer(reset=True)})
    summary = await make(site.url(), retries=retries).crawl()
    assert site.counts["/reset"] == 1 + retries
    assert summary.failed == 1


@pytest.mark.parametrize(
    ("path", "headers", "suffix"),
    [
        ("/get.php", {"Content_Disposition": "attachment; filename=../a.XLSX"}, ".xlsx"),
        ("/get.php", {"Content_Disposition": "inline; filename*=UTF-8''%C3%A7ay.csv"}, ".csv"),
        ("/get", {"kind": "application/pdf"}, ".pdf"),
        ("/get.jpg", {"kind": "image/webp"}, ".webp"),
        ("/get.jpeg", {"kind": "image/jpeg"}, ".jpeg"),
        ("/get.docx", {"kind": "application/zip"}, ".docx"),
        ("/get.pdf", {"kind": "application/octet-stream"}, ".pdf"),
    ],
)
async def test_a_matched_download_gets_its_headers_suffix(
    serve, make, folder, path, headers, suffix
):
    site = serve({"/": page(path), path: answer(b"x", ETag='"1"', **headers)})
    files = {"match": "/get*", "folder": folder.path / "files"}
    job = make(site.url(), files=files, state=folder.path / "state")
    await job.crawl()
    await job.crawl(refresh=True)
    assert [file.suffix for file in folder.path.glob("files/*/*")] == [suffix]
    assert site.on(path)[1].headers["If-None-Match"] == '"1"'


async def test_each_name_that_download_gives_is_a_file(serve, make, folder):
    site = serve()
    job = make(site.url(), ignore_params="v")
    links = ["/~a.jpg?v=1", "/~a.jpg?v=2", "/%7Ea.jpg"]
    job.on("/")(lambda each: [each.emit({"file": each.download(link)}) for link in links])
    await job.crawl()
    names = [record["file"] for record in folder.records()]
    assert [(folder.path / "files" / name).exists() for name in names] == [True] * 3


@pytest.mark.parametrize(
    ("secret", "text", "kept"),
    [
        ("password", '<a href="/admin/">admin</a> administer', None),
        ("password", "Password: admin.", "Password: [secret]."),
        ("password", "ftp://me:admin@host/", "ftp://me:[secret]@host/"),
        ("word", "/admin/ admin.css ?k=admin admin", "/admin/ admin.css ?k=[secret] [secret]"),
        ("token", "/s3cr3t/xs3cr3t", "/[secret]/x[secret]"),
    ],
)
def test_no_more_is_altered_than_a_secret_needs(secret, text, kept):
    settings = {
        "password": {"auth": {"user": "me", "password": "admin"}},
        "word": {"secrets": ["admin"]},
        "token": {"secrets": ["s3cr3t"]},
    }
    redactor = Redactor(load.from_settings(settings[secret]))
    assert redactor.hide(text.encode()).decode() == (kept or text)


async def test_the_archive_marks_what_it_alters_and_can_leave_an_answer_out(serve, make, folder):
    routes = {"/": moved("/admin/"), "/admin/": page("/echo"), "/echo": html("sent t0ken-t0ken")}
    site = serve(routes | {"/token": answer("t0ken-t0ken")})
    archive = folder.path / "a.warc"
    job = make(site.url(), warc=archive, auth={"user": "me", "password": "admin"})
    tokens = []

    @job.before_request
    async def sign(request):
        if not tokens:
            tokens.append((await job.fetch(site.url("/token"), archive=False)).text)
        request.headers["X-Token"] = tokens[0]

    await job.crawl()
    with archive.open("rb") as file:
        fields = [each.rec_headers for each in ArchiveIterator(file) if each.rec_type == "response"]
    altered = {each["WARC-Target-URI"]: each["Crawler-Altered"] for each in fields}
    assert {url: part for url, part in altered.items() if part} == {site.url("/echo"): "body"}
    assert b"t0ken" not in archive.read_bytes()
    assert (await job.crawl(replay=archive)).pages == 2


async def test_leaving_the_loop_keeps_each_record_and_the_rest_stays_queued(serve, folder, state):
    site = serve({"/": page(*numbered(40))})
    settings = QUICK | state | {"output": folder.path / "pages.jsonl"}
    async with aclosing(crawl(site.url(), **settings)) as pages:
        count = 0
        async for each in pages:
            each.emit({"url": each.url})
            count += 1
            if count == 10:
                break
    assert len(folder.urls()) == 10
    async for each in crawl(site.url(), **settings):
        each.emit({"url": each.url})
    assert folder.urls() == sorted(map(site.url, ["/", *numbered(40)]))


LEAVER = """
import asyncio, sys, crawler
async def main():
    pages = crawler.crawl(sys.argv[1], delay=0, output="pages.jsonl")
    async for page in pages:
        page.emit({"url": page.url})
        print(page.url)
        if page.url.endswith("p20"):
            break
    %s
asyncio.run(main())
"""


@pytest.mark.parametrize("then", ["pass", "del pages", "del pages; await asyncio.sleep(0.002)"])
def test_a_program_that_ends_right_after_its_loop_keeps_its_records(serve, folder, then):
    site = serve({"/": page(*numbered(40))})
    command = [sys.executable, "-c", LEAVER % then, site.url()]
    ending = subprocess.run(command, cwd=folder.path, capture_output=True, check=True, timeout=60)
    assert folder.urls() == sorted(ending.stdout.decode().split())
    assert ending.stderr == b""


async def test_a_cancelled_crawl_keeps_its_records(serve, make, folder):
    job = make(serve({"/": page(*numbered(200))}).url(), delay=0.005)
    emitted = []

    @job.on()
    async def handle(each):
        each.emit({"url": each.url})
        emitted.append(each.url)
        if len(emitted) == 10:
            running.cancel()

    running = asyncio.create_task(job.crawl())
    with pytest.raises(asyncio.CancelledError):
        await running
    assert folder.urls() == sorted(emitted)


def test_a_broken_standard_error_does_not_change_the_status(serve, folder):
    reader, writer = os.pipe()
    os.close(reader)
    command = [sys.executable, "-m", "crawler", "run", serve().url(), "--delay", "0"]
    ending = subprocess.run(command, cwd=folder.path, stderr=writer, check=False)
    os.close(writer)
    assert ending.returncode == 0


async def test_a_file_that_was_matched_first_also_comes_under_a_handlers_name(serve, make, folder):
    routes = {"/": page("/get", "/next"), "/next": page("/last")}
    site = serve(routes | {"/get": answer(b"%PDF", kind="application/pdf")})
    job = make(site.url(), files={"match": "/get", "folder": folder.path / "files"})
    job.on("/last")(lambda each: each.emit({"file": each.download("/get")}))
    await job.crawl()
    assert (folder.path / "files" / folder.records()[0]["file"]).read_bytes() == b"%PDF"


async def test_the_summary_tells_of_a_duplicate_with_other_data(serve, make):
    job = make(serve({"/": page("/a", "/b")}).url())
    job.on("/a", "/b")(lambda each: each.follow("/item", data={"from": each.url}))
    assert "1 request with other data" in str(await job.crawl())
