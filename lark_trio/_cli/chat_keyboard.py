"""The lines typed into ``lark-trio chat``, which can be edited at a terminal."""

from __future__ import annotations

import sys
from collections.abc import AsyncGenerator, Callable, Iterator
from contextlib import contextmanager

import trio

from .prompts import typed_lines


def _can_edit() -> bool:
    return sys.platform != "win32" and sys.stdin.isatty() and sys.stdout.isatty()


@contextmanager
def terminal_restored() -> Iterator[None]:
    """A line that is never finished leaves the terminal in readline's mode, with no echo."""
    if not _can_edit():
        yield
        return
    import termios

    mode = termios.tcgetattr(sys.stdin)
    try:
        yield
    finally:
        if sys.stdin.isatty():  # unless it has hung up
            termios.tcsetattr(sys.stdin, termios.TCSANOW, mode)


class Keyboard:
    def __init__(self) -> None:
        #: What has been typed of the next line.
        self.draft: Callable[[], str] = str

    def lines(self) -> AsyncGenerator[str, None]:
        return self._edited_lines() if _can_edit() else typed_lines()

    async def _edited_lines(self) -> AsyncGenerator[str, None]:
        import readline

        def typed_so_far() -> str:
            return "" if (line := readline.get_line_buffer()).endswith("\n") else line

        def begin() -> None:  # until now, the buffer held the last line
            self.draft = typed_so_far

        def read() -> str | None:
            if "libedit" in (readline.__doc__ or ""):  # it calls no hook, but keeps the newline
                begin()
            try:
                return input().encode(errors="replace").decode().strip()
            except UnicodeDecodeError:
                return ""
            except EOFError:
                return None
            finally:
                self.draft = str

        readline.set_startup_hook(begin)
        with terminal_restored():
            while (line := await trio.to_thread.run_sync(read, abandon_on_cancel=True)) is not None:
                yield line
