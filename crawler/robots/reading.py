"""What the outcome of a robots.txt request means (RFC 9309, section 2.3.1)."""

from dataclasses import dataclass

MOST_HOPS = 5


@dataclass(frozen=True, slots=True)
class Reading:
    """One try at an origin's robots.txt."""

    urls: tuple[str, ...]  # the one asked for, then each redirect's target
    status: int | None  # of the last hop; None without an answer
    body: bytes = b""  # empty unless the status is 2xx
    error: str = ""

    @property
    def known(self) -> bool:
        """Whether the rules are known. If they are not, no page may be fetched."""
        return self.status is not None and 200 <= self.status < 500 and self.status != 429

    @property
    def meaning(self) -> str:
        if self.status is None or not self.known:
            cause = self.error or f"HTTP {self.status}"
            return f"{self.urls[-1]} could not be read ({cause}), so the rules are unknown and no page is fetched"
        if self.status >= 400:
            return f"{self.urls[-1]} answered HTTP {self.status}, so there are no rules and everything is allowed"
        if self.status >= 300:
            return f"{self.urls[0]} led to no file within {MOST_HOPS} redirects, so everything is allowed"
        if len(self.urls) > 1:
            return (
                f"{self.urls[0]} redirects to {self.urls[-1]}, whose rules apply to the first site"
            )
        return f"{self.urls[0]} answered HTTP {self.status}, so its rules apply"
