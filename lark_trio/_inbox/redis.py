"""The Redis or Valkey store. The logic is in ``redis.lua``; ``docs/inbox.rst`` has the format."""

from __future__ import annotations

import functools
import uuid
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress
from importlib import resources
from typing import Any
from urllib.parse import parse_qs, unquote, urlsplit

import coredis
import trio
from coredis.retry import NoRetryPolicy

from .._base.errors import InboxError, describe, quoted
from .._base.settings import Timing
from .._base.tasks import lone, open_nursery
from .store import Addition, Record, Update

FORMAT = 1
CALL_WAIT = 5.0
#: Events taken over in one call, which blocks the server while it runs.
CLAIM_BATCH = 2000

_Command = Callable[[Any], Awaitable[Any]]


def _record(app: str, row: list[bytes]) -> Record:
    key, kind, payload, failures, starts, error, changed = row
    return Record(
        app,
        key.decode(),
        kind.decode(),
        payload,
        int(failures),
        int(starts),
        error.decode(),
        float(changed),
    )


def _checking_the_host(url: str) -> str:
    """coredis takes a trusted certificate for any name, unless the URL says otherwise."""
    parts = urlsplit(url)
    options = parse_qs(parts.query)
    opted_out = "ssl_check_hostname" in options or options.get("ssl_cert_reqs") == ["none"]
    if parts.scheme != "rediss" or opted_out:
        return url
    return parts._replace(query=f"{parts.query}&ssl_check_hostname=true").geturl()


def _reason(error: Exception) -> str:
    cause = lone(error)
    if isinstance(cause, trio.TooSlowError):
        return f"no answer in {CALL_WAIT:g} s"
    # A failed connect says why, such as a wrong certificate, only in its cause.
    return describe(cause) + (f"; {describe(lone(cause.__cause__))}" if cause.__cause__ else "")


class RedisStore:
    _nursery: trio.Nursery

    def __init__(self, url: str, timing: Timing) -> None:
        parts = urlsplit(url)
        self.name = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"
        self._url = _checking_the_host(url)
        self._password = unquote(parts.password or "")
        self._timing = timing
        self._app = ""
        self._replica = uuid.uuid4().hex
        self._script = ""
        self._client: tuple[Any, trio.CancelScope] | None = None
        self._thread = trio.CapacityLimiter(1)  # not shared with handlers' threads
        self._no_takeover_until = -float("inf")
        self._out_of_touch = False

    @asynccontextmanager
    async def serving(self, app: str) -> AsyncIterator[None]:
        self._app = app
        async with self._opened():
            await self._check_format(app)
            try:
                yield
            finally:  # so that the others need not wait for the lease to run out
                with trio.move_on_after(1, shield=True), suppress(InboxError):
                    await self._eval(app, "leave")

    def inspecting(self) -> AbstractAsyncContextManager[None]:
        return self._opened()

    async def write(
        self, updates: list[Update], additions: list[Addition]
    ) -> tuple[list[bool], list[bool]]:
        flat = [field for row in (*updates, *additions) for field in row]
        verdicts = [bool(v) for v in await self._eval(self._app, "write", len(updates), *flat)]
        return verdicts[: len(updates)], verdicts[len(updates) :]

    async def claim(self, room: int, own_too: bool) -> list[Record]:
        # An outage lets every lease run out. The living get one lease's time to renew theirs.
        if self._out_of_touch or trio.current_time() < self._no_takeover_until:
            room = 0
        rows = await self._eval(self._app, "claim", min(room, CLAIM_BATCH), int(own_too))
        rows.sort(key=lambda row: [int(part) for part in row[0].split(b"-")])
        return [_record(self._app, row) for _, row in rows]

    async def dead(self) -> list[Record]:
        apps, cursor = set(), 0
        while True:
            cursor, keys = await self._call(
                lambda client, at=cursor: client.scan(at, match="lark-trio:{*}:dead", count=5000)  # type: ignore[misc]
            )
            apps |= {key.decode()[len("lark-trio:{") : -len("}:dead")] for key in keys}
            if not cursor:
                break
        records: list[Record] = []
        for app in sorted(apps):
            await self._check_format(app)
            start = 0
            while rows := await self._eval(app, "dead", start, start + 199):
                records += [_record(app, row) for row in rows]
                start += len(rows)
        return records

    async def revive(self, record: Record) -> None:
        await self._eval(record.app, "revive", record.key)

    async def purge(self, record: Record) -> None:
        await self._eval(record.app, "purge", record.key)

    @asynccontextmanager
    async def _opened(self) -> AsyncIterator[None]:
        script = resources.files(__package__).joinpath("redis.lua")
        self._script = await trio.to_thread.run_sync(
            script.read_text, "utf-8", limiter=self._thread
        )
        async with open_nursery() as self._nursery:
            try:
                yield
            finally:
                self._disconnect()

    async def _check_format(self, app: str) -> None:
        found = await self._eval(app, "format", FORMAT)
        if found != b"%d" % FORMAT:
            raise InboxError(
                f"{self.name} holds format {quoted(found.decode(errors='replace'))} for {app}, "
                f"and this lark-trio knows {FORMAT}: upgrade lark-trio"
            )

    async def _eval(self, app: str, operation: str, *args: object) -> Any:
        times = [max(1, int(t * 1000)) for t in (self._timing.lease, self._timing.dedupe_window)]
        return await self._call(
            lambda client: client.eval(
                self._script,
                keys=[f"lark-trio:{{{app}}}:events"],
                args=[operation, self._replica, *times, *args],
            )
        )

    async def _call(self, command: _Command) -> Any:
        try:
            with trio.fail_after(CALL_WAIT):
                if self._client is None:
                    await self._connect()
                assert self._client is not None
                result = await command(self._client[0])
        except BaseException as error:  # coredis lets errors of sockets and of anyio through
            self._disconnect()  # also when cancelled, as the answer may still be on its way
            await trio.lowlevel.checkpoint_if_cancelled()  # which coredis may have made an error
            if not isinstance(error, Exception):
                raise
            self._out_of_touch = True
            raise InboxError(
                f"the inbox {self.name} failed ({quoted(_reason(error), [self._password])}): "
                "check the server and the URL"
            ) from None
        if self._out_of_touch:
            self._out_of_touch = False
            self._no_takeover_until = trio.current_time() + self._timing.lease
        return result

    async def _connect(self) -> None:
        make = functools.partial(
            coredis.Redis.from_url, self._url, decode_components=True, retry_policy=NoRetryPolicy()
        )
        client = await trio.to_thread.run_sync(make, limiter=self._thread)  # it reads certificates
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
        self._nursery.start_soon(hold)
        await ready.wait()
        if errors:
            raise errors[0]

    def _disconnect(self) -> None:
        if self._client is not None:
            self._client[1].cancel()
            self._client = None
