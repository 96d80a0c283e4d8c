"""``lark-trio listen``"""

from __future__ import annotations

import argparse
import math
import os
import sys

import trio

from .._base.settings import Limits, Timing
from .._base.tasks import open_nursery
from .._bot.events.event import Event
from .._client.client import Client
from .bots import stop_on_signal
from .terminal import json_line


def _write(line: bytes) -> None:
    """Unbuffered, so that an event is out before its ack, and no lock is held at exit."""
    while line:
        line = line[os.write(sys.stdout.fileno(), line) :]


async def _listen() -> None:
    client = Client.from_env(limits=Limits(concurrency=1), timing=Timing(handler_timeout=math.inf))

    @client.on("*")
    async def show(event: Event) -> None:
        created = event.created_at.isoformat() if event.created_at else None
        record = {"type": event.type, "id": event.id, "created_at": created, "data": event.data}
        try:
            await trio.to_thread.run_sync(
                _write, f"{json_line(record)}\n".encode(), abandon_on_cancel=True
            )
        except BrokenPipeError:
            # Cancelled, this event is answered 500 and comes again.
            nursery.cancel_scope.cancel()
            await trio.lowlevel.checkpoint()

    async with open_nursery() as nursery:
        await nursery.start(stop_on_signal, [client], nursery.cancel_scope)
        await client.serve()
        nursery.cancel_scope.cancel()


def main(args: argparse.Namespace) -> int:
    trio.run(_listen)
    return 0
