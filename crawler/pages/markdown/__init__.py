"""A page's main content, or any part of a page, as Markdown. The page's own tree is never changed.

What to keep:
    blocks    the tree as boxes of text
    marks     what the page itself calls a menu, a footer or its main part
    scores    how likely each block is to be main content, by the weights in weights.json
    content   the choice of blocks
How to write it:
    tidy      links, images, formulas and characters
    scripts   superscripts, subscripts and ruby
    lists     their depth and their numbers
    code      blocks of code and their languages
    tables    grids, and tables that only lay a page out
"""

import threading
from collections.abc import Iterable, Sequence
from copy import deepcopy

from turbohtml import Document, Element, Node, parse

from crawler.job.model import Markdown
from crawler.pages.markdown import content, tables, tidy

# A working copy weighs many times its page, and threads gain nothing by making several at once.
_one_at_a_time = threading.RLock()


def markdown(node: Node, base: str, settings: Markdown | None = None) -> str:
    """All the text of `node`. Links are made absolute against `base`."""
    settings = settings or Markdown()
    with _one_at_a_time:
        return tidy.write(working_copy(node, settings.drop), base, settings.links)


def main_markdown(node: Node, base: str, settings: Markdown | None = None) -> str:
    """The main content of `node`, without the menus, footers and asides around it."""
    settings = settings or Markdown()
    with _one_at_a_time:
        root = working_copy(node, settings.drop)
        content.keep_main_content(root)
        # A page that is nothing but a menu has that for its content.
        return tidy.write(root, base, settings.links) or markdown(node, base, settings)


def check_drop(selectors: Iterable[str]) -> None:
    """Raises ValueError, which names the selector, unless each is valid CSS."""
    for selector in selectors:
        try:
            parse("").select(selector)
        except ValueError as error:
            raise ValueError(f"markdown.drop: {error}") from None


def working_copy(node: Node, drop: Sequence[str] = ()) -> Element:
    """An element that holds a copy of `node`, less all that is not text and all in `drop`."""
    copy = deepcopy(node)
    # A selector may name ancestors that the copy lacks, so it is matched in the page itself.
    dropped = {element for selector in drop for element in node.select(selector)}
    if dropped:
        twins = zip(node.iter_elements(), copy.iter_elements(), strict=True)
        for twin in [twin for element, twin in twins if element in dropped]:
            twin.extract()
    if isinstance(copy, Document):
        root = copy.root or Element("html")
    else:
        root = Element("div", children=[copy])
    tidy.strip(root)
    tables.dissolve_layout_tables(root)
    return root
