"""``lark-trio chat``: a bot on the embedded platform, and a terminal or a browser to play users."""

from __future__ import annotations

import argparse
import importlib
import inspect
import os
import sys
from collections.abc import Callable
from contextlib import suppress

from .._base.errors import ConfigError
from .._base.host import Host
from .._base.tasks import open_nursery
from .._client.client import BaseClient
from ..testing import Platform
from ..testing._stage import Stage
from .bots import load, locate, run_with, stand_in_for_credentials, stop_for_supervisor
from .chat_bot import Bot
from .chat_terminal import converse

Setup = Callable[[Platform], object]


def _load_setup(path: str) -> Setup:
    if not (path.endswith(".py") and os.path.isfile(path)):
        raise ConfigError(f"--setup takes a Python file, such as fakes.py, and {path!r} is none")
    folder, module, _ = locate(path)
    sys.path.insert(0, folder)
    setup: Setup | None = getattr(importlib.import_module(module), "setup", None)
    if not callable(setup) or inspect.iscoroutinefunction(setup):
        raise ConfigError(f"{path} needs a plain function: `def setup(platform):`")
    return setup


def _cast(stage: Stage, setup: Setup | None) -> None:
    """There are always two people at least."""
    stage.join("You")
    if setup is not None:
        setup(stage)
        stage.admit_users()
    if len(stage.people) == 1:
        stage.join("Ann")


async def _chat(
    client: BaseClient, setup: Setup | None, args: argparse.Namespace, host: Host
) -> int:
    stage = Stage(host)
    async with stage, open_nursery() as nursery:
        if args.supervisor is not None:
            await nursery.start(stop_for_supervisor, [client], args.supervisor, host)
        bot = Bot(client, stage, host)
        _cast(stage, setup)
        if args.web:
            from .web.server import serve_page

            await nursery.start(serve_page, stage, bot, args)
        else:
            nursery.start_soon(converse, stage, bot, args.group)
        fine = await bot.serve()
        nursery.cancel_scope.cancel()
    return 0 if fine else 1


def main(args: argparse.Namespace) -> int:
    if args.port and not args.web:
        raise ConfigError("--port is the page's: add --web")
    stand_in_for_credentials()
    with suppress(KeyboardInterrupt):
        client = load(args.target)
        setup = None if args.setup is None else _load_setup(args.setup)
        return run_with([client], lambda host: _chat(client, setup, args, host))
    return 0
