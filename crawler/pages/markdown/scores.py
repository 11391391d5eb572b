"""How likely each block is to be main content: a linear score, taken twice.

The first look is at the block alone: its names and those of the boxes around it, its length, links,
place and first words. The second adds what the first made of the blocks near it and like it.
scripts/fit_markdown.py fits the weights of both.
"""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cache
from math import exp, log
from operator import mul
from pathlib import Path
from typing import NamedTuple

from crawler.pages.markdown.blocks import HEADINGS, Box, Layout

WEIGHTS_FILE = Path(__file__).with_name("weights.json")
_NO_NAMES: frozenset[str] = frozenset()


class Weights(NamedTuple):
    """The fitted weight of each clue, by the function that gives the clue."""

    names: dict[str, float]  # for `names_by_box`
    words: dict[str, float]  # for `first_words`
    shapes: dict[str, float]  # for `shapes`
    context: dict[str, float]  # for `contexts`, in the order of CONTEXT

    @classmethod
    def load(cls) -> "Weights":
        fitted = json.loads(WEIGHTS_FILE.read_bytes())
        return cls(*(fitted[table] for table in cls._fields))


def chances(layout: Layout, weights: Weights) -> list[float]:
    """For each block, the chance that it is main content."""
    factors = [weights.context[name] for name in CONTEXT]
    rows = contexts(layout, first_scores(layout, weights))
    return [_chance(sum(map(mul, factors, row))) for row in rows]


# The first look


def first_scores(layout: Layout, weights: Weights) -> list[float]:
    names = names_by_box(layout, frozenset(weights.names))
    of_names = {each: _total(weights.names, each) for each in set(names)}
    return [
        of_names[names[block.number]]
        + _total(weights.shapes, shape)
        + _total(weights.words, first_words(block))
        for block, shape in zip(layout.blocks, shapes(layout), strict=True)
    ]


def names_by_box(layout: Layout, known: frozenset[str]) -> list[frozenset[str]]:
    """For each box, the known names of it and of the boxes around it."""
    most = 0.8 * (layout.root.size - layout.root.linked)
    joined = cache(lambda outer, own: outer | (own & known))  # siblings are often named alike
    found = [_NO_NAMES]
    for box in layout.boxes[1:]:
        names = found[box.parent.number]
        # A box with nearly all the prose is not a sidebar, though its class be `has-sidebar`.
        own = frozenset((f"<{box.tag}",)) if box.size - box.linked > most else box.names
        found.append(joined(names, own))
    return found


def first_words(block: Box) -> set[str]:
    return set(block.text[:40].lower().split())


def shapes(layout: Layout) -> Iterator[tuple[str, ...]]:
    """For each block, what can be said of it in any language."""
    seen = set()
    position = 0
    title = "before h1"
    for block in layout.blocks:
        text = block.text
        size = len(text)
        if block.tag == "h1":
            title = "after h1"
        repeat = "first" if text not in seen else "long repeat" if size > 40 else "short repeat"
        yield (
            block.tag,
            _SIZES[min(size.bit_length(), 10)],
            _LINKED[round(3 * block.text_linked / size)],
            _PLACES[10 * position // layout.root.size],
            _ENDINGS.get(text[-1], "no stop"),
            title,
            repeat,
        )
        seen.add(text)
        position += size


_SIZES = [*(f"under {2**bits} characters" for bits in range(10)), "longer"]
_LINKED = [f"{thirds}/3 linked" for thirds in range(4)]
_PLACES = [f"{tenths}/10 down" for tenths in range(10)]
_ENDINGS = dict.fromkeys(".。।", "full stop") | {mark: f"ends in {mark}" for mark in ":?!…"}


# The second look. A box's mass is the amount of content that the first look expects in it.

CONTEXT = (
    "constant",
    "first score",
    "heading",
    "page's mass",
    "kin's share",  # of the page's mass, in blocks with the same names and parent's names
    "branch's share",  # in the largest box around it that has under half of the mass
    "share beside",  # in the rest of that branch's parent, if the content's heart is elsewhere
    "next blocks",
    "both sides",
)


def contexts(layout: Layout, scores: list[float]) -> Iterator[tuple[float, ...]]:
    """For each block, the values that CONTEXT names."""
    blocks = layout.blocks
    likely = [_chance(score) for score in scores]
    sizes = [len(block.text) for block in blocks]
    masses = list(map(mul, likely, sizes))
    whole = sum(masses)
    page = log(1 + whole)

    kin: defaultdict[object, float] = defaultdict(float)
    for block, mass in zip(blocks, masses, strict=True):
        kin[block.names, block.parent.names] += mass / whole
    branches = _branches(layout, [total / whole for total in layout.totals(masses)])
    before = _trail(likely, sizes)
    after = _trail(likely[::-1], sizes[::-1])[::-1]

    for block, score, last, following in zip(blocks, scores, before, after, strict=True):
        share, beside = branches[block.number]
        yield (
            1.0,
            score,
            block.tag in HEADINGS,
            page,
            kin[block.names, block.parent.names],
            share,
            beside,
            following,
            min(last, following),
        )


def _branches(layout: Layout, shares: list[float]) -> list[tuple[float, float]]:
    """For each box, its branch's share and the share beside that.

    The boxes with over half of the mass form a trunk, from the root down to the content's heart.
    """
    heart = [box for box in layout.boxes if shares[box.number] > 0.5][-1]
    found: list[tuple[float, float]] = []
    for box, share in zip(layout.boxes, shares, strict=True):
        around = shares[box.parent.number]
        if share > 0.5 or box.parent is heart:
            found.append((share, 0.0))
        elif around > 0.5:
            found.append((share, around - share))
        else:
            found.append(found[box.parent.number])
    return found


def _trail(likely: list[float], sizes: list[int]) -> list[float]:
    """For each block, a mean of the chances before it, in which near and long blocks count most."""
    means = []
    mean = 0.0
    for chance, size in zip(likely, sizes, strict=True):
        means.append(mean)
        mean += (chance - mean) * (size + 20) / (size + 80)
    return means


def _total(weights: dict[str, float], clues: Iterable[str]) -> float:
    return sum(filter(None, map(weights.get, clues)))


def _chance(score: float) -> float:
    return 1 / (1 + exp(-score)) if score > -30 else 1e-13
