"""The only retry loop for the link."""

from __future__ import annotations

import logging
import random
from collections.abc import Callable

import trio

from ..._api.auth.secret import AppSecret
from ..._base.errors import GaveUpError, LarkError, NetworkError, TooManyConnectionsError
from ..._base.host import Host
from ..._base.settings import Settings
from ..._base.source import Reply, Sink
from ..._base.stats import Counters
from ..._base.status import LiveStatus, State
from ..._wire.timing import STABLE, Schedule
from .connection import Connection
from .discovery import discover
from .options import LinkOptions

log = logging.getLogger("lark_trio.link")


class Link:
    """Keeps one connection up, for one `serve`."""

    def __init__(
        self,
        settings: Settings,
        options: LinkOptions,
        host: Host,
        status: LiveStatus,
        counters: Counters,
        sink: Sink,
        secret: AppSecret,
    ) -> None:
        self._secret = secret
        self._settings = settings
        self._options = options
        self._host = host
        self._status = status
        self._counters = counters
        self._sink = sink
        self._dropped_a_card = False
        self._schedule = Schedule(settings.timing)
        # Shielded: a cancelled client still owes its last acks and the close frame.
        self._scope = trio.CancelScope(shield=True)
        self._backoff = trio.CancelScope()
        self._connection: Connection | None = None
        self._opened: float | None = None
        self._ever_connected = False
        self._halted = False

    def halt(self) -> None:
        """Make no further connection. An open one stays, for the acks still to come."""
        self._halted = True
        if self._connection is None:
            self._scope.cancel()

    def close(self) -> None:
        self.halt()
        if self._connection is not None:
            self._connection.end()

    def reconnect(self) -> None:
        """Replace the connection, or cut the wait for the next one short."""
        self._backoff.cancel()
        if self._connection is not None and not self._halted:
            self._connection.end()

    async def run(self, on_open: Callable[[], None]) -> None:
        """Until `close`, or until it raises an error that no retry can mend."""
        failures = 0  # in a row, with no stable link between them
        attempts = 0  # since the last link of any length
        with self._scope:
            while True:
                error = await self._connect_once(on_open)
                if self._halted:
                    return
                failures += 1
                if self._opened is not None:
                    attempts = 0
                    if trio.current_time() - self._opened >= STABLE or error is None:
                        failures = 0
                if error is not None:
                    self._raise_if_final(error, attempts)
                attempts += 1
                delay = self._schedule.retry_delay(failures, random.random())
                app = self._settings.app_id
                log.warning("%s: %s; retrying in %.1f s", app, error or "asked to reconnect", delay)
                self._status.change(State.WAITING, error)
                with trio.CancelScope() as self._backoff:
                    await trio.sleep(delay)

    def _deliver(self, payload: bytes, reply: Reply) -> None:
        if self._options.answer_card_frames or not reply.wants_result:
            self._sink(payload, reply)
        elif not self._dropped_a_card:
            self._dropped_a_card = True
            log.warning(
                "nothing handles 'type=card frames', and this is said once: pass "
                "answer_card_frames=True"
            )

    def _raise_if_final(self, error: LarkError, attempts: int) -> None:
        # Our own dead link may still count against the limit.
        ours = isinstance(error, TooManyConnectionsError) and self._ever_connected
        if not (ours or isinstance(error, NetworkError)) or not self._options.may_reconnect():
            raise error
        if attempts >= self._schedule.reconnect_count:
            raise GaveUpError(
                f"gave up after {attempts} reconnect attempts ({error}): restart when the network "
                "is back, or set Timing(reconnect_count=-1) to keep trying",
                code=error.code,
            ) from error

    async def _connect_once(self, on_open: Callable[[], None]) -> LarkError | None:
        settings = self._settings

        def opened() -> None:
            self._connection, self._opened = connection, trio.current_time()
            if self._halted:
                connection.end()
                return
            self._counters.reconnects += self._ever_connected
            self._ever_connected = True
            log.info("%s: connected to %s", settings.app_id, endpoint.authority)
            self._status.change(State.CONNECTED)
            on_open()

        self._opened = None
        if not self._halted:
            self._status.change(State.CONNECTING)
        try:
            endpoint, config = await discover(
                settings, self._options, self._host, settings.timing.connect_timeout, self._secret
            )
            self._schedule.update(config)
            connection = Connection(
                settings, self._options, endpoint, self._schedule, self._status, self._deliver
            )
            await connection.run(opened)
        except LarkError as error:
            # Its traceback would keep the dead connection's buffers alive in the status.
            return error.with_traceback(None)
        finally:
            self._connection = None
        return None
