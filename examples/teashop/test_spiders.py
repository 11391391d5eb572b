"""Whole crawls of a mocked shop. Run them with `python -m pytest` in this folder."""

import json
from pathlib import Path

import pytest

import crawler

SHOP = "https://shop.example"


@pytest.fixture
def web(monkeypatch):
    monkeypatch.delenv("TEA_DB", raising=False)
    with crawler.testing.mocked() as web:
        web.get(f"{SHOP}/robots.txt", status=404)
        yield web


@pytest.fixture
def run(tmp_path):
    """Runs a job file from a seed of the mocked shop. Gives its summary and its records."""

    def run(job_file, path, **args):
        output = tmp_path / "out.jsonl"
        settings = {"seeds": [SHOP + path], "state": tmp_path / "state", "output": output}
        job = crawler.Crawler.from_file(Path(__file__).with_name(job_file), args=args, **settings)
        summary = job.run()
        return summary, [json.loads(line) for line in output.read_text().splitlines()]

    return run


def test_a_tea_with_no_price_is_counted(web, run):
    pages = {
        "/shop": "<a class=product href=/1>1</a><a class=product href=/2>2</a>",
        "/1": "<h1>Assam</h1><b class=price>4.50</b>",
        "/2": "<h1>Sencha</h1>",
    }
    for path, body in pages.items():
        web.get(SHOP + path, body=body, content_type="text/html")
    summary, records = run("pages.toml", "/shop")
    assert records == [{"name": "Assam", "price": 4.5}]
    assert summary.counters == {"sold out": 1}


def test_the_api_gives_each_cheap_tea_once(web, run):
    assam = {"name": "Assam", "price": 4.5}
    sencha = {"name": "Sencha", "price": 8}
    web.get(f"{SHOP}/api/teas", payload={"teas": [assam], "next": "?page=2"})
    web.get(f"{SHOP}/api/teas?page=2", payload={"teas": [assam, sencha], "next": None})
    _, records = run("api.toml", "/api/teas", most=5)
    assert records == [assam]
