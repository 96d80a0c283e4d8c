"""Downloading what a received message holds."""

from __future__ import annotations

import os
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, field
from pathlib import Path

import trio

from . import files
from .downloads import Transfer, streamed
from .messages import MESSAGE
from .paths import fill, with_query
from .transport import Transport

_EXTENSIONS = {"audio": ".ogg", "video": ".mp4"}


@dataclass(frozen=True)
class Attachment:
    """An image, file, audio or video in a received message."""

    #: ``"image"``, ``"file"``, ``"audio"`` or ``"video"``.
    kind: str
    #: The platform's key for its content.
    key: str
    #: As the sender gave it, so not safe as a path: `save` takes care of that.
    name: str
    #: The message that holds it.
    message_id: str
    _transport: Transport = field(repr=False, compare=False)

    def open(self) -> AbstractAsyncContextManager[AsyncIterator[bytes]]:
        """The content in chunks, never held whole. A broken download is resumed."""
        return streamed(self._transport, self._transfer())

    async def read(self) -> bytes:
        """The whole content, in memory. For a file of any size, use `open` or `save`."""
        async with self.open() as chunks:
            return b"".join([chunk async for chunk in chunks])

    async def save(self, folder: str | os.PathLike[str]) -> Path:
        """Write it to a new file directly in `folder`. A failed download leaves no file."""
        return await self._transport.run(self._save, folder)

    def _transfer(self) -> Transfer:
        path = fill(
            f"{MESSAGE}/resources/{{key}}", {"message_id": self.message_id, "key": self.key}
        )
        kind = "image" if self.kind == "image" else "file"
        return Transfer(self._transport, with_query(path, {"type": kind}), immutable=True)

    def _file_name(self, content_type: str) -> str:
        """Only a file is sure to come with a name, and so with an extension."""
        name, subtype = self.name or self.key, content_type.partition("image/")[2]
        if self.kind in _EXTENSIONS and not os.path.splitext(self.name)[1][1:].isalnum():
            return name + _EXTENSIONS[self.kind]
        return f"{name}.{subtype}" if subtype.isalpha() and not self.name else name

    async def _save(self, folder: str | os.PathLike[str]) -> Path:
        transfer = self._transfer()
        try:
            await transfer.start()
            name = self._file_name(transfer.headers.get("content-type", ""))
            path, file = await trio.to_thread.run_sync(files.create, folder, name)
            try:
                while chunk := await transfer.chunk():
                    await trio.to_thread.run_sync(file.write, chunk)
                await trio.to_thread.run_sync(file.close)
            except BaseException:
                with trio.CancelScope(shield=True):
                    await trio.to_thread.run_sync(files.discard, path, file)
                raise
            return path
        finally:
            await transfer.aclose()
