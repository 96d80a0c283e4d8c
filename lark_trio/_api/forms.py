"""Multipart forms."""

from __future__ import annotations

import os
import re
import secrets
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

import trio

from .._base.json import dump
from .._content.writing import File

#: A tuple is ``(name, content)`` or ``(name, content, content type)``, as in httpx and requests.
Upload = File | bytes | os.PathLike[str] | IO[bytes] | tuple[Any, ...]

#: In a quoted name: as browsers write them, and a backslash as servers expect it.
_ESCAPES = {ord("\\"): "\\\\", **{code: f"%{code:02X}" for code in (*range(32), ord('"'))}}
_HEADER = re.compile(r"[\w-]+: [ -~]*", re.ASCII)


async def encode(
    data: Mapping[str, object], files: Mapping[str, Upload]
) -> tuple[bytes, dict[str, str]]:
    """The body and its headers. Files are read once, so that a retry sends the same bytes."""
    return await trio.to_thread.run_sync(_encode, data, files)


def _encode(
    data: Mapping[str, object], files: Mapping[str, Upload]
) -> tuple[bytes, dict[str, str]]:
    parts = [
        _part(field, None, _text(field, item))
        for field, value in data.items()
        for item in (value if isinstance(value, list | tuple) else [value])
        if item is not None
    ]
    parts += [_part(field, *_file(field, upload)) for field, upload in files.items()]
    if not parts:
        raise ValueError("the form is empty: give data= a field, or files= a file")
    boundary = secrets.token_hex(16)
    line = f"--{boundary}".encode()
    pieces = [piece for head, content in parts for piece in (line, head, content)]
    body = b"\r\n".join([*pieces, line + b"--\r\n"])
    return body, {"content-type": f"multipart/form-data; boundary={boundary}"}


def _part(
    field: str,
    name: str | None,
    content: bytes | str | IO[bytes],
    kind: str | None = None,
    extra: Mapping[str, str] | None = None,
) -> tuple[bytes, bytes]:
    """Its head and its content. With no `name`, it is a plain field."""
    disposition = f'Content-Disposition: form-data; name="{field.translate(_ESCAPES)}"'
    if name:
        import mimetypes

        disposition += f'; filename="{name.translate(_ESCAPES)}"'
        kind = kind or mimetypes.guess_type(name)[0] or "application/octet-stream"
    headers = {"Content-Type": kind} if kind else {}
    headers |= {key.title(): value for key, value in (extra or {}).items()}
    lines = [f"{key}: {value}" for key, value in headers.items()]
    if not all(map(_HEADER.fullmatch, lines)):
        raise ValueError(f"the content type and headers of {field!r} must be ASCII, on one line")
    return "\r\n".join([disposition, *lines, ""]).encode(), _bytes(field, content)


def _bytes(field: str, content: bytes | str | IO[bytes]) -> bytes:
    if isinstance(content, bytes | str):
        return content.encode() if isinstance(content, str) else content
    with suppress(AttributeError, OSError):  # a pipe, say
        content.seek(0)
    if isinstance(data := content.read(), str):
        raise TypeError(f"the file for {field!r} is open as text: open it with 'rb'")
    return data


def _text(field: str, value: object) -> str:
    if isinstance(value, str):
        return value
    if isinstance(value, int | float | dict):
        return dump(value)
    raise TypeError(
        f"the field {field!r} cannot be a {type(value).__name__}: "
        "give data= text, numbers or dicts, and put a file in files="
    )


def _file(field: str, upload: object) -> tuple[Any, ...]:
    """The arguments of `_part` after the field."""
    match upload:
        case bytes() | bytearray() | memoryview():
            return "upload", bytes(upload)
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
        return Path(str(getattr(upload, "name", "upload"))).name, upload
    raise TypeError(
        f"cannot upload a {type(upload).__name__} as {field!r}: "
        "give File(path), File(data, name=...), bytes, a Path or a file opened with 'rb'"
    )
