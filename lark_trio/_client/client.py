"""The client: settings, status, stop, and `serve` on Trio."""

from __future__ import annotations

import functools
import ssl
import threading
from collections.abc import AsyncIterator, Mapping
from contextvars import ContextVar
from typing import Any, TypeVar

import trio

from .._api.client import Api
from .._api.transport import Transport
from .._base.env import read_credentials
from .._base.errors import ConfigError
from .._base.host import Host
from .._base.settings import (
    AssertionProvider,
    Limits,
    Settings,
    Timing,
    parse_credential,
    parse_domain,
    parse_headers,
)
from .._base.stats import Stats
from .._base.status import Changes, State, Status
from .._bot.event import Context
from .._bot.router import Registry, check_async
from .._inbox.urls import parse_inbox
from .._net.proxy import parse_proxy
from .serving import Parts, Run

Self = TypeVar("Self", bound="BaseClient")

#: True while a command imports a bot's module, which must not connect by itself.
being_loaded = ContextVar("lark_trio being_loaded", default=False)


class BaseClient(Registry):
    """All that the Trio client and the asyncio one share."""

    _host_class: type[Host] = Host

    def __init__(
        self,
        app_id: str,
        app_secret: str | None = None,
        *,
        domain: str = "feishu",
        inbox: str | None = None,
        limits: Limits | None = None,
        timing: Timing | None = None,
        proxy: str | None = None,
        trust_env: bool = True,
        ssl_context: ssl.SSLContext | None = None,
        headers: Mapping[str, str] | None = None,
        assertion: AssertionProvider | None = None,
    ) -> None:
        """Check the settings, and touch neither the network nor any loop.

        :param domain: ``"feishu"``, ``"lark"`` or a URL.
        :param inbox: ``"sqlite:///bot.db"`` or ``"redis://host:6379/0"``; memory by default.
        :param proxy: An HTTP or SOCKS proxy's URL, for every request and the socket.
        :param trust_env: Whether ``HTTPS_PROXY``, ``NO_PROXY`` and the like count.
        :param headers: Added to every request and to the handshake.
        :param assertion: ``async def provider(audience)``, to log in with no secret.
        """
        super().__init__()
        for name, value, kind in (
            ("limits", limits, Limits),
            ("timing", timing, Timing),
            ("proxy", proxy, str),
            ("ssl_context", ssl_context, ssl.SSLContext),
        ):
            if value is not None and not isinstance(value, kind):
                raise ConfigError(f"{name} must be a {kind.__name__}, not {type(value).__name__}")
        if proxy:
            parse_proxy(proxy)
        if assertion is not None:
            check_async(assertion, "audience")
        settings = Settings(
            app_id=parse_credential("app_id", app_id),
            app_secret=parse_credential("app_secret", app_secret),
            domain=parse_domain(domain),
            assertion=assertion,
            headers=parse_headers(headers),
            handshake_headers=parse_headers(headers),
            proxy=proxy,
            trust_env=trust_env,
            ssl_context=ssl_context,
            inbox=None if inbox in (None, "") else parse_inbox(inbox),
            limits=limits or Limits(),
            timing=timing or Timing(),
        )
        self._host = self._host_class()
        transport = Transport(settings, self._host)
        #: The HTTP API.
        self.api = Api(transport, self._host)
        self._parts = Parts(settings, Context(self._host, self.api), transport)
        self._lock = threading.RLock()  # re-entrant, as a signal handler may call `stop`
        self._run: Run | None = None
        self._has_served = False
        self._stopped_early = False

    @classmethod
    def from_env(cls: type[Self], **options: Any) -> Self:
        """A client for ``LARK_APP_ID``, ``LARK_APP_SECRET`` and ``LARK_DOMAIN``.

        They come from the environment, or else from ``.env`` in the working directory.
        """
        return cls(**{**read_credentials(), **options})

    def __repr__(self) -> str:
        domain = self._parts.settings.domain
        return f"<{type(self).__name__} {self.app_id!r} at {domain}, {self._parts.board.state}>"

    @property
    def app_id(self) -> str:
        return self._parts.settings.app_id

    @property
    def status(self) -> Status:
        return self._parts.board.snapshot()

    @property
    def stats(self) -> Stats:
        return self._parts.counters.snapshot()

    def status_changes(self) -> AsyncIterator[Status]:
        """The status now, then each change of state. It keeps the last 32 for a slow reader."""
        return Changes(self._parts.board, self._host)

    async def wait_for(self, state: State | str) -> Status:
        """Return as soon as the client is in `state`."""
        wanted, changes = State(state), self.status_changes()
        while (status := await anext(changes)).state is not wanted:
            pass
        return status

    def stop(self) -> None:
        """Ask `serve` to finish gracefully, from any thread. It does not wait.

        Before the first `serve`, it makes that one return at once. Between two, it does nothing.
        """
        with self._lock:
            self._stopped_early = not self._has_served
            if self._run is not None:
                self._run.stop()

    def _begin(self) -> Run:
        if being_loaded.get():
            raise ConfigError(
                'the module serves as it is imported: put that under `if __name__ == "__main__":`'
            )
        lifespans = [functools.partial(hook, self) for hook in self._lifespans]
        run = Run(self._parts, self._router, lifespans)
        with self._lock:
            if self._run is not None:
                raise RuntimeError("this client is already serving: make another Client")
            self._run = run
            if self._stopped_early and not self._has_served:
                run.stop()
            self._has_served = True
        return run

    def _end(self) -> None:
        self._run = None


class Client(BaseClient):
    """A Feishu or Lark bot on Trio."""

    async def serve(self, *, task_status: trio.TaskStatus[None] = trio.TASK_STATUS_IGNORED) -> None:
        """Receive events until `stop`, cancellation or a fatal `LarkError`.

        Under ``nursery.start`` it reports once connected, or stopped. It survives lost links,
        unreadable frames and failing handlers. When it returns, nothing of it is left running.
        """
        waiting = [task_status]

        def report() -> None:
            if waiting:
                waiting.pop().started()

        run = self._begin()
        try:
            await run.serve(report)
        finally:
            self._end()
        report()
