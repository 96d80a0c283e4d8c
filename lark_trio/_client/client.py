"""The client: settings, status, stop, and `serve` on Trio."""

from __future__ import annotations

import functools
import ssl
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from datetime import datetime, timedelta
from typing import Any, TypeVar

import trio

from .._base.env import read_credentials
from .._base.host import Host
from .._base.settings import AssertionProvider, Limits, SecretProvider, Settings, Timing
from .._base.stats import Stats
from .._base.status import Changes, State, Status, wait_for
from .._base.tasks import open_nursery
from .._bot.events.conversation import Conversation, by_key
from .._bot.routing.handlers import Handlers
from .._bot.routing.router import Registry
from .._bot.routing.routes import Scope
from .._bot.state.maps import StateMap
from .._bot.state.scheduling import Scheduler
from .._wire.timers import Setter
from .asgi import WebhookApp
from .health import HealthApp
from .parts import HasParts, Parts
from .serving import Lifespan

Self = TypeVar("Self", bound="BaseClient")


class BaseClient(Registry, HasParts):
    """All that the Trio client and the asyncio one share."""

    _host_class: type[Host] = Host

    def __init__(
        self,
        app_id: str,
        app_secret: str | SecretProvider | None = None,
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
        verification_token: str | None = None,
        encrypt_key: str | None = None,
        store_app: bool = False,
        token_key: str | None = None,
    ) -> None:
        """Making one checks the settings, and touches neither the network nor any loop.

        :param app_secret: The secret, or ``async def provider()``, which is asked again whenever
            the platform refuses its last answer.
        :param domain: ``"feishu"``, ``"lark"`` or a URL.
        :param inbox: ``"sqlite:///bot.db"``, ``"redis://host:6379/0"`` or ``"memory"``. By default
            it is a SQLite file in the user's state folder.
        :param proxy: An HTTP or SOCKS proxy's URL, for every request and the socket.
        :param trust_env: Whether ``HTTPS_PROXY``, ``NO_PROXY`` and the like count.
        :param headers: Added to every request and to the handshake.
        :param assertion: ``async def provider(audience)``, to log in with no secret.
        :param verification_token: From the console, for webhooks.
        :param encrypt_key: From the console, for webhooks.
        :param store_app: Whether the app comes from the store, and so serves many tenants.
        :param token_key: The key that users' tokens are encrypted with in the inbox.
        """
        super().__init__(root := Scope())
        settings = Settings(
            app_id=app_id,
            app_secret="" if app_secret is None or callable(app_secret) else app_secret,
            secret_provider=app_secret if callable(app_secret) else None,
            store_app=store_app,
            verification_token=verification_token or "",
            encrypt_key=encrypt_key or "",
            token_key=token_key or "",
            domain=domain,
            assertion=assertion,
            headers=headers or {},
            proxy=proxy,
            trust_env=trust_env,
            ssl_context=ssl_context,
            inbox=inbox,
            limits=Limits() if limits is None else limits,
            timing=Timing() if timing is None else timing,
        )
        self._parts = Parts(settings, self._host_class(), Handlers(root))
        #: The HTTP API.
        self.api = self._parts.api
        self._scheduler = Scheduler(self._parts.values, self._parts.host, Setter())
        #: What the bot remembers for the app as a whole.
        self.state = StateMap(self._parts.values, self._parts.host)

    @classmethod
    def from_env(cls: type[Self], **options: Any) -> Self:
        """A client for ``LARK_APP_ID``, ``LARK_APP_SECRET`` and ``LARK_DOMAIN``.

        They come from the environment, or else from ``.env`` in the working directory.
        """
        return cls(**{**read_credentials(), **options})

    def __repr__(self) -> str:
        domain = self._parts.settings.domain
        return f"<{type(self).__name__} {self.app_id!r} at {domain}, {self._parts.status.state}>"

    @property
    def app_id(self) -> str:
        """The app that this client logs in as."""
        return self._parts.settings.app_id

    @property
    def status(self) -> Status:
        """The state of the connection at this moment. Any thread may read it."""
        return self._parts.status.snapshot()

    @property
    def stats(self) -> Stats:
        """The counters at this moment. Any thread may read them."""
        return self._parts.counters.snapshot()

    def conversation(self, key: str) -> Conversation:
        """The one that has this `Conversation.key`. It makes no request."""
        return by_key(self.api, key)

    async def schedule(
        self,
        name: str,
        data: Any = None,
        *,
        after: float | timedelta | None = None,
        at: datetime | None = None,
        key: str | int | None = None,
    ) -> str:
        """Set a timer for the handler of ``on_timer(name)``, and return its key.

        :param data: JSON, for the timer to carry.
        :param after: The seconds from now. Give this or `at`.
        :param at: A time with a time zone. One in the past is due at once.
        :param key: It replaces any timer that has the same name and key.
        """
        return await self._scheduler.schedule(name, data, after, at, key)

    async def enqueue(self, name: str, data: Any = None, *, key: str | int | None = None) -> str:
        """Store a job for the handler of ``on_timer(name)``, and return its key once it is safe.

        Jobs start in the order in which they were stored. The client need not be serving.

        :param data: JSON, for the job to carry.
        :param key: It is dropped if a job with this name and key is pending, or has ended within
            `Timing.dedupe_window`.
        """
        return await self._scheduler.enqueue(name, data, key)

    async def unschedule(self, name: str, *, key: str | int) -> bool:
        """Cancel a timer. False if there is none, or it has fallen due and become an event."""
        return await self._scheduler.unschedule(name, key)

    def status_changes(self) -> AsyncIterator[Status]:
        """The status now, then each change of state. It keeps the last 32 for a slow reader."""
        return Changes(self._parts.status, self._parts.host)

    async def wait_for(self, state: State | str) -> Status:
        """Return as soon as the client is in `state`.

        If `serve` fails first, this raises its error. If it is stopped before a connection that
        this waits for, it raises `LarkError`.
        """
        return await wait_for(self._parts.status, self._parts.host, State(state))

    def stop(self) -> None:
        """Ask `serve` to finish gracefully, from any thread. It does not wait.

        Before the first `serve`, it makes that one return at once. Between two, it does nothing.
        """
        self._parts.stop()

    def asgi(self) -> WebhookApp:
        """An ASGI app that takes this client's events as webhooks, with no long connection.

        The client serves for the app's lifespan. Where the app is mounted and gets no lifespan
        events, use its ``lifespan``.
        """
        return WebhookApp(self)

    def health_asgi(self) -> HealthApp:
        """An ASGI app that serves this client's ``/livez``, ``/readyz`` and ``/metrics``."""
        return HealthApp(self)

    def _lifespans(self) -> list[Lifespan]:
        scopes = dict.fromkeys(self._scope.walk())  # a router may be included in two places
        return [functools.partial(hook, self) for scope in scopes for hook in scope.lifespans]


class Client(BaseClient):
    """A Feishu or Lark bot on Trio."""

    async def serve(
        self, *, link: bool = True, task_status: trio.TaskStatus[None] = trio.TASK_STATUS_IGNORED
    ) -> None:
        """Receive events until `stop`, cancellation or a fatal `LarkError`.

        Under ``nursery.start`` it reports once it is connected, stands by or has stopped. It
        survives lost links, unreadable frames and failing handlers. When it returns, nothing of it
        is left running.

        :param link: False opens no long connection, for a client that has only timers.
        """
        waiting = [task_status]

        def report() -> None:
            if waiting:
                waiting.pop().started()

        serving = self._parts.begin(self._lifespans(), link)
        try:
            await serving.serve(report)
        finally:
            self._parts.end()
        report()

    @asynccontextmanager
    async def running(self, *, wait: bool = True) -> AsyncIterator[Client]:
        """Serve in the background of the block, and stop gracefully after it.

        A fatal error cancels the block and is raised from it.

        :param wait: False enters the block at once, and not when it is connected or stands by.
        """
        self._parts.settings.require_credentials()
        started, serving = trio.Event(), self._parts.begin(self._lifespans())

        async def serve() -> None:
            await serving.serve(started.set)
            started.set()

        try:
            async with open_nursery() as nursery:
                nursery.start_soon(serve)
                if wait:
                    await started.wait()
                yield self
                serving.stop()
        finally:
            self._parts.end()
