"""``--reload``: the same command in a child process, which each save replaces.

A new process has no stale module, and whatever the bot's code does to it, the watcher goes on.
"""

from __future__ import annotations

import argparse
import functools
import os
import signal
import sys
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import aclosing
from pathlib import Path

import trio
import watchfiles

from .._base.errors import ConfigError
from .._base.tasks import open_nursery
from .bots import locate
from .chat_keyboard import terminal_restored
from .terminal import printable
from .web.address import Address

#: For a child to stop, after which it is killed.
PATIENCE = 10.0
_NOT_OURS = frozenset({"__pycache__", "node_modules", "site-packages"})


def _tell(news: str) -> None:
    print(printable(f"lark-trio: {news}"), file=sys.stderr, flush=True)


def _is_source(root: Path, path: Path) -> bool:
    """A Python file under `root`, and in no hidden directory or virtual environment."""
    if path.suffix != ".py" or not path.is_relative_to(root):
        return False
    below = path.relative_to(root)
    if any(part.startswith(".") or part in _NOT_OURS for part in below.parts):
        return False
    return not any((root / folder / "pyvenv.cfg").exists() for folder in below.parents[:-1])


async def _watch(
    folder: Path,
    matters: Callable[[Path], bool],
    recursive: bool,
    saves: trio.MemorySendChannel[str],
    task_status: trio.TaskStatus[None],
) -> None:
    """It has started once no save can be missed. A save not yet taken stands for later ones."""
    changes = watchfiles.awatch(
        folder,
        watch_filter=lambda _, path: matters(Path(path)),
        recursive=recursive,
        debounce=300,
        rust_timeout=200,  # its thread cannot be cancelled, so it must come back often
        yield_on_timeout=True,
        ignore_permission_denied=True,
    )
    async with aclosing(changes):
        try:
            await anext(changes)
        except OSError as error:
            raise ConfigError(
                f"cannot watch {folder} ({error}): if it is there but holds very many files, "
                "set WATCHFILES_FORCE_POLLING=1"
            ) from None
        task_status.started()
        async for changed in changes:
            if changed and not saves.statistics().current_buffer_used:
                saves.send_nowait(min(os.path.basename(path) for _, path in changed))


async def _run_child(command: Sequence[str], hurry: trio.Event, done: trio.CancelScope) -> None:
    """Until it ends or this is cancelled, which leaves no process. A clean end cancels `done`."""

    async def stop(child: trio.Process) -> None:
        child.terminate()
        with trio.move_on_after(PATIENCE):
            await hurry.wait()
        child.kill()

    with terminal_restored():
        ended = await trio.run_process(command, stdin=None, check=False, deliver_cancel=stop)
    if ended.returncode == 0:
        done.cancel()
    else:
        _tell("the bot has stopped. Save a file to start it again, or leave with Ctrl-C")


async def _stop_on_signal(
    signals: AsyncIterator[int], done: trio.CancelScope, hurry: trio.Event
) -> None:
    await anext(signals)
    done.cancel()
    await anext(signals)
    hurry.set()


async def _supervise(command: Sequence[str], roots: set[Path], env_file: Path) -> int:
    send, saves = trio.open_memory_channel[str](1)
    done, hurry = trio.CancelScope(), trio.Event()
    with trio.open_signal_receiver(signal.SIGINT, signal.SIGTERM) as signals:
        async with open_nursery() as nursery:
            nursery.start_soon(_stop_on_signal, signals, done, hurry)
            for root in roots:
                await nursery.start(_watch, root, functools.partial(_is_source, root), True, send)
            # By its directory, as an editor's save puts a new file in the place of a watched one.
            await nursery.start(_watch, env_file.parent, env_file.__eq__, False, send)
            with done:
                while True:
                    async with open_nursery() as one_run:
                        one_run.start_soon(_run_child, command, hurry, done)
                        _tell(f"{await saves.receive()} changed, so the bot starts again")
                        one_run.cancel_scope.cancel()
            nursery.cancel_scope.cancel()
    return 130 if hurry.is_set() else 0


def supervise(args: argparse.Namespace, argv: Sequence[str]) -> int:
    targets = args.targets if args.command == "run" else filter(None, [args.target, args.setup])
    if args.command == "chat" and args.web:
        Address.choose(args.port).hand_down()
    folders = {Path.cwd(), *(Path(locate(target)[0]) for target in targets)}
    found = {folder.resolve() for folder in folders if folder.is_dir()}
    # A directory that two watchers cover would make two reloads of one save.
    roots = {one for one in found if not any(_is_source(r, one / "any.py") for r in found - {one})}
    # Cached bytecode is told from its source by size and whole seconds, which two saves can share.
    command = [sys.executable, "-B", "-m", "lark_trio", args.command, "--supervised", *argv[1:]]
    return trio.run(_supervise, command, roots, Path(args.env_file or ".env").resolve())
