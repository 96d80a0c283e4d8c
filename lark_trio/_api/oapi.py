"""Reading the request objects that ``lark-oapi`` builds, without importing it or altering them."""

from __future__ import annotations

import email.message
import email.utils
import re
import sys
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any
from urllib.parse import unquote

from .forms import Upload
from .paths import fill, with_query

#: The SDK leaves these on a request that it has sent.
_OUR_HEADERS = ("authorization", "content-type", "user-agent")


@dataclass(frozen=True)
class Translated:
    method: str
    path: str
    headers: dict[str, str] = field(repr=False)
    #: The JSON or, if there are `files`, the form's other fields.
    body: Any = field(repr=False)
    files: dict[str, Upload] = field(repr=False)
    answers_with_file: bool


def translate(request: Any, token_kind: str) -> Translated:
    name = type(request).__name__
    if not (getattr(request, "http_method", None) and getattr(request, "uri", None)):
        fix = "call .build() on it" if hasattr(request, "build") else "see api.request for a path"
        raise TypeError(f"expected a lark-oapi request with a method and a uri, not {name}: {fix}")
    _check_token(request, name, token_kind)
    body, files = _split(request.body)
    return Translated(
        request.http_method.name,
        _path(request, name),
        _headers(request.headers or {}),
        _plain(body),
        {**(request.files or {}), **files},
        _answers_with_file(type(request)),
    )


def file_name(headers: Mapping[str, str]) -> str:
    """The name that a download's headers give it. A stranger chose it."""
    message = email.message.Message()
    message["content-disposition"] = headers.get("content-disposition", "")
    name = message.get_param("filename", "", "content-disposition")
    return unquote(name) if isinstance(name, str) else email.utils.collapse_rfc2231_value(name)


def _check_token(request: Any, name: str, token_kind: str) -> None:
    kinds = sorted(kind.name.lower() for kind in request.token_types or ())
    if kinds and token_kind not in kinds:
        fixes = {"tenant": "client.api", "user": "the Api that as_user gives"}
        fix = next((fixes[kind] for kind in kinds if kind in fixes), "lark-oapi")
        raise ValueError(
            f"{name} takes only the {' or '.join(kinds)} access token, and this Api has the "
            f"{token_kind}'s: send it with {fix}"
        )
    if not kinds and any(header.lower() == "authorization" for header in request.headers or ()):
        raise ValueError(f"{name} has an Authorization header: remove it, as the client adds one")


def _path(request: Any, name: str) -> str:
    for placeholder in re.findall(r"/:(\w+)", request.uri):
        if placeholder not in (request.paths or {}):
            raise ValueError(f"{name} needs {placeholder}: call .{placeholder}(...) on its builder")
    params: dict[str, list[object]] = {}
    for key, value in request.queries or ():
        params.setdefault(key, []).append(value)
    return with_query(fill(request.uri, request.paths), params)


def _headers(given: Mapping[str, str]) -> dict[str, str]:
    headers = {k.lower(): v for k, v in given.items() if k.lower() not in _OUR_HEADERS}
    for name, value in headers.items():
        if not re.fullmatch(r"[\w.-]+:[ -~]*", f"{name}:{value}", re.ASCII):
            raise ValueError(f"the header {name!r} must be one line of ASCII: percent-encode it")
    return headers


def _split(body: Any) -> tuple[object, dict[str, Upload]]:
    """A body less its files, and the files."""
    if hasattr(body, "boundary_value"):  # a MultipartEncoder, as in the SDK's raw uploads
        body = dict(body.fields)
    is_model = hasattr(body, "__dict__")
    fields = vars(body) if is_model else body if isinstance(body, dict) else {}
    declared = getattr(body, "_types", {})
    files = {
        name: value
        for name, value in fields.items()
        if _is_file(value) or (isinstance(value, bytes) and "IO[" in str(declared.get(name)))
    }
    if not files:
        return body, {}
    return {name: value for name, value in fields.items() if name not in files}, files


def _is_file(value: object) -> bool:
    if isinstance(value, tuple) and len(value) > 1:
        return isinstance(value[1], bytes) or hasattr(value[1], "read")
    return hasattr(value, "read")


def _plain(value: Any, *, in_model: bool = False) -> Any:
    """Models as dicts. As in the SDK, a model drops its nulls, and so do the dicts in it."""
    if hasattr(value, "__dict__") and not isinstance(value, dict | list | str | int):
        value, in_model = vars(value), True
    if isinstance(value, dict):
        kept = {k: v for k, v in value.items() if v is not None or not in_model}
        return {k: _plain(v, in_model=in_model) for k, v in kept.items()}
    if isinstance(value, list | tuple | set):
        return [_plain(item) for item in value]
    if isinstance(value, datetime):
        return value.strftime("%Y-%m-%d %H:%M:%S")
    if isinstance(value, bytes):
        with suppress(UnicodeDecodeError):
            return value.decode()
    return value


def _answers_with_file(kind: type) -> bool:
    """A request does not say so, but the response class that the SDK makes beside it does."""
    module = sys.modules.get(kind.__module__.removesuffix("_request") + "_response")
    response = getattr(module, kind.__name__.removesuffix("Request") + "Response", None)
    return response is not None and hasattr(response(), "file_name")
