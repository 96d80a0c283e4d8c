"""The official SDKs referee both our client and our embedded platform."""

import io
import json
import subprocess
import sys

import lark_oapi
import pytest
import trio
from lark_oapi.api.cardkit import v1 as cardkit
from lark_oapi.api.im import v1 as im
from lark_oapi.ws.pb.pbbp2_pb2 import Frame
from support import CLICK, MESSAGE, TESTS, credentials, envelope, message_body, spawned

from lark_trio import cards

HEADERS = {"type": "event", "sum": "1", "seq": "0", "trace_id": "t1", "future": "kept"}
SCENARIOS = {
    "handled": (envelope("e1", message_body("om_1"), MESSAGE), 1),
    "fragmented": (envelope("e2", message_body("om_2", "飞书" * 50), MESSAGE), 7),
    "failed": (envelope("e3", message_body("om_3", "fail"), MESSAGE), 1),
    "callback": (envelope("e4", {"action": {"value": {"say": "好"}}}, CLICK), 1),
    "unregistered": (envelope("e5", {}, "no.such_v1"), 1),
}


def sdk_frame(headers, **fields):
    """Built by the SDK's own protobuf, with every optional field and one that nobody knows."""
    frame = Frame(SeqID=2**63, LogID=7, service=5, method=1, payload_type="json", LogIDNew="L")
    frame.MergeFrom(Frame(**fields))
    for key, value in headers.items():
        frame.headers.add(key=key, value=value)
    return frame.SerializeToString() + b"\x78\x01"


def without_timing(data):
    frame = Frame.FromString(data)
    assert frame.SerializeToString() == data  # so equal frames are equal bytes
    if frame.headers[-1].key == "biz_rt":
        int(frame.headers.pop().value)
    return frame


async def observe(platform, command, **env):
    """What a client sends in each scenario."""
    platform.client_config["ReconnectNonce"] = 1
    start, acks = len(platform.requests), {}
    options = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    env["LARK_TRIO_INBOX"] = "memory"  # like the SDKs, it then acknowledges after the handler
    async with spawned(*command, env=credentials(platform) | env, **options):
        link = await platform.connected(timeout=90)
        await platform.until(lambda: link.pings)
        for name, (payload, count) in SCENARIOS.items():
            size = -(-len(payload) // count)
            for seq in reversed(range(count)):
                headers = HEADERS | {"message_id": name, "sum": str(count), "seq": str(seq)}
                await link.send(sdk_frame(headers, payload=payload[seq * size : (seq + 1) * size]))
            await platform.until(lambda: link.acks)
            acks[name] = link.acks.pop()
        await platform.drop()
        link = await platform.connected()
    await link.closed()
    logins = [
        (r.method, r.path, r.headers["locale"], json.loads(r.body))
        for r in platform.requests[start:]
    ]
    return logins, platform.links[-2].pings[0], acks


def python(kind):
    return sys.executable, TESTS / "bots/conformance.py", kind


@pytest.mark.parametrize(
    ("ours", "referee"),
    [("trio", "lark_oapi"), ("aio", "lark_channel"), ("compat", "lark_channel")],
)
async def test_requests_and_frames_match_the_python_sdks(platform, ours, referee):
    our_logins, our_ping, our_acks = await observe(platform, python(ours))
    logins, ping, acks = await observe(platform, python(referee))
    assert (our_logins, our_ping) == (logins, ping)
    assert (our_acks.pop("unregistered").code, acks.pop("unregistered").code) == (200, 500)
    assert [ack.code for ack in acks.values()] == [200, 200, 500, 200]
    for name, ack in acks.items():
        mine, theirs = without_timing(our_acks[name].frame), without_timing(ack.frame)
        assert our_acks[name].result == ack.result
        if name == "callback" and ours != "compat":  # we put no spaces in the result's JSON
            mine.payload = theirs.payload
        assert mine.SerializeToString() == theirs.SerializeToString()


async def test_requests_and_acks_match_the_node_sdk(platform, node_modules):
    our_logins, our_ping, our_acks = await observe(platform, python("trio"))
    node = ("node", TESTS / "bots/conformance.js")
    logins, ping, acks = await observe(platform, node, NODE_PATH=str(node_modules))
    assert (our_logins, our_ping) == (logins, ping)
    for name, ack in acks.items():
        mine = our_acks[name]
        assert (mine.code, mine.headers | {"biz_rt": ""}) == (
            ack.code,
            ack.headers | {"biz_rt": ""},
        )
        assert mine.result == ack.result or name == "unregistered"  # Node sends a sentence


def build(kind, body=None, **fields):
    """An SDK request, or a body, through its builder."""
    builder = kind.builder()
    if body is not None:
        module = sys.modules[kind.__module__.rpartition(".model")[0]]
        fields["request_body"] = build(getattr(module, f"{kind.__name__}Body"), **body)
    for name, value in fields.items():
        builder = getattr(builder, name)(value)
    return builder.build()


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
async def test_the_sdks_http_client_works_against_the_embedded_platform(platform):
    sdk = (
        lark_oapi.Client.builder()
        .app_id(platform.app_id)
        .app_secret(platform.app_secret)
        .domain(platform.domain)
        .build()
    )
    chat, text = platform.chat(), {"msg_type": "text", "content": '{"text": "one"}'}
    messages, kit = sdk.im.v1.message, sdk.cardkit.v1

    async def call(method, kind, body=None, code=0, **fields):
        response = await trio.to_thread.run_sync(method, build(kind, body, **fields))
        assert (response.code or 0) == code, response.msg
        return getattr(response, "data", response)

    async def send(body, code=0):
        body = {"receive_id": chat.id, **body}
        return await call(
            messages.create, im.CreateMessageRequest, body, code, receive_id_type="chat_id"
        )

    sent = await send(text | {"uuid": "u"})
    assert (await send(text | {"uuid": "u"})).message_id == sent.message_id
    await send({"msg_type": "text", "content": json.dumps({"text": "x" * 160_000})}, 230025)
    target = {"message_id": sent.message_id}
    await call(messages.reply, im.ReplyMessageRequest, text | {"reply_in_thread": True}, **target)
    await call(
        messages.update, im.UpdateMessageRequest, text | {"content": '{"text": "two"}'}, **target
    )
    emoji = {"reaction_type": build(im.Emoji, emoji_type="OK")}
    await call(sdk.im.v1.message_reaction.create, im.CreateMessageReactionRequest, emoji, **target)
    page = await call(messages.list, im.ListMessageRequest, container_id=chat.id, page_size=1)
    assert (page.has_more, json.loads(page.items[0].body.content)) == (True, {"text": "<p>two</p>"})

    image = {"image_type": "message", "image": io.BytesIO(b"\x89PNG\r\n")}
    assert (await call(sdk.im.v1.image.create, im.CreateImageRequest, image)).image_key
    upload = {"file_type": "stream", "file_name": "a.bin", "file": io.BytesIO(b"\0\r\n\xff")}
    key = (await call(sdk.im.v1.file.create, im.CreateFileRequest, upload)).file_key
    held = await send({"msg_type": "file", "content": json.dumps({"file_key": key})})
    resource = {"message_id": held.message_id, "file_key": key, "type": "file"}
    got = await call(sdk.im.v1.message_resource.get, im.GetMessageResourceRequest, **resource)
    assert got.file.read() == b"\0\r\n\xff"

    card = cards.card(cards.markdown("") | {"element_id": "e"}) | {
        "config": {"streaming_mode": True}
    }
    made = await call(
        kit.card.create, cardkit.CreateCardRequest, {"type": "card_json", "data": json.dumps(card)}
    )
    ids = {"card_id": made.card_id}
    await send({"msg_type": "interactive", "content": json.dumps({"type": "card", "data": ids})})
    for code in (0, 300317):
        write = {"content": "streamed", "sequence": 1}
        await call(
            kit.card_element.content,
            cardkit.ContentCardElementRequest,
            write,
            code,
            element_id="e",
            **ids,
        )
    finish = {"settings": '{"config": {"streaming_mode": false}}', "sequence": 2}
    await call(kit.card.settings, cardkit.SettingsCardRequest, finish, **ids)
    await call(messages.delete, im.DeleteMessageRequest, **target)
    await call(messages.get, im.GetMessageRequest, None, 230011, **target)
    assert [(m.text, m.streaming) for m in chat.messages][::3] == [
        ("two", False),
        ("streamed", False),
    ]
