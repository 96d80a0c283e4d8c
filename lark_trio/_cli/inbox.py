"""``lark-trio inbox``"""

from __future__ import annotations

import argparse
import os
from datetime import datetime, timezone

import trio

from .._base.env import DOMAIN, ID
from .._base.errors import ConfigError, InboxError
from .._base.json import Object, as_object, load_object
from .._base.settings import Limits, Timing, parse_domain
from .._store.contract import Dead
from .._store.location import (
    LOCAL_FILE,
    MEMORY,
    VARIABLE,
    locate,
    parse_inbox,
    state_folder,
    store_for,
)
from .terminal import json_line, printable


def _when(record: Dead) -> str:
    return datetime.fromtimestamp(record.changed, timezone.utc).isoformat(timespec="seconds")


def _payload(record: Dead) -> Object | None:
    """Less the verification token, which an event from the long connection can hold."""
    whole = load_object(record.payload)
    for holder in (whole or {}, as_object((whole or {}).get("header"))):
        if holder.get("token"):
            holder["token"] = ""
    return whole


def _choose(dead: list[Dead], args: argparse.Namespace) -> list[Dead]:
    dead = [record for record in dead if args.app in (None, record.app)]
    if not args.keys:
        return dead
    if unknown := set(args.keys) - {record.key for record in dead}:
        raise InboxError(f"no dead event has the key {min(unknown)!r}: see `lark-trio inbox list`")
    chosen = [record for record in dead if record.key in args.keys]
    if len(chosen) > len(set(args.keys)):
        raise ConfigError("several apps have a dead event with that key: choose one with --app")
    return chosen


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


async def _inbox(args: argparse.Namespace) -> None:
    url = _find(args)
    if url == MEMORY:
        raise ConfigError("a memory inbox keeps no dead events: name a SQLite or Redis one")
    if args.action != "list" and bool(args.keys) == args.all:
        raise ConfigError(f"`inbox {args.action}` takes either keys or --all")
    store = store_for(url, Timing(), Limits())
    async with store.opened(""):
        records = _choose(await store.dead(), args)
        for record in records:
            if args.action == "list":
                row = (record.key, record.app, record.type, _when(record), record.error[:200])
                print(printable("\t".join(" ".join(field.split()) for field in row)))
            elif args.action == "show":
                shown = {name: getattr(record, name) for name in ("key", "app", "type", "failures")}
                shown |= {"died": _when(record), "error": record.error}
                print(json_line(shown | {"payload": _payload(record)}))
            else:
                await (store.revive if args.action == "retry" else store.purge)(record)
    if args.action in ("retry", "purge"):
        print(f"{len(records)} event(s) {'queued again' if args.action == 'retry' else 'purged'}")


def main(args: argparse.Namespace) -> int:
    trio.run(_inbox, args)
    return 0
