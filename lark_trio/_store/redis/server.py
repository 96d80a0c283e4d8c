"""Connections to Redis. Each call on one has a deadline."""

from __future__ import annotations

import functools
import hashlib
import uuid
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from importlib import resources
from typing import Any
from urllib.parse import parse_qs, unquote, urlsplit

import coredis
import msgspec
import trio
from coredis.exceptions import NoScriptError, RedisClusterError
from coredis.retry import NoRetryPolicy

from ..._base.errors import InboxError, StoreTrouble, describe, quoted
from ..._base.json import Object, dump
from ..._base.tasks import lone, open_nursery
from .coding import Answer

FORMAT = 3
OLDEST_REDIS = "7.0"
CALL_WAIT = 5.0

_PARTS = "base replicas partitions lines waits events values commit operating upgrade main"

Command = Callable[[Any], Awaitable[Any]]


def prefix(app: str) -> str:
    return f"lark-trio:{{{app}}}:"


def _read_script() -> str:
    folder = resources.files(__package__) / "lua"
    return "\n".join((folder / f"{part}.lua").read_text("utf-8") for part in _PARTS.split())


def _checking_the_host(url: str) -> str:
    """coredis takes a trusted certificate for any name, unless the URL says otherwise."""
    parts = urlsplit(url)
    options = parse_qs(parts.query)
    opted_out = "ssl_check_hostname" in options or options.get("ssl_cert_reqs") == ["none"]
    if parts.scheme != "rediss" or opted_out:
        return url
    return parts._replace(query=f"{parts.query}&ssl_check_hostname=true").geturl()


class Server:
    """It reads the script as it is made, so that must be in a thread."""

    nursery: trio.Nursery

    def __init__(self, url: str) -> None:
        parts = urlsplit(url)
        self.name = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"
        self.url = _checking_the_host(url)
        self.script = _read_script()
        self.digest = hashlib.sha1(self.script.encode(), usedforsecurity=False).hexdigest()
        #: The app, and this replica's name.
        self.app = ""
        self.me = uuid.uuid4().hex
        self.connections: list[Connection] = []
        self._password = unquote(parts.password or "")

    @asynccontextmanager
    async def opened(self, app: str) -> AsyncIterator[None]:
        self.app = app
        async with open_nursery() as self.nursery:
            try:
                yield
            finally:
                for connection in self.connections:
                    connection.close()

    def failure(self, error: Exception) -> InboxError:
        cause = lone(error)
        if isinstance(cause, trio.TooSlowError):
            reason = f"no answer in {CALL_WAIT:g} s"
        else:  # a failed connect says why, such as a wrong certificate, only in its cause
            reason = "; ".join(describe(lone(e)) for e in (cause, cause.__cause__) if e)
        if "unknown command" in reason.lower() and "hello" in reason.lower():
            return self.too_old()
        if isinstance(cause, RedisClusterError) or "cluster mode" in reason:
            return self.is_a_cluster()
        return StoreTrouble(
            f"the inbox {self.name} failed ({quoted(reason, [self._password])}): "
            "check the server and the URL"
        )

    def is_a_cluster(self) -> InboxError:
        return InboxError(
            f"the server at {self.name} is part of a Redis Cluster, which cannot be an inbox: use "
            "a single server, or a primary with replicas"
        )

    def too_old(self) -> InboxError:
        return InboxError(
            f"the server at {self.name} is too old: use Redis {OLDEST_REDIS} or later, or Valkey"
        )


class Connection:
    """For one task at a time. It connects when first used, and again after a failure."""

    def __init__(self, server: Server) -> None:
        self.server = server
        self._client: tuple[Any, trio.CancelScope] | None = None
        #: Calls whose answer was not waited for. The network may still deliver them.
        self._given_up = 0
        server.connections.append(self)

    async def command(self, command: Command) -> Any:
        try:
            with trio.fail_after(CALL_WAIT):
                return await command(await self._connected())
        except BaseException as error:
            self._given_up += 1
            self.close()
            if not isinstance(error, Exception):
                raise
            await trio.lowlevel.checkpoint_if_cancelled()  # which coredis may have made an error
            raise self.server.failure(error) from None  # coredis lets those of anyio through

    async def script(self, op: str, *blobs: bytes, **request: Any) -> Answer:
        """One operation of the script."""
        server = self.server
        request |= {"op": op, "me": server.me, "given_up": self._given_up}
        keys, args = [f"{prefix(server.app)}format"], [dump(request), *blobs]

        async def evaluate(client: Any) -> Any:
            try:
                return await client.evalsha(server.digest, keys=keys, args=args)
            except NoScriptError:
                return await client.eval(server.script, keys=keys, args=args)

        encoded, *rest = await self.command(evaluate)
        fields: Object = msgspec.json.decode(encoded.decode(errors="replace"))
        if "refused" in fields:
            raise self._refusal(fields)
        return Answer(fields, rest)

    def close(self) -> None:
        if self._client is not None:
            self._client[1].cancel()
            self._client = None

    async def _connected(self) -> Any:
        if self._client is not None:
            return self._client[0]
        make = functools.partial(
            coredis.Redis.from_url,
            self.server.url,
            decode_components=True,
            retry_policy=NoRetryPolicy(),
        )
        # It reads certificates, and must not queue behind handlers' threads for that.
        client = await trio.to_thread.run_sync(make, limiter=trio.CapacityLimiter(1))
        # Shielded, as the last writes of a cancelled client still need it.
        scope, ready, errors = trio.CancelScope(shield=True), trio.Event(), list[Exception]()

        async def hold() -> None:
            """coredis has tasks of its own, which must not be able to cancel ours."""
            try:
                with scope:
                    async with client:
                        ready.set()
                        await trio.sleep_forever()
            except Exception as error:
                errors.append(error)
                ready.set()

        self._client = client, scope
        self.server.nursery.start_soon(hold)
        await ready.wait()
        if errors:
            raise errors[0]
        return client

    def _refusal(self, answer: Object) -> InboxError:
        server = self.server
        if answer["refused"] == "old":
            return server.too_old()
        if answer["refused"] == "cluster":
            return server.is_a_cluster()
        return InboxError(
            f"{server.name} holds format {quoted(answer['format'])} for {server.app}, and this "
            f"lark-trio knows {FORMAT}: upgrade lark-trio"
        )
