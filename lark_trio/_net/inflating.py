"""A compressed body, a bounded piece at a time. No I/O."""

from __future__ import annotations

import zlib

from .._base.errors import NetworkError

_GZIP_OR_ZLIB = zlib.MAX_WBITS | 32
_READ = {"gzip", "x-gzip", "deflate"}
#: Servers also put such things as ``utf-8`` in the header, which change no byte.
_UNREAD = {"br", "zstd", "compress", "x-compress", "dcb", "dcz"}


def is_compressed(encoding: str) -> bool:
    """By a ``content-encoding`` header. It raises for what `Inflater` cannot undo."""
    used = [
        name for word in encoding.lower().split(",") if (name := word.strip()) in _READ | _UNREAD
    ]
    if used and (len(used) > 1 or used[0] in _UNREAD):
        raise NetworkError(
            f"the answer is compressed with {', '.join(used[:3])}, which was not asked for: have "
            "the server or the proxy send it plain, or with gzip"
        )
    return bool(used)


class Inflater:
    def __init__(self) -> None:
        self._zlib = zlib.decompressobj(_GZIP_OR_ZLIB)
        self._input = b""
        self.is_fed = False

    @property
    def is_whole(self) -> bool:
        return self._zlib.eof

    def feed(self, data: bytes) -> None:
        self._input += data
        self.is_fed = True

    def take(self, limit: int) -> bytes:
        """Up to `limit` bytes, or none if it must be fed first. Raises `zlib.error`."""
        while self._input or not self._zlib.eof:
            if self._zlib.eof:  # gzip may have several members
                self._zlib = zlib.decompressobj(_GZIP_OR_ZLIB)
            data = self._zlib.decompress(self._input, limit)
            self._input = self._zlib.unused_data if self._zlib.eof else self._zlib.unconsumed_tail
            if data or not self._input:
                return data
        return b""
