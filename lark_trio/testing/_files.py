"""Files on the embedded platform's wire: forms that come in, and ranges that go out."""

from __future__ import annotations

import email.parser
import email.policy
import re
from collections.abc import Iterator

from .._net.server import Reply, Request

_RANGE = re.compile(r"bytes=(?:(\d{1,18})-(\d{0,18})|-(\d{1,18}))")


def parse_form(request: Request) -> Iterator[tuple[str, str | None, bytes]]:
    """Each part of a multipart body: its field, its file's name if it has one, and its bytes."""
    content_type = request.headers.get("content-type", "")
    if not content_type.startswith("multipart/"):
        return
    head = f"Content-Type: {content_type}\r\n\r\n".encode()
    message = email.parser.BytesParser(policy=email.policy.HTTP).parsebytes(head + request.body)
    for part in message.walk():
        if isinstance(data := part.get_payload(decode=True), bytes):
            field = str(part.get_param("name", header="content-disposition"))
            yield field, part.get_filename(), data


def span(request: Request, size: int, etag: str) -> range | None:
    """The bytes that a request asks for, or None for the whole file."""
    found = _RANGE.fullmatch(request.headers.get("range", ""))
    if not found or request.headers.get("if-range", etag) != etag:
        return None
    first, last, suffix = found.groups()
    if suffix:
        return range(max(size - int(suffix), 0), size)
    return range(int(first), min(int(last) + 1, size) if last else size)


def file_reply(request: Request, data: bytes, etag: str, content_type: str | None = None) -> Reply:
    content_type = content_type or "application/octet-stream"
    headers = {"accept-ranges": "bytes", "etag": etag}
    wanted = span(request, len(data), etag)
    if wanted is None:
        return Reply(200, data, content_type, headers)
    if not wanted:
        return Reply(416, b"", content_type, {"content-range": f"bytes */{len(data)}"})
    headers["content-range"] = f"bytes {wanted[0]}-{wanted[-1]}/{len(data)}"
    return Reply(206, data[wanted.start : wanted.stop], content_type, headers)
