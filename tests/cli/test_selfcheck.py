import os
import re
import signal
from pathlib import Path

import pytest
from support import CLICK, credentials, run_cli
from terminal import at_terminal

from lark_trio._cli.probes import PROBES
from lark_trio.testing import Response

QUESTION = r"([^\n]*\?) \[y/[^\]]*\] |The report is in"
RESOURCE = "/im/v1/messages/{id}/resources/{key}"
TYPED = "my private words"


def findings():
    """The verdict and the detail of each probe, by its name."""
    names = {claim: probe.__name__ for probe, claim in PROBES.items()}
    (path,) = Path().glob("selfcheck-*.txt")
    lines = re.findall(r"^(ok|FAIL|skip) +(.*?): (.*)", path.read_text(), re.MULTILINE)
    return {names.get(claim, "recall"): (verdict, detail) for verdict, claim, detail in lines}


def having(verdict):
    return {name for name, found in findings().items() if found[0] == verdict}


def assert_private(platform, chat):
    (report,) = [path.read_text() for path in Path().glob("selfcheck-*.txt")]
    for private in (platform.app_secret, "127.0.0.1", TYPED, "Ann", "refused by the test", chat.id):
        assert private not in report
    assert not re.search(r"\b(cli|oc|om|ou|card|log)_|\b[tu]-|[0-9a-f]{12}", report)


async def scripted(platform, chat, answers):
    args = ("selfcheck", "--chat", f" {chat.id} ")
    return await run_cli(*args, env=credentials(platform), stdin=answers.encode())


@pytest.mark.parametrize("with_value", [True, False])
async def test_all_holds_on_the_embedded_platform(platform, with_value):
    chat = platform.chat(group=True)

    def refuse_under_the_inner_id(request):
        if request.ids["id"] != forward.message_id:
            return Response({"code": 234003}, 400)
        platform.fail("/im/v1/messages", code=230020)  # even if the burst is slow here
        return b"picture"

    async with at_terminal("selfcheck", "--chat", chat.id, env=credentials(platform)) as terminal:
        while question := (await terminal.expect(QUESTION))[1]:
            if question == "Go on?":
                assert (platform.requests, chat.id in terminal.shown) == ([], True)
            elif question == "Open it?":
                assert platform.links == []
            elif "press Send" in question:
                assert (await (await chat.say(TYPED)).ack()).code == 500
                card = chat.messages[-1]
                if not with_value:
                    del card.content["body"]["elements"][-1]["elements"][-1]["behaviors"]
                ack = await chat.click(card, "Send", form={"words": TYPED})
                assert ack.result["toast"]["content"] == "Received"
            elif "END" in question:
                assert re.search(r"<at .*END$", chat.messages[-1].text)
            elif "one two three" in question:
                assert chat.messages[-1].text.endswith("one two three")
            elif "show a table" in question:
                assert chat.messages[-1].text.endswith("| - | - |\n| 1 | 2 |")
                assert [r.method for r in platform.requests[-5:]] == ["POST", *["PUT"] * 3, "PATCH"]
            elif "blue square" in question:
                forward = await chat.forward(chat.messages[-1], deliver=False)
                platform.route("GET", RESOURCE, refuse_under_the_inner_id)
            await terminal.type("y\n")
        assert await terminal.status() == 0, terminal.shown
    assert "code 230020, with no wait header" in findings()["chat_rate_limit"][1]
    assert having("ok") == {*(p.__name__ for p in PROBES), "recall"}
    assert findings()["forwarded_file"][1] == (
        "code 234003 under its own id, served under the forward's id"
    )
    assert ("without" in findings()["form_click"][1]) != with_value
    assert all(m.recalled and not m.pinged for m in chat.messages)
    assert 11 <= len(chat.messages) <= 22
    assert "Traceback" not in terminal.shown
    assert_private(platform, chat)


@pytest.mark.parametrize("answers", ["", "\n", "no\n", "maybe\n否\n"])
async def test_nothing_is_sent_without_a_yes(platform, answers):
    status, out, _ = await scripted(platform, platform.chat(), answers)
    assert (status, platform.requests, os.listdir()) == (1, [], [])
    assert "Nothing was sent" in out


async def test_what_the_user_does_not_see_fails(platform):
    chat = platform.chat()
    assert (await scripted(platform, chat, "Ｙ\r\n" + "n\n" * 9 + "y\ny"))[0] == 1
    by_eye = {"text_node", "zero_width_space", "card_escapes", "bare_url", "post_markdown"}
    assert having("FAIL") == by_eye | {"resumed_stream", "streamed_table", "form_click"}
    assert CLICK in findings()["form_click"][1]
    assert all(message.recalled for message in chat.messages)


@pytest.mark.parametrize(("refusals", "verdict"), [(0, "ok"), (2, "FAIL")])
async def test_a_table_that_needs_a_replace_and_a_forward(platform, refusals, verdict):
    chat, answers = platform.chat(), {"Go on?": "y", "Does it now?": "y"}
    platform.fail("/resources/", code=234043, times=refusals)
    async with at_terminal("selfcheck", "--chat", chat.id, env=credentials(platform)) as terminal:
        while question := (await terminal.expect(QUESTION))[1]:
            if "show a table" in question:
                answers[question] = "n"
            elif "blue square" in question:
                answers[question] = "y"
                await chat.forward(chat.messages[-1], deliver=False)
            await terminal.type(answers.get(question, "s") + "\n")
        assert await terminal.status() == 1
    assert findings()["streamed_table"] == (
        "FAIL",
        "it showed only once the whole card was replaced",
    )
    assert findings()["forwarded_file"][0] == verdict
    assert_private(platform, chat)


async def test_a_platform_that_differs_fails_whatever_the_user_says(platform):
    chat, sent = platform.chat(), []

    def send(request):
        if "of a burst" in request.json["content"]:
            return Response({"code": 987654, "msg": f"too fast in {chat.id}"}, 400)
        sent.append(f"om_{len(sent)}")
        return {"message_id": sent[-1], "mentions": [{"id": "ou_bot"}]}

    token = platform._service.logins.tenant_token(
        {"app_id": platform.app_id, "app_secret": platform.app_secret}
    )
    platform.route("POST", "/auth/v3/tenant_access_token/internal", lambda _: Response(token))
    platform.route("POST", "/im/v1/messages", send)
    platform.route("POST", "/cardkit/v1/cards/id_convert", lambda _: {"card_id": "card_other"})
    platform.fail("/device_authorization", code=1, status=404)
    status, out, _ = await scripted(platform, chat, "y\ny\ny\ns\ns\nn\n")
    assert (status, having("ok")) == (1, {"bare_url", "post_markdown"})
    assert having("skip") == {"streamed_table", "resumed_stream", "forwarded_file", "form_click"}
    assert findings()["chat_rate_limit"] == ("FAIL", "ApiError, code 987654, HTTP 400")
    assert findings()["recall"] == ("FAIL", f"0 of {len(sent)}")
    assert f"too fast in {chat.id}" in out
    assert_private(platform, chat)


async def test_what_cannot_be_tried_is_no_failure(platform):
    chat = platform.chat()
    platform.fail("/cardkit/", code=99991672)
    assert (await scripted(platform, chat, "y\nskip\n"))[0] == 0
    assert having("ok") - {"chat_rate_limit"} == {
        *("repeated_uuid", "token_lifetime", "edit_across_types", "device_flow", "recall")
    }
    assert findings()["resumed_stream"] == ("skip", "the app lacks a scope")
    assert platform.links == []


@pytest.mark.parametrize("how", ["ctrl-c", signal.SIGTERM])
async def test_a_signal_still_recalls_and_reports(platform, how):
    chat = platform.chat()
    async with at_terminal("selfcheck", "--chat", chat.id, env=credentials(platform)) as terminal:
        await terminal.type("y\n")
        await terminal.expect("Does message B")
        await terminal.type("\x03") if how == "ctrl-c" else terminal.process.send_signal(how)
        assert await terminal.status() == 130
    assert [message.recalled for message in chat.messages] == [True] * 3
    assert having("ok") == {"repeated_uuid", "token_lifetime", "recall"}


@pytest.mark.parametrize(
    ("chat", "status", "said"), [("oc_gone", 1, "add the bot"), ("My group", 2, "oc_...")]
)
async def test_a_wrong_chat_is_one_line(platform, chat, status, said):
    found = await run_cli("selfcheck", "--chat", chat, env=credentials(platform), stdin=b"y\n")
    assert (found[0], said in found[2], found[2].count("\n"), os.listdir()) == (status, True, 1, [])
