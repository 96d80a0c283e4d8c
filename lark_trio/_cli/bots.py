"""Finding the clients that an argument names, and serving them until a signal."""

from __future__ import annotations

import importlib
import logging
import os
import signal
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import trio

from .._base.errors import ConfigError, LarkError
from .._base.tasks import open_nursery
from .._client.client import BaseClient, Client
from .._client.parts import being_loaded

log = logging.getLogger("lark_trio")


def load(target: str) -> BaseClient:
    """The client in ``module:name``. A file's path works too, and a lone client needs no name."""
    place, _, name = target.strip().rpartition(":")
    if not place or not name.isidentifier():
        place, name = target.strip(), ""
    folder = os.getcwd()
    if place.endswith(".py") or os.sep in place:
        folder, place = os.path.split(os.path.abspath(place.removesuffix(".py")))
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
    clients = {key: value for key, value in vars(module).items() if isinstance(value, BaseClient)}
    if name in clients or (not name and len(clients) == 1):
        return clients[name or next(iter(clients))]
    choices = " or ".join(f"{place}:{key}" for key in clients)
    raise ConfigError(
        f"{target} is not a lark_trio.Client or an aio.Client: "
        + (f"write {choices}" if clients else f"make one at the top level of {place}")
    )


async def stop_on_signal(
    clients: Sequence[BaseClient],
    scope: trio.CancelScope,
    task_status: trio.TaskStatus[None] = trio.TASK_STATUS_IGNORED,
) -> None:
    """The first SIGTERM or Ctrl-C stops gracefully. The second skips the grace."""
    with trio.open_signal_receiver(signal.SIGINT, signal.SIGTERM) as signals:
        task_status.started()
        await anext(signals)
        log.info("stopping; a second signal skips the grace period")
        for client in clients:
            client.stop()
        await anext(signals)
        scope.cancel()


async def serve_all(clients: Sequence[BaseClient]) -> bool:
    """Serve until all have ended. One's failure is logged, and makes the result false."""
    failed = []

    async def serve(client: Any) -> None:
        try:
            await client.serve()
        except Exception as error:
            failed.append(client)
            unexpected = not isinstance(error, LarkError)
            log.error("%s has stopped: %s", client.app_id or "a bot", error, exc_info=unexpected)

    async with open_nursery() as nursery:
        for client in clients:
            if isinstance(client, Client):
                nursery.start_soon(serve, client)
        if others := [client for client in clients if not isinstance(client, Client)]:
            await _on_asyncio(serve, others)
    return not failed


async def _on_asyncio(serve: Callable[[Any], Any], clients: list[BaseClient]) -> None:
    """All on one loop in one thread, so that they can share what belongs to a loop."""
    import asyncio

    started: list[asyncio.Future[Any]] = []

    async def main() -> None:
        started.append(asyncio.gather(*map(serve, clients)))
        await asyncio.wait(started)

    async def run() -> None:
        with trio.CancelScope(shield=True):
            await trio.to_thread.run_sync(asyncio.run, main())
        nursery.cancel_scope.cancel()

    async with open_nursery() as nursery:
        nursery.start_soon(run)
        try:
            await trio.sleep_forever()
        finally:
            for client in clients:
                client.stop()
            for serving in started:
                with suppress(RuntimeError):  # its loop has ended already
                    serving.get_loop().call_soon_threadsafe(serving.cancel)
