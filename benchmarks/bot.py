"""One bot that answers: python bot.py KIND. The message's text says how:

#reply                       a line of text
#stream COUNT SIZE PAUSE     so many pieces of so many characters, one each PAUSE seconds
#requests COUNT AT_ONCE      so many API calls (lark-trio only)
"""

import os
import sys

APP_ID, DOMAIN = os.environ["APP_ID"], os.environ["DOMAIN"]
ANSWER = "Thank you, I have noted that."
handled = 0


def done():
    global handled
    handled += 1
    print("handled", handled, flush=True)


async def model(text, write, sleep):
    """Writes as a language model would."""
    _, count, size, pause = text.split()
    for n in range(int(count)):
        await write(f"piece {n} ".ljust(int(size) - 2, "o") + (".\n" if n % 4 == 3 else ", "))
        await sleep(float(pause))


def ours(client_class, sleep, together):
    client = client_class(APP_ID, "secret", domain=DOMAIN)

    async def requests(count):
        for _ in range(count):
            await client.api.request("POST", "/im/v1/chats/{id}/x", ids={"id": "oc_1"}, json={})

    @client.on_message()
    async def on_message(message):
        job, *numbers = message.text.split()
        if job == "#reply":
            await message.reply(ANSWER)
            return
        if job == "#stream":
            async with message.stream(interval=0.2) as out:
                await model(message.text, out.write, sleep)
        else:
            count, at_once = map(int, numbers)
            await together(at_once, requests, count // at_once)
        done()

    return client


def trio():
    import trio

    import lark_trio

    async def together(tasks, fn, argument):
        async with trio.open_nursery() as nursery:
            for _ in range(tasks):
                nursery.start_soon(fn, argument)

    trio.run(ours(lark_trio.Client, trio.sleep, together).serve)


def aio():
    import asyncio

    import lark_trio.aio

    async def together(tasks, fn, argument):
        await asyncio.gather(*(fn(argument) for _ in range(tasks)))

    asyncio.run(ours(lark_trio.aio.Client, asyncio.sleep, together).serve())


def channel():
    import asyncio

    from lark_channel import FeishuChannel

    channel = FeishuChannel(app_id=APP_ID, app_secret="secret", domain=DOMAIN)

    async def on_message(message):
        text, options = message.content_text, {"reply_to": message.message_id}
        if text.startswith("#reply"):
            await channel.send(message.chat_id, {"text": ANSWER}, options)
            return
        spec = {"markdown": lambda stream: model(text, stream.append, asyncio.sleep)}
        await channel.stream(message.chat_id, spec, options)
        done()

    channel.on("message", on_message)
    asyncio.run(channel.connect())


def lark_oapi():
    """It has no streaming helper, so this one calls CardKit at lark-trio's pace."""
    import asyncio
    import itertools
    import json

    import lark_oapi as lark
    from lark_oapi.api.cardkit import v1 as kit
    from lark_oapi.api.im import v1 as im

    client = lark.Client.builder().app_id(APP_ID).app_secret("secret").domain(DOMAIN).build()
    cardkit, tasks = client.cardkit.v1, set()

    def reply(message, kind, content):
        body = im.ReplyMessageRequestBody.builder().msg_type(kind).content(json.dumps(content))
        request = im.ReplyMessageRequest.builder().message_id(message.message_id)
        return request.request_body(body.build()).build()

    async def stream(message, text):
        element = {"tag": "markdown", "element_id": "answer", "content": "..."}
        card = {
            "schema": "2.0",
            "config": {"streaming_mode": True},
            "body": {"elements": [element]},
        }
        body = kit.CreateCardRequestBody.builder().type("card_json").data(json.dumps(card)).build()
        request = kit.CreateCardRequest.builder().request_body(body).build()
        card_id = (await cardkit.card.acreate(request)).data.card_id
        content = {"type": "card", "data": {"card_id": card_id}}
        await client.im.v1.message.areply(reply(message, "interactive", content))
        pieces, sequence, last = [], itertools.count(1), False

        async def write(piece):
            pieces.append(piece)

        writing = asyncio.create_task(model(text, write, asyncio.sleep))
        pause = asyncio.create_task(asyncio.sleep(0))
        while not last:
            await pause
            last, pause = writing.done(), asyncio.create_task(asyncio.sleep(0.2))
            body = kit.ContentCardElementRequestBody.builder().content("".join(pieces))
            request = kit.ContentCardElementRequest.builder().card_id(card_id).element_id("answer")
            request.request_body(body.sequence(next(sequence)).build())
            await cardkit.card_element.acontent(request.build())
        settings = json.dumps({"config": {"streaming_mode": False}})
        body = kit.SettingsCardRequestBody.builder().settings(settings).sequence(next(sequence))
        request = kit.SettingsCardRequest.builder().card_id(card_id).request_body(body.build())
        await cardkit.card.asettings(request.build())
        done()

    def on_message(data):
        message = data.event.message
        text = json.loads(message.content)["text"]
        if text.startswith("#reply"):
            client.im.v1.message.reply(reply(message, "text", {"text": ANSWER}))
        else:
            tasks.add(task := asyncio.create_task(stream(message, text)))
            task.add_done_callback(tasks.discard)

    builder = lark.EventDispatcherHandler.builder("", "")
    dispatcher = builder.register_p2_im_message_receive_v1(on_message).build()
    lark.ws.Client(APP_ID, "secret", event_handler=dispatcher, domain=DOMAIN).start()


globals()[sys.argv[1]]()
