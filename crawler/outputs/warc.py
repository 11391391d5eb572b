"""Exchanges as WARC 1.1 records. Credentials, cookies and request bodies are left out.

A worker turns an exchange into a `Capture`, which holds its records. Only the file's writer knows
what the file holds already, so it is the one that turns a repeated body into a revisit record.
"""

import gzip
import io
from collections.abc import Iterator
from hashlib import blake2b
from http import HTTPStatus
from tempfile import SpooledTemporaryFile
from typing import IO, Any
from urllib.parse import quote

import msgspec
from multidict import CIMultiDict
from warcio.archiveiterator import ArchiveIterator
from warcio.recordbuilder import RecordBuilder
from warcio.statusandheaders import StatusAndHeaders
from warcio.warcwriter import WARCWriter

from crawler import __version__
from crawler.fetch.warc_fields import ALTERED_FIELD, REQUEST_FIELD, TRUNCATED_FIELD, request_name
from crawler.job.model import Job
from crawler.model import urls
from crawler.model.request import Request
from crawler.model.response import Response
from crawler.outputs.redaction import Redactor
from crawler.store.captures import Payload

_PROFILES = "http://netpreserve.org/warc/1.1/revisit"
# The body is stored decoded, so the headers that describe its transfer would be false.
_LEFT_OUT = ("set-cookie", "content-encoding", "transfer-encoding", "content-length")
_PHRASES = {status.value: status.phrase for status in HTTPStatus}
_PRINTABLE = bytes(range(32, 127))
_STEP = 1 << 20
_BUILDER = RecordBuilder(warc_version="1.1")


class Capture(msgspec.Struct, array_like=True):
    """One exchange, as it waits in the store. Each of its records is a gzip member."""

    fields: dict[str, str]  # of its response record
    status: int
    headers: list[tuple[str, str]]
    size: int  # of the body
    request_record: bytes
    response_record: bytes = b""  # empty for a 304, and if it is stored in pieces
    pieces: int = 0

    @property
    def name(self) -> str:
        return self.fields["WARC-Record-ID"]

    @property
    def key(self) -> int:
        """Under which the file's last body for the same request is known."""
        status = HTTPStatus.OK if self.status == HTTPStatus.NOT_MODIFIED else self.status
        return _key(self.fields, int(status))

    @property
    def payload(self) -> Payload | None:
        """None if it has no whole body that a later record could stand on."""
        return _payload(self.fields) if self.size else None

    def packed(self) -> bytes:
        return msgspec.msgpack.encode(self)


unpack = msgspec.msgpack.Decoder(Capture).decode


def warcinfo() -> bytes:
    fields = {
        "software": f"polite-crawler/{__version__}",
        "format": "WARC File Format 1.1",
        "robots": "obey",
    }
    return _gzipped(_BUILDER.create_warcinfo_record("", fields))


def revisit_record(capture: Capture, original: Payload) -> bytes:
    """The record that says that a capture's body is that of an earlier record."""
    url = capture.fields["WARC-Target-URI"]
    # Players would serve a 304's own head, and no page. With no head, they take the original's.
    is_bare = capture.status == HTTPStatus.NOT_MODIFIED
    profile = "server-not-modified" if is_bare else "identical-payload-digest"
    fields = capture.fields | {
        "WARC-Profile": f"{_PROFILES}/{profile}",
        "WARC-Refers-To": original.record,
        "WARC-Refers-To-Target-URI": url,
        "WARC-Refers-To-Date": original.date,
        "WARC-Payload-Digest": original.digest,
    }
    head = None if is_bare else _head(capture.status, capture.headers)
    record = _BUILDER.create_warc_record(
        url, "revisit", http_headers=head, warc_headers_dict=fields
    )
    return _gzipped(record)


def payloads_in(file: IO[bytes]) -> Iterator[tuple[int, Payload]]:
    """The key and the payload of each whole response in a file."""
    for record in ArchiveIterator(file):
        fields = dict(record.rec_headers.headers)
        if record.rec_type == "response" and (payload := _payload(fields)):
            yield _key(fields, int(record.http_headers.get_statuscode())), payload


class Archivist:
    """Makes the records of exchanges. `request_headers` are those that any site may see."""

    def __init__(self, job: Job, request_headers: CIMultiDict[str]) -> None:
        self._job = job
        self._request_headers = list(request_headers.items())
        self._redactor = Redactor(job)

    def capture(
        self, response: Response, request: Request, body: IO[bytes], cut: str, out: IO[bytes]
    ) -> Capture:
        """The capture of an exchange, less its response record, which is written to `out`.

        `cut` is why the body is not whole, if so: "length", "time" or "disconnect".
        """
        url = self._job.hide_in_url(urls.without_route(response.url))
        fields = {REQUEST_FIELD: request_name(self._job, response.url, request)}
        if response.address:
            fields["WARC-IP-Address"] = response.address
        if cut:
            fields[TRUNCATED_FIELD] = cut
        received = _headers_of(response)
        headers = [(name, self._hidden(value, response.secrets)) for name, value in received]
        with SpooledTemporaryFile(16 * _STEP) as payload:
            body_was_altered = self._copy_without_secrets(body, payload, response.secrets)
            altered = {"headers": headers != received, "body": body_was_altered}
            if any(altered.values()):
                fields[ALTERED_FIELD] = ", ".join(part for part in altered if altered[part])
            size = payload.tell()
            payload.seek(0)
            headers.append(("Content-Length", str(size)))
            head = _head(response.status, headers)
            record = _BUILDER.create_warc_record(
                url, "response", payload, size, http_headers=head, warc_headers_dict=fields
            )
            fields = dict(record.rec_headers.headers)
            if response.status != HTTPStatus.NOT_MODIFIED:
                _write(record, out)
        return Capture(fields, response.status, headers, size, self._question(request, fields))

    def _question(self, request: Request, answer: dict[str, str]) -> bytes:
        url = answer["WARC-Target-URI"]
        line = f"{request.method} {urls.target_of(url)} HTTP/1.1"
        host = urls.origin_of(url).partition("//")[2]
        head = StatusAndHeaders(
            line, [("Host", host), *self._request_headers], is_http_request=True
        )
        fields = {"WARC-Date": answer["WARC-Date"], "WARC-Concurrent-To": answer["WARC-Record-ID"]}
        return _gzipped(
            _BUILDER.create_warc_record(url, "request", http_headers=head, warc_headers_dict=fields)
        )

    def _copy_without_secrets(self, body: IO[bytes], out: IO[bytes], more: tuple[str, ...]) -> bool:
        """Says whether there were any. A step runs on to the end of its line, to part no secret."""
        altered = False
        while step := body.read(_STEP) + body.readline(16 * _STEP):
            clean = self._redactor.hide(step, more)
            altered = altered or clean != step
            out.write(clean)
        return altered

    def _hidden(self, value: str, more: tuple[str, ...]) -> str:
        """A header may hold a URL, whose query must be hidden just as its own record's is."""
        return self._job.hide_in_url(self._redactor.hide(value.encode(), more).decode())


def _key(fields: dict[str, str], status: int) -> int:
    identity = f"{fields['WARC-Target-URI']} {fields.get(REQUEST_FIELD, 'GET')} {status}"
    return int.from_bytes(blake2b(identity.encode(), digest_size=8).digest(), signed=True)


def _payload(fields: dict[str, str]) -> Payload | None:
    if TRUNCATED_FIELD in fields:
        return None
    return Payload(fields["WARC-Payload-Digest"], fields["WARC-Date"], fields["WARC-Record-ID"])


def _head(status: int, headers: list[tuple[str, str]]) -> Any:
    line = f"{status} {_PHRASES.get(status, 'Unknown')}"
    return StatusAndHeaders(line, headers, protocol="HTTP/1.1")


def _headers_of(response: Response) -> list[tuple[str, str]]:
    """Those to keep, in ASCII."""
    return [
        (str(name), quote(value.encode("utf-8", "surrogateescape"), safe=_PRINTABLE))
        for name, value in response.headers.items()
        if name.lower() not in _LEFT_OUT
    ]


def gzip_member(out: IO[bytes]) -> gzip.GzipFile:
    """For one record. warcio's own level of 9 takes far longer, and saves next to nothing."""
    return gzip.GzipFile("", "wb", compresslevel=6, fileobj=out, mtime=0)


def _write(record: Any, out: IO[bytes]) -> None:
    with gzip_member(out) as member:
        WARCWriter(member, gzip=False, warc_version="1.1").write_record(record)


def _gzipped(record: Any) -> bytes:
    out = io.BytesIO()
    _write(record, out)
    return out.getvalue()
