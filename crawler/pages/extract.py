"""Records without Python: the job's [[extract]] tables."""

from typing import Any

from turbohtml import Node

from crawler.errors import JobError
from crawler.job.model import Extract, Field
from crawler.model.patterns import Patterns
from crawler.pages.page import Page
from crawler.pages.selectors import Selector


class MissingField(Exception):
    """A required field has no value on the page."""


class Extractor:
    """One [[extract]] table. Raises JobError if one of its selectors is not valid."""

    def __init__(self, table: Extract, number: int) -> None:
        self.place = f"extract[{number}]"
        patterns = table.match if isinstance(table.match, list) else [table.match]
        self.patterns = Patterns(patterns, f"{self.place}.match")
        self.selectors: dict[str, str] = {}  # each one's text, by its place in the job
        self._each = self._compile("each", table.each) if table.each else None
        self._fields: list[tuple[str, Field, Selector]] = []
        for name, written in table.fields.items():
            field = self._in_full(name, written)
            self._fields.append((name, field, self._compile(f"fields.{name}", field.select)))

    def run(self, page: Page, url: str) -> set[str]:
        """Emit the page's records. Gives the places of the selectors that matched."""
        matched = {self.place}
        for node in self._each.matches(page.html) if self._each else [page.html]:
            if not isinstance(node, Node):
                continue
            matched.add(f"{self.place}.each")
            record: dict[str, Any] = {"url": url}
            for name, field, selector in self._fields:
                values = selector.values(node, page, first=not field.all)
                if values:
                    matched.add(f"{self.place}.fields.{name}")
                if field.required and all(value == "" for value in values):
                    raise MissingField(
                        f"the required field {name} ({field.select}) matched nothing"
                    )
                record[name] = values if field.all else next(iter(values), None)
            page.emit(record)
        return matched

    def _in_full(self, name: str, written: str | list[str] | Field) -> Field:
        if isinstance(written, Field):
            return written
        if isinstance(written, str):
            return Field(select=written)
        if len(written) != 1:
            raise JobError(f'{self.place}.fields.{name}: a list holds one selector, as in ["li"]')
        return Field(select=written[0], all=True)

    def _compile(self, name: str, text: str) -> Selector:
        self.selectors[f"{self.place}.{name}"] = text
        try:
            return Selector(text)
        except (ValueError, TypeError) as error:
            raise JobError(
                f"{self.place}.{name}: {text!r} is not a valid selector: {error}"
            ) from None
