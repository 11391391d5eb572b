"""The fields of a WARC record that its writer and a replay must agree on."""

from crawler.job.model import Job
from crawler.model.request import Request

REQUEST_FIELD = "Crawler-Request"  # tells POSTs to one URL apart without holding their bodies
ALTERED_FIELD = "Crawler-Altered"  # names the parts of an answer in which a secret was hidden
TRUNCATED_FIELD = "WARC-Truncated"


def request_name(job: Job, url: str, request: Request) -> str:
    """What tells a request from others to its URL.

    A login is known by its URL alone: even a hash of its body would help to guess the password.
    """
    if request.login or request.kind == "file" or not (request.body or request.salt):
        return request.method + ("+" if request.salt else "")
    return f"{request.method} {request.salt or request.fingerprint(job.hide_in_url(url))}"
