"""``lark-trio listen``: a link with a printer behind it, and no engine."""

from __future__ import annotations

import argparse
import logging
import os
import signal
import sys
from collections import OrderedDict, deque
from collections.abc import AsyncIterator

import trio

from .._api.auth.secret import AppSecret
from .._base.host import Host
from .._base.json import as_object, load_object
from .._base.settings import Limits
from .._base.source import Reply
from .._base.stats import Counters
from .._base.status import LiveStatus
from .._base.tasks import open_nursery
from .._client.client import Client
from .._client.parts import parts_of
from .._sources.link.options import LinkOptions
from .._sources.link.reconnect import Link
from .._wire.envelope import Envelope, moment, parse
from .terminal import json_line

log = logging.getLogger("lark_trio")

_LEAVING = (
    "events are printed and refused, so that they come again for your bot. A click cannot come "
    "again: one that arrives here is lost to the bot"
)
_USING_UP = "events and clicks that are printed are used up: no bot gets them"


def _line(event: Envelope) -> bytes:
    whole = load_object(event.raw) or {}
    made = moment(as_object(whole.get("header")).get("create_time") or whole.get("ts"))
    record = {"type": event.type, "id": event.id, "created_at": made and made.isoformat()}
    return f"{json_line({**record, 'data': event.body})}\n".encode()


def _write(line: bytes) -> None:
    """Unbuffered, so that an event is out before its ack, and no lock is held at exit."""
    while line:
        line = line[os.write(sys.stdout.fileno(), line) :]


class _Printer:
    """Prints each event once, in order. With `ack`, it acks what is printed, and else nothing."""

    def __init__(self, limits: Limits, ack: bool) -> None:
        self._limits = limits
        self._ack = ack
        self._send, self._queue = trio.open_memory_channel[bytes](limits.queue_events)
        self._queued_bytes = 0
        #: With `ack`, the reply to each payload that is queued or being printed.
        self._owed: deque[Reply] = deque()
        self._printed: OrderedDict[str, None] = OrderedDict()

    def receive(self, payload: bytes, reply: Reply) -> None:
        try:
            if self._queued_bytes + len(payload) > self._limits.queue_bytes:
                raise trio.WouldBlock
            self._send.send_nowait(payload)
        except (trio.WouldBlock, trio.ClosedResourceError):
            reply.send(False, b"")
            return
        self._queued_bytes += len(payload)
        if self._ack:
            self._owed.append(reply)
        else:
            reply.send(False, b"")

    def close(self) -> None:
        """Take no more, and let `run` return when the rest is printed."""
        self._send.close()

    async def run(self) -> None:
        try:
            async for payload in self._queue:
                await self._print(payload)
                self._queued_bytes -= len(payload)
                if self._ack:
                    self._owed.popleft().send(True, b"")
        except BrokenPipeError:
            pass
        finally:
            self.close()
            while self._owed:
                self._owed.popleft().send(False, b"")

    async def _print(self, payload: bytes) -> None:
        if (event := parse(payload)) is None:
            log.warning("a payload of %d bytes is no event", len(payload))
        elif event.key not in self._printed:
            await trio.to_thread.run_sync(_write, _line(event), abandon_on_cancel=True)
            self._printed[event.key] = None
            if len(self._printed) > self._limits.dedupe_ids:
                self._printed.popitem(last=False)


async def _stop_on_signal(
    signals: AsyncIterator[int], printer: _Printer, printing: trio.CancelScope, grace: float
) -> None:
    await anext(signals)
    printer.close()
    printing.deadline = trio.current_time() + grace
    await anext(signals)
    printing.cancel()


async def _listen(ack: bool) -> None:
    settings, host = parts_of(Client.from_env(inbox="memory")).settings, Host()
    printer, printing = _Printer(settings.limits, ack), trio.CancelScope()
    secret, grace = AppSecret(settings, host), settings.timing.grace_period
    link = Link(settings, LinkOptions(), host, LiveStatus(), Counters(), printer.receive, secret)
    announced = False

    def announce() -> None:
        nonlocal announced
        if not announced:
            announced = True
            log.warning(_USING_UP if ack else _LEAVING)

    with trio.open_signal_receiver(signal.SIGINT, signal.SIGTERM) as signals:
        async with open_nursery() as nursery:
            nursery.start_soon(link.run, announce)
            nursery.start_soon(_stop_on_signal, signals, printer, printing, grace)
            try:
                with printing:
                    await printer.run()
            finally:
                link.close()  # which sends the last answers, cancelled or not
            nursery.cancel_scope.cancel()


def main(args: argparse.Namespace) -> int:
    trio.run(_listen, args.ack)
    return 0
