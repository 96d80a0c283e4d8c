"""Finding the clients that an argument names, and serving them until a signal."""

from __future__ import annotations

import importlib
import logging
import os
import signal
import sys
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from typing import Any, TypeVar

import trio

from .._base.env import VARIABLES
from .._base.errors import ConfigError, LarkError
from .._base.host import Host
from .._base.tasks import open_nursery
from .._bot.routing.router import Registry
from .._client.client import BaseClient, Client
from .._client.parts import being_loaded, parts_of

T = TypeVar("T")

log = logging.getLogger("lark_trio")

#: The grace period under ``--reload``, where somebody is waiting for the next version.
RELOAD_GRACE = 2.0


def locate(target: str) -> tuple[str, str, str]:
    """The directory, the module and the name, which may be empty, in ``module:name`` or a path."""
    place, _, name = target.strip().rpartition(":")
    if not place or not name.isidentifier():
        place, name = target.strip(), ""
    folder = os.getcwd()
    if place.endswith(".py") or os.sep in place:
        folder, place = os.path.split(os.path.abspath(place.removesuffix(".py")))
    return folder, place, name


def load(target: str) -> BaseClient:
    """The client in ``module:name``. A file's path works too, and a lone client needs no name."""
    return _load(target, BaseClient, "a lark_trio.Client or an aio.Client")


def load_handlers(target: str) -> Registry:
    """A client or a router, for a command that needs no credentials."""
    stand_in_for_credentials()
    return _load(target, Registry, "a lark_trio.Client, an aio.Client or a Router")


def stand_in_for_credentials() -> None:
    """For a module that reads them as it is imported."""
    for name in (VARIABLES["app_id"], VARIABLES["app_secret"]):
        os.environ.setdefault(name, "unused")


def _load(target: str, kind: type[T], wanted: str) -> T:
    folder, place, name = locate(target)
    if folder not in sys.path:
        sys.path.insert(0, folder)
    loading = being_loaded.set(True)
    try:
        if not place or place.startswith("."):
            raise ModuleNotFoundError(name=place)
        module = importlib.import_module(place)
    except ModuleNotFoundError as error:
        if not f"{place}.".startswith(f"{error.name}."):
            raise  # the bot's own import, which deserves its traceback
        raise ConfigError(f"no module {place!r} in {folder}: write module:client") from None
    finally:
        being_loaded.reset(loading)
    found = {key: value for key, value in vars(module).items() if isinstance(value, kind)}
    unnamed = [key for key, value in found.items() if isinstance(value, BaseClient)] or list(found)
    if name in found or (not name and len(unnamed) == 1):
        return found[name or unnamed[0]]
    choices = " or ".join(f"{place}:{key}" for key in found)
    raise ConfigError(
        f"{target} is not {wanted}: "
        + (f"write {choices}" if found else f"make one at the top level of {place}")
    )


def run_with(clients: Sequence[BaseClient], main: Callable[[Host], Awaitable[T]]) -> T:
    """Run Trio code that serves `clients`. Its `Host` leads to the main thread.

    Signal handlers, and some libraries, work only there. If there is an ``aio`` client, that
    thread runs the one asyncio loop that they all share, and Trio gets another.
    """
    if all(isinstance(client, Client) for client in clients):
        return trio.run(main, Host())
    import asyncio

    from .._bridge.host import AsyncioHost

    host = AsyncioHost()
    return asyncio.run(host.engine(main, host))


@asynccontextmanager
async def _stop_signals(host: Host) -> AsyncIterator[trio.MemoryReceiveChannel[None]]:
    """Like `trio.open_signal_receiver`, for a Trio that may not be on the main thread."""
    send, receive = trio.open_memory_channel[None](2)
    token = trio.lowlevel.current_trio_token()

    def deliver() -> None:
        with suppress(trio.WouldBlock):
            send.send_nowait(None)

    def on_signal(*_: object) -> None:
        with suppress(trio.RunFinishedError):
            token.run_sync_soon(deliver)

    async def swap(handlers: Mapping[int, Any]) -> dict[int, Any]:
        return {number: signal.signal(number, handler) for number, handler in handlers.items()}

    before = await host.call(swap, {signal.SIGINT: on_signal, signal.SIGTERM: on_signal})
    try:
        yield receive
    finally:
        with trio.CancelScope(shield=True):
            await host.call(swap, before)


async def stop_on_signal(
    clients: Sequence[BaseClient],
    scope: trio.CancelScope,
    host: Host | None = None,
    task_status: trio.TaskStatus[None] = trio.TASK_STATUS_IGNORED,
) -> None:
    """The first SIGTERM or Ctrl-C stops gracefully. The second skips the grace."""
    async with _stop_signals(host or Host()) as signals:
        task_status.started()
        await signals.receive()
        log.info("stopping; a second signal skips the grace period")
        for client in clients:
            client.stop()
        await signals.receive()
        scope.cancel()


async def stop_for_supervisor(
    clients: Sequence[BaseClient], parent: int, host: Host, task_status: trio.TaskStatus[None]
) -> None:
    """Under ``--reload``: stop at a signal, or when the `parent` process has been killed.

    A second signal means nothing here, as Ctrl-C comes from the terminal and from the parent too.
    """
    async with _stop_signals(host) as signals:
        task_status.started()
        while os.getppid() == parent:  # no portable call waits for a parent's end
            with trio.move_on_after(1):
                await signals.receive()
                break
        for client in clients:
            parts_of(client).stop(grace=RELOAD_GRACE)
        await trio.sleep_forever()


async def serve_all(clients: Sequence[BaseClient], host: Host) -> bool:
    """Serve until all have ended. One's failure is logged, and makes the result false."""
    failed = []

    async def serve(client: Any) -> None:
        try:
            await (client.serve() if isinstance(client, Client) else host.call(client.serve))
        except Exception as error:
            failed.append(client)
            unexpected = not isinstance(error, LarkError)
            log.error("%s has stopped: %s", client.app_id or "a bot", error, exc_info=unexpected)

    async with open_nursery() as nursery:
        for client in clients:
            nursery.start_soon(serve, client)
    return not failed
