"""Each scenario measures once, and returns its figures by name."""

import asyncio
import random
import tempfile
import time
from collections import Counter
from contextlib import AsyncExitStack, asynccontextmanager
from statistics import fmean

from .gateway import event, frames, websocket_message
from .subject import start

BURST = 200


async def _burst(link, count):
    for _ in range(count // BURST):
        await link.send([frames(event())[0] for _ in range(BURST)], BURST)


async def _sparse(link, count):
    total, due = link.acks.total() + count, time.monotonic()
    for _ in range(count):
        link.transport.write(frames(event())[0])
        due += 0.002
        await asyncio.sleep(0)
        time.sleep(max(0, due - time.monotonic()))  # noqa: ASYNC251 (asyncio is too coarse)
    await link.acked(total)


def _all_acked(link, count):
    if link.acks != {200: count}:
        raise RuntimeError(f"{count} events got the acks {dict(link.acks)}")


async def cost(gateway, kinds, scale):
    """Start-up, idle memory, and CPU per event in a burst and one at a time.

    The machine's speed drifts, so all clients are up together and take short turns.
    """
    async with AsyncExitStack() as stack:
        clients, figures, sent = {}, {}, Counter()
        for kind in kinds:
            subject = await stack.enter_async_context(start(kind, gateway))
            link = await gateway.link(subject.app_id)
            await asyncio.sleep(scale / 2)
            clients[kind] = subject, link
            figures[kind] = {"start": link.opened - subject.started, "memory": subject.megabytes()}

        async def turn(kind, send, count):
            subject, link = clients[kind]
            count = BURST if kind == "channel" else count  # it is over ten times slower
            before = subject.cpu()
            await send(link, count)
            sent[kind] += count
            await subject.handled(sent[kind])
            _all_acked(link, sent[kind])
            return (subject.cpu() - before) / count * 1e6

        for kind in kinds:
            await turn(kind, _burst, max(1, int(10 * scale)) * BURST)  # to warm up
        for name, send, count, turns in (("burst", _burst, 1000, 10), ("sparse", _sparse, 200, 5)):
            costs = {kind: [] for kind in kinds}
            for kind in kinds * max(1, int(turns * scale)):
                costs[kind].append(await turn(kind, send, count))
            for kind in kinds:
                figures[kind][name] = fmean(costs[kind])
    return figures


async def _all_at_once(gateway, kind, count, chats, **settings):
    async with start(kind, gateway, **settings) as subject:
        link = await gateway.link(subject.app_id)
        messages = [frames(event(chats=chats))[0] for _ in range(count)]
        began = time.monotonic()
        await link.send(messages, count)
        acked = time.monotonic() - began
        await subject.handled(count)
        _all_acked(link, count)
        return acked, time.monotonic() - began


async def waiting(gateway, kind, scale):
    """1,000 messages, in as many chats, whose handler waits 200 ms."""
    return {"seconds": (await _all_at_once(gateway, kind, 1000, 1000, wait=0.2))[1]}


async def burst(gateway, kind, scale):
    count = max(1, int(100 * scale)) * BURST
    times = await _all_at_once(gateway, kind, count, 100)
    return {"acked": count / times[0], "handled": count / times[1]}


async def large(gateway, kind, scale):
    figures = {}
    for size in (1, 10):
        for count in (1, 1000):
            async with start(kind, gateway, step=1) as subject:
                link = await gateway.link(subject.app_id)
                await link.send(frames(event()), 1)
                cpu, memory = subject.cpu(), subject.megabytes("VmHWM")
                await link.send(frames(event("x" * size * 10**6), count), 1)
                await subject.handled(2)
                _all_acked(link, 2)
                figures[f"ms {size} MB in {count}"] = (subject.cpu() - cpu) * 1000
                figures[f"MB {size} MB in {count}"] = subject.megabytes("VmHWM") - memory
    return figures


async def many(gateway, kind, scale):
    bots = max(2, int(100 * scale))

    async def all_connected(subject, count):
        links = [await gateway.link(f"{subject.app_id}{n}") for n in range(count)]
        return max(link.opened for link in links)

    async with start("many", gateway, bots=1) as subject:
        await all_connected(subject, 1)
        await asyncio.sleep(scale)
        alone = subject.megabytes()
    async with start("many", gateway, bots=bots) as subject:
        await all_connected(subject, bots)
        await asyncio.sleep(5 * scale)
        cpu, idle = subject.cpu(), 60 * scale  # five rounds of the WebSocket's pings
        await asyncio.sleep(idle)
        figures = {"idle %": (subject.cpu() - cpu) / idle * 100}
        figures["KB each"] = (subject.megabytes() - alone) * 1024 / (bots - 1)
        await gateway.__aexit__()
        await asyncio.sleep(1)
        await gateway.__aenter__()
        restarted = time.monotonic()
        return figures | {"back": await all_connected(subject, bots) - restarted}


async def deaf(gateway, kind, scale):
    """From the fault to the next link, on a link that has been up for over 10 s."""

    async def measure(fault):
        async with start(kind, gateway) as subject:
            link = await gateway.link(subject.app_id)
            await asyncio.sleep(11)
            await link.send(frames(event()), 1)  # the worst moment: it has only just heard from us
            began = time.monotonic()
            getattr(link.transport, fault)()
            try:
                return (await gateway.link(subject.app_id, timeout=100)).opened - began
            except asyncio.TimeoutError:
                return float("inf")

    dropped, black_hole = await asyncio.gather(measure("abort"), measure("pause_reading"))
    return {"dropped": dropped, "black hole": black_hole}


def _faulty_batch(rng):
    """200 good events, and an event of each bad kind. Returns the messages and the acks owed."""
    good = [event() for _ in range(BURST)]
    deliveries = [frames(payload) for payload in good[1:]] + [frames(good[0], 3)]
    deliveries += [frames(rng.choice(good)), frames(event("fail")), frames(b"no JSON")]
    unanswered = [websocket_message(b"\xff junk"), frames(event(), 2)[0]]
    messages = [message for delivery in deliveries for message in delivery] + unanswered
    rng.shuffle(messages)
    return messages, len(deliveries)


async def soak(gateway, kind, scale):
    """Duplicates, failures, junk and lost fragments in each batch; a dropped link every 100,000."""
    marks = [max(1, int(n * scale)) * BURST for n in (500, 1250, 2500)]
    rng, figures, sent = random.Random(1), {}, 0
    async with start(kind, gateway) as subject:
        link = await gateway.link(subject.app_id)
        cpu = subject.cpu()
        for name, mark in zip(("100k", "250k", "500k"), marks, strict=True):
            while sent < mark:
                if sent and sent % 100_000 == 0:
                    link.transport.abort()
                    link = await gateway.link(subject.app_id)
                failed = link.acks[500]
                await link.send(*_faulty_batch(rng))
                await subject.handled(sent := sent + BURST)
                if link.acks[500] - failed != 1:
                    raise RuntimeError("a good event was refused, or a bad one accepted")
            figures[f"us {name}"] = (subject.cpu() - cpu) / sent * 1e6
            figures[f"MB {name}"] = subject.megabytes()
            figures[f"tasks {name}"] = subject.tasks
            figures[f"descriptors {name}"] = subject.process.num_fds()
    return figures


async def journal(gateway, kind, scale):
    """A start with many stored waits, and the replay of a long journal after a restart."""
    figures, waits = {}, max(1, int(500 * scale)) * BURST

    @asynccontextmanager
    async def bot(folder):
        settings = {"program": "journaled", "app_id": "cli_journal", "state_directory": folder}
        async with start(kind, gateway, **settings) as subject:
            yield subject, await gateway.link(subject.app_id)

    async def measure_start(folder, label):
        async with bot(folder) as (subject, link):
            await link.send(frames(event("ping", chats=10**9)), 1)
            await subject.handled(1)
            figures[f"start, {label}"] = time.monotonic() - subject.started
            figures[f"memory, {label}"] = subject.megabytes("VmHWM")

    with tempfile.TemporaryDirectory(dir=".") as folder:
        await measure_start(folder, "no waits")
        async with bot(folder) as (subject, link):
            for sent in range(BURST, waits + 1, BURST):
                await link.send(
                    [frames(event("wait", chats=10**9))[0] for _ in range(BURST)], BURST
                )
                await subject.handled(sent)
            await asyncio.sleep(2)
            figures["memory, live waits"] = subject.megabytes("VmHWM")
        await measure_start(folder, "stored waits")
    for size in (1000, 10_000):
        with tempfile.TemporaryDirectory(dir=".") as folder:
            async with bot(folder) as (subject, link):
                await link.send(frames(event(f"effects {max(10, int(size * scale))}", chats=1)), 1)
                await subject.handled(1)
                await asyncio.sleep(1)
            async with bot(folder) as (subject, link):
                await asyncio.sleep(1)
                cpu = subject.cpu()
                await link.send(frames(event("ping", chats=1)), 1)
                await subject.handled(1)
                figures[f"ms, replay of {size:,}"] = (subject.cpu() - cpu) * 1000
    return figures
