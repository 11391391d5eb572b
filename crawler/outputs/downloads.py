"""Files such as images and PDFs, streamed to a folder under names that a site cannot abuse."""

import zlib
from contextlib import suppress
from pathlib import Path
from typing import Self

from crawler.errors import StateError
from crawler.model import urls
from crawler.model.request import Request


def place_of(folder: str, url: str, request: Request) -> Path:
    return Path(folder, urls.file_name(request.chain[0] if request.chain else url))


class Download:
    """A file takes its name only when it is whole, and the same URL always gives the same name."""

    def __init__(self, folder: str, url: str, request: Request) -> None:
        self.checksum = 0
        self._path = place_of(folder, url, request)
        self._part = self._path.with_name(f".{self._path.name}.part")
        try:
            self._path.parent.mkdir(parents=True, exist_ok=True)
            self._file = self._part.open("wb")
        except OSError as error:
            raise StateError(
                f"the files folder {folder} cannot be written: {error.strerror}"
            ) from None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with suppress(OSError):
            self._file.close()
        with suppress(OSError):
            self._part.unlink()

    def write(self, data: bytes) -> None:
        self.checksum = zlib.crc32(data, self.checksum)
        self._file.write(data)
        self._file.flush()  # so that a full disk shows here, where the error is reported

    def keep(self) -> Path:
        self._file.close()
        return self._part.replace(self._path)
