"""The form of the Markdown: the tree is tidied first, so that turbohtml can write it plainly."""

import re

from turbohtml import Element, Markdown, NodeIterator, Text
from turbohtml.traverse import NodeFilter

from crawler.model import urls
from crawler.pages.markdown.blocks import HEADINGS, is_empty
from crawler.pages.markdown.code import tidy_code
from crawler.pages.markdown.lists import tidy_lists
from crawler.pages.markdown.scripts import mark_scripts
from crawler.pages.markdown.tables import square_tables
from crawler.pages.resources import LAZY

_NOT_TEXT = (
    *("head", "script", "style", "template", "svg", "iframe", "object", "canvas", "video", "audio"),
    *("select", "datalist", "textarea", "rp"),
)
_FURNITURE = """
    [role=tooltip], .tooltiptext, .tooltip-text, .tooltip-content,
    .mw-editsection, .editsection, .secedit, .headerlink, .katex-html, img + noscript,
    .skip-link, .mw-jump-link, .printfooter
"""
_FOR_SCREEN_READERS = ".sr-only, .visually-hidden, .screen-reader-text"
_HIDDEN = '[hidden], [style*="display:none" i], [style*="display: none" i]'
_PANEL = "[role=tabpanel], [role=region], [aria-labelledby], [hidden=until-found]"
_LONGEST_MESSAGE = 150  # characters

_PERMALINK = re.compile(r"[\s¶#§🔗⚓∞\u200b\ue000-\uf8ff]*|\s*permalink\s*", re.IGNORECASE)
_EDIT = re.compile(r"\s*\[\s*edit\s*\]\s*", re.IGNORECASE)
# Addresses that are good as they are written.
_READY = re.compile(r"(https?|ftp)://[\w.-]+/[\w./?=&%#~+,:-]*|(mailto|tel):[!-~]+", re.ASCII)
_SOURCES = (*(lazy for lazy, usual in LAZY.items() if usual == "src"), "src")  # best first
_STRUCK = ("del", "s", "strike")
# Elements of MathML, with the signs that go between their children.
_DRAWN = {"mfrac": "/", "msup": "^", "msub": "_", "msubsup": "_^", "msqrt": ""}

_ODD_SPACES = "\xa0\u1680\u2028\u2029\u202f\u205f\u3000" + "".join(map(chr, range(0x2000, 0x200B)))
_ODD = re.compile(f"[{_ODD_SPACES}\xad\u200b\ufeff\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f]")
# turbohtml falls back on a tag where no marks could say the same, and leaves a gap where an anchor
# stood. It also escapes the _ in snake_case, which Markdown never takes for emphasis.
_BLEMISH = re.compile(r"</?(?:strong|em|code|br)>|\n\n\n+|\\_(?<=[^\W_]\\_)(?=[^\W_])")
_CODE_OR_BLEMISH = re.compile(rf"{_BLEMISH.pattern}|(\\.|(`+)(?!`).*?(?<!`)\2(?!`))", re.DOTALL)
_MENDS = {"<br>": " ", "\\_": "_"}


def strip(root: Element) -> None:
    """Remove what a reader does not see as text. Longer hidden parts stay, with the class `hidden`.

    A tab, or the answer to a question, is hidden until a click, and it is content all the same.
    """
    for template in root.select("template[shadowrootmode]"):  # which a browser shows
        template.replace_with(*template.children[0].children)
    for element in list(root.iter_elements(_NOT_TEXT)):
        element.extract()
    for element in root.select(_HIDDEN):
        if element.matches(_PANEL):
            continue
        if _is_short(element):
            element.extract()
        else:
            element.add_class("hidden")


def write(root: Element, base: str, links: bool) -> str:
    """The Markdown of what is inside `root`, which this changes."""
    root.remove(_FURNITURE)
    _plain_characters(root)
    for code in list(root.iter_elements("pre")):
        tidy_code(code)
    for heading in list(root.iter_elements(HEADINGS)):
        heading.remove(_FOR_SCREEN_READERS)
    for image in list(root.iter_elements("img")):
        _tidy_image(image, base, links)
    for link in list(root.iter_elements("a")):
        _tidy_link(link, base, links)
    mark_scripts(root)
    for control in list(root.iter_elements(("button", "label"))):
        control.insert_after(Text(" "))  # or two in a row would make one word
    for struck in list(root.iter_elements(_STRUCK)):
        _set_apart(struck)
    for part in list(root.iter_elements(_DRAWN)):
        _spell_out(part)
    tidy_lists(root)
    square_tables(root)
    for element in list(root.iter_elements(("li", "blockquote", "pre", "table", *HEADINGS))):
        if is_empty(element):
            element.extract()

    text = root.to_markdown(_STYLE)
    return _CODE_OR_BLEMISH.sub(_mended, text) if _BLEMISH.search(text) else text


def _mended(found: re.Match[str]) -> str:
    if found[1]:  # code, or an escaped character
        return found[1]
    if found[0].isspace():
        return "\n\n"
    return _MENDS.get(found[0], "")


def _is_short(element: Element) -> bool:
    size = 0
    for text in element.stripped_strings:
        size += len(text)
        if size > _LONGEST_MESSAGE:
            return False
    return True


def _plain_characters(root: Element) -> None:
    """Every kind of space becomes the plain one. Invisible and control characters go."""
    if not _ODD.search(root.text):
        return
    for piece in NodeIterator(root, NodeFilter.SHOW_TEXT):
        if isinstance(piece, Text) and _ODD.search(piece.data):
            piece.data = _plain(piece.data)


def _plain(text: str) -> str:
    return _ODD.sub(lambda found: " " if found[0] in _ODD_SPACES else "", text)


def _tidy_image(image: Element, base: str, links: bool) -> None:
    source = links and _absolute(next(filter(None, map(image.attr, _SOURCES)), None), base)
    if not source or image.attr("width") in ("0", "1"):
        image.extract()
        return
    image.attrs.pop("title", None)
    image.attrs["src"] = source
    image.attrs["alt"] = " ".join(_plain(image.attr("alt") or "").split())


def _tidy_link(link: Element, base: str, links: bool) -> None:
    href = link.attr("href")
    if href is None:
        link.tag = "span"
        return
    text = link.text
    if "#" in href and _PERMALINK.fullmatch(text) and not any(link.iter_elements("img")):
        link.replace_with(Text(" " if text.isspace() else ""))
        return
    if "edit" in text[:20].lower() and _remove_edit_link(link):
        return
    following = link.next_sibling
    if isinstance(following, Element) and following.tag == "a":
        link.insert_after(Text(" "))  # only a style sheet kept their words apart

    to_itself = href.startswith("#") and link.closest("h1, h2, h3, h4, h5, h6")
    target = links and not to_itself and _absolute(href, base)
    if target and (text.strip() or any(link.iter_elements("img"))):
        link.attrs["href"] = target
        link.attrs.pop("title", None)
    else:
        link.tag = "span"


def _remove_edit_link(link: Element) -> bool:
    """Remove `[edit]`, whether its brackets are inside the link or around it."""
    if _EDIT.fullmatch(link.text):
        link.extract()
        return True
    before = link.previous_sibling
    after = link.next_sibling
    if not (before and after and _EDIT.fullmatch(f"[{link.text}]")):
        return False
    if not (isinstance(before, Text | Element) and isinstance(after, Text | Element)):
        return False
    opening = before.text.rstrip()
    closing = after.text.lstrip()
    if not (opening.endswith("[") and closing.startswith("]")):
        return False
    before.replace_with(Text(opening[:-1]))
    after.replace_with(Text(closing[1:]))
    link.extract()
    return True


def _absolute(reference: str | None, base: str) -> str | None:
    """None for an address that is broken, runs a script, or holds its data in itself."""
    if not reference:
        return None
    return reference if _READY.fullmatch(reference) else urls.absolute(reference, base)


def _set_apart(struck: Element) -> None:
    """Markdown's ~~ does not hold between a letter and a sign, as in was~~$10~~."""
    if struck.parent and struck.parent.closest("pre, code, del, s, strike"):
        struck.tag = "span"
        return
    text = struck.text
    if not text[:1].isalnum():
        struck.insert_before(Text(" "))
    if not text[-1:].isalnum() or isinstance(struck.next_sibling, Element):
        struck.insert_after(Text(" "))


def _struck(element: Element, text: str) -> str:
    """turbohtml leaves some of these unmarked, and an old price would pass for the true one."""
    return f"~~{text.strip()}~~" if text.strip() and "\n" not in text else text


def _formula(element: Element, text: str) -> str:
    source = element.select_one("annotation[encoding='application/x-tex']")
    tex = " ".join((source.text if source else element.attr("alttext") or "").split())
    # As in prose, a page's text must not become a tag or a link.
    tex = tex.replace("<", "< ").replace("](", "] (").replace("`", "'")
    return f"${_plain(tex)}$" if tex else text


def _spell_out(part: Element) -> None:
    """Write the sign that MathML only draws, so that a half does not read 12."""
    operands = [child for child in part if isinstance(child, Element)]
    if part.tag == "msqrt":
        part.insert(0, Text("√("))
        part.append(Text(")"))
        return
    for operand, sign in zip(operands, ("", *_DRAWN[part.tag]), strict=False):
        is_simple = operand.tag in ("mi", "mn", "mo")
        operand.insert_before(Text(sign if is_simple else f"{sign}("))
        operand.insert_after(Text("" if is_simple else ")"))


_STYLE = Markdown(
    tables=Markdown.Tables(cell_blocks="text"),
    converters={"math": _formula, **dict.fromkeys(_STRUCK, _struck)},
)
