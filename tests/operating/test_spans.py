"""OpenTelemetry, with the SDK's own exporter as the witness."""

import subprocess
import sys

import pytest
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from opentelemetry.semconv._incubating.attributes import messaging_attributes as messaging
from opentelemetry.semconv.attributes import http_attributes as http
from replaying import bot, fail_once
from support import MESSAGE, on_both, texts

from lark_trio import CustomBot

REPLY = "POST /open-apis/im/v1/messages/{message_id}/reply"


@pytest.fixture
def spans(monkeypatch):
    """Finished ones, by name. A provider can be set only once, and must not outlast the test."""
    provider, exporter = TracerProvider(shutdown_on_exit=False), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    monkeypatch.setattr(trace, "get_tracer_provider", lambda: provider)
    return lambda name: [s for s in exporter.get_finished_spans() if s.name.startswith(name)]


def linked(span):
    return [link.context.span_id for link in span.links]


@on_both
async def test_a_run_and_its_requests(platform, client, spans):
    chat, tracer = platform.chat(), trace.get_tracer("mine")

    @client.on_message()
    async def echo(message):
        with tracer.start_as_current_span("think"):
            platform.fail("/reply", code=2200, status=500)
            await message.reply(message.text)

    with tracer.start_as_current_span("the program"):
        async with platform.serve(client):
            await (sent := await chat.say("salary")).handled()
    (run,), (think,), (failed, request) = spans("process"), spans("think"), spans(REPLY)
    assert (run.name, run.kind, run.parent) == (f"process {MESSAGE}", trace.SpanKind.CONSUMER, None)
    assert dict(run.attributes) == {
        messaging.MESSAGING_SYSTEM: "lark",
        messaging.MESSAGING_OPERATION_NAME: "process",
        messaging.MESSAGING_OPERATION_TYPE: "process",
        messaging.MESSAGING_DESTINATION_NAME: MESSAGE,
        messaging.MESSAGING_MESSAGE_ID: sent.message_id,
        messaging.MESSAGING_MESSAGE_CONVERSATION_ID: chat.id,
        "user.id": chat.open_id,
        "lark.app": platform.app_id,
        "lark.attempt": 1,
        "lark.handler": f"{__name__}.echo",
    }
    assert (think.parent, request.parent) == (run.context, think.context)
    assert request.kind == trace.SpanKind.CLIENT
    assert dict(request.attributes) == {
        http.HTTP_REQUEST_METHOD: "POST",
        http.HTTP_REQUEST_RESEND_COUNT: 1,
        http.HTTP_RESPONSE_STATUS_CODE: 200,
        "server.address": "127.0.0.1",
        "server.port": int(platform.domain.rpartition(":")[2]),
        "url.full": f"{platform.domain}/open-apis/im/v1/messages/{sent.message_id}/reply",
        "url.template": REPLY.removeprefix("POST "),
    }
    assert (failed.status.is_ok, failed.attributes["lark.log_id"]) == (False, "log_fault")
    (login,) = spans("POST /open-apis/auth/")
    assert login.attributes["server.address"] == "127.0.0.1"
    everything = "".join(span.to_json() for span in spans(""))
    assert "salary" not in everything
    assert platform.app_secret not in everything


async def test_a_custom_bots_url_stays_out_of_its_span(platform, spans):
    url = platform.custom_bot(platform.chat(group=True))
    await CustomBot(url).send("hi")
    (span,) = spans("")
    assert span.name == "POST /open-apis/bot/v2/hook/{token}"
    assert url.rpartition("/")[2] not in span.to_json()


@on_both
async def test_a_retry_a_resumed_run_and_a_timer_link_to_what_began_them(platform, spans):
    client, chat = bot(platform), platform.chat()

    @client.on_message()
    async def ask(message):
        fail_once(message)
        await message.reply("When?")
        await message.wait_for_message(timeout=60)
        await message.schedule("remind", after=0)

    @client.on_timer("remind")
    async def remind(timer):
        await timer.reply("Now")

    async with platform.serve(client):
        await (await chat.say("remind me")).handled()
        await platform.restart(client)
        await chat.say("now")
        assert await texts(chat, 2) == ["When?", "Now"]
    (first, retry, resumed), (timer,) = spans(f"process {MESSAGE}"), spans("process timer:remind")
    assert first.attributes["error.type"] == "ConnectionError"
    assert (retry.status.is_ok, resumed.status.is_ok) == (True, True)
    assert (linked(first), linked(timer)) == ([], [resumed.context.span_id])
    assert linked(retry) == linked(resumed) == [first.context.span_id]


def test_a_bot_that_sets_no_provider_imports_nothing_of_it():
    program = """
import sys, trio
from lark_trio.testing import Platform

async def main():
    async with Platform() as platform:
        client = platform.client()

        @client.on_message()
        async def echo(message):
            await message.schedule("later", after=60)
            await message.reply("hi")

        async with platform.serve(client):
            assert await (await platform.chat().say("hi")).handled() == "handled"

trio.run(main)
print([name for name in sys.modules if name.startswith(("opentelemetry", "prometheus"))])
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "[]\n"
