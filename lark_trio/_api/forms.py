"""Multipart forms."""

from __future__ import annotations

import os
from collections.abc import Mapping
from pathlib import Path
from typing import IO, Any

import trio

from .._base.json import dump
from .._content.writing import File

#: A tuple is ``(name, content)`` or ``(name, content, content type)``, as in httpx and requests.
Upload = File | bytes | os.PathLike[str] | IO[bytes] | tuple[Any, ...]


async def encode(
    data: Mapping[str, object], files: Mapping[str, Upload]
) -> tuple[bytes, dict[str, str]]:
    """The body and its headers. Files are read once, so that a retry sends the same bytes."""
    return await trio.to_thread.run_sync(_encode, data, files)


def _encode(
    data: Mapping[str, object], files: Mapping[str, Upload]
) -> tuple[bytes, dict[str, str]]:
    import httpx

    # The fields go as files with no name, as httpx would URL-encode a form that has no file.
    parts: list[tuple[str, Any]] = [
        (field, (None, _text(field, item)))
        for field, value in data.items()
        for item in (value if isinstance(value, list | tuple) else [value])
        if item is not None
    ]
    parts += [(field, _file(field, upload)) for field, upload in files.items()]
    if not parts:
        raise ValueError("the form is empty: give data= a field, or files= a file")
    request = httpx.Request("POST", "/", files=parts)
    return request.read(), {"content-type": request.headers["content-type"]}


def _text(field: str, value: object) -> str:
    if isinstance(value, str):
        return value
    if isinstance(value, int | float | dict):
        return dump(value)
    raise TypeError(
        f"the field {field!r} cannot be a {type(value).__name__}: "
        "give data= text, numbers or dicts, and put a file in files="
    )


def _file(field: str, upload: object) -> object:
    match upload:
        case bytes() | bytearray() | memoryview():
            return bytes(upload)
        case os.PathLike():
            return _file(field, File(upload))
        case File(source=bytes() | bytearray() as content, name=name):
            return name or "upload", bytes(content)
        case File(source=str() | os.PathLike() as path, name=name):
            return name or Path(path).name, Path(path).read_bytes()
        case (str() | None, content, *rest) if len(rest) <= 2 and (
            isinstance(content, bytes | str) or hasattr(content, "read")
        ):
            return tuple(upload)
    if hasattr(upload, "read"):
        return upload
    raise TypeError(
        f"cannot upload a {type(upload).__name__} as {field!r}: "
        "give File(path), File(data, name=...), bytes, a Path or a file opened with 'rb'"
    )
