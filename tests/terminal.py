"""A command on a pseudo-terminal of its own, as a user at a keyboard has it."""

import os
import pty
import re
import signal
import sys
import termios
from contextlib import asynccontextmanager, suppress

import psutil
import trio
from support import eventually, spawned

#: Takes the terminal as the session's own, so that Ctrl-C works, and then becomes the command.
_LOGIN = """
import fcntl, os, signal, sys, termios
fcntl.ioctl(0, termios.TIOCSCTTY, 0)
signal.signal(signal.SIGINT, signal.SIG_DFL)
os.execv(sys.executable, [sys.executable, "-m", "lark_trio", *sys.argv[1:]])
"""


class Terminal:
    def __init__(self, process, stream):
        self.process, self._stream = process, stream
        self._bytes, self._read = b"", 0

    @property
    def shown(self):
        return self._bytes.decode(errors="replace").replace("\r\n", "\n")

    @property
    def is_editing(self):
        """Whether the command takes each key, where the terminal would gather a line."""
        return not termios.tcgetattr(self._stream.fileno())[3] & termios.ICANON

    async def edits(self):
        await eventually(lambda: self.is_editing)

    async def type(self, keys):
        await self._stream.send_all(keys.encode())

    async def expect(self, pattern):
        """The first match after the last one."""
        with trio.move_on_after(60):
            while not (found := re.compile(pattern).search(self.shown, self._read)):
                assert await self._receive(), f"it ended without {pattern!r}:\n{self.shown}"
            self._read = found.end()
            return found
        raise AssertionError(f"no {pattern!r} in:\n{self.shown}")

    async def status(self):
        with trio.fail_after(60):
            while await self._receive():
                pass
            return await self.process.wait()

    def family(self):
        parent = psutil.Process(self.process.pid)
        return [parent, *parent.children(recursive=True)]

    async def _receive(self):
        with suppress(trio.BrokenResourceError):  # as Linux tells that the other side has closed
            self._bytes += (data := await self._stream.receive_some())
            return data


@asynccontextmanager
async def at_terminal(*args, env=None):
    ours, theirs = pty.openpty()
    options = dict.fromkeys(["stdin", "stdout", "stderr"], theirs) | {"start_new_session": True}
    async with (
        trio.lowlevel.FdStream(ours) as stream,
        spawned(sys.executable, "-c", _LOGIN, *args, env=env, **options) as process,
    ):
        os.close(theirs)
        try:
            yield Terminal(process, stream)
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
