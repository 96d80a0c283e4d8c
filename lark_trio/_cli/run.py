"""``lark-trio run``"""

from __future__ import annotations

import argparse
from collections.abc import Sequence

from .._base.errors import ConfigError
from .._base.host import Host
from .._base.tasks import open_nursery
from .._client import sources
from .._client.client import BaseClient
from .._client.parts import parts_of
from .._store.location import parse_inbox
from .bots import load, run_with, serve_all, stop_for_supervisor, stop_on_signal


async def _run(clients: Sequence[BaseClient], args: argparse.Namespace, host: Host) -> int:
    status = 130
    async with open_nursery() as nursery:
        if args.supervisor is None:
            await nursery.start(stop_on_signal, clients, nursery.cancel_scope, host)
        else:
            await nursery.start(stop_for_supervisor, clients, args.supervisor, host)
        if args.health is not None:
            from .health import serve_health

            await nursery.start(serve_health, args.health, clients)
        if args.webhook is not None:
            from .webhook import serve_webhooks

            await nursery.start(serve_webhooks, args.webhook, clients)
        status = 0 if await serve_all(clients, host) else 1
        nursery.cancel_scope.cancel()
    return status


def main(args: argparse.Namespace) -> int:
    chosen = parse_inbox(args.inbox) if args.inbox else None
    clients = list(dict.fromkeys(map(load, args.targets)))
    seen = set()
    for client in clients:
        parts = parts_of(client)
        if chosen is not None:
            parts.use_inbox(chosen)
        if args.no_link:
            parts.source = sources.nothing
        if args.webhook is not None:
            sources.check_webhook(parts.settings)
            parts.source = sources.webhook
        if client.app_id and client.app_id in seen:
            raise ConfigError(
                f"two of these clients are the app {client.app_id}, and each would get only some "
                "of its events: put all of its handlers on one client"
            )
        seen.add(client.app_id)
    return run_with(clients, lambda host: _run(clients, args, host))
