"""Web Bot Auth. The vectors are those that cloudflare/web-bot-auth publishes (Apache-2.0)."""

import gzip
import json
import stat
import subprocess
import sys
from base64 import b64decode, urlsafe_b64decode
from urllib.request import ProxyHandler, build_opener

import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey

from crawler import JobError
from crawler.fetch.signing import DIRECTORY_PATH, Key, Signer, directory

from commands import run
from mocks import SHOP, no_rules, sent, show

pytest_plugins = ["mocks"]

# The test key of RFC 9421, appendix B.1.4.
SEED = urlsafe_b64decode("n4Ni-HpISpVObnQMW0wOhCKROaIKqKtW_2ZYb2p9KcU=")
KEY = Key(Ed25519PrivateKey.from_private_bytes(SEED))
CREATED = 1735689600
EXPIRES = 4889289600


def verify(jwk, headers, *lines):
    """Raises InvalidSignature unless the signature covers these lines."""
    parameters = headers["Signature-Input"].partition("=")[2]
    base = "\n".join([*lines, f'"@signature-params": {parameters}'])
    public = Ed25519PublicKey.from_public_bytes(urlsafe_b64decode(jwk["x"] + "="))
    public.verify(b64decode(headers["Signature"].split(":")[1]), base.encode())


@pytest.mark.parametrize(
    ("component", "expires", "nonce", "signature"),
    [
        (
            '"signature-agent";key="sig2"',
            EXPIRES,
            "n9p433xm+NJ3ph3upfBIGmsuwHw387YV7Q/F+6BSpGCVjYCqQw6rznNA8PVVLySrAWsv0hQtFioQb6E1YsauiA",
            "CGokAoY/FrPpyuzTe1Fb2kLTAH9Idw6qSFd1+D77r1firsMRCxeuLu5e6O+ek3zQgDMAzjiXtLVfqE00xnABCQ",
        ),
        (
            '"signature-agent"',
            CREATED + 3600,
            "e8N7S2MFd/qrd6T2R3tdfAuuANngKI7LFtKYI/vowzk4lAZYadIX6wW25MwG7DCT9RUKAJ0qVkU0mEeLElW1qg",
            "jdq0SqOwHdyHr9+r5jw3iYZH6aNGKijYp/EstF4RQTQdi5N5YYKrD+mCT1HA1nZDsi6nJKuHxUi/5Syp3rLWBA",
        ),
    ],
)
def test_the_published_request_vectors(component, expires, nonce, signature):
    covered = {'"@authority"': "example.com", component: '"https://signature-agent.test"'}
    signed = KEY.sign(
        "sig2", covered, created=CREATED, expires=expires, tag="web-bot-auth", nonce=f"{nonce}=="
    )
    assert signed["Signature"] == f"sig2=:{signature}==:"


def test_the_published_directory_vector():
    headers, _ = directory([KEY], "signature-agent.test", CREATED, EXPIRES)
    assert headers["Content-Digest"] == "sha-256=:CADMT2aBdV/rqQr/NIru64ERQkCobVvllA4V0fLFDu0=:"
    assert headers["Signature"] == (
        "binding0=:yiHq0TXrbpzbmlttAQMpYoAufitFJUWuNsakB7QQMoN0EHbo5o51bZRVR8az/ptTWCwllix9clrKXfGK"
        "wdPzBg==:"
    )


@pytest.mark.parametrize(
    ("form", "agent", "component"),
    [
        ("cloudflare", '"https://bot.test"', '"signature-agent"'),
        ("draft", 'sig1="https://bot.test"', '"signature-agent";key="sig1"'),
    ],
)
async def test_every_request_is_signed_for_its_own_site(web, tmp_path, form, agent, component):
    key = Key.create(tmp_path / "a.key")
    no_rules(web)
    web.get(f"{SHOP}/", status=302, headers={"Location": "https://other.test:8443/"})
    show(web, "https://other.test:8443/")
    settings = {"key_directory": "https://bot.test/", "signature_form": form}
    await run(SHOP, signing_key=str(tmp_path / "a.key"), warc=tmp_path / "a.warc.gz", **settings)
    for url in (f"{SHOP}/robots.txt", f"{SHOP}/", "https://other.test:8443/"):
        headers = sent(web, url)[0]["headers"]
        authority = f'"@authority": {url.split("/")[2]}'
        verify(key.jwk(), headers, authority, f'{component}: "https://bot.test"')
        assert headers["Signature-Agent"] == agent
    assert b"Signature" not in gzip.decompress((tmp_path / "a.warc.gz").read_bytes())


@pytest.mark.parametrize(
    ("url", "authority"),
    [("https://shop.test./a.", "shop.test"), ("https://shop.test.:8443/", "shop.test:8443")],
)
def test_a_name_is_signed_without_its_final_dot_as_it_is_sent(url, authority):
    headers = Signer(KEY, "https://bot.test", "cloudflare").headers_for(url)
    agent = '"signature-agent": "https://bot.test"'
    verify(KEY.jwk(), headers, f'"@authority": {authority}', agent)


@pytest.mark.parametrize(
    ("file", "site", "cause"),
    [
        ("a.key", None, "go together"),
        ("a.key", "https://bot.test/keys.json", "has a path"),
        ("other.txt", "https://bot.test", "not an unencrypted Ed25519"),
        ("none.key", "https://bot.test", "none.key"),
    ],
)
async def test_a_bad_setting_is_refused(web, tmp_path, file, site, cause):
    Key.create(tmp_path / "a.key")
    (tmp_path / "other.txt").write_text("no key")
    with pytest.raises(JobError, match=cause):
        await run(SHOP, signing_key=str(tmp_path / file), key_directory=site)


def test_the_command_makes_a_private_key_and_writes_its_directory(folder):
    assert folder.run("keys", "new").code == 0
    if sys.platform != "win32":
        assert stat.S_IMODE((folder.path / "crawler.key").stat().st_mode) == 0o600
    assert "never overwritten" in folder.run("keys", "new").err
    printed = folder.run("keys", "write", "https://bot.test").out
    headers = dict(line.split(": ", 1) for line in printed.splitlines())
    [jwk] = json.loads((folder.path / f"public{DIRECTORY_PATH}").read_text())["keys"]
    assert "d" not in jwk
    digest = f'"content-digest": {headers["Content-Digest"]}'
    verify(jwk, headers, '"@authority";req: bot.test', digest)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["crawler.key"], "must be a URL"),
        (["https://me:hunter2@bot.test"], "holds a user name"),
        (["https://bot.test", "-o", "."], "would be published"),
    ],
)
def test_a_slip_in_the_command_writes_no_directory(folder, arguments, cause):
    Key.create(folder.path / "crawler.key")
    said = folder.run("keys", "write", *arguments).err
    assert cause in said
    assert "hunter2" not in said
    assert not list(folder.path.rglob(".well-known"))


def test_a_key_given_in_place_of_its_path_is_not_echoed(tmp_path):
    Key.create(tmp_path / "a.key")
    pem = (tmp_path / "a.key").read_text()
    secret = pem.splitlines()[1]
    for given in (pem, secret):
        with pytest.raises(JobError, match="not the key itself") as refusal:
            Key.read(given)
        assert secret not in str(refusal.value)


def test_the_command_serves_the_directory(folder):
    key = Key.create(folder.path / "crawler.key")
    command = [sys.executable, "-m", "crawler", "keys", "serve", "https://bot.test", "--port", "0"]
    with subprocess.Popen(command, cwd=folder.path, stdout=subprocess.PIPE, text=True) as server:
        try:
            address = server.stdout.readline().split()[-1]
            with build_opener(ProxyHandler({})).open(address) as answer:
                assert json.load(answer) == {"keys": [key.jwk()]}
        finally:
            server.kill()
    digest = f'"content-digest": {answer.headers["Content-Digest"]}'
    verify(key.jwk(), answer.headers, '"@authority";req: bot.test', digest)
