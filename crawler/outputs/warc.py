"""Exchanges as WARC 1.1 records. Credentials, cookies and request bodies are left out."""

import io
from collections.abc import Callable
from http import HTTPStatus
from urllib.parse import quote

from multidict import CIMultiDict
from warcio.statusandheaders import StatusAndHeaders
from warcio.warcwriter import WARCWriter

from crawler import __version__
from crawler.job.model import Job
from crawler.model import urls
from crawler.model.request import Request
from crawler.model.response import Response
from crawler.outputs.redaction import Redactor

REQUEST_FIELD = "Crawler-Request"  # tells POSTs to one URL apart without holding their bodies
ALTERED_FIELD = "Crawler-Altered"  # names the parts of an answer in which a secret was hidden
# The body is stored decoded, so the headers that describe its transfer would be false.
_LEFT_OUT = ("set-cookie", "content-encoding", "transfer-encoding", "content-length")
_PHRASES = {status.value: status.phrase for status in HTTPStatus}
_PRINTABLE = bytes(range(32, 127))


def warcinfo() -> bytes:
    fields = {
        "software": f"polite-crawler/{__version__}",
        "format": "WARC File Format 1.1",
        "robots": "obey",
    }
    return _written(lambda writer: writer.write_record(writer.create_warcinfo_record("", fields)))


def request_name(job: Job, url: str, request: Request) -> str:
    """What tells a request from others to its URL.

    A login is known by its URL alone: even a hash of its body would help to guess the password.
    """
    if request.login or request.kind == "file" or not (request.body or request.salt):
        return request.method + ("+" if request.salt else "")
    return f"{request.method} {request.salt or request.fingerprint(job.hide_in_url(url))}"


class Archivist:
    """Makes the records of exchanges. `request_headers` are those that any site may see."""

    def __init__(self, job: Job, request_headers: CIMultiDict[str]) -> None:
        self._job = job
        self._request_headers = list(request_headers.items())
        self._redactor = Redactor(job)

    def capture(self, response: Response, request: Request) -> bytes | None:
        """A request record and a response record, gzipped. None if the body is not at hand."""
        if response.status == 304 or response.unread or len(response.body) != response.size:
            return None
        url = self._job.hide_in_url(urls.without_route(response.url))
        body = self._redactor.hide(response.body, response.secrets)
        received = _headers_of(response)
        headers = [(name, self._hidden(value, response.secrets)) for name, value in received]
        fields = {REQUEST_FIELD: request_name(self._job, response.url, request)}
        altered = {"headers": headers != received, "body": body != response.body}
        if any(altered.values()):
            fields[ALTERED_FIELD] = ", ".join(part for part in altered if altered[part])
        status = f"{response.status} {_PHRASES.get(response.status, 'Unknown')}"
        headers.append(("Content-Length", str(len(body))))
        answer = StatusAndHeaders(status, headers, protocol="HTTP/1.1")

        def write(writer: WARCWriter) -> None:
            question = self._question(url, request)
            asked = writer.create_warc_record(url, "request", http_headers=question)
            payload = io.BytesIO(body)
            answered = writer.create_warc_record(
                url, "response", payload, len(body), http_headers=answer, warc_headers_dict=fields
            )
            writer.write_request_response_pair(asked, answered)

        return _written(write)

    def _question(self, url: str, request: Request) -> StatusAndHeaders:
        line = f"{request.method} {urls.target_of(url)} HTTP/1.1"
        host = urls.origin_of(url).partition("//")[2]
        headers = [("Host", host), *self._request_headers]
        return StatusAndHeaders(line, headers, is_http_request=True)

    def _hidden(self, value: str, more: tuple[str, ...]) -> str:
        """A header may hold a URL, whose query must be hidden just as its own record's is."""
        return self._job.hide_in_url(self._redactor.hide(value.encode(), more).decode())


def _headers_of(response: Response) -> list[tuple[str, str]]:
    """Those to keep, in ASCII."""
    return [
        (name, quote(value.encode("utf-8", "surrogateescape"), safe=_PRINTABLE))
        for name, value in response.headers.items()
        if name.lower() not in _LEFT_OUT
    ]


def _written(write: Callable[[WARCWriter], object]) -> bytes:
    file = io.BytesIO()
    write(WARCWriter(file, gzip=True, warc_version="1.1"))
    return file.getvalue()
