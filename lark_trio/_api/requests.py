"""Any request that the user's code makes: whether it only reads, and whether it can be repeated."""

from __future__ import annotations

import re
from collections.abc import Mapping
from contextlib import nullcontext
from urllib.parse import parse_qs

from .._base.json import Object, as_object
from .._journal import requests
from .._journal.effects import Here, digest
from .retries import is_uncertain
from .transport import Transport

_TAKES_UUID = re.compile(r"/im/v1/(messages(/[^/]+/(reply|forward)|/merge_forward)?|chats)")
#: The platform's names for a POST that changes nothing.
_SEARCH = re.compile(r".*/(batch_)?(search|query|list|filter|get|get_id|mget|find|id_convert)")


def only_reads(method: str, path: str) -> bool:
    is_search = method == "POST" and _SEARCH.fullmatch(path.partition("?")[0])
    return method in ("GET", "HEAD") or bool(is_search)


def is_idempotent(method: str, path: str, json: object) -> bool:
    bare, _, query = path.partition("?")
    fields = {**parse_qs(query), **as_object(json)}
    has_token = fields.get("client_token") or (_TAKES_UUID.fullmatch(bare) and fields.get("uuid"))
    return method == "PUT" or only_reads(method, path) or bool(has_token)


async def make(
    at: Here,
    transport: Transport,
    method: str,
    path: str,
    body: bytes | None,
    headers: Mapping[str, str],
    safe: bool,
) -> Object:
    """On Trio: its ``data``. Unless it only reads, a run that repeats does not make it again."""

    async def send(guard: requests.Guard = nullcontext) -> Object:
        around = nullcontext if safe else guard
        return await transport.send(method, path, body, dict(headers), safe=safe, guard=around)

    if safe and only_reads(method, path):
        return await send()
    _, _, boundary = headers.get("content-type", "").partition("boundary=")
    content = (body or b"").replace(boundary.encode(), b"") if boundary else body or b""
    identity = digest(transport.speaker, method, path, content)
    what = f"{method} {path.partition('?')[0]}"
    return as_object(await requests.request(at, what, identity, send, is_uncertain))
