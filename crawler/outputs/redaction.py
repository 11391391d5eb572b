"""Taking secrets out of an archived answer, and altering no more than that needs."""

import re
from collections.abc import Iterable
from functools import lru_cache

from crawler.job.check import passwords_of
from crawler.job.model import HIDDEN, Job

_LONGEST_WORD = 11  # a longer run of letters or of digits does not turn up by chance
_ALONE = rb"(?<![\w/.-])(?P<secret>%s)(?![\w/-]|\.\w)"  # not within a name or a path
_AS_A_VALUE = rb"(?P<before>(?i:pass|pwd|secret|auth|credential)[^<\n]{0,40}?|//[^/\s:]+:)" + _ALONE


class Redactor:
    """A secret that no page would hold by chance is hidden wherever it stands.

    One that is a plain word or number is hidden where it stands alone, so /admin/ keeps working.
    If it is also a password, which never leaves in the clear, it is hidden only where a page calls
    it one: to blank the word in prose would spoil the page, and give the password away.
    """

    def __init__(self, job: Job) -> None:
        passwords = passwords_of(job)
        self._patterns = [_pattern(secret, secret in passwords) for secret in job.secrets]

    def hide(self, content: bytes, more: Iterable[str] = ()) -> bytes:
        """`more` are the secrets of this one request, such as a hook's token."""
        for secret, pattern in (*(_pattern(secret, False) for secret in more), *self._patterns):
            if secret in content:
                content = pattern.sub(_blanked, content)
        return content


@lru_cache(maxsize=256)
def _pattern(secret: str, is_password: bool) -> tuple[bytes, re.Pattern[bytes]]:
    is_word = (secret.isalpha() or secret.isdigit()) and len(secret) <= _LONGEST_WORD
    if not is_word:
        template = rb"(?P<secret>%s)"
    elif is_password:
        template = _AS_A_VALUE
    else:
        template = _ALONE
    encoded = secret.encode(errors="replace")
    return encoded, re.compile(template % re.escape(encoded))


def _blanked(match: re.Match[bytes]) -> bytes:
    return match.string[match.start() : match.start("secret")] + HIDDEN.encode()
