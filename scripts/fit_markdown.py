"""Fit the weights by which `page.markdown` finds a page's main content. Needs numpy.

    python scripts/fit_markdown.py PAGES.jsonl.xz           # writes weights.json
    python scripts/fit_markdown.py PAGES.jsonl.xz --check   # scores it on sites that are held out

Each line of PAGES is {"html": ..., "content": the main content as plain text}. The weights in the
package are fitted to the development split of WCXB, by Murrough Foley (CC-BY-4.0), whose labels
were drafted by a model and reviewed by people.
"""

import argparse
import json
import lzma
import re
import zlib
from collections import Counter, defaultdict
from dataclasses import dataclass
from pathlib import Path
from statistics import mean

import numpy as np
from turbohtml import parse

from crawler.pages.markdown import content, marks, scores, tidy, working_copy
from crawler.pages.markdown.blocks import Layout
from crawler.pages.markdown.scores import Weights

FOLDS = 5  # --check holds out the last
FEWEST_SITES = 15  # that must have a clue, so that no weight is about one site
MOST_WEIGHTS = 500
NOT_TEXT = re.compile(r"!\[[^\]]*\]\([^)]*\)|(?<=\])\([^)]*\)|</?[a-z][^>]*>|&#\d+;")

Clue = tuple[str, str]  # a table of Weights, and a key in it


@dataclass
class Example:
    html: str
    content: str
    site: str
    layout: Layout
    clues: list[list[Clue]]  # this and the next two have an item for each block
    labels: list[float]
    stakes: list[float]

    @property
    def fold(self) -> int:
        return zlib.crc32(self.site.encode()) % FOLDS


def words(text: str) -> list[str]:
    return re.findall(r"\w+", text.lower())


def site_of(html: str) -> str:
    """The data has no URLs, so a page's site is the host that it calls its own or links to most."""
    canonical = parse(html).select_one("link[rel=canonical][href^=http]")
    hosts = re.findall(r'href="https?://(?:www\.)?([^/"]+)', canonical.html if canonical else html)
    return Counter(hosts).most_common(1)[0][0] if hosts else html[:2000]


def example_of(html: str, wanted: str) -> Example:
    root = working_copy(parse(html))
    marks.remove_frame(root)
    layout = Layout(root)
    every_name = frozenset().union(*(box.names for box in layout.boxes))
    names = scores.names_by_box(layout, every_name)
    clues = [
        [("names", name) for name in names[block.number]]
        + [("words", word) for word in scores.first_words(block)]
        + [("shapes", each) for each in shape]
        for block, shape in zip(layout.blocks, scores.shapes(layout), strict=True)
    ]
    texts = [words(block.text) for block in layout.blocks]
    # Each page counts about the same, and within it each word.
    length = 0.7 * max(len(words(wanted)), 100) + 0.3 * sum(map(len, texts))
    stakes = [min((len(text) + 1) / length, 0.1) for text in texts]
    return Example(html, wanted, site_of(html), layout, clues, labels_of(texts, wanted), stakes)


def labels_of(texts: list[list[str]], wanted: str) -> list[float]:
    """For each block, the share of its words that lie in a run of four that the content has too."""
    target = words(wanted)
    runs = {tuple(target[start : start + 4]) for start in range(len(target))}
    lines = {tuple(words(line)) for line in wanted.splitlines()}
    page = [word for text in texts for word in text]
    covered = np.zeros(len(page))
    for start in range(len(page) - 3):
        if tuple(page[start : start + 4]) in runs:
            covered[start : start + 4] = 1

    labels = []
    joined = " ".join(target)
    copies: Counter[str] = Counter()
    end = 0
    for text in texts:
        end += len(text)
        label = covered[end - len(text) : end].mean() if text else 0.0
        if text and not label and tuple(text) in lines:
            label = 0.5  # a short line of the content, or a menu's item with the same words
        if label:  # a page may hold a text more often than its content does
            phrase = " ".join(text)
            copies[phrase] += 1
            if copies[phrase] > 1 and copies[phrase] > joined.count(phrase):
                label = 0.0
        labels.append(label)
    return labels


def regress(rows, columns, values, examples: list[Example], penalty: float) -> np.ndarray:
    """Logistic regression by Adam, on a matrix given as the row, column and value of each entry."""
    labels = np.concatenate([example.labels for example in examples])
    stakes = np.concatenate([example.stakes for example in examples])
    weights = np.zeros(columns.max() + 1)
    drift = np.zeros_like(weights)
    spread = np.zeros_like(weights)
    steps = 200
    for step in range(1, steps + 1):
        score = np.bincount(rows, weights[columns] * values, len(labels))
        errors = stakes * (1 / (1 + np.exp(-score)) - labels)
        slope = np.bincount(columns, errors[rows] * values) + penalty * weights
        drift += 0.1 * (slope - drift)
        spread += (slope**2 - spread) / min(step, 30)
        weights -= 0.2 * (1 - step / steps) * drift / (np.sqrt(spread) + 1e-9)
    return weights


def fit_clues(examples: list[Example], clues: list[Clue]) -> dict[Clue, tuple[float, float]]:
    """Each clue's weight, and how much of the data has it."""
    numbers = {clue: number for number, clue in enumerate(clues)}
    blocks = [block for example in examples for block in example.clues]
    found = [[numbers[clue] for clue in block if clue in numbers] for block in blocks]
    rows = np.repeat(np.arange(len(found)), list(map(len, found)))
    columns = np.array([number for block in found for number in block])
    weights = regress(rows, columns, 1.0, examples, penalty=0.5)
    stakes = np.concatenate([example.stakes for example in examples])
    support = np.bincount(columns, stakes[rows])
    return dict(zip(clues, zip(weights, support, strict=True), strict=False))


def first_look(examples: list[Example], clues: list[Clue]) -> Weights:
    weights = Weights({}, {}, {}, {})
    for (table, key), (weight, _) in sorted(fit_clues(examples, clues).items()):
        getattr(weights, table)[key] = round(weight, 2)
    return weights


def telling_clues(examples: list[Example]) -> list[Clue]:
    sites = defaultdict(set)
    for example in examples:
        for clue in set().union(*example.clues):
            sites[clue].add(example.site)
    common = sorted(clue for clue in sites if len(sites[clue]) >= FEWEST_SITES)
    fitted = fit_clues(examples, common)
    return sorted(common, key=lambda clue: -(fitted[clue][0] ** 2) * fitted[clue][1])[:MOST_WEIGHTS]


def fit(examples: list[Example]) -> Weights:
    examples = [example for example in examples if example.clues]
    clues = telling_clues(examples)
    # The second look must learn from first scores of pages that the first has not seen.
    blind = {
        fold: first_look([example for example in examples if example.fold != fold], clues)
        for fold in {example.fold for example in examples}
    }
    rows = []
    for example in examples:
        first = scores.first_scores(example.layout, blind[example.fold])
        rows += scores.contexts(example.layout, first)
    matrix = np.array(rows)
    factors = regress(*np.indices(matrix.shape).reshape(2, -1), matrix.ravel(), examples, 0.05)
    context = dict(zip(scores.CONTEXT, factors.round(2).tolist(), strict=True))
    return first_look(examples, clues)._replace(context=context)


def report(name: str, texts: list[str], examples: list[Example]) -> None:
    """WCXB's measure: the mean over pages of the F1 of the words."""
    each = []
    gutted = 0
    for text, example in zip(texts, examples, strict=True):
        got = Counter(words(NOT_TEXT.sub(" ", text)))
        wanted = Counter(words(example.content))
        shared = (got & wanted).total()
        both = got.total() + wanted.total()
        each.append(2 * shared / both if both else 1.0)
        gutted += 2 * shared < wanted.total()
    print(f"{name}: F1 {mean(each):.3f}; {gutted} of {len(texts)} pages lose half their content")


def check(examples: list[Example]) -> None:
    import trafilatura

    held_out = [example for example in examples if example.fold == FOLDS - 1]
    weights = fit([example for example in examples if example.fold != FOLDS - 1])
    ours = []
    theirs = []
    for example in held_out:
        root = working_copy(parse(example.html))
        content.keep_main_content(root, weights)
        ours.append(tidy.write(root, "https://example.com/", links=True))
        theirs.append(trafilatura.extract(example.html, output_format="markdown") or "")
    report("crawler", ours, held_out)
    report("trafilatura", theirs, held_out)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("pages", type=Path)
    parser.add_argument("--check", action="store_true", help="needs trafilatura; writes nothing")
    options = parser.parse_args()
    with lzma.open(options.pages) as file:
        examples = [example_of(row["html"], row["content"]) for row in map(json.loads, file)]
    if options.check:
        check(examples)
    else:
        credit = "Fitted by scripts/fit_markdown.py to WCXB, by Murrough Foley (CC-BY-4.0)"
        tables = {"credit": credit, **fit(examples)._asdict()}
        scores.WEIGHTS_FILE.write_text(json.dumps(tables, indent=1, ensure_ascii=False), "utf-8")


if __name__ == "__main__":
    main()
