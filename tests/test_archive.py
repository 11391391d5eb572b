"""The WARC file: what goes into it, each capture exactly once, and that it is the only copy."""

import random
import shutil
from collections import Counter
from contextlib import closing
from typing import NamedTuple

import pytest
from test_upgrade import release  # noqa: F401
from warcio.archiveiterator import ArchiveIterator

from crawler import Crawler
from crawler.outputs.archive import view
from crawler.store import open_store
from crawler.store.database import Database

from commands import QUICK, run
from web import Answer, answer, html, moved, numbered, page, words_for

WARC = {"warc": "a.warc.gz"}


class Kept(NamedTuple):
    kind: str
    path: str
    fields: dict
    status: str | None
    body: bytes


def kept(file, robots=False):
    """The responses and revisits in a file, whose digests must all be right."""
    found = []
    with file.open("rb") as stream:
        for record in ArchiveIterator(stream, check_digests="raise"):
            fields = dict(record.rec_headers.headers)
            body = record.content_stream().read()
            if record.rec_type in ("response", "revisit"):
                path = "/" + fields["WARC-Target-URI"].split("/", 3)[3]
                status = record.http_headers and record.http_headers.get_statuscode()
                found.append(Kept(record.rec_type, path, fields, status, body))
    return [each for each in found if robots or each.path != "/robots.txt"]


def paths(file):
    return sorted(each.path for each in kept(file))


def rows_left(**state):
    with closing(open_store(Crawler(**state).job)) as db:
        sql = "SELECT (SELECT count(*) FROM captures) + (SELECT count(*) FROM pieces)"
        return db.read(Database.value, sql)


def css(text):
    return answer(text, kind="text/css")


def noise(size, seed=0):
    return random.Random(seed).randbytes(size)


def validated(markup):
    def route(hit):
        if hit.headers.get("If-None-Match") == '"1"':
            return Answer(status=304)
        return html(markup, ETag='"1"')

    return route


def pages(count):
    return {"/": page(*numbered(count)), "*": lambda hit: html(words_for(hit.path))}


# Requisites


@pytest.fixture
def styled(serve):
    cdn = serve({"*": answer("x", kind="image/png")})
    home = f"""<link rel=stylesheet href=/css/a.css><script src=/a.js></script>
        <img src=/1.png srcset="/2.png 2x, {cdn.url("/3.png")} 3x"><img src=/private/4.png>
        <a href={cdn.url("/5.png")}><img src={cdn.url("/5.png")}></a><img src=/lost.png>
        <a href={cdn.url("/page")}>elsewhere</a>"""
    site = serve(
        {
            "/robots.txt": answer("User-agent: *\nDisallow: /private"),
            "/docs/": html(home),
            "/css/a.css": css('@import "b.css"; p { background: url(../6.png) }'),
            "/css/b.css": css("@import 'a.css'; @font-face { src: url(f.woff2) }"),
            "/lost.png": answer(status=404),
            "*": answer("x", kind="image/png"),
        }
    )
    return site, cdn


async def test_requisites_are_archived_from_any_host_path_and_depth(styled, tmp_path, state):
    site, cdn = styled
    summary = await run(
        site.url("/docs/"),
        requisites=True,
        include="/docs/*",
        depth=0,
        allow_private=True,
        warc=tmp_path / "a.warc",
        **state,
    )
    own = ["/1.png", "/2.png", "/6.png", "/a.js", "/css/a.css", "/css/b.css", "/css/f.woff2"]
    assert sorted(site.pages) == [*own, "/docs/", "/lost.png"]
    assert sorted(cdn.pages) == ["/3.png", "/5.png"]
    assert paths(tmp_path / "a.warc") == sorted(site.pages + cdn.pages)
    assert summary.pages == 1
    assert summary.records == 1
    assert summary.count("requisite") == 9
    assert summary.fates["refused"] == {"robots.txt": 1}
    assert summary.fates["failed"] == {"HTTP 404": 1}


async def test_a_job_that_does_not_ask_fetches_no_requisite(styled, tmp_path):
    site, _ = styled
    await run(site.url("/docs/"), warc=tmp_path / "a.warc")
    assert site.pages == ["/docs/"]


async def test_a_page_that_passes_for_an_image_is_still_crawled(serve):
    site = serve({"/": html("<img src=/a><a href=/b>b</a>"), "/a": page("/c"), "/b": page("/a")})
    assert (await run(site.url(), requisites=True)).pages == 4
    assert sorted(site.pages) == ["/", "/a", "/b", "/c"]


async def test_endless_imports_end(serve):
    endless = {"*": lambda hit: css(f"@import '{hit.path}x';")}
    site = serve({"/": html("<link rel=stylesheet href=/s>"), **endless})
    summary = await run(site.url(), requisites=True)
    assert summary.fates["requisite"] == {"": 10, "nested too deep": 1}


# Records


async def test_a_record_has_the_servers_address(serve, tmp_path):
    site = serve()
    await run(site.url(), warc=tmp_path / "a.warc")
    assert kept(tmp_path / "a.warc")[0].fields["WARC-IP-Address"] == site.host


@pytest.mark.parametrize("name", ["a.warc", "a.warc.gz"])
async def test_downloads_of_any_size_are_archived(serve, tmp_path, state, name):
    large = noise(5_000_000)
    files = {"/s.pdf": answer(b"small"), "/l.pdf": answer(large), "/own": answer(b"awaited")}
    site = serve({"/": page("/s.pdf", "/l.pdf"), **files})
    folder = {"match": "*.pdf", "folder": tmp_path / "files"}
    job = Crawler(site.url(), **QUICK, files=folder, warc=tmp_path / name, **state)

    @job.on("/")
    async def home(_):
        await job.download(site.url("/own"))

    await job.crawl()
    await job.crawl(refresh=True)
    bodies = {each.path: each.body for each in kept(tmp_path / name) if each.kind == "response"}
    assert [bodies[path] for path in files] == [b"small", large, b"awaited"]
    assert [each.kind for each in kept(tmp_path / name)] == ["response"] * 4 + ["revisit"] * 4
    assert rows_left(**state) == 0


async def test_a_cut_body_says_so_and_does_not_replay_as_whole(serve, tmp_path):
    head = b"HTTP/1.1 200 OK\r\nContent-Type: text/html\r\n"
    site = serve(
        {
            "/robots.txt": answer("# a long file\n" * 60_000),
            "/": page("/long", "/broken"),
            "/long": Answer(raw=[head + b"\r\n", b"x" * 5000]),
            "/broken": Answer(raw=[head + b"Content-Length: 99\r\n\r\nthe start"]),
        }
    )
    await run(site.url(), warc=tmp_path / "a.warc", body_bytes=1000, retries=1)
    records = kept(tmp_path / "a.warc", robots=True)
    assert sorted((each.path, each.fields.get("WARC-Truncated", "")) for each in records) == [
        ("/", ""),
        ("/broken", "disconnect"),
        ("/long", "length"),
        ("/robots.txt", "length"),
    ]
    assert [each.body for each in records if each.path == "/broken"] == [b"the start"]
    replayed = await Crawler(site.url()).crawl(replay=tmp_path / "a.warc")
    assert replayed.fates["failed"] == {"cut body": 2}


@pytest.fixture
def changing(serve):
    return serve(
        {
            "/": page("/tagged", "/changed", "/old"),
            "/tagged": validated("<title>tagged</title>"),
            "/changed": [page(title="one"), page(title="two")],
            "/old": moved("/"),
        }
    )


def kinds(records):
    return {each.path: each.fields.get("WARC-Profile", "").rpartition("/")[2] for each in records}


REFRESHED = {
    "/": "identical-payload-digest",
    "/tagged": "server-not-modified",
    "/changed": "",
    "/old": "",
}


def test_an_unchanged_body_is_a_revisit_that_replays(changing, folder, state):
    folder.job(changing.url(), output=WARC, **state).run()
    first = {each.path: each.fields for each in kept(folder.path / "a.warc.gz")}
    folder.run("run", "job.toml", "--refresh")
    second = kept(folder.path / "a.warc.gz")[4:]
    assert kinds(second) == REFRESHED
    for revisit in (each for each in second if each.kind == "revisit"):
        original = first[revisit.path]
        assert revisit.body == b""
        assert revisit.fields["WARC-Refers-To"] == original["WARC-Record-ID"]
        assert revisit.fields["WARC-Refers-To-Date"] == original["WARC-Date"]
        assert revisit.fields["WARC-Payload-Digest"] == original["WARC-Payload-Digest"]
    folder.run("run", "job.toml", "--replay")
    titles = [each["title"] for each in folder.records("replay-pages.jsonl")]
    assert sorted(titles) == ["page", "tagged", "two"]


def test_an_archive_of_the_last_release_goes_on(changing, folder, state, release):  # noqa: F811
    folder.job(changing.url(), output=WARC, **state).run(env=release)
    before = (folder.path / "a.warc.gz").read_bytes()
    assert folder.run("export", "job.toml", "-o", "b.warc").code == 0
    assert kept(folder.path / "b.warc") == kept(folder.path / "a.warc.gz")
    assert folder.run("run", "job.toml", "--refresh").code == 0
    assert (folder.path / "a.warc.gz").read_bytes().startswith(before)
    second = kept(folder.path / "a.warc.gz")[4:]
    assert sorted(each.path for each in second if each.kind == "revisit") == ["/", "/tagged"]
    assert rows_left(**state) == 0


# The only copy


def test_kills_leave_each_capture_once_and_none_in_the_state(serve, folder, state):
    site = serve(
        {"/": page(*numbered(150)), "*": lambda hit: html(noise(20_000, hit.path).hex())},
    )
    folder.job(site.url(), output=WARC, politeness={"delay": 0.01}, **state)
    for hits in (40, 100):
        folder.start().until(lambda hits=hits: len(site.hits) > hits).kill()
        with (folder.path / "a.warc.gz").open("ab") as file:
            file.write(b"\x1f\x8b half a record")
    assert folder.run().code == 0
    assert paths(folder.path / "a.warc.gz") == sorted(["/", *numbered(150)])
    assert rows_left(**state) == 0
    assert sum(each.stat().st_size for each in folder.path.glob("job.state/*")) < 800_000


class Killed(BaseException):
    pass


@pytest.mark.parametrize("step", range(8))
async def test_a_stop_before_any_write_to_the_state_loses_nothing(
    serve, tmp_path, monkeypatch, step
):
    site = serve(pages(3))
    settings = {"state": tmp_path / "state", "output": {"warc": tmp_path / "a.warc"}}
    await run(site.url(), state=settings["state"], output=settings["output"] | {"write": False})
    writes = iter(range(step))
    write = Database.write

    def dying(db, work, *arguments):
        if next(writes, None) is None:
            raise Killed
        return write(db, work, *arguments)

    with closing(open_store(Crawler(**settings).job)) as db, monkeypatch.context() as patch:
        patch.setattr(Database, "write", dying)
        with pytest.raises(Killed):
            view.ArchiveView(db, db, tmp_path / "a.warc").advance(final=True)
            raise Killed
    await run(site.url(), **settings)
    assert paths(tmp_path / "a.warc") == ["/", "/p0", "/p1", "/p2"]
    assert rows_left(state=settings["state"]) == 0


def test_starting_over_keeps_all_that_a_killed_run_had_committed(serve, folder):
    site = serve(pages(3))
    folder.job(site.url(), output=WARC, limits={"pages": 1}).run()
    folder.job(site.url(), output=WARC | {"write": False}).run()
    folder.job(site.url(), output=WARC).run("run", "job.toml", "--fresh")
    assert paths(folder.path / "a.1.warc.gz") == ["/", "/p0", "/p1", "/p2"]
    assert [each.kind for each in kept(folder.path / "a.warc.gz")] == ["response"] * 4


async def test_a_job_with_no_state_keeps_the_file_of_each_run(serve, tmp_path):
    site = serve()
    for _ in range(2):
        await run(site.url(), warc=tmp_path / "a.warc")
    assert [each.kind for each in kept(tmp_path / "a.warc")] == ["response"]
    assert [each.kind for each in kept(tmp_path / "a.1.warc")] == ["response"]


@pytest.mark.parametrize("name", ["a.warc", "a.warc.gz"])
async def test_a_replay_takes_no_page_from_a_torn_record(serve, tmp_path, name):
    site = serve({"/": html(noise(5000).hex())})
    await run(site.url(), warc=tmp_path / name)
    (tmp_path / name).write_bytes((tmp_path / name).read_bytes()[:-2000])
    summary = await Crawler(site.url()).crawl(replay=tmp_path / name)
    assert summary.fates == {"failed": {"cut body": 1}}


def test_a_missing_file_is_named_and_a_refresh_makes_a_whole_one(changing, folder, state):
    folder.job(changing.url(), output=WARC, **state).run()
    file = folder.path / "a.warc.gz"
    file.rename(folder.path / "away")
    assert "a.warc.gz is missing" in folder.run().err
    assert not file.exists()
    assert "is missing" in folder.run("export", "job.toml", "-o", "b.warc").err
    assert not (folder.path / "b.warc").exists()
    (folder.path / "away").rename(file)
    assert "is missing" not in folder.run().err
    file.unlink()
    folder.run("run", "job.toml", "--refresh")
    assert kinds(kept(file)) == dict.fromkeys(REFRESHED, "")


def test_an_edited_file_is_left_alone(serve, folder):
    folder.job(serve().url(), output=WARC).run()
    file = folder.path / "a.warc.gz"
    file.write_bytes(joined := file.read_bytes() * 2)
    assert folder.run("run", "job.toml", "--refresh").code == 2
    assert file.read_bytes() == joined


def test_the_archive_follows_a_new_name_and_a_moved_folder(changing, folder):
    (folder.path / "here").mkdir()
    folder.job(changing.url(), file="here/job.toml", output={"warc": "b.warc"})
    folder.run("run", "here/job.toml")
    folder.job(changing.url(), file="here/job.toml", output=WARC).run("run", "here/job.toml")
    shutil.move(folder.path / "here", folder.path / "there")
    assert folder.run("run", "there/job.toml", "--refresh").code == 0
    records = kept(folder.path / "there/a.warc.gz")
    assert records[:4] == kept(folder.path / "there/b.warc")
    assert kinds(records[4:]) == REFRESHED


def test_an_export_joins_the_file_and_what_waits_in_the_state(changing, folder, state):
    folder.job(changing.url(), output=WARC, **state).run()
    folder.job(changing.url(), output=WARC | {"write": False}, **state)
    folder.run("run", "job.toml", "--refresh")
    for _ in range(2):
        assert folder.run("export", "job.toml", "-o", "b.warc").code == 0
    assert kinds(kept(folder.path / "b.warc")[4:]) == REFRESHED
    assert "own WARC file" in folder.run("export", "job.toml", "-o", "a.warc.gz").err


def test_of_two_machines_one_writes_the_whole_archive(serve, folder, cluster):
    sites = [serve(pages(30)) for _ in range(4)]
    shared = {"state": cluster.url, "name": folder.path.name, "politeness": {"delay": 0.04}}
    for name in "ab":
        output = {"warc": f"{name}.warc"}
        folder.job(*(site.url() for site in sites), file=f"{name}.toml", output=output, **shared)
    machines = [folder.start("run", f"{name}.toml") for name in "ab"]
    assert [each.wait().code for each in machines] == [0, 0]
    (file,) = folder.path.glob("*.warc")
    assert Counter(paths(file)) == dict.fromkeys(["/", *numbered(30)], 4)


async def test_another_machine_carries_on_when_the_first_is_gone(
    serve, tmp_path, cluster, monkeypatch, caplog
):
    site = serve(pages(3))
    shared = {"state": cluster.url, "name": tmp_path.name}
    with monkeypatch.context() as patch:
        patch.setattr("socket.gethostname", lambda: "first")
        await run(site.url(), warc=tmp_path / "a.warc", pages=2, **shared)
    (tmp_path / "a.warc").rename(tmp_path / "far.warc")
    monkeypatch.setattr(view, "LAST_PATIENCE", 0.1)
    await run(site.url(), warc=tmp_path / "a.warc", **shared)
    assert paths(tmp_path / "far.warc") + paths(tmp_path / "a.warc") == ["/", "/p0", "/p1", "/p2"]
    assert "a.warc on first has 3 earlier captures" in caplog.text


async def test_a_page_that_refuses_the_purpose_is_not_kept(serve, tmp_path):
    reserved = html('<meta name="tdm-reservation" content="1"><a href="/beyond">on</a>')
    site = serve({"/": page("/reserved"), "/reserved": reserved, "/beyond": html("Open to all")})
    await run(site.url(), purpose="ai-train", warc=str(tmp_path / "a.warc.gz"))
    assert [path for path in paths(tmp_path / "a.warc.gz") if "." not in path] == ["/", "/beyond"]
