"""Downloading what a received message holds."""

from __future__ import annotations

import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from pathlib import Path

import trio

from .._base.host import Host
from .._net.http import Download
from . import files
from .caller import Caller
from .messages import MESSAGE
from .paths import fill, with_query


class _Chunks:
    def __init__(self, download: Download, host: Host) -> None:
        self._download = download
        self._host = host

    def __aiter__(self) -> _Chunks:
        return self

    async def __anext__(self) -> bytes:
        if chunk := await self._host.engine(self._download.chunk):
            return chunk
        raise StopAsyncIteration


@dataclass(frozen=True)
class Attachment:
    """An image, file, audio or video in a received message."""

    kind: str
    key: str
    #: As the sender gave it, so not safe as a path: `save` takes care of that.
    name: str
    message_id: str
    _caller: Caller = field(repr=False, compare=False)

    @asynccontextmanager
    async def open(self) -> AsyncIterator[AsyncIterator[bytes]]:
        """The content in chunks, never held whole."""
        host, opened = self._caller.host, list[Download]()

        async def start() -> None:
            opened.append(await self._download())

        async with self._caller.open():
            try:
                await host.engine(start)
                yield _Chunks(opened[0], host)
            finally:
                if opened:
                    await host.engine(opened[0].aclose)

    async def read(self) -> bytes:
        """The whole content, which the platform limits to 100 MB."""
        async with self.open() as chunks:
            return b"".join([chunk async for chunk in chunks])

    async def save(self, folder: str | os.PathLike[str]) -> Path:
        """Write it to a new file directly in `folder`. A failed download leaves no file."""
        return await self._caller.run(self._save, folder)

    async def _download(self) -> Download:
        path = fill(
            f"{MESSAGE}/resources/{{key}}", {"message_id": self.message_id, "key": self.key}
        )
        kind = "image" if self.kind == "image" else "file"
        return await self._caller.transport.download(with_query(path, {"type": kind}))

    async def _save(self, folder: str | os.PathLike[str]) -> Path:
        download = await self._download()
        try:
            subtype = download.headers.get("content-type", "").partition("image/")[2]
            name = self.name or self.key + (f".{subtype}" if subtype.isalpha() else "")
            path, file = await trio.to_thread.run_sync(files.create, folder, name)
            try:
                while chunk := await download.chunk():
                    await trio.to_thread.run_sync(file.write, chunk)
                await trio.to_thread.run_sync(file.close)
            except BaseException:
                with trio.CancelScope(shield=True):
                    await trio.to_thread.run_sync(files.discard, path, file)
                raise
            return path
        finally:
            await download.aclose()
