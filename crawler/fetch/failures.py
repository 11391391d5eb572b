"""Names for what aiohttp and the operating system raise."""

import errno
import ssl

import aiohttp

from crawler.errors import CrawlerError, FetchError, StateError, Transient, Unreachable
from crawler.fetch import tls
from crawler.support.text import printable, shorten

EXPECTED: tuple[type[Exception], ...] = (
    aiohttp.ClientError,
    aiohttp.http.HttpProcessingError,
    OSError,
    ValueError,
    EOFError,
)


def named(error: Exception, host: str, sent: bool, seconds: float) -> CrawlerError:
    """Our error for a request to `host`, which had been `sent` or not, and was given `seconds`."""
    if isinstance(error, CrawlerError):
        return error
    words = str(getattr(error, "message", None) or error).split()
    detail = shorten(printable(" ".join(words)), 200)
    cause = getattr(error, "strerror", None) or detail
    if getattr(error, "errno", None) in (errno.EMFILE, errno.ENFILE):
        return StateError(
            "too many open files; raise the limit (ulimit -n) or lower network.concurrency"
        )
    if isinstance(error, aiohttp.ClientConnectorCertificateError):
        error = error.certificate_error
    if isinstance(error, ssl.SSLCertVerificationError):
        return FetchError("bad certificate", tls.explain(error, host))
    if isinstance(error, aiohttp.ClientHttpProxyError):
        return Unreachable("proxy refused", f"HTTP {error.status}")
    if isinstance(error, TimeoutError):
        if sent:
            return Transient("timeout", f"no whole answer within {seconds:g} s")
        return Unreachable("timeout", f"no connection within {seconds:g} s")
    if isinstance(error, aiohttp.InvalidURL):
        return FetchError("bad URL", detail)
    if not sent or isinstance(error, aiohttp.ClientConnectorError):
        return Unreachable("no connection", cause)
    if isinstance(error, aiohttp.ClientPayloadError):
        return Transient("cut body", "the body ends early, or its chunks are broken")
    if isinstance(error, (aiohttp.ClientConnectionError, OSError)):
        return Transient("connection lost", cause or "the server hung up")
    return Transient("bad response", detail)
