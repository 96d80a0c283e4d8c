"""Replicas on one Redis, with each kind of line and with none."""

import asyncio
import os
import secrets
import shutil
import socket
import subprocess
import tempfile
import time
from contextlib import AsyncExitStack, contextmanager, suppress

import psutil

from .gateway import event, frames
from .subject import HERE, start

TOOLS = HERE.parent / ".tools/redis"
PLACES = [os.environ["PATH"], TOOLS / "bin", TOOLS / "usr/bin"]
REDIS = shutil.which("redis-server", path=os.pathsep.join(map(str, PLACES)))


@contextmanager
def _redis(folder):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    command = [REDIS, "--port", str(port), "--bind", "127.0.0.1", "--dir", folder]
    libraries = os.pathsep.join(map(str, (TOOLS / "usr/lib").glob("*-linux-*")))
    with subprocess.Popen(
        [*command, "--appendonly", "yes", "--save", ""],
        stdout=subprocess.DEVNULL,
        env={**os.environ, "LD_LIBRARY_PATH": libraries},
    ) as server:
        try:
            for _ in range(500):
                with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
                    break
                time.sleep(0.01)
            yield f"redis://127.0.0.1:{port}", psutil.Process(server.pid)
        finally:
            server.kill()


async def _burst(links, subjects, count, before):
    """The worst case: a chat's messages reach the replicas in turn, and so do a user's, each of
    which is in another chat than the last."""
    senders = (b"ou_%032d" % (n % 99) for n in range(count))
    messages = [frames(event(chats=101).replace(b"ou_" + b"a" * 32, who))[0] for who in senders]
    began = time.monotonic()
    await asyncio.gather(
        *(link.send(share := messages[n :: len(links)], len(share)) for n, link in enumerate(links))
    )
    while (total := sum([await subject.next_count() for subject in subjects])) < before + count:
        if time.monotonic() > began + 120:
            break
    if total != before + count or any(link.acks[500] for link in links):
        raise RuntimeError(f"{total - before} of {count} were handled, or some were refused")
    return time.monotonic() - began


async def replicas(gateway, kind, scale):
    count, figures = max(200, int(5000 * scale)), {}
    for size in (1, 2, 4):
        async with AsyncExitStack() as stack:
            folder = stack.enter_context(tempfile.TemporaryDirectory(dir="."))
            url, server = stack.enter_context(_redis(folder))
            settings = {"app_id": f"cli_{secrets.token_hex(8)}", "inbox": url}
            subjects = [
                await stack.enter_async_context(start(kind, gateway, program="replica", **settings))
                for _ in range(size)
            ]
            links = [await gateway.link(settings["app_id"]) for _ in subjects]
            await _burst(links, subjects, 200, before=0)
            cpu = sum(subject.cpu() for subject in subjects), sum(server.cpu_times()[:2])
            figures[f"events a second, {size}"] = count / await _burst(links, subjects, count, 200)
            own = sum(subject.cpu() for subject in subjects) - cpu[0]
            figures[f"replicas' CPU, {size}"] = own / count * 1e6
            figures[f"Redis's CPU, {size}"] = (sum(server.cpu_times()[:2]) - cpu[1]) / count * 1e6
    return figures
