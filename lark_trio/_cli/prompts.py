"""Reading what the user types."""

from __future__ import annotations

import os
import sys
import unicodedata
from collections.abc import AsyncGenerator, AsyncIterator

import trio

_ANSWERS = {
    **dict.fromkeys(["y", "yes", "是"], True),
    **dict.fromkeys(["n", "no", "否"], False),
    **dict.fromkeys(["s", "skip"], None),
}


async def typed_lines() -> AsyncGenerator[str, None]:
    """From the descriptor: a thread left waiting in `sys.stdin` would hold its lock at exit."""
    pending = b""
    while chunk := await trio.to_thread.run_sync(
        os.read, sys.stdin.fileno(), 65536, abandon_on_cancel=True
    ):
        *lines, pending = (pending + chunk).split(b"\n")
        for line in lines:
            yield line.decode(sys.stdin.encoding, "replace").strip()
    if pending:
        yield pending.decode(sys.stdin.encoding, "replace").strip()


async def ask(lines: AsyncIterator[str], question: str, default: bool | None = None) -> bool | None:
    """Yes, no, or None if it is skipped or the input has ended. Enter alone gives any `default`."""
    choices = {True: "[Y/n]", False: "[y/N]", None: "[y/n/skip]"}[default]
    print(f"{question} {choices} ", end="", flush=True)
    async for line in lines:
        if not sys.stdin.isatty():
            print()
        word = unicodedata.normalize("NFKC", line).lower().rstrip(".。")
        if word in _ANSWERS:
            return _ANSWERS[word]
        if not word and default is not None:
            return default
        print(f"Type y or n. {choices} ", end="", flush=True)
    print()
    return None
