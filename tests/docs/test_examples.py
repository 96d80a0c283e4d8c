import gzip
import runpy
import subprocess
import sys

import httpx
import pytest
from support import CLICK, ROOT, credentials, durable_inboxes, free_port, spawned

from lark_trio._bot.routing.manifest import manifest_of

EXAMPLES = ROOT / "examples"


def example(platform, name):
    """Its client, whose app has only what its manifest lists."""
    client = runpy.run_path(str(EXAMPLES / f"{name}.py"))["client"]
    platform.publish(client)
    return client


async def test_echo(lark_platform):
    async with lark_platform.serve(example(lark_platform, "echo")):
        chat = lark_platform.chat(group=True)
        await chat.say("not for the bot")
        await chat.say('<at user_id="all"></at>', mention_bot=True)
        reply = await chat.next_message()
    assert (reply.text, reply.pinged) == ('<at user_id="all"></at>', [])


@pytest.mark.parametrize("ending", ["Approved", "Rejected", "Expired"])
@durable_inboxes
async def test_approval(lark_platform, inbox, ending):
    platform = lark_platform
    team, boss = platform.chat(group=True), platform.chat("Bob")
    async with platform.serve(example(platform, "approval"), inbox=inbox) as client:
        await team.say("/approve", mention_bot=True)
        form = await team.next_message()
        ack = await team.click(form, "Submit", form={"subject": "a car", "approver": team.open_id})
        assert "somebody else" in ack.result["toast"]["content"]
        await platform.restart(client)
        await team.click(form, "Submit", form={"subject": "a laptop", "approver": boss.open_id})
        assert form.text == "Waiting for approval\na laptop"
        card = await boss.next_message()
        assert card.buttons == ["Approve", "Reject"]

        await platform.restart(client)
        await platform.advance(3601)
        assert (await boss.next_message()).text == "Still waiting for your approval"
        ack = await boss.as_user("Ann").click(card, "Approve")
        assert "somebody else" in ack.result["toast"]["content"]

        await platform.restart(client)
        if ending == "Expired":
            await platform.advance(86400)
        else:
            await boss.click(card, {"Approved": "Approve", "Rejected": "Reject"}[ending])
        assert (await team.next_message()).text == f"{ending}: a laptop"
        await platform.advance(86400)
    assert form.text == card.text == f"{ending}\na laptop"
    assert (len(team.messages), len(boss.messages)) == (2, 2)


async def test_an_approval_in_time_has_no_reminder_and_an_unused_form_expires(lark_platform):
    platform = lark_platform
    ann, boss = platform.chat(), platform.chat("Bob")
    async with platform.serve(example(platform, "approval"), raise_errors=True):
        await ann.say("/approve")
        unused = await ann.next_message()
        await ann.say("/approve")
        form = await ann.next_message()
        await ann.click(form, "Submit", form={"subject": "tea", "approver": boss.open_id})
        await boss.click(await boss.next_message(), "Approve")
        assert (await ann.next_message()).text == "Approved: tea"
        await platform.advance(86401)
        await platform.until(lambda: unused.text.startswith("Expired"))
    assert len(boss.messages) == 1


async def test_streaming(lark_platform):
    async with lark_platform.serve(example(lark_platform, "streaming")):
        chat = lark_platform.chat()
        await chat.say("word " * 500)
        answer = await chat.next_message()
        assert answer.streaming
        await chat.say("/stop")
        assert (await answer.finished()).text.endswith("*(stopped)*")


async def test_files(lark_platform):
    async with lark_platform.serve(example(lark_platform, "files")):
        chat = lark_platform.chat()
        await chat.send_file("notes.txt", b"notes " * 50_000)
        name, data = (await chat.next_message()).file
    assert (name, gzip.decompress(data)) == ("notes.txt.gz", b"notes " * 50_000)


async def test_lunch(lark_platform):
    async with lark_platform.serve(example(lark_platform, "lunch")):
        chat = lark_platform.chat()
        await chat.say("/lunch")
        await chat.next_message()
        await chat.say("soup")
        await chat.click(card := await chat.next_message(), "Confirm")
    assert card.text == "Ordered: soup"


@pytest.mark.parametrize("name", ["approval", "assistant", "lunch"])
async def test_one_with_buttons_subscribes_to_clicks(lark_platform, name):
    assert manifest_of(example(lark_platform, name)).callbacks == {CLICK}


async def test_fastapi(lark_platform):
    example(lark_platform, "fastapi_app")
    port, chat = free_port(), lark_platform.chat()
    command = ("-m", "uvicorn", "--app-dir", ROOT, "--port", port, "examples.fastapi_app:app")
    options = {"env": credentials(lark_platform), "stderr": subprocess.PIPE}
    async with spawned(sys.executable, *command, **options) as server:
        async for output in server.stderr:
            if b"running on" in output:
                break
        await chat.say("hi")
        assert (await chat.next_message()).text == "hi"
        async with httpx.AsyncClient(verify=False) as http:
            assert (await http.get(f"http://127.0.0.1:{port}/ready")).json() == {
                "state": "connected"
            }
        server.terminate()
        assert await lark_platform.links[0].closed() == 1000


async def test_many_bots(lark_platform):
    names = [lark_platform.client(app_id=f"cli_{n}").app_id for n in range(5)]
    apps = " ".join(f"{name}:{lark_platform.app_secret}" for name in ["cli_unknown", *names])
    env = {"LARK_APPS": apps, "LARK_DOMAIN": lark_platform.domain}
    async with spawned(sys.executable, EXAMPLES / "many_bots.py", env=env):
        await lark_platform.connected(5, timeout=30)
        for name in names:
            chat = lark_platform.chat(app_id=name)
            await chat.say("who?")
            assert (await chat.next_message()).text == f"I am {name}."


async def test_assistant(lark_platform):
    assert len((EXAMPLES / "assistant.py").read_text().splitlines()) < 80
    async with lark_platform.serve(example(lark_platform, "assistant")):
        chat = lark_platform.chat(group=True)
        first, second = [await chat.say(f"topic {n}") for n in (1, 2)]
        await chat.say("word " * 2000, mention_bot=True, topic=first)
        endless = await chat.next_message()
        await lark_platform.until(lambda: "Reading" in endless.text)
        await chat.say("and here?", mention_bot=True, topic=second)
        assert "and here?" in (await (await chat.next_message()).finished()).text
        await chat.say("why?", mention_bot=True, quote=await chat.say("tea is best"))
        assert "About: tea is best" in (await (await chat.next_message()).finished()).text
        assert endless.streaming
        await chat.click(endless, "Stop")
        assert (await endless.finished()).text.startswith("You asked: **word word")
