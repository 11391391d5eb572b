"""Everything that the linter can say."""

from dataclasses import dataclass
from typing import Literal
from urllib.parse import quote

from crawler.robots.lines import text
from crawler.support.text import printable, shorten

# An error: a line does not do what it says. A warning: it probably does not do what was meant.
# A note: no harm.
Level = Literal["error", "warning", "note"]
LEVELS: tuple[Level, ...] = ("error", "warning", "note")


@dataclass(frozen=True, slots=True)
class Finding:
    """One mistake: what is wrong, what crawlers make of it, and how to mend it."""

    line: int  # 1 for a finding about the whole file
    level: Level
    code: str
    problem: str
    effect: str
    fix: str
    also: tuple[int, ...] = ()  # later lines with a finding of this code
    missing: tuple[str, ...] = ()  # rules that the fix adds, each as a line to copy


# Each code's level, problem, effect and fix.
CATALOGUE: dict[str, tuple[Level, str, str, str]] = {
    "not-at-root": (
        "error",
        "The file is at {url}, not at the site's root.",
        "No crawler looks for it there.",
        "Serve it as {root}.",
    ),
    "utf-16": (
        "error",
        "The file is UTF-16 or binary data, not UTF-8 text.",
        "Crawlers find no rules in it, so everything is allowed.",
        "Save it as plain text in UTF-8.",
    ),
    "html": (
        "error",
        "The file is {kind}, not plain text.",
        "Crawlers skip the markup, and with it any rule that is not on a line of its own.",
        "Serve plain text at /robots.txt, or answer 404 if there are no rules.",
    ),
    "too-large": (
        "error",
        "The file is over 500 KiB.",
        "This line and all after it are ignored.",
        "Replace lists of pages with a folder or a pattern.",
    ),
    "not-utf-8": (
        "warning",
        "{value} is not UTF-8.",
        "It matches only URLs that escape these very bytes, and most URLs are in UTF-8.",
        "Save the file as UTF-8, or write the path with the %XX escapes that its URLs have.",
    ),
    "misspelt-field": (
        "warning",
        "{name} is a misspelling of {field}.",
        "This crawler and Google's accept it; others skip the line.",
        "Write {field}.",
    ),
    "missing-colon": (
        "warning",
        "{field} has no colon after it.",
        "This crawler and Google's accept that; others skip the line.",
        "Write {field}: {value}",
    ),
    "unreadable-field": (
        "error",
        "{name} is not read as {field}.",
        "The line is ignored.",
        "Start it with {field}:",
    ),
    "unknown-field": (
        "warning",
        "{name} is not a robots.txt field.",
        "The line is ignored.",
        "Remove it, or start it with # if it is a comment.",
    ),
    "other-field": (
        "note",
        "{name} is not in RFC 9309.",
        "This crawler ignores it, as most do.",
        "Keep it only for a crawler that documents it.",
    ),
    "noindex": (
        "warning",
        "{name} does not work in robots.txt.",
        "The line is ignored, and the pages can stay in an index.",
        "Send it in an X-Robots-Tag header or a robots meta tag, on pages that crawlers may fetch.",
    ),
    "several-directives": (
        "error",
        "{name} is on the same line as another directive.",
        "It is read as part of the first one's value, so it has no effect.",
        "Give each directive a line of its own.",
    ),
    "header-as-token": (
        "error",
        "{value} is a whole User-Agent header, not a product token.",
        "The line names only {token}.",
        "Give the crawler's token alone, such as {guess}.",
    ),
    "invalid-token": (
        "warning",
        "{value} is not one product token.",
        "The line names {token}.",
        "Give one name of letters, digits, - and _, or a lone *, on each User-agent line.",
    ),
    "outside-group": (
        "error",
        "{field} comes before any User-agent line.",
        "It applies to no crawler.",
        "Put User-agent: * above it.",
    ),
    "full-url": (
        "error",
        "{value} is a site's address, not a path.",
        "The rule matches nothing. If it means another host, it belongs in that host's own file.",
        "Write {field}: {path}",
    ),
    "whole-site": (
        "error",
        "{value} names a whole site, not a path.",
        "The rule does not close it. A robots.txt binds only the host that serves it.",
        "Remove the line, and put Disallow: / in the file of the host that should be closed.",
    ),
    "no-scheme": (
        "error",
        "{value} starts with a host's name, not with a path.",
        "The rule matches only paths that start with two slashes and that name.",
        "Write {field}: {path}",
    ),
    "double-slash": (
        "warning",
        "{value} starts with two slashes.",
        "The rule matches only paths that do so too.",
        "Write {field}: {path} or, if {first} is the site's name, {field}: {rest}",
    ),
    "invisible": (
        "error",
        "{value} holds an invisible character, {character}.",
        "It is read as part of the address, so the line misses what it seems to name.",
        "Write {field}: {path}",
    ),
    "fragment": (
        "warning",
        "The # in {written} starts a comment.",
        "The line is read as {field}: {value}",
        "Crawlers never send a URL's #part, so no rule can name it. "
        "Remove the rule, or put a space before a comment.",
    ),
    "no-leading-slash": (
        "error",
        "{value} does not start with a slash.",
        "The rule matches nothing.",
        "Write {field}: {path}",
    ),
    "no-field": (
        "error",
        "{value} has no Allow or Disallow before it.",
        "The line is ignored.",
        "Give each path a field of its own, as in Disallow: {path}",
    ),
    "regex": (
        "warning",
        "{value} looks like a regular expression.",
        "Only * and a final $ are special, so {part} matches only those very characters.",
        "Write the path as its URLs have it, with * for any text and a line for each choice.",
    ),
    "html-escape": (
        "warning",
        "{value} holds &amp;, which is HTML's way to write &.",
        "The rule misses the URLs that have a plain & there.",
        "Write {field}: {path}",
    ),
    "several-paths": (
        "error",
        "{value} holds several paths.",
        "They are read as one long path, so none of them is matched.",
        "Give each path a {field} line of its own.",
    ),
    "inner-dollar": (
        "warning",
        "{value} has a $ before its end.",
        "There it matches a dollar sign, not the end of the URL.",
        "Move the $ to the end, or write %24 for a dollar sign.",
    ),
    "final-star": (
        "note",
        "The final * of {value} is needless.",
        "A rule already matches all that starts with it; the * only counts towards its length.",
        "Write {field}: {path}",
    ),
    "bad-value": (
        "error",
        "{value} is not a {field} value.",
        "The line is ignored.",
        "Write it as in {example}",
    ),
    "relative-sitemap": (
        "warning",
        "The sitemap {value} is not a full URL.",
        "Many crawlers ignore it.",
        "Write it as in Sitemap: https://example.com/sitemap.xml",
    ),
    "shared-group": (
        "warning",
        "{agent} shares a group with {earlier}, though {between} stands between them.",
        "Only Allow or Disallow ends a run of User-agent lines, "
        "so the rules below bind {earlier} too.",
        "To part them, put an empty Disallow: under line {line}. "
        "If they belong together, make the lines adjacent.",
    ),
    "merged-groups": (
        "note",
        "{agent} already has a group, at line {line}.",
        "The groups merge, though some older robots read only the first.",
        "Move these rules into the first group.",
    ),
    "inherits-nothing": (
        "warning",
        "The group for {agent} lacks {count} that * has: {cited}.",
        "A named group inherits nothing from *, so {agent} may fetch those URLs.",
        "Repeat the rules that should bind {agent} in its group.",
    ),
    "tie": (
        "warning",
        "{rule} ties with line {line} ({winner}).",
        "Allow wins a tie, so for {agent} this rule forbids nothing.",
        "Remove the one that you do not mean.",
    ),
    "never-decides": (
        "warning",
        "{rule} can never decide for {agent}.",
        "{cause}.",
        "Remove it, or change the rule that beats it.",
    ),
    "redundant": (
        "note",
        "{rule} can never decide for {agent}.",
        "Line {line} ({winner}) already gives the same verdict for all that it matches.",
        "Remove one of them.",
    ),
    "needs-rfc-9309": (
        "note",
        "The file uses {features}, first on this line.",
        "Robots of the 1994 convention skip Allow, and take * and $ in a path literally.",
        "Nothing, for today's crawlers. For older ones, use only Disallow with plain prefixes.",
    ),
}


_TO_COPY = ("path", "rest")


def copyable(path: str | bytes) -> str:
    """A path that means the same when it is copied from a screen: what cannot show is %XX."""
    if isinstance(path, bytes):
        path = path.decode(errors="surrogateescape")
    return "".join(
        letter if letter.isprintable() else quote(letter, errors="surrogateescape")
        for letter in path
    )


def finding(code: str, at: int, **details: object) -> Finding:
    """Details may come from the file, so they are made printable, and all but a fix cut short."""
    level, *templates = CATALOGUE[code]
    shown = {}
    for key, detail in details.items():
        if key in _TO_COPY and isinstance(detail, (str, bytes)):
            shown[key] = copyable(detail)
        else:
            words = text(detail) if isinstance(detail, bytes) else str(detail)
            shown[key] = printable(words if key == "cited" else shorten(words, 100))
    problem, effect, fix = (template.format_map(shown).strip() for template in templates)
    return Finding(at, level, code, problem, effect, fix)
