"""Uploads, and saving a download under a name that a stranger chose."""

from __future__ import annotations

import itertools
import os
import re
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

import trio

from .._base.json import as_text
from .._base.settings import MIB
from .._content.writing import File, Image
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


def _read(path: str | os.PathLike[str], limit: int) -> bytes:
    with open(path, "rb") as file:
        return file.read(limit + 1)


async def load(item: Image | File) -> tuple[bytes, str]:
    """The bytes and the name to upload."""
    limit = IMAGE_BYTES if isinstance(item, Image) else FILE_BYTES
    name = item.name if isinstance(item, File) else "image"
    if isinstance(item.source, bytes | bytearray):
        data = bytes(item.source)
    else:
        data = await trio.to_thread.run_sync(_read, item.source, limit)
        name = name or os.path.basename(item.source)
    if not name:
        raise ValueError('a File made from bytes needs a name: File(data, name="report.pdf")')
    if not 0 < len(data) <= limit:
        problem = f"over the platform's limit of {limit // MIB} MB" if data else "empty"
        raise ValueError(f"cannot upload {name!r}: it is {problem}")
    return data, name


async def upload(transport: Transport, kind: str, data: bytes, name: str) -> str:
    """The key of an uploaded ``image`` or ``file``."""
    fields = {"image_type": "message"}
    if kind == "file":
        file_type = _FILE_TYPES.get(os.path.splitext(name)[1].lower(), "stream")
        fields = {"file_type": file_type, "file_name": name}
    body, headers = await forms.encode(fields, {kind: (name, data)})
    answer = await transport.send("POST", f"/im/v1/{kind}s", body, headers, safe=True)
    return as_text(answer.get(f"{kind}_key"))


def safe_name(name: str) -> str:
    """One visible path component that is valid on Unix and on Windows."""
    last = name.replace("\\", "/").rstrip("/").rpartition("/")[2]
    clean = "".join(c if c.isprintable() and c not in '<>:"|?*' else "_" for c in last).strip(" .")
    stem, suffix = os.path.splitext(f"_{clean}" if _DEVICES.fullmatch(clean) else clean)
    return (stem.encode()[:160].decode(errors="ignore") or "file") + suffix[:16]


def create(folder: str | os.PathLike[str], name: str) -> tuple[Path, BinaryIO]:
    """A new file in `folder`. It replaces no file and follows no link: a taken name is numbered."""
    Path(folder).mkdir(parents=True, exist_ok=True)
    stem, suffix = os.path.splitext(safe_name(name))
    for number in itertools.count():
        path = Path(folder, f"{stem} ({number}){suffix}" if number else stem + suffix)
        try:
            return path, path.open("xb")
        except FileExistsError:
            continue
    raise AssertionError("unreachable")


def discard(path: Path, file: BinaryIO) -> None:
    with suppress(OSError):  # a full disk fails the last write too
        file.close()
    path.unlink(missing_ok=True)
