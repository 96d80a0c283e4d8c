"""Notes between replicas, through Redis. The logic is in ``lua/replicas.lua``."""

from __future__ import annotations

from .peers import Note, Pins
from .redis_calls import CALL_WAIT, Calls, Server, prefix

#: How long the server holds a read of the notes, in milliseconds.
LISTEN_WAIT = int(CALL_WAIT * 400)


class RedisPeers:
    def __init__(self, server: Server) -> None:
        self.me = server.me
        self.pins = Pins()
        self._server = server
        self._calls = Calls(server, 4)
        self._listening = Calls(server, 1)
        self._last_note = b"0"

    async def find(self, pins: list[str]) -> tuple[list[str], list[str]]:
        answer, _ = await self._calls.script("find", pins=pins)
        return list(answer["pinned"]), list(answer["others"])

    async def post(self, replica: str, body: bytes) -> str:
        answer, _ = await self._calls.script("post", body, replica=replica)
        return str(answer["id"])

    async def take(self, replica: str, note_id: str) -> bool:
        answer, _ = await self._calls.script("take", replica=replica, id=note_id)
        return bool(answer["taken"])

    async def listen(self) -> list[Note]:
        after = {f"{prefix(self._server.app)}bell:{self.me}": self._last_note}
        found = await self._listening.command(
            lambda client: client.xread(after, count=1000, block=LISTEN_WAIT)
        )
        notes = [
            Note(entry.identifier.decode(), entry.field_values[b"body"])
            for entries in (found or {}).values()
            for entry in entries
        ]
        if notes:
            self._last_note = notes[-1].id.encode()
        return notes
