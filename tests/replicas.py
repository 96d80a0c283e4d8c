"""Several replicas of one bot, and a network between them and Redis that misbehaves."""

import math
import random
import re
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager, suppress

import trio
from support import serve_tcp

from lark_trio import Timing


def make(platform, inbox, limits=None, **timing):
    timing = Timing(**{"retry_delay": 0.02, "grace_period": 1} | timing)
    return platform.client(inbox=inbox, limits=limits, timing=timing)


@asynccontextmanager
async def serving(platform, *clients):
    """Gives each client's link."""
    async with AsyncExitStack() as stack:
        links = []
        for client in clients:
            count = sum(link.open for link in platform.links) + 1
            await stack.enter_async_context(platform.serve(client))
            links.append(await platform.connected(count))
        yield links


@contextmanager
def only(platform, link):
    """What is sent inside the block goes to this link."""
    others = [other for other in platform.links if other.open and other is not link]
    for other in others:
        other.open = False
    try:
        yield
    finally:
        for other in others:
            other.open = other.close_code is None


async def say(platform, link, chat, text, **options):
    with only(platform, link):
        delivery = await chat.say(text, **options)
    return (await delivery.ack()).code


async def until_acked(delivery):
    """As the platform does, but at once."""
    with trio.fail_after(60):
        while (await delivery.ack()).code != 200:
            await trio.sleep(0.05)
            delivery = await delivery.redeliver()


class Network:
    """A proxy in front of Redis. A rule applies to the first request that its pattern matches."""

    def __init__(self, server):
        self._server = server
        self._rules = []
        self._rng = random.Random(3)
        #: The longest of random delays, a steady one, and a cap on what Redis sends.
        self.delay = self.latency = 0
        self.bytes_per_second = math.inf
        self.is_cut = False
        self.rewrite = self.rewrite_answer = lambda data: data
        #: The patterns that have matched.
        self.hits = []

    async def start(self, nursery):
        self.url = f"redis://127.0.0.1:{await serve_tcp(nursery, self._carry)}/0"
        return self

    def lose_answer(self, pattern):
        self._rules.append((pattern, None))

    def hold(self, pattern):
        """The caller is cut off, and its request is delivered when the event is set."""
        self._rules.append((pattern, release := trio.Event()))
        return release

    async def _carry(self, client):
        with suppress(OSError):
            async with await trio.open_tcp_stream("127.0.0.1", self._server.port) as server:
                if held := await self._until_a_rule_matches(client, server):
                    (pattern, release), request = held
                    if release is not None:
                        await client.aclose()
                        await release.wait()
                    await server.send_all(request)
                    await server.receive_some()
                    self.hits.append(pattern)

    async def _until_a_rule_matches(self, client, server):
        held = None

        async def answers():
            with suppress(trio.BrokenResourceError, trio.ClosedResourceError):
                async for data in server:
                    await self._lag(len(data) / self.bytes_per_second)
                    await client.send_all(self.rewrite_answer(data))
            nursery.cancel_scope.cancel()

        async with trio.open_nursery() as nursery:
            nursery.start_soon(answers)
            with suppress(trio.BrokenResourceError, trio.ClosedResourceError):
                async for data in client:
                    rule = next((r for r in self._rules if re.search(r[0].encode(), data)), None)
                    if self.is_cut:
                        break
                    if rule is not None:
                        self._rules.remove(rule)
                        held = rule, data
                        break
                    await self._lag()
                    await server.send_all(self.rewrite(data))
            nursery.cancel_scope.cancel()
        return held

    async def _lag(self, more=0):
        if seconds := self._rng.random() ** 3 * self.delay + self.latency + more:
            await trio.sleep(seconds)
