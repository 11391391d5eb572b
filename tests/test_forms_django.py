"""The tutorial's login against real Django over TLS, whose CSRF check wants Origin or Referer."""

import subprocess
import sys

import pytest
import trustme

from crawler import Crawler

from commands import QUICK

# In a process of its own, because Django's settings are global.
SITE = """
import ssl, sys, django
from wsgiref.simple_server import make_server
from django.conf import settings

LOGIN = "<form method=post>{% csrf_token %}{{ form }}<input type=submit></form>"
settings.configure(
    SECRET_KEY="test", ALLOWED_HOSTS=["*"], ROOT_URLCONF=__name__,
    LOGIN_URL="/login", LOGIN_REDIRECT_URL="/orders",
    CSRF_COOKIE_SECURE=True, SESSION_COOKIE_SECURE=True,
    PASSWORD_HASHERS=["django.contrib.auth.hashers.MD5PasswordHasher"],
    DATABASES={"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": ":memory:"}},
    INSTALLED_APPS=[f"django.contrib.{app}" for app in ("auth", "contenttypes", "sessions")],
    MIDDLEWARE=[
        "django.middleware.security.SecurityMiddleware",
        "django.contrib.sessions.middleware.SessionMiddleware",
        "django.middleware.csrf.CsrfViewMiddleware",
        "django.contrib.auth.middleware.AuthenticationMiddleware",
    ],
    TEMPLATES=[{
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        "OPTIONS": {"loaders": [("django.template.loaders.locmem.Loader", {"login": LOGIN})]},
    }],
)
django.setup()
from django.contrib.auth.decorators import login_required
from django.contrib.auth.models import User
from django.contrib.auth.views import LoginView
from django.core.management import call_command
from django.core.wsgi import get_wsgi_application
from django.http import HttpResponse
from django.urls import path

call_command("migrate", verbosity=0)
User.objects.create_user("ada", password="oolong")
urlpatterns = [
    path("login", LoginView.as_view(template_name="login")),
    path("orders", login_required(lambda asked: HttpResponse(f"<li class=order>{asked.user}"))),
]
server = make_server("127.0.0.1", 0, get_wsgi_application())
server.base_environ["HTTPS"] = "on"
tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
tls.load_cert_chain(sys.argv[1])
server.socket = tls.wrap_socket(server.socket, server_side=True)
print(server.server_port, flush=True)
server.serve_forever()
"""


@pytest.fixture
def django_site(tmp_path):
    authority = trustme.CA()
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    certificate = authority.issue_cert("127.0.0.1")
    certificate.private_key_and_cert_chain_pem.write_to_path(tmp_path / "site.pem")
    command = [sys.executable, "-c", SITE, tmp_path / "site.pem"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        yield f"https://127.0.0.1:{int(server.stdout.readline())}"
        server.kill()


@pytest.mark.parametrize(("password", "records"), [("oolong", [{"orders": ["ada"]}]), ("no", [])])
async def test_the_tutorials_login(django_site, folder, password, records):
    account = Crawler(
        f"{django_site}/login",
        **QUICK,
        follow_links=False,
        ca_file=folder.path / "ca.pem",
        output=folder.path / "pages.jsonl",
    )

    @account.on("/login")
    async def sign_in(page):
        page.follow(page.form({"username": "ada", "password": password}))

    @account.on("/orders")
    async def orders(page):
        page.emit({"orders": page.get_all("li.order")})

    summary = await account.crawl()
    assert folder.records() == records
    assert summary.complete == bool(records)
