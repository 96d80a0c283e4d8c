import asyncio
import functools
import inspect
import json
import os
import socket
import subprocess
import sys
import time
from contextlib import asynccontextmanager, suppress
from pathlib import Path

import anyio
import pytest
import trio

from lark_trio._wire import frames
from lark_trio.testing import Platform

TESTS = Path(__file__).parent
ROOT = TESTS.parent
MESSAGE = "im.message.receive_v1"
CLICK = "card.action.trigger"
CLI = (sys.executable, "-m", "lark_trio")

every_inbox = pytest.mark.parametrize("inbox", ["memory", "sqlite", "redis"], indirect=True)
both_sources = pytest.mark.usefixtures("source")
link_only = pytest.mark.parametrize("source", ["link"], indirect=True)
durable_inboxes = pytest.mark.parametrize("inbox", ["sqlite", "redis"], indirect=True)


def needs(found, what):
    if not found:
        if os.environ.get("CI"):
            pytest.fail(f"{what} is missing, and CI never skips")
        pytest.skip(f"{what} is missing: `make tools` gets it where it can")
    return found


def on_asyncio(test):
    """Run an async test on asyncio, where pytest-trio would run it on Trio."""

    def run(*args, **kwargs):
        return asyncio.run(test(*args, **kwargs))

    return functools.update_wrapper(run, test, updated=())


def on_both(test):
    """Run an async test on Trio, and again on asyncio with an `aio.Client`.

    It gets a running `platform` on that loop, and a `client` if it asks. It must use anyio for
    its own waits.
    """
    wanted = inspect.signature(test).parameters

    def run(loop, **fixtures):
        async def main():
            async with Platform() as platform:
                own = {"client": platform.client()} if "client" in wanted else {}
                await test(platform=platform, **own, **fixtures)

        anyio.run(main, backend=loop)

    names = ["loop", *(name for name in wanted if name not in ("platform", "client"))]
    functools.update_wrapper(run, test)
    del run.__wrapped__
    run.__signature__ = inspect.Signature(
        [inspect.Parameter(name, inspect.Parameter.POSITIONAL_OR_KEYWORD) for name in names]
    )
    return pytest.mark.parametrize("loop", ["trio", "asyncio"])(run)


async def texts(chat, count):
    return [(await chat.next_message()).text for _ in range(count)]


def toast(ack):
    return ack.result["toast"]["content"]


def recorder(client, event_type="*"):
    """The events that a new handler gets."""
    seen = []

    @client.on(event_type)
    async def record(event):
        seen.append(event)

    return seen


def message_body(message_id="om_1", text="hi", chat_id="oc_1", **fields):
    message = {
        "message_id": message_id,
        "chat_id": chat_id,
        "chat_type": "p2p",
        "message_type": "text",
        "content": json.dumps({"text": text}),
        **fields,
    }
    return {"sender": {"sender_id": {"open_id": "ou_ann"}}, "message": message}


def envelope(event_id, body=None, event_type="t"):
    header = {"event_id": event_id, "event_type": event_type}
    payload = {"schema": "2.0", "header": header, "event": body or {}}
    return json.dumps(payload, ensure_ascii=False).encode()


def data_frame(payload, name="m1", count=1, index=0, kind="event"):
    headers = {"type": kind, "message_id": name, "sum": str(count), "seq": str(index)}
    return frames.build(frames.DATA, 1, {**headers, "trace_id": "t"}, payload=payload)


async def codes(*deliveries):
    return [(await delivery.ack()).code for delivery in deliveries]


async def outcomes(*deliveries):
    return [await delivery.handled() for delivery in deliveries]


async def eventually(condition, timeout=20):
    """For what the platform cannot see, and so cannot be waited for with `platform.until`."""
    sleep = trio.sleep if trio.lowlevel.in_trio_run() else asyncio.sleep
    deadline = time.monotonic() + timeout
    while not (found := condition()):
        assert time.monotonic() < deadline, "the condition did not come true"
        await sleep(0.01)
    return found


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def credentials(platform):
    return {
        "LARK_APP_ID": platform.app_id,
        "LARK_APP_SECRET": platform.app_secret,
        "LARK_DOMAIN": platform.domain,
    }


async def run_cli(*args, env=None, stdin=b""):
    done = await trio.run_process(
        [*CLI, *map(str, args)],
        env={**os.environ, **(env or {})},
        stdin=stdin,
        capture_stdout=True,
        capture_stderr=True,
        check=False,
    )
    return done.returncode, done.stdout.decode(), done.stderr.decode()


@asynccontextmanager
async def spawned(*command, env=None, **options):
    process = await trio.lowlevel.open_process(
        list(map(str, command)), env={**os.environ, **(env or {})}, **options
    )
    try:
        yield process
    finally:
        with trio.CancelScope(shield=True):
            process.kill()
            await process.wait()
            for pipe in (process.stdin, process.stdout, process.stderr):
                if pipe:
                    await pipe.aclose()


async def read_all(stream):
    return b"".join([bytes(chunk) async for chunk in stream]).decode()


async def serve_tcp(nursery, handle, tls=None):
    """Start a loopback server, and return its port."""

    async def guarded(stream):
        with suppress(trio.BrokenResourceError, trio.ClosedResourceError):
            await handle(trio.SSLStream(stream, tls, server_side=True) if tls else stream)

    serve = functools.partial(trio.serve_tcp, guarded, 0, host="127.0.0.1")
    (listener,) = await nursery.start(serve)
    return listener.socket.getsockname()[1]


async def relay(client, port):
    async def pump(source, sink):
        try:
            async for data in source:
                await sink.send_all(data)
        except (trio.BrokenResourceError, trio.ClosedResourceError):
            pass
        nursery.cancel_scope.cancel()

    async with (
        await trio.open_tcp_stream("127.0.0.1", port) as server,
        trio.open_nursery() as nursery,
    ):
        nursery.start_soon(pump, client, server)
        nursery.start_soon(pump, server, client)


class RedisServer:
    def __init__(self, program, folder):
        self.port = free_port()
        self.url = f"redis://127.0.0.1:{self.port}/0"
        self.command_line = [program, "--port", str(self.port), "--bind", "127.0.0.1"]
        self.command_line += ["--dir", str(folder), "--appendonly", "yes", "--save", ""]
        libraries = (ROOT / ".tools/redis/usr/lib").glob("*-linux-*")
        self._env = {**os.environ, "LD_LIBRARY_PATH": os.pathsep.join(map(str, libraries))}

    def start(self):
        self.process = subprocess.Popen(self.command_line, stdout=subprocess.DEVNULL, env=self._env)
        for _ in range(1000):
            with suppress(OSError):
                if self.command("PING") == "+PONG":
                    return
            time.sleep(0.01)
        raise RuntimeError("the server did not start")

    def kill(self):
        self.process.kill()
        self.process.wait()

    def addresses(self):
        """Those of the waits that the server knows of."""
        return " ".join(word for word in self.command("KEYS *:address:*").split() if ":" in word)

    def command(self, line):
        with socket.create_connection(("127.0.0.1", self.port), timeout=5) as connection:
            connection.sendall(line.encode() + b"\r\n")
            return connection.recv(65536).decode().strip()
