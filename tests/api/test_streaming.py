import pytest
import trio

import lark_trio


@pytest.fixture
def chat(platform):
    return platform.chat()


@pytest.fixture
def stream(platform, chat):
    return platform.client().api.stream(chat.id)


BROKE_OFF = "This answer broke off. 回答已中断。"


def shown(chat):
    assert not any(message.streaming for message in chat.messages)
    return "".join(message.text for message in chat.messages)


async def test_updates_are_coalesced_and_overlaps_kept(clock, platform, chat, stream):
    clock.autojump_threshold = 0.005
    async with stream as out:
        for _ in range(100):
            await out.write("hel")
            await out.write("lo")
            await trio.sleep(0.02)
        assert chat.messages[0].streaming
        assert len(chat.messages[0].text) > 400
    assert shown(chat) == "hello" * 100
    assert 5 < len([r for r in platform.requests if r.method == "PUT"]) <= 12


async def test_it_outlives_ten_minutes(clock, chat, stream):
    async with stream as out:
        for _ in range(8):
            await out.write("tick ")
            await trio.sleep(200)
    assert (shown(chat), len(chat.messages)) == ("tick " * 8, 1)


@pytest.mark.parametrize("unit", ["飞书\n", 'say "<at> ', "x"])
async def test_it_outlives_30_kb(clock, chat, stream, unit):
    async with stream as out:
        for _ in range(10):
            await out.write(unit * 5000)
            await trio.sleep(0.3)
    assert shown(chat) == unit * 50_000
    assert len(chat.messages) > 1
    assert {message.kind for message in chat.messages} == {"interactive"}


async def test_what_would_fail_a_card_or_ping_does_neither(clock, chat, stream):
    chunks = [
        "<a",
        "t id=all></at> ![x](http://a/b.png)\n\n",
        "| a | b |\n|---|---|\n| 1 | 2 |\n\n" * 7,
    ]
    async with stream as out:
        for chunk in chunks:
            await out.write(chunk)
            await trio.sleep(1)
    assert shown(chat) == "".join(chunks)
    assert [(m.kind, m.pinged) for m in chat.messages] == [("interactive", [])] * 3


@pytest.mark.parametrize(
    "fault",
    [
        {"path": "/content", "after": True},
        {"path": "/content", "code": 200810, "times": 3},
        {"path": "/content", "code": 230028, "times": 99},
        {"path": "/content", "times": 99},
        {"path": "/cardkit", "code": 99991672, "times": 99},
        {"path": "/messages", "after": True},
    ],
    ids=str,
)
async def test_faults_lose_no_character(clock, platform, chat, stream, fault):
    platform.fail(**fault)
    async with stream as out:
        for chunk in "abcde":
            await out.write(chunk)
            await trio.sleep(1)
    assert shown(chat) == "abcde"


async def test_an_error_finishes_the_card_and_comes_out_bare(clock, chat, stream):
    async def fail():
        async with stream as out:
            await out.write("half")
            raise KeyError("model")

    with pytest.raises(KeyError):
        await fail()
    assert shown(chat) == f"half\n{BROKE_OFF}"


@pytest.mark.parametrize("ticks", [0, 5, 20, 45, 70, 100, 150])
async def test_a_cancellation_at_any_moment_finishes_the_card(chat, stream, ticks):
    with trio.CancelScope() as scope:
        async with stream as out:
            await out.write("one ")
            for _ in range(ticks):
                await trio.lowlevel.checkpoint()
            await out.write("two")
            scope.cancel()
            await trio.sleep_forever()
    assert (scope.cancelled_caught, shown(chat), len(chat.messages)) == (
        True,
        f"one two\n{BROKE_OFF}",
        1,
    )


async def test_an_empty_stream_sends_nothing_and_an_undeliverable_one_raises(platform, chat):
    api = platform.client().api
    async with api.stream(chat.id) as out:
        await out.write(" ")
    assert platform.requests == []
    with pytest.raises(RuntimeError, match="has ended"):
        await out.write("late")
    with pytest.raises(lark_trio.ApiError, match="add the bot"):
        async with api.stream("oc_unknown") as out:
            await out.write("text")
