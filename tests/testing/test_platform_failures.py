"""How a test gets to see what its bot's handlers raise."""

import anyio
import pytest
from support import both_sources, codes, eventually, on_both

import lark_trio
from lark_trio import filters

pytestmark = both_sources


def fails(registry, error, *conditions):
    @registry.on_message(*conditions)
    async def handler(message):
        raise error


@on_both
async def test_a_timeout_names_the_exception_and_has_it_as_its_cause(platform, client):
    fails(client, error := KeyError("dish"))
    seen = []

    @client.on_error
    async def note(event, error):
        seen.append(error)

    async with platform.serve(client):
        chat = platform.chat()
        with pytest.raises(TimeoutError, match=r"^the bot said nothing within 0\.01 s$"):
            await chat.next_message(timeout=0.01)
        await chat.say("one")
        await eventually(lambda: seen)
        with pytest.raises(
            TimeoutError, match=r"receive_v1' had raised KeyError: 'dish' \("
        ) as info:
            await chat.next_message(timeout=0.01)
        assert info.value.__cause__ is error
        await chat.say("two")
        await eventually(lambda: seen[1:])
        with pytest.raises(TimeoutError, match="the last of 6 failures"):
            await platform.until(lambda: False, timeout=0.01)


@on_both
async def test_raise_errors_ends_any_wait_with_the_exception_itself(platform, client):
    router = lark_trio.Router()
    fails(router, error := KeyError("dish"))
    client.include(router)

    async def test():
        async with platform.serve(client, raise_errors=True):
            await platform.chat().say("hi")
            await anyio.sleep_forever()

    with pytest.raises(KeyError) as info:
        await test()
    assert info.value is error
    assert "handler" in [entry.name for entry in info.traceback]
    assert client.status.state == "stopped"
    async with platform.serve(client):  # neither the setting nor a cancellation stays behind
        assert await codes(await platform.chat().say("hi")) == [500]


@on_both
async def test_a_failure_during_the_stop_is_raised_too(platform, client):
    @client.on_message()
    async def late(message):
        await message.reply("begun")
        await client.wait_for("stopping")
        raise KeyError("late")

    async def test():
        async with platform.serve(client, raise_errors=True):
            chat = platform.chat()
            await chat.say("hi")
            await chat.next_message()

    with pytest.raises(KeyError, match="late"):
        await test()


@on_both
async def test_a_filters_failure_takes_the_place_of_the_assertion_that_it_broke(platform, client):
    fails(client, KeyError(), lambda message: 1 / 0)

    async def test():
        async with platform.serve(client, raise_errors=True):
            assert await codes(await platform.chat().say("hi")) == [200]

    with pytest.raises(ZeroDivisionError):
        await test()


@on_both
async def test_a_handlers_exit_does_not_end_the_test_run(platform, client):
    fails(client, SystemExit(3))

    async def test():
        async with platform.serve(client, raise_errors=True):
            await platform.chat().say("hi")
            await anyio.sleep_forever()

    with pytest.raises(RuntimeError, match="a handler raised SystemExit"):
        await test()


@on_both
async def test_raise_errors_covers_one_client_and_leaves_the_tests_own_errors(platform, client):
    other = platform.client(app_id="cli_other")
    fails(other, KeyError())
    fails(client, KeyError(), filters.command("never"))

    async def test():
        async with platform.serve(client, raise_errors=True):
            async with platform.serve(other):
                assert await codes(await platform.chat(app_id="cli_other").say("hi")) == [500]
            raise ValueError("the test's own")

    with pytest.raises(ValueError, match="own"):
        await test()


async def test_a_timeout_does_not_blame_an_earlier_block(platform):
    client = platform.client()

    @client.on("t", attempts=1)
    async def fail(event):
        raise KeyError

    async with platform.serve(client):
        await (await platform.push("t")).ack()
    async with platform.serve(client):
        with pytest.raises(TimeoutError) as caught:
            await platform.chat().next_message(timeout=0.01)
    assert "KeyError" not in str(caught.value)
