"""Web Bot Auth: Ed25519 signatures (RFC 9421) by which a site can tell who sent a request."""

import json
import os
import time
from base64 import b64encode, urlsafe_b64encode
from functools import lru_cache
from hashlib import sha256
from pathlib import Path

from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from crawler.errors import JobError
from crawler.job.check import check_key_path
from crawler.model import urls

DIRECTORY_PATH = "/.well-known/http-message-signatures-directory"
DIRECTORY_TYPE = "application/http-message-signatures-directory+json"
_LABEL = "sig1"
_LIFETIME = 60  # seconds; until then, whoever saw a signature can use it on the same site
_LONGEST_KEY_FILE = 10_000


class Key:
    """A private key. Its `id` is the thumbprint of its public JWK (RFC 7638)."""

    def __init__(self, private: Ed25519PrivateKey) -> None:
        self._private = private
        self._public = _base64url(private.public_key().public_bytes_raw())
        required = {"crv": "Ed25519", "kty": "OKP", "x": self._public}
        self.id = _base64url(sha256(_compact(required)).digest())

    @classmethod
    def create(cls, path: str) -> "Key":
        """Write a new key that only its owner can read. No file is ever overwritten."""
        private = Ed25519PrivateKey.generate()
        pem = private.private_bytes(
            serialization.Encoding.PEM,
            serialization.PrivateFormat.PKCS8,
            serialization.NoEncryption(),
        )
        try:
            descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
        except FileExistsError:
            raise JobError(f"{path} exists, and a key is never overwritten") from None
        with os.fdopen(descriptor, "wb") as file:
            file.write(pem)
        return cls(private)

    @classmethod
    def read(cls, path: str) -> "Key":
        """Raises JobError, whose message holds nothing of the key."""
        check_key_path(path)
        try:
            with Path(path).open("rb") as file:
                private = serialization.load_pem_private_key(file.read(_LONGEST_KEY_FILE), None)
        except OSError as error:
            raise JobError(f"the signing key {path} cannot be read: {error.strerror}") from None
        except (ValueError, TypeError, UnsupportedAlgorithm):
            private = None
        if not isinstance(private, Ed25519PrivateKey):
            raise JobError(
                f"the signing key {path} is not an unencrypted Ed25519 private key in PEM form; "
                "`crawler keys new` makes one"
            )
        return cls(private)

    def jwk(self) -> dict[str, str]:
        """The public half."""
        return {"kty": "OKP", "crv": "Ed25519", "kid": self.id, "x": self._public, "use": "sig"}

    def sign(
        self,
        label: str,
        covered: dict[str, str],
        *,
        created: int,
        expires: int,
        tag: str,
        nonce: str | None = None,
    ) -> dict[str, str]:
        """The two headers of a signature. `covered` gives each component's name and value."""
        parameters = f'({" ".join(covered)});created={created};keyid="{self.id}";alg="ed25519"'
        parameters += f";expires={expires}"
        if nonce:
            parameters += f';nonce="{nonce}"'
        parameters += f';tag="{tag}"'
        lines = [f"{name}: {value}" for name, value in covered.items()]
        base = "\n".join([*lines, f'"@signature-params": {parameters}'])
        signature = b64encode(self._private.sign(base.encode())).decode()
        return {"Signature-Input": f"{label}={parameters}", "Signature": f"{label}=:{signature}:"}


class Signer:
    """Signs requests in Cloudflare's form, or in that of the IETF's draft."""

    def __init__(self, key: Key, directory: str, form: str) -> None:
        self._key = key
        try:
            self._agent = f'"{directory_origin(directory)}"'
        except ValueError as error:
            raise JobError(f"agent.key_directory {error}") from None
        if form == "draft":
            self._agent_header = f"{_LABEL}={self._agent}"
            self._agent_component = f'"signature-agent";key="{_LABEL}"'
        else:
            self._agent_header = self._agent
            self._agent_component = '"signature-agent"'
        # A signature covers only the site and the second, so fast crawls share one.
        self._signed = lru_cache(maxsize=1024)(self._sign)

    def headers_for(self, url: str) -> dict[str, str]:
        return self._signed(urls.authority_of(url), int(time.time()))

    def _sign(self, authority: str, now: int) -> dict[str, str]:
        covered = {'"@authority"': authority, self._agent_component: self._agent}
        signed = self._key.sign(
            _LABEL, covered, created=now, expires=now + _LIFETIME, tag="web-bot-auth"
        )
        return {"Signature-Agent": self._agent_header, **signed}


def directory_origin(text: str) -> str:
    """The origin that serves a key directory. Raises ValueError with the cause."""
    if "://" not in text:  # or a file's name, such as crawler.key, would pass for a domain
        raise ValueError("must be a URL, such as https://bot.example")
    url = urls.typed(text)
    if urls.target_of(url) not in ("/", DIRECTORY_PATH):
        raise ValueError(f"has a path; give only the site, as keys are sought at {DIRECTORY_PATH}")
    return urls.origin_of(url)


def directory(
    keys: list[Key], authority: str, created: int, expires: int
) -> tuple[dict[str, str], bytes]:
    """The headers and body of the key directory at `authority`, signed with each of its keys."""
    body = _compact({"keys": [key.jwk() for key in keys]})
    digest = f"sha-256=:{b64encode(sha256(body).digest()).decode()}:"
    covered = {'"@authority";req': authority, '"content-digest"': digest}
    tag = "http-message-signatures-directory"
    signatures = [
        key.sign(f"binding{number}", covered, created=created, expires=expires, tag=tag)
        for number, key in enumerate(keys)
    ]
    headers = {"Content-Type": DIRECTORY_TYPE, "Content-Digest": digest}
    for name in ("Signature-Input", "Signature"):
        headers[name] = ", ".join(signature[name] for signature in signatures)
    return headers, body


def _compact(value: object) -> bytes:
    return json.dumps(value, separators=(",", ":")).encode()


def _base64url(data: bytes) -> str:
    return urlsafe_b64encode(data).decode().rstrip("=")
