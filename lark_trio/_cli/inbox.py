"""``lark-trio inbox``"""

from __future__ import annotations

import argparse
import os
from collections.abc import Iterable, Sequence
from operator import attrgetter

import trio

from .._base.env import DOMAIN, ID
from .._base.errors import ConfigError, InboxError
from .._base.json import Object, as_object, load_object
from .._base.settings import Limits, Timing, parse_domain
from .._store.contract import EventState
from .._store.location import (
    LOCAL_FILE,
    MEMORY,
    VARIABLE,
    file_of,
    locate,
    parse_inbox,
    state_folder,
    store_for,
)
from .._store.operating import Operations, Search, StoredEvent
from .._store.sqlite.backup import back_up
from . import inbox_facts as facts
from .terminal import json_line, printable

_NO_TRACE = (
    "either the platform has not delivered any, or the bot refused it, which its log says, or it "
    "was finished longer ago than Timing.dedupe_window"
)
_NO_REDIS_BACKUP = (
    "a Redis inbox is backed up by its server: use `redis-cli -u URL --rdb FILE`, or your "
    "provider's snapshots, and keep LARK_TOKEN_KEY if the bot acts as users"
)


class _Command:
    """Each public method is the action of that name."""

    def __init__(self, store: Operations, args: argparse.Namespace) -> None:
        self._store = store
        self._args = args
        self._app: str = args.app or ""

    async def trace(self) -> None:
        keys, user = self._args.keys, self._args.user
        if bool(keys) == bool(user):
            raise ConfigError("`inbox trace` takes either a message's or an event's id, or --user")
        events: list[StoredEvent] = []
        for key in keys or [""]:
            if not (found := await self._events(key=key, user=user)):
                wanted = f"with the id {key!r}" if key else f"of the user with the open id {user!r}"
                raise InboxError(f"the inbox has no event {wanted}: {_NO_TRACE}")
            events += found[-self._args.limit :]
        is_any_pending = any(event.state == "pending" for event in events)
        pending = await self._events("pending") if is_any_pending else []
        for number, event in enumerate(events):
            about = facts.of_event(event) | {"ahead": facts.ahead_of(event, pending)}
            lines = (f"{label:<9} {_in_one_line(words)}" for label, words in facts.told(about))
            self._say(about, "\n" * bool(number) + "\n".join(lines))

    async def pending(self) -> None:
        rows = map(facts.of_event, await self._events("pending"))
        self._table(rows, "key", "app", "type", "came", "chat", "user", "failures", "error")

    async def waits(self) -> None:
        rows = (
            {name: getattr(event, name) for name in ("key", "app", "chat", "user", "handler")}
            | wait
            for event in await self._events("waiting")
            for wait in facts.waits_of(event)
        )
        self._table(rows, "key", "app", "handler", "for", "by", "until", "question")

    async def timers(self) -> None:
        timers = sorted(await self._store.values(self._app, "timer/"), key=attrgetter("due"))
        self._table(map(facts.of_timer, timers), "name", "key", "app", "chat", "user", "due")

    async def state(self) -> None:
        rows = map(facts.of_state, sorted(await self._store.values(self._app, "state/")))
        wanted = (row for row in rows if row["key"].startswith(self._args.prefix))
        self._table(wanted, "key", "app", "map", "chat", "user", "bytes", "expires")

    async def list(self) -> None:
        rows = map(facts.of_event, await self._chosen("dead"))
        self._table(rows, "key", "app", "type", "changed", "error")

    async def show(self) -> None:
        for event in await self._chosen("dead"):
            payload = _without_token(await self._store.payload(event))
            more = {"died": facts.when(event.changed), "payload": payload}
            print(json_line(facts.of_event(event) | more))

    async def retry(self) -> None:
        dead = await self._chosen("dead")
        self._count([event for event in dead if await self._store.revive(event)], "queued again")

    async def purge(self) -> None:
        dead = await self._chosen("dead")
        self._count([event for event in dead if await self._store.purge(event)], "purged")

    async def cancel(self) -> None:
        waiting = await self._chosen("waiting")
        cancelled = [event for event in waiting if await self._store.cancel(event)]
        self._count(cancelled, "cancelled, and set aside as dead")

    async def _events(
        self, state: EventState | None = None, key: str = "", user: str = ""
    ) -> Sequence[StoredEvent]:
        """Oldest first."""
        search = Search(self._app, state, key, user)
        return sorted(await self._store.events(search), key=attrgetter("came", "seq"))

    async def _chosen(self, state: EventState) -> Sequence[StoredEvent]:
        args, lister = self._args, "list" if state == "dead" else "waits"
        if args.action != "list" and bool(args.keys) == args.all:
            raise ConfigError(f"`inbox {args.action}` takes either keys or --all")
        chosen: list[StoredEvent] = []
        for key in dict.fromkeys(args.keys):
            if not (found := await self._events(state, key)):
                raise InboxError(
                    f"no {state} event has the key {key!r}: see `lark-trio inbox {lister}`"
                )
            if len(found) > 1:
                raise ConfigError(
                    f"several apps or tenants have a {state} event with that key: choose one with "
                    f"--app, and give the key as `lark-trio inbox {lister}` prints it"
                )
            chosen += found
        return chosen or await self._events(state)

    def _table(self, rows: Iterable[Object], *columns: str) -> None:
        for row in rows:
            if self._args.user in ("", row["user"], *row.get("by", ())):
                self._say(row, "\t".join(_in_one_line(row[name])[:200] or "-" for name in columns))

    def _count(self, events: Sequence[StoredEvent], what: str) -> None:
        self._say({"keys": [event.key for event in events]}, f"{len(events)} event(s) {what}")

    def _say(self, about: Object, text: str) -> None:
        print(json_line(about) if self._args.json else printable(text))


def _in_one_line(value: object) -> str:
    text = ",".join(value) if isinstance(value, list) else "" if value is None else str(value)
    return " ".join(text.split())


def _without_token(payload: bytes) -> Object | None:
    """An event from the long connection can hold the verification token."""
    whole = load_object(payload)
    for holder in (whole or {}, as_object((whole or {}).get("header"))):
        if holder.get("token"):
            holder["token"] = ""
    return whole


def _find(args: argparse.Namespace) -> str:
    """As the bot does. If nothing names its app, there may yet be only one inbox."""
    named, app = args.inbox and parse_inbox(args.inbox), args.app or os.environ.get(ID, "").strip()
    if named or os.environ.get(VARIABLE, "").strip() or os.environ.get(ID, "").strip() == app != "":
        return locate(named, app, parse_domain(os.environ.get(DOMAIN) or "feishu"))
    if os.path.exists(LOCAL_FILE):
        return f"sqlite:///{LOCAL_FILE}"
    files = sorted(state_folder().glob(f"{app}-*.db" if app else "*.db"))
    if len(files) != 1:
        found = ", ".join(file.name for file in files) or "none"
        raise ConfigError(
            f"cannot tell which inbox you mean ({state_folder()} has {found}): name it with "
            f"--inbox, or its app with --app or {ID}"
        )
    return f"sqlite:///{files[0]}"


def _back_up(url: str, args: argparse.Namespace) -> None:
    if not (inbox := file_of(url)):
        raise ConfigError(_NO_REDIS_BACKUP)
    target = os.path.expanduser(args.file)
    key = f"{target}-key" if back_up(inbox, target) else None
    text = f"copied {inbox} to {target}"
    if key:
        text += f"\nand its key to {key}, which opens users' tokens: store that apart"
    print(json_line({"inbox": inbox, "file": target, "key": key}) if args.json else printable(text))


async def _operate(url: str, args: argparse.Namespace) -> None:
    async with store_for(url, Timing(), Limits()).operated() as store:
        await getattr(_Command(store, args), args.action)()


def main(args: argparse.Namespace) -> int:
    if (url := _find(args)) == MEMORY:
        raise ConfigError("only its own bot can see a memory inbox: name a SQLite or Redis one")
    _back_up(url, args) if args.action == "backup" else trio.run(_operate, url, args)
    return 0
