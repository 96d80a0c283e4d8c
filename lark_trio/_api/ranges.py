"""Putting one file together from several answers, with no gap and from one version. No I/O."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Mapping

from .._base.errors import ApiError
from .._base.settings import MIB

#: What one request asks for, of a file that is too large for one.
WINDOW = 32 * MIB
_CONTENT_RANGE = re.compile(r"bytes (\d{1,18})-\d+/(\d{1,18})", re.IGNORECASE)


class Progress:
    """Says what to ask for next, and checks each answer against what was already handed out.

    An answer may start in the middle only if the file is known to be the same: by its strong
    ``ETag``, or because it is `immutable`. Otherwise it starts over, and what it repeats must
    have the same digest as before. So does a file that came compressed, as its ranges would count
    other bytes than we do.
    """

    def __init__(self, what: str, *, immutable: bool) -> None:
        self.received = 0
        self._what = what
        self._immutable = immutable
        self._windowed = False
        self._compressed = False
        self._size: int | None = None
        self._etag = ""
        self._digest = hashlib.sha256()
        # Of the current answer: where it has got to, whether it marks its own end, and, if it
        # started over, the digest of what it has repeated.
        self._offset = 0
        self._framed = False
        self._repeated: hashlib._Hash | None = None

    @property
    def is_complete(self) -> bool:
        return self._offset == self.received == self._size

    def use_windows(self) -> None:
        """For a message's file that the platform will not send whole."""
        self._windowed = self._immutable = True

    def request_headers(self) -> dict[str, str]:
        if self._compressed or not (self.received or self._windowed):
            return {}
        start = 0
        if self._etag or self._immutable:
            # If the size is unknown, all may be here, and a range past the end would be refused.
            start = self.received if self._size else max(self.received - 1, 0)
        headers = {"range": f"bytes={start}-{start + WINDOW - 1 if self._windowed else ''}"}
        return headers | ({"if-range": self._etag} if self._etag else {})

    def begin(self, status: int, headers: Mapping[str, str]) -> None:
        """An answer has come."""
        compressed = "content-encoding" in headers
        if compressed and status == 206:
            raise ApiError(f"{self._what} gave a part of a compressed file, which cannot be read")
        self._compressed |= compressed
        start, size = self._span(status, headers)
        etag = headers.get("etag", "")
        etag = "" if etag.startswith("W/") else etag
        if self.received:
            differs = (size is not None and self._size not in (None, size)) or (
                etag and self._etag not in ("", etag)
            )
            vouched = self._immutable or (etag and etag == self._etag)
            if differs or (start and not vouched):
                raise self._changed()
        if size is not None or not self.received:
            self._size = size
        if not self.received:
            self._etag = etag
        elif etag != self._etag:
            self._etag = ""  # it does not vouch for what this answer adds
        self._offset = start
        self._framed = compressed or "chunked" in headers.get("transfer-encoding", "").lower()
        self._repeated = None if start else hashlib.sha256()

    def take(self, data: bytes) -> bytes:
        """The part of the answer's next bytes that is new."""
        known = self.received - self._offset
        old, new = data[:known], data[known:]
        self._offset += len(data)
        if self._size is not None and self._offset > self._size:
            raise self._changed()
        if old and self._repeated is not None:
            self._repeated.update(old)
            if len(old) == known and self._repeated.digest() != self._digest.digest():
                raise self._changed()
        self._digest.update(new)
        self.received += len(new)
        return new

    def end(self) -> None:
        """The answer has ended. If only a closed connection says so, that proves nothing."""
        if self._size is None and self._framed:
            if self._offset < self.received:
                raise self._changed()
            self._size = self.received

    def _span(self, status: int, headers: Mapping[str, str]) -> tuple[int, int | None]:
        """Where an answer starts, and the size of the whole file."""
        if status != 206:
            length = headers.get("content-length", "")
            return 0, int(length) if length.isdecimal() else None
        found = _CONTENT_RANGE.fullmatch(headers.get("content-range", ""))
        if not found or int(found[1]) > self.received:
            raise ApiError(f"{self._what} gave another range than was asked for", status=status)
        return int(found[1]), int(found[2])

    def _changed(self) -> ApiError:
        return ApiError(f"{self._what}: the file changed during the download, so download it again")
