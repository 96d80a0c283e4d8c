"""A drop-in for ``lark_oapi.ws.Client`` and ``lark_channel.ws.Client``, on our engine."""

from __future__ import annotations

import asyncio

from ._client import Client
from ._exceptions import ClientException, ServerException
from ._install import install

__all__ = ["Client", "ClientException", "ServerException", "install", "loop"]

#: The loop of the client started last, for code that reads it. Nothing of ours does.
loop: asyncio.AbstractEventLoop | None = None
