"""What the clients' handlers raise, as a test gets to see it."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from .._base.errors import describe
from .._base.host import Scope


class Alarm:
    """Ends a block of the test at a client's first failure."""

    def __init__(self, block: Scope) -> None:
        self.block = block
        self.error: BaseException | None = None

    def ring(self, error: BaseException) -> None:
        if self.error is None:
            self.error = error
            self.block.cancel()

    def check(self) -> None:
        if (error := self.error) is None:
            return
        if not isinstance(error, Exception):  # which would end the test run, or cancel the test
            raise RuntimeError(f"a handler raised {type(error).__name__}") from error
        context = error.__context__
        try:
            raise error
        finally:
            error.__context__ = context or error.__context__


class Failures:
    """It keeps the latest, for a wait that runs out."""

    def __init__(self) -> None:
        self._count = 0
        self._latest: tuple[str, BaseException] | None = None
        self._alarms: dict[int, Alarm] = {}

    def note(self, client_id: int, kind: str, error: BaseException) -> None:
        """From any thread."""
        self._count += 1
        self._latest = kind, error
        if alarm := self._alarms.get(client_id):
            alarm.ring(error)

    def forget(self) -> None:
        self._count, self._latest = 0, None

    def timeout(self, message: str) -> TimeoutError:
        """With the latest failure in its words, and as its cause."""
        if self._latest is None:
            return TimeoutError(message)
        kind, cause = self._latest
        message += f". A handler of {kind!r} had raised {describe(cause)}"
        if self._count > 1:
            message += f" (the last of {self._count} failures)"
        error = TimeoutError(message)
        error.__cause__ = cause
        return error

    @contextmanager
    def raising(self, client_id: int, alarm: Alarm) -> Iterator[None]:
        """Raise the client's first failure, in place of whatever it did to the test."""
        self._alarms[client_id] = alarm
        try:
            yield
        except Exception:
            alarm.check()
            raise
        finally:
            self._alarms.pop(client_id, None)
        alarm.check()
