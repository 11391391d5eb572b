"""A folder with one Markdown file for each of the job's documents.

The store lists the files that the job wrote, each with its checksum, and a file is listed before
it is written. Only a file that matches its listing is replaced or removed. When a name is held by
any other file, such as one that the user wrote or edited, the page takes another name.
"""

import stat
import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import msgspec

from crawler.errors import JobError
from crawler.outputs.file import not_ours
from crawler.outputs.markdown import Document
from crawler.outputs.marks import place_of
from crawler.outputs.source import Documents, Rows
from crawler.store.database import Database
from crawler.store.digests import digest

_STEP = 1000  # files in memory at once


class _File(NamedTuple):
    folded: str  # its name, as a file system that ignores case sees it
    name: str
    revision: int  # of the crawl that its page belongs to
    page: int
    document: int
    checksum: int
    earlier: int | None  # the checksum that it has until it is written


_FILE = ", ".join(f"f.{name}" for name in _File._fields)


class _Listing:
    """The store's list of our files in one folder."""

    def __init__(self, db: Database, folder: str) -> None:
        self._db = db
        self._folder = folder

    def position(self, revision: int) -> int:
        """The id up to which documents have their files."""
        noted = self._db.read(Database.get, f"folder {self._folder}") or "0 0"
        noted_revision, last = map(int, noted.split())
        return last if noted_revision == revision else 0

    def reach(self, revision: int, last: int) -> None:
        self._db.write(Database.set, f"folder {self._folder}", f"{revision} {last}")

    def matching(self, column: str, values: Sequence[object]) -> list[_File]:
        """The files whose `column`, such as "page BIGINT", has one of some values."""
        name = column.split()[0]
        sql = f"SELECT {_FILE} FROM r CROSS JOIN files f WHERE folder = ? AND f.{name} = r.{name}"
        wanted = [(value,) for value in values]
        rows = self._db.read(lambda db: db.bulk(column, wanted, sql, self._folder))
        return [_File(*row) for row in rows]

    def steps(self) -> Iterator[list[_File]]:
        sql = f"SELECT {_FILE} FROM files f WHERE folder = ? AND folded > ? ORDER BY folded LIMIT ?"

        def read(db: Database, after: str) -> list[_File]:
            return [_File(*row) for row in db.execute(sql, self._folder, after, _STEP)]

        files = self._db.read(read, "")
        while files:
            yield files
            files = self._db.read(read, files[-1].folded)

    def update(self, dropped: Sequence[_File], added: Sequence[_File] = ()) -> None:
        if dropped or added:
            self._db.write(self._update, dropped, added)

    def _update(self, db: Database, dropped: Sequence[_File], added: Sequence[_File]) -> None:
        sql = "DELETE FROM files WHERE folder = ? AND folded IN (SELECT folded FROM r)"
        db.bulk("folded TEXT", [file[:1] for file in (*dropped, *added)], sql, self._folder)
        db.bulk(
            "folded TEXT, name TEXT, revision BIGINT, page BIGINT, document BIGINT, "
            "checksum BIGINT, earlier BIGINT",
            added,
            "INSERT INTO files SELECT ?, r.* FROM r",
            self._folder,
        )


class FolderView:
    """`notes` is the store that lists its files. The names of the host `home` do not say so."""

    def __init__(self, notes: Database, path: Path, source: Documents, home: str | None) -> None:
        self._path = path.resolve()
        self._listing = _Listing(notes, digest(place_of(notes, self._path)))
        self._source = source
        self._home = home

    def check(self) -> None:
        if self._path.exists() and not self._path.is_dir():
            raise JobError(f"the Markdown folder {self._path} is not a folder")

    def advance(self, final: bool) -> None:
        self._path.mkdir(parents=True, exist_ok=True)
        revision, until = self._source.version()
        for rows in self._source.steps(self._listing.position(revision), until):
            self._place(rows, revision)
            self._listing.reach(revision, rows[-1][0])
        if final:
            for files in self._listing.steps():
                self._sweep(files, revision)

    def _place(self, rows: Rows, revision: int) -> None:
        """Give some documents their files."""
        latest = {page: (row_id, body) for row_id, body, page in rows}
        documents = {
            page: msgspec.json.decode(body, type=Document) for page, (_, body) in latest.items()
        }
        names = {page: document.file_names(self._home) for page, document in documents.items()}
        had = self._listing.matching("page BIGINT", list(documents))
        had = [file for file in had if file.revision == revision]
        for file in had:
            names[file.page].insert(0, file.name)
        wanted = {name.casefold() for each in names.values() for name in each}
        listed = {file.folded: file for file in self._listing.matching("folded TEXT", list(wanted))}

        contents: dict[_File, bytes] = {}
        for page, document in documents.items():
            content = document.as_file()
            file = _File("", "", revision, page, latest[page][0], zlib.crc32(content), None)
            file = self._named(file, names[page], listed)
            listed[file.folded] = file
            contents[file] = content
        self._listing.update(had, list(contents))
        part = self._path / ".crawler.part"
        for file, content in contents.items():
            if file.earlier != file.checksum:
                part.write_bytes(content)
                part.replace(self._path / file.name)

    def _named(self, file: _File, names: list[str], listed: dict[str, _File]) -> _File:
        """The file under the first of some names that it may take."""
        for wished in names:
            holder = listed.get(wished.casefold())
            if holder and holder.revision == file.revision and holder.page != file.page:
                continue
            name = holder.name if holder else wished
            found = self._checksum(name)
            # A file that is already just what we would write is ours: the folder may have moved.
            if found in (None, file.checksum) or (holder and _matches(holder, found)):
                return file._replace(folded=name.casefold(), name=name, earlier=found)
        raise not_ours(self._path / names[-1])

    def _sweep(self, files: list[_File], revision: int) -> None:
        """Remove the files whose documents are gone, and bring back those that are missing."""
        current = [file for file in files if file.revision == revision]
        latest = self._source.latest([file.page for file in current])
        gone = [file for file in files if file.revision != revision or file.page not in latest]
        for file in gone:
            if _matches(file, self._checksum(file.name)):
                (self._path / file.name).unlink()
        self._listing.update(gone)
        for file in current:
            document = latest.get(file.page)
            if document and (document != file.document or not (self._path / file.name).exists()):
                self._place(self._source.between(document - 1, document, document), revision)

    def _checksum(self, name: str) -> int | None:
        """None if the name is free, and -1 if it is held by anything but a plain file."""
        path = self._path / name
        try:
            if not stat.S_ISREG(path.lstat().st_mode):
                return -1
        except FileNotFoundError:
            return None
        checksum = 0
        with path.open("rb") as file:
            while chunk := file.read(1 << 20):
                checksum = zlib.crc32(chunk, checksum)
        return checksum


def _matches(file: _File, checksum: int | None) -> bool:
    return checksum is not None and checksum in (file.checksum, file.earlier)
