"""``lark-trio send``."""

import json
import os
import subprocess

import pytest
from support import CLI, credentials, run_cli, spawned

from lark_trio import ConfigError, cards
from lark_trio._cli import recipients
from lark_trio._cli.main import main

A, B = "ann@example.com", "bob@example.com"


async def test_each_kind_of_content(platform, tmp_path):
    chat, env = platform.chat(), credentials(platform)
    (tmp_path / "card.json").write_text(json.dumps(cards.card("卡片")), "utf-8-sig")
    (tmp_path / "a.png").write_bytes(b"\x89PNG")
    printed = [
        (await run_cli("send", *args, env=env, stdin="磁盘\r\n".encode()))[:2]
        for args in [
            [chat.id, "-", "--key", "k"],
            [chat.id, "--key", "k", "磁盘"],
            [A, "--markdown", "**Down**"],
            [chat.open_id, "--card", "card.json"],
            [chat.id, "--file", "card.json"],
            [chat.id, "--image", "a.png"],
        ]
    ]
    assert printed == [(0, f"{m.id}\n") for m in [chat.messages[0], *chat.messages]]
    assert [m.kind for m in chat.messages] == ["text", "post", "interactive", "file", "image"]
    assert os.listdir(os.environ["XDG_STATE_HOME"]) == []
    status, out, err = await run_cli("send", "oc_missing", "hi", env=env)
    assert (status, out, "add the bot to the chat" in err) == (1, "", True)


async def test_a_webhook_by_argument_or_from_the_environment(platform):
    chat = platform.chat(group=True)
    url = platform.custom_bot(chat, secret="s")
    env = {"LARK_WEBHOOK_URL": url, "LARK_WEBHOOK_SECRET": "s"}
    assert await run_cli("send", "Backup done", env=env) == (0, "", "")
    status, _, err = await run_cli("send", url, "Not signed")
    assert (status, "give the secret" in err, url[-12:] in err) == (1, True, False)
    assert [m.text for m in chat.messages] == ["Backup done"]


@pytest.mark.parametrize(
    ("args", "words"),
    [
        (["hello"], "LARK_WEBHOOK_URL"),
        (["oc_1"], "give TEXT"),
        (["ann", "hi"], "--id-type user_id"),
        (["oc_1", ""], "empty"),
        (["oc_1", "hi", "--file", "list.csv"], "one by one"),
        (["oc_1", "--file", "gone"], "cannot read gone"),
        (["oc_1", "--card", "list.csv", "--encoding", "gbk"], "not JSON, at line 1"),
        (["oc_1", "--card", "empty.json"], "no card"),
        (["--to-file", "list.csv", "hi"], "--encoding gb18030"),
        (["http://127.0.0.1:9/open-apis/bot/v2/hook/x", "hi", "--key", "k"], "drop --key"),
    ],
)
def test_mistakes(tmp_path, capsys, monkeypatch, args, words):
    monkeypatch.setattr(os, "environ", os.environ | {"LARK_APP_ID": "a", "LARK_APP_SECRET": "s"})
    monkeypatch.setattr("lark_trio._cli.main.set_up_logging", lambda *_: None)
    (tmp_path / "list.csv").write_text(f"邮箱\n{A}", "gbk")
    (tmp_path / "empty.json").write_text("{}")
    assert main(["send", *args]) == 2
    assert words in capsys.readouterr().err


@pytest.mark.parametrize(
    "text",
    [
        f"{A}\n{B}",
        f"{A}\r{B}\r\r{A.upper()}\r",
        f"# staff\n{A},\n# {A}x\n{B};\n".replace(";", ","),
        f"Ann Lee <{A}>; <{B}>",
        f"{A}，{B}",
        f"{A} {B}",
        f'"Ann\nLee",{A}\nBob,{B}',
        f'Staff, 2026\n\nName;Mail;Note\n"Lee; Ann";{A};"a,\nb"\n;;\nBob; mailto:{B} ;\n',
        f"#,Name,Mail\n1,Ann,{A}\u200b\n2,Bob,ｂｏｂ＠ｅｘａｍｐｌｅ．ｃｏｍ\n",
        f'sep=\t\n姓名\t邮箱\n安\t="{A}"\n姓名\t邮箱\n波\t\u00a0{B}\n',
        f"| Name | Mail |\n|---|---|\n| Ann | {A} |\n| Bob | {B} |",
    ],
)
def test_lists_as_people_save_them(text):
    listing = recipients.read(text, None, False)
    assert (listing.recipients, listing.failures) == ([A, B], [])


def test_a_line_with_no_recipient_is_a_failure():
    listing = recipients.read(f"Name,Mail\nAl,al@example\nAnn,{A}\nCy,\nDi,di.example", None, False)
    assert [failure[:6] for failure in listing.failures] == ["line 2", "line 4", "line 5"]


def test_it_does_not_guess():
    text = f"Mail,Boss's mail,Id\n{A},{B},007\n"
    with pytest.raises(ConfigError, match=r"1 \(ann.*2 \(bob.*--column"):
        recipients.read(text, None, False)
    with pytest.raises(ConfigError, match="line 1"):
        recipients.read(f'{A},"Ann\n{B},Bob\n', None, False)
    assert recipients.read(text, " mail", False).recipients == [A]
    assert recipients.read(text, "2", False).recipients == [B]
    assert recipients.read(text, "id", True).recipients == ["007"]


async def test_a_list_is_finished_after_a_kill_and_its_failures_are_told(platform, tmp_path):
    people, env = [platform.chat(f"u{n}") for n in range(40)], credentials(platform)
    emails = [*map(platform.email, people), "gone@example.com"]
    (tmp_path / "all.csv").write_text("\n".join(["Mail", *emails]))
    args = ["send", "--to-file", "all.csv", "Closed"]
    async with spawned(*CLI, *args, env=env, stdout=subprocess.DEVNULL):
        await platform.until(lambda: people[17].messages, timeout=60)
    status, out, err = await run_cli(*args, env=env)
    assert [len(person.messages) for person in people] == [1] * 40
    assert out.splitlines() == [f"{platform.email(p)}\t{p.messages[0].id}" for p in people]
    assert (status, "gone@example.com: " in err, "40 sent, 1 failed" in err) == (1, True, True)
    late = platform.chat("gone")
    assert (await run_cli(*args, "--key", err.split()[-1], env=env))[0] == 0
    assert [len(person.messages) for person in [*people, late]] == [1] * 41
    assert (await run_cli("send", "--to-file", "-", "Closed", env=env, stdin=b"ou_u0"))[0] == 0
    assert len(people[0].messages) == 2
