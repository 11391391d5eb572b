"""Pages built by JavaScript, judged from the servers' logs."""

import os
import signal
import socket
import subprocess
import sys
import time

import pytest

from crawler import Crawler

from commands import QUICK
from web import Answer, answer, data, html, least_gap, moved, numbered, page

pytestmark = pytest.mark.usefixtures("chromium")
RULES = answer("User-agent: *\nDisallow: /private")
BUILT = """<script src=/app.js></script><img src=/a.png><body><script>
fetch("/api").then(r => r.json())
.then(name => document.body.innerHTML = `<h1>${name}</h1><a href=/found>a</a>`)
</script>"""


def script(source):
    return answer(source, kind="text/javascript")


@pytest.fixture
def make(folder):
    def crawler_for(*seeds, **settings):
        return Crawler(
            *seeds, **QUICK | {"timeout": 20, "output": folder.path / "pages.jsonl"} | settings
        )

    return crawler_for


async def test_a_job_file_renders_matching_pages_and_shares_their_scripts(serve, make, folder):
    site = serve(
        {
            "/": page(*numbered(3, "/app/")),
            "*": html(BUILT),
            "/api": data("Assam"),
            "/found": page(),
        }
    )
    site.routes["/app.js"] = script("")
    extract = {"match": "/app/*", "fields": {"name": "h1"}}
    await make(site.url(), render={"match": "/app/*", "wait_for": "h1"}, extract=extract).crawl()
    assert [record["name"] for record in folder.records()] == ["Assam"] * 3
    assert site.counts == dict.fromkeys(
        ["/robots.txt", "/", *numbered(3, "/app/"), "/app.js", "/found"], 1
    ) | {"/api": 3}


async def test_every_request_of_the_browser_passes_the_gate_the_pace_and_the_guard(serve, make):
    inner = serve()
    with socket.create_server(("127.0.0.1", 0)) as bystander:
        port = bystander.getsockname()[1]
        markup = f"""<script src=/private/js></script><iframe src=/frame></iframe>
        <iframe src=/private/frame></iframe>
        <link rel=prefetch href=/private/prefetch>
        <link rel=preconnect href=http://127.0.0.1:{port}><script>
        for (const url of ["/ok", "/private/xhr", "/hop", "{inner.url()}"])
            fetch(url).catch(() => 0)
        new Worker("/worker.js"); new WebSocket("ws://127.0.0.1:{port}/")
        new EventSource("/private/events")
        navigator.sendBeacon("/private/beacon")
        navigator.serviceWorker?.register("/private/sw.js")
        window.open("/private/popup")</script>"""
        site = serve({"/robots.txt": RULES, "/": html(markup), "/hop": moved("/private/target")})
        site.routes["/frame"] = html(
            "<script>fetch('/from-frame'); fetch('/private/from-frame')</script>"
        )
        site.routes["/worker.js"] = script(
            f"fetch('/from-worker'); fetch('/private/from-worker');"
            f"new WebSocket('ws://127.0.0.1:{port}/')"
        )
        summary = await make(
            site.url(), token="TeaBot", delay=0.05, follow_links=False, render={"match": "/"}
        ).crawl()
        bystander.setblocking(False)
        with pytest.raises(BlockingIOError):
            bystander.accept()
    assert sorted(site.pages) == [
        "/",
        "/frame",
        "/from-frame",
        "/from-worker",
        "/hop",
        "/ok",
        "/worker.js",
    ]
    assert summary.pages == 1
    assert inner.hits == []
    assert least_gap(site.hits) >= 0.05
    assert all(hit.headers["User-Agent"].startswith("TeaBot") for hit in site.hits)


async def test_waiting_for_the_pace_does_not_count_against_the_page(serve, make, folder):
    tags = "".join(f"<script src=/{number}.js></script>" for number in range(7))
    site = serve({"/": html(f"<title>0</title>{tags}"), "*": script("document.title++")})
    await make(site.url(), delay=1, timeout=5, retries=0, render={"match": "/"}).crawl()
    assert [record["title"] for record in folder.records()] == ["7"]


async def test_a_handler_can_drive_the_browser_with_the_crawls_cookies(serve, make, folder):
    click = """document.cookie = 'js=2';
    fetch('/api').then(r => r.text()).then(t => document.body.innerHTML = `<p>${t}`)"""
    site = serve(
        {
            "/": page("/app", Set_Cookie="id=1"),
            "/app": html(f'<button onclick="{click}">more</button>'),
        }
    )
    site.routes["/api"] = lambda hit: answer(hit.headers["Cookie"])
    job = make(site.url())

    @job.on("/app", render=True)
    async def app(each):
        await each.browser.click("button")
        await each.browser.wait_for_selector("p")
        await each.snapshot()
        each.emit({"sent": each.get("p")})

    await job.crawl()
    assert folder.records() == [{"sent": "id=1; js=2"}]


async def test_a_request_or_a_fetch_can_ask_for_the_browser(serve, make, folder):
    site = serve({"/": page(), "*": html("<script>document.title = 'built'</script>")})
    job = make(site.url(), render={"tabs": 1})
    job.on("/")(lambda each: each.follow("/app", render=True))

    @job.on("/app")
    async def app(each):
        each.emit(
            {"own": each.title, "fetched": (await job.fetch(site.url("/more"), render=True)).title}
        )

    await job.crawl()
    assert folder.records() == [{"own": "built", "fetched": "built"}]


async def test_a_hung_tab_costs_one_attempt(serve, make, folder):
    site = serve(
        {
            "/": page("/hang", "/fine"),
            "/hang": [html("<script>for (;;);</script>"), page(title="second")],
        }
    )
    summary = await make(site.url(), timeout=6, render={"match": ["/hang", "/fine"]}).crawl()
    assert summary.pages == 3
    assert site.counts["/hang"] == 2
    assert folder.records()[-1]["title"] == "second"


def descendants(pid):
    table = subprocess.check_output(["ps", "-A", "-o", "pid=,ppid=,stat="], text=True)
    parents = {
        int(child): int(parent)
        for child, parent, state in map(str.split, table.splitlines())
        if state[0] != "Z"
    }
    family = {pid}
    while born := {child for child, parent in parents.items() if parent in family} - family:
        family |= born
    return (family - {pid}), set(parents)


async def test_a_crashed_browser_costs_one_attempt(serve, make, folder):
    site = serve()
    job, others = make(site.url()), descendants(os.getpid())[0]

    @job.on(render=True)
    async def handle(each):
        if site.counts["/"] == 1:
            session = await each.browser.context.browser.new_browser_cdp_session()
            started = (await session.send("SystemInfo.getProcessInfo"))["processInfo"]
            os.kill(
                next(process["id"] for process in started if process["type"] == "browser"),
                signal.SIGKILL,
            )
        each.emit({"sum": await each.browser.evaluate("1 + 1")})

    await job.crawl()
    assert folder.records() == [{"sum": 2}]
    assert site.counts["/"] == 2
    assert len(descendants(os.getpid())[0] - others) <= 1  # ps itself


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGINT])
def test_no_browser_outlives_the_crawler(serve, folder, number):
    site = serve({"/": html("<script src=/slow.js></script>"), "/slow.js": page(after=60)})
    process = folder.job(site.url(), render={"match": ["*"]}, network={"timeout": 60}).start()
    browser, _ = descendants(process.until(lambda: site.on("/slow.js")).popen.pid)
    process.popen.send_signal(number)
    deadline = time.monotonic() + 30
    while (alive := browser & descendants(0)[1]) and time.monotonic() < deadline:
        time.sleep(0.1)
    assert len(browser) > 1
    assert alive == set()
    assert "Traceback" not in process.wait().err


def test_a_job_that_renders_nothing_loads_no_browser(serve):
    run = f"crawler.Crawler({serve().url()!r}, delay=0).run()"
    source = f"import sys, crawler; {run}; print('playwright' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", source], text=True) == "False\n"


async def test_a_scripts_redirect_is_a_redirect(serve, make, folder):
    site = serve({"/robots.txt": RULES, "/": page("/a", "/b", "/c"), "/b": html("<h1>b</h1>")})
    site.routes["/a"] = html("<script>location.href = '/b'</script>")
    site.routes["/c"] = html("<script>setTimeout(() => location.href = '/private', 100)</script>")
    render = {"match": ["/a", "/b", "/c"], "wait_for": "h1"}
    summary = await make(site.url(), render=render).crawl()
    assert folder.urls() == [site.url(), site.url("/b")]
    assert summary.count("redirected") == 2
    assert summary.count("refused") == 1
    assert site.counts["/b"] == 1


async def test_a_refresh_builds_a_page_again_though_its_shell_is_the_same(serve, make, folder):
    site = serve({"/api": [data("Assam"), data("Sencha")]})
    site.routes["/"] = lambda hit: (
        answer(status=304) if hit.headers["If-None-Match"] else html(BUILT, ETag='"1"')
    )
    settings = {
        "render": {"match": "/", "wait_for": "h1"},
        "extract": {"match": "/", "fields": {"name": "h1"}},
    }
    job = make(site.url(), state=folder.path / "state", **settings)
    await job.crawl()
    assert (await job.crawl(refresh=True)).changes["changed"] == 1
    assert [record["name"] for record in folder.records()] == ["Sencha"]


async def test_playwrights_own_http_client_is_no_way_round_the_gate(serve, make):
    site = serve({"/robots.txt": RULES, "/": page("/a")})
    job = make(site.url())

    @job.on("/a", render=True)
    async def handle(each):
        await each.browser.request.get(site.url("/private"))

    summary = await job.crawl()
    assert site.pages == ["/", "/a"]
    assert summary.fates.get("failed") == {"handler failed": 1}
    assert "use crawler.fetch" in str(summary)


async def built(make, site, read, path="/", **settings):
    """What `read` gives for the seed, once the browser has built it, and the summary."""
    job = make(site.url(path), follow_links=False, retries=0, **settings)
    found = []

    @job.on(render=True)
    async def handle(each):
        found.append(read(each))

    summary = await job.crawl()
    assert len(found) == 1, str(summary)
    return found[0], summary


async def test_an_open_event_stream_gives_its_first_events_and_fails_nothing(serve, make):
    def stream():
        yield b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\n\r\ndata: Assam\n\ndata: Se"
        site.closing.wait(60)

    listen = "new EventSource('/events').onmessage = e => document.title += e.data"
    site = serve({"/": html(f"<script>{listen}</script>"), "/events": Answer(raw=stream())})
    title, _ = await built(make, site, lambda each: each.title)
    assert title == "Assam"


async def test_a_long_poll_makes_way_and_is_named_in_the_summary(serve, make):
    source = """(async () => { for (;;) await fetch('/poll').catch(() => 0) })()
    setTimeout(() => fetch('/api').then(r => r.json()).then(name => document.title = name), 100)"""
    routes = {"/poll": data(0, after=60), "/api": data("Assam")}
    site = serve({"/": html(f"<script>{source}</script>"), **routes})
    title, summary = await built(make, site, lambda each: each.title, timeout=6)
    assert title == "Assam"
    assert site.counts["/poll"] == 1
    assert "a request of theirs was still open" in str(summary)


async def test_shadow_roots_are_content_and_noscript_is_not(serve, make):
    markup = """<main><noscript>Turn on scripts</noscript><tea-card><b slot=name>Assam</b>unseen
    </tea-card></main><script>customElements.define("tea-card", class extends HTMLElement {
      constructor() {
        super()
        this.attachShadow({mode: "open"}).innerHTML =
          "<h2>Tea: <slot name=name>none</slot></h2><slot name=price>free</slot> <a href=/in>in</a>"
      }})</script>"""
    site = serve({"/": html(markup)})
    shown, _ = await built(make, site, lambda each: each)
    assert shown.get("main") == "Tea: Assam free in"
    assert shown.links == [site.url("/in")]


async def test_a_built_page_keeps_its_forms_and_its_encoding(serve, make):
    markup = """<table><form action=/go><tr><td><input name=q value=чай><input name=id>
    <input name=childNodes><input name=localName></td></tr></form></table>
    <form><input name=childNodes><input name=shadowRoot><p>in</p></form><a href=/?чай></a>"""
    site = serve({"/": answer(markup.encode("cp1251"), kind="text/html; charset=windows-1251")})
    shown, _ = await built(make, site, lambda each: each)
    assert shown.links == [site.url("/?%F7%E0%E9")]
    assert shown.form().encoded()[0] == site.url("/go?q=%F7%E0%E9&id=&childNodes=&localName=")
    assert shown.get("form p") == "in"


async def test_a_seed_keeps_its_route_through_a_redirect(serve, make, folder):
    site = serve({"/": html("<script>document.title = location.hash</script>"), "/old": moved("/")})
    await make(site.url("/#/tea"), site.url("/old#!cups"), render={"match": "/"}).crawl()
    titles = {record["url"]: record["title"] for record in folder.records()}
    assert titles == {site.url("/#/tea"): "#/tea", site.url("/#!cups"): "#!cups"}
    assert sorted(site.pages) == ["/", "/", "/old"]


@pytest.mark.parametrize("elsewhere", [False, True])
async def test_a_redirected_module_finds_its_imports(serve, make, elsewhere):
    shared = {"kind": "text/javascript", "Access_Control_Allow_Origin": "*"}
    routes = {
        "/app.js": moved("/v2/app.js"),
        "/v2/app.js": answer("import name from './name.js'; document.title = name", **shared),
        "/v2/name.js": answer("export default 'Assam'", **shared),
    }
    site = serve(routes)
    library = serve(routes) if elsewhere else site
    site.routes["/"] = html(f"<script type=module src={library.url('/app.js')}></script>")
    title, _ = await built(make, site, lambda each: each.title, allow_private=True)
    assert title == "Assam"
    assert library.counts["/v2/app.js"] == 1


async def test_a_cookie_that_a_script_deletes_is_no_longer_sent(serve, make):
    source = "document.cookie = 'a=; max-age=0'; fetch('/api')"
    site = serve({"/": html(f"<script>{source}</script>", Set_Cookie=["a=1", "b=2"])})
    await built(make, site, lambda each: each)
    assert site.on("/api")[0].headers["Cookie"] == "b=2"


async def test_a_page_that_polls_on_and_on_is_read_as_it_stands(serve, make):
    source = "(async () => { for (;;) document.title = await (await fetch('/poll')).json() })()"
    site = serve({"/": html(f"<script>{source}</script>"), "/poll": data("Assam", after=1)})
    title, _ = await built(make, site, lambda each: each.title, timeout=5)
    assert title == "Assam"


async def test_a_route_is_no_way_round_robots_txt(serve, make):
    site = serve({"/robots.txt": answer("User-agent: *\nDisallow: /app$")})
    await make(site.url("/app#/tea"), render={"match": "/app"}).crawl()
    assert site.pages == []


async def test_skipped_images_do_not_use_up_a_pages_requests(serve, make):
    images = "".join(f"<img src=/{number}.png>" for number in range(510))
    source = "onload = () => fetch('/api').then(r => r.json()).then(name => document.title = name)"
    site = serve({"/": html(f"{images}<script>{source}</script>"), "/api": data("Assam")})
    title, _ = await built(make, site, lambda each: each.title)
    assert title == "Assam"


async def test_requests_past_the_limit_are_named_in_the_summary(serve, make, monkeypatch):
    monkeypatch.setattr("crawler.render.traffic.MOST_REQUESTS", 2)
    site = serve({"/": html("<script>for (const n of 'abcde') fetch(n)</script>"), "*": data(0)})
    _, summary = await built(make, site, lambda each: each.title)
    assert summary.counters == {"requests of rendered pages past the limit of 2": 3}


async def test_requests_that_got_a_page_nothing_are_named_in_the_summary(serve, make):
    markup = "<script src=/private/app.js></script><script>fetch('/api'); fetch('/ok')</script>"
    routes = {"/api": answer("", status=500), "/ok": data(0)}
    site = serve({"/robots.txt": RULES, "/": html(markup), **routes})
    _, summary = await built(make, site, lambda each: each.title)
    assert summary.counters == {"requests of rendered pages that were refused or failed": 2}
