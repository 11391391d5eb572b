"""The request that a redirect asks for."""

import msgspec

from crawler.errors import FetchError, Refused
from crawler.model import urls
from crawler.model.request import Request, is_public_header
from crawler.model.response import Response

MOST_HOPS = 10
_MOST_BOUNCES = 3  # returns to a URL of the same chain, as sites make to set a cookie


def redirected(
    response: Response, request: Request, target: str | None = None
) -> tuple[str, Request]:
    """The request that a redirect asks for, by the Fetch standard's rules. A script's own `target` counts as a 302."""
    chain = (*request.chain, response.url)
    if (target := target or response.location) is None:
        raise FetchError("bad redirect", "its Location is not an http or https URL")
    if chain.count(target) >= _MOST_BOUNCES:
        raise FetchError("redirect loop", f"it keeps coming back to {target}")
    if len(chain) > MOST_HOPS:
        raise FetchError("redirect loop", f"there are more than {MOST_HOPS} hops from {chain[0]}")
    # A download is named after its first URL, so two that lead to one file are still two.
    request = msgspec.structs.replace(
        request, chain=chain, salt=chain[0] if request.kind == "file" else request.salt
    )
    if (response.status == 303 and request.method != "HEAD") or (
        response.status < 303 and request.method == "POST"
    ):
        headers = {
            name: value for name, value in request.headers.items() if name.lower() != "content-type"
        }
        salt = request.salt or (
            request.fingerprint(response.url)
            if request.method != "GET" and not request.login_page
            else ""
        )
        request = msgspec.structs.replace(
            request, method="GET", body=b"", headers=headers, repeatable=True, salt=salt
        )
    if urls.origin_of(target) not in urls.twins(response.url):
        if request.login and request.body:
            raise Refused(
                "bad redirect", f"it would send a password on to {urls.origin_of(target)}"
            )
        headers = {
            n: v
            for n, v in request.headers.items()
            if is_public_header(n) or n.lower() == "content-type"
        }
        request = msgspec.structs.replace(request, headers=headers)
    return target, request
