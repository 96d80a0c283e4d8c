"""Uploads, and saving a download under a name that a stranger chose."""

from __future__ import annotations

import functools
import itertools
import os
import re
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

import trio

from .._base.json import as_text, dump
from .._base.settings import MIB
from .._content.media import Audio, Video, seconds_of
from .._content.writing import File, Image, Part
from . import forms
from .transport import Transport

IMAGE_BYTES = 10 * MIB
FILE_BYTES = 30 * MIB
_FILE_TYPES = {
    ".pdf": "pdf",
    **dict.fromkeys([".doc", ".docx"], "doc"),
    **dict.fromkeys([".xls", ".xlsx"], "xls"),
    **dict.fromkeys([".ppt", ".pptx"], "ppt"),
}
_DEVICES = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)(\..*)?", re.IGNORECASE)

Media = Image | File | Audio | Video


def _read(path: str | os.PathLike[str], limit: int) -> bytes:
    with open(path, "rb") as file:
        return file.read(limit + 1)


async def as_part(transport: Transport, item: Media) -> tuple[Part, bytes]:
    """Upload `item`. Gives its message, and the bytes that tell a repeat: each key is new."""
    key, identity = await upload(transport, item)
    if isinstance(item, Image):
        return Part("image", dump({"image_key": key})), identity
    kind = "audio" if isinstance(item, Audio) else "media" if isinstance(item, Video) else "file"
    content = {"file_key": key}
    if isinstance(item, Video) and item.cover is not None:
        cover = item.cover if isinstance(item.cover, Image) else Image(item.cover)
        content["image_key"], picture = await upload(transport, cover)
        identity += picture
    return Part(kind, dump(content)), identity


async def upload(transport: Transport, item: Media) -> tuple[str, bytes]:
    """The key, and the name and bytes that were uploaded."""
    data, name = await _load(item)
    kind = "image" if isinstance(item, Image) else "file"
    body, headers = await forms.encode(await _fields(item, name, data), {kind: (name, data)})
    answer = await transport.send("POST", f"/im/v1/{kind}s", body, headers, safe=True)
    return as_text(answer.get(f"{kind}_key")), name.encode() + data


async def _fields(item: Media, name: str, data: bytes) -> dict[str, object]:
    if isinstance(item, Image):
        return {"image_type": "message"}
    if isinstance(item, File):  # never opus or mp4, which a file message may not hold
        file_type = _FILE_TYPES.get(os.path.splitext(name)[1].lower(), "stream")
        return {"file_type": file_type, "file_name": name}
    seconds = await trio.to_thread.run_sync(seconds_of, item, data)
    return {
        "file_type": "opus" if isinstance(item, Audio) else "mp4",
        "file_name": name,
        "duration": None if seconds is None else round(seconds * 1000),
    }


def _name(item: Media) -> str:
    if isinstance(item, Image | Audio):
        return "image" if isinstance(item, Image) else "voice.opus"
    own = "" if isinstance(item.source, bytes | bytearray) else os.path.basename(item.source)
    return (item.name or own) if isinstance(item, File) else (own or "video.mp4")


async def _load(item: Media) -> tuple[bytes, str]:
    """The bytes and the name to upload."""
    limit, name = IMAGE_BYTES if isinstance(item, Image) else FILE_BYTES, _name(item)
    if isinstance(item.source, bytes | bytearray):
        data = bytes(item.source)
    else:
        data = await trio.to_thread.run_sync(_read, item.source, limit)
    if not name:
        raise ValueError('a File made from bytes needs a name: File(data, name="report.pdf")')
    if not 0 < len(data) <= limit:
        problem = f"over the platform's limit of {limit // MIB} MB" if data else "empty"
        raise ValueError(f"cannot upload {name!r}: it is {problem}")
    return data, name


def safe_name(name: str) -> str:
    """One visible path component that is valid on Unix and on Windows."""
    last = name.replace("\\", "/").rstrip("/").rpartition("/")[2]
    clean = "".join(c if c.isprintable() and c not in '<>:"|?*' else "_" for c in last).strip(" .")
    stem, suffix = os.path.splitext(f"_{clean}" if _DEVICES.fullmatch(clean) else clean)
    return (stem.encode()[:160].decode(errors="ignore") or "file") + suffix[:16]


def create(folder: str | os.PathLike[str], name: str) -> tuple[Path, BinaryIO]:
    """A new file in `folder`. It replaces no file and follows no link: a taken name is numbered.

    Only its owner can read it, or enter the folders that are made for it.
    """
    for each in [*reversed(Path(folder).parents), Path(folder)]:
        if not each.is_dir():
            each.mkdir(0o700, exist_ok=True)
    stem, suffix = os.path.splitext(safe_name(name))
    for number in itertools.count():
        path = Path(folder, f"{stem} ({number}){suffix}" if number else stem + suffix)
        try:
            return path, open(path, "xb", opener=functools.partial(os.open, mode=0o600))
        except FileExistsError:
            continue
    raise AssertionError("unreachable")


def discard(path: Path, file: BinaryIO) -> None:
    with suppress(OSError):  # a full disk fails the last write too
        file.close()
    path.unlink(missing_ok=True)
