"""The whole job: from an event to its answer.

Each scenario starts its bots once and warms them up. They then take turns, once for each repeat,
and it returns each one's figures by name, as lists.
"""

import asyncio
from collections import defaultdict
from contextlib import AsyncExitStack, asynccontextmanager
from statistics import fmean, median

from .api import Api
from .gateway import event, frames
from .subject import start

#: These cost several times what the others do, so they get fewer replies, and one turn at streams.
SLOW = ("lark_oapi", "channel")
#: The replies of one turn, by how many messages come at once. A channel holds each for 600 ms.
TURNS = {"lark_oapi": {1: 50, 50: 50}, "channel": {1: 4, 50: 50}}
TURN = {1: 50, 50: 250}
#: The machine's speed changes within a second, so a repeat is so many short turns of each bot.
ROUNDS = 4


class Bot:
    def __init__(self, subject, link, api):
        self.subject, self.link, self.api = subject, link, api
        self.figures = defaultdict(list)
        self._jobs = 0

    def say(self, text, count):
        """Each in a chat of its own, so that no client merges it with another or queues it."""
        messages = (frames(event(text, chats=10**9))[0] for _ in range(count))
        self.link.transport.write(b"".join(messages))

    async def replies(self, count, at_once):
        """The µs of CPU for each. A group comes 2 ms after the replies to the last."""
        cpu, groups = self.subject.cpu(), max(1, count // at_once)
        for _ in range(groups):
            replies, acks = self.api.replies + at_once, self.link.acks.total() + at_once
            self.say("reply " + "x" * 364, at_once)
            await self.api.replied(replies)
            await self.link.acked(acks)
            await asyncio.sleep(0.002)
        return (self.subject.cpu() - cpu) / (groups * at_once) * 1e6

    async def jobs(self, count, text):
        """The seconds of CPU for them all, and the calls that they made."""
        cpu, calls = self.subject.cpu(), self.api.calls
        self.say(text, count)
        self._jobs += count
        await self.subject.handled(self._jobs)
        return self.subject.cpu() - cpu, self.api.calls - calls

    async def streams(self, count, pieces, size, pause):
        self.api.cards.clear()
        cost = await self.jobs(count, f"stream {pieces} {size} {pause}")
        cards = self.api.cards.values()
        shown = sum(card.pieces for card in cards if card.finished)
        if shown != count * pieces:
            raise RuntimeError(f"finished cards show {shown} of {count * pieces} pieces")
        return cost


@asynccontextmanager
async def _bots(gateway, kinds, job, delay=0):
    async with AsyncExitStack() as stack:
        bots = {}
        for kind in kinds:
            api = await stack.enter_async_context(Api(gateway, delay))
            process = start(kind, gateway, program="bot", domain=api.domain, job=job)
            subject = await stack.enter_async_context(process)
            bots[kind] = Bot(subject, await gateway.link(subject.app_id), api)
        await asyncio.sleep(1)  # a channel asks who it is once it has connected
        yield bots


def _turn(bots, repeat):
    return {kind: bot for kind, bot in bots.items() if not (repeat and kind in SLOW)}


def _figures(bots):
    return {kind: bot.figures for kind, bot in bots.items()}


async def replies(gateway, kinds, scale, repeats):
    """Messages that are each answered with a line of text, one at a time and 50 at once."""
    async with _bots(gateway, kinds, "replies") as bots:
        for kind, bot in bots.items():  # Node's compiler needs a long run-up
            await bot.replies(int((4000 if kind == "node" else 50) * scale), 50)
        for _ in range(repeats):
            for at_once, figure in ((1, "sparse"), (50, "burst")):
                costs = defaultdict(list)
                for kind in [kind for kind in bots if kind != "channel"] * ROUNDS + ["channel"]:
                    count = int(TURNS.get(kind, TURN)[at_once] * scale)
                    costs[kind].append(await bots[kind].replies(count, at_once))
                for kind, values in costs.items():
                    bots[kind].figures[figure].append(fmean(values))
            for bot in bots.values():
                bot.figures["memory"].append(bot.subject.megabytes("VmHWM"))
    return _figures(bots)


async def streams(gateway, kinds, scale, repeats):
    """100 answers at once, each of 20 characters every 50 ms for 2 s. A call takes 150 ms."""
    count = int(100 * scale)
    async with _bots(gateway, kinds, "streams", delay=0.15) as bots:
        for kind, bot in bots.items():
            await (
                bot.streams(1, 2, 20, 0.05) if kind in SLOW else bot.streams(count, 40, 20, 0.05)
            )
        for repeat in range(repeats):
            for bot in _turn(bots, repeat).values():
                cpu, calls = await bot.streams(count, 40, 20, 0.05)
                gaps = [_gap(card) for card in bot.api.cards.values()]
                bot.figures["between updates"].append(median(gaps))
                bot.figures["slowest card"].append(max(gaps))
                bot.figures["CPU"].append(cpu / calls * 1e6)
                bot.figures["memory"].append(bot.subject.megabytes("VmHWM"))
    return _figures(bots)


def _gap(card):
    """The mean time between its updates, or if it had only one, the wait for that."""
    times = card.updates if len(card.updates) > 1 else [card.created, *card.updates]
    return (times[-1] - times[0]) / (len(times) - 1)


async def flat(gateway, kinds, scale, repeats):
    """CPU for a request by how many are made at once, and for a character by the answer's size."""

    async def requests(bot):
        costs = defaultdict(list)
        for at_once in (1, 100, 500) * max(1, int(4 * scale)):  # in short turns, as speed drifts
            cpu, calls = await bot.jobs(1, f"requests 500 {at_once}")
            costs[at_once].append(cpu / calls * 1e6)
        for at_once, values in costs.items():
            bot.figures[f"request, {at_once} at once"].append(fmean(values))

    async def stream(bot, kilobytes):
        pieces = max(1, int(kilobytes * 5 * scale))
        cpu, _ = await bot.streams(10, pieces, 200, 0.02)
        bot.figures[f"character of {kilobytes} KB"].append(cpu / (10 * pieces * 200) * 1e6)

    async with _bots(gateway, kinds, "flat") as bots:
        for bot in bots.values():
            await bot.jobs(1, "requests 500 500")
        for _ in range(repeats):
            for bot in bots.values():
                await requests(bot)
            for kilobytes in (10, 100):  # side by side, as it is nearly all waiting
                await asyncio.gather(*(stream(bot, kilobytes) for bot in bots.values()))
    return _figures(bots)
