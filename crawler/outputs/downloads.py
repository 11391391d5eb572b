"""Files such as images and PDFs, streamed to a folder under names that a site cannot abuse."""

import mimetypes
import re
import zlib
from contextlib import suppress
from email.message import Message
from functools import cache
from pathlib import Path

from crawler.errors import StateError
from crawler.model.request import Request
from crawler.model.response import Response

FILE_PATIENCE = 20  # times network.timeout, for a download or a sitemap
_SUFFIX = re.compile(r"\.[a-z0-9]{1,8}\Z")
_VAGUE_TYPES = ("application/octet-stream", "text/plain")  # what servers call the unknown
_SCRIPTS = ("", ".php", ".asp", ".aspx", ".ashx", ".axd", ".jsp", ".cfm", ".cgi", ".do", ".action")
_OFFICE = "application/vnd.openxmlformats-officedocument"
_MORE_TYPES = {  # that Python's own table lacks in some versions
    "image/webp": ".webp",
    "application/gzip": ".gz",
    "application/epub+zip": ".epub",
    f"{_OFFICE}.wordprocessingml.document": ".docx",
    f"{_OFFICE}.spreadsheetml.sheet": ".xlsx",
    f"{_OFFICE}.presentationml.presentation": ".pptx",
    "application/xml": ".xml",
}


class Download:
    """A file takes its name only when it is whole. It must be closed.

    `path` is the name that its URL gives. A file that a handler asked for keeps that name, because
    the handler was told it. Any other gets the suffix that its headers give.
    """

    def __init__(self, path: Path, head: Response, request: Request, part: str = "part") -> None:
        self.checksum = 0
        self._path = path
        self.part = self._path.with_name(f".{path.name}.{part}")  # where it is until then
        if not request.chosen:
            self._path = self._path.with_suffix(_suffix(head, self._path.suffix))
        try:
            self._path.parent.mkdir(parents=True, exist_ok=True)
            self._file = self.part.open("wb")
        except OSError as error:
            message = f"the files folder {path.parent.parent} cannot be written: {error.strerror}"
            raise StateError(message) from None

    def write(self, data: bytes) -> None:
        self.checksum = zlib.crc32(data, self.checksum)
        self._file.write(data)
        self._file.flush()  # so that a full disk shows here, where the error is reported

    def keep(self) -> Path:
        self._file.close()
        return self.part.replace(self._path)

    def close(self) -> None:
        """Remove what was written, unless it was kept."""
        with suppress(OSError):
            self._file.close()
        with suppress(OSError):
            self.part.unlink()


def is_kept(path: Path, request: Request) -> bool:
    """Whether an earlier download is still there. One with a rare suffix passes for lost."""
    suffixes = [] if request.chosen else _types().types_map[True]
    return path.exists() or any(path.with_suffix(suffix).exists() for suffix in suffixes)


def _suffix(head: Response, in_url: str) -> str:
    """That of the offered file name; or else the URL's own, unless the type contradicts it."""
    disposition = Message()
    disposition["Content-Disposition"] = head.headers.get("Content-Disposition", "")
    if offered := _SUFFIX.search((disposition.get_filename() or "").lower()):
        return offered[0]
    kind = head.media_type
    by_type = _MORE_TYPES.get(kind) or _types().guess_extension(kind)
    if not by_type or kind == "application/octet-stream":
        return in_url
    if in_url in _SCRIPTS:
        return by_type
    # A .docx may well be served as a zip, but a .jpg that is served as WebP is no JPEG.
    kind_in_url = _types().types_map[True].get(in_url)
    is_other = kind_in_url not in (None, kind) and kind not in _VAGUE_TYPES
    is_telling = kind.startswith("image/") or kind in ("application/pdf", "text/html")
    return by_type if is_other and is_telling else in_url


@cache
def _types() -> mimetypes.MimeTypes:
    """Python's own table, not the system's, so that every machine gives the same names."""
    types = mimetypes.MimeTypes()
    for kind, suffix in _MORE_TYPES.items():
        types.add_type(kind, suffix)
    return types
