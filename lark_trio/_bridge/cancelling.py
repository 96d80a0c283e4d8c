"""Trio's cancel scope, for a block of an asyncio task."""

from __future__ import annotations

import asyncio
import sys
from contextlib import suppress


class TaskScope:
    """Made in the task that enters it. `cancel` is for any thread."""

    def __init__(self) -> None:
        task = asyncio.current_task()
        assert task is not None
        self._task = task
        self._inside = self._has_cancelled = False
        self._others = 0

    def cancel(self) -> None:
        with suppress(RuntimeError):  # the loop is closed
            self._task.get_loop().call_soon_threadsafe(self._cancel)

    def _cancel(self) -> None:
        if self._inside and not self._has_cancelled:
            self._has_cancelled = self._task.cancel()

    def __enter__(self) -> None:
        self._inside = True
        if sys.version_info >= (3, 11):
            self._others = self._task.cancelling()

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> bool:
        self._inside = False
        if not self._has_cancelled:
            return False
        # Before 3.11, a cancellation from outside at the very same moment cannot be told from ours.
        if sys.version_info >= (3, 11) and self._task.uncancel() > self._others:
            return False
        return kind is not None and issubclass(kind, asyncio.CancelledError)
