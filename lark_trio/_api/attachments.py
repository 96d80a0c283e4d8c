"""Downloading what a received message holds."""

from __future__ import annotations

import base64
import os
import re
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, field
from pathlib import Path

import trio

from .._base.errors import ApiError, final
from .._base.settings import MIB
from .._journal.effects import Here, digest, here
from . import files
from .downloads import Transfer, streamed
from .messages import MESSAGE
from .paths import fill, with_query
from .retries import Fault, fault_of
from .transport import Transport

_EXTENSIONS = {"audio": ".ogg", "video": ".mp4"}
_UNKNOWN_TYPE = "application/octet-stream"
#: A model refuses an image whose stated type is not its true one.
_SIGNATURES = {
    "image/png": rb"\x89PNG\r\n",
    "image/jpeg": rb"\xff\xd8\xff",
    "image/gif": rb"GIF8[79]a",
    "image/webp": rb"(?s)RIFF....WEBP",
    "application/pdf": rb"%PDF-",
    "audio/ogg": rb"OggS",
}


@dataclass(frozen=True)
class LoadedAttachment:
    """An attachment in memory, as a model takes it."""

    #: Its content.
    data: bytes = field(repr=False)
    #: Such as ``"image/png"``. It is ``"application/octet-stream"`` if nothing tells.
    media_type: str
    #: One that is safe as a file's name.
    name: str

    @property
    def data_url(self) -> str:
        """The content as a ``data:`` URL."""
        return f"data:{self.media_type};base64,{base64.b64encode(self.data).decode()}"


def _media_type(data: bytes, stated: str, name: str) -> str:
    """By the content, or else by the platform's word, or else by the name."""
    import mimetypes

    for kind, signature in _SIGNATURES.items():
        if re.match(signature, data):
            return kind
    stated = stated.partition(";")[0].strip().lower()
    if stated != _UNKNOWN_TYPE and re.fullmatch(r"[\w.+-]+/[\w.+-]+", stated):
        return stated
    # Python's own table, as `guess_type` reads the system's from disk.
    return mimetypes.types_map.get(os.path.splitext(name)[1].lower(), _UNKNOWN_TYPE)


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
    #: A file in a merged forward is served under the forward's id, or else under its own message's.
    _also_under: str = field(default="", repr=False, compare=False)

    @asynccontextmanager
    async def open(self) -> AsyncIterator[AsyncIterator[bytes]]:
        """The content in chunks, never held whole. A broken download is resumed."""
        async with self._download(self._transport) as (_, chunks):
            yield chunks

    async def read(self) -> bytes:
        """The whole content, in memory. For a file of any size, use `open` or `save`."""
        async with self.open() as chunks:
            return b"".join([chunk async for chunk in chunks])

    async def load(self, *, max_bytes: int = 20 * MIB) -> LoadedAttachment:
        """The content with its type. Past `max_bytes`, it stops and raises `ValueError`."""
        if type(max_bytes) is not int or max_bytes < 1:
            raise ValueError(f"max_bytes is a number of bytes, from 1 up: not {max_bytes!r}")
        data = bytearray()
        async with self._download(self._transport) as (transfer, chunks):
            async for chunk in chunks:
                if len(data) + len(chunk) > max_bytes:
                    reason = f"this {self.kind} is over {max_bytes:,} bytes: raise max_bytes="
                    raise final(ValueError(f"{reason}, or use `save` or `open`"))
                data += chunk
        stated = transfer.headers.get("content-type", "")
        kind = _media_type(content := bytes(data), stated, self._file_name(stated))
        return LoadedAttachment(content, kind, files.safe_name(self._file_name(kind)))

    async def save(self, folder: str | os.PathLike[str]) -> Path:
        """Write it to a new, private file directly in `folder`. A failed download leaves none.

        A voice message or a video whose name has no extension gets `.ogg` or `.mp4`.
        """
        return await self._transport.run(self._save_once, here(), folder)

    @asynccontextmanager
    async def _download(
        self, transport: Transport
    ) -> AsyncIterator[tuple[Transfer, AsyncIterator[bytes]]]:
        async with AsyncExitStack() as stack:
            try:
                transfer = self._transfer(self.message_id)
                chunks = await stack.enter_async_context(streamed(transport, transfer))
            except ApiError as error:
                if not self._also_under or fault_of(error) is not Fault.REFUSED:
                    raise
                transfer = self._transfer(self._also_under)
                chunks = await stack.enter_async_context(streamed(transport, transfer))
            yield transfer, chunks

    def _transfer(self, message_id: str) -> Transfer:
        path = fill(f"{MESSAGE}/resources/{{key}}", {"message_id": message_id, "key": self.key})
        kind = "image" if self.kind == "image" else "file"
        return Transfer(self._transport, with_query(path, {"type": kind}), immutable=True)

    def _file_name(self, content_type: str) -> str:
        """Only a file is sure to come with a name, and so with an extension."""
        name, subtype = self.name or self.key, content_type.partition("image/")[2]
        if self.kind in _EXTENSIONS and not os.path.splitext(self.name)[1][1:].isalnum():
            return name + _EXTENSIONS[self.kind]
        return f"{name}.{subtype}" if subtype.isalpha() and not self.name else name

    async def _save_once(self, at: Here, folder: str | os.PathLike[str]) -> Path:
        """An earlier run's file may be gone, or on another replica's disk."""
        with at.effect(f"save {digest(self.message_id, self.key, os.fspath(folder))}") as effect:
            name = os.fsdecode(effect.result or b"")
            if not name or not await trio.Path(folder, name).exists():
                name = (await self._save(folder)).name
                effect.record(os.fsencode(name))
                await at.replay.owner.saved()
        return Path(folder, name)

    async def _save(self, folder: str | os.PathLike[str]) -> Path:
        async with self._download(self._transport.on_trio()) as (transfer, chunks):
            name = self._file_name(transfer.headers.get("content-type", ""))
            path, file = await trio.to_thread.run_sync(files.create, folder, name)
            try:
                async for chunk in chunks:
                    await trio.to_thread.run_sync(file.write, chunk)
                await trio.to_thread.run_sync(file.close)
            except BaseException:
                with trio.CancelScope(shield=True):
                    await trio.to_thread.run_sync(files.discard, path, file)
                raise
            return path
