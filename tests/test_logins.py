"""Sessions that end, and passwords that are wrong."""

import itertools
from urllib.parse import parse_qs

import pytest

from crawler import Crawler
from crawler.work.logins import is_login_page

from commands import QUICK
from web import answer, html, moved, page

ORDERS = ["/orders/1", "/orders/2", "/orders/3"]


@pytest.fixture
def bank(serve):
    """Its form has a new token each time, and `session` is the one cookie that it accepts."""
    site, tokens = serve(), itertools.count()
    site.session, site.on_failure = None, "form"

    def login(hit):
        if parse_qs(hit.body.decode()).get("password") == ["oolong"]:
            site.session = f"id={next(tokens)}"
            return moved("/home", 303, Set_Cookie=site.session)
        if hit.method == "POST" and site.on_failure != "form":
            return moved(site.on_failure)
        fields = (
            f"<input type=hidden name=csrf value={next(tokens)}><input type=password name=password>"
        )
        return html(f"<form method=post>{fields}</form>", ETag='"1"')

    def inside(hit):
        if not site.session or hit.headers["Cookie"] != site.session:
            return moved(f"/login?next={hit.path}")
        return page("/home", *ORDERS)

    site.routes["*"] = lambda hit: login(hit) if hit.path.startswith("/login") else inside(hit)
    return site


@pytest.fixture
def job(bank, state, folder):
    def make(password="oolong", **settings):
        settings = (
            QUICK | state | {"retry_delay": 0.1, "output": folder.path / "pages.jsonl"} | settings
        )
        made = Crawler(bank.url("/login"), follow_links=False, **settings)
        made.on("/login*")(lambda each: each.follow(each.form({"password": password})))

        @made.on()
        async def inside(each):
            each.emit({"url": each.url})
            each.follow(select="a")

        return made

    return make


def logins(site):
    return sum(hit.method == "POST" for hit in site.hits)


@pytest.mark.parametrize("on_failure", ["form", "/login", "/login?error=1"])
async def test_a_wrong_password_is_sent_once(bank, job, on_failure):
    bank.on_failure = on_failure
    summary = await job("wrong").crawl()
    assert logins(bank) == 1
    assert not summary.complete
    assert summary.fates["failed"] == {"login failed": 1}


@pytest.mark.parametrize("on_failure", ["form", "/login", "/login?error=1"])
async def test_a_mended_password_works_on_a_refresh(bank, job, folder, on_failure):
    bank.on_failure = on_failure
    await job("wrong").crawl()
    assert (await job().crawl(refresh=True)).complete
    assert folder.urls() == sorted(map(bank.url, ["/home", *ORDERS]))


@pytest.mark.parametrize("refresh", [False, True])
async def test_a_session_that_has_ended_is_renewed(bank, job, folder, refresh):
    await job(pages=None if refresh else 3).crawl()
    bank.session = None
    assert (await job().crawl(refresh=refresh)).complete
    assert folder.urls() == sorted(map(bank.url, ["/home", *ORDERS]))
    assert 2 <= logins(bank) <= 3


async def test_pages_keep_their_records_when_the_login_no_longer_works(bank, job, folder):
    await job().crawl()
    bank.session = None
    summary = await job("wrong").crawl(refresh=True)
    assert not summary.complete
    assert "the login failed" in str(summary)
    assert len(folder.urls()) == 4
    assert logins(bank) == 2
    assert (await job().crawl()).complete
    assert folder.urls() == sorted(map(bank.url, ["/home", *ORDERS]))


async def test_an_api_that_takes_a_password_with_each_request_is_no_login_loop(serve):
    site = serve({"/api": answer("{}", kind="application/json")})
    job = Crawler(**QUICK)
    job.add(site.url("/api"), json={"password": "oolong", "page": 0}, data=0)

    @job.on()
    async def handle(each):
        if (number := each.data + 1) < 6:
            each.follow("/api", json={"password": "oolong", "page": number}, data=number)

    assert (await job.crawl()).pages == 6


async def test_a_password_in_a_query_is_hidden(serve, folder):
    site = serve(
        {
            "/": html("<form action=/in><input type=password name=password></form>"),
            "*": answer(status=403),
        }
    )
    job = Crawler(site.url(), **QUICK, warc=folder.path / "a.warc")
    job.on("/")(lambda each: each.follow(each.form({"password": "oolong"})))
    shown = str(await job.crawl()) + (folder.path / "a.warc").read_text()
    assert "oolong" not in shown
    assert "password=[secret]" in shown
    assert site.pages[-1] == "/in?password=oolong"


@pytest.mark.parametrize(
    ("url", "login_page", "same"),
    [
        ("/login?next=/a", "/login", True),
        ("/login?next=/a", "/login?next=%2Fb", True),
        ("/?page=login&to=a", "/?page=login", True),
        ("/?page=home", "/?page=login", False),
        ("/logins", "/login", False),
    ],
)
def test_what_counts_as_the_login_page(url, login_page, same):
    assert is_login_page(url, login_page) == same


async def test_a_page_that_is_closed_to_the_account_fails_alone(bank, job, folder):
    bank.routes |= {"/orders/1": moved("/login"), "/orders/2": moved("/login")}
    summary = await job().crawl()
    assert summary.fates["failed"] == {"logged out": 2}
    assert summary.left == []
    assert folder.urls() == [bank.url("/home"), bank.url("/orders/3")]


async def test_a_handlers_fetch_gets_no_login_page_in_place_of_its_own(bank, folder):
    job = Crawler(
        bank.url("/login"), **QUICK | {"retry_delay": 0.1}, output=folder.path / "pages.jsonl"
    )
    job.on("/login")(lambda each: each.follow(each.form({"password": "oolong"})))

    @job.on("/home")
    async def home(each):
        if logins(bank) == 1:
            bank.session = None
        each.emit({"url": (await job.fetch(bank.url("/orders/1"))).url})

    await job.crawl()
    assert folder.urls() == [bank.url("/orders/1")]


def test_retry_sends_the_mended_password_and_not_the_stored_one(bank, folder, state):
    source = (
        "import crawler\nc = crawler.Crawler()\n"
        "c.on('/login')(lambda p: p.follow(p.form({'password': '%s'})))"
    )
    (folder.path / "a.py").write_text(source % "wrong")
    folder.job(bank.url("/login"), handlers="a.py", **state).run()
    assert "`crawler retry`" in folder.run().err
    (folder.path / "a.py").write_text(source % "oolong")
    folder.run("retry", "job.toml")
    assert folder.run().code == 0
    assert logins(bank) == 2
    assert "/home" in bank.pages
