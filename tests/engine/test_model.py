"""Random histories against a model of what was promised.

A step is an arrival, a duplicate, a click, a pause, a stop or a cancellation. Each message says
what its handler will do. The seed fixes the steps, and the timing of real sockets varies the rest.
"""

import asyncio
import random
import threading
from collections import Counter, defaultdict
from dataclasses import dataclass, field

import anyio
import pytest
import trio
from support import CLICK, MESSAGE, eventually, every_inbox, message_body, on_both

from lark_trio import DoNotRetry, Limits, Timing, filters

DEEDS = ["pass", "pass", "slow", "fail", "exit", "hang", "give_up", "wait", "cancelled_wait"]
#: Each command has a handler with a line of its own kind.
LINES = {
    "chat": lambda message: message.chat_id,
    "thread": lambda message: message.thread_id,
    "user": lambda message: message.sender.open_id,
    "batch": lambda message: message.chat_id,
    "free": lambda message: message.message_id,
}


@dataclass
class Model:
    """What the bot did. Messages are known by their numbers."""

    #: Finished by a handler, taken by a wait that then finished, or given up.
    ended: Counter = field(default_factory=Counter)
    runs: Counter = field(default_factory=Counter)
    #: By line: the numbers in the order in which their runs began.
    began: dict = field(default_factory=lambda: defaultdict(list))
    #: Those that left their place: for a batch, or for a wait that may give them back.
    pulled_ahead: set = field(default_factory=set)
    #: Those whose run hung. They are dead, unless a stop came first.
    timed_out: set = field(default_factory=set)
    busy: set = field(default_factory=set)
    broken: list = field(default_factory=list)


def number(message):
    return int(message.message_id.removeprefix("om_"))


def make_bot(platform, inbox, model):
    timing = Timing(retry_delay=0.001, handler_timeout=0.3, grace_period=0.03)
    client = platform.client(inbox=inbox, timing=timing, limits=Limits(concurrency=3, attempts=99))

    @client.on_error
    async def note(message, error):
        if isinstance(error, TimeoutError):  # on a busy machine, any run can take too long
            model.timed_out.update(map(number, message.batch))

    def wanted(message):
        if number(message) % 3:
            model.pulled_ahead.add(number(message))
        return number(message) % 3

    async def act(message):
        line, own = LINES[message.command](message), [number(m) for m in message.batch]
        if line in model.busy:
            model.broken.append(f"two runs at once in {line}")
        model.busy.add(line)
        model.began[line].append(own[0])
        model.pulled_ahead.update(own[1:])
        model.runs.update(own)
        deed, first_run = message.arguments, model.runs[own[-1]] == 1
        try:
            if deed == "hang" and first_run:
                model.timed_out.update(own)
            if deed == "slow" or (deed == "hang" and first_run):
                await anyio.sleep(0.01 if deed == "slow" else 60)
            elif deed in ("fail", "exit") and first_run:
                raise ValueError if deed == "fail" else SystemExit
            elif deed.endswith("wait"):
                model.busy.remove(line)  # a wait gives up its line
                model.pulled_ahead.add(own[0])
                try:
                    with anyio.move_on_after(0.002 if deed == "cancelled_wait" else 0.03):
                        answer = await message.wait_for_message(wanted, timeout=60, anyone=True)
                        own.append(number(answer))
                except BaseException:
                    line = None  # a stop, after which it does not have the line again
                    raise
                if line in model.busy:
                    model.broken.append(f"went on beside another run in {line}")
                model.busy.add(line)
            model.ended.update(own)
            if deed == "give_up":
                raise DoNotRetry
        finally:
            model.busy.discard(line)

    client.on_message(filters.command("free"), ordered=False)(act)
    client.on_message(filters.command("batch"), batch=0.005)(act)
    for order in ("thread", "user", "chat"):
        client.on_message(filters.command(order), ordered=order)(act)
    return client


def tasks():
    if trio.lowlevel.in_trio_run():
        return trio.lowlevel.current_statistics().tasks_living
    return len(asyncio.all_tasks()) + sum(t.name == "lark-trio" for t in threading.enumerate())


@pytest.mark.parametrize("seed", range(3))
@every_inbox
@on_both
async def test_a_random_history(platform, inbox, seed):
    rng, model, deliveries, sent = random.Random(seed), Model(), [], []
    client = make_bot(platform, inbox, model)
    await anyio.wait_all_tasks_blocked()
    tasks_before = tasks()

    async def deliver(n):
        deliveries.append((n, await platform.push(MESSAGE, sent[n])))

    async def step():
        roll = rng.random()
        if roll < 0.7 or not sent:
            text, chat = f"/{rng.choice(list(LINES))} {rng.choice(DEEDS)}", f"oc_{rng.randrange(3)}"
            body = message_body(f"om_{len(sent)}", text, chat, thread_id=f"omt_{chat}{roll < 0.2}")
            body["sender"]["sender_id"]["open_id"] = f"ou_{rng.randrange(2)}"
            sent.append(body)
            await deliver(len(sent) - 1)
        elif roll < 0.85:
            await deliver(rng.randrange(len(sent)))
        elif roll < 0.9:
            deliveries.append((None, await platform.push(CLICK)))
        else:
            await anyio.sleep(rng.random() / 50)

    async def until_all_are_read():
        await (await platform.push("unhandled")).ack()

    for ending in rng.sample(["stop", "cancel"] * 2, 4):
        async with anyio.create_task_group() as serving:
            serving.start_soon(client.serve)
            link = await platform.connected()
            await client.wait_for("connected")
            for _ in range(30):
                await step()
            await until_all_are_read()
            client.stop() if ending == "stop" else serving.cancel_scope.cancel()
        assert await link.closed() == 1000

    # One ack for each delivery.
    answered = Counter(ack.headers["message_id"] for link in platform.links for ack in link.acks)
    assert (len(answered), set(answered.values())) == (len(deliveries) + 4, {1})
    acks = [(n, (await delivery.ack()).code) for n, delivery in deliveries if n is not None]
    acked = {n for n, code in acks if code == 200}

    # No acknowledged event is lost.
    async with platform.serve(client):
        await platform.advance(61)  # a wait that met a stop has outlived its handler's own timeout
        await eventually(lambda: acked <= {*model.ended, *model.timed_out}, timeout=30)
        await eventually(lambda: not client.stats.running and not client.stats.queued)
    assert len(model.ended) > 10

    # Each ends once, and a line keeps its order. A message that was answered 500 is left out, as
    # it takes its place only when it comes again.
    again = {sent[n]["message"]["content"] for n, times in model.ended.items() if times > 1}
    # An error that is raised as the bot is being cancelled counts as that cancellation.
    assert (model.broken, [text for text in again if "give_up" not in text]) == ([], [])
    exempt = {n for n, code in acks if code == 500} | model.pulled_ahead
    for line, numbers in model.began.items():
        order = [n for n in numbers if n not in exempt]  # retries and replays among them
        assert order == sorted(order), line

    await eventually(lambda: tasks() <= tasks_before)
