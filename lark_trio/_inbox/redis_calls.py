"""Calls to Redis, each with a deadline and on a connection that nobody else is using."""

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
from coredis.exceptions import NoScriptError
from coredis.retry import NoRetryPolicy

from .._base.errors import InboxError, describe, quoted
from .._base.json import Object, dump
from .._base.tasks import lone, open_nursery

FORMAT = 2
OLDEST_REDIS = "7.0"
CALL_WAIT = 5.0

_PARTS = ("base", "replicas", "desks", "lines", "events", "exchange", "values")

Command = Callable[[Any], Awaitable[Any]]


def prefix(app: str) -> str:
    return f"lark-trio:{{{app}}}:"


def _read_script() -> str:
    folder = resources.files(__package__)
    files = [*(folder / "lua" / f"{part}.lua" for part in _PARTS), folder / "redis.lua"]
    return "\n".join(file.read_text("utf-8") for file in files)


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
        self.connections: list[_Connection] = []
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
        return InboxError(
            f"the inbox {self.name} failed ({quoted(reason, [self._password])}): "
            "check the server and the URL"
        )

    def too_old(self) -> InboxError:
        return InboxError(
            f"the server at {self.name} is too old: use Redis {OLDEST_REDIS} or later, or Valkey"
        )


class _Connection:
    def __init__(self, server: Server) -> None:
        self._server = server
        self._client: tuple[Any, trio.CancelScope] | None = None
        server.connections.append(self)

    async def client(self) -> Any:
        if self._client is not None:
            return self._client[0]
        make = functools.partial(
            coredis.Redis.from_url,
            self._server.url,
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
        self._server.nursery.start_soon(hold)
        await ready.wait()
        if errors:
            raise errors[0]
        return client

    def close(self) -> None:
        if self._client is not None:
            self._client[1].cancel()
            self._client = None


class Calls:
    """One kind of caller's share of the server: `size` connections, each made when first needed."""

    def __init__(self, server: Server, size: int) -> None:
        self.server = server
        self._idle = [_Connection(server) for _ in range(size)]
        self._free = trio.Semaphore(size)
        self._name = uuid.uuid4().hex
        #: Calls whose answer was not waited for. The network may still deliver them.
        self._given_up = 0

    async def command(self, command: Command) -> Any:
        try:
            with trio.fail_after(CALL_WAIT):
                async with self._free:
                    return await self._on_idle_connection(command)
        except Exception as error:  # coredis lets errors of sockets and of anyio through
            await trio.lowlevel.checkpoint_if_cancelled()  # which coredis may have made an error
            raise self.server.failure(error) from None

    async def script(self, op: str, *blobs: bytes, **request: Any) -> tuple[Object, list[bytes]]:
        """One operation of the script. In its answer, an empty list reads as an empty dict."""
        server = self.server
        keys = [f"{prefix(server.app)}format"]
        request |= {"op": op, "me": server.me, "caller": self._name}

        async def evaluate(client: Any) -> Any:
            args = [dump(request | {"given_up": self._given_up}), *blobs]
            try:
                return await client.evalsha(server.digest, keys=keys, args=args)
            except NoScriptError:
                return await client.eval(server.script, keys=keys, args=args)

        while True:
            encoded, *payloads = await self.command(evaluate)
            answer: Object = msgspec.json.decode(encoded.decode(errors="replace"))
            if "refused" not in answer:
                return answer, payloads
            if answer["refused"] != "late":  # that is, overtaken on another connection
                raise self._refusal(answer)

    async def _on_idle_connection(self, command: Command) -> Any:
        connection = self._idle.pop()
        try:
            return await command(await connection.client())
        except BaseException as error:
            self._given_up += 1
            # If the server has gone, so have the other connections.
            for each in (connection, *(self._idle if isinstance(error, Exception) else ())):
                each.close()
            raise
        finally:
            self._idle.append(connection)

    def _refusal(self, answer: Object) -> InboxError:
        server = self.server
        if answer["refused"] == "old":
            return server.too_old()
        if answer["refused"] == "full":
            return InboxError(f"the inbox {server.name} is out of space: raise its maxmemory")
        return InboxError(
            f"{server.name} holds format {quoted(answer['format'])} for {server.app}, and this "
            f"lark-trio knows {FORMAT}: upgrade lark-trio"
        )
