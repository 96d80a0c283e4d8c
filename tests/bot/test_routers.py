"""Routers, and how often a filter is tested."""

from collections import Counter

import anyio
import pytest
from support import CLICK, MESSAGE, both_sources, eventually, on_both, outcomes, texts

import lark_trio
from lark_trio import Limits, Router, cards, filters

pytestmark = both_sources


def says(registry, word, *conditions, **options):
    @registry.on_message(*conditions, **options)
    async def handler(message):
        await message.reply(word)


@on_both
async def test_a_routers_filters_middleware_and_hooks_cover_its_own_handlers(platform):
    client, log = platform.client(limits=lark_trio.Limits(attempts=1)), []
    admin, danger, public = Router(filters.sender("ou_ann")), Router(), Router()
    for name, registry in {"client": client, "admin": admin, "danger": danger}.items():

        @registry.middleware
        async def layer(event, call_next, name=name):
            log.append(name)
            return await call_next()

        @registry.on_error
        async def hook(event, error, name=name):
            log.append(f"{name} saw {error}")

    admin.include(danger)
    client.include(admin)
    client.include(public)

    @danger.on_message(filters.command("fail"))  # after the `include`, which still counts
    async def fail(message):
        raise ValueError("danger")

    @public.on_message()
    async def rest(message):
        raise ValueError("public")

    async with platform.serve(client):
        ann = platform.chat(group=True)
        sent = await ann.say("/fail"), await ann.as_user("Bob").say("/fail")
        assert await outcomes(*sent) == ["dead"] * 2
    assert log == [
        *("client", "admin", "danger"),
        *("danger saw danger", "admin saw danger", "client saw danger"),
        *("client", "client saw public"),
    ]


@on_both
async def test_handlers_are_tried_in_the_order_of_inclusion_and_the_catch_all_last(platform):
    client, router = platform.client(), Router()

    @router.on("*")
    async def anything(event):
        await event.reply("anything")

    says(client, "first", filters.pattern("a"))
    client.include(router)
    says(client, "last", filters.pattern("[abc]"))
    says(router, "router", filters.pattern("[ab]"))
    async with platform.serve(client):
        chat = platform.chat()
        for text in "abcd":
            await outcomes(await chat.say(text))
        assert await texts(chat, 4) == ["first", "router", "last", "anything"]


@on_both
async def test_one_router_serves_many_apps(platform):
    router, opened = Router(), []
    clients = [platform.client(app_id=f"cli_{n}") for n in range(2)]

    @router.lifespan
    async def resources(client):
        opened.append(client.app_id)
        yield

    @router.on_message()
    async def which(message):
        index = [client.api for client in clients].index(message.api)
        await message.api.send(message.chat_id, str(index))

    for client in clients:
        client.include(router)
    async with platform.serve(clients[0]), platform.serve(clients[1]):
        for n in range(2):
            chat = platform.chat(app_id=f"cli_{n}")
            await chat.say("hi")
            assert await texts(chat, 1) == [str(n)]
    assert opened == ["cli_0", "cli_1"]


def test_mistakes_are_refused_and_change_nothing():
    client = lark_trio.Client("a", "s", domain="http://127.0.0.1:9")
    outer, inner, late = Router(filters.group), Router(), Router()

    async def predicate(event): ...

    outer.include(inner)
    client.include(outer)
    for parent, child in ((inner, outer), (inner, inner)):
        with pytest.raises(ValueError, match="cannot include itself"):
            parent.include(child)
    with pytest.raises(ValueError, match="already"):
        client.include(outer)
    with pytest.raises(TypeError, match="Router"):
        outer.include(client)
    with pytest.raises(TypeError, match=r"filters\.Filter"):
        Router(predicate)
    says(inner, "every group message")
    with pytest.raises(ValueError, match="can never run"):
        says(outer, "unreachable")
    says(client, "every other message")
    says(late, "too late")
    with pytest.raises(ValueError, match="can never run"):
        client.include(late)
    client.on("t")(predicate)
    for options, said in [
        ({"ordered": "topic"}, '"thread"'),
        ({"ordered": predicate}, "plain function"),
        ({"ordered": lambda: 1}, "argument"),
        ({"batch": -1}, "seconds"),
        ({"batch": True}, "seconds"),
        ({"batch": 1, "ordered": False}, "drop one"),
    ]:
        with pytest.raises((ValueError, TypeError), match=said):
            Router().on_message(**options)


@on_both
async def test_each_filter_is_tested_once_in_a_run(platform):
    client, tests, chat = platform.client(), Counter(), platform.chat()

    def counted(name):
        return lambda message: tests.update([name]) or name in ("router", message.text)

    router = Router(counted("router"))
    says(router, "a", counted("a"))
    says(router, "b", counted("b"), ordered=False)
    says(router, "c", counted("c"), ordered="thread")
    says(router, "d", counted("d"))
    client.include(router)
    async with platform.serve(client):
        for text in "abcde":
            tests.clear()
            await outcomes(await chat.say(text))
            assert set(tests.values()) == {1}
    assert [message.text for message in chat.messages] == list("abcd")


@on_both
async def test_filters_run_inside_the_concurrency_limit(platform):
    client, inside, most = platform.client(limits=Limits(concurrency=2)), set(), []

    async def slow(message):
        inside.add(message)
        most.append(len(inside))
        await anyio.sleep(0.02)
        inside.remove(message)
        return True

    says(client, "ok", filters.Filter(slow), ordered=False)
    says(client, "other")
    async with platform.serve(client):
        await outcomes(*[await platform.chat().say("hi") for _ in range(20)])
    assert (len(most), max(most)) == (20, 2)


@on_both
async def test_a_filter_in_the_usual_line_sees_what_earlier_messages_did(platform):
    client, known = platform.client(), set()
    says(client, "stopped", filters.command("stop"), ordered=False)
    says(client, "again", lambda message: message.chat_id in known)

    @client.on_message()
    async def greet(message):
        await anyio.sleep(0.05)
        known.add(message.chat_id)
        await message.reply("welcome")

    async with platform.serve(client):
        chat = platform.chat()
        await outcomes(await chat.say("1"), await chat.say("2"))
        assert await texts(chat, 2) == ["welcome", "again"]


@pytest.mark.parametrize("ordered", [True, False])
@on_both
async def test_a_match_belongs_to_the_handler_that_runs(platform, ordered):
    client, router, seen = platform.client(), Router(filters.pattern("router (.)")), []
    number = filters.pattern(r"#(\d+)")

    async def note(message):
        seen.append(message.match and message.match[1])

    router.on_message(filters.direct)(note)
    client.include(router)
    client.on_message(number, filters.group, ordered=ordered)(note)
    client.on_message((number & filters.group) | filters.command("or"))(note)
    client.on_message(filters.command("either") & (filters.group | number))(note)
    client.on_message()(note)
    async with platform.serve(client):
        for text in ("see #7", "/or #7", "/either #8", "router x #9"):
            await outcomes(await platform.chat().say(text))
    assert seen == [None, None, "8", "x"]


@on_both
async def test_a_plain_handler_waits_in_no_line_whatever_is_beside_it(platform):
    client, release = platform.client(), anyio.Event()
    says(client, "help", filters.command("help"))

    @client.on(MESSAGE)
    async def slow(event):
        await release.wait()

    async with platform.serve(client):
        chat = platform.chat()
        await chat.say("one")
        await chat.say("two")
        await eventually(lambda: client.stats.running == 2)
        release.set()


@pytest.mark.parametrize("early", [False, True])
@on_both
async def test_a_card_handler_can_give_a_bare_card(platform, early):
    client, chat = platform.client(), platform.chat()

    @client.on(CLICK)
    async def done(click):
        return await click.answer(cards.card("Done")) if early else cards.card("Done")

    async with platform.serve(client):
        await client.api.send(chat.id, cards.card(cards.button("Go", "go")))
        card = await chat.next_message()
        await chat.click(card, "Go")
    assert card.text == "Done"
