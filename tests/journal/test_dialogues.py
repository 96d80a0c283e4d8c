"""A question outlives any deploy, and no answer reaches another question."""

import time
from datetime import timedelta

import anyio
import pytest
from replaying import bot, dead, fail_once, given_up, visible
from support import MESSAGE, codes, eventually, every_inbox, on_both, run_cli, texts, toast

from lark_trio import DoNotRetry, Limits, cards, filters

DAY = 86400


def question(text="Sure?"):
    return cards.card(text, cards.button("Yes", "yes"), cards.button("No", "no"))


def approves(client, runs):
    @client.on_message(filters.command("expense"), filters.max_age(60))
    async def expense(message):
        runs.append(message.attempt)
        try:
            click = await message.ask(question(), to="ou_boss", timeout=timedelta(days=3))
        except TimeoutError:
            return await message.reply("Nobody decided.")
        await click.answer(cards.card("Decided"))
        await message.reply(f"Decided: {click.value}")


@every_inbox
@on_both
async def test_ten_deploys_cost_one_more_run(platform, inbox):
    client, ann, boss, runs = bot(platform, inbox), platform.chat(), platform.chat("Boss"), []
    approves(client, runs)

    @client.on_message()
    async def echo(message):
        await message.reply("echo")

    async with platform.serve(client):
        assert await (await ann.say("/expense")).handled() == "waiting"
        await ann.say("hello")
        assert await texts(ann, 1) == ["echo"], "a wait does not hold up its chat"
        for _ in range(10):
            await platform.restart(client)
        await platform.advance(2 * DAY)
        assert runs == [1]
        await boss.click(card := await boss.next_message(), "Yes")
        assert (await texts(ann, 1), card.text, runs) == (["Decided: yes"], "Decided", [1, 1])
    assert len(boss.messages) == 1


@pytest.mark.parametrize("deploys", [False, True])
@every_inbox
@on_both
async def test_a_deadline_holds_and_a_late_click_is_told(platform, inbox, deploys):
    client, ann, boss = bot(platform, inbox), platform.chat(), platform.chat("Boss")
    approves(client, [])
    async with platform.serve(client):
        await (await ann.say("/expense")).handled()
        await platform.advance(2 * DAY)
        if deploys:
            await platform.restart(client)
        await platform.advance(DAY + 1)
        assert await texts(ann, 1) == ["Nobody decided."]
        late = (await boss.click(await boss.next_message(), "Yes")).result["toast"]
    assert (late["i18n"]["en_us"], late["i18n"]["zh_cn"]) == (late["content"], "此问题已结束。")


@pytest.mark.parametrize("deploys", [False, True])
@every_inbox
async def test_by_names_who_may_answer(platform, inbox, deploys):
    client, ann, group = bot(platform, inbox), platform.chat(), platform.chat(group=True)

    @client.on_message()
    async def handler(message):
        for wrong in ({}, {"by": [], "anyone": False}, {"by": "a@b.example"}):
            with pytest.raises(ValueError, match="by="):
                await message.ask(question(), to=group.id, timeout=60, **wrong)
        with pytest.raises(ValueError, match="14 days"):
            await message.ask(question(), timeout=15 * DAY)
        click = await message.ask(question(), to=group.id, by=["ou_bo", "ou_cy"], timeout=60)
        await message.reply(click.operator.open_id)

    async with platform.serve(client):
        assert await (await ann.say("go")).handled() == "waiting"
        if deploys:
            await platform.restart(client)
        card = await group.next_message()
        assert "somebody else" in toast(await group.click(card, "Yes"))
        await group.as_user("Cy").click(card, "Yes")
        assert await texts(ann, 1) == ["ou_cy"]


@every_inbox
@on_both
async def test_a_timer_can_ask_and_sleep(platform, inbox):
    client, chat = bot(platform, inbox), platform.chat()

    @client.on_timer("t")
    async def nag(timer):
        click = await timer.ask(question(), to=chat.open_id, timeout=60)
        await click.answer(cards.toast("ok"))
        await timer.sleep(timedelta(days=1))
        await click.reply("Tomorrow")

    @client.on_message()
    async def other(message): ...

    async with platform.serve(client):
        await client.schedule("t", after=0)
        assert toast(await chat.click(await chat.next_message(), "Yes")) == "ok"
        await platform.restart(client)
        await platform.advance(DAY - 60)
        assert len(chat.messages) == 1
        await platform.advance(61)
        assert await texts(chat, 1) == ["Tomorrow"]


@every_inbox
@on_both
async def test_a_click_is_replayed(platform, inbox):
    client, chat = bot(platform, inbox), platform.chat()

    @client.on_message()
    async def order(message):
        click = await message.ask(question(), timeout=60)
        await click.answer(cards.card("Ordered"))
        fail_once(message)
        await message.reply(f"Placed: {click.value}")

    async with platform.serve(client):
        await chat.say("go")
        await chat.click(await chat.next_message(), "Yes")
        await chat.next_message()
    assert visible(chat) == ["Ordered", "Placed: yes"]


async def test_an_uncaught_timeout_is_final(platform):
    client, chat, deleted = bot(platform), platform.chat(), []

    @client.on_message()
    async def handler(message):
        deleted.append(await message.ask(question("Delete it all?"), timeout=0.1))

    async with platform.serve(client):
        await chat.say("go")
        await eventually(lambda: (MESSAGE, "dead") in client.stats.events)
        assert "no longer open" in toast(await chat.click(await chat.next_message(), "Yes"))
    assert (deleted, client.stats.events[MESSAGE, "failed"]) == ([], 1)


async def test_a_wait_does_not_count_against_the_handlers_time(clock, platform):
    client, chat = bot(platform, "memory"), platform.chat()

    @client.on_message()
    async def handler(message):
        await message.reply((await message.wait_for_message(timeout=3600)).text)

    async with platform.serve(client):
        await chat.say("go")
        await platform.advance(16 * 60)
        await anyio.sleep(16 * 60)
        await chat.say("answer")
        assert await texts(chat, 1) == ["answer"]


async def test_a_click_with_no_card_named_is_only_on_an_unanswered_card_of_this_run(platform):
    client, chat = bot(platform), platform.chat()

    @client.on_message()
    async def handler(message):
        with pytest.raises(ValueError, match="no card"):
            await message.wait_for_click(timeout=60)
        await message.ask(question("First?"), timeout=60)
        await message.reply(question("Delete them?"))
        await message.reply(f"Delete: {(await message.wait_for_click(timeout=60)).value}")

    async with platform.serve(client):
        await client.api.send(chat.id, question("A vote"))
        await chat.say("go")
        vote, first = await chat.next_message(), await chat.next_message()
        await chat.click(first, "Yes")
        real = await chat.next_message()
        for other in (vote, first):
            await chat.click(other, "Yes")
        await chat.click(real, "No")
        assert await texts(chat, 1) == ["Delete: no"]


async def test_nothing_older_than_the_dialogue_answers_it(platform):
    client, chat = bot(platform), platform.chat()

    @client.on_message(filters.command("delete"))
    async def handler(message):
        await message.reply((await message.wait_for_message(timeout=60)).text)

    async with platform.serve(client):
        await (await chat.say("/delete")).handled()
        old = str(int(time.time() - 6 * 3600) * 1000)
        assert (
            await (await chat.send("text", {"text": "yes"}, create_time=old)).handled()
            == "unhandled"
        )
        await chat.say("no")
        assert await texts(chat, 1) == ["no"]


async def test_a_card_that_goes_in_parts_is_answered_on_its_last(platform):
    client, chat = bot(platform), platform.chat()
    tables = "\n\n".join(f"| {n} |\n| - |\n| x |" for n in range(12))

    @client.on_message()
    async def handler(message):
        card = cards.card(cards.markdown(tables), cards.button("Yes", "yes"))
        await message.reply((await message.ask(card, timeout=60)).value)

    async with platform.serve(client):
        await (await chat.say("go")).handled()
        assert len(chat.messages) > 1
        await chat.click(chat.messages[-1], "Yes")
        await platform.until(lambda: chat.messages[-1].text == "yes")


@on_both
async def test_middleware_that_fails_once_on_an_answer_does_not_lose_it(platform):
    client, chat, seen = bot(platform), platform.chat(), []

    @client.middleware
    async def count(event, call_next):
        await client.state.update("events", lambda n: n + 1, 0)
        seen.append(event.text)
        assert seen != ["go", "answer"]
        return await call_next()

    @client.on_message()
    async def handler(message):
        await message.reply((await message.wait_for_message(timeout=60)).text)

    async with platform.serve(client):
        await codes(await chat.say("go"), await chat.say("answer"))
        assert await texts(chat, 1) == ["answer"]
    assert await client.state.get("events") == 2


async def test_of_several_waits_the_newest_is_asked_first(platform):
    client, chat = bot(platform), platform.chat()

    @client.on_message(filters.command("ask"))
    async def handler(message):
        answer = await message.wait_for_message(~filters.command("ask"), timeout=60)
        await message.reply(f"{message.arguments}: {answer.text}")

    async with platform.serve(client):
        for text in ("/ask old", "/ask new"):
            await (await chat.say(text)).handled()
        await platform.restart(client)
        await codes(await chat.say("a"), await chat.say("b"))
        await chat.next_message(), await chat.next_message()
    assert sorted(visible(chat)) == ["new: a", "old: b"]


@every_inbox
async def test_a_set_after_a_wait_does_not_lose_anothers_change(platform, inbox):
    client, chat = bot(platform, inbox), platform.chat()
    errors = given_up(client)

    @client.on_message()
    async def handler(message):
        seats = await client.state.get("seats", 10)
        await message.wait_for_message(timeout=60)
        await client.state.set("seats", seats - 1)

    async with platform.serve(client):
        await (await chat.say("book")).handled()
        await client.state.set("seats", 5)
        await platform.restart(client)
        await chat.say("yes")
        await eventually(lambda: errors)
    assert ("use `update`" in errors[0], await client.state.get("seats")) == (True, 5)


@every_inbox
@on_both
async def test_a_reminder_beside_a_wait_outlives_deploys(platform, inbox):
    client, chat = bot(platform, inbox), platform.chat()

    @client.on_message()
    async def handler(message):
        async def remind():
            await message.sleep(DAY)
            await message.reply("Still there?")

        try:
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(remind)
                click = await message.ask(question(), timeout=3 * DAY)
                tasks.cancel_scope.cancel()
        finally:
            await message.state.update("ends", lambda n: n + 1, 0)
        await message.reply(f"{click.value} {await message.state.get('ends')}")

    async with platform.serve(client):
        await (await chat.say("go")).handled()
        card = await chat.next_message()
        await platform.restart(client)
        await platform.advance(DAY + 1)
        assert await texts(chat, 1) == ["Still there?"]
        await platform.restart(client)
        await chat.click(card, "Yes")
        assert await texts(chat, 1) == ["yes 1"]


@every_inbox
async def test_waits_have_a_bound(platform, inbox):
    client = bot(platform, inbox, Limits(waits=2))

    @client.on_message()
    async def handler(message):
        await message.sleep(60)

    async with platform.serve(client):
        outcomes = [await (await platform.chat().say("go")).handled() for _ in range(3)]
    assert outcomes == ["waiting", "waiting", "dead"]


async def test_a_start_runs_no_waiting_event(platform):
    client, chat, runs = bot(platform), platform.chat(group=True), []

    @client.on_message()
    async def handler(message):
        runs.append(message.text)
        await message.wait_for_message(timeout=600)

    async with platform.serve(client):
        sent = [await chat.as_user(f"U{n}").say("go") for n in range(300)]
        await sent[-1].handled()
        await platform.restart(client)
        await (await chat.as_user("U7").say("answer")).handled()
        assert (len(runs), client.stats.running) == (301, 0)


# The handler changes between two runs


async def after_a_deploy(platform, old, new, act):
    """Both versions are called `handler`. Returns what the user sees, and any hook's errors."""
    chat, clients = platform.chat(), [bot(platform) for _ in "12"]
    for client, version in zip(clients, (old, new), strict=True):

        @client.on_message(filters.command("go"))
        async def handler(message, version=version):
            await version(message)

    errors = given_up(clients[1])
    async with platform.serve(clients[0]):
        await (await chat.say("/go")).handled()
        if act.__doc__ == "twice":
            await act(chat)
    async with platform.serve(clients[1]):
        await act(chat)
        await eventually(lambda: not clients[1].stats.running or len(chat.messages) > 1 or errors)
        await eventually(lambda: len(chat.messages) > 1 or errors)
    return visible(chat), errors


async def says_yes(chat):
    await (await chat.say("yes")).handled()


async def clicks_yes(chat):
    await chat.click(chat.messages[0], "Yes")


def in_words(text, **options):
    async def version(message):
        await message.reply(text)
        await message.reply(
            f"{text} {(await message.wait_for_message(timeout=60, **options)).text}"
        )

    return version


def by_card(text, **options):
    async def version(message):
        await message.reply(
            f"{text} {(await message.ask(question(text), timeout=60, **options)).value}"
        )

    return version


async def test_other_wording_voids_the_answer_and_asks_anew(platform):
    found = await after_a_deploy(platform, in_words("Keep?"), in_words("Delete?"), says_yes)
    assert found == (["Keep?", "Delete?"], [])


async def test_another_card_too_and_the_old_one_says_so(platform):
    (old, new), errors = await after_a_deploy(
        platform, by_card("Keep?"), by_card("Delete?"), clicks_yes
    )
    assert ("no longer open" in old, new.startswith("Delete?"), errors) == (True, True, [])


async def test_with_a_name_the_wording_may_change(platform):
    old, new = by_card("Keep?", name="keep"), by_card("Keep it?", name="keep")
    (card, reply), errors = await after_a_deploy(platform, old, new, clicks_yes)
    assert (card.startswith("Keep?"), reply, errors) == (True, "Keep it? yes", [])


async def test_a_step_may_be_added(platform):
    async def new(message):
        await message.step("added", anyio.sleep, 0)
        await by_card("Keep?")(message)

    (_, reply), errors = await after_a_deploy(platform, by_card("Keep?"), new, clicks_yes)
    assert (reply, errors) == ("Keep? yes", [])


async def test_a_run_that_ends_without_its_open_wait_is_dead(platform):
    async def new(message): ...

    (card,), (error,) = await after_a_deploy(platform, by_card("Keep?"), new, clicks_yes)
    assert ("no longer open" in card, "without coming to 'Keep?'" in error) == (True, True)


async def test_so_is_one_that_asks_something_else_where_an_answer_was_used(platform):
    def two(first):
        async def version(message):
            await in_words(first)(message)
            await in_words("More?")(message)

        return version

    async def twice(chat):
        """twice"""
        await says_yes(chat)

    _, errors = await after_a_deploy(platform, two("Keep?"), two("Delete?"), twice)
    assert "it asks 'Delete?' where an earlier run asked 'Keep?'" in errors[0]


@pytest.mark.parametrize("change", ["gone", "refused"])
async def test_a_replay_that_cannot_reach_its_handler_is_dead_and_can_be_retried(platform, change):
    chat, (old, new) = platform.chat(), [bot(platform) for _ in "12"]

    async def let_in(event, call_next):
        return await call_next()

    async def refuse(event, call_next): ...

    async def handler(message):
        await by_card("Keep?")(message)

    old.middleware(let_in)
    old.on_message()(handler)
    new.middleware(refuse)
    new.on_message()(handler if change == "refused" else by_card("other"))
    errors = given_up(new)
    async with platform.serve(old):
        await (await chat.say("go")).handled()
    async with platform.serve(new):
        await platform.advance(61)
        await eventually(lambda: errors)
    assert ("is gone" if change == "gone" else "middleware has turned away") in errors[0]
    assert (await run_cli("inbox", "retry", "--all", "--inbox", "sqlite:///bot.db"))[0] == 0
    errors = given_up(old)
    async with platform.serve(old):
        await eventually(lambda: errors)
    assert ("nobody answered" in errors[0], len(chat.messages)) == (True, 1)


async def test_a_question_that_a_step_has_asked_is_the_same_question(platform):
    async def version(message):
        async def ask_model():
            await message.reply(f"Question {time.time()}")

        await message.step("ask", ask_model)
        await message.reply((await message.wait_for_message(timeout=60)).text)

    (_, reply), errors = await after_a_deploy(platform, version, version, says_yes)
    assert (reply, errors) == ("yes", [])


# How often a failure is retried


@pytest.mark.parametrize(
    ("kind", "options", "limits", "runs"),
    [
        ("message", {}, None, 3),
        ("click", {}, None, 1),
        ("other", {}, None, 20),
        ("message", {"attempts": 5}, Limits(attempts=2), 5),
        ("other", {"retry_for": timedelta(seconds=10)}, None, 4),
        ("other", {}, Limits(attempts=2), 2),
        ("click", {"attempts": 2}, None, 2),
    ],
)
async def test_the_number_of_runs(platform, kind, options, limits, runs):
    client, seen = bot(platform, "memory", limits, retry_delay=1), []
    errors, kind = given_up(client), {"click": "card.action.trigger"}.get(kind, kind)

    async def fail(event):
        seen.append(event.attempt)
        raise ConnectionError("down")

    @client.middleware
    async def watch(event, call_next):
        try:
            await call_next()
        finally:
            seen.append("middleware")

    (client.on_message(**options) if kind == "message" else client.on(kind, **options))(fail)
    async with platform.serve(client):
        await (platform.chat().say("go") if kind == "message" else platform.push(kind))
        while not errors:
            await anyio.sleep(0.005)
            await platform.advance(300)
    assert seen == [each for n in range(runs) for each in (n + 1, "middleware")]
    assert errors == ["down"]


async def test_a_final_error_that_a_framework_has_wrapped_is_final(platform):
    client = bot(platform)

    @client.on_message()
    async def handler(message):
        raise RuntimeError(f"in run {message.attempt}") from DoNotRetry()

    assert await dead(platform, client) == "in run 1"


async def test_a_hook_does_not_apologise_for_what_a_retry_mends(platform):
    client, chat = bot(platform), platform.chat()

    @client.on_message()
    async def pay(message):
        fail_once(message)
        await message.reply("Paid")

    @client.on_error
    async def sorry(event, error):
        await event.reply("Sorry, that failed.")

    async with platform.serve(client):
        await (await chat.say("go")).handled()
    assert visible(chat) == ["Paid"]


async def test_a_retry_finds_its_line_again(platform):
    client, inside, most = bot(platform), set(), []

    @client.on_message(ordered=lambda message: "one line")
    async def handler(message):
        inside.add(message)
        most.append(len(inside))
        await anyio.sleep(0.1)
        inside.remove(message)

    platform.fail("/bot/v3/info", code=7777777)
    async with platform.serve(client):
        sent = [await platform.chat(group=True).say("hi", mention_bot=True) for _ in "12"]
        assert [await each.handled() for each in sent] == ["handled"] * 2
    assert (most, client.stats.events[MESSAGE, "failed"] > 0) == ([1, 1], True)


async def test_a_filter_may_wait_while_an_events_line_is_found(platform):
    client, chat = bot(platform), platform.chat()

    async def is_confirmed(message):
        return (await message.ask(question(), timeout=60)).value == "yes"

    @client.on_message(filters.Filter(is_confirmed), ordered=lambda message: "line")
    async def handler(message):
        await message.reply("Done")

    async with platform.serve(client):
        await chat.say("go")
        await chat.click(await chat.next_message(), "Yes")
        assert await texts(chat, 1) == ["Done"]


@every_inbox
async def test_a_click_goes_ahead_of_a_backlog_that_is_still_in_the_store(platform, inbox):
    client, chat = bot(platform, inbox, grace_period=0), platform.chat()

    @client.on_message()
    async def hang(message):
        await anyio.sleep_forever()

    @client.on_card_action()
    async def clicked(click):
        return cards.toast("here")

    async with platform.serve(client):
        await client.api.send(chat.id, question())
        sent = [await chat.say("x" * 100_000) for _ in range(100)]
        await eventually(lambda: client.stats.queued == len(sent) - 1)
    small = bot(platform, inbox, Limits(queue_bytes=1_000_000), grace_period=0)
    small.on_message()(hang)
    small.on_card_action()(clicked)
    async with platform.serve(client if inbox == "memory" else small):
        assert toast(await chat.click(await chat.next_message(), "Yes")) == "here"
