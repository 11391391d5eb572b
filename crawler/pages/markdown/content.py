"""Which blocks are the main content, and the cutting away of all the others.

The scores decide first. Then plain rules put back what a reader would miss, since a line of
clutter costs far less than a hole in the text.
"""

from collections import Counter
from functools import cache

from turbohtml import Element

from crawler.pages.markdown import marks
from crawler.pages.markdown.blocks import HEADINGS, Box, Layout, TooLarge
from crawler.pages.markdown.scores import Weights, chances

_SHORT = 2000  # characters of content, which may be no more than the introduction to an index
_PARAGRAPH = 100  # characters
# The chance that a block needs if it stands unmarked in the body, by its tag.
_BARS = {
    **dict.fromkeys(("pre", "table"), 0.0),
    **dict.fromkeys(("p", "ul", "ol", "li", "dt", "dd", "blockquote", *HEADINGS), 0.1),
}
_USUAL_BAR = 0.4
_SURE = 0.8  # the chance at which a block stays whatever its name

_fitted = cache(Weights.load)


def keep_main_content(root: Element, weights: Weights | None = None) -> None:
    """Cut from `root` all but the main content."""
    marks.remove_frame(root)
    try:
        layout = Layout(root)
    except TooLarge:
        if root.select_one(marks.MAIN):
            root.prune(marks.MAIN)
        root.remove(marks.LANDMARKS)
        return
    if layout.blocks:
        _cut(layout, choose(layout, chances(layout, weights or _fitted())))


def choose(layout: Layout, likely: list[float]) -> set[Box]:
    """The blocks to keep, given each one's chance to be content. There is always one."""
    chance = dict(zip(layout.blocks, likely, strict=True))
    kept = _likeliest(chance)
    noise = {block for block in kept & _noise(layout, kept) if chance[block] < _SURE}
    if noise != kept:
        kept -= noise
    title = _title(layout, kept)
    kept |= _rest_of_body(layout, kept, chance, title)
    if title:
        kept.add(title)
    _complete_lists(layout, kept)
    _settle_headings(layout, kept)
    return kept


def _rest_of_body(
    layout: Layout, kept: set[Box], chance: dict[Box, float], title: Box | None
) -> set[Box]:
    """The blocks that belong with those kept, as they stand among them with no mark of clutter."""
    held = layout.sizes_of(kept)
    body = _body(layout, held)
    plain = _unmarked(layout, _main_around(body), held)
    found = set()
    if _size(plain) > 0.98 * layout.root.size:
        # A page with no clutter but its frame is a document from its first heading on.
        start = next(block for block in layout.blocks if block in kept or block.tag in HEADINGS)
        found = {block for block in plain if block.number >= start.number}
    if held[0] >= _SHORT:
        plain = _unmarked(layout, body, held)

    is_index = sum(block.text_linked for block in plain) > 0.5 * _size(plain)
    is_document = _size(kept.intersection(plain)) > 0.9 * _size(plain)
    opening = min(block.number for block in (*kept, title) if block)
    for block in plain:
        belongs = (is_index or is_document) and block.number >= opening
        if belongs or chance[block] > _BARS.get(block.tag, _USUAL_BAR):
            found.add(block)
    return found


def _likeliest(chance: dict[Box, float]) -> set[Box]:
    """The choice with the best expected F1: the blocks whose chance is over half of that F1.

    So on a page where nothing is sure to be content, the bar is low.
    """
    expected = sum(chance[block] * len(block.text) for block in chance)
    kept = set()
    right = 0.0
    taken = 0
    for block in sorted(chance, key=chance.__getitem__, reverse=True):
        if chance[block] * (taken + expected) < right:
            break
        kept.add(block)
        right += chance[block] * len(block.text)
        taken += len(block.text)
    return kept


def _noise(layout: Layout, kept: set[Box]) -> set[Box]:
    """The boxes that are named as noise and hold little of what is kept, and all inside them."""
    held = layout.sizes_of(kept)
    most = min(held[0] / 5, _SHORT / 4)
    found = set()
    for box in layout.boxes:
        if box.parent in found or (0 < held[box.number] < most and marks.is_noise(box.names)):
            found.add(box)
    return found


def _title(layout: Layout, kept: set[Box]) -> Box | None:
    """The last h1 above the first paragraph that is kept."""
    title = None
    for block in layout.blocks:
        if block.tag == "h1":
            if _may_be_heading(block):
                title = block
        elif block in kept and len(block.text) > _PARAGRAPH:
            break
    return title


def _may_be_heading(heading: Box) -> bool:
    """False for the heading of a menu, and for the site's name as a link."""
    if heading.element.closest(marks.LANDMARKS):
        return False
    if heading.tag != "h1" or 2 * heading.text_linked < len(heading.text):
        return True
    return heading.element.closest(f"article, {marks.MAIN}") is not None


def _body(layout: Layout, held: list[float]) -> Box:
    """The smallest box with nearly all that is kept, widened to the paragraphs beside it."""
    body = [box for box in layout.boxes if held[box.number] >= 0.98 * held[0]][-1]
    flowing = {block.parent for block in layout.blocks if block.tag == "p"}
    while body is not layout.root and not marks.is_main(body):
        is_alone = body.size in (len(body.text), body.parent.size)
        if not is_alone and body.parent not in flowing:
            break
        body = body.parent
    return body


def _main_around(box: Box) -> Box:
    """The box that the page calls its main part, if `box` is in it, or else the root."""
    while box.number and not marks.is_main(box):
        box = box.parent
    return box


def _unmarked(layout: Layout, top: Box, held: list[float]) -> list[Box]:
    """The blocks in `top` that no box between the two marks as clutter."""
    plain = {top}
    for box in layout.boxes[top.number + 1 :]:
        if box.parent not in plain:
            continue
        if not marks.is_clutter(box.names) or marks.is_main(box) or 2 * held[box.number] > held[0]:
            plain.add(box)
        elif box.tag == "nav" and box.size > max(0.5 * top.size, _PARAGRAPH):
            plain.add(box)  # a menu that is most of the page is what the page is for
    return [block for block in layout.blocks if block in plain]


def _complete_lists(layout: Layout, kept: set[Box]) -> None:
    """A list that is mostly kept keeps every item."""
    items = [block for block in layout.blocks if block.tag in ("li", "dt", "dd")]
    held: Counter[Box] = Counter()
    for item in kept.intersection(items):
        held[item.parent] += item.size
    kept.update(item for item in items if 2 * held.get(item.parent, 0) > item.parent.size)


def _settle_headings(layout: Layout, kept: set[Box]) -> None:
    """Text that is kept keeps the headings just above it. Clutter that goes takes its own along."""
    follows = False
    for block in reversed(layout.blocks):
        if follows and block.tag in HEADINGS and block not in kept and _may_be_heading(block):
            kept.add(block)
        elif not follows and block.tag in HEADINGS and len(kept) > 1 and _heads_clutter(block):
            kept.discard(block)
        follows = block in kept


def _heads_clutter(heading: Box) -> bool:
    return heading.tag != "h1" and marks.is_clutter(heading.parent.names)


def _size(blocks: list[Box] | set[Box]) -> int:
    return sum([len(block.text) for block in blocks])


def _cut(layout: Layout, kept: set[Box]) -> None:
    held = layout.sizes_of(kept)
    for box in layout.boxes[1:]:
        if not held[box.number] and held[box.parent.number]:
            box.element.extract()
    for block in layout.blocks:
        if held[block.number] and block not in kept:
            for piece in layout.own_text(block):
                piece.extract()
    # What has no text goes the way of most of the text around it.
    for element in list(layout.root.element.iter_elements(("img", "hr"))):
        box = layout.box_around(element)
        if 2 * held[box.number] < box.size:
            element.extract()
