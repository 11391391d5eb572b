"""A page, or a part of it, as Markdown."""

from copy import deepcopy

from turbohtml import Node


def markdown(node: Node, base: str) -> str:
    """Works on a copy, because making the links absolute changes the tree."""
    copy = deepcopy(node)
    copy.resolve_links(base)
    return copy.to_markdown()


def main_markdown(node: Node, base: str) -> str:
    return markdown(node.select_one("main, [role=main]") or node.main_content() or node, base)
