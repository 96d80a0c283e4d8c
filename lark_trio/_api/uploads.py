"""Uploading without sending. A run that repeats gets the same key."""

from __future__ import annotations

import trio

from .._journal.effects import Here, digest, here
from . import files, messages
from .transport import Transport


async def upload(transport: Transport, item: files.Media) -> str:
    """From user code."""

    async def send() -> str:
        return (await files.upload(transport, item))[0]

    async def once(at: Here) -> str:
        content = await trio.to_thread.run_sync(messages.fingerprint, item)
        return str(await at.once(f"upload {digest(transport.speaker, content)}", send))

    return await transport.run(once, here())
