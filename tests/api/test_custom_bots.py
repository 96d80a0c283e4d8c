"""A group's webhook: what it carries, its limits, its refusals, and its secrecy."""

import json
import logging

import pytest
import trio
from support import on_both

import lark_trio.aio
from lark_trio import ApiError, ConfigError, CustomBot, File, Markdown, Mention, NetworkError, cards
from lark_trio._wire.custom_bot import signature


def bot_for(url, secret=None):
    kind = CustomBot if trio.lowlevel.in_trio_run() else lark_trio.aio.CustomBot
    return kind(url, secret)


def test_the_signature_is_the_references():
    # printf '' | openssl dgst -sha256 -hmac $'1599360473\ndemo' -binary | base64
    assert signature("demo", 1599360473.9) == {
        "timestamp": "1599360473",
        "sign": "l1N0gAcBjdwBvGm1xMjOF0XSyaLRpR7tuO5dHfhAYc8=",
    }


@on_both
async def test_it_sends_text_markdown_and_cards_and_only_mentions_ping(platform):
    chat = platform.chat(group=True)
    async with bot_for(platform.custom_bot(chat, secret="s3"), "s3") as bot:
        await bot.send("Disk full")
        await bot.send([Mention("ou_ann"), ' <at user_id="all"></at>'])
        await bot.send(Markdown("**Down** <at id=all></at>", mentions=[Mention("ou_ann")]))
        await bot.send(cards.card(cards.link_button("Graph", "https://example.com/")))
    assert [(m.kind, m.pinged) for m in chat.messages] == [
        ("text", []),
        ("post", ["ou_ann"]),
        ("interactive", ["ou_ann"]),
        ("interactive", []),
    ]
    assert "**Down**" in chat.messages[2].text


@pytest.mark.parametrize("form", [str, Markdown, lambda text: [Mention("ou_ann"), "\n", text]])
@pytest.mark.parametrize("word", ["告警", '"a<b"'])
async def test_long_text_is_split_to_fit(clock, platform, form, word):
    chat = platform.chat(group=True)
    lines = [f"{n} {word * 20}" for n in range(500)]
    await CustomBot(platform.custom_bot(chat, secret="s"), "s").send(form("\n".join(lines)))
    shown = [line for m in chat.messages for line in m.text.splitlines() if line[:1].isdigit()]
    assert shown == lines
    assert len(chat.messages) > 2


async def test_it_keeps_within_the_rate_limits(clock, platform):
    chat = platform.chat(group=True)
    bot, began = CustomBot(platform.custom_bot(chat)), trio.current_time()
    for n in range(103):
        await bot.send(str(n))
    assert [m.text for m in chat.messages] == [str(n) for n in range(103)]
    assert len(platform.requests) == 103
    assert 60 <= trio.current_time() - began < 65


async def test_a_limit_on_the_hour_is_waited_out(clock, platform):
    chat = platform.chat(group=True)
    platform.fail("/hook/", code=11232, status=200, times=3)
    await CustomBot(platform.custom_bot(chat)).send("Ten o'clock")
    assert len(chat.messages) == 1


async def test_refusals_say_what_to_do_and_never_show_the_url(clock, platform, caplog):
    caplog.set_level(logging.DEBUG)
    url = platform.custom_bot(platform.chat(group=True), secret="s3cret", keywords="ALERT")
    token, shown = url.rpartition("/")[2], []

    async def refused(bot, advice, kind=ApiError):
        with pytest.raises(kind, match=advice) as caught:
            await bot.send("hello")
        shown.extend([repr(caught.value), repr(bot)])

    await refused(CustomBot(url), "give the secret")
    await refused(CustomBot(url, "s3cret"), "must hold a keyword")
    await refused(CustomBot(url + "0"), "still in the group")
    platform.fail("/hook/", code=19022)
    await refused(CustomBot(url), "IP allow list")
    platform.fail("/hook/")
    await refused(CustomBot(url), "custom bot's webhook failed", NetworkError)
    with pytest.raises(ConfigError, match="copy all of it") as caught:
        CustomBot(url.replace("/v2/", "/"))
    shown.append(caught.value)
    with pytest.raises(ValueError, match="CustomBot") as caught:
        await platform.client().api.send(url, "hello")
    assert token not in f"{shown} {caught.value} {caplog.text}"


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (File(b"x", "x"), "need an app"),
        (cards.card(cards.button("Ack", "ack")), "gets no clicks"),
        (cards.card("x" * 21_000), "20 KB"),
        (" ", "empty"),
    ],
)
async def test_what_a_webhook_cannot_carry_is_refused_at_once(platform, content, words):
    with pytest.raises((TypeError, ValueError), match=words):
        await CustomBot(platform.custom_bot(platform.chat(group=True))).send(content)
    assert platform.requests == []


async def test_a_post_whose_answer_is_lost_is_repeated_only_on_request(clock, platform):
    chat = platform.chat(group=True)
    bot = CustomBot(platform.custom_bot(chat))
    platform.fail("/hook/", after=True)
    with pytest.raises(NetworkError):
        await bot.send("once")
    platform.fail("/hook/")
    await bot.send("surely", idempotent=True)
    assert [m.text for m in chat.messages] == ["once", "surely"]


@on_both
async def test_a_handler_that_runs_again_does_not_post_again(platform):
    client = platform.client(timing=lark_trio.Timing(retry_delay=0.01))
    chat, group, runs = platform.chat(), platform.chat(group=True), []
    bot = bot_for(platform.custom_bot(group))

    @client.on_message()
    async def tell(message):
        await bot.send(message.text)
        runs.append(1)
        assert len(runs) > 1
        await message.reply("told")

    async with platform.serve(client, raise_errors=False):
        await chat.say("hi")
        await chat.next_message()
    assert (len(runs), len(group.messages)) == (2, 1)


async def test_from_env_takes_no_secret_of_another_webhook(platform, monkeypatch, tmp_path):
    url = platform.custom_bot(platform.chat(group=True))
    with pytest.raises(ConfigError, match="LARK_WEBHOOK_URL"):
        CustomBot.from_env()
    (tmp_path / ".env").write_text(f"LARK_WEBHOOK_URL={url}\nLARK_WEBHOOK_SECRET=s\n")
    await CustomBot.from_env().send("signed")
    monkeypatch.setenv("LARK_WEBHOOK_URL", platform.custom_bot(platform.chat(group=True)))
    await CustomBot.from_env().send("not signed")
    assert ["sign" in json.loads(r.body) for r in platform.requests] == [True, False]
