"""Errors that an existing ``except ClientException`` catches, without importing either SDK."""

from __future__ import annotations

import sys

from .._base.errors import GaveUpError, LarkError, NetworkError

SDKS = ("lark_oapi", "lark_channel")


class _SdkStyle(LarkError):
    def __init__(self, code: int | None, msg: str) -> None:
        Exception.__init__(self, msg)  # not the SDKs' constructors, which differ from each other
        self.code = code

    def __str__(self) -> str:
        return Exception.__str__(self)


class ClientException(_SdkStyle):
    """A fatal error. It is also the ``ClientException`` of each SDK that is imported."""


class ServerException(_SdkStyle):
    """A failure that would have been retried but for ``auto_reconnect=False``."""


def _theirs(*names: str) -> tuple[type[Exception], ...]:
    modules = [sys.modules.get(f"{sdk}.ws.exception") for sdk in SDKS]
    return tuple(getattr(m, name) for m in modules for name in names if hasattr(m, name))


def is_fatal(error: BaseException) -> bool:
    """Whether it is a ``ClientException``, ours or an SDK's."""
    return isinstance(error, (ClientException, *_theirs("ClientException")))


def translate(error: LarkError, code: int | None) -> LarkError:
    own: type[_SdkStyle] = ClientException
    names = ["ClientException"]
    if isinstance(error, GaveUpError):
        names.append("ServerUnreachableException")
    elif isinstance(error, NetworkError):
        own, names = ServerException, ["ServerException"]
    blend: type[_SdkStyle] = type(
        own.__name__, (own, *_theirs(*names)), {"__module__": __package__}
    )
    return blend(code, str(error))
