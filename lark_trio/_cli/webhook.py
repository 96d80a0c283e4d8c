"""``lark-trio run --webhook``"""

from __future__ import annotations

import ipaddress
import logging
import re
import unicodedata
from collections.abc import Sequence

import trio

from .._base.errors import ConfigError
from .._client.client import BaseClient
from .._sources.webhook.server import Server

log = logging.getLogger("lark_trio")

_ADDRESS = re.compile(r"(?:http://)?(?:(\[[^\]]+\]|[\w.-]*):)?([0-9]{1,5})/?", re.IGNORECASE)


def parse_address(typed: str) -> tuple[str, int]:
    """With no host it is the loopback, as for ``--health``."""
    found = _ADDRESS.fullmatch(unicodedata.normalize("NFKC", typed).strip())
    if not found or int(found[2]) > 65535:
        raise ConfigError(
            "--webhook takes the HOST:PORT to listen on, with no https:// and no path, such as "
            f"0.0.0.0:8000 or [::1]:8000, not {typed!r}"
        )
    return (found[1] or "127.0.0.1").strip("[]"), int(found[2])


async def serve_webhooks(
    address: str, clients: Sequence[BaseClient], task_status: trio.TaskStatus[None]
) -> None:
    """Each bot is at ``/`` and its app id. A lone one is at ``/`` too."""
    host, port = parse_address(address)
    try:
        listeners = await trio.open_tcp_listeners(port, host=host)
    except (OSError, UnicodeError) as error:
        raise ConfigError(f"cannot listen on {address} ({error}): change --webhook") from None
    apps = {f"/{client.app_id}": client.asgi() for client in clients}
    if len(clients) == 1:
        apps[""] = apps[f"/{clients[0].app_id}"]
    host, port = listeners[0].socket.getsockname()[:2]
    base = f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
    for client in clients:
        log.info("%s: webhooks at %s/%s", client.app_id, base, "" if "" in apps else client.app_id)
    if ipaddress.ip_address(host).is_loopback:
        log.info("only this machine can reach that: for others, use --webhook 0.0.0.0:%d", port)
    task_status.started()
    await Server(apps).serve(listeners)
