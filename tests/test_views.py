"""Outputs as views of the store: what a change costs, kills at each step, and others' files."""

import json
import os
import random
import subprocess
import sys
import tracemalloc
from contextlib import closing, suppress
from pathlib import Path
from unittest.mock import Mock

import pytest
from test_outputs import rows_of

from crawler import JobError, Page
from crawler.outputs import writer
from crawler.outputs.formats import Csv
from crawler.outputs.markdown import Document, document_of
from crawler.outputs.source import Source
from crawler.store import records

from stores import Store, record

FORMATS = ["out.jsonl", "out.jsonl.gz", "out.csv", "out.csv.gz", "out.sqlite"]


class Killed(BaseException):
    pass


@pytest.fixture
def make(tmp_path):
    made = []

    def make_store(**settings):
        made.append(Store(**{"state": tmp_path / "state", **settings}))
        return made[-1]

    yield make_store
    for store in made:
        store.close()


def item(number, version=0, size=1000):
    text = random.Random(f"{number} {version}").randbytes(size // 2).hex()
    return [record(n=str(number), text=text)]


def expected(store):
    return sorted(sorted(each.items()) for each in store.records())


def bytes_written():
    return int(Path("/proc/self/io").read_text().split("wchar: ")[1].split()[0])


def write_until_killed(store, chance, monkeypatch):
    """Die just before or just after one of the next few writes to the store."""
    left = chance.randrange(12)
    write = store.db.write

    def tick():
        nonlocal left
        left -= 1
        if left < 0:
            raise Killed

    def dying(*words):
        tick()
        result = write(*words)
        tick()
        return result

    with monkeypatch.context() as patch, suppress(Killed):
        patch.setattr(store.db, "write", dying)
        with closing(store.outputs()) as outputs:
            outputs.advance(final=chance.random() < 0.3)


@pytest.mark.skipif(sys.platform != "linux", reason="it counts writes in /proc")
@pytest.mark.parametrize("name", [name for name in FORMATS if name != "out.csv"])
def test_a_few_changes_cost_a_few_writes(make, tmp_path, name):
    store = make(output=tmp_path / name)
    store.run({n: item(n) for n in range(1, 8001)})
    store.write_outputs()
    store.run({7: item(7, 1), 3000: [], 5000: item(5000, 1), 8000: []})
    before = bytes_written()
    store.write_outputs()
    assert bytes_written() - before < (tmp_path / name).stat().st_size / 8
    assert rows_of(tmp_path / name) == expected(store)
    if name.endswith(".gz"):
        assert subprocess.run(["gzip", "-t", tmp_path / name], check=False).returncode == 0


@pytest.mark.skipif(sys.platform != "linux", reason="it counts writes in /proc")
def test_a_csv_file_is_written_once_however_the_changes_trickle_in(make, tmp_path):
    store = make(output=tmp_path / "out.csv")
    store.run({n: item(n) for n in range(1, 4001)})
    store.write_outputs()
    before = bytes_written()
    with closing(store.outputs()) as outputs:
        for number in range(1, 13):
            store.commit({number: item(number, 1)})
            outputs.advance(final=False)
        outputs.advance(final=True)
    assert bytes_written() - before < 1.3 * (tmp_path / "out.csv").stat().st_size
    assert rows_of(tmp_path / "out.csv") == expected(store)


@pytest.mark.parametrize("name", FORMATS)
def test_changes_and_kills_at_any_step_leave_each_record_once(state, tmp_path, monkeypatch, name):
    chance = random.Random(name)
    with closing(Store(**state, output=tmp_path / name, changes={"keep_runs": 2})) as store:
        for run in range(12):
            store.begin()
            for _ in range(4):
                pages = chance.sample(range(1, 80), chance.choice([1, 3, 40]))
                sizes = {n: chance.choice([0, 10, 3000, 20_000]) for n in pages}
                store.commit({n: item(n, run, size) if size else [] for n, size in sizes.items()})
                write_until_killed(store, chance, monkeypatch)
            store.end()
            if run % 3:
                store.write_outputs()
                assert rows_of(tmp_path / name) == expected(store)


def test_an_output_whose_records_all_go_is_empty(make, tmp_path):
    store = make(output=tmp_path / "out.jsonl")
    for given in (item(1), []):
        store.run({1: given})
        store.write_outputs()
    assert (tmp_path / "out.jsonl").read_bytes() == b""


def test_a_small_file_keeps_no_padding_and_a_large_one_no_long_line(make, tmp_path):
    for count, gone in ((100, 1), (6000, 900)):
        path = tmp_path / f"{count}.jsonl"
        store = make(state=tmp_path / str(count), output=path)
        store.run({n: item(n) for n in range(1, count)})
        store.write_outputs()
        store.run({50 + n: [] for n in range(gone)})
        store.write_outputs()
        assert path.read_text() == "".join(json.dumps(each) + "\n" for each in store.records())


def test_an_output_that_missed_more_runs_than_are_kept_is_written_again(make, tmp_path):
    store = make(output=tmp_path / "out.jsonl", changes={"keep_runs": 1})
    store.run({1: item(1), 2: item(2)})
    store.write_outputs()
    store.run({2: []})
    store.run()
    store.write_outputs()
    assert rows_of(tmp_path / "out.jsonl") == expected(store)


EDITS = {
    "a line taken out": lambda lines: lines[:50] + lines[51:],
    "the last lines taken off": lambda lines: lines[:50],
    "shorter, with a note": lambda lines: [*lines[:50], b'{"my": "note"}'],
    "one letter in the middle": lambda lines: [
        *lines[:50],
        lines[50].replace(b"n", b"m"),
        *lines[51:],
    ],
    "a line added": lambda lines: [*lines, b"{}\n"],
}


@pytest.mark.parametrize("edit", EDITS)
def test_an_edited_output_is_refused_and_left_alone(make, tmp_path, edit):
    path = tmp_path / "out.jsonl"
    store = make(output=path)
    store.run({n: item(n) for n in range(1, 100)})
    store.write_outputs()
    edited = b"".join(EDITS[edit](path.read_bytes().splitlines(keepends=True)))
    path.write_bytes(edited)
    os.utime(path, (1, 1))  # the test is quicker than the file system's clock
    store.run({51: []})
    with pytest.raises(JobError, match="did not write it as it is"):
        store.write_outputs()
    assert path.read_bytes() == edited


@pytest.mark.parametrize("name", FORMATS[:-1])
def test_an_output_that_only_lost_its_end_is_written_again(make, tmp_path, name):
    store = make(output=tmp_path / name)
    store.run({n: item(n) for n in range(1, 100)})
    store.write_outputs()
    os.truncate(tmp_path / name, 40_960)
    store.write_outputs()
    assert rows_of(tmp_path / name) == expected(store)


def test_a_rewrite_that_was_killed_gives_no_claim_to_a_like_file(make, tmp_path, monkeypatch):
    path = tmp_path / "out.csv"
    store = make(output=path)
    store.run({1: item(1)})
    with monkeypatch.context() as patch, pytest.raises(Killed):
        patch.setattr(Csv, "encode", Mock(side_effect=Killed))
        store.write_outputs()
    path.write_bytes("\ufeffn,text\r\n1,my own\r\n".encode())
    with pytest.raises(JobError, match="did not write it"):
        store.write_outputs()


def test_a_moved_output_is_still_patched_in_place(make, tmp_path):
    store = make(output=tmp_path / "a.jsonl")
    store.run({n: item(n) for n in range(1, 2000)})
    store.write_outputs()
    moved = (tmp_path / "a.jsonl").rename(tmp_path / "b.jsonl")
    inode = moved.stat().st_ino
    store.job.output.path = str(moved)
    store.run({5: []})
    store.write_outputs()
    assert moved.stat().st_ino == inode
    assert rows_of(moved) == expected(store)


@pytest.mark.parametrize("name", ["out.jsonl", "out.csv", "out.sqlite"])
def test_export_holds_only_a_few_large_records_at_a_time(make, tmp_path, name):
    store = make()
    store.run(*({n: [record(text="x" * 1_000_000)]} for n in range(1, 41)))
    tracemalloc.start()
    try:
        writer.export(store.db, str(tmp_path / name), Source(store.db))
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 15_000_000
    assert (tmp_path / name).stat().st_size > 40_000_000


# The Markdown folder


def give(store, pages):
    """`pages` has each page's path and its text, or None for a page that is gone."""
    outcomes = []
    for number, (path, text) in pages.items():
        page = Page.from_string(f"<title>T</title><p>{text}", f"http://site.test{path}")
        outcomes.append(store.outcome(number, document=text and document_of(page, str)))
    store.db.write(records.replace_records, outcomes)


def crawl_of(store, pages):
    store.begin()
    give(store, pages)
    store.end()
    store.write_outputs()


def texts(folder):
    return {path.name: path.read_text().split()[-1] for path in folder.iterdir()}


@pytest.mark.parametrize(
    ("url", "name"),
    [
        ("http://site.test/", "index.md"),
        ("http://site.test/docs/get-started.html", "docs_get-started.md"),
        ("http://site.test/shop?page=2", "shop_page-2.md"),
        ("http://other.test/a/", "other.test_a.md"),
        ("http://site.test/%C3%A7ay", "çay.md"),
        ("http://site.test/..%2F..%2F.bashrc", "bashrc.md"),
        ("http://site.test/-rf%00%1B%20*", "rf.md"),
        ("http://site.test/CON", "_CON.md"),
    ],
)
def test_a_file_has_a_safe_and_readable_name(url, name):
    assert Document(url, "", "").file_names("site.test")[0] == name


def test_a_long_url_gives_a_name_that_fits():
    names = Document("http://site.test/" + "%E8%8C%B6" * 500, "", "").file_names("site.test")
    assert max(len(name.encode()) for name in names) < 143


def test_pages_whose_names_clash_each_get_a_file(make, tmp_path):
    store = make(output={"markdown": tmp_path / "md"})
    crawl_of(store, {1: ("/a", "one"), 2: ("/A", "two"), 3: ("/a.html", "three")})
    assert sorted(texts(tmp_path / "md").values()) == ["one", "three", "two"]
    assert len({name.lower() for name in texts(tmp_path / "md")}) == 3


def test_a_copy_gets_the_file_when_its_original_goes(make, tmp_path):
    store = make(output={"markdown": tmp_path / "md"})
    crawl_of(store, {1: ("/a", "same"), 2: ("/b", "same")})
    assert texts(tmp_path / "md") == {"a.md": "same"}
    crawl_of(store, {1: ("/a", None)})
    assert texts(tmp_path / "md") == {"b.md": "same"}


def test_no_file_of_the_users_is_touched(make, tmp_path):
    folder = tmp_path / "md"
    folder.mkdir()
    (folder / "a.md").write_text("mine")
    (folder / "d.md").symlink_to(folder / "a.md")
    store = make(output={"markdown": folder})
    crawl_of(store, {1: ("/a", "one"), 2: ("/b", "two"), 3: ("/c", "three"), 4: ("/d", "four")})
    (folder / "b.md").write_text("edited")
    (folder / "c.md").write_text("annotated")
    crawl_of(store, {2: ("/b", "again"), 3: ("/c", None)})
    assert sorted(texts(folder).values()) == sorted(
        ["mine", "mine", "edited", "annotated", "one", "again", "four"]
    )


def test_only_files_that_change_or_are_missing_are_written(make, tmp_path):
    folder = tmp_path / "md"
    store = make(output={"markdown": folder})
    pages = {1: ("/a", "one"), 2: ("/b", "two"), 3: ("/c", "three")}
    crawl_of(store, pages)
    os.utime(folder / "a.md", (1, 1))
    (folder / "b.md").unlink()
    crawl_of(store, pages | {3: ("/c", "new")})
    assert texts(folder) == {"a.md": "one", "b.md": "two", "c.md": "new"}
    assert (folder / "a.md").stat().st_mtime == 1


def test_a_folder_that_moved_is_kept_in_step(make, tmp_path):
    store = make(output={"markdown": tmp_path / "md"})
    crawl_of(store, {1: ("/a", "one"), 2: ("/b", "two")})
    store.job.output.markdown = str((tmp_path / "md").rename(tmp_path / "moved"))
    store.write_outputs()
    crawl_of(store, {1: ("/a", "new"), 2: ("/b", None)})
    assert texts(tmp_path / "moved") == {"a.md": "new"}


def test_changes_and_kills_leave_one_file_for_each_text(state, tmp_path, monkeypatch):
    chance = random.Random(0)
    site = {}
    with closing(Store(**state, output={"markdown": tmp_path / "md"})) as store:
        for _ in range(25):
            store.begin()
            for _ in range(3):
                choices = [None, *"abcdefghij"]
                pages = {
                    n: (f"/p{n % 5}", chance.choice(choices)) for n in chance.sample(range(1, 9), 3)
                }
                give(store, pages)
                site |= pages
                write_until_killed(store, chance, monkeypatch)
            store.end()
            write_until_killed(store, chance, monkeypatch)
            store.write_outputs()
            wanted = {text for _, text in site.values() if text}
            assert sorted(texts(tmp_path / "md").values()) == sorted(wanted)
