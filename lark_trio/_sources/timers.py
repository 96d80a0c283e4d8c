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
from .._base.values import Change
from .._bot.routing.cron import Cron
from .._bot.routing.handlers import Handlers
from .._store.values import StoredValues
from .._wire.envelope import TICK, Envelope, parse
from .._wire.timers import JOB, Setter, timer_payload

log = logging.getLogger("lark_trio.handlers")

PAGE = 200
#: After a refusal or a failure.
RETRY_PAUSE = 1.0
#: A timer that nothing here handles is left to other clients for a moment, and then put off.
#: A job would lose its place by that, so it is put off only if it keeps others off the page.
OTHERS_FIRST, UNKNOWN_PAUSE = 3.0, 10.0
#: Between looks for what a jump of the clock has made due.
LOOK_INTERVAL = 60.0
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
    def __init__(self, values: StoredValues, handlers: Handlers, sink: Sink) -> None:
        self._values = values
        self._handlers = handlers
        self._sink = sink
        self._token = trio.lowlevel.current_trio_token()
        self._nap = trio.CancelScope()
        self._ticking, self._sending = trio.Lock(), trio.Lock()
        #: By name: when each schedule is next worth a look.
        self._ticks: dict[str, float] = {}
        self._reported: set[str] = set()

    async def run(self) -> None:
        """Schedules have a task of their own, so that no flood of timers holds them up."""
        async with open_nursery() as nursery:
            nursery.start_soon(self._keep_ticking)
            while True:
                self._nap = trio.move_on_at(trio.current_time() + LOOK_INTERVAL)
                if not await self._send_due():
                    await trio.sleep(RETRY_PAUSE)
                    continue
                with self._nap:
                    await trio.sleep_forever()

    def expect(self, due: float) -> None:
        """A timer has been set. From any thread."""
        with suppress(trio.RunFinishedError):
            self._token.run_sync_soon(self._wake_by, due)

    async def catch_up(self) -> None:
        """Send all that is due now."""
        await self._tick_all()
        if not await self._send_due():
            self._wake_by(self._values.now())

    def _wake_by(self, due: float) -> None:
        self._nap.deadline = min(self._nap.deadline, self._values.clock.by_trio(due))

    async def _send_due(self) -> bool:
        """False if any is left that is due."""
        async with self._sending:
            try:
                while True:
                    due, next_time = await self._values.due(PAGE)
                    self._wake_by(next_time)
                    if not await self._send_page(due):
                        return False
                    if len(due) < PAGE:
                        return True
            except InboxError:  # the engine's own calls will log it
                return False

    async def _send_page(self, due: list[tuple[str, bytes]]) -> bool:
        settled = []

        async def settle(name: str, payload: bytes, delivery: _Delivery) -> None:
            await delivery.answered.wait()
            with suppress(InboxError):
                if delivery.ok:
                    await self._values.swap(name, payload, None)  # unless it has been set anew
                    settled.append(name)

        async def put_off(name: str, payload: bytes) -> None:
            with suppress(InboxError):
                later = self._values.now() + UNKNOWN_PAUSE
                await self._values.write(Change(name, payload, due=later, only_if=payload))
                settled.append(name)

        async with open_nursery() as nursery:
            for name, payload in due:
                event = parse(payload)
                if event is None or self._handlers.takes(event.type):
                    nursery.start_soon(settle, name, payload, self._send(payload))
                elif len(due) == PAGE or (self._is_unknown(event) and not name.startswith(JOB)):
                    nursery.start_soon(put_off, name, payload)
        return len(settled) == len(due)

    async def _keep_ticking(self) -> NoReturn:
        while True:
            await self._tick_all()
            with self._values.clock.move_on_at(min(self._ticks.values(), default=math.inf)):
                await trio.sleep(LOOK_INTERVAL)

    async def _tick_all(self) -> None:
        async with self._ticking:
            for name, cron in self._handlers.schedules().items():
                if self._ticks.get(name, 0) <= self._values.now():
                    try:
                        self._ticks[name] = await self._tick(name, cron)
                    except InboxError:
                        self._ticks[name] = self._values.now() + RETRY_PAUSE

    async def _tick(self, name: str, cron: Cron) -> float:
        """The store holds when a schedule last ran. Returns when to look again."""
        where, now = f"schedule/{name}/{cron}", self._values.now()
        last = await self._values.get(where)
        tick = math.inf if last is None else cron.next_after(float(last))
        if last is not None and tick > now:
            return tick
        if tick <= now:
            digest = hashlib.sha256(f"{where}/{tick}".encode()).hexdigest()[:32]
            delivery = self._send(timer_payload(TICK + digest, name, "", {}, tick, Setter()))
            await delivery.answered.wait()
            if not delivery.ok:
                return now + RETRY_PAUSE
        await self._values.swap(where, last, repr(now).encode())
        return now if last is None else cron.next_after(now)

    def _send(self, payload: bytes) -> _Delivery:
        self._sink(payload, delivery := _Delivery())
        return delivery

    def _is_unknown(self, timer: Envelope) -> bool:
        """Whether no other client has taken it either, in the time that that should take."""
        if self._values.now() - timer.body.get("due", 0) < OTHERS_FIRST:
            return False
        if timer.type not in self._reported and len(self._reported) < MAX_REPORTED:
            self._reported.add(timer.type)
            fix = self._handlers.advice(timer.type)
            log.warning("nothing handles %r, so its timers wait: %s", timer.type, fix)
        return True
