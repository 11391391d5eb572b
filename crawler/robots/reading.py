"""What the outcome of a robots.txt request means (RFC 9309, section 2.3.1)."""

from dataclasses import dataclass

MOST_HOPS = 5


@dataclass(frozen=True, slots=True)
class Reading:
    """One try at an origin's robots.txt."""

    urls: tuple[str, ...]  # the one asked for, then each redirect's target
    status: int | None  # of the last hop; None without an answer
    body: bytes = b""  # empty unless the status is 2xx
    error: str = ""  # why the site gave no answer, such as a timeout or a bot wall

    @property
    def known(self) -> bool:
        """Whether the rules are known. If they are not, no page may be fetched.

        A bot wall's 403 or 200 is not the site's answer, so no status counts beside an error.
        """
        if self.error or self.status is None:
            return False
        return 200 <= self.status < 500 and self.status != 429

    @property
    def meaning(self) -> str:
        first = self.urls[0]
        last = self.urls[-1]
        answer = f"HTTP {self.status}"
        if self.status is None or not self.known:
            return (
                f"{last} could not be read ({self.error or answer}), "
                "so the rules are unknown and no page is fetched"
            )
        if self.status >= 400:
            return f"{last} answered {answer}, so there are no rules and everything is allowed"
        if self.status >= 300:
            return f"{first} led to no file within {MOST_HOPS} redirects, so everything is allowed"
        if len(self.urls) > 1:
            return f"{first} redirects to {last}, whose rules apply to the first site"
        return f"{first} answered {answer}, so its rules apply"
