"""Fixtures that choose what carries requests, and short ways to use a mocked web.

A test file gets them with `pytest_plugins = ["mocks"]`. PYTEST_DONT_REWRITE
"""

import re

import pytest

from crawler.fetch import exchange, network
from crawler.testing import mocked

SHOP = "https://shop.test"


@pytest.fixture
def web():
    with mocked() as made:
        yield made


@pytest.fixture(params=["direct", "session"])
def adapter(request, monkeypatch):
    monkeypatch.setattr(network, "needs_session", lambda job: request.param == "session")
    monkeypatch.setattr(exchange, "GRACE", 0.2)


def no_rules(web):
    """Answer every robots.txt that has no earlier answer with a 404."""
    web.get(re.compile(r".*/robots\.txt$"), status=404, repeat=True)


def show(web, url, *links, title="page", **options):
    body = f"<title>{title}</title>" + "".join(f'<a href="{link}">link</a>' for link in links)
    web.get(url, **{"body": body, "content_type": "text/html", "repeat": True, **options})


def sent(web, url, method="GET"):
    """The keywords of each request for a URL, such as "headers" and "data"."""
    return [
        call.kwargs
        for (its_method, its_url), calls in web.requests.items()
        for call in calls
        if its_method == method and str(its_url) == url
    ]


def asked(web):
    """Every URL that was asked for, but robots.txt."""
    return [str(url) for _, url in web.requests if url.path != "/robots.txt"]
