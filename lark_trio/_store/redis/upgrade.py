"""Bringing an app's keys in Redis to today's format. Any number of replicas may do it at once."""

from __future__ import annotations

import logging
import re
import time

import trio

from ..._base.errors import InboxError
from ..._base.settings import MIB
from ..._wire.envelope import MESSAGE, parse
from ..._wire.timers import owned_name
from ..contract import UNROUTED
from .coding import moment
from .server import FORMAT, Connection, prefix

log = logging.getLogger("lark_trio.inbox")

PAGE = 200


def whereabouts(payload: bytes, by_tenant: bool) -> tuple[str, str, str]:
    """An event's chat, user and line, as far as one can tell without the bot's handlers."""
    if (event := parse(payload, by_tenant=by_tenant)) is None:
        return "", "", ""
    return event.scoped(event.chat_id), event.actor, UNROUTED if event.type == MESSAGE else ""


async def scan(connection: Connection, pattern: str) -> set[str]:
    found, cursor = set[str](), 0
    while True:
        cursor, keys = await connection.command(
            lambda client, at=cursor: client.scan(at, match=pattern, count=5000)  # type: ignore[misc]
        )
        found |= {key.decode() for key in keys}
        if not cursor:
            return found


async def upgrade(connection: Connection, lease: float) -> None:
    """Each step is atomic, and whoever comes next goes on from the last one."""
    found = (await connection.script("format", upgrades=True)).fields
    if found["format"] != str(FORMAT):
        outlast = _outlast_format_1 if found["format"] == "1" else _outlast_format_2
        await outlast(connection, lease)
        await connection.script("retire", upgrades=True)
        log.warning("upgrading the inbox %s to format %d", connection.server.name, FORMAT)
    elif not found["is_upgrading"]:
        return
    await _move_events(connection)
    await _rename_timers(connection)


async def _move_events(connection: Connection) -> None:
    moves: list[tuple[str, ...]] = []
    while True:
        answer = await connection.script(
            "move_events", moves=moves, count=PAGE, bytes=MIB, now=moment(time.time())
        )
        moves = []
        for stream, id, key, place in answer.fields["page"]:
            event = parse(payload := answer.blob(place))
            moves.append((stream, id, *whereabouts(payload, bool(event and event.key != key))))
        if not moves:
            return


async def _rename_timers(connection: Connection) -> None:
    renames: list[tuple[str, str]] = []
    cursor: str | None = "0"
    while cursor is not None:
        answer = await connection.script(
            "rename_timers", renames=renames, cursor=cursor, count=PAGE
        )
        names = [(name, owned_name(name, answer.blob(at))) for name, at in answer.fields["page"]]
        renames = [(old, new) for old, new in names if old != new]
        cursor = None if answer.fields["cursor"] == "0" else answer.fields["cursor"]
    await connection.script("rename_timers", renames=renames, cursor=None)


def _old_replica(connection: Connection) -> InboxError:
    return InboxError(
        f"a replica of {connection.server.app} on an older lark-trio is using "
        f"{connection.server.name}, which was left as it is: stop all of those, then start the "
        "new ones"
    )


async def _outlast_format_2(connection: Connection, lease: float) -> None:
    """A replica that was killed is heard no more. One that lives is heard again."""
    first = found = (await connection.script("format", upgrades=True)).fields
    while found["format"] == "2" and found["silence"] < lease * 1000:
        if found["heard"] != first["heard"]:
            raise _old_replica(connection)
        await trio.sleep(0.1)
        found = (await connection.script("format", upgrades=True)).fields


async def _outlast_format_1(connection: Connection, lease: float) -> None:
    """One that was killed has left a lease, which runs out. One that lives renews it."""
    server = connection.server
    pattern = re.sub(r"[*?\[\]\\]", r"\\\g<0>", prefix(server.app)) + "replica:*"
    expiries = dict.fromkeys(await scan(connection, pattern), 0)
    deadline = trio.current_time() + lease + 1
    while expiries:
        for key, before in list(expiries.items()):
            expiry = await connection.command(
                lambda client, key=key: client.eval(  # type: ignore[misc]
                    "return redis.call('PEXPIRETIME', KEYS[1])", keys=[key]
                )
            )
            if expiry < 0:
                del expiries[key]
            elif before not in (0, expiry) or trio.current_time() > deadline:
                raise _old_replica(connection)
            else:
                expiries[key] = expiry
        await trio.sleep(0.1)
