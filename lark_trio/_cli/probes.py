"""Each thing that we assume of the platform, as an experiment.

A probe returns what it found, or raises `Failed` or `Skipped`. Where it can, it goes through the
code that makes the assumption.
"""

from __future__ import annotations

import base64
import itertools
from collections.abc import Awaitable, Callable
from contextlib import suppress

import trio

from .. import cards
from .._api import answers, messages
from .._api.auth.proof import json_headers
from .._api.scopes import SCOPE_MISSING
from .._api.streams.answer import View
from .._api.streams.live_card import LiveCard, insist
from .._api.users.oauth import OFFLINE
from .._base.errors import ApiError, LarkError
from .._base.json import Object, as_text, dump
from .._base.tasks import open_nursery
from .._bot.events.card_action import CardAction
from .._bot.events.event import Event
from .._content.writing import Image, Markdown
from .._net.http import Response
from .prompts import ask
from .trial import Failed, Skipped, Trial, uninterrupted

#: More than the five a second that one chat takes.
BURST = 8
_SEEN = "the user saw it"
#: A PNG of a blue square.
_PICTURE = (
    "iVBORw0KGgoAAAANSUhEUgAAAEAAAABAAQMAAACQp+OdAAAAA1BMVEUzcP+DavBoAAAAD0lE"
    "QVR42mNgGAWjgHwAAAJAAAHgTR1EAAAAAElFTkSuQmCC"
)


async def _own_id(trial: Trial) -> str:
    """Tags name the bot, so that one which does work disturbs nobody."""
    return as_text((await trial.client.api.bot()).get("open_id"))


async def _shows_as_typed(trial: Trial, message: Object, label: str) -> str:
    if message.get("mentions"):
        raise Failed("the platform took a tag for a mention")
    await trial.see(f"Does message {label} show its <...> tags as plain text, up to the word END?")
    return _SEEN


async def token_lifetime(trial: Trial) -> str:
    first, before = await trial.transport.login.tenant_token()
    await trio.sleep(2)
    second, after = await trial.transport.login.tenant_token()
    if first != second:
        raise Skipped("the platform gave a new token")
    if after >= before:
        raise Failed(f"it stayed at {after:g} s")
    return f"it fell from {before:g} s to {after:g} s"


async def repeated_uuid(trial: Trial) -> str:
    seed = messages.random_seed()
    first = await trial.send("selfcheck A: this is sent twice, and should arrive once", seed)
    second = await trial.send("selfcheck A: the repeat, which should not arrive", seed)
    if not first.get("message_id") or second.get("message_id") != first["message_id"]:
        raise Failed("the repeat gave another message, or none")
    return "both gave the same message"


async def text_node(trial: Trial) -> str:
    text = f'selfcheck B: <at user_id="{await _own_id(trial)}">bot</at> <b>plain</b> END'
    post = {"zh_cn": {"title": "", "content": [[{"tag": "text", "text": text}]]}}
    return await _shows_as_typed(trial, await trial.send_raw("post", dump(post)), "B")


async def zero_width_space(trial: Trial) -> str:
    tag = f'<at user_id="{await _own_id(trial)}">bot</at>'
    text = f"selfcheck C: {tag} `{tag}` <unknown> [a file](file:///a.txt) END"
    return await _shows_as_typed(trial, await trial.send(Markdown(text)), "C")


async def card_escapes(trial: Trial) -> str:
    tag = f"<at id={await _own_id(trial)}></at>"
    card = cards.card(cards.markdown(f"selfcheck D: {tag} `{tag}` <unknown> END"))
    return await _shows_as_typed(trial, await trial.send(card), "D")


async def bare_url(trial: Trial) -> str:
    await trial.send(Markdown("selfcheck E: https://example.com/a中文"))
    await trial.see("In message E, are the two Chinese characters outside the link?")
    return _SEEN


async def post_markdown(trial: Trial) -> str:
    await trial.send(Markdown("# selfcheck F\n\n| a | b |\n| - | - |\n| 1 | 2 |\n\n```\ncode\n```"))
    await trial.see("Does message F show a heading, a table and a block of code?")
    return _SEEN


async def edit_across_types(trial: Trial) -> str:
    message_id = as_text((await trial.send("selfcheck G: a text")).get("message_id"))
    await trial.client.api.edit(message_id, Markdown("selfcheck G: a **post**"))
    await trial.client.api.edit(message_id, "selfcheck G: a text again")
    return "the platform took both edits"


async def resumed_stream(trial: Trial) -> str:
    def view(text: str) -> View:
        return View(source=text, answer=text)

    card = await LiveCard.create(trial.transport, view("selfcheck H: one"))
    content = {"type": "card", "data": {"card_id": card.handle.card_id}}
    await insist(lambda: trial.send(content))
    await card.show(view("selfcheck H: one two"))
    await card.finish()
    card.handle.sequence += 1000  # as after a restart
    found = LiveCard(trial.transport, card.handle)
    await found.show(view("selfcheck H: one two three"))
    await found.finish()
    await trial.see('Does message H end with "one two three"?')
    return _SEEN


async def streamed_table(trial: Trial) -> str:
    """By calls of its own, so that nothing replaces the card before the user has looked."""
    element = {"tag": "markdown", "element_id": "answer", "content": "selfcheck I"}
    card, api = cards.card(element), trial.client.api
    card["config"]["streaming_mode"] = True
    body = {"type": "card_json", "data": dump(card)}
    card_id = (await api.request("POST", "/cardkit/v1/cards", json=body)).get("card_id", "")
    await insist(lambda: trial.send({"type": "card", "data": {"card_id": card_id}}))
    sequence = itertools.count(1)

    async def change(method: str, part: str, **fields: object) -> None:
        path, ids = "/cardkit/v1/cards/{card_id}" + part, {"card_id": card_id}
        await insist(
            lambda: api.request(method, path, ids=ids, json=fields | {"sequence": next(sequence)})
        )

    for more in ("\n\n| a | b |\n| -", " | - |\n| 1 ", "| 2 |"):
        element["content"] += more
        await change("PUT", "/elements/answer/content", content=element["content"])
    await change("PATCH", "/settings", settings=dump({"config": {"streaming_mode": False}}))
    with suppress(Failed):
        await trial.see("Does message I show a table, with no | in it?")
        return _SEEN
    await change("PUT", "", card={"type": "card_json", "data": dump(cards.card(element))})
    await trial.see("Does it now?")
    raise Failed("it showed only once the whole card was replaced")


async def forwarded_file(trial: Trial) -> str:
    sent = await trial.send(Image(base64.b64decode(_PICTURE)))
    request = "Select the blue square, and combine and forward it to the same chat. Is it there?"
    if not await ask(trial.lines, request):
        raise Skipped("the user forwarded nothing")
    latest = await trial.client.api.history(as_text(sent.get("chat_id")), limit=5)
    forward = next((m for m in reversed(latest) if m.kind == "merge_forward"), None)
    inside = await forward.forwarded() if forward else []
    picture = next((a for m in inside if m.from_bot for a in m.attachments), None)
    if forward is None or picture is None:
        raise Skipped("no merged forward of the picture is among the last five messages")
    answers_to = {}
    for whose, id in (("its own", picture.message_id), ("the forward's", forward.message_id)):
        try:
            path, ids = (
                f"{messages.MESSAGE}/resources/{{key}}",
                {"message_id": id, "key": picture.key},
            )
            async with trial.client.api.download(path, ids=ids, params={"type": "image"}):
                answers_to[whose] = "served"
        except ApiError as error:
            if error.code == SCOPE_MISSING:
                raise
            answers_to[whose] = f"code {error.code}"
    detail = ", ".join(f"{answer} under {whose} id" for whose, answer in answers_to.items())
    if "served" not in answers_to.values():
        raise Failed(detail)
    return detail


async def chat_rate_limit(trial: Trial) -> str:
    """Past the client's pacing and retries, which would hide the refusal."""
    transport, refused = trial.transport, list[tuple[LarkError, Response | None]]()
    token, settings = await transport.token(), transport.settings
    url = f"{settings.domain}/open-apis{trial.chat.path}"
    headers = json_headers(settings) | {"authorization": f"Bearer {token}"}

    async def send() -> None:
        body = dump(trial.body("text", dump({"text": "selfcheck J: one of a burst"}))).encode()
        response = None
        try:
            with uninterrupted():
                response = await transport.session.http.request("POST", url, headers, body, 10)
                trial.note(answers.data_of(answers.body_of(response, "a send", [token])))
        except LarkError as error:
            refused.append((error, response))

    async with open_nursery() as nursery:
        for _ in range(BURST):
            nursery.start_soon(send)
    if not refused:
        raise Skipped(f"none of {BURST} messages at once was refused")
    for error, _ in refused:
        if not answers.is_rate_limit(error):
            raise error
    error, response = refused[0]
    await trial.send("selfcheck J: after the burst")
    stated = response and {"x-ogw-ratelimit-reset", "retry-after"} & response.headers.keys()
    header = "a wait header" if stated else "no wait header"
    return f"{len(refused)} of {BURST} got code {error.code}, with {header}"


async def device_flow(trial: Trial) -> str:
    try:
        flow = await trial.transport.login.device_authorization(OFFLINE)
    except ApiError as error:
        if error.status not in (400, 403):
            raise
        raise Skipped(f"HTTP {error.status}: the app may lack the user scope {OFFLINE}") from None
    if not (flow.get("device_code") and flow.get("verification_uri_complete")):
        raise Failed("it gave no whole link")
    return "it gave a link, which was not used"


async def form_click(trial: Trial) -> str:
    print(
        "The last check opens a long connection, which takes a share of a running bot's events.\n"
        "Those are refused so that they come again, but other people's clicks are lost."
    )
    if not await ask(trial.lines, "Open it?"):
        raise Skipped("the user did not allow a long connection")
    client, form, clicks = trial.client, f"check_{messages.random_seed()[:6]}", list[CardAction]()

    @client.on("*")
    async def receive(event: Event) -> Object:
        if not (isinstance(event, CardAction) and event.message_id in trial.sent):
            raise LookupError("this event is for the app's own bot")
        clicks.append(event)
        return cards.toast("Received")

    with trio.move_on_after(30) as connecting:
        async with open_nursery() as nursery:
            await nursery.start(client.serve)
            connecting.deadline = float("inf")
            box = cards.text_input("words", "Type anything")
            await trial.send(cards.card("selfcheck K", cards.form(form, box, submit="Send")))
            try:
                await trial.see('Type in message K and press Send. Does "Received" pop up?')
            except Failed:
                if clicks:
                    raise
            nursery.cancel_scope.cancel()
    if connecting.cancelled_caught:
        raise Failed("no long connection came up in 30 s")
    if not clicks:
        raise Failed("no click came: the app may lack the callback card.action.trigger")
    if clicks[0].value != {"form": form} or "words" not in clicks[0].form:
        raise Failed("the click did not tell its form and its field")
    return f"the click came {'with' if clicks[0].action.get('value') else 'without'} a value"


#: Each with what it tests.
PROBES: dict[Callable[[Trial], Awaitable[str]], str] = {
    repeated_uuid: "A repeated uuid gives the first message",
    token_lifetime: "A token's expire is the time that is left",
    text_node: "A post's text node is literal",
    zero_width_space: "A zero-width space defuses a post's markup, in code too",
    card_escapes: "A card's escaped tags stay text, in code too",
    bare_url: "A space keeps Chinese out of a bare URL",
    post_markdown: "A post shows headings, tables and code",
    edit_across_types: "An edit may change a text to a post and back",
    resumed_stream: "A stream can go on in a card that was finished",
    streamed_table: "A streamed table renders without a last full replace",
    forwarded_file: "A file in a merged forward can be fetched",
    chat_rate_limit: "A chat's rate limit is recognised and passes",
    device_flow: "The device flow begins where the official CLI's does",
    form_click: "A form's click comes by the long connection and names its form",
}
