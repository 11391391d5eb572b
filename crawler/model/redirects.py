"""The request that a redirect asks for."""

from msgspec.structs import replace

from crawler.errors import FetchError, Refused
from crawler.model import urls
from crawler.model.request import Request, is_public_header
from crawler.model.response import Response

MOST_HOPS = 10
_MOST_BOUNCES = 3  # returns to a URL of the same chain, as sites make to set a cookie


def redirected(
    response: Response, request: Request, target: str | None = None
) -> tuple[str, Request]:
    """The next URL and request, by the Fetch standard's rules.

    A script's own `target` counts as a 302. Raises FetchError if the redirect cannot be followed.
    """
    chain = (*request.chain, response.url)
    target = target or response.location
    if target is None:
        raise FetchError("bad redirect", "its Location is not an http or https URL")
    target = urls.with_route_of(response.url, target)
    if chain.count(target) >= _MOST_BOUNCES:
        raise FetchError("redirect loop", f"it keeps coming back to {target}")
    if len(chain) > MOST_HOPS:
        raise FetchError("redirect loop", f"there are more than {MOST_HOPS} hops from {chain[0]}")
    request = replace(request, chain=chain)
    if request.kind == "file":
        # A download is named after its first URL, so two that lead to one file are still two.
        request = replace(request, salt=chain[0])
    if _turns_into_get(response.status, request.method):
        request = _as_get(request, response.url)
    if urls.origin_of(target) not in urls.twins(response.url):
        request = _for_another_site(request, target)
    return target, request


def _turns_into_get(status: int, method: str) -> bool:
    if status == 303:
        return method != "HEAD"
    return status < 303 and method == "POST"


def _as_get(request: Request, url: str) -> Request:
    headers = {name: value for name, value in request.headers.items() if not _is_of_body(name)}
    salt = request.salt
    if not salt and request.method != "GET" and not request.login_page:
        salt = request.fingerprint(url)
    return replace(request, method="GET", body=b"", headers=headers, repeatable=True, salt=salt)


def _for_another_site(request: Request, target: str) -> Request:
    """The request without its secrets."""
    if request.login and request.body:
        raise Refused("bad redirect", f"it would send a password on to {urls.origin_of(target)}")
    headers = {
        name: value
        for name, value in request.headers.items()
        if is_public_header(name) or _is_of_body(name)
    }
    return replace(request, headers=headers)


def _is_of_body(header: str) -> bool:
    return header.lower() in ("content-type", "content-encoding", "content-language")
