"""A bot that sends everything that `lark-trio chat` can show, and repeats what it is sent."""

import base64
import datetime
import json

import lark_trio
from lark_trio import cards, filters

#: Two pixels by one.
PNG = base64.b64decode(
    "iVBORw0KGgoAAAANSUhEUgAAAAIAAAABCAIAAAB7QOjdAAAAD0lEQVR4nGPQTn72vMMcAAn3AxosUG4PAAAAAElFTkSuQmCC"
)
MARKDOWN = """\
## Release
**bold**, *slanted*, ~~gone~~, `code`, <font color='red'>red</font>, [a link](https://example.com)
<text_tag color='green'>new</text_tag> :DONE:

1. one
2. two

> quoted

| a | b |
|---|--:|
| 1 | 2 |

```python
print("<b>")
```"""

client = lark_trio.Client.from_env()


@client.on_message(filters.command("display"))
async def display(message):
    key = await message.api.upload(lark_trio.Image(PNG))
    await message.reply(
        cards.card(
            cards.mention(message.sender.open_id, text="look"),
            cards.markdown(MARKDOWN),
            cards.divider(),
            cards.columns("narrow", ["wide", cards.image(key, "two pixels")], weights=[1, 3]),
            cards.table(["Item", "Price"], [(f"item {n}", n) for n in range(5)], page_size=2),
            cards.panel("Details", "folded away"),
            {"tag": "chart", "chart_spec": {"type": "pie", "id": 2**63}},
            title="Display",
            color="green",
        )
    )


@client.on_message(filters.command("form"))
async def form(message):
    fields = [
        cards.text_input("why", "Why?", required=True),
        cards.select("size", "Size", {"s": "Small", "l": "Large"}, initial="s"),
        cards.select("extras", "Extras", ["milk", "sugar"], multiple=True),
        cards.person_picker("boss", "Boss", required=True),
        cards.date_picker("day", "Day", initial=datetime.date(2025, 6, 10)),
        cards.time_picker("hour", "Hour"),
        cards.datetime_picker("moment", "Moment"),
        cards.checker("urgent", "Urgent"),
    ]
    await message.reply(cards.card(cards.form("f", *fields, confirm="Really?"), title="Form"))


@client.on_message(filters.command("controls"))
async def controls(message):
    buttons = cards.row(
        cards.button("Go", {"n": 1}, style="primary"),
        cards.button("Go", {"n": 2**63 + 1}),
        cards.button("Break", "break", style="danger"),
        cards.button("Template", "template"),
        cards.link_button("Docs", "https://example.com/docs"),
    )
    drink = cards.select("drink", "Drink", {"t": "Tea", "c": "Coffee"})
    await message.reply(cards.card(drink, cards.text_input("note", "Note"), buttons))


@client.on_message(filters.command("template"))
async def template(message):
    await message.reply(cards.template("AAq1", {"who": "Ann"}))


@client.on_message(filters.command("tell"))
async def tell(message):
    await message.api.send(message.arguments, f"From {message.sender.open_id}")


@client.on_message(filters.command("raw"))
async def raw(message):
    """Past the library's own care."""
    await message.reply(cards.card({"tag": "markdown", "content": message.arguments}))


@client.on_message(filters.command("count"))
async def count(message):
    await message.reply(f"Count: {await client.state.update('n', lambda n: (n or 0) + 1)}")


@client.on_message(filters.command("flaky"))
async def flaky(message):
    if message.attempt == 1:
        raise ConnectionError("<b>not now</b>")
    await message.reply("Name?")
    await message.reply(f"Hello, {(await message.wait_for_message(timeout=600)).text}")


@client.on_message(filters.command("me"))
async def me(message):
    api = await message.as_user("contact:user.base:readonly")
    await message.reply(f"I am {(await api.request('GET', '/authen/v1/user_info'))['name']}")


@client.on_message(filters.has_attachment)
async def files(message):
    await message.reply(f"{message.text}: {[len(await a.read()) for a in message.attachments]}")
    await message.reply(lark_trio.File(b"<script>alert(1)</script>", name="page.html"))


@client.on_message()
async def echo(message):
    await message.react("OK")
    quoted = await message.parent()
    await message.reply(f"Echo: {message.text}" + (f" < {quoted.text}" if quoted else ""))


@client.on_reaction()
async def reacted(reaction):
    await reaction.reply(f"{reaction.emoji} {'on' if reaction.added else 'off'}")


@client.on_card_action()
async def clicked(click):
    if click.value == "break":
        raise RuntimeError("it broke")
    if click.value == "template":
        return cards.template("AAq2")
    told = click.form or click.choice or click.value
    return cards.toast(json.dumps(told, ensure_ascii=False), "success")
