"""Bringing an app's keys in Redis to today's format. Any number of replicas may do it at once."""

from __future__ import annotations

import logging
import re

import trio

from .._base.errors import InboxError
from .._wire.envelope import MESSAGE, parse
from .redis_calls import Calls, prefix
from .store import UNSORTED

log = logging.getLogger("lark_trio.inbox")

PAGE = 200


def chat_and_line(payload: bytes, by_tenant: bool = False) -> tuple[str, str]:
    """For an event that is put in the store by somebody who does not know the bot's handlers."""
    event = parse(payload, by_tenant=by_tenant)
    return (event.scoped(event.chat_id), UNSORTED) if event and event.type == MESSAGE else ("", "")


async def scan(calls: Calls, pattern: str) -> set[str]:
    found, cursor = set[str](), 0
    while True:
        cursor, keys = await calls.command(
            lambda client, at=cursor: client.scan(at, match=pattern, count=5000)  # type: ignore[misc]
        )
        found |= {key.decode() for key in keys}
        if not cursor:
            return found


async def upgrade(calls: Calls, lease: float) -> None:
    """Each step is atomic, and whoever comes next goes on from the last one."""
    answer, _ = await calls.script("format", takes_format_1=True)
    if answer["format"] == "1":
        await _outlast_old_replicas(calls, lease)
        await calls.script("retire_format_1", takes_format_1=True)
        log.warning("upgrading the inbox %s to format 2", calls.server.name)
    moves: list[tuple[str, str, str]] = []
    while True:
        answer, payloads = await calls.script("move_format_1", moves=moves, count=PAGE)
        if not payloads:
            return
        moves = [(id, *chat_and_line(p)) for id, p in zip(answer["ids"], payloads, strict=True)]


async def _outlast_old_replicas(calls: Calls, lease: float) -> None:
    """One that was killed has left a lease, which runs out. One that lives renews it."""
    server = calls.server
    pattern = re.sub(r"[*?\[\]\\]", r"\\\g<0>", prefix(server.app)) + "replica:*"
    expiries = dict.fromkeys(await scan(calls, pattern), 0)
    deadline = trio.current_time() + lease + 1
    while expiries:
        for key, before in list(expiries.items()):
            expiry = await calls.command(
                lambda client, key=key: client.eval(  # type: ignore[misc]
                    "return redis.call('PEXPIRETIME', KEYS[1])", keys=[key]
                )
            )
            if expiry < 0:
                del expiries[key]
            elif before not in (0, expiry) or trio.current_time() > deadline:
                raise InboxError(
                    f"a replica of {server.app} on an older lark-trio is using {server.name}, "
                    "which was left as it is: stop all of those, then start the new ones"
                )
            else:
                expiries[key] = expiry
        await trio.sleep(0.1)
