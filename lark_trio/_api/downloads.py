"""A download that outlasts broken connections, and ends only when the file is whole."""

from __future__ import annotations

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import trio

from .._base.errors import ApiError, NetworkError
from .._base.host import Host
from .._net.http import Download
from .ranges import Progress
from .transport import Transport

TOO_LARGE = 234037
#: The seconds before each new request, while none of them brings a new byte.
PAUSES = (0, 0.5, 1)


class Transfer:
    """One file, over as many requests as it takes. It runs on Trio. Close it."""

    def __init__(
        self,
        transport: Transport,
        path: str,
        extra: dict[str, str] | None = None,
        *,
        immutable: bool = False,
    ) -> None:
        #: Those of the first answer.
        self.headers: dict[str, str] = {}
        self._transport = transport
        self._path = path
        self._extra = extra or {}
        self._what = f"GET {path.partition('?')[0]}"
        self._progress = Progress(self._what, immutable=immutable)
        self._answer: Download | None = None

    async def start(self) -> None:
        try:
            answer = await self._request()
        except ApiError as error:
            if error.code != TOO_LARGE:
                raise
            self._progress.use_windows()
            answer = await self._request()
        self.headers = dict(answer.headers)

    async def chunk(self) -> bytes:
        """The next bytes, or none once the file is whole."""
        pauses = iter(PAUSES)
        while self._answer or not self._progress.is_complete:
            try:
                data, reason = await self._read(self._answer or await self._request())
            except BaseException:
                await self.aclose()  # so that a later call starts from a known place
                raise
            if data:
                return data
            await self.aclose()
            if not self._progress.is_complete:
                if (pause := next(pauses, None)) is None:
                    raise NetworkError(
                        f"{self._what} stopped after {self._progress.received} bytes, "
                        f"and could not be resumed: {reason}"
                    )
                await trio.sleep(pause)
        return b""

    async def aclose(self) -> None:
        answer, self._answer = self._answer, None
        if answer is not None:
            await answer.aclose()

    async def _request(self) -> Download:
        headers = self._extra | self._progress.request_headers()
        answer = self._answer = await self._transport.download(self._path, headers)
        self._progress.begin(answer.status, answer.headers)
        return answer

    async def _read(self, answer: Download) -> tuple[bytes, str]:
        """The answer's next new bytes, or else the reason that it has none."""
        try:
            while data := await answer.chunk():
                if new := self._progress.take(data):
                    return new, ""
        except NetworkError as error:
            return b"", str(error)
        self._progress.end()
        return b"", "nothing in the answer shows that this is the whole file"


class _Chunks:
    def __init__(self, transfer: Transfer, host: Host) -> None:
        self._transfer = transfer
        self._host = host
        # Under asyncio, a chunk can arrive just as its reader is cancelled. It waits here.
        self._fetched: list[bytes] = []

    def __aiter__(self) -> _Chunks:
        return self

    async def __anext__(self) -> bytes:
        if not self._fetched:
            await self._host.engine(self._fetch)
        if chunk := self._fetched.pop():
            return chunk
        raise StopAsyncIteration

    async def _fetch(self) -> None:
        self._fetched.append(await self._transfer.chunk())


@asynccontextmanager
async def streamed(transport: Transport, transfer: Transfer) -> AsyncIterator[AsyncIterator[bytes]]:
    """From user code: the transfer's chunks."""
    async with transport.held():
        try:
            await transport.host.engine(transfer.start)
            yield _Chunks(transfer, transport.host)
        finally:
            await transport.host.engine(transfer.aclose)
