"""Mistakes in the path of an Allow or Disallow line, and the path that was meant."""

import re
from collections import Counter
from collections.abc import Iterator
from unicodedata import category, name

from crawler.robots.lint.findings import Finding, finding

# A scheme, perhaps mistyped, and a host. With no slash after the host, a * starts the path.
_SCHEME = re.compile(
    r"/?([a-z][a-z0-9+.-]*://|https?(:/|//))([^/?$]*(?=/)|(\*\.)?[^/?$*]*)", re.IGNORECASE
)
_HOST = re.compile(
    r"(?P<name>([\w-]+\.)+(?P<ending>[^\W\d_]{2,})|localhost|(\d+\.){3}\d+)(?P<port>:\d+)?"
    r"(?=[/?]|[*$]?\Z)",
    re.IGNORECASE,
)
# What tells index.php/admin from shop.example/admin, and backup.zip from shop.example.
_SCRIPTS = re.compile(r"php|[sx]?html?|as[hp]x?|axd|jsp|cgi|cfm|do|action|js|json|xml|txt|pdf|py")
_DOMAINS = re.compile(r"com|org|net|edu|gov|info|example|test|io|co|uk|de|fr|nl|eu|jp|ru|au|ca")
_DOT_FILES = re.compile(
    r"\.(git\w*|svn|hg|env|ht(access|passwd)|ssh|aws|idea|vscode|next|cache|config|npmrc)\$?"
)
_EXTENSION = re.compile(r"(\.[a-z0-9]{1,7})+(?P<rest>[$*]?|\?.*)", re.IGNORECASE)
_SECOND_PATH = re.compile(
    r"""\s["']?[/*]|[,;]\s*["']?/.|/[,;]\s|\shttps?://|\.\w+[$]?[,;\s]+\*?\.\w"""
)
_STRAY_MARK = re.compile(r"\A[:=]\s*(?=[/*])")  # as in "Disallow: = /a"
_REGEX = re.compile(r"\\.|\[\w-\w[^]]{0,20}]|\([^()|]{1,50}\|[^()]{1,200}\)")
_BLANKS = "\u2800\u3164\uffa0"  # letters and signs that are drawn as nothing
_JOINERS = "\u200c\u200d"  # Persian and emoji need these within a word
_LATIN_1_SPACE = "\udca0"  # a no-break space in a file that is not UTF-8


def check_path(number: int, field: str, value: bytes) -> Iterator[Finding]:
    """The first mistake in a rule's value. Its fix mends the others too, where that can be done."""
    written = value.decode(errors="surrogateescape")
    shown = visible(written)
    meant = path_meant(shown).encode(errors="surrogateescape")
    details: dict[str, bytes | str] = {"field": field, "value": value, "path": meant}
    regex = _REGEX.search(meant.decode(errors="replace"))

    if _SECOND_PATH.search(_STRAY_MARK.sub("", shown)):
        yield finding("several-paths", number, **details)
    elif field == "Disallow" and meant == b"/" and any(map(str.isalnum, shown)):
        # Such lines mostly name another host, and "Disallow: /" would close this one.
        yield finding("whole-site", number, value=value)
    elif shown != written:
        yield finding("invisible", number, character=first_unseen(written), **details)
    elif regex:
        yield finding("regex", number, value=value, part=regex[0])
    elif _SCHEME.match(shown) or _after_host(shown) is not None:
        yield finding("full-url", number, **details)
    elif re.match(r"//+[^/*$?]", shown):
        yield _double_slash(number, shown, details)
    elif shown and not shown.startswith(("/", "*")):
        yield finding("no-leading-slash", number, **details)
    elif "&amp;" in shown:
        yield finding("html-escape", number, **details)
    elif "$" in shown[:-1]:
        yield finding("inner-dollar", number, **details)
    elif shown.endswith("*"):
        yield finding("final-star", number, **details | {"path": value.rstrip(b"*") or "/"})
    if value.decode(errors="replace").encode() != value:
        yield finding("not-utf-8", number, value=value)


def path_meant(value: str) -> str:
    """The rule that does what a value seems to ask for. A sound one is left as it is."""
    value = _STRAY_MARK.sub("", value).replace("&amp;", "&")
    if not value.startswith(("/", "*")):
        value = value.strip("\"'<>`“”‘’").removeprefix("^")
        value = value.replace("\\.", ".").replace("\\", "/")
        value = re.sub(r"\A(\.\.?/)+", "/", value).replace(".*", "*")
    scheme = _SCHEME.match(value)
    rest = value[scheme.end() :] if scheme else _after_host(re.sub(r"\A//+", "", value))
    if rest is not None:
        return "/" + rest.lstrip("/").rstrip("*")
    if value.startswith("//") and value.strip("/*$"):
        return "/" + value.lstrip("/")
    if not value or value.startswith(("/", "*")):
        return value
    if re.match(r"[?&]|[\w-]+=", value):  # a part of a query
        return f"/*{value}"
    extension = _EXTENSION.fullmatch(value)
    if extension and not _DOT_FILES.fullmatch(value):
        return f"/*{value.rstrip('*')}" if extension["rest"] else f"/*{value}$"
    return f"/{value}"


def visible(text: str) -> str:
    """The text less the characters that an editor does not show."""
    if text.isascii() and text.isprintable():
        return text
    shown = [letter for letter in text if category(letter) != "Cf" or letter in _JOINERS]
    return "".join(shown).strip("".join(filter(_is_unseen, set(shown))))


def first_unseen(text: str) -> str:
    """The name of a character that `visible` takes out."""
    removed = Counter(text) - Counter(visible(text))
    letter = next(letter for letter in removed if letter != " ")
    letter = letter.replace(_LATIN_1_SPACE, "\xa0")
    return f"U+{ord(letter):04X} {name(letter, 'control code').lower()}"


def _is_unseen(letter: str) -> bool:
    return letter in _LATIN_1_SPACE + _BLANKS or category(letter) in ("Zs", "Zl", "Zp", "Cf", "Cc")


def _after_host(value: str) -> str | None:
    """What follows the name of a host at the start of a value, or None if it has none."""
    host = _HOST.match(value)
    if not host:
        return None
    rest = value[host.end() :]
    ending = (host["ending"] or "").lower()
    is_sure = not ending or host["port"] or value.lower().startswith("www.")
    if is_sure or _DOMAINS.fullmatch(ending):
        return rest
    return rest if rest.startswith("/") and not _SCRIPTS.fullmatch(ending) else None


def _double_slash(number: int, value: str, details: dict[str, bytes | str]) -> Finding:
    if _after_host(value.lstrip("/")) is not None:
        return finding("no-scheme", number, **details)
    first, _, rest = value.lstrip("/").partition("/")
    return finding("double-slash", number, first=first, rest=f"/{rest}", **details)
