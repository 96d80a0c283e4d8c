"""Conversations: what belongs to one, its line, its log, and interrupting an answer in it."""

import anyio
import pytest
import trio
from replaying import bot, fail_once, visible
from replicas import make, only, say, serving
from support import eventually, every_inbox, on_both, texts, toast

import lark_trio
from lark_trio import Limits, Timing, cards, filters

BUTTON = cards.card(cards.button("Go", "go"))


async def done(chat, text, **options):
    delivery = await chat.say(text, **options)
    await delivery.handled()
    return delivery


@on_both
async def test_what_belongs_to_one(platform, client):
    keys = {}

    @client.on_message()
    async def note(message):
        keys[message.text] = message.conversation.key
        assert client.conversation(message.conversation.key) == message.conversation

    async with platform.serve(client, raise_errors=True):
        direct, group = platform.chat(), platform.chat(group=True)
        await done(direct, "d2", topic=await done(direct, "d1"))
        await done(group.as_user("Bob"), "t2", topic=await done(group, "t1"))
        await done(group, "c3", quote=await done(group, "c2", quote=await done(group, "c1")))
    assert len({(text[0], key) for text, key in keys.items()}) == len(set(keys.values())) == 3
    for bad in ("", "ou_ann", None, f"tenant/{direct.id}"):
        with pytest.raises(ValueError, match="not the key of a conversation"):
            client.conversation(bad)


@every_inbox
@on_both
async def test_its_messages_clicks_and_timers_share_one_line(platform, inbox):
    client, group = platform.client(inbox=inbox), platform.chat(group=True)
    seen, go = [], anyio.Event()

    @client.on_message(ordered="conversation")
    async def talk(message):
        if message.text == "slow":
            await message.conversation.state.set("about", "tea")
            await message.schedule("later", after=0)
            await message.reply(BUTTON, in_thread=True)
            await go.wait()
        seen.append((message.text, await message.conversation.state.get("about")))

    @client.on_card_action(ordered="conversation")
    @client.on_timer("later", ordered="conversation")
    async def other(event):
        seen.append((type(event).__name__, await event.conversation.state.get("about")))

    async with platform.serve(client, raise_errors=True), anyio.create_task_group() as tasks:
        first = await group.say("slow")
        tasks.start_soon(group.click, await group.next_message(), "Go")
        await group.say("follow-up", topic=first)
        await done(group.as_user("Bob"), "stranger")
        await anyio.sleep(0.3)
        assert seen == [("stranger", None)]
        go.set()
        await eventually(lambda: len(seen) == 5)
    assert seen[1] == ("slow", "tea")
    assert sorted(seen[2:]) == [("CardAction", "tea"), ("Timer", "tea"), ("follow-up", "tea")]


@pytest.mark.parametrize("group", [False, True])
async def test_a_click_knows_its_conversation_however_the_card_was_sent(platform, group):
    client, chat, keys = platform.client(), platform.chat(group=group), []

    @client.on_message()
    async def talk(message):
        keys.append(message.conversation.key)
        async with message.stream() as out:
            await out.end_with(cards.button("Go", "go"))
        click = await message.ask(BUTTON, timeout=60)
        keys.append(click.conversation.key)
        fail_once(message)

    @client.on_card_action()
    async def clicked(click):
        keys.append(click.conversation.key)

    async with platform.serve(client):
        asked = await chat.say("hi")
        streamed, question = await chat.next_message(), await chat.next_message()
        await chat.click(question, "Go")
        await eventually(lambda: len(keys) == 4)
        await asked.handled()
        await chat.click(streamed, "Go")
        await client.conversation(keys[0]).reply(BUTTON)
        await chat.click(card := await chat.next_message(), "Go")
    assert keys == [keys[0]] * 6
    assert card.reply_to == (asked.message_id if group else None)


@pytest.mark.parametrize("group", [False, True])
@pytest.mark.parametrize("ordered", [False, "conversation"])
async def test_the_conversation_of_any_other_card_is_asked_for_or_refused(platform, group, ordered):
    client, chat = platform.client(), platform.chat(group=group)

    @client.on_card_action(ordered=ordered)
    @client.on_message()
    async def tell(event):
        try:
            await event.reply(event.conversation.key)
        except ValueError as error:
            await event.reply(str(error))

    async with platform.serve(client):
        await client.api.send(chat.id, BUTTON)
        await chat.click(card := await chat.next_message(), "Go")
        await chat.say("hi", quote=card)
        of_click, of_reply = await texts(chat, 2)
    assert of_click == of_reply if ordered else 'ordered="conversation"' in of_click


@every_inbox
async def test_a_log_is_written_once_and_read_the_same_in_a_replay(platform, inbox):
    client, chat, read = bot(platform, inbox), platform.chat(), []

    @client.on_message()
    async def talk(message):
        log = message.conversation.log
        read.append(await log.last(3))
        if message.text == "new":
            await log.clear()
        await log.append(message.text, {"lines": "a\nb\u2028"})
        fail_once(message)

    async with platform.serve(client):
        for text in ("one", "two", "new"):
            await done(chat, text)
    item, log = {"lines": "a\nb\u2028"}, client.conversation(chat.id).log
    assert read[::2] == read[1::2] == [[], ["one", item], [item, "two", item]]
    assert await log.last(100) == ["new", item]
    with pytest.raises(ValueError, match="from 1"):
        await log.last(0)
    with pytest.raises(ValueError, match="1,048,576 bytes"):
        await log.append("fits", "x" * 2**20)
    assert await log.last(1) == [item]


@every_inbox
async def test_logs_are_cut_oldest_first_and_leave_state_its_room(platform, inbox):
    limits = Limits(log_bytes=2_000_000, state_bytes=100_000)
    client = platform.client(inbox=inbox, limits=limits, timing=Timing(log_age=100))
    conversation = client.conversation("oc_1")
    async with platform.serve(client):
        for number in range(5):
            await conversation.log.append([number, "x" * 900_000])
        await conversation.state.set("key", "y" * 50_000)
        assert [number for number, _ in await conversation.log.last(9)] == [3, 4]
        await platform.advance(101)
        await conversation.log.append("young")
        assert await conversation.log.last(9) == ["young"]


async def test_unfollow(platform):
    client, group = platform.client(), platform.chat(group=True)

    @client.on_message(filters.mentions_bot | filters.followed)
    async def talk(message):
        conversation = message.conversation
        await (conversation.unfollow() if message.text == "bye" else conversation.follow())

    async with platform.serve(client):
        first = await done(group, "hi", mention_bot=True)
        outcomes = [await (await group.say(t, topic=first)).handled() for t in ("a", "bye", "b")]
    assert outcomes == ["handled", "handled", "unhandled"]


def interruptible(client, ends, ordered="conversation"):
    @client.on_message(filters.command("help"), ordered=False)
    async def help(message): ...

    @client.on_message(ordered=ordered)
    async def talk(message):
        async with message.stream(interruptible=True) as out:
            await out.write(f"re: {message.text}")
            await anyio.sleep(60 if message.text == "slow" else 0)
        ends.append((out.text, out.stopped))


@pytest.mark.parametrize("ordered", ["conversation", False])
@every_inbox
@on_both
async def test_only_the_askers_next_message_in_the_line_interrupts(platform, inbox, ordered):
    client, group, ends = platform.client(inbox=inbox), platform.chat(group=True), []
    interruptible(client, ends, ordered)
    async with platform.serve(client, raise_errors=True):
        first = await group.say("slow")
        card = await group.next_message()
        await group.as_user("Bob").say("from Bob", topic=first)
        await done(group, "/help", topic=first)
        await done(group, "elsewhere")
        assert card.streaming
        await done(group, "next", topic=first)
        await first.handled()
    assert ("re: slow", True) in ends
    assert ("re: next", False) in ends
    assert (card.text, card.streaming) == ("re: slow", False)


async def test_a_message_that_is_queued_already_interrupts(platform):
    client, chat, ends = bot(platform), platform.chat(), []
    go = trio.Event()

    @client.middleware
    async def hold(event, call_next):
        await go.wait()
        await call_next()

    interruptible(client, ends)
    async with platform.serve(client):
        await (await chat.say("slow")).ack()
        await (last := await chat.say("next")).ack()
        go.set()
        await last.handled()
    assert [stopped for _, stopped in ends] == [True, False]


async def test_an_interruption_comes_by_another_replica(platform, redis_server):
    clients, chat, ends = [make(platform, redis_server.url) for _ in "ab"], platform.chat(), []
    for client in clients:
        interruptible(client, ends)
    async with serving(platform, *clients) as (one, other):
        await say(platform, one, chat, "slow")
        await chat.next_message()
        await say(platform, other, chat, "next")
        await eventually(lambda: len(ends) == 2)
    assert ends == [("re: slow", True), ("re: next", False)]


@every_inbox
@on_both
async def test_an_interrupted_answer_stays_as_it_was_in_a_replay(platform, inbox):
    client, chat = bot(platform, inbox), platform.chat()

    @client.on_message(ordered="conversation")
    async def talk(message):
        async with message.conversation.stream(interruptible=True) as out:
            await out.write(f"{message.text} {message.attempt}")
            await anyio.sleep(60 if message.text == "slow" else 0)
        await message.conversation.log.append([out.text, out.stopped, out.message_id])
        if out.stopped:
            fail_once(message)

    async with platform.serve(client):
        await chat.say("slow")
        await chat.next_message()
        await done(chat, "next")
        one, two = (message.id for message in chat.messages)
        log = await client.conversation(chat.id).log.last(9)
    assert log == [["slow 1", True, one], ["next 1", False, two]]
    assert visible(chat) == ["slow 1", "next 1"]


@every_inbox
@on_both
async def test_a_throttle_counts_each_event_once(platform, inbox):
    client, ann = bot(platform, inbox), platform.chat(group=True)
    client.middleware(lark_trio.throttle(2, per=60, say="Slow down."))

    @client.on_card_action()
    @client.on_message()
    async def talk(message):
        fail_once(message)
        await message.reply(message.text)

    async with platform.serve(client):
        for text in "1234":
            await done(ann, text)
        await done(ann.as_user("Bob"), "Bob's")
        await client.api.send(ann.id, BUTTON)
        assert toast(await ann.click(ann.messages[-1], "Go")) == "Slow down."
        await platform.advance(61)
        await done(ann, "5")
    assert [text for text in visible(ann) if text] == ["1", "2", "Slow down.", "Bob's", "5"]


async def test_a_throttle_is_shared_by_replicas(platform, redis_server):
    clients, passed = [make(platform, redis_server.url) for _ in "ab"], []
    for client in clients:
        client.middleware(lark_trio.throttle(3, per=60))

        @client.on_message()
        async def talk(message):
            passed.append(message.text)

    async with serving(platform, *clients) as links:
        sent = []
        for link in links * 4:
            with only(platform, link):
                sent.append(await platform.chat().say("hi"))
        for delivery in sent:
            await delivery.handled()
    assert len(passed) == 3


async def test_a_throttle_lets_a_dialogue_go_on_after_a_restart(platform):
    client, chat = bot(platform), platform.chat()
    client.middleware(lark_trio.throttle(1, per=60))

    @client.on_message()
    async def talk(message):
        await message.sleep(100 if message.text == "first" else 0)
        await message.reply(message.text)

    async with platform.serve(client):
        await chat.say("first")
        await trio.sleep(0.2)
        await platform.restart(client)
        await platform.advance(70)
        await done(chat, "second")
        await platform.advance(40)
        assert await texts(chat, 2) == ["second", "first"]


async def test_a_later_message_does_not_stop_the_replay_of_a_finished_answer(platform):
    client, chat, go = bot(platform), platform.chat(), trio.Event()

    @client.on_message()
    async def talk(message):
        async with message.stream(interruptible=True) as out:
            await trio.sleep(0.05)
            await out.write(message.text)
        await message.conversation.log.append(out.text)
        await go.wait()
        fail_once(message)

    async with platform.serve(client):
        await chat.say("one")
        await (await chat.next_message()).finished()
        await (last := await chat.say("two")).ack()
        go.set()
        await last.handled()
        assert await client.conversation(chat.id).log.last(9) == visible(chat) == ["one", "two"]


async def test_a_store_apps_key_names_its_tenant(platform):
    client, keys = platform.client(store_app=True), []

    @client.on_message(ordered="conversation")
    async def talk(message):
        await message.conversation.log.append(message.text)
        keys.append(message.conversation.key)

    async with platform.serve(client, webhook=True):
        await (await platform.push_ticket()).ack()
        await done(chat := platform.chat(tenant="other"), "hi")
        assert keys == [f"other/{chat.id}"]
        assert await client.conversation(keys[0]).log.last(1) == ["hi"]
        await client.conversation(keys[0]).reply("later")
    assert visible(chat) == ["later"]


async def test_a_function_orders_other_events_than_messages(platform):
    client, seen = bot(platform), []

    @client.on("table.changed", ordered=lambda event: event.data["table"])
    @client.on_timer("page", ordered=lambda timer: timer.data["table"])
    async def note(event):
        await trio.sleep(event.data["takes"])
        seen.append(event.data["takes"])

    async with platform.serve(client):
        await (await platform.push("table.changed", {"table": "a", "takes": 0.6})).ack()
        await client.schedule("page", {"table": "a", "takes": 0}, after=0)
        await platform.push("table.changed", {"table": "b", "takes": 0.01})
        await eventually(lambda: len(seen) == 3)
    assert seen == [0.01, 0.6, 0]


async def test_a_stop_button_does_not_wait_in_its_conversations_line(platform):
    client, chat = bot(platform), platform.chat(group=True)

    @client.on_card_action(ordered="conversation")
    @client.on_message(ordered="conversation")
    async def talk(event):
        async with event.stream(stop_button="Stop"):
            await trio.sleep_forever()

    async with platform.serve(client):
        asked = await chat.say("hi")
        await chat.click(await chat.next_message(), "Stop")
        assert await asked.handled() == "handled"
    assert len(chat.messages) == 1


async def test_an_answer_after_a_wait_is_interrupted_by_another_replica(platform, redis_server):
    clients, chat, ends = [make(platform, redis_server.url) for _ in "ab"], platform.chat(), []

    async def talk(message):
        if message.text == "slow":
            await message.ask(BUTTON, timeout=60)
            async with message.stream(placeholder="Hm", interruptible=True):
                await trio.sleep_forever()
        ends.append(message.text)

    for client in clients:
        client.on_message(ordered="conversation")(talk)
    async with serving(platform, *clients) as (one, other):
        await say(platform, one, chat, "slow")
        question = await chat.next_message()
        await say(platform, other, chat, "meanwhile")
        await eventually(lambda: ends)
        await chat.click(question, "Go")
        await chat.next_message()
        await say(platform, other, chat, "next")
        await eventually(lambda: len(ends) == 3)
    assert ends == ["meanwhile", "slow", "next"]
