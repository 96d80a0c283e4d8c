"""The engine's side of webhooks: believe a request or refuse it, and hand on its payload."""

from __future__ import annotations

import functools
import logging
from collections.abc import Awaitable, Callable

import trio

from ..._base.errors import InboxError
from ..._base.json import dump
from ..._base.settings import Settings
from ..._base.source import Sink
from ..._base.stats import Counters
from ..._base.status import LiveStatus, State
from ..._base.tasks import Uninterrupted, open_nursery
from ..._wire.webhook import Challenge, Refused, Verified, verify
from .complaints import Complaints
from .exchange import FAILED, FORBIDDEN, SEND_WAIT, UNAVAILABLE, Answer, Exchange
from .replays import Replays

log = logging.getLogger("lark_trio.webhook")

#: For the store to say whether a callback is a replay.
STORE_WAIT = 1.0
#: Larger bodies are checked in a thread, one at a time, so that they hold up no usual one.
SMALL_BODY = 64 * 1024


class Webhook:
    """Takes a server's requests, for one `serve`."""

    def __init__(
        self,
        settings: Settings,
        check_login: Callable[[], Awaitable[None]],
        replays: Replays,
        status: LiveStatus,
        counters: Counters,
        sink: Sink,
    ) -> None:
        self._settings = settings
        self._check_login = check_login
        self._replays = replays
        self._status = status
        self._counters = counters
        self._sink = sink
        self._complaints = Complaints(settings.app_id)
        self._token = trio.lowlevel.current_trio_token()
        self._checking = trio.CapacityLimiter(1)
        self._starting = trio.CancelScope()
        self._closed = trio.Event()
        #: Not None while it takes requests.
        self._tasks: Uninterrupted | None = None

    def halt(self) -> None:
        """Once open it stays so, as the engine decides what a stopping client still takes."""
        self._starting.cancel()

    def close(self) -> None:
        self.halt()
        self._closed.set()

    def reconnect(self) -> None:
        """There is no connection to replace."""

    async def run(self, on_open: Callable[[], None]) -> None:
        """Until `close`. It raises a `LoginError` if the platform refuses the app at the start."""
        with self._starting:
            await self._check_login()
        if self._starting.cancel_called:
            return
        async with open_nursery() as nursery:
            self._tasks = Uninterrupted(nursery)
            try:
                log.info("%s: taking webhooks", self._settings.app_id)
                self._status.change(State.CONNECTED)
                on_open()
                await self._closed.wait()
            finally:
                self._tasks = None

    def submit(self, exchange: Exchange) -> None:
        """From any thread. The exchange is rung without fail."""
        exchange.token = self._token
        try:
            self._token.run_sync_soon(self._start, exchange)
        except trio.RunFinishedError:
            exchange.respond(UNAVAILABLE)

    def _start(self, exchange: Exchange) -> None:
        if self._tasks is None:
            exchange.respond(UNAVAILABLE)
        else:
            exchange.arrived = trio.current_time() - exchange.reading_time
            self._tasks.start_soon(self._see_through, exchange)

    async def _see_through(self, exchange: Exchange) -> None:
        """A cancelled client still owes its last answers, so this lasts until one has left."""
        try:
            await self._take(exchange)
            await exchange.written.wait()
        finally:
            with trio.move_on_after(SEND_WAIT, shield=True):
                await exchange.written.wait()

    async def _take(self, exchange: Exchange) -> None:
        answer = FAILED
        try:
            request = await self._verify(exchange)
            if isinstance(request, Challenge):
                answer = Answer(200, dump({"challenge": request.text}).encode())
            else:
                with trio.fail_after(STORE_WAIT):
                    await self._replays.check(request)
                await trio.lowlevel.checkpoint_if_cancelled()  # an ended engine answers nothing
                exchange.body, exchange.wants_result = b"", request.is_callback
                return self._sink(request.payload, exchange)
        except Refused as refused:
            self._counters.count("unknown", "forbidden")
            self._complaints.add(str(refused))
            answer = FORBIDDEN
        except (InboxError, trio.TooSlowError):
            self._counters.count("unknown", "refused")
            self._complaints.add("it could not be checked in time: the inbox fails, or we are busy")
        except BaseException:
            exchange.respond(FAILED)
            raise
        exchange.respond(answer)

    async def _verify(self, exchange: Exchange) -> Challenge | Verified:
        settings = self._settings
        check = functools.partial(
            verify,
            exchange.headers,
            exchange.body,
            app_id=settings.app_id,
            token=settings.verification_token,
            key=settings.encrypt_key,
        )
        if len(exchange.body) <= SMALL_BODY:
            return check()
        with trio.fail_at(exchange.arrived + settings.timing.ack_deadline):
            return await trio.to_thread.run_sync(check, limiter=self._checking)
