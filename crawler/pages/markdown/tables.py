"""Tables that hold data become plain grids, which Markdown can write. The others become blocks."""

from collections.abc import Iterator

from turbohtml import Element, Node

_PARTS = ("caption", "thead", "tbody", "tfoot", "tr", "td", "th")
_NOT_IN_A_CELL = ("table", "h1", "h2", "h3", "blockquote", "form")
_LINE_NUMBERS = ("linenos", "gutter", "rouge-gutter")  # the class of a cell beside code
_UNEVEN = "[colspan], [rowspan], thead > tr + tr, tbody + thead, tfoot, tr:not(:has(td, th))"
_LONGEST_CELL = 1500  # characters
_WIDEST = 100  # columns that one cell may span


def dissolve_layout_tables(root: Element) -> None:
    """Turn each table that only lays a page out, or that no grid could hold, into plain boxes."""
    for table in list(root.iter_elements("table", include_self=True)):
        if not _is_grid(table):
            _dissolve(table)


def square_tables(root: Element) -> None:
    """Give each row of each table the same cells, and move its caption above it."""
    for table in list(root.iter_elements("table")):
        for caption in list(table.iter_elements("caption")):
            caption.tag = "p"
            table.insert_before(caption)
        rows = _rows(table)
        if len(set(map(len, rows))) == 1 and not table.select_one(_UNEVEN):
            continue
        grid = _grid(_sections(table))
        if grid is None:
            _dissolve(table)
            continue
        width = max(map(len, grid), default=0)
        body = Element("tbody")
        for cells in grid:
            blanks = [Element("td") for _ in range(width - len(cells))]
            body.append(Element("tr", children=[*cells, *blanks]))
        table.replace_with(Element("table", children=[body]))


def _is_grid(table: Element) -> bool:
    if table.attr("role") in ("presentation", "none"):
        return False
    if next(table.iter_elements(_NOT_IN_A_CELL), None):
        return False
    if any("\n" in code.text.strip() for code in table.iter_elements("pre")):
        return False
    rows = _rows(table)
    if max(map(len, rows), default=0) < 2:
        return False
    if next(table.iter_elements("th"), None):
        return True
    # With no header to say that it is data, a cell of many blocks is taken for a page's column.
    return not any(_is_column(cell) for row in rows for cell in row)


def _is_column(cell: Element) -> bool:
    return len(cell.text) > _LONGEST_CELL or len(list(cell.iter_elements(("p", "li", "br")))) > 4


def _rows(table: Element) -> list[list[Element]]:
    rows = [list(row.iter_elements(("td", "th"))) for row in table.iter_elements("tr")]
    return [row for row in rows if row]


def _dissolve(table: Element) -> None:
    """Rename the table's own parts, and leave any table inside it as it is."""
    parts = [table]
    for part in parts:
        part.tag = "div"
        if any(map(part.has_class, _LINE_NUMBERS)):
            part.clear()
        parts += [child for child in part if isinstance(child, Element) and child.tag in _PARTS]


def _sections(table: Element) -> list[list[list[Element]]]:
    """The rows of the head, the bodies and the foot, in the order in which they are shown."""
    sections: dict[Node | None, list[list[Element]]] = {}
    for row in table.iter_elements("tr"):
        sections.setdefault(row.parent, []).append(list(row.iter_elements(("td", "th"))))
    # A second head or foot stays where it is, as a heading or a subtotal among the rows.
    places: dict[Node | None, int] = {table.select_one("thead"): -1, table.select_one("tfoot"): 1}
    shown = sorted(sections, key=lambda section: places.get(section, 0))
    return [sections[section] for section in shown]


def _grid(sections: list[list[list[Element]]]) -> list[list[Element]] | None:
    """The rows with a cell for each place that a span covers, or None if most would be blank."""
    room = 1000 + 10 * sum(len(row) for rows in sections for row in rows)
    height = sum(1 for rows in sections for row in rows if row)
    plan = []
    for rows in sections:
        for line in _lines(rows):
            if len(line) * height > room:
                return None
            plan.append(line)
    return [[_cell(each) for each in line] for line in plan]


def _lines(rows: list[list[Element]]) -> Iterator[list[Element | str]]:
    """What stands in each column of a section's rows, less those with no cell of their own.

    A cell that spans rows is repeated in each, so that each row is true by itself.
    """
    above: dict[int, tuple[int, str]] = {}  # by column: the row before which a span ends, its text
    for number, row in enumerate(rows):
        if not row:
            continue
        covered = {column: text for column, (end, text) in above.items() if end > number}
        line: list[Element | str] = []
        for cell in row:
            while len(line) in covered:
                line.append(covered[len(line)])
            start = len(line)
            line += [cell, *[""] * (_span(cell, "colspan", _WIDEST) - 1)]
            height = _span(cell, "rowspan", len(rows)) or len(rows)  # 0 spans all the rest
            if height > 1:
                above.update(dict.fromkeys(range(start, len(line)), (number + height, "")))
                above[start] = (number + height, _repeated(cell))
        width = max(covered, default=-1) + 1
        yield line + [covered.get(column, "") for column in range(len(line), width)]


def _span(cell: Element, name: str, most: int) -> int:
    written = (cell.attr(name) or "").strip()
    return min(int(written[:6]), most) if written.isdecimal() else 1


def _repeated(cell: Element) -> str:
    text = " ".join(cell.to_text().split())
    return text if len(text) <= 200 else ""


def _cell(content: Element | str) -> Element:
    if isinstance(content, str):
        cell = Element("td")
        cell.text = content
        return cell
    content.attrs.pop("colspan", None)
    content.attrs.pop("rowspan", None)
    return content
