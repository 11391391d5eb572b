"""Records without Python: the job's [[extract]] tables."""

from typing import Any

from turbohtml import Node

from crawler.errors import JobError
from crawler.job.model import Extract, Field
from crawler.model.patterns import Patterns
from crawler.pages.page import Page
from crawler.pages.selectors import Selector


class MissingField(Exception):
    pass


class Extractor:
    def __init__(self, table: Extract, number: int) -> None:
        self.place = f"extract[{number}]"
        self.patterns = Patterns(
            table.match if isinstance(table.match, list) else [table.match], f"{self.place}.match"
        )
        self.selectors: dict[str, str] = {}  # each one's text, by its place in the job
        self._each = self._compile("each", table.each) if table.each else None
        self._fields: list[tuple[str, Field, Selector]] = []
        for name, field in table.fields.items():
            if isinstance(field, list) and len(field) != 1:
                raise JobError(
                    f'{self.place}.fields.{name}: a list holds one selector, as in ["li.tag"]'
                )
            if not isinstance(field, Field):
                field = (
                    Field(select=field)
                    if isinstance(field, str)
                    else Field(select=field[0], all=True)
                )
            self._fields.append((name, field, self._compile(f"fields.{name}", field.select)))

    def run(self, page: Page, url: str) -> set[str]:
        """Emit the page's records. Gives the places of the selectors that matched."""
        matched = {self.place}
        for node in self._each.matches(page.html) if self._each else [page.html]:
            if not isinstance(node, Node):
                continue
            record: dict[str, Any] = {"url": url}
            matched.add(f"{self.place}.each")
            for name, field, selector in self._fields:
                if values := selector.values(node, page.base_url, first=not field.all):
                    matched.add(f"{self.place}.fields.{name}")
                if field.required and not any(value != "" for value in values):
                    raise MissingField(
                        f"the required field {name} ({field.select}) matched nothing"
                    )
                record[name] = values if field.all else values[0] if values else None
            page.emit(record)
        return matched

    def _compile(self, name: str, text: str) -> Selector:
        self.selectors[f"{self.place}.{name}"] = text
        try:
            return Selector(text)
        except (ValueError, TypeError) as error:
            raise JobError(
                f"{self.place}.{name}: {text!r} is not a valid selector: {error}"
            ) from None
