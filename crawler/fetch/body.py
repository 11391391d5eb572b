"""An answer's body: decoded, held to its limit, and put where its Intake says."""

from crawler.errors import FetchError, StateError
from crawler.fetch.decoding import Decoder
from crawler.model.response import Intake, Response


class Body:
    """Fills in the body and the sizes of a Response."""

    def __init__(self, response: Response, intake: Intake, length: int | None = None) -> None:
        self.length = length  # as the answer gives it
        # Nobody needs the body of a redirect or an error that may be skipped.
        self.spare = intake.excess == "skip" and not response.ok
        self.full = intake.excess != "cut" and (length or 0) > intake.limit
        self._response = response
        self._intake = intake
        self._pieces: list[bytes] = []
        self._decoder = _decoder_for(response)

    def add(self, data: bytes) -> None:
        """Take bytes as they were sent. The piece that passes the limit is the last one kept."""
        response = self._response
        response.wire_size += len(data)
        keep = self._intake.sink or self._pieces.append
        for piece in self._decoder.feed(data) if self._decoder else (data,):
            try:
                keep(piece)
            except OSError as error:
                raise StateError(f"a download cannot be written: {error}") from None
            response.size += len(piece)
            if response.size > self._intake.limit:
                self.full = True
                return

    def is_proven_whole(self) -> bool:
        """Whether its compression shows that the body is all here, whatever its length said."""
        return bool(self._decoder and self._response.size and self._decoder.is_whole())

    def is_proven_short(self) -> bool:
        return bool(self._decoder and not self._decoder.is_whole())

    def finish(self) -> None:
        """No more will be added. Raises FetchError if the body is too large, or lacks its end."""
        intake = self._intake
        self._response.cut = self.full
        if self.full and intake.excess == "fail":
            raise FetchError("too large", f"the body has more than {intake.limit:,} bytes")
        if self.full and intake.excess == "skip":
            self._response.unread = True
            return
        if self._decoder and not self.full:
            self._decoder.finish()
        self._response.body = b"".join(self._pieces)


def _decoder_for(response: Response) -> Decoder | None:
    headers = response.headers
    transfer = headers.get("Transfer-Encoding", "chunked")
    if "Content-Encoding" not in headers and transfer == "chunked":
        return None
    return Decoder([*headers.getall("Content-Encoding", ()), transfer]) or None
