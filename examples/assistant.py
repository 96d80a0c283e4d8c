"""An assistant in front of a language model. Try it: lark-trio chat examples/assistant.py

Conversations run side by side, a quoted message is context, and the asker can stop the answer.
"""

from collections.abc import AsyncGenerator

import trio

import lark_trio
from lark_trio import cards, filters

client = lark_trio.Client.from_env()
client.require("cardkit:card:write", "im:message:readonly")
client.require(events=["card.action.trigger"])  # the Stop button


async def model(question: str, context: str) -> AsyncGenerator[str, None]:
    """Replace this with a call to your model. It yields the answer's Markdown as that comes."""
    await trio.sleep(0.3)
    answer = f"You asked: **{cards.escape(question.strip())}**"
    if context:
        answer += f"\n\nAbout: {cards.escape(context)}"
    for word in answer.split(" "):
        yield f"{word} "
        await trio.sleep(0.05)


@client.on_message(filters.direct | filters.mentions_bot, ordered="conversation", batch=0.6)
async def answer(message: lark_trio.Message) -> None:
    question = "\n".join(each.text for each in message.batch)
    async with message.stream(
        placeholder="Thinking…", stop_button="Stop", interruptible=True, or_send=True
    ) as out:
        await out.status("Reading the conversation…")
        quoted = await message.batch[0].parent()
        await out.relay(model(question, quoted.text if quoted else ""))
        await out.end_with("Written by a model, which can be wrong.")


if __name__ == "__main__":
    trio.run(client.serve)
