"""Exchanges as WARC 1.1 records. Credentials, cookies and request bodies are left out."""

import io
from http import HTTPStatus
from typing import Any
from urllib.parse import quote

from multidict import CIMultiDict
from warcio.statusandheaders import StatusAndHeaders
from warcio.warcwriter import WARCWriter

from crawler import __version__
from crawler.job.model import Job
from crawler.model import urls
from crawler.model.request import Request
from crawler.model.response import Response

REQUEST_FIELD = "Crawler-Request"  # tells POSTs to one URL apart without holding their bodies
_LEFT_OUT = (
    "set-cookie",
    "content-encoding",
    "transfer-encoding",
    "content-length",
)  # the body is stored decoded
_PHRASES = {status.value: status.phrase for status in HTTPStatus}


def _written(make: Any) -> bytes:
    writer = WARCWriter(file := io.BytesIO(), gzip=True, warc_version="1.1")
    make(writer)
    return file.getvalue()


def warcinfo() -> bytes:
    fields = {
        "software": f"polite-crawler/{__version__}",
        "format": "WARC File Format 1.1",
        "robots": "obey",
    }
    return _written(lambda writer: writer.write_record(writer.create_warcinfo_record("", fields)))


def request_name(job: Job, url: str, request: Request) -> str:
    """A login is known by its URL alone: even a hash of its body would help to guess the password."""
    if request.login or request.kind == "file" or not (request.body or request.salt):
        return request.method + ("+" if request.salt else "")
    return f"{request.method} {request.salt or request.fingerprint(job.hide_in_url(url))}"


class Archivist:
    def __init__(self, job: Job, request_headers: CIMultiDict[str]) -> None:
        self._job = job
        self._request_headers = list(request_headers.items())

    def capture(self, response: Response, request: Request) -> bytes | None:
        """None for a download or a 304: their bodies are not at hand."""
        if response.status == 304 or response.unread or len(response.body) != response.size:
            return None
        url, body = self._job.hide_in_url(response.url), response.body
        for secret in self._job.secrets:
            body = body.replace(secret.encode(), b"[secret]")
        kept = [
            (n, self._text(v)) for n, v in response.headers.items() if n.lower() not in _LEFT_OUT
        ]
        status = f"{response.status} {_PHRASES.get(response.status, 'Unknown')}"
        answer = StatusAndHeaders(
            status, [*kept, ("Content-Length", str(len(body)))], protocol="HTTP/1.1"
        )
        asked = [("Host", urls.origin_of(url).partition("//")[2]), *self._request_headers]
        question = StatusAndHeaders(
            f"{request.method} {urls.target_of(url)} HTTP/1.1", asked, is_http_request=True
        )
        name = {REQUEST_FIELD: request_name(self._job, response.url, request)}
        return _written(
            lambda writer: writer.write_request_response_pair(
                writer.create_warc_record(url, "request", http_headers=question),
                writer.create_warc_record(
                    url,
                    "response",
                    io.BytesIO(body),
                    len(body),
                    http_headers=answer,
                    warc_headers_dict=name,
                ),
            )
        )

    def _text(self, value: str) -> str:
        ascii_only = quote(value.encode("utf-8", "surrogateescape"), safe=bytes(range(32, 127)))
        return self._job.hide(ascii_only)
