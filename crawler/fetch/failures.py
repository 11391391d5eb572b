"""Names for what the operating system and the TLS library raise."""

import errno
import os
import re
import ssl

from crawler.errors import CrawlerError, FetchError, StateError, Transient, Unreachable
from crawler.fetch import tls
from crawler.support.text import printable, shorten

EXPECTED = (OSError, ValueError, EOFError)
_ERROR_NUMBER = re.compile(r"\[Errno ([0-9]+)\]")


def named(error: Exception, host: str, sent: bool, seconds: float) -> CrawlerError:
    """Our error for a request to `host`, which had been `sent` or not, and was given `seconds`."""
    if isinstance(error, CrawlerError):
        return error
    if getattr(error, "errno", None) in (errno.EMFILE, errno.ENFILE):
        return StateError(
            "too many open files; raise the limit (ulimit -n) or lower network.concurrency"
        )
    if isinstance(error, ssl.SSLCertVerificationError):
        return FetchError("bad certificate", tls.explain(error, host))
    if isinstance(error, TimeoutError):
        return timed_out(sent, seconds)
    cause = _cause_of(error)
    if not sent:
        return Unreachable("no connection", cause or "the server hung up")
    if isinstance(error, OSError):
        return Transient("connection lost", cause or "the server hung up")
    return Transient("bad response", cause)


def timed_out(sent: bool, seconds: float) -> FetchError:
    if sent:
        return Transient("timeout", f"no whole answer within {seconds:g} s")
    return Unreachable("timeout", f"no connection within {seconds:g} s")


def _cause_of(error: Exception) -> str:
    """The event loop's words for a failed connection give its address, and not what went wrong."""
    if isinstance(error, OSError) and str(error.strerror).startswith("Connect call failed"):
        return os.strerror(error.errno or 0)
    if "Multiple exceptions" in str(error):  # one for each of a name's addresses
        causes = {os.strerror(int(number)) for number in _ERROR_NUMBER.findall(str(error))}
        return ", ".join(sorted(causes)) or detail_of(error)
    return getattr(error, "strerror", None) or detail_of(error)


def detail_of(error: Exception) -> str:
    """What an error says, as one short line."""
    words = str(getattr(error, "message", None) or error).split()
    return shorten(printable(" ".join(words)), 200)
