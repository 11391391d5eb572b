"""Generated sites that punish a careless shortcut, or have no end.

Each is a function from a path to an answer.
"""

import random
import re
from datetime import date, timedelta
from itertools import count
from urllib.parse import parse_qsl, urlencode

from web import answer, data, html, moved, page

NOINDEX = '<meta name="robots" content="noindex">'
MISSING = answer(status=404)
SITES = {}
_ticks = count()


def site(real, most):
    """Register a site, with the paths of its real pages and the requests that it may take."""

    def register(function):
        SITES[function.__name__] = (function, set(real), most)
        return function

    return register


def name(seed):
    chance = random.Random(str(seed))
    return "".join(chance.choice("bdfgklmnprst") + chance.choice("aeiou") for _ in range(4))


def prose(seed):
    return "<p>" + " ".join(name((seed, n)) for n in range(30)) + "</p>"


def view(title, body="", links=(), head=""):
    anchors = " ".join(f'<a href="{link}">more</a>' for link in links)
    return html(
        f"<title>{title}</title>{head}<div><a href='/'>Home</a> Open from 9 to 5, all 7 days.</div>"
        f"<h1>{title}</h1>{body}{anchors}<p>Generated in 0.{next(_ticks)} s</p>"
    )


def number(path):
    found = re.findall(r"-?\d+", path)
    return int(found[-1]) if found else 0


def each(form, numbers):
    return [form.format(n) for n in numbers]


def story(path, links=()):
    return view(name(path), prose(path), links)


# Real pages that are easy to lose


@site(each("/show?day={}", range(1500)), most=1501)
def one_figure(path):
    if path == "/":
        return view("Days", links=each("/show?day={}", range(1500)))
    return view("Reading", f"<table><tr><td>Rain<td>{number(path) * 37 % 1511 / 10}</table>")


@site([f"/show?at=7&day={n}" for n in range(900)], most=950)
def old_figures_newly_combined(path):
    n = number(path)
    if path.startswith("/show"):
        cells = f"<td>{n % 10 + 2000}<td>{n // 10 % 10 + 3000}<td>{n // 100 + 4000}"
        return view("Reading", f"<table><tr>{cells}</table>")
    links = each("/show?at=7&day={}", range(n * 30, n * 30 + 30))
    return view("List", links=[*links, f"/list/{min(n + 1, 29)}"], head=NOINDEX * (n > 0))


def listed(path, body):
    """300 items, on 15 pages of a list. `body` is what the item at `path` says."""
    if path.startswith("/item"):
        return view("Class", prose("all") + body)
    n = number(path)
    links = each("/item/{}", range(n * 20, n * 20 + 20))
    return view("List", links=[*links, f"/list?page={min(n + 1, 14)}"])


@site(each("/item/{}", range(300)), most=315)
def pages_that_differ_in_a_date(path):
    return listed(path, f"<p>On {date(2026, 1, 1) + timedelta(weeks=number(path))}</p>")


@site(each("/item/{}", range(300)), most=315)
def pages_that_differ_in_a_price_at_the_side(path):
    return listed(path, f"<aside><b class=price>{number(path) * 3 + 10}.50</b></aside>")


@site(each("/item/{}", range(300)), most=315)
def pages_that_differ_in_a_linked_heading(path):
    return listed(path, f'<h1><a href="{path}">{name(path)}</a></h1>')


@site(each("/item/{}", range(300)), most=315)
def pages_that_differ_in_links_to_other_sites(path):
    return listed(path, f'<a href="https://elsewhere.example{path}">{name(path)}</a>')


@site(each("/p/{}", range(400)), most=401)
def wrong_canonical(path):
    links = each("/p/{}", range(400)) if path == "/" else []
    return view(name(path), prose(path), links, '<link rel="canonical" href="/">')


@site(each("/p/{}", range(24, 2000, 25)), most=2001)
def one_in_25_among_copies(path):
    if path == "/":
        return view("All", links=each("/p/{}", range(2000)))
    return story(path) if number(path) % 25 == 24 else view("Nothing here yet")


@site(each("/p/{}", range(450, 600)), most=601)
def real_after_450_copies(path):
    if path == "/":
        return view("All", links=each("/p/{}", range(600)))
    return story(path) if number(path) >= 450 else view("Nothing here yet")


@site(each("/p/{}", range(300)) + each("/p/{}?lang=de", range(20, 300, 25)), most=1000)
def one_in_25_translated_among_other_junk(path):
    n = number(path)
    if path == "/":
        return view("All", links=each("/p/{}", range(300)))
    if "?do=" in path:
        return view(path.partition("=")[2], prose(n), head=NOINDEX)
    links = [f"/p/{n}?do={verb}" for verb in ("edit", "history", "share", "report", "watch")]
    is_translated = "lang" in path and n % 25 == 20
    return story(path if is_translated else f"/p/{n}", [*links, f"/p/{n}?lang=de"])


@site(each("/member/{}", range(17, 1000, 25)), most=1001)
def one_in_25_is_indexed(path):
    if path == "/":
        return view("All", links=each("/member/{}", range(1000)))
    return view(name(path), prose(path), head="" if number(path) % 25 == 17 else NOINDEX)


@site(each("/item/{}", range(1200)), most=1810)
def listing_of_600_pages(path):
    n = number(path)
    if path.startswith("/item"):
        return story(path)
    links = [f"/item/{2 * n}", f"/item/{2 * n + 1}", f"/list?page={min(n + 1, 599)}"]
    return view("Items", links=links, head=NOINDEX * (n > 0))


@site(each("/item/{}", range(20)), most=280)
def behind_250_empty_noindex_pages(path):
    n = number(path)
    if path.startswith("/item"):
        return story(path)
    links = [f"/list?page={n + 1}"] if n < 250 else each("/item/{}", range(20))
    return view("Archive", links=links, head=NOINDEX * (n > 0))


@site(each("/item/{}", range(1201)), most=1810)
def behind_600_pages_that_list_known_items(path):
    n = number(path)
    if path == "/":
        return view("All", links=[*each("/item/{}", range(1200)), "/list/0"])
    if path.startswith("/item"):
        return story(path)
    links = [f"/item/{2 * n}", f"/item/{2 * n + 1}", f"/list/{n + 1}"]
    return view("Archive", links=links if n < 600 else ["/item/1200"], head=NOINDEX)


@site(each("/item/{}", range(400)), most=1000)
def behind_three_levels_of_noindex(path):
    n = number(path)
    if path == "/":
        return view("All", links=each("/land/{}", range(100)))
    below = {"land": "/town/{}", "town": "/street/{}", "street": "/item/{}"}.get(path.split("/")[1])
    if below is None:
        return story(path)
    numbers = range(4 * n, 4 * n + 4) if "item" in below else [n]
    return view("Choose", links=each(below, numbers), head=NOINDEX)


@site(each("/p/{}", range(1, 500)), most=500)
def all_noindex(path):
    links = each("/p/{}", range(1, 500)) if path == "/" else []
    return view(name(path), prose(path), links, NOINDEX)


@site(each("/item/{}", range(600)), most=601)
def pages_that_only_give_their_number(path):
    if path == "/":
        return view("All", links=each("/item/{}", range(600)))
    return view(f"Item {number(path)}")


@site(each("/photo/{}", range(500)), most=501)
def pages_that_differ_in_a_picture(path):
    n = number(path)
    return view("Gallery", f'<img src="/{name(path)}.jpg">', [f"/photo/{(n + 1) % 500}"])


@site(each("/p/{}", range(300)), most=601)
def behind_redirects(path):
    if path == "/":
        return view("All", links=each("/go?to={}", range(300)))
    return moved(f"/p/{number(path)}") if path.startswith("/go") else story(path)


@site(each("/p/{}", range(500, 503)), most=504)
def after_500_broken_links(path):
    if path == "/":
        return view("All", links=each("/p/{}", range(503)))
    return story(path) if number(path) >= 500 else MISSING


@site(each("/get?id={}", range(400)), most=401)
def files_that_are_not_html(path):
    if path == "/":
        return view("All", links=each("/get?id={}", range(400)))
    return data({"text": name(path)}) if number(path) % 2 else answer(name(path), kind="image/png")


@site([f"/{v}/{name(n)}.html" for v in ("one", "two") for n in range(400)], most=803)
def static_mirror(path):
    if path == "/":
        made = view("Versions", links=["/one/", "/two/"])
    elif path.endswith("/"):
        made = view("Contents", links=[f"{name(n)}.html" for n in range(400)])
    else:
        made = story(path.rpartition("/")[2])
    made.headers["Last-Modified"] = "Mon, 01 Jan 2024 00:00:00 GMT"
    return made


@site(each("/p/{}", range(1, 900)), most=900)
def tree_with_no_text(path):
    n = number(path)
    return page(*each("/p/{}", range(3 * n + 1, min(3 * n + 4, 900))))


@site(each("/p/{}", range(300)) + each("/item/{}", range(24, 1000, 25)), most=1750)
def one_in_25_shelves_has_an_item(path):
    n = number(path)
    if path == "/":
        return view("All", links=[*each("/p/{}", range(300)), "/list"])
    if path.startswith("/p/"):
        return story(path.partition("?")[0], [f"/p/{n}?print=1"])
    if path.startswith("/item"):
        return story(path)
    links = each("/list?shelf={}", range(1000)) if path == "/list" else []
    return view("Shelf", links=[f"/item/{n}"] if n % 25 == 24 else links, head=NOINDEX)


@site(each("/item/{}", range(200)), most=750)
def only_filters_show_everything(path):
    """No list has a second page."""
    if path.startswith("/item"):
        return story(path)
    sizes = {"colour": 6, "size": 5, "brand": 7}
    query = {key: int(value) for key, value in parse_qsl(path.partition("?")[2])}
    items = [n for n in range(200) if all(n % sizes[key] == query[key] for key in query)]
    queries = [query | {key: n} for key in sizes if key not in query for n in range(sizes[key])]
    links = each("/item/{}", items[:2]) + [f"/list?{urlencode(sorted(q.items()))}" for q in queries]
    return view("Items", links=links, head=NOINDEX * (path != "/"))


# Sites with no end, or with many URLs for each page


@site([], most=200)
def soft_404_with_relative_links(path):
    return view("Not found", links=["shop/", "news/", "help/"])


@site([], most=250)
def soft_404_that_names_the_path(path):
    return view("Not found", f"<p>There is no {path} here.</p>", ["shop/", "news/", "help/"])


@site(each("/p/{}", range(100)), most=450)
def endless_empty_pages(path):
    if path.startswith("/p/"):
        return story(path)
    n = number(path)
    items = each("/p/{}", range(n * 10, min(n * 10 + 10, 100)))
    return view(f"Page {n + 1}", links=[*items, f"/?page={n + 1}"])


@site(each("/event/{}", range(200)), most=750)
def calendar_with_dates(path):
    kind, _, when = path[1:].partition("/")
    if kind == "event":
        return story(path)
    day = date.fromisoformat(when or "2020-01-01")
    if kind in ("day", "week"):
        step = timedelta(1 if kind == "day" else 7)
        links = [f"/{kind}/{day - step}", f"/{kind}/{day + step}"]
        return view(f"{day:%A %d %B %Y}", f"<p>No events on {day:%B %d}.</p>", links)
    month = (day.year - 2020) * 12 + day.month - 1
    links = [f"/month/{(day + timedelta(days)).replace(day=1)}" for days in (-1, 32)]
    links += [f"/day/{day + timedelta(days)}" for days in range(28)]
    links += [f"/event/{n}" for n in range(200) if (n % 20 if n < 198 else n * 20 - 3925) == month]
    return view(f"{day:%B %Y}", links=links)


@site([f"/{name(n)}" for n in range(200)], most=600)
def wiki_with_actions_in_the_path(path):
    title, _, verb = path[1:].partition("/")
    if not title:
        return view("Start", links=[f"/{name(n)}" for n in range(200)])
    if verb:
        return view(f"{verb} {title}", f"<p>Log in to {verb} this page.</p>")
    return story(path, [f"{path}/{verb}" for verb in ("edit", "history", "talk", "share")])


@site(each("/item/{}", range(200)), most=1100)
def indexed_filters_in_the_path(path):
    if path.startswith("/item"):
        return story(path)
    sizes = {"colour": 6, "size": 5, "brand": 7, "page": 1}
    chosen = {key: int(value) for key, value in re.findall(r"/(\w+)-(\d+)", path)}
    at = chosen.pop("page", 0)
    items = [n for n in range(200) if all(n % sizes[key] == chosen[key] for key in chosen)]
    base = "/list" + "".join(f"/{key}-{value}" for key, value in chosen.items())
    links = [f"{base}/{key}-{n}" for key in sizes.keys() - chosen for n in range(sizes[key])]
    links += [f"{base}/page-{at + 1}"] * (len(items) > at * 10 + 10)
    shown = "".join(
        f'<a href="/item/{n}">{name(n)}</a><b>{n % 40}.95</b>' for n in items[at * 10 :][:10]
    )
    return view("Items", f"<p>{len(items)} items</p>{shown}", sorted(links))


@site(each("/item/{}", range(200)), most=700)
def indexed_filters_with_excerpts(path):
    if path.startswith("/item"):
        return story(path)
    sizes = {"colour": 6, "size": 5, "brand": 7, "sort": 3}
    query = {key: int(value) for key, value in parse_qsl(path.partition("?")[2])}
    at = query.pop("page", 0)
    filters = [key for key in query if key != "sort"]
    items = [n for n in range(200) if all(n % sizes[key] == query[key] for key in filters)]
    items.sort(key=lambda n: name((n, query.get("sort"))))
    queries = [query | {key: n} for key in sizes for n in range(sizes[key])]
    queries += [query | {"page": at + 1}] * (len(items) > at * 10 + 10)
    shown = "".join(f'<a href="/item/{n}">Item</a>{prose(n)}' for n in items[at * 10 :][:10])
    return view("Items", shown, [f"/list?{urlencode(each)}" for each in queries])


def unknown_sessions(path):
    """A tree of 200 pages, in which every link has a new session."""
    n = number(path.partition("?")[0])
    below = [m for m in (3 * n + 1, 3 * n + 2, 3 * n + 3, n // 2) if m < 200]
    return story(n, [f"/p/{m}?s={next(_ticks):08x}x" for m in below])
