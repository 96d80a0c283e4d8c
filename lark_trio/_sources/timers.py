"""The source of timers' events. It plays the platform: it sends each one until it is acknowledged.

Replicas may all send the same one. They give it the same id, so their inbox stores it once.
"""

from __future__ import annotations

import hashlib
import logging
import math
from contextlib import suppress
from typing import NoReturn

import trio

from .._base.errors import InboxError
from .._base.source import Sink
from .._base.tasks import open_nursery
from .._base.values import Change, Values
from .._bot.routing.cron import Cron
from .._bot.routing.handling import Handlers
from .._wire.envelope import parse
from .._wire.timers import Setter, timer_payload

log = logging.getLogger("lark_trio.handlers")

PAGE = 200
#: After a refusal or a failure.
RETRY_PAUSE = 1.0
#: A timer that nothing here handles is put off for this long. Another replica may know it.
UNKNOWN_PAUSE = 10.0
MAX_REPORTED = 1024


class _Delivery:
    wants_result = False

    def __init__(self) -> None:
        self.arrived = trio.current_time()
        self.ok = False
        self.answered = trio.Event()

    def send(self, ok: bool, result: bytes) -> None:
        self.ok = ok
        self.answered.set()

    async def sent(self) -> None:
        await trio.lowlevel.checkpoint()


class Timers:
    def __init__(self, values: Values, handlers: Handlers, sink: Sink, poll: float) -> None:
        """It looks every `poll` seconds for what other processes have set, or a clock's jump."""
        self._values = values
        self._handlers = handlers
        self._sink = sink
        self._poll = poll
        self._token = trio.lowlevel.current_trio_token()
        self._nap = trio.CancelScope()
        self._one_pass = trio.Lock()
        #: By name: when each schedule is next worth a look.
        self._ticks: dict[str, float] = {}
        self._reported: set[str] = set()

    async def run(self) -> NoReturn:
        while True:
            self._nap = trio.CancelScope()
            await self.catch_up()
            self._wake_by(self._values.now() + self._poll)
            with self._nap:
                await trio.sleep_forever()

    def expect(self, due: float) -> None:
        """A timer has been set. From any thread."""
        with suppress(trio.RunFinishedError):
            self._token.run_sync_soon(self._wake_by, due)

    async def catch_up(self) -> None:
        """Send all that is due now."""
        async with self._one_pass:
            try:
                for name, cron in self._handlers.schedules().items():
                    if self._ticks.get(name, 0) <= self._values.now():
                        self._ticks[name] = await self._tick(name, cron)
                    self._wake_by(self._ticks[name])
                while await self._send_page():
                    pass
            except InboxError:  # the engine's own calls will log it
                self._wake_by(self._values.now() + RETRY_PAUSE)

    def _wake_by(self, due: float) -> None:
        deadline = trio.current_time() + max(0.001, due - self._values.now())
        self._nap.deadline = min(self._nap.deadline, deadline)

    async def _send_page(self) -> bool:
        """True if there may be more."""
        due, next_time = await self._values.due(PAGE)
        stuck = []

        async def settle(name: str, payload: bytes, delivery: _Delivery | None) -> None:
            with suppress(InboxError):
                if delivery is None:
                    later = self._values.now() + UNKNOWN_PAUSE
                    await self._values.write(Change(name, payload, due=later, only_if=payload))
                    return
                await delivery.answered.wait()
                if delivery.ok:
                    await self._values.swap(name, payload, None)  # unless it has been set anew
                    return
            stuck.append(name)

        async with open_nursery() as nursery:
            for name, payload in due:
                delivery = self._send(payload) if self._is_handled(payload) else None
                nursery.start_soon(settle, name, payload, delivery)
        self._wake_by(self._values.now() + RETRY_PAUSE if stuck else next_time)
        return len(due) == PAGE and not stuck

    async def _tick(self, name: str, cron: Cron) -> float:
        """The store holds when a schedule last ran. Returns when to look again."""
        where, now = f"schedule/{name}/{cron}", self._values.now()
        last = await self._values.get(where)
        tick = math.inf if last is None else cron.next_after(float(last))
        if last is not None and tick > now:
            return tick
        if tick <= now:
            digest = hashlib.sha256(f"{where}/{tick}".encode()).hexdigest()[:32]
            delivery = self._send(timer_payload(f"tick_{digest}", name, "", {}, tick, Setter()))
            await delivery.answered.wait()
            if not delivery.ok:
                return now + RETRY_PAUSE
        await self._values.swap(where, last, repr(now).encode())
        return now if last is None else cron.next_after(now)

    def _send(self, payload: bytes) -> _Delivery:
        self._sink(payload, delivery := _Delivery())
        return delivery

    def _is_handled(self, payload: bytes) -> bool:
        event = parse(payload)
        if event is None or self._handlers.takes(event.type):
            return True
        if event.type not in self._reported and len(self._reported) < MAX_REPORTED:
            self._reported.add(event.type)
            fix = self._handlers.advice(event.type)
            log.warning("nothing handles %r, so its timers wait: %s", event.type, fix)
        return False
