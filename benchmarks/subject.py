"""A client in a process of its own, measured from outside."""

import asyncio
import os
import secrets
import sys
import tempfile
import time
from contextlib import asynccontextmanager
from pathlib import Path

import psutil

HERE = Path(__file__).parent
NODE_MODULES = HERE.parent / ".tools/node/node_modules"


class Subject:
    def __init__(self, app_id, process, started):
        self.app_id = app_id
        self.started = started
        self.process = psutil.Process(process.pid)
        self._stdout = process.stdout
        self._handled = 0
        #: Its count of Trio tasks at its last report, if it tells one.
        self.tasks = None

    def cpu(self):
        """Seconds, of all its threads, in user and kernel mode."""
        return time.clock_gettime(~self.process.pid << 3 | 2)  # Linux's clock for a process

    def megabytes(self, field="VmRSS"):
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(status.partition(f"{field}:")[2].split()[0]) / 1024

    async def next_count(self):
        """Of one that reports all the time."""
        if not (line := await asyncio.wait_for(self._stdout.readline(), 120)):
            raise RuntimeError("the client died")
        return int(line.split()[1])

    async def handled(self, total):
        """Wait until its handler has seen exactly so many messages."""
        while self._handled < total:
            line = await asyncio.wait_for(self._stdout.readline(), 120)
            if not line:
                raise RuntimeError("the client died")
            if line.startswith(b"handled"):
                self._handled, *tasks = map(int, line.split()[1:])
                self.tasks = tasks[0] if tasks else None
        if self._handled != total:
            raise RuntimeError(f"{self._handled} messages were handled where {total} were sent")


@asynccontextmanager
async def start(kind, gateway, step=200, program="client", **settings):
    app_id = settings.get("app_id") or f"cli_{secrets.token_hex(8)}"
    # For its default inbox. Beside the checkout, as the temporary folder may be in memory.
    folder = tempfile.TemporaryDirectory(dir=HERE.parent)
    env = {name: value for name, value in os.environ.items() if "proxy" not in name.lower()}
    env |= {"STATE_DIRECTORY": folder.name, "LARK_TRIO_INBOX": ""}
    env |= {"APP_ID": app_id, "DOMAIN": gateway.domain, "NODE_PATH": str(NODE_MODULES)}
    env |= {name.upper(): str(value) for name, value in {"step": step, **settings}.items()}
    command = [sys.executable, HERE / f"{program}.py", kind]
    started = time.monotonic()
    process = await asyncio.create_subprocess_exec(
        *(["node", HERE / f"{program}.js"] if kind == "node" else command),
        env=env,
        stdout=asyncio.subprocess.PIPE,
        stderr=asyncio.subprocess.DEVNULL,
    )
    try:
        yield Subject(app_id, process, started)
    finally:
        if process.returncode is None:
            process.kill()
        await process.communicate()
        folder.cleanup()
