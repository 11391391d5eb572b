"""A page, or a part of it, as Markdown."""

from collections.abc import Iterable
from copy import deepcopy

from turbohtml import Markdown, Node, parse

from crawler.job import model


def markdown(node: Node, base: str, settings: model.Markdown | None = None) -> str:
    """Works on a copy, because making the links absolute changes the tree."""
    settings = settings or model.Markdown()
    copy = deepcopy(node)
    for selector in settings.drop:
        copy.remove(selector)
    copy.resolve_links(base)
    return copy.to_markdown(Markdown(links=Markdown.Links(ignore=not settings.links)))


def main_markdown(node: Node, base: str, settings: model.Markdown | None = None) -> str:
    main = node.select_one("main, [role=main]") or node.main_content() or node
    return markdown(main, base, settings)


def check_drop(selectors: Iterable[str]) -> None:
    """Raises ValueError, which names the selector, unless each is valid CSS."""
    for selector in selectors:
        try:
            parse("").select(selector)
        except ValueError as error:
            raise ValueError(f"markdown.drop: {error}") from None
