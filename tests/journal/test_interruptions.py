"""However a run ends, users and routes see one clean run, or the event is dead and says why."""

import itertools
import random
import signal
import sqlite3
import subprocess
from collections import Counter
from contextlib import suppress

import pytest
import trio
from bots.everything import register
from replaying import bot, given_up, route, visible
from replicas import Network, until_acked
from support import CLI, TESTS, credentials, eventually, every_inbox, run_cli, spawned

from lark_trio._store.sqlite.commits import Commits

CLEAN = ["Done: yes Ann None", "Edited", "Name?", "Timer", "one two"]
DOUBT = "nobody knows whether POST /rows was carried out"


async def play(platform, chat, is_over=lambda: False):
    """A user who answers each question, and tries again if that did not get through."""

    def shows(text):
        return next((m for m in chat.messages if m.text.startswith(text)), None)

    await until_acked(await chat.say(f"/go {chat.id}"))
    has_answered = False
    while not (is_over() or (shows("Done") and shows("Timer"))):
        with suppress(TimeoutError):
            if card := shows("Sure?"):
                await chat.click(card, "Yes")
            elif shows("Name?") and not has_answered:
                await trio.sleep(0.1)
                has_answered = await (await chat.say("Ann")).handled() == "handled"
        await trio.sleep(0.02)


def check(chat, rows, errors):
    own = [row["what"] for row in rows if row["who"] == chat.id]
    if errors:
        assert (DOUBT in errors[0], own in (["step"], ["step", "found"])) == (True, True)
    else:
        assert (sorted(visible(chat)), own) == (CLEAN, ["step", "found"])


@pytest.mark.parametrize("how", ["exception", "stop"])
@every_inbox
async def test_a_run_ends_at_every_point_in_turn(platform, inbox, how):
    client, rows = bot(platform, inbox, grace_period=0), route(platform)
    passed, reached = Counter(), trio.lowlevel.ParkingLot()

    async def point(message):
        passed[message.chat_id] += 1
        if passed[message.chat_id] == nth:
            if how == "exception":
                raise ConnectionError
            reached.unpark()
            await trio.sleep_forever()

    async def deploy():
        await reached.park()
        await platform.restart(client)

    register(client, point)
    errors = given_up(client)
    async with platform.serve(client):
        for nth in range(1, 18):
            async with trio.open_nursery() as nursery:
                if how == "stop":
                    nursery.start_soon(deploy)
                await play(platform, chat := platform.chat())
            await eventually(lambda: not client.stats.running and not client.stats.queued)
            assert (errors, passed[chat.id] > nth) == ([], True)
            check(chat, rows, errors)


@every_inbox
async def test_the_api_loses_each_answer_in_turn(platform, inbox):
    client, rows = bot(platform, inbox), route(platform)
    register(client)
    errors, outcomes = given_up(client), Counter()
    paths = ["/reply", "/rows", "/messages/", "/cardkit/v1/cards", "/settings"]
    async with platform.serve(client):
        for path, skipped in itertools.product(paths, range(3)):
            errors.clear()
            start, chat = len(platform.requests), platform.chat()

            async def sabotage(path=path, skipped=skipped, start=start):
                await platform.until(
                    lambda: sum(path in r.path for r in platform.requests[start:]) >= skipped
                )
                platform.fail(path, after=True)

            async with trio.open_nursery() as nursery:
                nursery.start_soon(sabotage)
                await trio.lowlevel.checkpoint()
                await play(platform, chat, lambda: errors)
                nursery.cancel_scope.cancel()
            await eventually(lambda: not client.stats.running and not client.stats.queued)
            platform.fail(path, times=0)
            check(chat, rows, errors)
            outcomes[bool(errors)] += 1
    assert outcomes[True] and outcomes[False] > 10  # noqa: PT018


@pytest.mark.parametrize("inbox", ["sqlite", "redis"], indirect=True)
async def test_the_store_loses_each_answer_in_turn(platform, inbox, request, nursery, monkeypatch):
    monkeypatch.setattr("lark_trio._engine.supply.FAILURE_PAUSE", 0.01)
    writes, write, nth = [], Commits._write, 0

    def write_and_fail(self, commit, result):
        write(self, commit, result)
        writes.append(commit)
        if len(writes) == nth:
            raise sqlite3.OperationalError("disk I/O error")

    def count_and_lose(data):
        if b'"op":"commit"' in data:
            writes.append(data)
            if len(writes) == nth - 1:
                network.lose_answer('"op":"commit"')
        return data

    if inbox.startswith("redis"):
        network = await Network(request.getfixturevalue("redis_server")).start(nursery)
        inbox, network.rewrite = network.url, count_and_lose
    monkeypatch.setattr(Commits, "_write", write_and_fail)
    client, rows = bot(platform, inbox), route(platform)
    register(client)
    errors = given_up(client)
    async with platform.serve(client):
        while nth <= len(writes):
            nth += 1
            writes.clear()
            await play(platform, chat := platform.chat())
            await eventually(lambda: not client.stats.running and not client.stats.queued)
            assert errors == []
            check(chat, rows, errors)
    assert nth > 20


@pytest.mark.timeout(400)
@pytest.mark.parametrize("inbox", ["sqlite", "redis"], indirect=True)
async def test_real_processes_are_killed_at_random(platform, inbox):
    rng, rows, count = random.Random(5), route(platform), 3 if inbox.startswith("redis") else 1
    chats, kills, started = [], 0, {}

    def shows(chat, text):
        return next((m for m in chat.messages if m.text.startswith(text)), None)

    async def insist(act):
        while True:
            with suppress(TimeoutError):
                await platform.connected(timeout=60)
                return await act()

    async def deliver(chat, text):
        delivery = await insist(lambda: chat.say(text))
        while True:
            with suppress(TimeoutError):
                if (await delivery.ack(timeout=1)).code == 200:
                    return delivery
            delivery = await insist(delivery.redeliver)

    async def user(chat):
        started[chat] = (await deliver(chat, f"/go {chat.id}")).message_id
        await eventually(lambda: shows(chat, "Sure?"), timeout=300)
        while card := shows(chat, "Sure?"):
            with trio.move_on_after(3), suppress(TimeoutError):
                await chat.click(card, "Yes")
            await trio.sleep(0.5)
        while not shows(chat, "Done"):  # one that comes before its wait goes to no handler
            await deliver(chat, "Ann")
            await trio.sleep(1)

    async def live_and_die():
        nonlocal kills
        env = credentials(platform) | {"LEASE": "1.5"}
        while True:
            links = len(platform.links)
            command = (*CLI, "run", TESTS / "bots/everything.py", "--inbox", inbox)
            async with spawned(*command, env=env, stderr=subprocess.DEVNULL) as process:
                await platform.until(lambda links=links: len(platform.links) > links, timeout=120)
                await trio.sleep(rng.uniform(0.3, 1.5))
                if kills >= 4 + 2 * count:
                    await trio.sleep_forever()
                process.send_signal(signal.SIGKILL)
                kills += 1

    async def dead():
        lines = (await run_cli("inbox", "list", "--inbox", inbox))[1].splitlines()
        return {line.split("\t")[0]: line for line in lines}

    async with trio.open_nursery() as nursery:
        for _ in range(count):
            nursery.start_soon(live_and_die)
        while kills < 4 + 2 * count:
            await platform.connected(timeout=120)
            chats.append(platform.chat())
            nursery.start_soon(user, chats[-1])
            await trio.sleep(0.25)
        with trio.fail_after(200):
            while True:
                errors = await dead()
                left = [c for c in chats if not shows(c, "Done") or not shows(c, "Timer")]
                if all(started.get(chat) in errors for chat in left):
                    break
        nursery.cancel_scope.cancel()
    for chat in chats:
        if error := errors.get(started[chat]):
            own = [row["what"] for row in rows if row["who"] == chat.id]
            assert ("nobody knows" in error or "the process died" in error, len(set(own))) == (
                True,
                len(own),
            )
        else:
            check(chat, rows, [])
    assert len(chats) - len(errors) > 10
    print(len(chats), "runs;", len(errors), "dead")
