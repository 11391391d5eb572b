"""What a page says of its own parts, by their tags, roles and classes."""

import re
from functools import lru_cache

from turbohtml import Element

from crawler.pages.markdown.blocks import Box

MAIN = "main, [role=main]"
LANDMARKS = "nav, footer, aside, [role=navigation], [role=contentinfo], [role=banner]"
_MENUS = "nav, [role=navigation], ul[class*=menu], ul[class*=nav], header ul, div.navheader"
_FOOTERS = "footer, [role=contentinfo], div.footer, div#footer, div.navfooter"

# Each of these is matched at the start of a name.
_NOISE = re.compile(r"ads?$|advert|share$|sharing|cookie|consent|newsletter|breadcrumb|related")
_CLUTTER = re.compile(
    r"(<nav|<footer|<aside|<header|<form|<button|<dialog|<noscript|hidden|meta|tags|btn)$|"
    r"nav|menu|foot(er)?$|sidebar|masthead|banner|contentinfo|complementary|pagina|social|"
    r"comment|modal|popup|promo|subscri|widget|skip|author|byline|" + _NOISE.pattern
)
# An aside with one of these names belongs to the text.
_NOTE = re.compile(r"((foot)?notes?|topic|tip|warning|caution|callout|admonition)$")


@lru_cache(maxsize=4096)
def is_clutter(names: frozenset[str]) -> bool:
    """Whether a box's names hint that it is not content. The scores may still say that it is."""
    return any(map(_CLUTTER.match, names)) and not any(map(_NOTE.match, names))


@lru_cache(maxsize=4096)
def is_noise(names: frozenset[str]) -> bool:
    """Whether they say so plainly, as those of adverts and share buttons do."""
    return any(map(_NOISE.match, names))


def remove_frame(root: Element) -> None:
    """Remove what is beyond doubt the site's and not the page's: its footers and menus.

    A menu in the main part may be an index, so it is left to be judged. On a page that names no
    main part, that goes for every menu under the title.
    """
    title = None if root.select_one(MAIN) else root.select_one("h1") or root.select_one("h2")
    under_title = False
    frame = []
    for element in root.select(f"{_MENUS}, {_FOOTERS}, {title.tag if title else 'h1'}"):
        if element == title:
            under_title = True
        elif element.matches(_MENUS):
            if not under_title and not element.closest(MAIN):
                frame.append(element)
        elif element.tag == "footer" and element.closest("blockquote, figure"):
            element.tag = "div"  # it names a source
        elif element.matches(_FOOTERS):
            frame.append(element)
    for element in frame:
        # A tag that was never closed takes in the rest of the page.
        if not any(element.iter_elements(("main", "article", "h1"))):
            element.extract()


def is_main(box: Box) -> bool:
    return box.tag == "main" or ("main" in box.names and box.element.attr("role") == "main")
